"""The public functions: `debug`, `minimize`, `load` and `capture`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import graphmin_widget.checks as checks  # noqa: F401
import graphmin_widget.examples as examples  # noqa: F401
from graphmin_widget import arguments, progress_bar
from graphmin_widget.checks.failure import Failure as Failure
from graphmin_widget.errors import GraphminError as GraphminError
from graphmin_widget.errors import Inconclusive as Inconclusive
from graphmin_widget.errors import NothingFails as NothingFails
from graphmin_widget.history.attempts import Attempt as Attempt
from graphmin_widget.minimizer import Minimizer
from graphmin_widget.pytorch_minifier import minifier as minifier
from graphmin_widget.result import Result
from graphmin_widget.watching.caught import Caught
from graphmin_widget.watching.options import WatchOptions

if TYPE_CHECKING:
    from graphmin_widget.widget import Debugger


def debug(model: Any, inputs: Any = None, *, teach: bool = False, **keywords: Any) -> "Debugger":
    """Opens a notebook widget in which you shrink a failing model step by step.

        gw.debug(model, (x,), backend="inductor")

    It takes the same arguments as `Minimizer`, or an existing `Minimizer`. Pass `teach=True` to
    open it in teaching mode, which explains each step. Inside a `with capture() as caught:` block,
    `display(gw.debug(caught))` shows the program while it runs.
    """
    from graphmin_widget.widget import Debugger  # the engine works without Jupyter

    teaching = arguments.flag("teach", teach)
    widget = Debugger(_minimizer(model, inputs, keywords), teaching=teaching)
    if isinstance(model, Caught) and model.is_running:
        model.on_exit.append(lambda: widget._go_on_with(lambda: _minimizer(model, None, keywords)))
    return widget


def minimize(model: Any, inputs: Any = None, **keywords: Any) -> Result:
    """Shrinks a failing model until no single edit keeps the failure, and returns the result.

        result = gw.minimize(model, (x,))
        result.write_repro("repro.py")

    It takes the same arguments as `Minimizer`, or an existing `Minimizer`. If you press Ctrl-C, it
    returns the smallest failing graph found so far.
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
    """Opens a saved run, or files written by PyTorch's minifier, without running anything.

        minimizer = gw.load("minifier_launcher.py")
        result = minimizer.run()

    It takes the same keywords as `Minimizer`.
    """
    return Minimizer(arguments.path("path", path), **keywords)


def capture(stop: bool = False) -> Caught:
    """Watches every compiled graph in a `with` block, and keeps the runs that go wrong.

        with gw.capture() as caught:
            train()
        gw.debug(caught)

    A run is wrong if it raises, differs from eager mode by more than rounding, or makes a NaN.
    With `stop=True` the block ends there. An exception from compiled code always ends the block:
    it is printed and stored as `caught.error`, and not raised again. `caught.findings` lists
    all that was found, including graph breaks and recompiles.
    """
    return Caught(options=WatchOptions(stops=arguments.flag("stop", stop)))


def _minimizer(model: Any, inputs: Any, keywords: dict[str, Any]) -> Minimizer:
    if not isinstance(model, Minimizer):
        return Minimizer.unstarted(model, inputs, **keywords)
    if inputs is not None or keywords:
        raise TypeError("A Minimizer already has its inputs and settings. Pass it alone.")
    return model
