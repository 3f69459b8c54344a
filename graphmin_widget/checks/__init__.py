"""What counts as failing. Pass one of these as `check=`."""

from graphmin_widget.checks.kinds.crash import crash
from graphmin_widget.checks.kinds.exception import exception
from graphmin_widget.checks.kinds.graph_break import graph_break
from graphmin_widget.checks.kinds.hang import hang
from graphmin_widget.checks.kinds.mismatch import mismatch
from graphmin_widget.checks.kinds.missing_error import missing_error
from graphmin_widget.checks.kinds.nan import nan
from graphmin_widget.checks.kinds.recompile import recompile
from graphmin_widget.checks.kinds.warning import warning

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
