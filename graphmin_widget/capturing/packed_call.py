"""Prepares the user's call to run: pickled for a worker, or protected in this process."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphmin_widget._torch import compiled, custom_ops
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.protection import Undo, private_copy
from graphmin_widget.case.settings import Settings
from graphmin_widget.runtime import accelerators, global_state, pickling


@dataclass(frozen=True)
class PackedCall:
    """A snapshot of a call that can be sent to another process."""

    content: bytes
    tensors: list[Any]
    settings: Settings | None = None  # in place of those that it was packed with

    @staticmethod
    def of(call: Call, folder: Path | None) -> "PackedCall":
        held = replace(call, contexts=()), pickling.main_globals(), custom_ops.all_defined()
        return PackedCall(*pickling.dumps_with_tensors(held, folder))

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[Call]:
        call, main, operators = pickling.loads_with_tensors(self.content, self.tensors)
        for op in operators:
            replace(op, module=None).define()  # the model has imported what it needs
        with pickling.lent_to_main(main):
            yield replace(call, settings=self.settings or call.settings)


@contextlib.contextmanager
def opened(
    source: Call | PackedCall, folder: Path | None = None
) -> Iterator[tuple[Call, Callable[[Any], None]]]:
    """Yields the call with its global state applied, and a function `watch(tensor)`.

    Call `watch` on each tensor that the call may change, so that it is restored afterwards.
    """
    with Undo() as undo, contextlib.ExitStack() as stack:
        watch: Callable[[Any], None] = undo.watch
        if isinstance(source, PackedCall):
            call, watch = stack.enter_context(source.unpacked()), lambda _: None
        else:
            original = source.model, source.args, source.kwargs, source.earlier
            copied = original if source.in_parts else private_copy(original, folder)
            undo.watch_shared(original, copied)
            model, args, kwargs, earlier = copied
            call = replace(source, model=model, args=args, kwargs=kwargs, earlier=earlier)
        with global_state.applied(call.settings), compiled.remembering(call.seen_shapes):
            yield call, watch
            accelerators.synchronize(call.settings.device)
