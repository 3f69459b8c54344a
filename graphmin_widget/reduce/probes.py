"""Runs a graph so that it returns every value, to see where a wrong result starts.

That changes what is fused and can hide the bug, so the answer is only a hint.
"""

from collections.abc import Sequence
from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import keep
from graphmin_widget.case.graph import Graph, Node, Ref
from graphmin_widget.case.liveness import downstream, needed_for
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.node_errors import NodeError, NodeErrors
from graphmin_widget.jobs.query import Outcome
from graphmin_widget.reduce.neighbours import ancestors
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.workers.retries import CannotRun

# Above this size, only a sample of the values is returned, since all may not fit in memory.
_MOST_EXPOSED_BYTES = 1 << 28
_FEW_CALLS = 60


def representatives(graph: Graph, calls: Sequence[str]) -> list[str]:
    """One of each different call, with what it reads. Empty unless that saves much.

    A model repeats its blocks, and a compiler that gets one wrong usually gets them all wrong.
    """
    firsts: dict[object, str] = {}
    for node in map(graph.__getitem__, calls):
        operands = tuple(
            graph[name].operator if graph[name].is_call else "" for name in node.operands
        )
        firsts.setdefault((_kind_of(node), operands), node.name)
    kept = ancestors(graph, firsts.values(), 1)
    chosen = [name for name in calls if name in kept]
    return chosen if len(calls) > max(_FEW_CALLS, 2 * len(chosen)) else []


def after_the_last_right(graph: Graph, calls: Sequence[str], right: frozenset[str]) -> list[str]:
    """The stretch of `calls` in which the error seems to begin.

    What a right value was made from is taken to be right too. The stretch ends after two calls
    whose values would have been seen if they were right, to judge by earlier calls like them. One
    is not enough, since it may only have been fused with the faulty call.
    """
    cleared = needed_for(graph, right)
    seen, fused = ({_kind_of(graph[name]) for name in names} for names in (right, cleared - right))
    doubtful = [name for name in calls if name not in cleared]
    ends = [name for name in doubtful if _kind_of(graph[name]) in seen - fused]
    before = needed_for(graph, ends[:2] if ends[1:] else doubtful)
    return [name for name in doubtful if name in before]


def _kind_of(node: Node) -> tuple[str, str]:
    return node.operator, str(node.facts.spec)


def first_difference(case: Case, calls: Sequence[str], oracle: Oracle) -> Failure | None:
    """The failure of the first of `calls` that is wrong, if any is."""
    outcome = _probed(case, calls, oracle, measures_nodes=False)
    found = outcome and outcome.failure
    return found if found and found.kind == "mismatch" and found.suspects else None


def errors_by_node(case: Case, oracle: Oracle) -> tuple[NodeError, ...]:
    outcome = _probed(case, case.graph.calls, oracle, measures_nodes=True)
    measured = outcome and outcome.report.last(NodeErrors)
    return measured.errors if measured else ()


def _probed(
    case: Case, calls: Sequence[str], oracle: Oracle, measures_nodes: bool
) -> Outcome | None:
    random = downstream(case.graph, (node.name for node in case.graph.nodes if node.facts.random))
    sizes = {
        node.name: spec.numel * spec.dtype.itemsize
        for node in map(case.graph.__getitem__, calls)
        if isinstance(spec := node.facts.spec, TensorSpec)
        and not (node.facts.wrapped or node.name in random)
        and (measures_nodes or node.facts.writes or node.name in node.facts.aliases)
    }
    if not sizes:
        return None
    made = list(sizes)[:: 1 + sum(sizes.values()) // _MOST_EXPOSED_BYTES]
    edit = replace(keep(case.graph, calls), returns=tuple(map(Ref, made)))
    probe = replace(edit.apply(case), settings=replace(case.settings, backward=False))
    # With a chased mismatch of values, strides and aliasing are not compared.
    query = replace(
        oracle.query(probe, base=case),
        chased=Failure("mismatch", "", "", ("values",), during="run"),
    )
    try:
        return oracle.ask(replace(query, measures_nodes=measures_nodes))
    except CannotRun:
        return None
