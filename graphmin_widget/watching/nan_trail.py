"""Follows NaN and infinity through a program, to the run that made them from sound inputs."""

import enum
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.checks.check import Check
from graphmin_widget.history.watched import Moment
from graphmin_widget.watching.replica import Results
from graphmin_widget.watching.sighting import Run, Sighting
from graphmin_widget.watching.watched_graph import WatchedGraph

_SMALLER_SCALE, _LARGER_SCALE = 2.0**-24, 4.0


class Taint(enum.IntEnum):
    NONE = 0
    MASK = 1  # some elements are -inf, as in an attention mask
    INFINITY = 2
    NAN = 3

    @property
    def word(self) -> str:
        return "NaN" if self is Taint.NAN else "infinity"


def taint_of(values: Iterable[Any]) -> Taint:
    return max(map(_taint, values), default=Taint.NONE)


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
        return bool(taint_of(run.replica.again(scaled).values()))

    return overflows(_LARGER_SCALE) and not overflows(_SMALLER_SCALE)


class NanTrail:
    def __init__(self) -> None:
        self.source: Sighting | None = None  # the first that reached a result or a gradient
        self.arrival = ""  # where one first came in from code that is not compiled
        self.has_spoiled_weights = False
        # It made one in a value between two graphs, which later code may still mask.
        self._pending: tuple[Run, Taint, bool] | None = None
        self._doubtful: dict[tuple[WatchedGraph, bool], Sighting] = {}

    @property
    def doubtful(self) -> list[Sighting]:
        return list(self._doubtful.values())

    @property
    def is_pending(self) -> bool:
        return self._pending is not None

    def saw_none(self, run: Run) -> None:
        """A scaler has recovered, so its last overflow explains nothing that follows."""
        self._doubtful.pop((run.replica.graph, run.moment.in_backward), None)

    def saw_overflow(self, run: Run) -> None:
        self._doubt(run, "overflowed in float16 gradients")

    def saw(self, run: Run, actual: Results, in_eager: bool) -> None:
        """Some of the run's results are not finite. `in_eager` says that eager mode agrees."""
        replica, made = run.replica, taint_of(actual.values())
        given = {index: _taint(value) for index, value in enumerate(replica.before)}
        weights = (
            given[i] for i, v in enumerate(replica.before) if isinstance(v, torch.nn.Parameter)
        )
        self.has_spoiled_weights |= Taint.NAN in weights
        if self.source:
            return
        received = max(given.values(), default=Taint.NONE)
        from_later = taint_of((run.seeds or {}).values())
        if received > Taint.MASK:
            name = replica.graph.input_names[max(given, key=given.__getitem__)]
            self._received(run, made, f"{received.word}, in its input {name}")
        elif from_later:
            self._received(run, made, f"a gradient with {from_later.word}")
        elif made == Taint.NAN or (not received and not replica.graph.has_infinite_constant):
            if run.moment.in_backward:
                self.source = _sighting(run, made, in_eager)
            elif made == Taint.MASK:
                self._doubt(run, "made -inf from finite inputs")
            elif not self._is_pending_in(run.moment):
                self._pending = run, made, in_eager
        # A change to a weight or a buffer is a result too.
        if taint_of(value for key, value in actual.items() if key[0] == "input") > Taint.MASK:
            self._reach(run.moment)

    def call_returned(self, moment: Moment, taint: Taint) -> None:
        if taint > Taint.MASK and not self._reach(moment) and not self.arrival:
            self.arrival = f"Call {moment.call} ({moment.function}) was the first to return it."

    def _is_pending_in(self, moment: Moment) -> bool:
        return bool(self._pending and self._pending[0].moment.call == moment.call)

    def _reach(self, moment: Moment) -> bool:
        if self._pending and self._is_pending_in(moment):
            self.source, self._pending = self.source or _sighting(*self._pending), None
        return bool(self.source)

    def _received(self, run: Run, made: Taint, what: str) -> None:
        if run.moment.in_backward and self._reach(run.moment):
            return
        is_scaled = run.moment.in_backward and torch.float16 in run.replica.graph.dtypes
        if self._is_pending_in(run.moment) or is_scaled or self.arrival:
            return
        overflows = [each for each in self.doubtful if each.moment.in_backward]
        if overflows and self.has_spoiled_weights:  # no scaler skipped that step
            self.source = replace(overflows[0], is_doubtful=False)
        elif made == Taint.NAN:
            self.arrival = f"The first to receive {what}, was {run.moment}."

    def _doubt(self, run: Run, what: str) -> None:
        key = run.replica.graph, run.moment.in_backward
        if not self.source and key not in self._doubtful and len(self._doubtful) < 2:
            self._doubtful[key] = Sighting(
                run.moment, what, Check(("nan",)), run.cases, is_users=True, is_doubtful=True
            )


def _sighting(run: Run, made: Taint, in_eager: bool) -> Sighting:
    has_masks = bool(taint_of(run.replica.before))
    inputs = "inputs that hold no NaN" if has_masks else "finite inputs"
    also = ", as it does in eager mode" if in_eager else ""
    check = Check(("nan",), allows_masks=has_masks)
    what = f"made {made.word} from {inputs}{also}"
    return Sighting(run.moment, what, check, run.cases, is_users=in_eager)
