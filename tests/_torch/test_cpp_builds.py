import random
import subprocess

import pytest
import torch

from graphmin_widget._torch import config, cpp_builds
from graphmin_widget._torch.inductor_progress import PastTheFailure


def new_kernel():
    """No cache holds it."""
    shift = random.SystemRandom().random()
    return torch.compile(lambda x: (x + shift).relu(), dynamic=False), shift


def test_a_syntax_check_stops_before_valid_code_and_leaves_it_to_be_built_later():
    compiled, shift = new_kernel()
    with config.patched(config.ALWAYS_COMPILE):
        with cpp_builds.checking_syntax(then_stop=True), pytest.raises(PastTheFailure):
            compiled(torch.zeros(1))
        torch.compiler.reset()
        assert compiled(torch.zeros(1)).item() == pytest.approx(shift)


def test_a_syntax_check_can_go_on_to_build():
    compiled, shift = new_kernel()
    with config.patched(config.ALWAYS_COMPILE), cpp_builds.checking_syntax(then_stop=False):
        assert compiled(torch.zeros(1)).item() == pytest.approx(shift)


def test_a_syntax_check_finds_invalid_code():
    broken = {"torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY": "compile_error"}
    with (
        config.patched(config.ALWAYS_COMPILE | broken),
        cpp_builds.checking_syntax(then_stop=True),
        pytest.raises(Exception, match=r"(?s)CppCompileError.*-fsyntax-only"),
    ):
        new_kernel()[0](torch.zeros(1))


def test_a_kernel_is_linked_as_usual_if_the_faster_linker_fails(monkeypatch):
    from torch._inductor import cpp_builder

    run, linkers = subprocess.run, []

    def without_gold(command, **how):
        if any(str(word).endswith(".main.so") for word in command):
            linkers.append("-fuse-ld=gold" in command)
        return run(["false"] if "-fuse-ld=gold" in command else command, **how)

    cpp_builds.load_inductor()
    monkeypatch.setattr(cpp_builder, "_run_compile_cmd", cpp_builder._run_compile_cmd)
    monkeypatch.setattr(subprocess, "run", without_gold)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda name: name)
        cpp_builds.link_faster()
    compiled, shift = new_kernel()
    assert compiled(torch.zeros(1)).item() == pytest.approx(shift)
    assert linkers == [True, False]
