"""`torch.jit.script`."""

from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.operators import without_idle_assignment
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import FunctionSource, function_source
from graphmin_widget.case.values import DynamicInt
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.targets.target import Target


class TorchScript(Target):
    name = "TorchScript"
    takes_modules = False
    calls = 4  # the profiling executor specialises and fuses a function only after some calls

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == "torchscript"

    def source(self, case: Case) -> FunctionSource:
        types = {name: _type_of(value) for name, value in case.inputs.items()}
        nodes = (_scriptable(_without_overload(node), case.graph) for node in case.graph.nodes)
        graph = Graph(tuple(nodes), case.graph.returns)
        return function_source(graph, {n: t for n, t in types.items() if t != "torch.Tensor"})

    def expression(self, printer: Printer) -> str:
        return "torch.jit.script(fn)"

    def with_evidence(self, failure: Failure) -> Failure:
        graph = torch.jit.last_executed_optimized_graph()
        return replace(failure, optimized_graph=str(graph) if graph else None)


def _without_overload(node: Node) -> Node:
    parts = node.path.split(".")
    is_overload = parts[:2] == ["torch", "ops"] and len(parts) == 5
    return replace(node, target=Function(".".join(parts[:4]))) if is_overload else node


def _scriptable(node: Node, graph: Graph) -> Node:
    """TorchScript has no `//=` or `@=`, and refuses `%=` and its like on a number and a tensor."""
    node = without_idle_assignment(node, graph)
    if node.path == "operator.ifloordiv":
        return replace(node, op="call_method", target="floor_divide_")
    return node


def _type_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"list[{_type_of(value[0]) if value else 'int'}]"
    if isinstance(value, DynamicInt):
        return "int"
    return type(value).__name__ if isinstance(value, int | float | str) else "torch.Tensor"
