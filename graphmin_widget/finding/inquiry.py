"""One lead while it is being followed, with all that has been observed about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.report import Report
from graphmin_widget.finding.suspect import Lead
from graphmin_widget.finding.tried import Tried
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.targets import target_of
from graphmin_widget.targets.target import Target
from graphmin_widget.workers.executor import Place

Kind = TypeVar("Kind")
Announce = Callable[[str], None]


@dataclass
class Inquiry:
    lead: Lead
    oracle: Oracle
    announce: Announce
    place: Place = "worker"
    tried: list[Tried] = field(default_factory=list)

    @property
    def call(self) -> UserCall:
        assert self.lead.call
        return self.lead.call

    @property
    def settings(self) -> Settings:
        lead = self.lead
        return (
            lead.cases[0].settings
            if lead.cases
            else lead.call.call.settings
            if lead.call
            else Settings()
        )

    @property
    def target(self) -> Target:
        """The one that the settings name, whatever the check."""
        return target_of(self.settings)

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.tried if isinstance(each, kind)]

    def note(self, *observed: Tried | None) -> None:
        self.tried += filter(None, observed)

    def run(self, job: Callable[..., None], *arguments: Any) -> Report:
        """Runs a job on the user's call."""
        with self.oracle.executor.at(self.place):
            return self.call.run(self.oracle.executor, job, *arguments)


def observed(inquiries: Sequence[Inquiry], kind: type[Kind]) -> list[Kind]:
    return [each for inquiry in inquiries for each in inquiry.all(kind)]
