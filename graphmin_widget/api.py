"""The ways in."""

import os
import sys
from typing import TYPE_CHECKING, Any

import graphmin_widget.checks as checks  # noqa: F401
import graphmin_widget.examples as examples  # noqa: F401
from graphmin_widget import arguments, progress_bar
from graphmin_widget.capture.caught import Caught
from graphmin_widget.checks.failure import Failure as Failure
from graphmin_widget.errors import GraphminError as GraphminError
from graphmin_widget.errors import NothingFails as NothingFails
from graphmin_widget.history.attempts import Attempt as Attempt
from graphmin_widget.minimizer import Minimizer
from graphmin_widget.pytorch_minifier import minifier as minifier
from graphmin_widget.result import Result

if TYPE_CHECKING:
    from graphmin_widget.widget import Debugger


def debug(model: Any, inputs: Any = None, *, teach: bool = False, **keywords: Any) -> "Debugger":
    """Opens the widget on a failing model. Takes a `Minimizer`, or the arguments of one.

    `teach` opens it in teaching mode.
    """
    from graphmin_widget.widget import Debugger  # the engine works without Jupyter

    teaching = arguments.flag("teach", teach)
    return Debugger(_minimizer(model, inputs, keywords), teaching=teaching)


def minimize(model: Any, inputs: Any = None, **keywords: Any) -> Result:
    """Shrinks a failing model as far as it goes. Takes a `Minimizer`, or the arguments of one.

    Ctrl-C returns the smallest failing graph found so far.
    """
    minimizer = _minimizer(model, inputs, keywords)
    try:
        with progress_bar.showing(minimizer):
            minimizer.run()
    except KeyboardInterrupt:
        if minimizer.progress.checkpoint is None:
            raise
        print("Interrupted. This is the smallest failing graph so far.", file=sys.stderr)
    finally:
        minimizer.close()
    return minimizer.result


def load(path: str | os.PathLike[str], **keywords: Any) -> Minimizer:
    """Opens a saved run, or PyTorch's files, and runs nothing. Takes `Minimizer`'s keywords."""
    return Minimizer(arguments.path("path", path), **keywords)


def capture() -> Caught:
    """Records the compiled call that fails inside a `with` block, for `debug` or `minimize`.

    An exception from that call, or from backward, ends the block quietly and is kept as `.error`.
    """
    return Caught()


def _minimizer(model: Any, inputs: Any, keywords: dict[str, Any]) -> Minimizer:
    if not isinstance(model, Minimizer):
        return Minimizer.unstarted(model, inputs, **keywords)
    if inputs is not None or keywords:
        raise TypeError("A Minimizer already has its inputs and settings. Pass it alone.")
    return model
