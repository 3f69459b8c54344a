"""Helpers for the strategies that change input tensors."""

from dataclasses import replace

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.specs import contiguous_stride
from graphmin_widget.case.values import TensorValue
from graphmin_widget.system.blobs import Blob


def tensor_inputs(case: Case) -> dict[str, TensorValue]:
    """Returns the placeholders and attributes that hold one tensor, by name."""
    held = {n.name: case.inputs.get(n.name, n.attribute) for n in case.graph.nodes if not n.is_call}
    return {name: value for name, value in held.items() if isinstance(value, TensorValue)}


def with_values(case: Case, values: dict[str, TensorValue]) -> Edit:
    attributes = {
        name: (case.graph[name].as_input(),) for name in values if name not in case.inputs
    }
    return Edit(rewrite=dict(attributes), values=dict(values))


def contents(value: TensorValue) -> torch.Tensor:
    plain = replace(value.on("cpu"), role="plain")
    return Restorer(()).restore(plain).detach().resolve_conj().resolve_neg()


def holding(value: TensorValue, name: str, tensor: torch.Tensor) -> TensorValue:
    """Returns `value` with a contiguous copy of `tensor` as its shape, dtype and contents."""
    shape = tuple(tensor.shape)
    spec = replace(value.spec, dtype=tensor.dtype, shape=shape, stride=contiguous_stride(shape))
    content = value.content
    if isinstance(content, Blob):
        dense = tensor.clone(memory_format=torch.contiguous_format)
        content = Blob.of(dense.untyped_storage(), getattr(content.content, "parent", None))
    return replace(value, spec=spec, owner=f"{name}.own", content=content, offset=0, flags=())
