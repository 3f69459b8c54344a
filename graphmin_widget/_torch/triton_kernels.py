"""Finds the user's Triton kernels behind Dynamo's table indices, and takes a kernel apart."""

import sys
from collections.abc import Callable
from typing import Any

LAUNCH = "torch.ops.higher_order.triton_kernel_wrapper_mutation"
Decorator = tuple[str, dict[str, Any]]  # its name in `triton`, and its keywords
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


def launched(keywords: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    """The kernel, a grid for each of its configs, and the arguments of a `LAUNCH` node."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    constants = kernel_side_table.get_constant_args(keywords["constant_args_idx"])
    kernel = kernel_side_table.get_kernel(keywords["kernel_idx"])
    return kernel, list(keywords["grid"]), {**keywords["kwargs"], **constants}


def is_kernel(value: Any) -> bool:
    jit = sys.modules.get("triton.runtime.jit")
    return bool(jit) and issubclass(type(value), jit.KernelInterface)  # type: ignore[union-attr]


def taken_apart(kernel: Any) -> tuple[Callable[..., Any], list[Decorator]]:
    """The Python function, and the decorators that make `kernel` of it, outermost first."""
    decorators: list[Decorator] = []
    while is_kernel(kernel):
        decorators.append(_decorator_of(kernel))
        kernel = kernel.fn
    return kernel, decorators


def put_together(function: Callable[..., Any], decorators: list[Decorator]) -> Any:
    triton = __import__("triton")
    for name, keywords in reversed(decorators):
        function = getattr(triton, name)(**keywords)(function)
    return function


def as_source(value: Any) -> str | None:
    """Prints one of Triton's own values: a dtype, a constant or a config."""
    kind = type(value)
    if not kind.__module__.startswith("triton."):
        return None
    if kind.__name__ == "constexpr":
        return f"triton.language.constexpr({value.value!r})"
    if kind.__name__ == "Config" and not value.pre_hook:
        options = {k: v for k, v in value.all_kwargs().items() if k not in value.kwargs}
        return (
            f"triton.Config({value.kwargs!r}{''.join(f', {k}={v!r}' for k, v in options.items())})"
        )
    return repr(value) if kind.__name__ == "dtype" else None


def _decorator_of(kernel: Any) -> Decorator:
    if hasattr(kernel, "values"):
        return "heuristics", {"values": kernel.values}
    if not hasattr(kernel, "configs"):
        return "jit", {name: v for name in _JIT_OPTIONS if (v := getattr(kernel, name, None))}
    pruning = {"perf_model": kernel.perf_model, "early_config_prune": kernel.early_config_prune}
    optional = {
        "reset_to_zero": kernel.reset_to_zero,
        "restore_value": kernel.restore_value,
        "pre_hook": kernel.user_defined_pre_hook and kernel.pre_hook,
        "post_hook": kernel.user_defined_post_hook and kernel.post_hook,
        "prune_configs_by": any(pruning.values()) and pruning | {"top_k": kernel.configs_top_k},
    }
    given = {name: value for name, value in optional.items() if value}
    return "autotune", {"configs": list(kernel.configs), "key": list(kernel.keys), **given}
