"""Reads and restores the parts of tensors and modules that have no public API."""

import contextlib
from typing import Any

import torch


def storage_id(tensor: torch.Tensor) -> int:
    """The same for all views of one storage, and equal to `StorageWeakRef(storage).cdata`."""
    return tensor.untyped_storage()._cdata


def version(tensor: torch.Tensor) -> int:
    """Grows with each in-place change. Inference tensors have no counter, so they give 0."""
    return 0 if tensor.is_inference() else tensor._version


def preserved_version(tensor: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """Hides the block's in-place changes from autograd."""
    return torch.autograd._unsafe_preserve_version_counter(tensor)


def is_zero_tensor(tensor: torch.Tensor) -> bool:
    """True for the all-zero tensors that autograd makes without allocating memory."""
    return tensor._is_zerotensor()


def zero_tensor(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> torch.Tensor:
    return torch._efficientzerotensor(shape, dtype=dtype, device=device)


def negated_view(tensor: torch.Tensor) -> torch.Tensor:
    """`-tensor` as a view, for which `is_neg()` is true."""
    return torch._neg_view(tensor)


def has_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)


def wrapped_tensors(tensor: Any) -> list[torch.Tensor]:
    """The tensors inside a wrapper subclass. Other tensors have none."""
    if not hasattr(tensor, "__tensor_flatten__"):
        return []
    return [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]


def plain_parts(value: Any) -> list[Any]:
    """The value itself, or the innermost tensors of a wrapper subclass."""
    if hasattr(value, "trigger_wait"):  # a collective may still be filling it
        return plain_parts(value.trigger_wait())
    if not (isinstance(value, torch.Tensor) and (parts := wrapped_tensors(value))):
        return [value]
    return [plain for part in parts if torch.is_tensor(part) for plain in plain_parts(part)]


def parameters_and_buffers(module: torch.nn.Module) -> dict[str, Any]:
    """The module's own entries by name. Unlike `named_parameters`, it keeps None and duplicates."""
    return module._parameters | module._buffers
