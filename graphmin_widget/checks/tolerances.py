"""How large a difference must be before it can count. Every comparison takes its limits here."""

import re
from typing import NamedTuple

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import OtherSpec, TensorSpec


class Tolerance(NamedTuple):
    """Both are relative to an element's size, plus that of a typical element."""

    least: float  # a smaller difference is always rounding; a larger one is measured in float64
    unmeasured: float  # for a whole model or program, whose rounding cannot be measured


_TABLE = {
    torch.float64: Tolerance(1e-7, 1e-5),
    torch.float32: Tolerance(1e-4, 1e-2),
    torch.float16: Tolerance(4e-3, 1e-1),
    torch.bfloat16: Tolerance(2e-2, 2e-1),
}
_FLOAT8, _TF32 = Tolerance(0.1, 0.5), _TABLE[torch.float16]  # TF32 has as few bits
EXACT = Tolerance(0, 0)
_USES_CUDNN = re.compile("conv(?!ert)|lstm|gru|rnn")


def of_dtype(dtype: torch.dtype) -> Tolerance:
    return _TABLE.get(dtype.to_real(), _FLOAT8) if dtype.to_real().is_floating_point else EXACT


def of_node(dtype: torch.dtype, node: Node, settings: Settings) -> Tolerance:
    is_tf32 = dtype.to_real() == torch.float32 and _may_use_tf32(node, settings)
    return _TF32 if is_tf32 else of_dtype(dtype)


def by_node(case: Case) -> dict[str, Tolerance]:
    """Each node's tolerance, set by the least precise float type that its value depends on."""
    found: dict[str, Tolerance] = {}
    for node in case.graph.nodes:
        spec, dtype = node.facts.spec, torch.float64
        if isinstance(spec, TensorSpec):
            dtype = spec.dtype
        elif isinstance(spec, OtherSpec) and spec.kind == "tensors":
            dtype = torch.float32
        own = of_node(dtype, node, case.settings)
        found[node.name] = max(_TABLE[torch.float64], own, *(found[n] for n in node.operands))
    return found


def _may_use_tf32(node: Node, settings: Settings) -> bool:
    if any(name.endswith("_precision") for name in settings.state):
        return True
    # cuDNN uses it by default. A module or a subgraph may hold such a call.
    return (
        settings.device.startswith("cuda")
        and settings.state.get("cudnn_tf32", True)
        and (node.attribute is not None or bool(_USES_CUDNN.search(node.family)))
    )
