"""The names of the checks and of the backends that are not `torch.compile`'s.

The command's help lists them without importing torch. The tables that define them are built from
these, so the two cannot differ.
"""

from typing import Literal, get_args

CheckName = Literal[
    "exception",
    "missing_error",
    "mismatch",
    "nan",
    "crash",
    "hang",
    "warning",
    "graph_break",
    "recompile",
]
CHECKS: tuple[str, ...] = get_args(CheckName)
OTHER_BACKENDS = ("torchscript", "export", "aoti", "onnx")
