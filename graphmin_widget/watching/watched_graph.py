"""What the watcher knows about one of Dynamo's graphs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import dynamo_nodes, graph_hooks
from graphmin_widget._torch.tensors import is_zero_tensor
from graphmin_widget.capturing import fidelity
from graphmin_widget.capturing.dynamo_graph import DynamoGraph
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.structure import leaves
from graphmin_widget.jobs.survey import UNINITIALISED

# A second run of these would be seen: by another process, on the screen, or in a generator.
_HAS_EFFECTS = re.compile(
    r"c10d|_dtensor|symm_mem|torch\.distributed|\b_?print\b|torchbind|torch\.ops\.streams"
)
# These change a tensor without raising its version, and at times without changing its values.
_WRITES_UNSEEN = re.compile(r"_get_data_attr|_data_attr|_fused_\w+_$|^set_$|triton_kernel")
_READS_STORAGE = {"as_strided", "as_strided_", "as_strided_scatter", "storage_offset"}


class Unwatchable(Exception):
    """A graph cannot be compared with eager mode. The message completes "graphs that ..."."""


class WatchedGraph:
    """Create this before the backend runs, since a backend may change the module."""

    def __init__(self, module: fx.GraphModule, settings: Settings) -> None:
        self.held: list[torch.Tensor] = []  # the last arguments, which the compiled graph holds
        if not graph_hooks.freezes_weights():
            module, self.held = graph_hooks.with_tensors_as_inputs(module)
            if module.graph.find_nodes(op="call_module"):
                raise Unwatchable("call modules instead of taking their weights as inputs")
        self.settings, self._graph = settings, DynamoGraph(module, None)
        calls = [node for node in self._graph.nodes if node.is_call]
        if any(_HAS_EFFECTS.search(node.path) for node in calls):
            raise Unwatchable("communicate or print, since they cannot be run twice")
        twin = graph_hooks.copy_of(module)
        self.run_eagerly: Callable[..., Any] = twin.forward
        if any(map(_is_misprinted_by_fx, calls)):
            self.run_eagerly = fidelity.interpreted(twin)
        families = {node.family for node in calls}
        self.reads_storage = not families.isdisjoint(_READS_STORAGE)
        self.reads_uninitialised = not families.isdisjoint(UNINITIALISED)
        self.may_write_unseen = any(map(_WRITES_UNSEEN.search, families))
        self.has_infinite_constant = any(
            math.isinf(number)
            for node in calls
            for number in leaves((node.args, node.kwargs), float)
        )
        fakes = leaves([dynamo_nodes.fake_value(n) for n in module.graph.nodes], torch.Tensor)
        self.dtypes = {fake.dtype for fake in fakes if fake.is_floating_point()}
        self.written: frozenset[int] | None = None  # the inputs that it changes, once it has run

    @property
    def input_names(self) -> list[str]:
        """The name that each argument has in a case."""
        return self._graph.input_names

    def case(self, arguments: Sequence[Any], state: dict[str, Any]) -> Case:
        return self._graph.case(tuple(arguments), replace(self.settings, state=state))


def require_plain(arguments: Sequence[Any]) -> None:
    for value in arguments:
        if not (is_copyable(value) or isinstance(value, CONSTANT_TYPES)):
            raise Unwatchable(f"take an input that cannot be copied (a {type(value).__name__})")


def is_copyable(value: Any) -> bool:
    return is_plain_tensor(value) and not (
        value.is_meta or value.is_conj() or value.is_neg() or is_zero_tensor(value)
    )


def _is_misprinted_by_fx(node: Node) -> bool:
    return node.path == "operator.pow" and isinstance(node.args[0], int | float)
