"""Real Triton kernels, run by Triton's interpreter in place of a GPU."""

import os
from pathlib import Path

import pytest

from tests.helpers import ROOT, run_python

TRITON = os.environ.get("GRAPHMIN_TEST_TRITON")  # a folder that holds the package
pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not TRITON, reason="see make test-all")]

ON_THE_CPU = """
def interpret():
    import torch._dynamo.variables.builder
    import torch.utils._triton
    import triton
    from triton.runtime.interpreter import InterpretedFunction

    def run(self, *args, **kwargs):
        return InterpretedFunction(self.fn).run(*args, **kwargs)

    def call(self, *args, **kwargs):
        return InterpretedFunction(self.fn)(*args, **kwargs)

    triton.JITFunction.run, triton.JITFunction.__call__ = run, call
    triton.runtime.Autotuner._bench = lambda *args, **kwargs: [1.0]
    torch.utils._triton.has_triton = lambda: True
"""
MAIN = """
import graphmin_widget as gw

interpret()
minimizer = gw.Minimizer(
    lambda x: FUNCTION(x.sin()).sqrt(), -torch.ones(20), backend="eager", check="nan", setup=SETUP
)
print(minimizer.run().write_repro().verified, minimizer.progress.notes)
"""


@pytest.mark.parametrize("function", ["square", "square_op"])
def test_a_kernel_and_its_configs_reach_workers_and_the_script(function):
    kernels = (ROOT / "tests/gpu/kernels.py").read_text()
    main = MAIN.replace("FUNCTION", function).replace("SETUP", "interpret")
    done = run_python(f"import sys; sys.path.append({TRITON!r})\n{kernels}{ON_THE_CPU}{main}")
    assert done.stdout.startswith("True") and "this process" not in done.stdout, done
    script = Path("repro.py").read_text()
    assert "@triton.autotune(configs=[triton.Config({'BLOCK': 4}" in script
    assert "def broken(x)" in script and "sqrt" not in script
