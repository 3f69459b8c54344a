"""Reads, sets and prints the global state of torch that affects a call, such as autocast."""

import contextlib
import ctypes
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphmin_widget._torch import config, flex_attention, functorch, jit_fuser
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import is_accelerator


@dataclass(frozen=True)
class Switch:
    default: Any  # None if it depends on the machine
    read: Callable[[], Any]
    write: Callable[[Any], Any]  # for a block, returns a context manager
    source: str  # with {} for the value
    block: bool = False


def _setter(default: Any, getter: str, setter: str) -> Switch:
    read, write = operator.attrgetter(getter, setter)(torch)
    return Switch(default, read, write, f"torch.{setter}({{}})")


def _flag(default: Any, path: str) -> Switch:
    holder_path, _, name = path.rpartition(".")
    holder = operator.attrgetter(holder_path)(torch)
    read, write = functools.partial(getattr, holder, name), functools.partial(setattr, holder, name)
    return Switch(default, read, write, f"torch.{path} = {{}}")


def _autocast(device: str) -> Switch:
    return Switch(
        False,
        lambda: torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device),
        lambda dtype: torch.autocast(device, dtype=dtype or None, enabled=bool(dtype)),
        f'torch.autocast("{device}", dtype={{}})',
        block=True,
    )


def _matmul_precision() -> str:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # set through `fp32_precision`, which the old getter refuses to read
        return "high" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "highest"


_MKLDNN_OPS = ("matmul", "conv", "rnn")
# The older switches set several of these at once, so putting those back is not enough.
_PRECISIONS = {
    path: _flag("ieee", f"backends.{path}.fp32_precision")
    for path in ("cuda.matmul", "cudnn.conv", "cudnn.rnn", *(f"mkldnn.{op}" for op in _MKLDNN_OPS))
}


def _mkldnn_precision(op: str) -> Switch:
    """It reads as "ieee" unless it is lower than `matmul_precision` has made it."""
    flag = _PRECISIONS[f"mkldnn.{op}"]

    def read() -> str:
        if (precision := flag.read()) == "none":
            return "ieee"
        implied = {"high": "tf32", "medium": "bf16"}.get(_matmul_precision())
        return "ieee" if op == "matmul" and precision == implied else precision

    return replace(flag, read=read)


SWITCHES: dict[str, Switch] = {
    "threads": _setter(None, "get_num_threads", "set_num_threads"),
    "default_dtype": _setter(torch.float32, "get_default_dtype", "set_default_dtype"),
    "matmul_precision": Switch(
        "highest",
        _matmul_precision,
        torch.set_float32_matmul_precision,
        "torch.set_float32_matmul_precision({})",
    ),
    **{f"mkldnn_{op}_precision": _mkldnn_precision(op) for op in _MKLDNN_OPS},
    "cudnn_tf32": Switch(
        True,
        lambda: _PRECISIONS["cudnn.conv"].read() == "tf32",
        functools.partial(setattr, torch.backends.cudnn, "allow_tf32"),
        "torch.backends.cudnn.allow_tf32 = {}",
    ),
    **{
        f"{kind}_reduction": _flag(
            True, f"backends.cuda.matmul.allow_{kind}_reduced_precision_reduction"
        )
        for kind in ("fp16", "bf16")
    },
    "fp16_accumulation": _flag(False, "backends.cuda.matmul.allow_fp16_accumulation"),
    "half_math_sdp": _setter(
        False,
        "backends.cuda.fp16_bf16_reduction_math_sdp_allowed",
        "backends.cuda.allow_fp16_bf16_reduction_math_sdp",
    ),
    "deterministic": _setter(0, "get_deterministic_debug_mode", "set_deterministic_debug_mode"),
    **{
        name: _setter(True, f"backends.cuda.{name}_enabled", f"backends.cuda.enable_{name}")
        for name in ("flash_sdp", "mem_efficient_sdp", "math_sdp", "cudnn_sdp")
    },
    "mha_fastpath": _setter(
        True, "backends.mha.get_fastpath_enabled", "backends.mha.set_fastpath_enabled"
    ),
    "mkldnn": _flag(True, "backends.mkldnn.enabled"),
    "cudnn": _flag(True, "backends.cudnn.enabled"),
    "cudnn_benchmark": _flag(False, "backends.cudnn.benchmark"),
    "cudnn_deterministic": _flag(False, "backends.cudnn.deterministic"),
    "jit_cpu_fusion": _setter(jit_fuser.can_fuse_on_cpu(), *jit_fuser.CAN_FUSE_ON_CPU),
    "jit_needs_llvm": _setter(True, *jit_fuser.MUST_USE_LLVM),
    # Inference mode sets grad mode too, so it comes first.
    "inference_mode": Switch(
        False, torch.is_inference_mode_enabled, torch.inference_mode, "torch.inference_mode()", True
    ),
    "no_grad": Switch(
        False,
        lambda: not torch.is_grad_enabled() and not torch.is_inference_mode_enabled(),
        lambda off: torch.set_grad_enabled(not off),
        "torch.no_grad()",
        block=True,
    ),
    **{f"autocast_{device}": _autocast(device) for device in ("cpu", "cuda", "mps", "xpu")},
}
_MODES = {name: switch for name, switch in SWITCHES.items() if switch.block}


