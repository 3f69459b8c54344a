"""Spends a few more queries on a confirmed failure, before it becomes the first checkpoint."""

from dataclasses import replace
from pathlib import Path

from graphmin_widget.case.cuts import only_outputs
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.python_failures import is_vague
from graphmin_widget.finding.suspect import Found
from graphmin_widget.reduce import flakiness, probes
from graphmin_widget.reduce.neutral_values import neutralized
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.targets import target_of

# With fewer calls than this, searching is quicker than one more compile.
_WORTH_A_PROBE = 12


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
        elif not found.is_located:
            return _with_first_difference(replace(found, case=case), oracle)
    return replace(found, case=case, failure=failure)


def _with_first_difference(found: Found, oracle: Oracle) -> Found:
    """Points the failure at the first wrong value, or else at the stretch where it must be."""
    graph, failure, where = found.case.graph, found.failure, found.failure.difference
    if not where or where.place != "output" or where.aspect:
        return found
    every = only_outputs(graph, [where.name]).applied_to(graph).calls
    if len(every) < _WORTH_A_PROBE:
        return found
    calls = probes.after_the_last_right(graph, every, found.right) or every
    if first := probes.first_difference(
        found.case, probes.representatives(graph, calls) or calls, oracle
    ):
        return located(found, first)
    if len(calls) > len(every) // 2:
        return replace(found, failure=replace(failure, suspects=()))
    text = f"{failure.text}\nThe error seems to begin between {calls[0]} and {calls[-1]}."
    return replace(found, failure=replace(failure, text=text, suspects=tuple(calls[::-1])))


def located(found: Found, first: Failure) -> Found:
    """`first` was seen with no backward pass, so the search does without one."""
    node = found.case.graph[first.suspects[0]]
    sentence = f"The first value seen to be wrong is {node.name} ({node.operator})."
    failure = replace(
        found.failure, text=f"{found.failure.text}\n{sentence}", suspects=first.suspects
    )
    case = replace(found.case, settings=replace(found.case.settings, backward=False))
    return replace(found, case=case, failure=failure, is_located=True)
