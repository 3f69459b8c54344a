"""Runs eager mode on a tape: a call that cannot be repeated gets its compiled result."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch

from graphmin_widget._torch import dispatch
from graphmin_widget._torch.tensors import storage_id
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.watching import draws
from graphmin_widget.watching.options import Unwatchable
from graphmin_widget.watching.tape import Take, Tape, read_by

aten = torch.ops.aten
_STATISTICS = ("running_mean", "running_var")  # batch norm's schema does not say that it writes
_LOST = {
    "random": "draw random numbers in a way that we cannot follow",
    "collective": "communicate in another way than eager mode does",
    "opaque": "drop or rewrite a call of your own operator",
}


class WritesSharedInput(Exception):
    """The graph was about to change a tensor of the user's, which had not been copied."""


@dataclass(frozen=True)
class Variant:
    """How a run of the replica differs from plain eager mode."""

    # Of the inputs, and of what the tape gives.
    change: Callable[[torch.Tensor], torch.Tensor] | None = None
    # It makes every call that is really made.
    perform: Callable[[Any, Any, dict[str, Any]], Any] | None = None


PLAIN = Variant()


class Playback(dispatch.Mode):
    def __init__(self, tape: Tape, protected: Collection[int], variant: Variant) -> None:
        """`protected` are the user's storages."""
        super().__init__()
        self.tape, self._protected = tape, protected
        self._perform = variant.perform or (lambda op, args, kwargs: op(*args, **kwargs))
        self._change = variant.change or (lambda tensor: tensor)
        self.written: set[int] = set()  # storages
        self.passed: list[torch.Tensor] = []  # to the calls on the tape
        self.arguments: list[tuple[str, torch.Tensor, torch.Tensor]] = []  # eager's, and compiled
        self._order: list[tuple[Take | None, int]] = []

    def call(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        nature, names = dispatch.nature_of(op), dispatch.written_by(op)
        if nature == "pure" and not names and "batch_norm" not in dispatch.name_of(op):
            return self._perform(op, args, kwargs)
        given = dispatch.arguments_of(op, args, kwargs)
        names += _STATISTICS if given.get("training") and "backward" not in str(op) else ()
        written = set(map(storage_id, leaves([given.get(name) for name in names], torch.Tensor)))
        self.written |= written
        if not written.isdisjoint(self._protected):
            raise WritesSharedInput
        if nature == "pure" or (nature == "random" and not draws.is_draw(op, given)):
            return self._perform(op, args, kwargs)
        return self._played(op, given, self._take(op, given))

    def finish(self) -> None:
        """If Inductor dropped a draw, its later seeds have gone to the wrong operators."""
        if self.tape.order is None and not self.tape.invents:
            if sum(take is None for take, _ in self._order) != len(self.tape.seeds):
                raise Unwatchable(_LOST["random"])
            self.tape.order = self._order

    def _take(self, op: Any, given: dict[str, Any]) -> Take:
        tape, nature, keep = self.tape, dispatch.nature_of(op), draws.keep_of(op, given)
        family, read = "mask" if keep is not None else draws.family_of(op), read_by(op, given)
        self.passed += read
        if tape.invents:
            return Take(family, nature, _invented(op, given, keep), keep=keep)
        if tape.order is not None:
            take, seed = tape.order[len(self._order)]
        else:
            take = self._match(family, nature, keep, given, read)
            seed = sum(each is None for each, _ in self._order)
        self._order.append((take, seed))
        if take is None:
            result = None
            if nature == "random" and seed < len(tape.seeds):
                draws.check_arguments(op, given)
                result = draws.from_seed(op, given, tape.seeds[seed])
            if result is None:
                raise Unwatchable(_LOST[nature])
            return Take(family, nature, result, keep=keep)
        if take.family != family:
            raise Unwatchable(_LOST[nature])
        pairs = zip(read, take.arguments, strict=False)
        self.arguments += [(family, own.detach().clone(), theirs) for own, theirs in pairs]
        return take

    def _match(
        self, family: str, nature: str, keep: float | None, given: dict[str, Any], read: list[Any]
    ) -> Take | None:
        shapes, used = [tensor.shape for tensor in read], {take for take, _ in self._order}
        alike = [
            take
            for take in self.tape.takes
            if (take.family, take.keep, [a.shape for a in take.arguments]) == (family, keep, shapes)
            and (keep is None or take.result.shape == draws.template_of(given).shape)
        ]
        free = [take for take in alike if take not in used]
        if nature == "random":
            return next(iter(free), None)

        def distance(take: Take) -> float:
            pairs = zip(read, take.arguments, strict=True)
            return sum(float((a.double() - b.double()).abs().nan_to_num().sum()) for a, b in pairs)

        # A compiler may reorder such calls, and merge those with the same arguments.
        choices = free or [take for take in alike if nature == "opaque" and not distance(take)]
        return min(choices, key=distance) if len(choices) > 1 else next(iter(choices), None)

    def _played(self, op: Any, given: dict[str, Any], take: Take) -> Any:
        def fresh(value: Any) -> Any:
            return self._change(value).clone() if isinstance(value, torch.Tensor) else value

        def call(op: Any, *args: Any) -> Any:
            return self._perform(op, args, {})

        result, names = map_leaves(fresh, take.result), dispatch.written_by(op)
        if draws.family_of(op) == "native_dropout":
            scale = 1 / take.keep if take.keep else 0
            masked = call(aten.mul.Tensor, given["input"], result)
            return call(aten.mul.Tensor, masked, scale), result
        if take.keep is not None:
            result = result.to(draws.template_of(given).dtype)
        if names and dispatch.returns_what_it_writes(op):
            return call(aten.copy_.default, given[names[0]], result)
        for name in names:
            values = leaves(map_leaves(fresh, take.written.get(name, [])), torch.Tensor)
            for target, value in zip(leaves(given[name], torch.Tensor), values, strict=False):
                call(aten.copy_.default, target, value)
        return result


def _invented(op: Any, given: dict[str, Any], keep: float | None) -> Any:
    device = next((tensor.device for tensor in leaves(given, torch.Tensor)), given.get("device"))
    if keep is not None:
        return torch.ones_like(draws.template_of(given), dtype=torch.bool)
    on_meta = map_leaves(lambda v: v.to("meta") if isinstance(v, torch.Tensor) else v, given)
    shaped = op(**on_meta | ({"device": "meta"} if "device" in given else {}))
    return map_leaves(
        lambda v: v if v is None else torch.ones_like(v, device=device or "cpu"), shaped
    )
