"""`torch.compile` with Inductor, whose progress we can follow and whose passes we can turn off."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from graphmin_widget._torch import config, cpp_builds, inductor_progress
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, Period
from graphmin_widget.checks.report import Emit
from graphmin_widget.targets.compile import Compile

_SWITCHES = {
    "pattern_matcher": False,
    "joint_graph_constant_folding": False,
    "inplace_buffers": False,
    "allow_buffer_reuse": False,
    "layout_optimization": False,
    "split_reductions": False,
    "unroll_reductions_threshold": 1,
    "emulate_precision_casts": True,
    "epilogue_fusion": False,
    "max_fusion_size": 1,
}
_ON_THE_CPU = {"cpp.threads": 1, "cpp.simdlen": 1}
_ON_A_GPU = {"triton.persistent_reductions": False, "triton.max_tiles": 1, "shape_padding": False}


class Inductor(Compile):
    uses_inductor = shares_compiles = True
    first_period = "compile"

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == "inductor"

    @contextlib.contextmanager
    def compiling(self, enter: Callable[[Period], None], emit: Emit) -> Iterator[None]:
        with super().compiling(enter, emit), inductor_progress.following(enter):
            yield

    def shortcut(self, chased: Failure | None) -> contextlib.AbstractContextManager[None]:
        # A backward pass is compiled only once the forward pass has run.
        if chased and chased.identity[:1] == ("CppCompileError",) and not self.settings.backward:
            # Some errors come only later, so a syntax check must first have shown this one.
            return cpp_builds.checking_syntax(then_stop=cpp_builds.SYNTAX_ONLY in chased.text)
        return contextlib.nullcontext()

    def switches(self) -> dict[str, Any]:
        switches = _SWITCHES | (_ON_THE_CPU if self.settings.device == "cpu" else _ON_A_GPU)
        return {
            path: value
            for key, value in switches.items()
            if key not in self.settings.options
            and config.is_known(path := f"torch._inductor.config.{key}")
        }

    def config_for_check(self) -> dict[str, Any]:
        return {"torch._inductor.config.fallback_random": True} if self.check.same_draws else {}

    def config_to_compile_afresh(self) -> dict[str, Any]:
        return {
            "torch._inductor.config.fx_graph_cache": False,
            "torch._functorch.config.enable_autograd_cache": False,
        }
