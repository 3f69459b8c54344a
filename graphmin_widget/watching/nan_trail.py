"""Follows NaN and infinity through a program, to the run that made them from sound inputs."""

import enum
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphmin_widget._torch.tensors import plain_parts
from graphmin_widget.checks.check import Check
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.history.watched import Moment
from graphmin_widget.watching.replica import Results
from graphmin_widget.watching.run import Run
from graphmin_widget.watching.watched_graph import WatchedGraph

_SMALLER_SCALE, _LARGER_SCALE = 2.0**-24, 4.0
_MOST_PENDING = 8  # a program may make and mask a NaN in every call


class Taint(enum.IntEnum):
    NONE = 0
    MASK = 1  # some elements are -inf, as in an attention mask
    INFINITY = 2
    NAN = 3

    @property
    def word(self) -> str:
        return "NaN" if self is Taint.NAN else "infinity"


@dataclass(frozen=True)
class NanSource:
    """A run that made NaN or infinity, as eager mode does."""

    moment: Moment
    what: str  # completes a sentence about the moment: "made NaN from finite inputs"
    source: str  # the user's line
    evidence: Evidence


def taint_of(values: Iterable[Any]) -> Taint:
    parts = (part for value in values for part in plain_parts(value))
    return max(map(_taint, parts), default=Taint.NONE)


def _taint(value: Any) -> Taint:
    if isinstance(value, float):
        value = torch.tensor(value, dtype=torch.float64)
    if not (isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel()):
        return Taint.NONE
    value = value.detach().to_dense()
    least, most = map(float, (value if value.element_size() > 1 else value.float()).aminmax())
    if math.isnan(most):
        return Taint.NAN
    if math.isinf(most):
        return Taint.INFINITY
    return Taint.MASK if math.isinf(least) else Taint.NONE


def is_scaler_overflow(run: Run) -> bool:
    """True if float16 gradients are finite with a smaller loss scale, and not with a larger."""
    seeds = run.seeds
    if not seeds or torch.float16 not in run.replica.graph.dtypes or taint_of(seeds.values()):
        return False

    def overflows(scale: float) -> bool:
        scaled = {index: seed * scale for index, seed in seeds.items()}
        assert run.backward
        again = replace(run, backward=replace(run.backward, seeds=scaled)).again()
        return bool(taint_of(again.values()))

    return overflows(_LARGER_SCALE) and not overflows(_SMALLER_SCALE)


class NanTrail:
    def __init__(self, evidence_of: Callable[[Run, Check], Evidence]) -> None:
        """It takes the evidence at once, since FSDP frees the weights when the run is over."""
        self._evidence_of = evidence_of
        self.source: NanSource | None = None  # the first that reached a result or a gradient
        self.arrival = ""  # where one first came in from code that is not compiled
        self.has_spoiled_weights = False
        # It made one in a value between two graphs, which later code may still mask.
        self._pending: NanSource | None = None
        self._spare_copies = _MOST_PENDING
        self._doubtful: dict[tuple[WatchedGraph, bool], NanSource] = {}

    @property
    def doubtful(self) -> list[NanSource]:
        return list(self._doubtful.values())

    @property
    def is_pending(self) -> bool:
        return self._pending is not None

    def saw_none(self, run: Run) -> None:
        """A scaler has recovered, so its last overflow explains nothing that follows."""
        self._doubtful.pop((run.replica.graph, run.moment.in_backward), None)

    def saw_overflow(self, run: Run) -> None:
        self._doubt(run, "overflowed in float16 gradients")

    def saw(self, run: Run, actual: Results) -> None:
        """Some of the run's results are not finite, and eager mode agrees."""
        replica, made = run.replica, taint_of(actual.values())
        given = {index: taint_of([value]) for index, value in enumerate(replica.before)}
        weights = (
            given[i] for i, v in enumerate(replica.before) if isinstance(v, torch.nn.Parameter)
        )
        self.has_spoiled_weights |= Taint.NAN in weights
        if self.source:
            return
        received = max(given.values(), default=Taint.NONE)
        from_later = taint_of(run.seeds.values())
        if received > Taint.MASK:
            name = replica.graph.input_names[max(given, key=given.__getitem__)]
            self._received(run, made, f"{received.word}, in its input {name}")
        elif from_later:
            self._received(run, made, f"a gradient with {from_later.word}")
        elif made == Taint.NAN or (not received and not replica.graph.has_infinite_constant):
            if run.moment.in_backward:
                self.source = self._source(run, actual)
            elif made == Taint.MASK:
                self._doubt(run, "made -inf from finite inputs")
            elif not self._is_pending_in(run.moment) and self._spare_copies:
                self._spare_copies -= 1
                self._pending = self._source(run, actual)
        # A change to a weight or a buffer is a result too.
        if taint_of(value for key, value in actual.items() if key[0] == "input") > Taint.MASK:
            self._reach(run.moment)

    def call_returned(self, moment: Moment, taint: Taint) -> None:
        if taint > Taint.MASK and not self._reach(moment) and not self.arrival:
            self.arrival = f"The first to return it was {moment}."

    def _is_pending_in(self, moment: Moment) -> bool:
        return bool(self._pending and self._pending.moment.call == moment.call)

    def _reach(self, moment: Moment) -> bool:
        if self._pending and self._is_pending_in(moment):
            self.source, self._pending = self.source or self._pending, None
        return bool(self.source)

    def _received(self, run: Run, made: Taint, what: str) -> None:
        if run.moment.in_backward and self._reach(run.moment):
            return
        is_scaled = run.moment.in_backward and torch.float16 in run.replica.graph.dtypes
        if self._is_pending_in(run.moment) or is_scaled or self.arrival:
            return
        overflows = [each for each in self.doubtful if each.moment.in_backward]
        if overflows and self.has_spoiled_weights:  # no scaler skipped that step
            self.source = overflows[0]
        elif made == Taint.NAN:
            self.arrival = f"The first to receive {what}, was {run.moment}."

    def _doubt(self, run: Run, what: str) -> None:
        key = run.replica.graph, run.moment.in_backward
        if not self.source and key not in self._doubtful and len(self._doubtful) < 2:
            evidence = self._evidence_of(run, Check(("nan",)))
            self._doubtful[key] = NanSource(run.moment, what, key[0].source_near("", 0), evidence)

    def _source(self, run: Run, actual: Results) -> NanSource:
        has_masks = bool(taint_of(run.replica.before))
        inputs = "inputs that hold no NaN" if has_masks else "finite inputs"
        key = max(actual, key=lambda key: taint_of([actual[key]]))
        what = f"made {taint_of([actual[key]]).word} from {inputs}, as it does in eager mode"
        evidence = self._evidence_of(run, Check(("nan",), allows_masks=has_masks))
        return NanSource(run.moment, what, run.replica.graph.source_near(*key), evidence)
