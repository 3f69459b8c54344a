"""The marks that tell Dynamo which inputs are dynamic, and which keep their address."""

import torch


def marked_dims(tensor: torch.Tensor) -> tuple[tuple[int, ...], bool]:
    """The dimensions marked as dynamic, and whether Dynamo is forbidden to specialize them."""
    if strict := getattr(tensor, "_dynamo_dynamic_indices", ()):
        return tuple(sorted(strict)), True
    return tuple(sorted(getattr(tensor, "_dynamo_weak_dynamic_indices", ()))), False


def mark_dynamic(tensor: torch.Tensor, dim: int, strict: bool) -> None:
    if strict:
        torch._dynamo.mark_dynamic(tensor, dim)
    else:
        torch._dynamo.maybe_mark_dynamic(tensor, dim)


def mark_static_address(tensor: torch.Tensor) -> None:
    """Makes Dynamo treat `tensor` like a module's buffer."""
    torch._dynamo.mark_static_address(tensor, guard=False)


def dynamic_int(value: int) -> int:
    """An integer that Dynamo traces as a symbol."""
    from torch.fx.experimental import sym_node

    return sym_node.DynamicInt(value)
