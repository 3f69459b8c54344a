"""Trains healthy models inside `gw.capture()`, to measure its cost and count false alarms.

    python -m benchmarks.watching [--memory] [MODEL ...]

Each model takes AdamW steps on new random batches, compiled with Inductor. The cost is the median
time of a watched step over that of a plain one, in the same process and with the same kernels.
Dropout is on. Then the first result is made wrong by more and more, until that is noticed.
"""

import argparse
import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil
import torch

import graphmin_widget as gw
from benchmarks.healthy import MODELS
from graphmin_widget.history.watched import ABOUT_SPEED

_STEPS = 20
_ERRORS = (2e-4, 1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0)
planted = [0.0]  # the relative error


def _inductor_with_error(module: torch.fx.GraphModule, examples: list[Any]) -> Callable[..., Any]:
    compiled = torch._inductor.compile(module, examples)

    def run(*inputs: Any) -> Any:
        results = list(compiled(*inputs))
        if planted[0]:
            index = next(i for i, result in enumerate(results) if result.requires_grad)
            results[index] = results[index] * (1 + planted[0])
        return results

    return run


def _trainer(name: str, dtype: torch.dtype) -> Callable[[], None]:
    torch.manual_seed(0)
    torch.compiler.reset()
    build, make_inputs = MODELS[name]
    model = build().to(dtype).train()
    compiled, optimizer = (
        torch.compile(model, backend=_inductor_with_error),
        torch.optim.AdamW(model.parameters()),
    )

    def step() -> None:
        inputs = {k: v.to(dtype) if v.is_floating_point() else v for k, v in make_inputs().items()}
        output = compiled(**inputs)[0].float()
        torch.nn.functional.mse_loss(output, torch.rand_like(output)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _median_seconds(step: Callable[[], None]) -> float:
    times = []
    for _ in range(_STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measured(name: str, dtype: torch.dtype) -> tuple[str, bool]:
    """A row of the table, and whether the model was compared in full and raised no alarm."""
    step = _trainer(name, dtype)
    with gw.capture() as caught:
        seconds = _median_seconds(step)
    plain, watched = _median_seconds(step), caught.record.watched()
    troubles = [
        *(f"ALARM: {each.reason or each.title}" for each in _failures(caught)),
        *watched.unchecked,
    ]
    least = next((f"{error:.2%}" for error in _ERRORS if _is_noticed(step, error)), "never")
    runs = f"{watched.forward_runs} + {watched.backward_runs} runs compared"
    cost = f"{plain * 1000:5.1f} ms a step, {seconds / plain:.1f}x when watched"
    return "  ".join([cost, runs, f"caught from {least}", *troubles]), not troubles


def _is_noticed(step: Callable[[], None], error: float) -> bool:
    with gw.capture() as caught:
        step()  # so that the limits have been raised for rounding
        planted[0] = error
        step()
        planted[0] = 0
    return bool(_failures(caught))


def _failures(caught: Any) -> list[Any]:
    return [each for each in caught.findings if each.kind not in ABOUT_SPEED]


def memory_in_mib(name: str) -> dict[int, float]:
    step, seen = _trainer(name, torch.float32), {}
    with gw.capture():
        for number in range(1, 1001):
            step()
            if number in (100, 1000):
                seen[number] = psutil.Process().memory_info().rss / 2**20
    return seen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--memory", action="store_true", help="after 100 and 1,000 steps")
    arguments = parser.parse_args()
    if arguments.memory:
        for name in arguments.models:
            print(name, {steps: f"{mib:.0f} MiB" for steps, mib in memory_in_mib(name).items()})
        return
    alarms = 0
    for name, dtype in itertools.product(arguments.models, (torch.float32, torch.bfloat16)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            row, is_quiet = measured(name, dtype)
        alarms += not is_quiet
        print(f"{name:8}{dtype!s:16}{row}", flush=True)
    sys.exit(bool(alarms))


if __name__ == "__main__":
    main()
