"""Shrinks a model that fails under `torch.compile` to a few lines that reproduce the failure."""

from graphmin_widget import checks
from graphmin_widget.api import capture, debug, minimize
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.search import Attempt, Minimizer, Result
from graphmin_widget.search.minifier import minifier

__all__ = [
    "Attempt",
    "Failure",
    "GraphminError",
    "Minimizer",
    "NothingFails",
    "Result",
    "capture",
    "checks",
    "debug",
    "minifier",
    "minimize",
]
