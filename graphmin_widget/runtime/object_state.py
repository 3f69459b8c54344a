"""Takes a snapshot of what can be compared in an object, with an expression for each part."""

from typing import Any

import torch

from graphmin_widget._torch import compiled, layer_state
from graphmin_widget.case.literals import is_plain_name
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.runtime.user_source import is_library

_DEEPEST, _MOST_PARTS, _SAMPLE = 8, 2000, 256
_PLAIN = (bool, int, float, str, bytes, type(None))
# The text around the expression for the whole object: ("list(", ".keys)").
Place = tuple[str, str]


def snapshot(value: Any, is_whole: bool = False) -> dict[Place, Any]:
    """Unless `is_whole`, only a sample of each large tensor is kept."""
    found: dict[Place, Any] = {}
    waiting, seen = [(value, "", 0)], set()
    for item, path, depth in waiting:
        if is_plain_tensor(item) and not item.is_meta:
            kept = item.detach()
            if not is_whole:
                kept = kept.flatten()[:: 1 + item.numel() // _SAMPLE]
            found["", path] = kept.to("cpu", copy=True)
            if item.is_leaf and item.requires_grad:
                waiting.append((item.grad, f"{path}.grad", depth))
        elif type(item) in _PLAIN:
            found["", path] = item
        elif id(item) not in seen and depth < _DEEPEST and len(waiting) < _MOST_PARTS:
            seen.add(id(item))
            found |= _outline(item, path)
            waiting += [(m, path + step, depth + 1) for step, m in _members(item)[:_MOST_PARTS]]
    return found


def expression(place: Place, whole: str) -> str:
    return f"{place[0]}{whole}{place[1]}"


def _outline(item: Any, path: str) -> dict[Place, Any]:
    if isinstance(item, dict) and all(type(key) in _PLAIN for key in dict.keys(item)):
        return {("list(", f"{path})"): repr(list(item))}
    if type(item) is set and all(type(member) in _PLAIN for member in item):
        return {("sorted(map(repr, ", f"{path}))"): repr(sorted(map(repr, item)))}
    return {("len(", f"{path})"): len(item)} if isinstance(item, list | tuple | set) else {}


def _members(item: Any) -> list[tuple[str, Any]]:
    if isinstance(item, dict):
        return [(f"[{key!r}]", member) for key, member in dict.items(item) if type(key) in _PLAIN]
    if isinstance(item, list | tuple | torch.nn.Sequential | torch.nn.ModuleList):
        return [(f"[{index}]", member) for index, member in enumerate(item)]
    if isinstance(item, torch.nn.Module):
        public = {key: held for key, held in vars(item).items() if not key.startswith("_")}
        inner = compiled.unwrap(item)[0]
        return _named(public | layer_state.own_members(item)) if inner is item else _members(inner)
    # A library's objects hold clocks and caches, which differ for no fault of the compiler.
    is_users = not is_library(type(item).__module__) or type(item).__name__ == "SimpleNamespace"
    return _named(getattr(item, "__dict__", {})) if is_users else []


def _named(members: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(f".{key}", held) for key, held in members.items() if is_plain_name(key)]
