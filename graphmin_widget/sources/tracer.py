"""Records torch calls as eager mode makes them, for failures that Dynamo gives no graph for."""

import operator
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from graphmin_widget.case.case import Case
from graphmin_widget.case.from_fx import users_line
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Mode, Node, Ref, fresh_name
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.checks.report import Emit, Report


class Tracer(TorchFunctionMode):
    """Emits each node before it runs, so that the one that crashes is not lost."""

    def __init__(self, folder: Path | None, emit: Emit, watch: Callable[[Any], None]) -> None:
        super().__init__()
        self._recorder, self._emit, self._watch = Recorder(folder), emit, watch
        self._refs = torch.utils.weak.WeakIdKeyDictionary()
        self._taken = {"torch", "input", "getattr"}
        self._grad = torch.is_grad_enabled()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        node = self._node(function, args, kwargs)
        self._emit("node", node)
        result = function(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            self._refs[result] = Ref(node.name)
        elif leaves(result, torch.Tensor):
            for index, member in enumerate(result):
                if isinstance(member, torch.Tensor):
                    name = fresh_name("getitem", self._taken)
                    self._refs[member] = Ref(name)
                    picks = Function.of(operator.getitem), (Ref(node.name), index)
                    self._emit("node", Node(name, "call_function", *picks, facts=node.facts))
        elif node.operator != "setitem":
            self._emit("not a node", node.name)  # Python has the answer, and goes on with it
        return result

    def _node(self, function: Any, args: Any, kwargs: Any) -> Node:
        args, kwargs = map_leaves(self._argument, (tuple(args), kwargs))
        name, op = getattr(function, "__name__", "call"), "call_function"
        target: Any = Function.of(function)
        if name == "__get__":
            target, args = Function.of(getattr), (*args, getattr(function.__self__, "__name__", ""))
        elif name in ("__getitem__", "__setitem__"):
            target = Function.of(getattr(operator, name))
        elif getattr(torch.Tensor, name, None) is function or target.path.startswith(
            "torch.Tensor."
        ):
            op, target = "call_method", name
        grad = torch.is_grad_enabled()
        stack = [frame for frame in traceback.extract_stack(limit=12) if frame.filename != __file__]
        return Node(
            fresh_name(
                f"{getattr(target, 'label', name).strip('_').replace('.', '_')}_0", self._taken
            ),
            op,  # type: ignore[arg-type]
            target,
            args,
            kwargs,
            modes=(Mode("grad", (grad,)),) * (grad != self._grad),
            facts=Facts(source=users_line("".join(traceback.format_list(stack)))),
        )

    def _argument(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if leaf not in self._refs:
            is_weight = isinstance(leaf, torch.nn.Parameter)
            name = fresh_name("weight" if is_weight else "x", self._taken)
            self._watch(leaf)
            self._refs[leaf] = Ref(name)
            node = Node(name, "placeholder", facts=Facts(parameter=is_weight))
            self._emit("input", (node, self._recorder.record(leaf, name)))
        return self._refs[leaf]


def traced_case(report: Report, settings: Settings) -> Case | None:
    dropped = set(report.all("not a node"))
    calls = [node for node in report.all("node") if node.name not in dropped]
    if not calls:
        return None
    used = {name for node in calls for name in node.operands}
    inputs = [(node, value) for node, value in report.all("input") if node.name in used]
    ends = [Ref(n.name) for n in calls if n.name not in used and n.operator != "setitem"]
    graph = Graph((*(node for node, _ in inputs), *calls), tuple(ends))
    return Case(graph, {node.name: value for node, value in inputs}, settings)
