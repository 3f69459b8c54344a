"""Queries that learn more about a checkpoint without trying to shrink it."""

from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import only_outputs
from graphmin_widget.case.graph import Graph, Ref
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt, Checkpoint
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.workers.retries import CannotRun

# With fewer calls than this, searching is quicker than one more compile.
_WORTH_A_PROBE = 12
# Above this size, only a sample of the values is returned, since all may not fit in memory.
_MOST_EXPOSED_BYTES = 1 << 28


def with_first_difference(case: Case, failure: Failure, oracle: Oracle) -> Failure:
    """Returns `failure` with the first wrong intermediate value as its suspect.

    This makes the graph return its intermediate values. That changes what is fused and can hide the
    bug, so the answer is only a hint.
    """
    where = failure.difference
    if not where or where.place != "output":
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


def other_failure(attempt: Attempt, oracle: Oracle) -> tuple[Case, Failure]:
    """Reruns the attempt's candidate, and returns it with its failure. Raises if that is gone."""
    if attempt.failure is None or attempt.verdict == "invalid":
        raise GraphminError("That attempt has no failure to chase. Pick one from other_failures.")
    candidate = attempt.candidate()
    outcome = oracle.ask(oracle.query(candidate, attempt.failure, attempt.base.case))
    case, found = replace(outcome.case, origin=candidate.origin), outcome.failure
    if not (found and found.is_same_as(attempt.failure)):
        raise GraphminError(f"{attempt.failure.title} did not show this time. Try it again.")
    return case, found


def on_device(point: Checkpoint, device: str, oracle: Oracle, rate: Rate) -> tuple[Case, Failure]:
    """Returns the case and its failure on `device`. Raises unless it fails the same way there."""
    with oracle.executor.on(device):
        query = oracle.query(moved_to(point.case, device), point.failure, point.case)
        outcome = flakiness.insisting(oracle, query, rate)
    found = outcome.failure
    if found and query.verdict(outcome) == "same":
        return outcome.case, found
    what = f"it fails differently there ({found.title})" if found else "the graph passes there"
    raise GraphminError(
        f"The failure does not show on {device}: {what}. Staying on {oracle.executor.device}; "
        f'to look for failures on {device}, start a new run with device="{device}".'
    )
