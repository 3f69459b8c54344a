"""Checks each run of a graph against its replica, and ranks what goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from graphmin_widget.case.case import Case
from graphmin_widget.checks import comparison
from graphmin_widget.checks.check import Check
from graphmin_widget.history.watched import Moment
from graphmin_widget.watching import gaps, mismatches
from graphmin_widget.watching.mismatches import Judge
from graphmin_widget.watching.nan_trail import NanTrail, Taint, is_scaler_overflow, taint_of
from graphmin_widget.watching.replica import Key, Results
from graphmin_widget.watching.sighting import Run, Sighting
from graphmin_widget.watching.tally import Tally
from graphmin_widget.watching.watched_graph import WatchedGraph

# Each of these holds a copy of a graph's inputs.
_MOST_FAULTS = 3
_MOST_RANDOM_GRAPHS = 4


@dataclass
class _Notes:
    judge: Judge
    is_faulty: bool = False
    random: set[Key] | None = None  # the forward results that depend on random numbers
    ran_backward: bool = False


@dataclass
class Inspector:
    check: Check
    tally: Tally = field(default_factory=Tally)
    nans: NanTrail = field(default_factory=NanTrail)
    faults: list[Sighting] = field(default_factory=list)  # of the compiler, in order
    _graphs: dict[WatchedGraph, _Notes] = field(default_factory=dict)
    _samples: dict[WatchedGraph, tuple[Moment, Case]] = field(default_factory=dict)

    @property
    def sightings(self) -> list[Sighting]:
        """The compiler's faults come first, since a user's NaN can be intended or harmless."""
        return [*self.faults, *filter(None, [self.nans.source]), *self.nans.doubtful]

    @property
    def random_samples(self) -> list[tuple[Moment, Case]]:
        """The first run of graphs that draw random numbers. Only a worker can check those."""
        samples = []
        for graph, (moment, case) in self._samples.items():
            settings = replace(case.settings, backward=self._graphs[graph].ran_backward)
            samples.append((moment, replace(case, settings=settings)))
        return samples

    def saw_error(
        self, error: Exception, moment: Moment, cases: Callable[[], tuple[Case, ...]]
    ) -> None:
        """The program may catch the error and go on, so the values are copied now."""
        sighting = Sighting.of_error(error, moment, ())
        if len(self.faults) < _MOST_FAULTS and all(f.what != sighting.what for f in self.faults):
            self.faults.append(replace(sighting, cases=cases()))

    def inspect(self, run: Run, actual: Results) -> None:
        notes = self._notes(run.replica.graph)
        notes.ran_backward |= run.moment.in_backward
        random = self._random_keys(run, notes, actual)
        compared = {key: value for key, value in actual.items() if key not in random}
        has_taint = bool(taint_of(actual[key] for key in random))
        if random:
            self.tally.count_unchecked("results that depend on random numbers, apart from NaN")
            if not (compared or has_taint):
                self.nans.saw_none(run)
                return
        replica = run.replica
        expected = replica.results() if run.seeds is None else replica.gradients(run.seeds)
        measures = gaps.measured(expected, compared)
        if has_taint or not all(measure.is_finite for measure in measures.values()):
            if is_scaler_overflow(run):
                self.nans.saw_overflow(run)
                self.tally.count_unchecked("float16 gradients that overflowed, as a scaler expects")
                return
            made, in_eager = taint_of(actual.values()), taint_of(expected.values())
            if made and (has_taint or in_eager == made):
                self.nans.saw(run, actual, in_eager == made)
            if made > Taint.MASK and in_eager > Taint.MASK:
                # Correct kernels spread NaN to different elements, so nothing more can be said.
                self.tally.count_unchecked("results that are not finite in eager mode either")
                return
        else:
            self.nans.saw_none(run)
        if measures:
            self.tally.count_run(run.moment, measures)
            self._judge(run, notes, expected, compared, measures)

    def _notes(self, graph: WatchedGraph) -> _Notes:
        if graph not in self._graphs:
            self._graphs[graph] = _Notes(Judge(self.check))
            self.tally.graphs += 1
        return self._graphs[graph]

    def _judge(
        self,
        run: Run,
        notes: _Notes,
        expected: Results,
        actual: Results,
        measures: dict[Key, gaps.Measure],
    ) -> None:
        if notes.is_faulty or len(self.faults) == _MOST_FAULTS:
            return
        failure = notes.judge.mismatch(run, expected, actual, measures)
        if not failure:
            self.tally.count_rounding(expected, actual, measures)
            return
        notes.is_faulty = True
        check = Check(("mismatch",), rtol=self.check.rtol, atol=self.check.atol)
        what = f"gave {failure.title[0].lower()}{failure.title[1:]}"
        self.faults.append(Sighting(run.moment, what, check, run.cases, failure))

    def _random_keys(self, run: Run, notes: _Notes, actual: Results) -> set[Key]:
        graph = run.replica.graph
        if run.moment.in_backward:
            return set(actual) if any(key[0] == "output" for key in notes.random or ()) else set()
        if notes.random is None and (run.replica.is_random or graph.reads_uninitialised):
            case = mismatches.surveyed(run.cases[0])
            random = comparison.random_nodes(case)
            names = mismatches.names_in(run, case, list(actual))
            notes.random = {key for key, name in names.items() if name in random}
            if notes.random and len(self._samples) < _MOST_RANDOM_GRAPHS:
                self._samples[graph] = run.moment, case
        return notes.random or set()
