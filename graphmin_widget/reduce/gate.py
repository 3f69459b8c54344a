"""Turns moves into queries, skipping candidates that are malformed, no smaller or not new."""

from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import partial

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit, Malformed, fingerprint
from graphmin_widget.checks.failure import Verdict
from graphmin_widget.checks.rate import ALWAYS, Rate
from graphmin_widget.history.attempts import Checkpoint, Trial, removed_between
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.jobs.shared_query import Screened, SharedQuery, can_share
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.moves import Move
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.strategies.strategy import Proposal
from graphmin_widget.system.digest import digest
from graphmin_widget.targets import target_of
from graphmin_widget.workers.pool import Ticket

_MOST_SHARING, _MOST_SHARED_CALLS = 24, 64
_TOO_FEW_TO_HALVE = 6


def _rewrites(edit: Edit, base: Case, pinned: frozenset[str]) -> bool:
    """True if it changes the text of a pinned statement."""
    return any(
        node.op == "statement"
        and node.name in pinned
        and node.target != base.graph[node.name].target
        for nodes in edit.rewrite.values()
        for node in nodes
    )


def candidate_of(edit: Edit, base: Case) -> Case | None:
    """Applies the edit. Returns None if the result is malformed or needs an unavailable value."""
    try:
        candidate = edit.apply(base)
    except Malformed:
        return None
    return candidate if all(base.graph[name].facts.runs for name in candidate.pending) else None


@dataclass(eq=False)
class Admitted:
    """A candidate that is worth testing, and is waiting for its verdict."""

    trial: Trial
    candidate: Case
    query: Query
    key: int
    schedule: ScheduleState
    may_share: bool  # a compile with others
    ticket: Ticket | None = None
    outcome: Outcome | None = None  # of a compile that it shared


