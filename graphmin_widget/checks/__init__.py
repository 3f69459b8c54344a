"""What counts as failing. Pass one of these as `check=`."""

from graphmin_widget.checks.check import crash, exception, hang, mismatch, nan, warning

__all__ = ["crash", "exception", "hang", "mismatch", "nan", "warning"]
