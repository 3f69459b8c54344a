"""Protects the user's objects from changes when we run their code in their own process."""

import contextlib
import copy
import random
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphmin_widget._torch.tensors import preserved_version
from graphmin_widget.capturing import object_graph
from graphmin_widget.case.recording import Recorder, is_plain_tensor
from graphmin_widget.case.restoring import Everything, Restorer


def private_copy(tree: Any, folder: Path | None = None) -> Any:
    """A deep copy that keeps strides, aliasing and gradients.

    Where a copy would not behave like `tree`, this returns `tree` itself. With `folder`, large
    tensors are mapped from the run's files, so the copy costs no more memory than the run does.
    """
    objects = object_graph.reachable(tree)
    if object_graph.lost_in_copy(objects):
        return tree
    tensors = [value for value in object_graph.copied(tree) if is_plain_tensor(value)]
    values = Recorder(folder).record(tensors, "value")
    twins = Restorer(values, Everything()).restore(values)
    memo: dict[int, Any] = dict(zip(map(id, tensors), twins, strict=True))
    try:
        for tensor, twin in zip(tensors, twins, strict=True):
            vars(twin).update(copy.deepcopy(vars(tensor), memo))
            if tensor.is_leaf and tensor.grad is not None:
                twin.grad = copy.deepcopy(tensor.grad, memo)
        copied = copy.deepcopy(tree, memo)
    except Exception:  # it holds a lock, a file or the like
        return tree
    # Functions are not copied, so a closure or a global can still lead to an original.
    is_mixed = any(memo.get(id(v), v) is not v for v in object_graph.reachable(copied))
    return tree if is_mixed else copied


class Undo(contextlib.ExitStack):
    """Puts back, on exit, whatever the user's code changed in the objects that it watches."""

    def __init__(self) -> None:
        super().__init__()
        self._watched: dict[int, Any] = {}  # holding them keeps their ids from being used again
        self.callback(random.setstate, random.getstate())

    def watch_shared(self, original: Any, copied: Any) -> None:
        """Watches the objects of `original` that code which runs on `copied` can still reach."""
        originals = {id(value): value for value in object_graph.reachable(original)}
        for value in object_graph.reachable(copied):
            if id(value) in originals:
                self.watch(value)
                self._watch_members(value)
            else:  # it is our own copy, so there is nothing to put back
                self._watched[id(value)] = value

    def watch(self, value: Any) -> None:
        """Watches a tensor's values and its gradient."""
        if is_plain_tensor(value) and id(value) not in self._watched and not value.is_meta:
            self._watched[id(value)] = value
            storage = value.untyped_storage()
            self.callback(storage.copy_, storage.clone())
            if not value.is_inference():  # otherwise the user's pending backward would raise
                self.enter_context(preserved_version(value))
            if value.is_leaf and value.requires_grad:
                self.callback(setattr, value, "grad", value.grad)
                self.watch(value.grad)

    def _watch_members(self, value: Any) -> None:
        if type(value) is types.FunctionType:
            scope = value.__globals__
            self.callback(scope.update, {n: scope[n] for n in object_graph.global_names(value)})
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):  # the variable has not been set
                    self.callback(setattr, cell, "cell_contents", cell.cell_contents)
            return
        self.callback(_restorer_of(object_graph.attributes(value)))
        if object_graph.container_type(value) not in (None, tuple, frozenset):
            self.callback(_restorer_of(value))


def _restorer_of(container: Any) -> Callable[[], None]:
    """Returns a function that restores the current members of `container`."""
    kind, before = object_graph.container_type(container), object_graph.contents(container)

    def identities(members: list[Any]) -> list[Any]:
        return [tuple(map(id, m)) if issubclass(kind, dict) else id(m) for m in members]

    def refill() -> None:
        if identities(object_graph.contents(container)) == identities(before):
            return
        kind.clear(container)
        for member in before:
            if issubclass(kind, dict):
                kind.__setitem__(container, *member)
            else:
                (kind.add if kind is set else kind.append)(container, member)

    return refill
