"""Remembers some calls of each compiled function, for what no single graph can show."""

import types
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from graphmin_widget._torch import compiled
from graphmin_widget.capturing import object_graph
from graphmin_widget.capturing.call import Call, call_of
from graphmin_widget.case.restoring import with_history
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.history.watched import Moment
from graphmin_widget.runtime.call_context import CallContext
from graphmin_widget.watching.copies import copied
from graphmin_widget.watching.replica import SMALL
from graphmin_widget.watching.watched_graph import is_copyable

_MOST_FUNCTIONS = 8
_MOST_EARLIER_CALLS = 12


@dataclass
class RecentCall:
    function: Any
    config: dict[str, Any]  # reading it is slow, so this is from the first call or the last compile
    moment: Moment = field(init=False)
    context: Any = None
    arguments: Any = None
    state: dict[str, Any] = field(default_factory=dict)
    ran_backward: bool = False
    # Each call that compiled, and the first with each kind of arguments, as a stale guard needs.
    earlier: dict[int, tuple[Any, CallContext]] = field(default_factory=dict)
    kinds: set[Any] = field(default_factory=set)
    found_in: list[int] = field(default_factory=list)  # the calls that have a finding
    fallback: str = ""  # the key of the finding that says why it runs uncompiled

    def remember(self) -> None:
        """Keeps the current call, with the values that it can see now."""
        if self.moment.call in self.earlier or len(self.earlier) == _MOST_EARLIER_CALLS:
            return
        tables = [
            (each, {name: each.__globals__[name] for name in object_graph.global_names(each)})
            if type(each) is types.FunctionType
            else (each, object_graph.attributes(each))
            for each in object_graph.reachable((self.function, self.arguments))
        ]
        arguments = map_leaves(_lightened, self.arguments)
        self.earlier[self.moment.call] = arguments, CallContext.of(self.state, tables)

    def call(self, shapes: Any = None) -> Call:
        call = call_of(self.function, *self.arguments)
        has_grad = not {"no_grad", "inference_mode"} & self.state.keys()
        given: dict[str, Any] = {"config": self.config, "state": self.state}
        given |= compiled.settings_of(self.context) | {"backward": self.ran_backward and has_grad}
        earlier = dict(self.earlier)
        _, last = earlier.pop(self.moment.call, (None, CallContext(self.state, {})))
        contexts = (*(context for _, context in earlier.values()), last)
        before = tuple(arguments for arguments, _ in earlier.values())
        return replace(
            call.with_settings(given), seen_shapes=shapes, earlier=before, contexts=contexts
        )


class RecentCalls:
    def __init__(self, retire: Callable[[RecentCall], None]) -> None:
        """`retire` gets each function that is about to be forgotten."""
        self._by_function: dict[Any, RecentCall] = {}  # the latest last
        self._counts: Counter[Any] = Counter()
        self._retire, self._forgotten = retire, set[Any]()

    @property
    def all(self) -> list[RecentCall]:
        return list(self._by_function.values())

    def add(self, entry: compiled.Entry, moment: Moment, state: dict[str, Any]) -> RecentCall:
        function = compiled.users_callable(entry.function)
        key = id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function))
        recent = self._by_function.pop(key, None) or RecentCall(function, entry.config())
        name = getattr(function, "__qualname__", type(function).__name__)
        label = name.rpartition("<locals>.")[2]
        self._counts[label] += 1
        nth, process = self._counts[label], moment.process
        recent.moment = Moment(moment.call, label, nth=nth, process=process, test=moment.test)
        recent.context, recent.state = entry.context, state
        recent.arguments = _snapshot((entry.args, entry.kwargs))
        kind = tuple(map(_kind_of, leaves(recent.arguments)))
        # Those that compile have room of their own, so a counter as an argument cannot fill it.
        if kind not in recent.kinds and len(recent.kinds) < _MOST_EARLIER_CALLS // 2:
            recent.kinds.add(kind)
            if key not in self._forgotten:  # with many compiled blocks, each step would pay again
                recent.remember()
        self._by_function[key] = recent
        if len(self._by_function) > _MOST_FUNCTIONS:
            self._forgotten.add(oldest := next(iter(self._by_function)))
            self._retire(self._by_function.pop(oldest))
        return recent


def _kind_of(value: Any) -> Any:
    if is_copyable(value):
        return value.shape, value.dtype
    return value if type(value) in (bool, int, float, str) else id(value)


def _lightened(value: Any) -> Any:
    """Of a large tensor, an earlier call needs only the shape."""
    if not (is_copyable(value) and value.nbytes > SMALL):
        return value
    return value.new_ones(()).expand(value.shape).detach().requires_grad_(value.requires_grad)


def _snapshot(arguments: Any) -> Any:
    """Copies the small tensors in tuples, lists and dicts, since the call may change them."""
    found = {id(v): v for v in leaves(arguments, torch.Tensor) if type(v) is torch.Tensor}
    tensors = list(filter(is_copyable, found.values()))
    copies, twins = copied(tensors, [i for i, t in enumerate(tensors) if t.nbytes <= SMALL]), {}
    for index, tensor in enumerate(tensors):
        twin = copies[index] if index in copies else tensor.detach()
        if tensor.requires_grad and not twin.is_inference():
            twin.requires_grad_()
            twin = twin if tensor.is_leaf else with_history(twin)
        vars(twin).update(vars(tensor))  # Dynamo's marks on dynamic sizes
        twins[id(tensor)] = twin
    return map_leaves(lambda leaf: twins.get(id(leaf), leaf), arguments)
