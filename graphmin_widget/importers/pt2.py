"""A `.pt2` archive from `torch.export.save`, read as data.

Torch's own loader unpickles, evaluates size expressions, imports what a tree's structure names,
executes the graph's text and loads compiled libraries. It is not used.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.case.values import DynamicInt, TensorValue, tensor_values
from graphmin_widget.errors import GraphminError
from graphmin_widget.importers.pt2_archive import LARGEST_UNPACKED, Archive
from graphmin_widget.importers.pt2_graph import Json, graph_from, name_of, size_from
from graphmin_widget.importers.reading import Reading, Step
from graphmin_widget.importers.syntax import listed
from graphmin_widget.importers.tensors import fill_for
from graphmin_widget.storage import allowlist

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RuntimeError),
)
# Numbers, symbols such as s0, signs, and sympy's classes and keywords.
_ARITHMETIC = re.compile(
    r"(?:[-+*/%()<>=!&|~, ]|[\d.]++(?:e[-+]?\d+)?(?![A-Za-z_])|[a-z]{1,3}\d+\b|'[a-z]{1,3}\d+'"
    r"|'[-+\d.e]+'|[A-Z]\w*+|[a-z_]++=|(?:floor|ceiling|sqrt|true|false|oo|int_oo)\b)*+",
    re.ASCII,
)
_STATE = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
    "custom_obj": "custom_obj_name",
}


def read(path: Path, trust: bool) -> Reading:
    try:
        with zipfile.ZipFile(path) as packed:
            archive = Archive(packed, trust)
            case, notes = _case(archive, trust)
    except GraphminError as error:
        raise GraphminError(f"Cannot open {path}: {error}") from None
    except _DAMAGE as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else repr(error)
        raise GraphminError(
            f"Cannot read {path} as a .pt2 archive: {cause}. Save it again with torch.export.save."
        ) from None
    if len(archive.models) > 1:
        notes.append(f"The archive holds several programs. This is {archive.models[0]!r}.")
    return Reading((Step(path.name, case),), notes=tuple(notes))


def _case(archive: Archive, trust: bool) -> tuple[Case, list[str]]:
    module = archive.program()["graph_module"]
    for text in () if trust else _size_expressions(module):
        if not _ARITHMETIC.fullmatch(text):
            raise GraphminError(
                f"the size expression {text[:80]!r} is code and not arithmetic. If you trust "
                "whoever made the file, open it with trust=True (--trust on the command line)."
            )
    graph = graph_from(module["graph"])
    for node in graph.walk():
        if why := allowlist.objection_to_node(node):
            raise GraphminError(
                f"node {node.name!r} is refused: {why}. If you trust the file, load it with "
                "torch.export.load, and pass the program itself."
            )
    stored, roles = _stored(archive, module, graph)
    recorder = Recorder(None)
    inputs = {
        name: _value(graph[name], stored, roles.get(name, "plain"), module["graph"], recorder)
        for name in graph.placeholders
    }
    facts = {name: replace(graph[name].facts, parameter=True) for name in roles}
    devices = (value.spec.device for value in tensor_values(list(inputs.values())))
    settings = Settings(device=next((name for name in devices if name != "cpu"), "cpu"))
    made = [name for name in inputs if name not in stored]
    note = f"The archive holds no values for {listed(made)}, so they were made up."
    return Case(graph.with_facts(facts), inputs, settings), [note] if made else []


def _size_expressions(tree: Any) -> Iterator[str]:
    stack = [tree]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            yield from [item["expr_str"]] if isinstance(item.get("expr_str"), str) else ()
            stack += item.values()
        elif isinstance(item, list):
            stack += item


def _stored(archive: Archive, module: Json, graph: Graph) -> tuple[dict[str, Any], dict[str, str]]:
    """The values that the archive holds, and the roles of the model's own, by placeholder."""
    state, stored, roles, given = archive.state(), {}, {}, []
    for argument, spec in zip(
        module["graph"]["inputs"], module["signature"]["input_specs"], strict=True
    ):
        name, ((kind, details),) = name_of(argument), spec.items()
        if name and kind in _STATE:
            roles[name] = "parameter" if kind == "parameter" else "buffer"
            if (key := details[_STATE[kind]]) in state:
                stored[name] = state[key]
        elif kind != "token":
            given.append(name)
    examples = tree_leaves(archive.example_inputs() or ())
    if len(examples) == len(given):
        pairs = zip(given, examples, strict=True)
        stored |= {name: value for name, value in pairs if name and _fits(value, graph[name])}
    return stored, roles


def _fits(value: Any, node: Node) -> bool:
    spec = node.facts.spec
    if not isinstance(spec, TensorSpec):
        return not isinstance(value, torch.Tensor)
    if not isinstance(value, torch.Tensor):
        return False
    if value.dtype != spec.dtype or value.ndim != len(spec.shape):
        return False
    static = (dim for dim in range(value.ndim) if dim not in node.facts.dynamic_dims)
    return all(value.shape[dim] == spec.shape[dim] for dim in static)


def _value(node: Node, stored: dict[str, Any], role: Any, graph: Json, recorder: Recorder) -> Any:
    name, spec = node.name, node.facts.spec
    if name in graph["sym_int_values"]:
        return DynamicInt(int(stored.get(name, size_from(graph["sym_int_values"][name], 2))))
    value = recorder.record(stored[name], name) if name in stored else _made_up(name, spec)
    if not (isinstance(value, TensorValue) and isinstance(spec, TensorSpec)):
        return value
    placed = replace(value.spec, device=spec.device, requires_grad=spec.requires_grad)
    return replace(value, spec=placed, role=role, dynamic_dims=node.facts.dynamic_dims)


def _made_up(name: str, spec: Any) -> TensorValue:
    value = TensorValue(spec, name, fill_for(spec.dtype))
    if value.storage_numel * spec.dtype.itemsize > LARGEST_UNPACKED:
        limit = f"{LARGEST_UNPACKED // 2**30} GiB"
        raise GraphminError(f"{name} is {spec}, over the limit of {limit}. Export smaller inputs.")
    return value
