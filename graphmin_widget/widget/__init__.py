"""The notebook widget: a Minimizer driven by clicks, and what the front end is told about it."""

from graphmin_widget.widget.debugger import Debugger

__all__ = ["Debugger"]
