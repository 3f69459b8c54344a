"""Keeps a value out of what is shared, unless the failure is seen to need it."""

import time
from dataclasses import replace

from graphmin_widget.case import neutral_inputs, private_values
from graphmin_widget.case.case import Case
from graphmin_widget.checks.failure import Failure, skeleton
from graphmin_widget.checks.rate import Rate
from graphmin_widget.history.attempts import Trial
from graphmin_widget.jobs.query import Outcome
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle

# Each query compiles the graph, which may still be the whole model.
_FEWEST_QUERIES, _MOST_SECONDS = 12, 120


def with_neutral_inputs(
    case: Case, failure: Failure, oracle: Oracle, rate: Rate
) -> tuple[Case, Failure]:
    """For a graph whose search has not ended. Tries all stand-ins at once, and then by halves."""

    def shown_by(candidate: Case) -> Outcome | None:
        query = oracle.query(candidate, failure)
        outcome = flakiness.insisting(oracle, query, rate)
        return outcome if query.verdict(outcome) == "same" else None

    groups, deadline = [neutral_inputs.to_try(case)], time.monotonic() + _MOST_SECONDS
    for count, values in enumerate(groups):
        if count >= _FEWEST_QUERIES and time.monotonic() > deadline:
            break
        candidate = neutral_inputs.with_stand_ins(case, set(values))
        if (outcome := shown_by(candidate)) and outcome.failure:
            case, failure = outcome.case, outcome.failure
        elif not count and not shown_by(case):  # so no value can be seen to be needed
            return candidate, failure
        elif half := len(values) // 2:
            groups += [values[:half], values[half:]]
    return case, failure


def neutralized(
    case: Case, failure: Failure, oracle: Oracle, base: Case | None = None
) -> tuple[Case, Failure]:
    """Tries stand-ins for all the literals at once, and then by halves.

    Those of `base`, the checkpoint that `case` was edited from, have been tried already.
    """
    tried = set(private_values.in_nodes(base.graph.nodes if base else ()))
    if tried.issuperset(private_values.in_nodes(case.graph.nodes)):
        return case, failure
    groups = [([v for v in private_values.to_try(case.graph) if v not in tried], False)]
    while groups:
        values, keeps_form = groups.pop()
        if not values:
            continue
        graph = private_values.with_stand_ins(case.graph, values, keeps_form)
        query = oracle.query(replace(case, graph=graph), failure)
        outcome = oracle.ask(query)
        seen = None if outcome.broken else outcome.failure
        if seen and (query.verdict(outcome) == "same" or _only_echoes(seen, failure, values)):
            case, failure = outcome.case, seen
        elif len(values) > 1:
            # If the program raised, the literals on that line are the likeliest to be needed.
            raising = seen.suspects[:1] if seen and seen.during == "eager" else ()
            there = private_values.in_nodes(case.graph[name] for name in raising)
            first = [value for value in values if value in there]
            first = first if 0 < len(first) < len(values) else values[: len(values) // 2]
            groups += [([value for value in values if value not in first], False), (first, False)]
        elif not keeps_form:
            groups.append((values, True))
    return case, failure


def with_neutral_values(trial: Trial, outcome: Outcome, oracle: Oracle) -> tuple[Trial, Outcome]:
    """An edit can bring in values that were recorded, or the source of another function."""
    assert outcome.failure
    case, failure = neutralized(outcome.case, outcome.failure, oracle, trial.base.case)
    if case is outcome.case:
        return trial, outcome
    rewrite = {
        name: tuple(case.graph[node.name] for node in nodes)
        for name, nodes in trial.edit.rewrite.items()
    }
    edit = replace(trial.edit, rewrite=rewrite)
    return replace(trial, edit=edit), replace(outcome, case=case, failure=failure)


def _only_echoes(seen: Failure, chased: Failure, values: list[private_values.Value]) -> bool:
    """True if the two differ only in that their messages repeat the values."""
    echoed = {word for value in values for word in skeleton(str(value)).split()}

    def words(failure: Failure) -> list[str]:
        said = " ".join([failure.kind, failure.during, *failure.identity]).split()
        return [word for word in said if word not in echoed and word.strip("x_")]

    return words(seen) == words(chased)
