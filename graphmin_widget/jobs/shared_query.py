"""The job that tests several small candidates with one compile, in the hope that they all pass."""

from dataclasses import dataclass, replace

from graphmin_widget.case import union
from graphmin_widget.checks.report import Emit, Judged, Report
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.targets import target_of
from graphmin_widget.targets.compile import GraphBroke

_MOST_CALLS, _MOST_ELEMENTS = 8, 1 << 20


@dataclass(frozen=True)
class _Member:
    """What a candidate's own query would have sent, before any compiling."""

    messages: list[object]


def can_share(query: Query) -> bool:
    case, chased = query.case, query.chased
    if not (chased and chased.kind in ("exception", "mismatch") and chased.during != "eager"):
        return False
    is_small = case.size.calls <= _MOST_CALLS and case.size.elements <= _MOST_ELEMENTS
    is_repeatable = not (chased.is_fatal or query.check.same_draws)
    shares = target_of(case.settings, query.check).shares_compiles
    return shares and is_small and is_repeatable and union.can_join(case)


@dataclass(frozen=True)
class SharedQuery:
    queries: tuple[Query, ...]  # with the same settings

    def __call__(self, emit: Emit) -> None:
        cases = []
        for query in self.queries:
            messages: list[object] = []
            case = query.prepared(messages.append)
            if all(node.facts.runs for node in case.graph.nodes):
                cases.append(case)
            else:  # it raises in eager mode, before anything is compiled
                replace(query, case=case, resurvey=False)(messages.append)
            emit(_Member(messages))
        if cases:
            replace(self.queries[0], case=union.side_by_side(cases), resurvey=False)(emit)

    def outcomes(self, report: Report) -> list[Outcome] | None:
        """One for each query, unless the compile failed or was not that of one graph."""
        if report.ending != "finished" or report.failure or report.last(GraphBroke):
            return None
        seconds = report.seconds / len(self.queries)
        reports = (Report(each.messages, "finished", seconds) for each in report.all(_Member))
        return [query.outcome(own) for query, own in zip(self.queries, reports, strict=True)]

    def suspect(self, report: Report) -> Query | None:
        """The query whose candidate the failure points at."""
        members = zip(self.queries, report.all(_Member), strict=False)
        joined = [q for q, own in members if not any(isinstance(m, Judged) for m in own.messages)]
        names = report.failure.suspects if report.failure else ()
        return joined[union.number_of(names[0])] if names else None
