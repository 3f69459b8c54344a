"""Replaces a call such as cond or checkpoint with its body, or takes nodes out of the body."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import without_unused_inputs
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name, substitute
from graphmin_widget.case.structure import leaves
from graphmin_widget.strategies.bypass_nodes import bypass
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    graph = case.graph
    for holder in (node for node in graph.nodes if node.subgraph):
        body = holder.attribute
        for user in graph.users[holder.name]:
            if edit := _inline(graph, graph[user], body):
                yield Proposal(
                    without_unused_inputs(graph, edit),
                    f"Replace {user} with the body of {holder.name}.",
                )
        for smaller, name in _smaller_bodies(body):
            edit = Edit(rewrite={holder.name: (replace(holder, attribute=smaller),)})
            yield Proposal(edit, f"Skip {name} inside {holder.name}.")


def _inline(graph: Graph, call: Node, body: Graph) -> Edit | None:
    # These operators all take the body's arguments last.
    operands = [a for a in leaves(call.args) if not (isinstance(a, Ref) and graph[a.name].subgraph)]
    count, users = len(body.placeholders), [graph[name] for name in graph.users[call.name]]
    if len(operands) < count or not all(user.is_projection for user in users):
        return None
    names: dict[str, Any] = dict(
        zip(body.placeholders, operands[len(operands) - count :], strict=True)
    )
    taken, nodes = set(graph.position), []
    for node in body.nodes[count:]:
        name = fresh_name(node.name, taken)
        nodes.append(replace(node.rewired(names), name=name, modes=call.modes + node.modes))
        names[node.name] = Ref(name)
    results = leaves(substitute(body.returns, names))
    if not all(isinstance(user.args[1], int) and user.args[1] < len(results) for user in users):
        return None
    stand_ins = {call.name: tuple(results)} | {user.name: results[user.args[1]] for user in users}
    readers = {reader for user in users for reader in graph.users[user.name]}
    rewrite = {name: (graph[name].rewired(stand_ins),) for name in readers}
    removed = frozenset(user.name for user in users)
    return Edit(removed, substitute(graph.returns, stand_ins), {**rewrite, call.name: tuple(nodes)})


def _smaller_bodies(body: Graph) -> Iterator[tuple[Graph, str]]:
    for node in map(body.__getitem__, body.calls):
        is_read = body.users[node.name] or node.name in body.outputs
        edits = [bypass(body, node.name, operand) for operand in node.operands[:2]]
        for edit in edits if is_read else [Edit(frozenset([node.name]))]:
            yield edit.applied_to(body), node.name


STRATEGY = Strategy(
    "open_subgraphs",
    "Inline or shrink subgraphs",
    __doc__ or "",
    propose,
    purpose="see how much of a nested graph the bug needs",
    pseudocode=(
        "for each subgraph, then each call inside it:\n"
        "    candidate = the graph with it inlined, or that call skipped"
    ),
)
