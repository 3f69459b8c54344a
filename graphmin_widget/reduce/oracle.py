"""Answers the one question that a search asks: does this case still fail in the same way?"""

from dataclasses import replace
from functools import partial

from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.history.attempts import RunConditions, Totals
from graphmin_widget.jobs import survey
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.storage.pickled_objects import name_of
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.pool import Ticket

_MOST_FATAL_NODES = 8
_MOST_SECONDS_TO_RERUN = 5.0


class Oracle:
    """Builds queries for one check, runs them on the executor, and counts them."""

    def __init__(
        self, check: Check, executor: Executor | None = None, totals: Totals | None = None
    ) -> None:
        self.check, self.executor, self.totals = check, executor or Executor(), totals or Totals()

    def looking_for(self, check: Check) -> "Oracle":
        return Oracle(check, self.executor, self.totals)

    @property
    def conditions(self) -> RunConditions:
        executor = self.executor
        predicate, setup = (name_of(f) if f else "" for f in (self.check.predicate, executor.setup))
        return RunConditions(
            executor.site.torch_version,
            replace(self.check, predicate=None),
            executor.is_patched,
            predicate,
            setup,
            executor.given_timeout,
        )

    def query(self, case: Case, chased: Failure | None = None, base: Case | None = None) -> Query:
        """Builds a query for `chased`. `base` is the case that `case` was edited from."""
        # Workers get the origin only when they need it, since it can be the whole model.
        origin = (base.origin or base) if base and case.pending else None
        return Query(
            replace(case, origin=None),
            self.check if not chased or self.check.wants(chased) else Check((chased.kind,)),
            chased,
            origin,
            resurvey=base is not None and base.revision != case.revision,
            folder=self.executor.folder,
            seconds_to_rerun=min(self.executor.timeout / 10, _MOST_SECONDS_TO_RERUN),
        )

    def ask(self, query: Query, ticket: Ticket | None = None) -> Outcome:
        """Runs the query. Pass `ticket` if it has been submitted already."""
        run = self.executor.run_if_possible if query.chased else self.executor.run
        report = run(query, ticket)
        self.totals.count_query()
        return query.outcome(report)

    def surveyed(self, case: Case, statistics: bool = True) -> Case:
        """Runs `case` eagerly to record facts about each node. A node that crashes is skipped."""
        if not case.graph.has_values:  # each query records its facts
            return case
        fatal: set[str] = set()
        while True:
            report = self.executor.run(partial(survey.survey, case, fatal, statistics))
            facts = {found.name: found.facts for found in report.all(survey.Surveyed)}
            unreached = [node for node in case.graph.nodes if node.name not in facts]
            if not unreached or report.ending == "error" or len(fatal) == _MOST_FATAL_NODES:
                facts |= {node.name: replace(node.facts, runs=False) for node in unreached}
                return replace(case, graph=case.graph.with_facts(facts))
            fatal.add(unreached[0].name)
