"""Converts an exported graph's JSON to a `Graph`, without looking up or evaluating names."""

from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch import export_archive
from graphmin_widget.case.from_fx import users_line
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Node, Ref, fresh_name
from graphmin_widget.case.specs import TensorSpec, contiguous_stride

Json = dict[str, Any]
_POSITIONAL = 1
_SIZE_WITHOUT_HINT = 2  # the smallest that a compiler does not specialise on
_TABLES = ("tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values")
_WRAPPERS = ("as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor")
_MEMBERS = {
    "as_tensors": "as_tensor",
    "as_nested_tensors": "as_tensors",
    "as_floats": "as_float",
    "as_float_lists": "as_floats",
    **{f"{kind}s": kind for kind in _WRAPPERS},
}
_AS_THEY_ARE = (
    "as_int",
    "as_ints",
    "as_int_lists",
    "as_bool",
    "as_bools",
    "as_string",
    "as_strings",
)


def graph_from(graph: Json) -> Graph:
    """Weights are among its placeholders. Inputs that are constants are left out."""
    return _Builder(graph).build()


def spec_from(meta: Json) -> TensorSpec:
    """Symbolic sizes have the values that they had at export."""
    shape = tuple(size_from(size, _SIZE_WITHOUT_HINT) for size in meta["sizes"])
    stride = tuple(size_from(step, -1) for step in meta["strides"])
    if len(stride) != len(shape) or -1 in stride:
        stride = contiguous_stride(shape)
    if min((*shape, *stride), default=0) < 0:
        raise ValueError(f"a tensor has the sizes {shape} and the strides {stride}")
    dtype, device = export_archive.enum_value("DTYPE", meta["dtype"]), str(_device(meta["device"]))
    return TensorSpec(dtype, shape, stride, device, bool(meta["requires_grad"]))


def size_from(size: Json, default: int) -> int:
    known = size["as_expr"].get("hint") if "as_expr" in size else size
    return int(known["as_int"]) if known else default


def name_of(argument: Json) -> str | None:
    """None for a constant."""
    ((kind, content),) = argument.items()
    if kind in _WRAPPERS:
        return name_of(content)
    if kind in ("as_tensor", "as_custom_obj"):
        return content["name"]
    return content if kind == "as_name" else None


class _Builder:
    def __init__(self, graph: Json) -> None:
        self._graph = graph
        self._nodes: dict[str, Node] = {}
        self._taken = {name for table in _TABLES for name in graph.get(table, ())}
        self._members: dict[str, tuple[str, tuple[int, ...], Facts]] = {}

    def build(self, is_subgraph: bool = False) -> Graph:
        for name in map(name_of, self._graph["inputs"]):
            if name or is_subgraph:
                self._add(Node(name or fresh_name("unused", self._taken), "placeholder"))
        for node in self._graph["nodes"]:
            self._call(node)
        returns = tuple(map(self._argument, self._graph["outputs"]))
        is_single = self._graph.get("is_single_tensor_return")
        return Graph(tuple(self._nodes.values()), returns[0] if is_single else returns)

    def _add(self, node: Node) -> Ref:
        if node.name in self._nodes:
            raise ValueError(f"two nodes are named {node.name!r}")
        if meta := self._graph["tensor_values"].get(node.name):
            dims = tuple(dim for dim, size in enumerate(meta["sizes"]) if "as_expr" in size)
            node = replace(node, facts=replace(node.facts, spec=spec_from(meta), dynamic_dims=dims))
        self._nodes[node.name] = node
        self._taken.add(node.name)
        return Ref(node.name)

    def _call(self, node: Json) -> None:
        function, outputs, facts = _function(node["target"]), node["outputs"], _facts(node)
        args, kwargs = [], {}
        takes_keywords = function.path.startswith("torch.ops.")
        for given in node["inputs"]:
            value = self._argument(given["arg"])
            if takes_keywords and given["name"] and given.get("kind") != _POSITIONAL:
                kwargs[given["name"]] = value
            else:
                args.append(value)
        is_single = len(outputs) == 1 and node.get("is_hop_single_tensor_return") is not False
        own_name = is_single and name_of(outputs[0])
        stem = node.get("name") or function.label.replace(".", "_")
        name = own_name or fresh_name(stem, self._taken)
        self._add(Node(name, "call_function", function, tuple(args), kwargs, facts=facts))
        for index, output in enumerate([] if own_name else outputs):
            self._note_members(output, name, () if is_single else (index,), facts)

    def _note_members(self, output: Json, holder: str, at: tuple[int, ...], facts: Facts) -> None:
        """The file names the members of a result, and leaves out the calls that pick them."""
        ((kind, content),) = output.items()
        if kind in _MEMBERS:
            for index, member in enumerate(content):
                self._note_members({_MEMBERS[kind]: member}, holder, (*at, index), facts)
        elif name := name_of(output):
            self._members[name] = holder, at, facts

    def _ref(self, name: str) -> Ref:
        if name not in self._nodes:
            if name not in self._members:
                raise ValueError(f"{name!r} is used before it is made")
            holder, (*outer, last), facts = self._members[name]
            getitem, source = Function("operator.getitem"), Ref(holder)
            for index in outer:
                part = fresh_name(f"{holder}_{index}", self._taken)
                source = self._add(
                    Node(part, "call_function", getitem, (source, index), facts=facts)
                )
            self._add(Node(name, "call_function", getitem, (source, last), facts=facts))
        return Ref(name)

    def _argument(self, argument: Json) -> Any:
        ((kind, content),) = argument.items()
        if name := name_of(argument):
            return self._ref(name)
        if kind in _WRAPPERS:
            return self._argument(content)
        if kind in _MEMBERS:
            return [self._argument({_MEMBERS[kind]: member}) for member in content]
        if kind == "as_string_to_argument":
            return {key: self._argument(member) for key, member in content.items()}
        if kind == "as_graph":
            name = fresh_name(content["name"], self._taken)
            subgraph = _Builder(content["graph"]).build(is_subgraph=True)
            return self._add(Node(name, "get_attr", name, attribute=subgraph))
        return _constant(kind, content)


def _constant(kind: str, content: Any) -> Any:
    match kind:
        case "as_none":
            return None
        case "as_float":
            return float(content)  # infinities and NaN are saved as text
        case "as_complex":
            return complex(float(content["real"]), float(content["imag"]))
        case "as_device":
            return _device(content)
        case "as_operator":
            return _function(content)
        case "as_scalar_type":
            return export_archive.enum_value("DTYPE", content)
        case "as_layout" | "as_memory_format":
            return export_archive.enum_value(kind.removeprefix("as_").upper(), content)
    if kind not in _AS_THEY_ARE:
        raise ValueError(f"arguments of the kind {kind!r} are not known")
    return content


def _function(target: str) -> Function:
    return Function(target[1:] if target.startswith("_operator.") else target)


def _device(device: Json) -> torch.device:
    kind, index = device["type"], device.get("index")
    return torch.device(kind) if index is None else torch.device(kind, index)


def _facts(node: Json) -> Facts:
    metadata = node.get("metadata") or {}
    # Each entry of the stack is "key,path,type".
    innermost = metadata.get("nn_module_stack", "").rpartition(";")[2].split(",")
    module = innermost[1] if len(innermost) > 2 else ""
    return Facts(module=module, source=users_line(metadata.get("stack_trace", "")))
