"""Lists the functions, methods and attributes that only compute with tensors.

Names are checked without importing what they refer to.
"""

import inspect
import math
import re
from typing import Any

import torch

from graphmin_widget._torch import name_tables


def _words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + word for word in text.split())


_ARITHMETIC = _words("add sub mul truediv floordiv mod pow matmul lshift rshift and or xor div")
_SPECIAL = {f"{side}{name}" for name in _ARITHMETIC for side in ("", "i", "r")} | _words(
    "eq ne lt le gt ge neg pos invert abs not is isnot getitem setitem contains len "
    "bool int float complex index round trunc floor ceil round_to_zero_floordiv range_length"
)
_DUNDERS = {f"__{name}__" for name in _SPECIAL}
_OPERATOR_MODULE = _SPECIAL | _words("and_ or_ not_ is_ is_not inv truth concat")

# torch counts these as operators, but they read or write files, print, or take a raw address.
_NOT_COMPUTING = re.compile(r"(.*_)?(file|print)(_.*)?|save|load|warn|_from_blob")
_CLOSED_NAMESPACES = re.compile(
    r".*c10d.*|symm_mem|_dtensor|debugprims|export|load_library|import_module|loaded_libraries"
)
_JIT_PRIMITIVES = _words("device dtype layout data shape min max abs NumToTensor")
_HIGHER_ORDER = _words(
    """
    associative_scan auto_functionalized auto_functionalized_v2 autograd_function_apply cond
    flex_attention flex_attention_backward foreach_map graphsafe_run_with_rng_state hints_wrapper
    invoke_quant invoke_quant_packed invoke_subgraph map_impl out_dtype register_hook
    run_and_save_rng_state run_const_graph run_with_rng_state scan strict_mode
    tag_activation_checkpoint while_loop while_loop_stack_output with_effects wrap
    wrap_activation_checkpoint wrap_with_autocast wrap_with_set_grad_enabled
    """
)

# In these, every function that the module itself defines works on tensors or numbers.
_MODULES: dict[str, Any] = {
    "math": math,
    **{f"torch.nn.{name}": getattr(torch.nn, name) for name in ("functional", "init")},
    **{
        f"torch.{name}": getattr(torch, name)
        for name in ("functional", "linalg", "fft", "special", "sparse", "nested")
    },
    **name_tables.native_modules(),
}
_TRANSFORMS = """
    _add_batch_dim _remove_batch_dim _vmap_increment_nesting _vmap_decrement_nesting
    _grad_increment_nesting _grad_decrement_nesting _jvp_increment_nesting _jvp_decrement_nesting
    _wrap_for_grad _unwrap_for_grad lazy_load_decompositions set_inplace_requires_grad_allowed
    get_inplace_requires_grad_allowed push_dynamic_layer_stack pop_dynamic_layer_stack
    unwrap_if_dead is_batchedtensor is_gradtrackingtensor maybe_get_level
    _make_dual _unpack_dual _enter_dual_level _exit_dual_level
"""
_BY_MODULE = {
    "builtins": "abs bool complex divmod float getattr int len max min pow round slice sum tuple",
    "torch": """
        Size Tensor BoolTensor ByteTensor DoubleTensor FloatTensor HalfTensor IntTensor LongTensor
        device finfo iinfo is_tensor is_grad_enabled manual_seed cond while_loop lobpcg
        sym_float sym_fresh_size sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum
        _sym_sqrt _sym_cos _sym_cosh _sym_sin _sym_sinh _sym_tan _sym_tanh _sym_asin _sym_acos
        _sym_atan _sym_log2 _assert _check _check_index _check_is_size _check_value
        _check_tensor_all _constrain_as_size _as_tensor_fullprec _segment_reduce
        autocast_increment_nesting autocast_decrement_nesting clear_autocast_cache
        set_autocast_enabled set_autocast_dtype set_autocast_cache_enabled
    """,
    "torch._C": """
        _set_grad_enabled _set_fwd_grad_enabled _set_deterministic_algorithms _log_api_usage_once
        _enter_dual_level _exit_dual_level
    """,
    "torch._C._autograd": """
        _saved_tensors_hooks_disable _saved_tensors_hooks_enable _unsafe_set_version_counter
        _get_data_attr
    """,
    "torch._C._functorch": _TRANSFORMS,
    "torch._functorch.predispatch": _TRANSFORMS,
    "torch._functorch.vmap": _TRANSFORMS,
    "torch._functorch.eager_transforms": "_autograd_grad _set_tensor_requires_grad",
    "torch._dynamo.create_parameter_op": "tracable_create_parameter",
    "torch._refs": "tensor",
    "torch.amp.autocast_mode": "_enter_autocast _exit_autocast",
    "torch.autograd": "grad",
    "torch.autograd.forward_ad": """
        _set_fwd_grad_enabled _maybe_load_decompositions enter_dual_level exit_dual_level
    """,
    "torch.autograd.function": "FunctionCtx",
    "torch.autograd.grad_mode": "_enter_inference_mode _exit_inference_mode",
    "torch.cpu": "synchronize",
    "torch.cuda": "synchronize",
    "torch.fx.experimental.symbolic_shapes": """
        guard_or_false guard_or_true guard_size_oblivious statically_known_true sym_and sym_or
        sym_eq cast_symbool_to_symint_guardless
    """,
    "torch.nn.attention": "_backend_from_string _sdpa_kernel",
    "torch.random": "manual_seed",
    "torch.utils.checkpoint": "checkpoint",
}
_OTHERS = frozenset().union(*(_words(names, f"{module}.") for module, names in _BY_MODULE.items()))

