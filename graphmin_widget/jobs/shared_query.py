"""The job that tests several small candidates with one compile, in the hope that they all pass."""

from dataclasses import dataclass

from graphmin_widget.case import union
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.report import Emit, Judged, Report
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.targets import target_of
from graphmin_widget.targets.compile import GraphBroke

_MOST_CALLS, _MOST_ELEMENTS = 8, 1 << 20


@dataclass(frozen=True)
class _Member:
    """What a candidate's own query would have sent, before any compiling."""

    messages: list[object]


@dataclass(frozen=True)
class Screened:
    """What the compile showed of each query, by its index."""

    rejected: frozenset[int] = frozenset()
    suspect: int | None = None  # it seems to show the failure that is chased


def can_share(query: Query) -> bool:
    case, chased = query.case, query.chased
    if not (chased and chased.kind in ("exception", "mismatch") and chased.during != "eager"):
        return False
    is_small = case.size.calls <= _MOST_CALLS and case.size.elements <= _MOST_ELEMENTS
    is_repeatable = not (chased.is_fatal or query.check.same_draws)
    # A gradient is judged by the size of all the others.
    is_separate = union.can_join(case) and not (chased.difference and case.settings.backward)
    shares = target_of(case.settings, query.check).shares_compiles
    return shares and is_small and is_repeatable and is_separate


@dataclass(frozen=True)
class SharedQuery:
    queries: tuple[Query, ...]  # with the same settings

    def __call__(self, emit: Emit) -> None:
        joined, broken = {}, set()
        for index, query in enumerate(self.queries):
            messages: list[object] = []
            case = query.prepared(messages.append)
            if all(node.facts.runs for node in case.graph.nodes):
                joined[index] = case
            else:  # it raises in eager mode, before anything is compiled
                messages.append(Judged(query.best_of(query.failures(case, messages.append))))
                broken.add(index)
            emit(_Member(messages))
        first = self.queries[0]
        failures = first.failures(union.side_by_side(joined), emit) if joined else []
        wrong = [_index_in(failure) for failure in failures]
        # An exception ends the compile, so it says nothing about the other candidates.
        is_whole = all(failure.difference for failure in failures)
        best = first.best_of(failures)
        emit(
            Screened(
                frozenset(broken.union(joined.keys() - wrong if is_whole else ())),
                _index_in(best)
                if best and first.chased and best.is_same_as(first.chased)
                else None,
            )
        )

    def outcomes(self, report: Report) -> dict[int, Outcome]:
        """Those of the queries that need no compile of their own."""
        screened, members = report.last(Screened), report.all(_Member)
        seconds = report.seconds / len(self.queries)
        return {
            index: self.queries[index].outcome(Report(members[index].messages, "finished", seconds))
            for index in (screened.rejected if screened and not report.last(GraphBroke) else ())
        }


def _index_in(failure: Failure) -> int | None:
    names = [failure.difference.name] if failure.difference else failure.suspects
    return union.number_of(names[0]) if names else None
