"""Runs a graph in eager mode beside its compiled run, leaving no trace in the user's program."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import torch

from graphmin_widget._torch import autograd_graph, flex_attention
from graphmin_widget._torch.tensors import version
from graphmin_widget.case.case import Case
from graphmin_widget.case.restoring import with_history
from graphmin_widget.case.structure import leaves
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.observation import Place
from graphmin_widget.watching.copies import copied
from graphmin_widget.watching.watched_graph import WatchedGraph

Key = tuple[Place, int]  # the position of an output or an input
Results = dict[Key, Any]
Gradients = dict[int, torch.Tensor]  # by position
Change = Callable[[torch.Tensor], torch.Tensor]
_Role = Literal["constant", "plain", "parameter", "activation"]


class Replica:
    """Create this just before the compiled graph runs. It keeps the inputs as they were then.

    Weights that the graph only reads are not copied.
    """

    def __init__(self, graph: WatchedGraph, arguments: Sequence[Any]) -> None:
        self.graph, self.state = graph, global_state.read_state()
        self._rng = global_state.rng_states()
        self._roles = list(map(_role, arguments))
        self._needs_grad = [getattr(value, "requires_grad", False) for value in arguments]
        tensors = {i for i, role in enumerate(self._roles) if role != "constant"}
        written = tensors if graph.written is None else graph.written
        changing = written | {i for i in tensors if self._roles[i] != "parameter"}
        copies = copied(arguments, changing, graph.reads_storage)
        self._inputs = self._dressed(_with(arguments, copies), written)
        versions = {i: version(copy) for i, copy in copies.items()}
        try:
            self._outputs = self._run(self._inputs, written)
        finally:
            self.is_random = not all(
                torch.equal(state, self._rng.get(device, state))
                for device, state in global_state.rng_states().items()
            )
            global_state.set_rng_states(self._rng)
        if graph.written is None:
            graph.written = frozenset(
                i
                for i, copy in copies.items()
                if graph.may_write_unseen
                or version(copy) != versions[i]
                or _differ(copy, arguments[i])
            )
        kept = {i: copy for i, copy in copies.items() if self._roles[i] != "parameter"}
        self.before = _with(arguments, kept | copied(arguments, graph.written, graph.reads_storage))

    def results(self) -> Results:
        return forward_results(self.graph, self._inputs, self._outputs)

    def gradients(self, seeds: Gradients) -> Results:
        """The inputs' gradients, given the outputs'. It can be called once."""
        return _gradients(self._inputs, self._outputs, seeds)

    def again(self, seeds: Gradients | None, change: Change = lambda tensor: tensor) -> Results:
        """Runs the graph anew on changed inputs. With `seeds`, it returns the gradients."""
        written, now = self.graph.written or frozenset(), global_state.rng_states()
        values = _with(self.before, copied(self.before, written, self.graph.reads_storage))
        values = [change(v.detach()) if isinstance(v, torch.Tensor) else v for v in values]
        with global_state.applied(replace(self.graph.settings, state=self.state)):
            inputs = self._dressed(values, written)
            global_state.set_rng_states(self._rng)
            try:
                outputs = self._run(inputs, written)
            finally:
                global_state.set_rng_states(now)
        if seeds is None:
            return forward_results(self.graph, inputs, outputs)
        return _gradients(inputs, outputs, seeds)

    def case(self) -> Case:
        with torch.inference_mode(False), torch.enable_grad():
            values = [v.detach() if isinstance(v, torch.Tensor) else v for v in self.before]
            values = [v.clone() if _is_inference(v) else v for v in values]
            everything = range(len(values))
            inputs = self._with_history(self._dressed(values, everything), everything)
        return self.graph.case(inputs, self.state)

    def _dressed(self, values: list[Any], written: Any) -> list[Any]:
        """Gives each tensor its original's type and `requires_grad`, as a new leaf."""
        dressed, has_grad = list(values), torch.is_grad_enabled()
        for i, role in enumerate(self._roles):
            if role == "parameter" and (has_grad or i in written):
                dressed[i] = torch.nn.Parameter(values[i].detach(), self._needs_grad[i])
            elif self._needs_grad[i] and has_grad:
                dressed[i] = values[i].detach().requires_grad_()
        return dressed

    def _with_history(self, inputs: list[Any], written: Any) -> list[Any]:
        """Autograd refuses an in-place change to a leaf."""
        return [
            with_history(value) if role == "activation" and i in written else value
            for i, (role, value) in enumerate(zip(self._roles, inputs, strict=True))
        ]

    def _run(self, inputs: list[Any], written: Any) -> list[Any]:
        with _isolated():
            return leaves(self.graph.run_eagerly(*self._with_history(inputs, written)))


def forward_results(graph: WatchedGraph, inputs: Sequence[Any], outputs: list[Any]) -> Results:
    results: Results = {("output", i): value for i, value in enumerate(outputs)}
    return results | {("input", i): inputs[i] for i in graph.written or ()}


def _gradients(inputs: list[Any], outputs: list[Any], seeds: Gradients) -> Results:
    wanted = {i: value for i, value in enumerate(inputs) if getattr(value, "requires_grad", False)}
    used = [i for i in seeds if outputs[i].requires_grad]
    found: Sequence[Any] = [None] * len(wanted)
    if used and wanted:
        roots, given = [outputs[i] for i in used], [seeds[i] for i in used]
        found = torch.autograd.grad(roots, list(wanted.values()), given, allow_unused=True)
    return {("gradient", i): gradient for i, gradient in zip(wanted, found, strict=True)}


@contextlib.contextmanager
def _isolated() -> Iterator[None]:
    """A graph can leave grad mode switched, and would fill autocast's cache with our copies."""
    has_grad, caches = torch.is_grad_enabled(), torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with (
            autograd_graph.without_saved_tensor_hooks(),
            global_state.autocast_restored(),
            flex_attention.in_pieces(),
        ):
            yield
    finally:
        torch.set_grad_enabled(has_grad)
        torch.set_autocast_cache_enabled(caches)


def _role(value: Any) -> _Role:
    if not isinstance(value, torch.Tensor):
        return "constant"
    if isinstance(value, torch.nn.Parameter):
        return "parameter"
    return "plain" if value.is_leaf else "activation"


def _is_inference(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_inference()


def _differ(a: torch.Tensor, b: torch.Tensor) -> bool:
    return not torch.equal(a, b) and bool(((a != b) & ~(a.isnan() & b.isnan())).any())


def _with(values: Sequence[Any], changed: dict[int, torch.Tensor]) -> list[Any]:
    return [changed.get(index, value) for index, value in enumerate(values)]
