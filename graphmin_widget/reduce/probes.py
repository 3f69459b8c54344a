"""Runs a graph so that it returns every value, to see where a wrong result starts.

That changes what is fused and can hide the bug, so the answer is only a hint.
"""

from collections.abc import Sequence
from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import only_outputs
from graphmin_widget.case.graph import Graph, Ref
from graphmin_widget.case.liveness import downstream
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.node_errors import NodeError, NodeErrors
from graphmin_widget.jobs.query import Outcome
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.workers.retries import CannotRun

# Above this size, only a sample of the values is returned, since all may not fit in memory.
_MOST_EXPOSED_BYTES = 1 << 28
# A model repeats one block, so a fault in it shows within about this many calls.
FIRST_CALLS = 40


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
    upstream = only_outputs(case.graph, made).apply(case)
    exposed = Graph(upstream.graph.nodes, tuple(map(Ref, made)))
    probe = replace(upstream, graph=exposed, settings=replace(case.settings, backward=False))
    # With a chased mismatch of values, strides and aliasing are not compared.
    query = replace(
        oracle.query(probe), chased=Failure("mismatch", "", "", ("values",), during="run")
    )
    try:
        return oracle.ask(replace(query, measures_nodes=measures_nodes))
    except CannotRun:
        return None
