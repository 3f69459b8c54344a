"""Spends a few more queries on a confirmed failure, before it becomes the first checkpoint."""

from dataclasses import replace
from pathlib import Path

from graphmin_widget.case.case import Case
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
            failure = _with_first_difference(case, failure, oracle)
    return replace(found, case=case, failure=failure)


def _with_first_difference(case: Case, failure: Failure, oracle: Oracle) -> Failure:
    """Returns `failure` with the first wrong intermediate value as its suspect."""
    where = failure.difference
    if not where or where.place != "output" or where.aspect:
        return failure
    calls = only_outputs(case.graph, [where.name]).applied_to(case.graph).calls
    if len(calls) < _WORTH_A_PROBE:
        return failure
    for part in filter(None, [probes.representatives(case.graph, calls), calls]):
        if found := probes.first_difference(case, part, oracle):
            return pointing_at(failure, found, case)
    return replace(failure, suspects=())


def pointing_at(failure: Failure, first: Failure, case: Case) -> Failure:
    node = case.graph[first.suspects[0]]
    text = f"{failure.text}\nThe first value seen to be wrong is {node.name} ({node.operator})."
    return replace(failure, text=text, suspects=first.suspects)
