"""The one gate. Every edit is applied, linted, skipped or queried, and judged here."""

from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import partial

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit, Malformed, fingerprint
from graphmin_widget.checks.failure import Verdict
from graphmin_widget.checks.rate import Rate
from graphmin_widget.history.attempts import Checkpoint, Trial, removed_between
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.moves import Lead, Move
from graphmin_widget.system.digest import digest
from graphmin_widget.workers.executor import Runner
from graphmin_widget.workers.pool import Ticket


@dataclass
class Admitted:
    trial: Trial
    candidate: Case
    query: Query
    key: int
    lead: Lead
    ticket: Ticket | None = None


class Gate:
    def __init__(self, runner: Runner, rejected: Container[int]) -> None:
        self._runner, self._rejected = runner, rejected
        self._line: deque[Admitted] = deque()
        self._moves: Iterator[Move] = iter(())
        self._held: Move | None = None  # taken from the schedule, and not yet admitted or skipped
        self._base: Checkpoint | None = None
        self._pinned, self._again = frozenset[str](), False

    def open(
        self, base: Checkpoint, moves: Iterator[Move], pinned: frozenset[str], again: bool = False
    ) -> None:
        """With `again`, earlier verdicts do not count."""
        self.clear()
        self._base, self._moves, self._pinned, self._again = base, moves, pinned, again

    def clear(self) -> None:
        self.recall()
        self._line.clear()
        self._moves, self._held = iter(()), None

    def recall(self) -> None:
        """Cancels the queries that were started ahead."""
        for waiting in self._line:
            if waiting.ticket:
                waiting.ticket.cancel()
                waiting.ticket = None

    def peek(self, ahead: int = 1) -> Trial | None:
        while len(self._line) < ahead and (move := self._held or next(self._moves, None)):
            self._held = move
            if admitted := self._admit(move):
                self._line.append(admitted)
            self._held = None
        return self._line[0].trial if self._line else None

    def judge(self, rate: Rate, speculate: bool) -> tuple[Admitted, Verdict, Outcome]:
        """Queries the trial that `peek` gave. Verdicts come in order, however many are running."""
        runner, first = self._runner, self._line[0]
        if speculate and runner.pool.size > 1:
            self._submit(first, rate)
            self.peek(runner.pool.size)
            for waiting in self._line:
                self._submit(waiting, rate)
        ticket, first.ticket = first.ticket, None
        outcome = flakiness.insisting(runner, first.query, rate, ticket)
        self._line.popleft()
        case = replace(outcome.case, origin=first.candidate.origin)
        return first, first.query.verdict(outcome), replace(outcome, case=case)

    def _submit(self, waiting: Admitted, rate: Rate) -> None:
        if not waiting.ticket:
            waiting.ticket = self._runner.submit(flakiness.planned(waiting.query, rate))

    def _admit(self, move: Move) -> Admitted | None:
        assert self._base
        base, proposal = self._base.case, move.proposal
        edit, is_detour = proposal.edit, not isinstance(proposal.edit, Edit)
        if not isinstance(edit, Edit):
            job = partial(edit, base, self._runner.folder)
            edit = self._runner.run_if_possible(job).last("edit")
            if edit is None:
                return None
        assert isinstance(edit, Edit)
        try:
            candidate = edit.apply(base)
        except Malformed:
            return None
        key = fingerprint(candidate)
        if key == fingerprint(base):  # only unused inputs differ
            key = digest(key, candidate.graph.unused_inputs)
        key = digest(key, self._base.failure.kind, self._base.failure.identity)
        if (key in self._rejected and not self._again) or any(
            key == waiting.key for waiting in self._line
        ):
            return None
        if not (is_detour or candidate.size < base.size):
            return None
        if not all(base.graph[name].facts.runs for name in candidate.pending):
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
        )
        if not self._pinned.isdisjoint(trial.removed):
            return None
        query = self._runner.query(candidate, self._base.failure, base)
        return Admitted(trial, candidate, query, key, move.lead)
