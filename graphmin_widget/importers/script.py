"""Reads one of PyTorch's scripts as a case, by parsing it and never running it."""

import ast
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import function_source
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import tensor_values
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import shortened
from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import kinds, limits, pasted, script_notes
from graphmin_widget.importers.binding import bound
from graphmin_widget.importers.inputs import Inputs
from graphmin_widget.importers.launch import Launch
from graphmin_widget.importers.modules import Modules, classes_in, forward_of
from graphmin_widget.importers.script_config import ScriptConfig
from graphmin_widget.importers.storages import Storages, storage_folders
from graphmin_widget.importers.syntax import Names, Unreadable
from graphmin_widget.importers.tensors import SYMBOL, full_name, size_in
from graphmin_widget.storage.allowlist import objections
from graphmin_widget.system.gc_pause import collector_paused

_LONGEST_CAUSE = 1000


@dataclass(frozen=True)
class Script:
    case: Case
    check: Check
    notes: tuple[str, ...]


@collector_paused()
def read_script(path: Path, text: str, storages: Storages) -> Script:
    try:
        return _script(path, pasted.parse(text), storages)
    except Unreadable as error:
        cause = shortened(str(error), _LONGEST_CAUSE)  # it may quote a name of any length
        raise GraphminError(f"Cannot read {path}, line {error.line}: {cause}") from None


def _script(path: Path, source: pasted.Source, storages: Storages) -> Script:
    names, definition = Names(), _main_class(source)
    config = ScriptConfig(names)
    launch, rest = Launch(names, config), []
    for statement in _statements(source.tree.body):
        if not (_read_name(statement, names) or config.read(statement)):
            rest.append(statement)
    for statement in source.tree.body:
        if not isinstance(statement, ast.ClassDef) and not _is_load_args(statement):
            launch.read(statement)

    inputs = Inputs(names, storages, storage_folders(path, launch.save_dir))
    forward = forward_of(definition)
    loaders = [s for s in rest if isinstance(s, ast.FunctionDef) and _is_load_args(s)]
    if loaders:
        inputs.read_load_args(loaders[-1])
    elif not inputs.read_top_level(rest):
        inputs.read_annotations(forward.args.args[1:])

    grad = launch.after_dynamo and not launch.no_grad
    modules = Modules(source, names, launch.device, launch.training, _spare_subgraphs(path, source))
    graph = modules.graph(definition, grad)
    if len(inputs.values) != len(graph.placeholders):
        cause = (
            f"`forward` takes {len(graph.placeholders)} inputs, and the script gives "
            f"{len(inputs.values)}. It may be cut off."
        )
        raise Unreadable(forward, cause)
    case = bound(graph, inputs.values)
    case = replace(case, settings=_settings(case, launch, grad))
    _vet(case, forward)
    notes = (
        *source.notes,
        *script_notes.about_case(case, inputs, modules),
        *script_notes.about_additions(rest, names),
        *launch.notes,
        *config.notes(),
    )
    return Script(case, launch.check, notes)


def _main_class(source: pasted.Source) -> ast.ClassDef:
    classes = classes_in(source.tree)
    if not classes:
        cause = "the file ends without a graph's class at its top level."
        raise Unreadable(len(source.lines), cause)
    return classes.get("Repro") or list(classes.values())[-1]


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Includes the statements under `if __name__ == "__main__"` and in `with` blocks."""
    for statement in body:
        is_block = isinstance(statement, ast.If | ast.With | ast.Try)
        yield from _statements(getattr(statement, "body", [])) if is_block else [statement]


def _is_load_args(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef) and statement.name == "load_args"


def _read_name(statement: ast.stmt, names: Names) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom():
            names.learn(statement)
        case ast.Assign(targets, size) if all(SYMBOL.fullmatch(names.path(t)) for t in targets):
            names.symbols |= dict.fromkeys(map(names.path, targets), size_in(size, names))
        case ast.Assign([ast.Name(name)], value) if names.path(value).startswith("torch."):
            names.imports[name] = names.path(value)
        case _:
            return False
    return True


def _spare_subgraphs(path: Path, source: pasted.Source) -> dict[str, Graph]:
    if path.name == kinds.RUNNABLE and any("graph_" in line for line in source.lines):
        with contextlib.suppress(GraphminError, Unreadable):
            readable = pasted.parse(kinds.text_of(path.with_name(kinds.READABLE)))
            modules, inner = Modules(readable, Names()), classes_in(_main_class(readable))
            return {name: modules.graph(definition, False) for name, definition in inner.items()}
    return {}


def _settings(case: Case, launch: Launch, grad: bool) -> Settings:
    tensors = tensor_values(case.values)
    named = leaves([(node.args, node.kwargs) for node in case.graph.walk()], torch.device)
    devices = Counter([*(value.spec.device for value in tensors), *map(full_name, named)])
    device = next((name for name, _ in devices.most_common() if name not in ("cpu", "meta")), "cpu")
    state = launch.config.state | ({} if grad else {"no_grad": True})
    if launch.autocast and (kind := device.partition(":")[0]) in ("cpu", "cuda", "mps", "xpu"):
        usual = torch.bfloat16 if kind == "cpu" else torch.float16
        state[f"autocast_{kind}"] = launch.autocast_dtype or usual
    has_gradients = grad and any(value.spec.requires_grad for value in tensors)
    # A checkpoint of a symbolic graph has plain numbers for sizes.
    is_symbolic = launch.symbolic and not any(value.dynamic_dims for value in tensors)
    keywords: dict[str, Any] = {"dynamic": True} if is_symbolic else {}
    return Settings(
        launch.backend,
        backward=has_gradients and not launch.config.forward_only,
        device=device,
        config=launch.config.entries,
        state=state,
        **keywords | launch.keywords,
    )


def _vet(case: Case, forward: ast.FunctionDef) -> None:
    """Checks for problems that involve more than one line."""
    sizes = {
        v.storage_key: v.storage_numel * v.spec.dtype.itemsize for v in tensor_values(case.values)
    }
    if sum(sizes.values()) > limits.MOST_TENSOR_BYTES:
        limit = limits.MOST_TENSOR_BYTES >> 30
        raise Unreadable(forward, f"the tensors together are over the limit of {limit} GiB.")
    if found := objections(case):
        raise Unreadable(forward, f"{found[0]}.")
    try:
        function_source(case.graph)
    except (IndexError, TypeError, ValueError):
        cause = "a call in the graph has the wrong number of arguments."
        raise Unreadable(forward, cause) from None
