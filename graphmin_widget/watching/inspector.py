"""Checks each run of a graph against its replica, and reports what goes wrong."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from graphmin_widget.case.structure import leaves
from graphmin_widget.checks import comparison, device_faults, properties
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.comparison import Mismatch
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.kinds import exception, missing_error
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.record.coverage import Coverage
from graphmin_widget.runtime.user_source import line_in
from graphmin_widget.watching import perturbation
from graphmin_widget.watching.findings import Findings
from graphmin_widget.watching.judge import Judge
from graphmin_widget.watching.nan_trail import (
    NanSource,
    NanTrail,
    Taint,
    is_scaler_overflow,
    taint_of,
)
from graphmin_widget.watching.options import Unwatchable
from graphmin_widget.watching.replica import Key, Results
from graphmin_widget.watching.run import Run
from graphmin_widget.watching.screening import Measure, Screen
from graphmin_widget.watching.watched_graph import WatchedGraph

_RUNS_WITH_PROPERTIES = 2  # they follow from the graph, and not from the values
_SCORES, _INTEGERS = "argmax results over the last dimension", "integer or boolean results"


@dataclass
class _Notes:
    judge: Judge
    runs: int = 0  # that eager mode finished
    has_agreed: bool = False
    faults: dict[bool, str] = field(default_factory=dict)  # the findings' keys, by `in_backward`


class Inspector:
    def __init__(self, check: Check, coverage: Coverage, findings: Findings) -> None:
        self._check, self._coverage, self._findings = check, coverage, findings
        self._notes = defaultdict[WatchedGraph, _Notes](lambda: _Notes(Judge(check)))
        self.nans = NanTrail(self._evidence)
        self.has_sure_fault = False  # of the compiler, and of the kind that was asked for
        self._reported_nan: NanSource | None = None

    def forward(self, run: Run, inputs: Sequence[Any], outputs: list[Any]) -> None:
        replica, graph = run.replica, run.replica.graph
        notes = self._notes[graph]
        replica.tape.finish()
        if graph.is_sharded and graph.settings.device != "cpu" and run.is_random:
            raise Unwatchable(
                "draw random numbers for a DTensor, which moves the device's generator"
            )
        try:
            their_inputs, their_outputs, expected = replica.forward()
        except Exception as error:
            return self._eager_raised(run, notes, error)
        notes.runs += 1
        screen = Screen(replica.results(inputs, outputs) | replica.arguments, graph.tolerance)
        for key, value in expected.items():
            screen.add(key, value)
        if notes.runs <= _RUNS_WITH_PROPERTIES:
            self._compare_properties(run, (their_outputs, their_inputs), (outputs, inputs))
        del expected, their_inputs, their_outputs
        if share := replica.tape.odd_mask():
            mismatch = Mismatch("share", Difference("output", ""), share)
            self._report(run, mismatch.failure("a dropout mask"), ("output", 0))
        return self._judge(run, notes, screen)

    def backward(self, run: Run, gradients: dict[int, torch.Tensor | None]) -> None:
        replica, notes = run.replica, self._notes[run.replica.graph]
        assert run.backward
        own_results = leaves([result for _, result in replica.own_results], torch.Tensor)
        if any(tensor.requires_grad for tensor in own_results):
            raise Unwatchable("call an allow_in_graph function, in their backward pass")
        run.backward.tape.finish()
        screen = Screen({("gradient", i): v for i, v in gradients.items()}, replica.graph.tolerance)

        def add(key: Key, value: Any) -> None:
            screen.actual |= {key: replica.arguments[key]} if key[0] == "argument" else {}
            screen.add(key, value)

        try:
            replica.backward(run.backward, add)
        except Unwatchable:
            replica.graph.needs_backward_tape = True  # that may be all that it lacks
            raise
        except Exception as error:
            if "modified by an inplace operation" not in str(error):
                raise
            return self._eager_raised(run, notes, error)
        return self._judge(run, notes, screen)

    def report_nans(self, is_over: bool = False) -> None:
        self._coverage.nan_arrival = self.nans.arrival
        source = self.nans.source
        if source and source is not self._reported_nan:
            self._reported_nan = source
            self._add_nan(source, is_doubtful=False)
        for each in self.nans.doubtful if is_over else ():
            self._add_nan(each, is_doubtful=True)

    def _add_nan(self, source: NanSource, is_doubtful: bool) -> None:
        title, line = source.what.capitalize().replace("nan", "NaN"), line_in(source.source)
        flags = {"is_users": True, "is_doubtful": is_doubtful}
        self._findings.add("nan", title, "", line, source.moment, lambda: source.evidence, **flags)

    def _eager_raised(self, run: Run, notes: _Notes, error: Exception) -> None:
        """Only an error of torch's own operators can be the program's. Any other is ours."""
        is_ours = isinstance(error, Unwatchable | torch.OutOfMemoryError | MemoryError)
        is_device_fault = device_faults.named_in(str(error))
        if is_ours or is_device_fault or not exception.is_from_an_operator(error):
            raise error
        failure = missing_error.as_missing(exception.describe(error, "eager"))
        self._report(replace(run, eager_raised=True), failure, ("", 0), is_sure=notes.runs > 0)

    def _compare_properties(self, run: Run, *runs: tuple[Sequence[Any], Sequence[Any]]) -> None:
        graph = run.replica.graph
        nodes = [graph.output(index) for index in range(len(runs[0][0]))]
        found = [
            properties.of(
                {node.name: value for node, value in zip(nodes, outputs, strict=True) if node},
                dict(zip(graph.input_names, inputs, strict=True)),
            )
            for outputs, inputs in runs
        ]
        named = {node.name: node for node in nodes if node}
        differences = properties.differences(found[0], found[1], named.__getitem__)
        if run.replica.own_results or not (first := next(iter(differences), None)):
            return
        where, details = first
        index = next(i for i, node in enumerate(nodes) if node and node.name == where.name)
        failure = Mismatch(where.aspect, where, details).failure(f"output {index} ({where.name})")
        # Strides and aliasing seldom change a program's numbers, so it may go on.
        self._report(run, failure, ("output", index), is_sure="grad" in where.aspect)

    def _judge(self, run: Run, notes: _Notes, screen: Screen) -> None:
        measures, actual, coverage = screen.measures(), screen.actual, self._coverage
        is_finite = not any(measure.nonfinite for measure in measures.values())
        is_suspect, graph = bool(notes.judge.suspects(measures)), run.replica.graph
        if graph.reads_uninitialised and (is_suspect or not is_finite):
            self._require_initialised(run)
        if is_finite:
            self.nans.saw_none(run)
        elif self._is_only_nan(run, actual):
            measures, is_suspect = {}, False
        worst = (1 if measure.gap.odd else measure.gap.worst for measure in measures.values())
        coverage.count_error(run.moment.call, max(worst, default=0))
        if not is_suspect:
            self._count_rounding(notes, measures)
        elif known := notes.faults.get(run.moment.in_backward):
            self._findings.repeat(known)
        elif found := notes.judge.mismatch(run, actual, measures):
            if run.backward and run.replica.may_differ_when_recomputed:
                raise Unwatchable("change state inside a checkpoint, which then runs them again")
            failure = self._described(run, actual, *found)
            # We have not seen on a GPU that we follow Inductor's seeds, until one run agrees.
            follows_seeds = run.replica.tape.seeds and graph.settings.device != "cpu"
            is_sure = notes.has_agreed or not follows_seeds
            notes.faults[run.moment.in_backward] = self._report(run, failure, found[0], is_sure)
        else:
            self._count_rounding(notes, measures)

    def _is_only_nan(self, run: Run, actual: Results) -> bool:
        """Correct kernels spread NaN to different elements, so then nothing more can be said."""
        if is_scaler_overflow(run):
            self.nans.saw_overflow(run)
            self._coverage.has_overflowed = True
            return True
        made, in_eager = taint_of(actual.values()), taint_of(run.again().values())
        if made and in_eager == made:
            self.nans.saw(run, actual)
            self.report_nans()
        return made > Taint.MASK and in_eager > Taint.MASK

    def _require_initialised(self, run: Run) -> None:
        first, second = (run.again(perturbation.with_memory_holding(value)) for value in (0, 1))
        if any(comparison.plain_difference(second[key], value) for key, value in first.items()):
            raise Unwatchable("return uninitialised memory")

    def _described(self, run: Run, actual: Results, key: Key, mismatch: Mismatch) -> Failure:
        (place, index), replica = key, run.replica
        if place == "argument":
            return mismatch.failure(f"what is passed to {replica.argument_names[index]}")
        if place == "input":
            return mismatch.failure(f"input {replica.graph.input_names[index]} after the call")
        if place == "gradient":
            return mismatch.failure(f"the gradient of {replica.graph.input_names[index]}")
        node = replica.graph.output(index)
        output = f"output {index} ({node.name})" if node else f"output {index}"
        if place == "output":
            where = replace(mismatch.where, name=node.name) if node else mismatch.where
            return mismatch._replace(where=where).failure(output)
        failure = mismatch.failure(f"the forward-mode tangent of {output}")
        if actual[key] is None:
            return replace(failure, title="The compiled call loses its forward-mode tangent")
        return failure

    def _report(self, run: Run, failure: Failure, key: Key, is_sure: bool = True) -> str:
        check = Check((failure.kind,), rtol=self._check.rtol, atol=self._check.atol)
        line = line_in(run.replica.graph.source_near(*key))
        kind, evidence = failure.kind, partial(self._evidence, run, check, failure)
        known = self._findings.add(kind, failure.title, failure.text, line, run.moment, evidence)
        self.has_sure_fault |= is_sure and self._check.wants(failure)
        return known

    def _evidence(self, run: Run, check: Check, failure: Failure | None = None) -> Evidence:
        return self._findings.evidence(check, failure, run.cases, run.is_random)

    def _count_rounding(self, notes: _Notes, measures: dict[Key, Measure]) -> None:
        notes.has_agreed, rounding = True, self._coverage.rounding
        for (place, _), measure in measures.items():
            if measure.largest:
                group = "gradients" if place == "gradient" else "results"
                figures = [measure.gap.worst, measure.largest, min(measure.typical, 1e300)]
                rounding[group] = max(rounding.get(group, figures), figures)
            if measure.among and place == "output":
                what = _SCORES if measure.tolerance.least else _INTEGERS
                self._coverage.count_flips(what, int(measure.flips), int(measure.among))
