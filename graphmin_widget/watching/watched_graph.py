"""What the watcher knows about one of Dynamo's graphs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import dynamo_nodes, graph_hooks
from graphmin_widget._torch.tensors import is_zero_tensor, plain_parts, version
from graphmin_widget.capturing import fidelity
from graphmin_widget.capturing.dynamo_graph import DynamoGraph
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node, Ref
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.structure import leaves
from graphmin_widget.checks import tolerances
from graphmin_widget.jobs.survey import UNINITIALISED
from graphmin_widget.watching import own_functions
from graphmin_widget.watching.options import Unwatchable

# No operator that we can see stands for these, so a second run would repeat them.
_HAS_EFFECTS = re.compile(
    r"symm_mem|ops\.c10d\.|\b_?print\b|torchbind|torch\.ops\.streams|leaf_function"
)
_COMMUNICATES = re.compile(r"c10d|_dtensor|torch\.distributed")
# These run their subgraphs in plain Python. Inside any other, operators are hidden from a tape.
_TRANSPARENT = {"tag_activation_checkpoint", "autograd_function_apply", "wrap", "hints_wrapper"}
_MAY_NOT_REPEAT = re.compile(r"rand|dropout|bernoulli|normal_?$|uniform|ops\.(?!aten|higher_order)")
# These change a tensor without raising its version, and at times without changing its values.
_WRITES_UNSEEN = re.compile(r"_get_data_attr|_data_attr|_fused_\w+_$|^set_$|triton_kernel")
_DIFFERENTIATES = re.compile(r"functorch|autograd\.(grad|backward)|saved_tensors_hooks")
_READS_STORAGE = {"as_strided", "as_strided_", "as_strided_scatter", "storage_offset"}


class WatchedGraph:
    """Create this before the backend runs, since a backend may change the module."""

    def __init__(self, module: fx.GraphModule, examples: list[Any], settings: Settings) -> None:
        original, module = module, graph_hooks.with_lists_spread(module, examples)
        self.is_backward = module is not original  # it is from compiled autograd
        self.held: list[torch.Tensor] = []  # the last arguments, which the compiled graph holds
        if not graph_hooks.freezes_weights():
            module, self.held = graph_hooks.with_tensors_as_inputs(module)
            if module.graph.find_nodes(op="call_module"):
                raise Unwatchable("call modules instead of taking their weights as inputs")
        self.settings, self._graph = settings, DynamoGraph(module)
        self.input_names = self._graph.input_names  # the name that each argument has in a case
        calls = [node for node in self._graph.graph.walk() if node.is_call]
        if any(_HAS_EFFECTS.search(node.path) for node in calls):
            raise Unwatchable("print or have other effects, since they cannot be run twice")
        if any(map(self._hides_what_may_not_repeat, calls)):
            raise Unwatchable("draw random numbers or call your own operators inside control flow")
        twin = graph_hooks.copy_of(module)
        self.has_own_functions = own_functions.intercept(original, twin)
        self.run_eagerly: Callable[..., Any] = twin.forward
        if any(map(_is_misprinted_by_fx, calls)):
            self.run_eagerly = fidelity.interpreted(twin)

        families = {node.family for node in calls}
        self.reads_storage = not families.isdisjoint(_READS_STORAGE)
        self.reads_uninitialised = not families.isdisjoint(UNINITIALISED)
        self.differentiates = any(_DIFFERENTIATES.search(node.path) for node in calls)
        self.has_flex_attention = any("flex_attention" in node.path for node in calls)
        self.has_infinite_constant = any(
            math.isinf(number)
            for node in calls
            for number in leaves((node.args, node.kwargs), float)
        )
        fakes = leaves([dynamo_nodes.fake_value(n) for n in module.graph.nodes], torch.Tensor)
        self.dtypes = {fake.dtype for fake in fakes if fake.is_floating_point()}
        self.is_sharded = any(hasattr(fake, "device_mesh") for fake in fakes)
        self.communicates = self.is_sharded or any(_COMMUNICATES.search(n.path) for n in calls)
        limits = (tolerances.of_node(d, node, settings) for d in self.dtypes for node in calls)
        self.tolerance = max(limits, default=tolerances.of_dtype(torch.float64))

        inputs = module.graph.find_nodes(op="placeholder")
        self.static = {i for i, node in enumerate(inputs) if dynamo_nodes.is_static_input(node)}
        may_write_unseen = any(map(_WRITES_UNSEEN.search, families))
        self.written = frozenset(  # the inputs that it changes; its first run may show more
            i
            for i, fake in enumerate(map(dynamo_nodes.fake_value, inputs))
            if isinstance(fake, torch.Tensor) and (may_write_unseen or version(fake))
        )
        # Whether each pass has calls that cannot be repeated. None until it has been seen.
        self.needs_tape: bool | None = None
        self.needs_backward_tape: bool | None = None

    def output(self, index: int) -> Node | None:
        graph = self._graph.graph
        ref = leaves(graph.returns)[index]
        return graph[ref.name] if isinstance(ref, Ref) else None

    def source_near(self, place: str, index: int) -> str:
        """The user's line that makes an output, or that first reads an input."""
        graph = self._graph.graph
        nodes = [self.output(index)] if place in ("output", "tangent") else []
        if place in ("input", "gradient"):
            nodes += map(graph.__getitem__, graph.users.get(self._graph.arguments[index], ()))
        nodes += reversed(graph.nodes)
        return next((n.facts.source for n in nodes if n and n.is_call and n.facts.source), "")

    def inputs_in(self, arguments: Sequence[Any]) -> list[Any]:
        spread = (item for each in arguments for item in (each if type(each) is list else [each]))
        return [*spread, *self.held]

    def case(self, inputs: Sequence[Any], state: dict[str, Any], folder: Path | None) -> Case:
        return self._graph.case(tuple(inputs), replace(self.settings, state=state), folder)

    def _hides_what_may_not_repeat(self, node: Node) -> bool:
        graph = self._graph.graph
        bodies = [graph[name].subgraph for name in node.operands if name in graph]
        inner = (each for body in bodies if body for each in body.walk() if each.is_call)
        return node.operator not in _TRANSPARENT and any(
            _MAY_NOT_REPEAT.search(each.path or each.family) for each in inner
        )


def require_copyable(arguments: Sequence[Any]) -> None:
    for value in arguments:
        is_ready = is_copyable(value) or isinstance(value, CONSTANT_TYPES) or _is_a_handle(value)
        if not (is_ready or (hasattr(value, "__tensor_flatten__") and not value.is_nested)):
            raise Unwatchable(f"take an input that cannot be copied (a {type(value).__name__})")


def are_plain(values: Sequence[Any]) -> bool:
    """True if none is a tensor subclass, a sparse tensor or the like."""
    return all(is_plain_tensor(value) for value in values if isinstance(value, torch.Tensor))


def is_copyable(value: Any) -> bool:
    return is_plain_tensor(value) and not (
        value.is_meta or value.is_conj() or value.is_neg() or is_zero_tensor(value)
    )


def has_memory(value: Any) -> bool:
    """FSDP frees a weight's storage between uses, and reading it then would crash."""
    parts = (part for part in plain_parts(value) if is_plain_tensor(part) and part.numel())
    return all(part.untyped_storage().nbytes() for part in parts)


def _is_a_handle(value: Any) -> bool:
    """A device mesh, a placement or a process group, which a graph only reads."""
    return type(value).__module__.startswith(("torch.distributed", "torch._C._distributed"))


def _is_misprinted_by_fx(node: Node) -> bool:
    return node.path == "operator.pow" and isinstance(node.args[0], int | float)
