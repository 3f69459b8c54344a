"""Keeps the user's own objects as they were when their code runs in their own process."""

import contextlib
import random
from typing import Any

import torch

from graphmin_widget.case.recording import Recorder, is_plain_tensor
from graphmin_widget.case.restoring import Everything, Restorer


def private_copy(tree: Any) -> Any:
    """A deep copy that keeps strides and aliasing. What refuses to be copied is shared."""
    recorder = Recorder(None)
    try:
        values = recorder.record(tree, "value")
    except Exception:
        return type(tree)(map(private_copy, tree)) if type(tree) in (tuple, list) else tree
    return Restorer(values, Everything()).restore(values)


class Undo(contextlib.ExitStack):
    """Puts back, on exit, tensors that a function reaches through its closure or its globals."""

    def __init__(self) -> None:
        super().__init__()
        self._watched: set[int] = set()
        self.callback(random.setstate, random.getstate())

    def watch(self, value: Any) -> None:
        if is_plain_tensor(value) and id(value) not in self._watched and not value.is_meta:
            self._watched.add(id(value))
            storage = value.untyped_storage()
            self.callback(_put_back, value, storage, storage.clone())
            if not value.is_inference():  # or a backward that the user has yet to run would refuse
                self.enter_context(torch.autograd._unsafe_preserve_version_counter(value))
            if value.is_leaf and value.requires_grad:
                self.callback(setattr, value, "grad", value.grad)
                self.watch(value.grad)


def _put_back(_: torch.Tensor, storage: torch.UntypedStorage, before: torch.UntypedStorage) -> None:
    """Takes the tensor too, so that its `id` is not used again meanwhile."""
    storage.copy_(before)
