"""Decides what an untrusted file may run. Each check returns an objection, or None.

A graph may call tensor operators only, and config may not name a program, a path or a callable.
"""

import enum
import re
import typing
from collections.abc import Iterator
from typing import Any

import torch

from graphmin_widget._torch import config, name_tables
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Node, Ref
from graphmin_widget.case.literals import is_plain_name
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.values import DynamicInt, ObjectValue, Pending, TensorValue
from graphmin_widget.runtime.global_state import SWITCHES
from graphmin_widget.storage.tensor_operators import (
    ATTRIBUTES,
    is_tensor_function,
    is_tensor_method,
)

_DATA = (*CONSTANT_TYPES, Ref, TensorValue, DynamicInt, Pending, torch.qscheme, torch.Generator)
_DOTTED = re.compile(r"(?!__)\w+(\.(?!__)\w+)*", re.ASCII)
_WORDS = re.compile(r"(\w[\w.:*-]*(, ?\w[\w.:*-]*)*)?", re.ASCII)  # never a path or a flag
# Inductor pastes the text that these are given into C++ or Triton source, with no escaping.
_PASTED = re.compile(r".*(assert_async|assert_scalar|flex_attention).*")
_ENDS_A_LITERAL = re.compile(r'["\\\n\r]')
# The settings that hold text, apart from those for which torch lists the choices.
_TEXT_SETTINGS = re.compile(
    r".*(_backends?|_fusion_options|_search_space|_layout_constraint|_estimator|_solver|_format"
    r"|_mode|_policy|_ops|_sources|_TESTING_ONLY|descriptive_names|numeric_check|_overlap_passes"
    r"|_communication_passes|disabled_passes|memory_pool|mixed_mm_choice|backward_pass_autocast"
    r"|numpy_default_\w+|cpp\.gemm_\w+|contract_flag|_mark_as|prefer_device_type|cache_key_tag"
    r"|autoheuristic_(use|collect)|layout_opt_default|_name_regex|_desc_regex|job_id)"
)
_NAMES_SOMETHING = re.compile(r".*(cxx|dir|path|file|home|root|pass|_fn|libs?)(_name)?")


def objections(case: Case) -> list[str]:
    """Lists everything in the case that an untrusted file may not use."""
    nodes = case.graph.walk()
    graphs = [case.graph, *(node.subgraph for node in nodes if node.subgraph)]
    found = [
        *(f"node {n.name!r}: {why}" for n in nodes if (why := objection_to_node(n))),
        *(_objection_to_value(graph.returns) for graph in graphs),
        *map(_objection_to_value, case.inputs.values()),
        *_objections_to_settings(case.settings),
    ]
    chosen = case.settings.config | case.settings.options
    if any(re.search("cpp.wrapper", str(key)) and value for key, value in chosen.items()):
        texts = [[(n.args, n.kwargs) for n in nodes], case.values]
        found.append(_objection_to_pasting(texts, _ENDS_A_LITERAL.search))
    return list(dict.fromkeys(filter(None, found)))


def objection_to_node(node: Node) -> str | None:
    """Checks one node, but not the nodes of its subgraph."""
    for name in (node.name, *node.kwargs):
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            return f"{name!r} is not a plain name"
    for kind, args in node.modes:
        if kind not in ("grad", "autocast", "inference") or _objection_to_value(args):
            return f"{kind!r} with {args!r} is not a grad, autocast or inference block"
    held = None if node.subgraph else node.attribute
    return _objection_to_target(node) or _objection_to_value((node.args, node.kwargs, held))


def objection_to_function(path: str) -> str | None:
    return None if is_tensor_function(path) else f"{path} is not a tensor operator"


def is_setting(path: str) -> bool:
    return path.startswith(tuple(f"{module}." for module in config.MODULES))


def objection_to_setting(path: str, value: Any) -> str | None:
    """Checks a setting such as `torch._inductor.config.freezing`, even one this torch lacks."""
    if not (_DOTTED.fullmatch(path) and is_setting(path)):
        return f"{path} is not a setting of the compiler"
    parts = list(_parts(value))
    if not all(isinstance(part, CONSTANT_TYPES) for part in parts):
        return f"{path} is set to a callable or an object"
    texts = [part for part in parts if isinstance(part, str | bytes) and part]
    if not texts:
        return None
    module, key = config.split(path)
    entry = name_tables.declared_setting(module, key)
    if entry is None:
        takes_text = not _NAMES_SOMETHING.fullmatch(key)
    else:
        default, value_type = entry
        if value == default:
            return None
        has_choices = typing.get_origin(value_type) is typing.Literal
        is_choice = has_choices and value in typing.get_args(value_type)
        takes_text = is_choice or bool(_TEXT_SETTINGS.fullmatch(key))
    if takes_text and all(map(_is_words, texts)):
        return None
    return f"{path} is set to {value!r}, which could name a program, a path or a callable"


