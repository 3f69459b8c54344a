"""Repeats queries, for flaky failures that happen only some of the time."""

import contextlib
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import replace

from graphmin_widget.checks.rate import ALWAYS, Rate
from graphmin_widget.history.attempts import Attempt, Checkpoint
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.workers import machine_faults
from graphmin_widget.workers.pool import Ticket

TRIES_BEFORE_GIVING_UP = 10
SECONDS_BEFORE_GIVING_UP = 5
_CONFIRMING_QUERIES, _FEWEST_CONFIRMING, _FEW_CALLS = 5, 2, 6
_ENOUGH_FAILURES, _FEWEST_QUERIES, _MOST_QUERIES = 20, 10, 60
_SECONDS_TO_MEASURE = 30
# Another failure may hide the one being shrunk, but it is seldom worth using every try on.
_MOST_OTHER_FAILURES = 8


def planned(query: Query, rate: Rate) -> Query:
    """Puts all the tries in one query, if the failure varies between runs of one compile."""
    return replace(query, runs=rate.tries) if rate.at_run_time else query


def insisting(oracle: Oracle, query: Query, rate: Rate, ticket: Ticket | None = None) -> Outcome:
    """Repeats the query as often as `rate` requires, or until the failure shows.

    Pass `ticket` if `planned(query, rate)` has been submitted already.
    """
    query = planned(query, rate)
    outcome = found = oracle.ask(query, ticket)
    runs, others, seconds = outcome.runs, int(bool(outcome.failure)), outcome.seconds
    while runs < rate.tries and others < _MOST_OTHER_FAILURES and not _settles(query, outcome):
        # Reuse the values that the first outcome recorded.
        query = replace(query, case=outcome.case, resurvey=False, repeat=runs)
        outcome = oracle.ask(query)
        found = outcome if outcome.failure else found
        runs, others = runs + outcome.runs, others + bool(outcome.failure)
        seconds += outcome.seconds
    return replace(found, seconds=seconds)


def confirming_queries(point: Checkpoint, attempts: Sequence[Attempt]) -> int:
    """Returns how many times to rerun the final graph.

    The number doubles if a larger graph with all these calls has passed, which suggests flakiness,
    and grows with each further one. If none has, and too few calls are left to hide a wrong
    verdict, the larger graphs that failed count as reruns.
    """
    calls = set(point.case.graph.calls)
    verdicts = [
        attempt.verdict
        for attempt in attempts
        if attempt.edit.is_cut
        and attempt.size.calls > len(calls)
        and calls.isdisjoint(attempt.removed)
    ]
    if passes := verdicts.count("passes"):
        return min(2 * _CONFIRMING_QUERIES + passes - 1, _ENOUGH_FAILURES)
    seen = verdicts.count("same") if len(calls) <= _FEW_CALLS else 0
    return max(_CONFIRMING_QUERIES - seen, _FEWEST_CONFIRMING)


def measured(oracle: Oracle, query: Query, confirming: int = 0) -> Rate:
    """Measures how often the query fails.

    If the first `confirming` queries all fail, the failure is taken to be deterministic.
    """
    repeats = [
        replace(query, runs=TRIES_BEFORE_GIVING_UP, repeat=n + 1) for n in range(_MOST_QUERIES)
    ]
    failed = runs = queries = 0
    seconds, at_run_time = 0.0, False
    with contextlib.closing(answers(oracle, repeats, likely=confirming)) as outcomes:
        for outcome in outcomes:
            if not machine_faults.was_judged(outcome.failure):
                break
            shows = query.verdict(outcome) == "same"
            failed, runs, queries = failed + shows, runs + outcome.runs, queries + 1
            seconds += outcome.seconds
            at_run_time |= shows and outcome.runs > 1
            is_late = seconds > _SECONDS_TO_MEASURE
            if confirming and failed == runs and (queries == confirming or is_late):
                break
            if failed == _ENOUGH_FAILURES or (is_late and queries >= _FEWEST_QUERIES):
                break
    return Rate(failed, runs if at_run_time else queries, at_run_time) if queries else ALWAYS


def answers(
    oracle: Oracle, queries: Sequence[Query], rate: Rate = ALWAYS, likely: int = 0
) -> Generator[Outcome, None, None]:
    """Yields the outcomes in order. Idle workers run ahead, up to the `likely` number needed."""
    tickets: deque[Ticket] = deque()
    try:
        for index, query in enumerate(queries):
            end = min(index + oracle.executor.pool.size, likely if index < likely else len(queries))
            ahead = queries[index + len(tickets) : end]
            tickets.extend(oracle.executor.submit(planned(later, rate)) for later in ahead)
            yield insisting(oracle, query, rate, tickets.popleft())
    finally:
        for ticket in tickets:
            ticket.cancel()


def _settles(query: Query, outcome: Outcome) -> bool:
    return outcome.broken or query.verdict(outcome) == "same"
