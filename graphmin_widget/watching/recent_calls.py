"""Remembers the last call of each compiled function, for what no single graph can show."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch

from graphmin_widget._torch import compiled
from graphmin_widget.capturing.call import Call, call_of
from graphmin_widget.case.restoring import with_history
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.history.watched import Moment
from graphmin_widget.runtime import global_state
from graphmin_widget.watching.copies import copied
from graphmin_widget.watching.exports import ExportCall
from graphmin_widget.watching.watched_graph import is_copyable

_MOST_FUNCTIONS = 8
_MOST_EARLIER_CALLS, _MOST_EARLIER_BYTES = 12, 1 << 20


@dataclass
class RecentCall:
    function: Any
    config: dict[str, Any]  # reading it is slow, so this is from the first call or the last compile
    moment: Moment = field(init=False)
    context: Any = None
    arguments: Any = None
    state: dict[str, Any] = field(default_factory=dict)
    ran_backward: bool = False
    is_covered: bool = True  # every graph of every call was watched

    # The first call with each kind of arguments, which a stale guard or a recompile needs.
    earlier: dict[Any, Any] = field(default_factory=dict)

    def call(self, shapes: Any) -> Call:
        call = call_of(self.function, *self.arguments)
        has_grad = not {"no_grad", "inference_mode"} & self.state.keys()
        given: dict[str, Any] = {"config": self.config, "state": self.state}
        given |= compiled.settings_of(self.context) | {"backward": self.ran_backward and has_grad}
        earlier = tuple(each for each in self.earlier.values() if each is not self.arguments)
        earlier = earlier if len(self.earlier) > 1 else ()
        return replace(call.with_settings(given), seen_shapes=shapes, earlier=earlier)


class RecentCalls:
    def __init__(self) -> None:
        self._by_function: dict[Any, RecentCall | ExportCall] = {}  # the latest last

    @property
    def latest_first(self) -> list[RecentCall | ExportCall]:
        return list(reversed(self._by_function.values()))

    def add(self, entry: compiled.Entry, number: int) -> RecentCall:
        function = compiled.users_callable(entry.function)
        key = id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function))
        recent = self._by_function.pop(key, None) or RecentCall(function, entry.config())
        assert isinstance(recent, RecentCall)
        recent.moment = Moment(number, _label(function))
        recent.context, recent.state = entry.context, global_state.read_state()
        recent.arguments = _snapshot((entry.args, entry.kwargs))
        given = leaves(recent.arguments)
        is_small = (
            sum(getattr(v, "nbytes", 0) for v in given if is_copyable(v)) < _MOST_EARLIER_BYTES
        )
        if is_small and len(recent.earlier) < _MOST_EARLIER_CALLS:
            recent.earlier.setdefault(tuple(map(_kind_of, given)), recent.arguments)
        self._keep(key, recent)
        return recent

    def add_export(self, export: ExportCall, instead_of: ExportCall | None) -> None:
        """Testing a later step, such as building a package, tests the export before it too."""
        self._by_function.pop(id(instead_of), None)
        self._keep(id(export), export)

    def _keep(self, key: Any, recent: RecentCall | ExportCall) -> None:
        self._by_function[key] = recent
        if len(self._by_function) > _MOST_FUNCTIONS:
            del self._by_function[next(iter(self._by_function))]


def _kind_of(value: Any) -> Any:
    if is_copyable(value):
        return value.shape, value.dtype
    return value if type(value) in (bool, int, float, str) else id(value)


def _label(function: Any) -> str:
    name = getattr(function, "__qualname__", type(function).__name__)
    return name.rpartition("<locals>.")[2]


def _snapshot(arguments: Any) -> Any:
    """Copies the tensors in tuples, lists and dicts, since the call may change them in place."""
    found = {id(v): v for v in leaves(arguments, torch.Tensor) if type(v) is torch.Tensor}
    tensors = list(filter(is_copyable, found.values()))
    twins = {}
    for index, twin in copied(tensors, range(len(tensors))).items():
        tensor = tensors[index]
        if tensor.requires_grad and not twin.is_inference():
            twin.requires_grad_()
            twin = twin if tensor.is_leaf else with_history(twin)
        vars(twin).update(vars(tensor))  # Dynamo's marks on dynamic sizes
        twins[id(tensor)] = twin
    return map_leaves(lambda leaf: twins.get(id(leaf), leaf), arguments)
