"""A target is what a case is run with. To add one, write a file here and list it below."""

from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.targets.aoti import Aoti
from graphmin_widget.targets.compile import Compile
from graphmin_widget.targets.eager import Eager
from graphmin_widget.targets.export import Export
from graphmin_widget.targets.inductor import Inductor
from graphmin_widget.targets.onnx import Onnx
from graphmin_widget.targets.predicate import Predicate
from graphmin_widget.targets.python import Python
from graphmin_widget.targets.target import Target
from graphmin_widget.targets.torchscript import TorchScript

# The first one that applies is used.
TARGETS: tuple[type[Target], ...] = (
    Python,
    Predicate,
    Eager,
    TorchScript,
    Export,
    Aoti,
    Onnx,
    Inductor,
    Compile,
)


def target_of(settings: Settings, check: Check | None = None) -> Target:
    """Without `check`, this is the target that the settings alone name."""
    check = check or Check()
    return next(kind for kind in TARGETS if kind.applies(settings, check))(settings, check)
