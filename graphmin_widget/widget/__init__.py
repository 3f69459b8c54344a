"""The notebook widget: it runs the page's commands on a Minimizer and sends back its state."""

from graphmin_widget.widget.debugger import Debugger

__all__ = ["Debugger"]
