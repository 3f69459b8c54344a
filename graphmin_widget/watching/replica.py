"""Runs a graph in eager mode after its compiled run, leaving no trace in the user's program."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch.autograd import forward_ad

from graphmin_widget._torch import autograd_graph, flex_attention
from graphmin_widget._torch.tensors import plain_parts, storage_id, version
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.case.restoring import with_history
from graphmin_widget.case.structure import leaves
from graphmin_widget.runtime import global_state
from graphmin_widget.watching import own_functions
from graphmin_widget.watching.copies import copied
from graphmin_widget.watching.options import Unwatchable
from graphmin_widget.watching.playback import PLAIN, Playback, Variant, WritesSharedInput
from graphmin_widget.watching.tape import Tape
from graphmin_widget.watching.watched_graph import WatchedGraph, has_memory

# A place, such as "output", "input", "gradient", "tangent" or "argument", and a position there.
Key = tuple[str, int]
Results = dict[Key, Any]
Gradients = dict[int, torch.Tensor]  # by position
Sink = Callable[[Key, Any], None]
_Role = Literal["constant", "plain", "parameter", "activation"]
SMALL = 1 << 20  # bytes
_DEVICES = ("cpu", "cuda")


@dataclass
class Backward:
    """One backward pass of the compiled run."""

    seeds: Gradients  # the outputs' real gradients
    tape: Tape
    autocast: dict[str, Any]


class Replica:
    """Create this just before the compiled graph runs. It keeps the inputs as they were then.

    Weights that the graph only reads are not copied, and no activations are kept between passes.
    """

    def __init__(
        self,
        graph: WatchedGraph,
        inputs: Sequence[Any],
        state: dict[str, Any],
        is_checkpointed: bool = False,
    ) -> None:
        self._is_checkpointed = is_checkpointed
        self.graph, self.state, self.tape = graph, state, Tape()
        self.own_results: list[Any] = []
        self.arguments: Results = {}  # that the compiled run passed to the calls on its tape
        self.argument_names: dict[int, str] = {}
        self._roles = list(map(_role, inputs))
        self._needs_grad = [getattr(value, "requires_grad", False) for value in inputs]
        self.tangents = _tangents(inputs)
        has_backward = torch.is_grad_enabled() and any(self._needs_grad)
        tensors = [i for i, role in enumerate(self._roles) if role != "constant"]
        chosen = graph.written | {
            i
            for i in tensors
            if is_plain_tensor(inputs[i])
            and (self._roles[i] != "parameter" or graph.needs_tape is None)
            and (
                inputs[i].nbytes <= SMALL
                or (has_backward and i not in graph.static and self._roles[i] != "parameter")
            )
        }
        self.copies = self._copied(inputs, chosen)
        self.before = [self.copies.get(i, value) for i, value in enumerate(inputs)]
        for i in tensors:  # holding an activation would keep its part of autograd's graph alive
            if self._roles[i] == "activation" and i not in self.copies:
                self.before[i] = inputs[i].detach()
        self._originals = {i: weakref.ref(inputs[i]) for i in tensors} if has_backward else {}
        self._versions: dict[int, int] = {}

    def forward(self, variant: Variant = PLAIN) -> tuple[list[Any], list[Any], Results]:
        """Returns its inputs afterwards, its outputs, and all that must be compared."""
        graph, is_first = self.graph, self.graph.needs_tape is None
        with self.as_it_was(), _saving_nothing(graph):
            inputs = self.inputs(variant, everything=is_first)
            playback = self.playback(self.tape, graph.needs_tape, variant)
            outputs = self.run(inputs, playback)
        if playback and is_first:
            graph.written |= self._among(inputs, playback.written)
            graph.needs_tape = bool(self.tape.takes or self.tape.seeds)
            if any(take.nature != "random" for take in self.tape.takes) or graph.is_sharded:
                graph.needs_backward_tape = True
        return inputs, outputs, self.results(inputs, outputs) | self._arguments(playback)

    def results(self, inputs: Sequence[Any], outputs: list[Any]) -> Results:
        results: Results = {("output", i): value for i, value in enumerate(outputs)}
        if self.tangents:
            found = _tangents(outputs)
            results |= {("tangent", i): found.get(i) for i in range(len(outputs))}
        return results | {("input", i): inputs[i] for i in self.graph.written}

    def finish_forward(self) -> None:
        """Keeps only what the backward pass needs."""
        self.arguments = {}
        for take in self.tape.takes:
            take.arguments = []
        tensors = {i: held() for i, held in self._originals.items()}
        self._versions = {i: version(t) for i, t in tensors.items() if t is not None}

    def changed_since_forward(self) -> set[int]:
        tensors = {i: self._originals[i]() for i in self._versions}
        return {i for i, t in tensors.items() if t is not None and version(t) != self._versions[i]}

    @property
    def may_differ_when_recomputed(self) -> bool:
        """Under a checkpoint, the compiled backward pass reads what a second run computed."""
        calls_own_operator = any(take.nature == "opaque" for take in self.tape.takes)
        return self._is_checkpointed and bool(self.graph.written or calls_own_operator)

    def backward(self, backward: Backward, sink: Sink, variant: Variant = PLAIN) -> None:
        """Runs the graph again, and passes on each gradient as it is made, to keep only one."""
        changed, graph = self.changed_since_forward(), self.graph
        if not (changed <= self.copies.keys() and all(map(has_memory, self.before))):
            raise Unwatchable("lose or change a weight between their forward and backward passes")

        def pass_on(index: int, leaf: torch.Tensor) -> None:
            gradient, leaf.grad = leaf.grad, None
            waiting.discard(index)
            sink(("gradient", index), gradient)

        with self.as_it_was():
            inputs = self.inputs(variant, everything=bool(changed))
            outputs = self.run(inputs, self.playback(self.tape, graph.needs_tape, variant))
        # Eager mode then raises if it needs the old values. Its own batch norm changes no version.
        for index in changed - graph.written:
            torch.autograd.graph.increment_version(inputs[index])
        waiting = {i for i, value in enumerate(inputs) if getattr(value, "requires_grad", False)}
        for index in waiting:
            inputs[index].register_post_accumulate_grad_hook(lambda t, i=index: pass_on(i, t))
        used = [i for i in backward.seeds if getattr(outputs[i], "requires_grad", False)]
        roots, seeds = [outputs[i] for i in used], [backward.seeds[i] for i in used]
        del outputs
        playback = self.playback(backward.tape, graph.needs_backward_tape, variant)
        if roots and waiting:
            with global_state.in_modes(backward.autocast, "autocast"), self._playing(playback):
                torch.autograd.backward(roots, seeds, inputs=[inputs[i] for i in waiting])
        if graph.needs_backward_tape is None:
            graph.needs_backward_tape = False
        for index in waiting:
            sink(("gradient", index), None)
        for key, value in self._arguments(playback).items():
            sink(key, value)

    def inputs(self, variant: Variant = PLAIN, everything: bool = False) -> list[Any]:
        """Gives each tensor its original's type and `requires_grad`, as a new leaf.

        With `everything`, it copies all that may be written, and not only what is known to be.
        """
        written, has_grad = self.graph.written, torch.is_grad_enabled()
        fresh = self._copied(self.before, self.copies.keys() if everything else written)
        inputs = [fresh.get(i, value) for i, value in enumerate(self.before)]
        for i, role in enumerate(self._roles):
            if variant.change and is_plain_tensor(inputs[i]):
                inputs[i] = variant.change(inputs[i].detach())
            if role == "parameter" and (has_grad or i in fresh):
                inputs[i] = torch.nn.Parameter(inputs[i].detach(), self._needs_grad[i])
            elif self._needs_grad[i] and (has_grad or i in self.copies):
                inputs[i] = inputs[i].detach().requires_grad_()
        return inputs

    def with_history(self, inputs: list[Any], written: Any) -> list[Any]:
        """Autograd refuses an in-place change to a leaf."""
        return [
            with_history(value) if role == "activation" and i in written else value
            for i, (role, value) in enumerate(zip(self._roles, inputs, strict=True))
        ]

    def run(self, inputs: list[Any], playback: Playback | None) -> list[Any]:
        given = self.with_history(inputs, self.graph.written)
        for i, tangent in self.tangents.items() if autograd_graph.dual_level() >= 0 else ():
            primal = given[i].detach() if _tangents([given[i]]) else given[i]
            given[i] = forward_ad.make_dual(primal, tangent.to(primal.dtype, copy=True))
        with own_functions.keeping(self.own_results), self._playing(playback):
            return leaves(self.graph.run_eagerly(*given))

    def playback(self, tape: Tape, is_needed: bool | None, variant: Variant) -> Playback | None:
        """The first run always has one, which learns what the graph draws and writes."""
        if is_needed is False and not (tape.invents or variant.perform):
            return None
        shared = (value for i, value in enumerate(self.before) if i not in self.copies)
        parts = (part for value in shared for part in plain_parts(value) if is_plain_tensor(part))
        return Playback(tape, set(map(storage_id, parts)), variant)

    @contextlib.contextmanager
    def _playing(self, playback: Playback | None) -> Iterator[None]:
        if not playback:
            yield
            return
        try:
            with playback:
                yield
        except WritesSharedInput:
            self.graph.written |= self._among(self.before, playback.written)
            raise Unwatchable(
                "change a large input without saying so, in their first run"
            ) from None
        playback.finish()

    def _arguments(self, playback: Playback | None) -> Results:
        passed = list(enumerate(playback.arguments if playback else ()))
        self.arguments = {("argument", i): theirs for i, (_, _, theirs) in passed}
        self.argument_names = {i: name for i, (name, _, _) in passed}
        return {("argument", i): own for i, (_, own, _) in passed}

    def _copied(self, values: Sequence[Any], chosen: Any) -> dict[int, torch.Tensor]:
        if not chosen:
            return {}
        plain = [value if is_plain_tensor(value) else None for value in values]
        wrappers = {i: values[i].detach().clone() for i in chosen if plain[i] is None}
        return copied(plain, chosen, self.graph.reads_storage) | wrappers

    @staticmethod
    def _among(values: Sequence[Any], storages: set[int]) -> set[int]:
        parts = ((i, part) for i, value in enumerate(values) for part in plain_parts(value))
        return {i for i, part in parts if is_plain_tensor(part) and storage_id(part) in storages}

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        """A graph can leave grad mode switched, and would fill autocast's cache with our copies.

        It leaves autocast switched too, if it raises inside an autocast block.
        """
        has_grad, caches = torch.is_grad_enabled(), torch.is_autocast_cache_enabled()
        casts = [(d, torch.is_autocast_enabled(d), torch.get_autocast_dtype(d)) for d in _DEVICES]
        has_flex = self.graph.has_flex_attention
        pieces = flex_attention.in_pieces() if has_flex else contextlib.nullcontext()
        try:
            with global_state.in_modes(self.state), pieces:
                torch.set_autocast_cache_enabled(False)
                yield
        finally:
            for device, is_enabled, dtype in casts:
                torch.set_autocast_enabled(device, is_enabled)
                torch.set_autocast_dtype(device, dtype)
            torch.set_grad_enabled(has_grad)
            torch.set_autocast_cache_enabled(caches)


def _saving_nothing(graph: WatchedGraph) -> contextlib.AbstractContextManager[None]:
    """The outputs still say whether they need a gradient."""
    if graph.differentiates or not torch.is_grad_enabled():
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None)  # type: ignore[arg-type, return-value]


def _tangents(values: Sequence[Any]) -> dict[int, torch.Tensor]:
    if autograd_graph.dual_level() < 0:
        return {}
    found = {
        i: forward_ad.unpack_dual(v).tangent for i, v in enumerate(values) if torch.is_tensor(v)
    }
    return {i: tangent for i, tangent in found.items() if tangent is not None}


def _role(value: Any) -> _Role:
    if not isinstance(value, torch.Tensor):
        return "constant"
    if isinstance(value, torch.nn.Parameter):
        return "parameter"
    return "plain" if value.is_leaf else "activation"
