"""Records torch calls as eager mode makes them, for failures that Dynamo gives no graph for."""

import operator
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch.overrides import TorchFunctionMode

from graphmin_widget.case import modes
from graphmin_widget.case.case import Case
from graphmin_widget.case.from_fx import users_line
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Node, Op, Ref, fresh_name
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.checks.report import Emit, Report
from graphmin_widget.runtime import accelerators

_HERE = str(Path(__file__).parent)


@dataclass(frozen=True)
class Calling:
    """A torch call is about to be made."""

    node: Node


@dataclass(frozen=True)
class Read:
    """A tensor that no recorded call made has been read."""

    node: Node
    value: Any


@dataclass(frozen=True)
class Ended:
    """How a call ended, if it did not return tensors.

    A "statement" was called for its side effect on tensors. A "python" call returned a plain Python
    value, such as a size, so it is left out of the graph.
    """

    name: str
    how: Literal["raised", "statement", "python"]


class Tracer(TorchFunctionMode):
    """Emits each node before it runs, so that the one that crashes is not lost."""

    def __init__(
        self, folder: Path | None, emit: Emit, watch: Callable[[Any], None], device: str = "cpu"
    ) -> None:
        super().__init__()
        self._recorder, self._emit, self._watch = Recorder(folder), emit, watch
        self._refs = torch.utils.weak.WeakIdKeyDictionary()
        self._taken = {"torch", "input", "getattr"}
        self._modes = modes.in_force()
        self._device, self._ran_backward = device, False

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        node = self._node(function, args, kwargs)
        self._emit(Calling(node))
        try:
            result = function(*args, **kwargs)
            accelerators.synchronize(self._device)
        except Exception:
            self._emit(Ended(node.name, "raised"))
            raise
        self._ran_backward |= node.operator == "backward"
        is_attribute = node.path == "builtins.getattr"
        if is_attribute and node.args[1] == "grad" and not self._ran_backward:
            self._emit(Ended(node.name, "python"))  # no call computed it, so it is an input
        elif leaves(result, torch.Tensor):
            self._name(result, node)
        elif result is None and node.operands and not is_attribute:
            self._emit(Ended(node.name, "statement"))
        else:
            self._emit(Ended(node.name, "python"))
        return result

    def _name(self, value: Any, node: Node) -> None:
        """Gives each tensor in the value of `node` a node of its own."""
        if isinstance(value, torch.Tensor):
            self._refs[value] = Ref(node.name)
            return
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if leaves(member, torch.Tensor):
                name = fresh_name("getitem", self._taken)
                picks = Function.of(operator.getitem), (Ref(node.name), key)
                part = Node(name, "call_function", *picks, facts=node.facts)
                self._emit(Calling(part))
                self._name(member, part)

    def _node(self, function: Any, args: Any, kwargs: Any) -> Node:
        args, kwargs = map_leaves(self._argument, (tuple(args), kwargs))
        name = getattr(function, "__name__", "call")
        op: Op = "call_function"
        target: Any = Function.of(function)
        is_method = getattr(torch.Tensor, name, None) is function
        if name == "__get__":
            target, args = Function.of(getattr), (*args, _attribute_name(function))
        elif name == "__set__" and _attribute_name(function) == "requires_grad":
            op, target = "call_method", "requires_grad_"
        elif name == "__set__":
            target, args = Function.of(setattr), (args[0], _attribute_name(function), args[1])
        elif name in ("__getitem__", "__setitem__"):
            target = Function.of(getattr(operator, name))
        elif is_method or target.path.startswith("torch.Tensor."):
            op, target = "call_method", name
        label = getattr(target, "label", name).strip("_").replace(".", "_")
        name, entered = fresh_name(f"{label}_0", self._taken), modes.entered_since(self._modes)
        return Node(name, op, target, args, kwargs, modes=entered, facts=self._facts())

    def _facts(self) -> Facts:
        stack = [f for f in traceback.extract_stack(limit=16) if not f.filename.startswith(_HERE)]
        return Facts(source=users_line("".join(traceback.format_list(stack))))

    def _record(self, tensor: torch.Tensor) -> tuple[str, Any]:
        """The name and the value of a new input."""
        name = fresh_name("weight" if isinstance(tensor, torch.nn.Parameter) else "x", self._taken)
        return name, self._recorder.record(tensor, name)

    def _argument(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if leaf not in self._refs:
            self._watch(leaf)
            name, value = self._record(leaf)
            is_weight = isinstance(leaf, torch.nn.Parameter)
            self._refs[leaf] = Ref(name)
            node = Node(name, "placeholder", facts=Facts(parameter=is_weight))
            self._emit(Read(node, value))
        return self._refs[leaf]


def _attribute_name(accessor: Any) -> str:
    descriptor = accessor.__self__
    return getattr(getattr(descriptor, "fget", descriptor), "__name__", "")


def traced_case(report: Report, settings: Settings) -> Case | None:
    nodes = [message.node for message in report.all(Calling)]
    endings = {message.name: message.how for message in report.all(Ended)}
    # The program handled the exceptions and went on, unless it ended on the last one.
    if nodes and report.ending == "error" and endings.get(nodes[-1].name) == "raised":
        del endings[nodes[-1].name]
    calls = [node for node in nodes if endings.get(node.name) not in ("raised", "python")]
    if not calls:
        return None
    used = {name for node in calls for name in node.operands}
    inputs = [(read.node, read.value) for read in report.all(Read) if read.node.name in used]
    ends = [Ref(node.name) for node in calls if node.name not in used and node.name not in endings]
    graph = Graph((*(node for node, _ in inputs), *calls), tuple(ends))
    return Case(graph, {node.name: value for node, value in inputs}, settings)