def read_state() -> dict[str, Any]:
    """The switches of this thread that are not at their defaults."""
    return {name: value for name, s in SWITCHES.items() if (value := s.read()) != s.default}


def with_current_modes(state: dict[str, Any]) -> dict[str, Any]:
    """`state` with this thread's grad mode and autocast. It is quicker than `read_state`."""
    modes = {name: value for name, switch in _MODES.items() if (value := switch.read())}
    return {name: value for name, value in state.items() if name not in _MODES} | modes


def autocast_in(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if name.startswith("autocast_")}


@contextlib.contextmanager
def in_modes(state: dict[str, Any], prefix: str = "") -> Iterator[None]:
    """Sets grad mode and autocast, which belong to this thread, or those that have `prefix`."""
    with contextlib.ExitStack() as stack:
        for name, switch in _MODES.items():
            wanted = state.get(name, switch.default)
            if name.startswith(prefix) and wanted != switch.read():
                stack.enter_context(switch.write(wanted))
        yield


_from_setup = Settings()


def run_setup(setup: Callable[[], Any]) -> None:
    """Runs `setup` in a worker. The state that it sets becomes the default for every case."""
    setup()
    _from_setup.config.update(config.changes())
    _from_setup.state.update({k: v for k, v in read_state().items() if k != "threads"})


@contextlib.contextmanager
def applied(settings: Settings) -> Iterator[None]:
    """Runs the block in exactly the state of `settings`, then puts everything back."""
    state = _from_setup.state | settings.state
    with contextlib.ExitStack() as stack:
        stack.enter_context(config.exactly(_from_setup.config | settings.config))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(functorch.restoring_state())
        if is_accelerator(settings.device):
            stack.enter_context(_on(torch.device(settings.device)))
        # A reduced graph may enter a mode and never exit it, so every switch is restored.
        stack.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        stack.callback(torch.set_autocast_enabled, "cpu", torch.is_autocast_enabled("cpu"))
        stack.enter_context(flex_attention.in_pieces())
        for precision in _PRECISIONS.values():
            stack.callback(_put_back, precision, precision.read())
        for name, switch in SWITCHES.items():
            if not switch.block:
                wanted, current = state.get(name, switch.default), switch.read()
                stack.callback(_put_back, switch, current)
                if wanted is not None and wanted != current:
                    switch.write(wanted)
        stack.enter_context(in_modes(state))
        yield


def _put_back(switch: Switch, value: Any) -> None:
    if switch.read() != value:
        switch.write(value)


@contextlib.contextmanager
def _on(device: torch.device) -> Iterator[None]:
    """Makes it the current device, which is the one that `seed` and a bare "cuda" mean."""
    module, stack = torch.get_device_module(device.type), contextlib.ExitStack()
    try:
        stack.enter_context(torch.accelerator.device_index(device.index))
        stack.callback(module.set_rng_state, module.get_rng_state(device), device)
        yield
    finally:
        # A poisoned device raises its error again here, which must not hide what the block found.
        with contextlib.suppress(RuntimeError):
            stack.close()


def seed(value: int, device: str) -> None:
    """Seeds only the generators that `applied` puts back."""
    torch.default_generator.manual_seed(value)
    if is_accelerator(device):
        torch.get_device_module(device).manual_seed(value)


def rng_states() -> dict[str, torch.Tensor]:
    """The state of the CPU's generator, and of each GPU's if CUDA has been started."""
    states = {"cpu": torch.get_rng_state()}
    for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        states[f"cuda:{index}"] = torch.cuda.get_rng_state(index)
    return states


def set_rng_states(states: dict[str, torch.Tensor]) -> None:
    for device, state in states.items():
        if device == "cpu":
            torch.set_rng_state(state)
        else:
            torch.cuda.set_rng_state(state, device)


def rng_state(device: str) -> bytes:
    states = [torch.default_generator.get_state()]
    if is_accelerator(device):
        states.append(torch.get_device_module(device).get_rng_state(device))
    return b"".join([ctypes.string_at(state.data_ptr(), state.numel()) for state in states])
