"""Reads and sets torch's compiler config by full path: `torch._inductor.config.freezing`."""

import contextlib
import copy
import importlib
import secrets
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

MODULES = (
    "torch._inductor.config",
    "torch._dynamo.config",
    "torch._functorch.config",
    "torch.fx.experimental._config",
    "torch.compiler.config",
)
# These drive PyTorch's own minifier, or are filled in by torch itself.
_NOT_THE_USERS = {"repro_after", "repro_level", "compile_threads", "debug_dir_root"}
# Cached graphs skip patched lowerings and compile-time warnings. The C++ cache stays on.
ALWAYS_COMPILE = {
    "torch._inductor.config.fx_graph_cache": False,
    "torch._inductor.config.fx_graph_remote_cache": False,
    "torch._functorch.config.enable_autograd_cache": False,
    "torch._dynamo.config.automatic_dynamic_local_pgo": False,
    "torch._dynamo.config.suppress_errors": False,
    "torch._dynamo.config.repro_after": None,
}


def caching_afresh() -> dict[str, Any]:
    """Like `ALWAYS_COMPILE`, but a program can reuse its own graphs, as some bugs need."""
    others = {path: value for path, value in ALWAYS_COMPILE.items() if not path.endswith("_cache")}
    return others | {"torch.compiler.config.cache_key_tag": secrets.token_hex(8)}


def changes() -> dict[str, Any]:
    """The entries that differ from their defaults. A module that is not loaded has none."""
    found = {}
    for name in MODULES:
        module = sys.modules.get(name)
        for key, entry in getattr(module, "_config", {}).items():
            if entry.alias or entry.hide or key in _NOT_THE_USERS or module._is_default(key):  # type: ignore[union-attr]
                continue
            value = getattr(module, key)
            if value != entry.default:
                found[f"{name}.{key}"] = copy.copy(value) if _is_container(value) else value
    return found


def is_known(path: str) -> bool:
    name, key = split(path)
    return key in importlib.import_module(name)._config


def is_default(path: str, value: Any) -> bool:
    name, key = split(path)
    entry = importlib.import_module(name)._config[key]
    return not entry.alias and value == entry.default


def lines_to_set(entries: dict[str, Any]) -> list[str]:
    """Python that sets `entries` for all threads. Each thread has its own config."""
    lines = [f"import {name}" for name in sorted({split(path)[0] for path in entries})]
    for path, value in entries.items():
        name, key = split(path)
        lines += [
            f"{path} = {value!r}",
            f"{name}._config[{key!r}].env_value_default = {value!r}  # for other threads",
        ]
    return lines


def split(path: str) -> tuple[str, str]:
    """Splits a full path into its config module and its key."""
    name = next(name for name in MODULES if path.startswith(name + "."))
    return name, path[len(name) + 1 :]


@contextlib.contextmanager
def patched(entries: dict[str, Any]) -> Iterator[None]:
    """Sets `entries` for the block. Keys that this version of torch lacks are skipped."""
    with contextlib.ExitStack() as stack:
        for path, value in entries.items():
            if is_known(path):
                name, key = split(path)
                module = sys.modules[name]
                stack.enter_context(module.patch({key: value}))
                if not module._config[key].alias and getattr(module, key) != value:
                    # A variable such as TORCHINDUCTOR_FX_GRAPH_CACHE overrules the config.
                    stack.enter_context(
                        mock.patch.object(module._config[key], "env_value_force", value)
                    )
        yield


def exactly(entries: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Like `patched`, with every other entry back at its default."""
    defaults = {}
    for path in changes():
        name, key = split(path)
        defaults[path] = copy.deepcopy(sys.modules[name]._config[key].default)
    return patched(defaults | entries)


@contextlib.contextmanager
def restored() -> Iterator[None]:
    """Undoes the changes that the block makes."""
    before = changes()
    try:
        yield
    finally:
        for path in changes().keys() | before.keys():
            name, key = split(path)
            default = copy.deepcopy(sys.modules[name]._config[key].default)
            setattr(sys.modules[name], key, before.get(path, default))


def _is_container(value: Any) -> bool:
    return isinstance(value, list | set | dict)
