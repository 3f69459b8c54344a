"""Records the calls of a compiled run that cannot be repeated, for eager mode to reuse.

They are random draws, collectives, and the user's own operators, whose effects we cannot know.
"""

from dataclasses import dataclass, field
from typing import Any

import torch

from graphmin_widget._torch import dispatch, inductor_random
from graphmin_widget._torch.tensors import storage_id
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.watching import draws


@dataclass(eq=False)
class Take:
    """One such call. A mask is kept as booleans, whichever operator drew it."""

    family: str
    nature: dispatch.Nature
    result: Any = None
    arguments: list[torch.Tensor] = field(default_factory=list)  # until they have been compared
    written: dict[str, Any] = field(default_factory=dict)  # the arguments that it changed
    keep: float | None = None  # of a mask


class Tape(dispatch.Mode):
    """Run the compiled code inside this, and then call `finish`."""

    def __init__(self, invents: bool = False) -> None:
        """`invents` is for a run that did not finish: eager mode is given made-up results."""
        super().__init__()
        self.takes: list[Take] = []
        self.seeds: list[torch.Tensor] = []  # Inductor's
        self.invents = invents
        self.order: list[tuple[Take | None, int]] | None = None  # as eager mode asks: or a seed
        self._unfilled: dict[int, list[Take]] = {}  # collectives under way, by their storage

    def call(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        nature = dispatch.nature_of(op)
        if nature == "pure":
            result = op(*args, **kwargs)
            if self._unfilled and dispatch.name_of(op) == "wait_tensor":
                self._fill(storage_id(args[0]))
            return result
        given = dispatch.arguments_of(op, args, kwargs)
        if nature == "random" and not draws.is_draw(op, given):
            return op(*args, **kwargs)
        take = Take(draws.family_of(op), nature, keep=draws.keep_of(op, given))
        take.arguments = _copy(read_by(op, given))
        result = op(*args, **kwargs)
        if inductor_random.is_seeding(op, args):
            self.seeds += result.clone().unbind()
            return result
        if take.keep is not None:
            mask = result[1] if take.family == "native_dropout" else result
            take.family, take.result = "mask", mask.to(torch.bool, copy=True)
        elif nature == "collective":
            take.result = result
            for tensor in leaves(result, torch.Tensor)[-1:]:
                self._unfilled.setdefault(storage_id(tensor), []).append(take)
        else:
            take.result = _copy(result)
            if not dispatch.returns_what_it_writes(op):
                take.written = {name: _copy(given[name]) for name in dispatch.written_by(op)}
        self.takes.append(take)
        return result

    def finish(self) -> None:
        for storage in list(self._unfilled):
            self._fill(storage)

    def _fill(self, storage: int) -> None:
        for take in self._unfilled.pop(storage, ()):
            take.result = map_leaves(lambda t: dispatch.awaited(t).detach().clone(), take.result)

    def odd_mask(self) -> str:
        for take in self.takes:
            if take.keep is not None:
                kept, count = int(take.result.count_nonzero()), take.result.numel()
                if share := draws.odd_share(kept, count, take.keep):
                    return share
        return ""


def read_by(op: Any, given: dict[str, Any]) -> list[torch.Tensor]:
    """The arguments that must be the same in both runs. An output buffer may hold anything."""
    nature = dispatch.nature_of(op)
    if nature == "random" and not draws.READS_ITS_ARGUMENTS.search(dispatch.name_of(op)):
        return []
    # A compiler makes a collective work in place, on what was its input.
    skipped = ("out",) if nature == "collective" else dispatch.written_by(op)
    return leaves([value for name, value in given.items() if name not in skipped], torch.Tensor)


def _copy(tree: Any) -> Any:
    return map_leaves(lambda v: v.detach().clone() if isinstance(v, torch.Tensor) else v, tree)
