"""The backends that are registered with Dynamo, and the modes and options of Inductor."""

import sys
from collections.abc import Callable
from typing import Any


def registered_function(name: str) -> Callable[..., Any] | None:
    """The backend that is registered as `name`. This does not import Dynamo."""
    registry = sys.modules.get("torch._dynamo.backends.registry")
    return registry._COMPILER_FNS.get(name) if registry else None


def forget_those_of_main() -> None:
    """A script that registers a backend can then be run again, which torch would refuse."""
    registry = sys.modules.get("torch._dynamo.backends.registry")
    functions = registry._COMPILER_FNS if registry else {}
    for name in [n for n, f in functions.items() if getattr(f, "__module__", "") == "__main__"]:
        del functions[name]


def inductor_modes() -> list[str]:
    """The values that `torch.compile` accepts for `mode`."""
    from torch._inductor import list_mode_options

    return list(list_mode_options())


def inductor_options() -> list[str]:
    """The keys that `torch.compile` accepts in `options`."""
    from torch._inductor import config

    return list(config.get_config_copy())
