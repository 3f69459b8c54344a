import contextlib

import pytest
import torch

from graphmin_widget._torch import compiler_steps, config, inductor_progress
from graphmin_widget._torch.compiler_steps import Step, StepRan


def attention(q):
    return q.bmm(q.transpose(1, 2)).softmax(-1).bmm(q).lerp(q, 0.5) * 1


def compile_without_building(function, *arguments):
    def stop(milestone):
        if milestone == "run":
            raise inductor_progress.PastTheFailure

    torch.compiler.reset()
    with (
        config.patched(config.ALWAYS_COMPILE),
        contextlib.suppress(inductor_progress.PastTheFailure),
        inductor_progress.following(stop),
    ):
        torch.compile(function)(*arguments)


def steps_that_ran(off=()):
    messages = []
    with compiler_steps.observed(off, messages.append):
        compile_without_building(attention, torch.randn(3, 5, 8))
    return {message.step for message in messages if isinstance(message, StepRan)}


@pytest.mark.slow
def test_every_kind_of_step_is_seen_with_its_place_and_can_be_skipped():
    steps = steps_that_ran()
    assert {step.kind for step in steps} == {"pattern", "pass", "decomposition", "lowering"}
    assert all(step.location.startswith(torch.__path__[0]) for step in steps)
    pattern = next(step for step in steps if step.name.startswith("_sfdp_pattern"))
    without = steps_that_ran({pattern, Step("lowering", "exp")})
    assert pattern not in without and Step("lowering", "amax") in without
    assert Step("lowering", "exp") not in without