# Tensor methods that have no ATen operator of the same name.
_METHODS = _DUNDERS | _words(
    """
    bfloat16 bool byte cdouble cfloat char double float half int long short type xpu new new_tensor
    dim_order lu ndimension nelement to_sparse_coo tolist unique _is_view
    """
)
ATTRIBUTES = _words(
    """
    T H mT mH real imag data grad _base shape ndim dtype device layout requires_grad itemsize nbytes
    is_cpu is_cuda is_meta is_leaf is_nested is_quantized is_sparse type index
    """
)
# The members of what `torch.max`, `torch.linalg.svd` and their like return.
ATTRIBUTES |= {
    field
    for kind in vars(torch.return_types).values()
    for field in getattr(kind, "__match_args__", ())
}


def is_tensor_function(path: str) -> bool:
    if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", path, re.ASCII):
        return False
    if path.startswith("torch.ops."):
        return _is_operator(*path.split(".")[2:])
    module, _, name = path.rpartition(".")
    if path in _OTHERS:
        return True
    if module == "operator":
        return name in _OPERATOR_MODULE
    if module in ("torch.Tensor", "torch._C.TensorBase", "torch._C._TensorBase"):
        return is_tensor_method(name)
    if not _may_compute(name):
        return False
    if module in ("torch", "torch._VF", "torch._C._VariableFunctions"):
        return name_tables.native_function(name) is not None or name in torch.functional.__all__
    member = vars(_MODULES[module]).get(name) if module in _MODULES else None
    if not inspect.isroutine(member):
        return False
    return member.__module__ in _MODULES or member is name_tables.native_function(name)


def is_tensor_method(name: str) -> bool:
    if name in _METHODS:
        return True
    return hasattr(torch.Tensor, name) and _may_compute(name) and hasattr(torch.ops.aten, name)


def _is_operator(namespace: str, name: str = "", *overload: str) -> bool:
    """An operator that is not defined here is allowed, since calling it can only fail."""
    if namespace == "higher_order":
        return name in _HIGHER_ORDER and not overload
    if namespace == "prim" and name not in _JIT_PRIMITIVES:
        return False
    if _CLOSED_NAMESPACES.fullmatch(namespace) or len(overload) > 1:
        return False
    return _may_compute(name) and not any(part.startswith("__") for part in (namespace, *overload))


def _may_compute(name: str) -> bool:
    if name.startswith("__"):
        return name in _DUNDERS
    return bool(name) and not _NOT_COMPUTING.fullmatch(name)
