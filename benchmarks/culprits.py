"""Races graphmin against PyTorch's `CompilerBisector` to the guilty step of the compiler.

    python -m benchmarks.culprits [--engine graphmin|bisector] [BUG ...]

Both get the bug's own small function. A query is one compile of it. graphmin's count is that of its
search for the culprit, and leaves out the rest of an explanation.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile

import torch
from torch._inductor import config
from torch._inductor.compiler_bisector import CompilerBisector

import graphmin_widget as gw
from benchmarks.bugs import BUGS

EXPECTED = {
    "attention_softmax_dim": "_sfdp_pattern_13",
    "frozen_conv_alpha": "folded_op",
    "batched_linear_view": "batch_linear_lhs",
    "scatter_then_flip": "reinplace_inplaceable_ops",
    "times_zero_hides_nan": "constant_fold_uniform_value",
    "dynamic_adaptive_pool": "_adaptive_avg_pool2d",
    "uint8_abs_neg": "a lowering",
    "half_twin_sum": "fusion",
    "index_put_softmax": "fusion",
}


def with_graphmin(name: str) -> str:
    bug = BUGS[name]
    with tempfile.TemporaryDirectory() as folder:
        culprit = (
            gw.Minimizer(*bug.build(), **bug.settings, run_dir=folder).result.explain().culprit
        )
    return f"{culprit.queries:3} queries  {culprit.kind} {culprit.name}" if culprit else "none"


def with_bisector(name: str) -> str:
    bug, queries = BUGS[name], 0

    def passes() -> bool:
        nonlocal queries
        queries += 1
        torch.compiler.reset()
        results = []
        for wrap in (lambda function: function, lambda f: torch.compile(f, **bug.settings)):
            torch.manual_seed(0)
            function, arguments = bug.build()
            try:
                results.append((wrap(function)(*arguments), arguments))
            except Exception:
                return False
        with contextlib.suppress(AssertionError):
            torch.testing.assert_close(*results, rtol=1e-2, atol=1e-2, equal_nan=True)
            return True
        return False

    with contextlib.redirect_stdout(io.StringIO()):
        found = CompilerBisector.do_bisect(passes)
    step = f"{found.backend} {found.subsystem} {found.debug_info or ''}" if found else "none"
    return f"{queries:3} queries  {step}"


def main() -> None:
    engines = {"graphmin": with_graphmin, "bisector": with_bisector}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(EXPECTED))
    parser.add_argument("--engine", choices=list(engines), default="graphmin")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for name in arguments.names:
        if not arguments.child:  # the bisector leaves its state behind
            command = ["-m", __spec__.name, "--child", "--engine", arguments.engine, name]
            subprocess.run([sys.executable, *command], check=False)
            continue
        torch.manual_seed(0)
        with config.patch(BUGS[name].config), torch.no_grad():
            answer = engines[arguments.engine](name)
        print(f"{name:24}{answer}  (expected: {EXPECTED.get(name)})", flush=True)


if __name__ == "__main__":
    main()
