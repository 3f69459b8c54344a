"""What counts as failing. Pass one of these as `check=`."""

from graphmin_widget.checks.check import (
    crash,
    exception,
    graph_break,
    hang,
    mismatch,
    missing_error,
    nan,
    recompile,
    warning,
)

__all__ = [
    "crash",
    "exception",
    "graph_break",
    "hang",
    "mismatch",
    "missing_error",
    "nan",
    "recompile",
    "warning",
]
