"""Trains healthy models inside `gw.capture()`, to measure its cost and count false alarms.

    python -m benchmarks.watching [--memory] [MODEL ...]

Each model takes AdamW steps on new random batches, compiled with Inductor. The cost is the median
time of a watched step over that of a plain one, in the same process and with the same kernels.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import psutil
import torch

import graphmin_widget as gw
from benchmarks.healthy import MODELS

_STEPS = 30


def _trainer(name: str, dtype: torch.dtype) -> Callable[[], None]:
    torch.manual_seed(0)
    torch.compiler.reset()
    build, make_inputs = MODELS[name]
    model = build().to(dtype).train()
    compiled, optimizer = torch.compile(model), torch.optim.AdamW(model.parameters())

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


def cost_and_verdict(name: str, dtype: torch.dtype) -> tuple[float, float, str]:
    step = _trainer(name, dtype)
    with gw.capture() as caught:
        watched = _median_seconds(step)
    plain = _median_seconds(step)
    with tempfile.TemporaryDirectory() as folder:
        try:
            verdict = gw.Minimizer(caught, run_dir=folder).result.failure.text
        except gw.GraphminError as error:
            verdict = str(error)
    return plain, watched, verdict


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
        plain, watched, verdict = cost_and_verdict(name, dtype)
        is_quiet = verdict.startswith("Nothing fails")
        alarms += not is_quiet
        cost = f"{plain * 1000:5.1f} ms a step, {watched / plain:.1f}x when watched"
        said = verdict.partition("\n")[0] if is_quiet else verdict
        print(f"{name:8}{dtype!s:16}{cost}  {said}", flush=True)
    sys.exit(bool(alarms))


if __name__ == "__main__":
    main()