def objection_to_backend(name: Any) -> str | None:
    """A plain name can only choose among the backends that are installed here."""
    if name is None or (isinstance(name, str) and is_plain_name(name) and "minifier" not in name):
        return None
    return f"{getattr(name, '__name__', name)!r} is not the name of a compiler backend"


def _objections_to_settings(settings: Settings) -> Iterator[str | None]:
    yield objection_to_backend(settings.backend)
    for path, value in settings.config.items():
        yield objection_to_setting(path, value)
    for key, value in settings.options.items():
        yield objection_to_setting(f"torch._inductor.config.{key}".replace("-", "_"), value)
    yield from (f"{name!r} is not a switch" for name in settings.state if name not in SWITCHES)
    flags = {name: getattr(settings, name) for name in ("mode", "dynamic", "fullgraph", "device")}
    for name, value in (settings.state | flags).items():
        if not (isinstance(value, int | torch.dtype | None) or _is_words(value)):
            yield f"{name} cannot be {value!r}"


def _objection_to_target(node: Node) -> str | None:
    target = node.target
    if node.op == "placeholder":
        return None
    if node.op == "statement":
        return "it holds Python source, which can do anything"
    if node.op in ("get_attr", "call_module"):
        is_plain = isinstance(target, str) and _DOTTED.fullmatch(target)
        return None if is_plain else f"{target!r} is not a plain name"
    if node.op == "call_method":
        is_method = isinstance(target, str) and is_tensor_method(target)
        return None if is_method else f"{target!r} is not a tensor method"
    if node.op != "call_function" or not isinstance(target, Function) or target.foreign:
        return f"{node.path or target} is not a tensor operator"
    if node.path == "builtins.getattr":
        name = node.args[1] if len(node.args) > 1 else None
        is_known = isinstance(name, str) and name in ATTRIBUTES
        return None if is_known else f"{name!r} is not a plain attribute of a tensor"
    return objection_to_function(node.path) or _objection_to_text_for(node)


def _objection_to_text_for(node: Node) -> str | None:
    if not _PASTED.fullmatch(node.path):
        return None
    if "flex_attention" in node.path:
        arguments = [*node.args, *node.kwargs.values()]
        options = [argument for argument in arguments if isinstance(argument, dict)]
        return _objection_to_pasting(options, lambda text: not _is_words(text), literal=True)
    message = node.args[1:2], node.kwargs.get("assert_msg")
    return _objection_to_pasting(message, _ENDS_A_LITERAL.search, literal=True)


def _objection_to_pasting(value: Any, is_unsafe: Any, literal: bool = False) -> str | None:
    for part in _parts(value):
        if (isinstance(part, str) and is_unsafe(part)) or (literal and isinstance(part, Ref)):
            return f"the compiler would paste {part!r} into the code that it generates"
    return None


def _objection_to_value(value: Any) -> str | None:
    for part in _parts(value):
        if isinstance(part, _DATA) or (isinstance(part, enum.Enum) and _is_from(part, "torch.")):
            continue
        if not callable(part) and not isinstance(part, Function):
            return f"a {type(part).__name__} is not a tensor or a constant"
        function = part if isinstance(part, Function) else Function.of(part)
        # Their arguments are checked only when a node calls them directly.
        is_guarded = function.path == "builtins.getattr" or _PASTED.fullmatch(function.path)
        if function.foreign or is_guarded or not is_tensor_function(function.path):
            return f"{function.path} is not a tensor operator that can be passed on"
    return None


def _parts(value: Any) -> Iterator[Any]:
    """Yields the leaves and keys of containers, and the attributes of torch.nn layers."""
    stack, seen = [value], set()
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += [*item, *item.values()]
        elif isinstance(item, tuple | list | set | frozenset):
            stack += item
        elif isinstance(item, slice):
            stack += item.start, item.stop, item.step
        elif isinstance(item, ObjectValue):
            stack.append(item.skeleton)
        elif isinstance(item, torch.nn.Module) and _is_from(item, "torch.nn.modules."):
            if id(item) not in seen:
                seen.add(id(item))
                stack += vars(item).values()
        else:
            yield item


def _is_from(value: Any, package: str) -> bool:
    return type(value).__module__.startswith(package)


def _is_words(value: Any) -> bool:
    return isinstance(value, str) and bool(_WORDS.fullmatch(value))
