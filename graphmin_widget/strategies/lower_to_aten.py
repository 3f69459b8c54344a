"""Replaces high-level calls with the ATen operators inside them, so that those can be removed."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.values import tensor_values
from graphmin_widget.jobs.to_aten import lower
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    if any(value.export_dims for value in tensor_values(case.values)):
        return  # tracing would turn each dynamic size into a constant
    if any(map(_may_be_large, map(case.graph.__getitem__, case.graph.calls))):
        yield Proposal(lower, "Open up the remaining calls into ATen operators.")


def _may_be_large(node: Node) -> bool:
    return (
        node.op == "call_module"
        or (node.path.startswith("torch.") and not node.path.startswith("torch.ops."))
        or bool(node.path and node.target.foreign)
    )


STRATEGY = Strategy(
    "lower_to_aten",
    "Lower to ATen",
    __doc__ or "",
    propose,
    purpose="look inside calls that cannot be removed whole",
    pseudocode=(
        "if a call may be made of smaller ones:\n    candidate = the graph traced to ATen operators"
    ),
)
