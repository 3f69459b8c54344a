"""A watched program as a session sees it: its record, and the search for one of its failures."""

import contextlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import psutil

from graphmin_widget.errors import GraphminError, Inconclusive, NothingFails
from graphmin_widget.finding import verdict
from graphmin_widget.finding.inquiry import Announce
from graphmin_widget.finding.leads import Question, adopt, leads_in
from graphmin_widget.finding.search import search
from graphmin_widget.finding.suspect import Found, Lead
from graphmin_widget.history.watched import Watched
from graphmin_widget.record.events import Concluded, Launched
from graphmin_widget.record.process import ProcessWriter
from graphmin_widget.record.record import Record
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.storage.pickled_objects import name_of


@dataclass(frozen=True)
class ProgramState:
    watched: Watched
    command: tuple[str, ...]  # empty for a block of Python
    has_ended: bool
    can_be_stopped: bool
    verdict: Concluded | None


class Program:
    def __init__(self, record: Record, question: Question, stop: Callable[[], None]) -> None:
        self.record, self._question, self.stop = record, question, stop
        self._leads: list[Lead] | None = None
        self._verdict: Concluded | None = None
        self.state = self._state()

    def refresh(self) -> bool:
        """Reads what its processes have added. Returns True if there was anything."""
        self.record.refresh()
        before, self.state = self.state, self._state()
        return before != self.state

    def take_leads(self, oracle: Oracle) -> list[Lead]:
        if self._leads is None:
            self._leads = leads_in(self.record, self._question, oracle.executor)
        return self._leads

    def find(self, oracle: Oracle, announce: Announce) -> Found:
        self.refresh()
        found = search(self.take_leads(oracle), oracle, announce)
        if isinstance(found, Found):
            return found
        error = verdict.of_program(self.record, self._question, found)
        self._conclude(error)
        raise error

    def watched(self, found: Found) -> Watched:
        """With the place of the failure that will be shrunk."""
        watched, finding = self.state.watched, found.lead.finding
        number = watched.findings.index(finding) + 1 if finding in watched.findings else 0
        return replace(
            watched, failed_at=finding.moment if finding else found.lead.moment, shrunk=number
        )

    def own_backend(self, name: str) -> Any:
        """The program's backend of that name, which its record holds. Otherwise None."""
        for entry in self.record.entries():
            with contextlib.suppress(GraphminError):
                adopt(self.record)
                for case in entry.seen.evidence.value.cases:
                    if callable(backend := case.settings.backend) and name_of(backend) == name:
                        return backend
        return None

    def prepare_workers(self) -> None:
        """Gives later workers the program's import path, variables and operators."""
        for entry in self.record.entries() if self._leads is None else ():
            with contextlib.suppress(GraphminError):  # an untrusted run does without them
                adopt(self.record)
                for operator in entry.seen.evidence.value.operators:
                    operator.define()
        self._leads = []

    def _conclude(self, error: GraphminError) -> None:
        outcome = "nothing_fails" if isinstance(error, NothingFails) else "error"
        outcome = "inconclusive" if isinstance(error, Inconclusive) else outcome
        self._verdict = Concluded(outcome, str(error))
        is_first = self._question.finding is None and not self.record.last(Concluded)
        if is_first and self.state.command:
            writer = ProcessWriter(self.record.folder)
            writer.append(self._verdict)
            writer.save()
            if outcome == "nothing_fails" and not self.state.watched.findings:
                shutil.rmtree(writer.tensors, ignore_errors=True)  # of exports that were right
        self.refresh()

    def _state(self) -> ProgramState:
        record, launched = self.record, self.record.last(Launched)
        saved = record.last(Concluded) if self._question.finding is None else None
        words = launched.words if launched else ()
        is_running = not record.has_ended and any(
            psutil.pid_exists(p.started.pid) for p in record.processes
        )
        return ProgramState(
            record.watched(), words, record.has_ended, is_running, self._verdict or saved
        )
