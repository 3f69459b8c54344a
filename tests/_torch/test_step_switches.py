from torch._inductor import decomposition, lowering
from torch._inductor.pattern_matcher import PatternMatcherPass

from graphmin_widget._torch import config, step_switches
from graphmin_widget._torch.compiler_steps import Step


def state():
    return dict(lowering.lowerings), dict(decomposition.decompositions), PatternMatcherPass.apply


def test_each_patch_changes_the_compiler_and_is_undone():
    before = state()
    for step in (
        Step("pattern", "folded_op", handle="handler"),
        Step("pattern", "_sfdp_pattern_1", handle="pattern_name"),
        Step("lowering", "neg", handle="torch.ops.aten.neg"),
        Step("decomposition", "silu", handle="torch.ops.aten.silu"),
    ):
        with step_switches.patched(step_switches.patch_without(step)):
            assert state() != before
        assert state() == before


def test_the_switches_of_code_generation_exist():
    for step in step_switches.codegen_steps("cpu"):
        assert all(map(config.is_known, step_switches.config_without(step))) and step.location
