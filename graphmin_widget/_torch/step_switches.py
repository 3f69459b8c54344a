"""The config and the code with which a user turns one step of Inductor off."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from graphmin_widget._torch import config
from graphmin_widget._torch.compiler_steps import Step, location_of

_INDUCTOR = "torch._inductor.config"
_CODEGEN: dict[str, dict[str, Any]] = {
    "fusion": {"max_fusion_size": 1},
    "vectorisation": {"cpp.simdlen": 1},
    "buffer reuse": {"inplace_buffers": False, "allow_buffer_reuse": False},
}
_WITHOUT_PATTERN = """\
import copy
from torch._inductor.pattern_matcher import PatternMatcherPass

def apply_the_others(self, graph, apply=PatternMatcherPass.apply):
    others = copy.copy(self)
    others.patterns = self.patterns.copy()
    for key, entries in self.patterns.items():
        others.patterns[key] = [e for e in entries if {is_other}]
    return apply(others, graph)

PatternMatcherPass.apply = apply_the_others"""
_IS_OTHER_PATTERN = {
    "handler": 'getattr(getattr(e, "handler", 0), "__name__", 0) != {name!r}',
    "pattern_name": "not f'{{getattr(e, \"pattern_name\", 0)}}_'.startswith({prefix!r})",
}
_WITHOUT_LOWERING = """\
from torch._inductor import lowering

for op in {operator}.op_overloads():
    lowering.lowerings[op] = lowering.fallback_handler(op, add_to_fallback_set=False)"""
_WITHOUT_DECOMPOSITION = """\
from torch._inductor import decomposition

for op in {operator}.op_overloads():
    decomposition.decompositions.pop(op, None)
decomposition.fast_random_decomps.cache_clear()"""


def codegen_steps(device: str) -> list[Step]:
    from torch._inductor.codegen.cpp import CppVecKernel
    from torch._inductor.scheduler import BaseSchedulerNode, Scheduler

    places = {
        "fusion": Scheduler.fuse_nodes,
        "vectorisation": CppVecKernel,
        "buffer reuse": BaseSchedulerNode.decide_inplace_update,
    }
    return [
        Step("codegen", name, location_of(place))
        for name, place in places.items()
        if device == "cpu" or name != "vectorisation"
    ]


def config_without(step: Step) -> dict[str, Any]:
    if step.kind == "codegen":
        return {f"{_INDUCTOR}.{key}": value for key, value in _CODEGEN[step.name].items()}
    if step.kind == "pass":
        path = f"{_INDUCTOR}.disabled_passes"
        return {path: step.handle} if config.is_known(path) else {}
    # The caches know nothing of a patch, and would give back the faulty code.
    tag = {"torch.compiler.config.cache_key_tag": f"without {step.kind} {step.name}"}
    return tag if patch_without(step) else {}


def patch_without(step: Step) -> str:
    """Python to run before compiling, for a step that has no switch in the config."""
    if step.kind == "pattern" and step.handle:
        is_other = _IS_OTHER_PATTERN[step.handle].format(name=step.name, prefix=f"{step.name}_")
        return _WITHOUT_PATTERN.format(is_other=is_other)
    templates = {"lowering": _WITHOUT_LOWERING, "decomposition": _WITHOUT_DECOMPOSITION}
    return templates.get(step.kind, "").format(operator=step.handle)


@contextlib.contextmanager
def patched(patch: str) -> Iterator[None]:
    """Runs the text from `patch_without`, and undoes it after the block."""
    if not patch:
        yield
        return
    import torch
    from torch._inductor import decomposition, lowering
    from torch._inductor.pattern_matcher import PatternMatcherPass

    with contextlib.ExitStack() as stack:
        stack.callback(decomposition.fast_random_decomps.cache_clear)
        stack.enter_context(mock.patch.dict(lowering.lowerings))
        stack.enter_context(mock.patch.dict(decomposition.decompositions))
        stack.enter_context(
            mock.patch.object(PatternMatcherPass, "apply", PatternMatcherPass.apply)
        )
        exec(patch, {"torch": torch})
        yield
