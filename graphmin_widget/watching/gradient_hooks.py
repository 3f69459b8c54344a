"""Sees the gradients that enter and leave one run of a compiled graph, without changing them.

A compiled graph is usually one autograd node. It is several under DDP, or with a backend such as
"eager", so we hook the nodes at the edges of whatever the run added to autograd's graph.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from graphmin_widget._torch import autograd_graph
from graphmin_widget._torch.tensors import version
from graphmin_widget.watching.options import Unwatchable
from graphmin_widget.watching.replica import Gradients
from graphmin_widget.watching.tape import Tape

Edge = tuple[Any, int]  # an autograd node, and which of its gradients


@dataclass
class Flow:
    """The gradients of one backward pass through the run."""

    seeds: Gradients = field(default_factory=dict)  # by output
    inputs: dict[int, torch.Tensor | None] = field(default_factory=dict)
    tape: Tape = field(default_factory=Tape)
    is_whole: bool = True  # False if some gradient may have gone around our hooks


@dataclass
class _Routes:
    """What each gradient of one node is. It holds no node, or the node could never be freed."""

    outputs: dict[int, int] = field(default_factory=dict)  # from a gradient that it receives
    inputs: dict[int, int] = field(default_factory=dict)  # from one that it passes on
    inner: dict[int, int] = field(default_factory=dict)  # passed on to another output of the run


class GradientHooks:
    """Create this just before the compiled graph runs, and call `attach` just after."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._first_node = autograd_graph.next_node_number()
        needy = {i: a for i, a in enumerate(arguments) if getattr(a, "requires_grad", False)}
        self._leaves = {id(a): i for i, a in needy.items() if a.is_leaf}
        self._edges = {_edge(a): i for i, a in needy.items() if not a.is_leaf}
        self._has_started, self._nodes_left, self._nodes = False, 0, 0
        self._keeps_graph = self._has_created_graph = self._is_twice_differentiated = False
        self._views: list[tuple[torch.Tensor, int]] = []
        self._callbacks: tuple[Callable[[], None], Callable[[Flow], None]] | None = None

    def attach(
        self,
        arguments: Sequence[Any],
        outputs: list[Any],
        on_start: Callable[[], None],
        on_finish: Callable[[Flow], None],
        tapes: bool,
    ) -> None:
        """With `tapes`, the calls of each pass that cannot be repeated are recorded."""
        self._flow = Flow()  # not before, since many runs have no backward pass
        edges, self._edges = self._edges, {}
        if any(_edge(arguments[index]) != edge for edge, index in edges.items()):
            raise Unwatchable("change an input that needs a gradient, in their backward pass")
        made: dict[Edge, int] = {}
        for index, value in enumerate(outputs):
            if getattr(value, "grad_fn", None) and _edge(value) not in edges:
                made.setdefault(_edge(value), index)
                if autograd_graph.is_view(value):
                    self._views.append((value.detach(), version(value)))
        found = self._routes(made, edges)
        hooked = {node: r for node, r in found.items() if r.outputs or r.inputs or r.inner}
        self._callbacks, self._nodes = (on_start, on_finish), len(hooked)
        for node in found if tapes else ():
            node.register_hook(partial(_untraced, self._untape))
        for node, routes in hooked.items():
            if routes.outputs:
                node.register_prehook(partial(_untraced, self._start))
            needs = {slot: node.next_functions[slot][0] for slot in routes.inputs}
            node.register_hook(partial(_untraced, self._collect, routes, needs))
        for node in found if tapes else ():
            node.register_prehook(partial(_untraced, self._tape))

    def _routes(self, made: dict[Edge, int], edges: dict[Edge, int]) -> dict[Any, _Routes]:
        found = {node: _Routes() for node, _ in made}
        for (node, slot), index in made.items():
            found[node].outputs[slot] = index
        waiting = list(found)
        while waiting:
            node = waiting.pop()
            if autograd_graph.node_number(node) < self._first_node:
                raise Unwatchable("reach past their inputs in autograd, in their backward pass")
            for slot, edge in enumerate(node.next_functions):
                later = edge[0]
                if hasattr(later, "variable"):
                    if id(later.variable) in self._leaves:
                        found[node].inputs[slot] = self._leaves[id(later.variable)]
                elif edge in edges:
                    found[node].inputs[slot] = edges[edge]
                elif later is not None:
                    if edge in made:
                        found[node].inner[slot] = made[edge]
                    if later not in found:
                        found[later] = _Routes()
                        waiting.append(later)
        return found

    def _tape(self, _: Any) -> None:
        """If the node raises, autograd itself puts the thread's modes back."""
        self._flow.tape.begin()

    def _untape(self, *_: Any) -> None:
        self._flow.tape.end()

    def _start(self, _: Any) -> None:
        if self._callbacks and not self._has_started:
            self._has_started, self._nodes_left = True, self._nodes
            self._keeps_graph = autograd_graph.keeps_graph()
            self._is_twice_differentiated = self._has_created_graph
            self._has_created_graph |= torch.is_grad_enabled()
            autograd_graph.after_backward(partial(_untraced, self._finish))
            self._callbacks[0]()

    def _collect(
        self, routes: _Routes, needs: dict[int, Any], passed_on: Any, received: Any
    ) -> None:
        if not self._has_started:
            return
        flow = self._flow
        for slot, index in routes.outputs.items():
            _add(flow.seeds, index, received[slot])
        for slot, index in routes.inner.items():  # the replica adds this part itself
            _add(flow.seeds, index, None if passed_on[slot] is None else -passed_on[slot])
        for slot, index in routes.inputs.items():
            if autograd_graph.is_needed(needs[slot]):
                flow.inputs.setdefault(index, None)
                _add(flow.inputs, index, passed_on[slot])
        self._nodes_left -= 1
        if not self._nodes_left:
            self._finish()

    def _finish(self) -> None:
        if not (self._has_started and (callbacks := self._callbacks)):
            return
        flow, self._flow, self._has_started = self._flow, Flow(), False
        # After an in-place change, a view's gradient goes straight to its base.
        flow.is_whole = all(version(view) == then for view, then in self._views)
        flow.is_whole &= not self._is_twice_differentiated
        if not self._keeps_graph:
            self._callbacks, self._views = None, []
        callbacks[1](flow)


def _edge(tensor: torch.Tensor) -> Edge:
    return tensor.grad_fn, tensor.output_nr


def _add(totals: dict[int, Any], index: int, gradient: torch.Tensor | None) -> None:
    if gradient is not None:
        so_far = totals.get(index)
        totals[index] = gradient.detach() if so_far is None else so_far + gradient.detach()


@autograd_graph.never_compiled
def _untraced(hook: Callable[..., None], *arguments: Any) -> None:
    """Dynamo would compile a hook when `backward` is called inside a compiled function."""
    hook(*arguments)
