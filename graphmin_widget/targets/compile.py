"""`torch.compile`, with any backend."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import torch

from graphmin_widget._torch import compiler_output, compiler_steps, config, dynamo_events
from graphmin_widget._torch.compiler_steps import Step
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Period
from graphmin_widget.checks.report import Emit
from graphmin_widget.system.markdown import as_code
from graphmin_widget.targets.target import EAGER_STAGE, Stage, Target

_CUDA_GRAPHS = "torch._inductor.config.triton.cudagraphs"
_STAGES = (
    EAGER_STAGE,
    Stage("Dynamo", "eager", is_usable=True),
    Stage("AOTAutograd", "aot_eager", is_usable=True),
    Stage(
        "AOTAutograd with Inductor's decompositions",
        "aot_eager_decomp_partition",
        step_kinds=("decomposition",),
    ),
    Stage("Inductor", "inductor"),
)


@dataclass(frozen=True)
class GraphBroke:
    """Dynamo did not compile the case as one graph."""

    reason: str


def _uses_cuda_graphs(settings: Settings) -> bool:
    switches = settings.options.get("triton.cudagraphs"), settings.config.get(_CUDA_GRAPHS)
    is_mode = settings.mode == "reduce-overhead" or (
        settings.mode == "max-autotune" and settings.device != "cpu"
    )
    return is_mode or any(switches) or settings.backend == "cudagraphs"


class Compile(Target):
    uses_dynamo = True
    routes = ("dynamo", "eager", "again", "whole", "source")
    first_period: Period = "run"  # only Inductor reports its progress

    def __init__(self, settings: Settings, check: Check) -> None:
        super().__init__(settings, check)
        backend = settings.backend
        own = Stage(f"the backend {as_code(getattr(backend, '__name__', str(backend)))}", None)
        count = next((n for n, stage in enumerate(_STAGES, 1) if stage.backend == backend), None)
        # An unknown backend may do anything with what Dynamo gives it.
        *self._earlier, last = _STAGES[:count] if count else (*_STAGES[:2], own)
        self.name = last.name
        if _uses_cuda_graphs(settings):
            self.calls = 3  # the first warms up, the second records, and the third replays

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return True

    def expression(self, printer: Printer) -> str:
        keywords = printer.arguments((), self.settings.compile_keywords)
        return f"torch.compile(fn, {keywords})" if keywords else "torch.compile(fn)"

    def require_installed(self) -> None:
        torch.compile(lambda: None, **self.settings.compile_keywords)

    @contextlib.contextmanager
    def compiling(self, enter: Callable[[Period], None], emit: Emit) -> Iterator[None]:
        def tell(event: dynamo_events.DynamoEvent) -> None:
            if event.kind != "recompile" and threading.get_ident() == thread:
                emit(GraphBroke(event.reason.strip().partition("\n")[0]))

        thread = threading.get_ident()  # the user may be compiling too
        enter(self.first_period)
        with (
            config.patched(config.ALWAYS_COMPILE | self.config_for_check()),
            dynamo_events.noticed(tell),
        ):
            yield

    @contextlib.contextmanager
    def observed(self, off: Collection[Step], emit: Emit) -> Iterator[None]:
        with compiler_steps.observed(off, emit), compiler_output.collected(emit):
            yield

    def earlier_stages(self) -> list[Stage]:
        return self._earlier
