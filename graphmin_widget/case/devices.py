"""The devices of this machine, and moving a case between them."""

from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.digest import digest
from graphmin_widget.case.graph import Graph, Mode, Node
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import ObjectValue, TensorValue
from graphmin_widget.errors import GraphminError


def present() -> list[str]:
    """Counts accelerators without starting one."""
    accelerator = torch.accelerator.current_accelerator()
    count = torch.accelerator.device_count() if accelerator else 0
    return ["cpu", *(f"{accelerator and accelerator.type}:{index}" for index in range(count))]


def full_name(device: str | torch.device) -> str | None:
    """None if it is not present."""
    name = str(device).removesuffix(":0")
    return next((known for known in (*present(), "meta") if name == known.removesuffix(":0")), None)


def checked(device: str | torch.device) -> str:
    """The full name of `device`, which must be present."""
    if name := full_name(device):
        return name
    raise GraphminError(
        f"There is no device {str(device)!r} here. To move the graph, set device to one of: "
        f"{', '.join(present())}."
    )


def moved(case: Case, device: str) -> Case:
    """`case` with what was on its own device, inside the graph too, on `device`."""
    old, new = torch.device(case.settings.device), torch.device(device)

    def move(leaf: Any) -> Any:
        if isinstance(leaf, TensorValue):
            return leaf.on(device) if torch.device(leaf.spec.device).type == old.type else leaf
        if isinstance(leaf, ObjectValue):
            return leaf.with_tensors([move(value) for value in leaf.tensors])
        if isinstance(leaf, torch.device) and leaf.type == old.type:
            return new
        is_name = isinstance(leaf, str) and leaf in (old.type, str(old))
        return device if is_name else leaf

    def move_node(node: Node) -> Node:
        args, kwargs = map_leaves(move, (node.args, node.kwargs))
        if _makes_a_tensor_on_the_cpu(node) and old.type == "cpu":
            kwargs["device"] = new
        attribute = move_graph(node.subgraph) if node.subgraph else map_leaves(move, node.attribute)
        modes = tuple(
            Mode(mode.kind, (new.type, *mode.args[1:])) if mode.args[0] == old.type else mode
            for mode in node.modes
        )
        return replace(node, args=args, kwargs=kwargs, attribute=attribute, modes=modes)

    def move_graph(graph: Graph) -> Graph:
        return Graph(tuple(map(move_node, graph.nodes)), graph.returns)

    if old == new:
        return case
    renamed = {f"autocast_{old.type}": f"autocast_{new.type}"}
    state = {renamed.get(name, name): value for name, value in case.settings.state.items()}
    settings = replace(case.settings, device=device, state=state)
    inputs = map_leaves(move, case.inputs)
    return Case(move_graph(case.graph), inputs, settings, digest(case.revision, device))


def _makes_a_tensor_on_the_cpu(node: Node) -> bool:
    from torch.utils._device import _device_constructors

    if not node.path or node.kwargs.get("device") is not None:
        return False
    factories = {function.__name__ for function in _device_constructors()}
    return node.family in factories


def label(device: str) -> str:
    """With the card's name, where asking for it would not start a context in this process."""
    if device.startswith("cuda") and torch.cuda.is_initialized():
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return device
