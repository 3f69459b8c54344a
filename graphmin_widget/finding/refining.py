"""Spends a few more queries on a confirmed failure, before it becomes the first checkpoint."""

from dataclasses import replace
from pathlib import Path

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import only_outputs
from graphmin_widget.case.graph import Graph, Ref
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.python_failures import is_vague
from graphmin_widget.finding.suspect import Found
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.neutral_values import neutralized
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.targets import target_of
from graphmin_widget.workers.retries import CannotRun

# With fewer calls than this, searching is quicker than one more compile.
_WORTH_A_PROBE = 12
# Above this size, only a sample of the values is returned, since all may not fit in memory.
_MOST_EXPOSED_BYTES = 1 << 28


def refined(found: Found, oracle: Oracle) -> Found:
    case, failure, finding = found.case, found.failure, found.lead.finding
    oracle = oracle.looking_for(found.check)
    if failure.during == "eager" and target_of(case.settings).compiles:
        case = replace(case, settings=case.settings.without_compiler())
        found = found.noting("It fails in eager mode too, so no compiler is used.")
    with oracle.executor.at(found.place):
        if found.place == "confined":
            if finding and finding.kind != "exception" and is_vague(failure):
                place = f" ({Path(finding.location).name})" if finding.location else ""
                failure = replace(failure, title=finding.title + place)
            case, failure = neutralized(case, failure, oracle)
        elif found.is_flaky:
            return replace(
                found, case=case, rate=flakiness.measured(oracle, oracle.query(case, failure))
            )
        else:
            failure = _with_first_difference(case, failure, oracle)
    return replace(found, case=case, failure=failure)


def _with_first_difference(case: Case, failure: Failure, oracle: Oracle) -> Failure:
    """Returns `failure` with the first wrong intermediate value as its suspect.

    This makes the graph return its intermediate values. That changes what is fused and can hide the
    bug, so the answer is only a hint.
    """
    where = failure.difference
    if not where or where.place != "output" or where.aspect:
        return failure
    upstream = only_outputs(case.graph, [where.name]).apply(case)
    graph = upstream.graph
    if len(graph.calls) < _WORTH_A_PROBE:
        return failure
    sizes = {
        node.name: spec.numel * spec.dtype.itemsize
        for node in map(graph.__getitem__, graph.calls)
        if isinstance(spec := node.facts.spec, TensorSpec)
        and not node.facts.wrapped
        and (node.facts.writes or node.name in node.facts.aliases)
    }
    made = list(sizes)[:: 1 + sum(sizes.values()) // _MOST_EXPOSED_BYTES]
    exposed = Graph(graph.nodes, tuple(map(Ref, dict.fromkeys([*made, *graph.outputs]))))
    probe = replace(upstream, graph=exposed, settings=replace(case.settings, backward=False))
    try:
        found = oracle.ask(oracle.query(probe)).failure
    except CannotRun:
        found = None
    if not (found and found.kind == failure.kind and found.suspects):
        return replace(failure, suspects=())
    first = graph[found.suspects[0]]
    text = f"{failure.text}\nThe first value seen to be wrong is {first.name} ({first.operator})."
    return replace(failure, text=text, suspects=found.suspects)