class Gate:
    def __init__(self, oracle: Oracle, rejected: Container[int]) -> None:
        self._oracle, self._rejected = oracle, rejected
        self._queue: deque[Admitted] = deque()
        self._moves: Iterator[Move] = iter(())
        self._held: Move | None = None  # taken from the schedule, and not yet admitted or skipped
        self._base: Checkpoint | None = None
        self._pinned, self._again = frozenset[str](), False
        self._most_sharing = _MOST_SHARING

    def open(
        self, base: Checkpoint, moves: Iterator[Move], pinned: frozenset[str], again: bool = False
    ) -> None:
        """Starts on a new sequence of moves. With `again`, rejected candidates are tried again."""
        self.clear()
        self._base, self._moves, self._pinned, self._again = base, moves, pinned, again
        self._most_sharing = _MOST_SHARING

    def clear(self) -> None:
        self.cancel_ahead()
        self._queue.clear()
        self._moves, self._held = iter(()), None

    def cancel_ahead(self) -> None:
        """Cancels the queries that idle workers started early."""
        for waiting in self._queue:
            if waiting.ticket:
                waiting.ticket.cancel()
                waiting.ticket = None

    def peek(self, ahead: int = 1) -> Trial | None:
        while len(self._queue) < ahead and (move := self._held or next(self._moves, None)):
            self._held = move
            if admitted := self._admit(move):
                self._queue.append(admitted)
            self._held = None
        return self._queue[0].trial if self._queue else None

    def screen(self) -> None:
        """Tests the next long shots with one compile. One that seems to fail goes to the front."""
        executor = self._oracle.executor
        while len(group := self._next_group()) > 1:
            shared = SharedQuery(tuple(waiting.query for waiting in group))
            ticket = executor.submit(shared)
            for following in list(self._queue)[len(group) :][: executor.pool.size - 1]:
                self._submit(following, ALWAYS)
            report = executor.run_if_possible(shared, ticket)
            self._oracle.totals.count_query()
            outcomes, suspect = (
                shared.outcomes(report),
                (report.last(Screened) or Screened()).suspect,
            )
            for index, outcome in outcomes.items():
                group[index].outcome = outcome
            if len(outcomes) < len(group):
                self._most_sharing = len(group) // 2 if len(group) > _TOO_FEW_TO_HALVE else 1
            if suspect is not None:
                group[suspect].may_share = False
                self._queue.remove(group[suspect])
                self._queue.appendleft(group[suspect])

    def _next_group(self) -> list[Admitted]:
        """Smallest first, since a failure is described by the first part that shows it."""
        group: list[Admitted] = []
        while len(group) < self._most_sharing and self.peek(len(group) + 1):
            if len(self._queue) == len(group):
                break
            waiting = self._queue[len(group)]
            calls = sum(each.trial.size.calls for each in (*group, waiting))
            if not waiting.may_share or waiting.outcome or calls > _MOST_SHARED_CALLS:
                break
            group.append(waiting)
        return sorted(group, key=lambda each: each.trial.size)

    def judge(self, rate: Rate, speculate: bool) -> tuple[Admitted, Verdict, Outcome]:
        """Tests the trial that `peek` returned. With `speculate`, idle workers start on the next.

        The order of verdicts does not depend on how many queries are running.
        """
        oracle, first = self._oracle, self._queue[0]
        if speculate and oracle.executor.pool.size > 1 and not first.outcome:
            self._submit(first, rate)
            self.peek(oracle.executor.pool.size)
            for waiting in list(self._queue)[: oracle.executor.pool.size]:
                if not (waiting.outcome or (waiting.may_share and self._most_sharing > 1)):
                    self._submit(waiting, rate)
        ticket, first.ticket = first.ticket, None
        if ticket and first.outcome:
            ticket.cancel()
        outcome = first.outcome or flakiness.insisting(oracle, first.query, rate, ticket)
        self._queue.popleft()
        case = replace(outcome.case, origin=first.candidate.origin)
        return first, first.query.verdict(outcome), replace(outcome, case=case)

    def _submit(self, waiting: Admitted, rate: Rate) -> None:
        if not waiting.ticket:
            waiting.ticket = self._oracle.executor.submit(flakiness.planned(waiting.query, rate))

    def _admit(self, move: Move) -> Admitted | None:
        assert self._base
        base, proposal = self._base.case, move.proposal
        is_computed = not isinstance(proposal.edit, Edit)
        if not (edit := self._edit_of(proposal, base)):
            return None
        if not (candidate := candidate_of(edit, base)):
            return None
        if (
            move.tactic
            and not candidate.graph.calls
            and target_of(base.settings, self._oracle.check).uses_dynamo
        ):
            return None  # Dynamo would compile nothing
        key = fingerprint(candidate)
        if key == fingerprint(base):  # only unused inputs differ
            key = digest(key, candidate.graph.unused_inputs)
        key = digest(key, self._base.failure.kind, self._base.failure.identity)
        if (key in self._rejected and not self._again) or any(
            key == waiting.key for waiting in self._queue
        ):
            return None
        if not (is_computed or candidate.size < base.size):
            return None
        trial = Trial(
            move.strategy,
            move.granularity,
            proposal.explanation,
            removed_between(base.graph, candidate.graph),
            tuple(candidate.pending),
            candidate.size,
            self._base,
            edit,
            tactic=move.tactic,
            line=proposal.line,
        )
        if not self._pinned.isdisjoint(trial.removed) or _rewrites(edit, base, self._pinned):
            return None
        query = self._oracle.query(candidate, self._base.failure, base)
        is_alike = proposal.is_long_shot and candidate.settings == base.settings
        return Admitted(trial, candidate, query, key, move.schedule, is_alike and can_share(query))

    def _edit_of(self, proposal: Proposal, base: Case) -> Edit | None:
        if isinstance(proposal.edit, Edit):
            return proposal.edit
        executor = self._oracle.executor
        return executor.run_if_possible(partial(proposal.edit, base, executor.folder)).last(Edit)
