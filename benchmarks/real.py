"""From a model that hits a live PyTorch bug to a script that shows the bug, against the clock.

python -m benchmarks.real [--engine graphmin|stock|plain] [BUG ...]

graphmin is told only the compile settings. PyTorch's minifier is run at its fastest, without
isolation, after AOTAutograd and told the kind of failure. Each run is timed from the start of its
first process, and begins with an Inductor cache that holds the precompiled headers alone.
The default bugs are those that the search was never tuned on.
`plain` times one failing `torch.compile` of the model, which no minifier can beat.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks import bugs
from benchmarks.held_out_bugs import HELD_OUT
from benchmarks.hosts import WRONG, bury

# Inductor's vectorised code for AVX2 does not have this bug, and its scalar code does.
_ENVIRONMENTS = {"uint8_abs_neg": {"ATEN_CPU_CAPABILITY": "default"}}
BUGS = bugs.BUGS | HELD_OUT
_ROOT = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Score:
    reproduces: bool
    seconds: float
    details: str


def _python(arguments: Sequence[str], folder: Path, **env: str) -> tuple[int, str]:
    """The exit status, and the output with the name of a fatal signal."""
    env |= {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": _ROOT}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    status = done.returncode
    return status, done.stdout + done.stderr + (signal.Signals(-status).name if status < 0 else "")


def _score(engine: str, name: str, folder: Path, env: dict[str, str]) -> Score:
    child, shows = ["-m", __spec__.name, "--child", "--engine", engine, name], BUGS[name].shows
    start = time.monotonic()
    if engine == "plain":
        _python(child, folder, **env)
        return Score(False, time.monotonic() - start, "")
    if engine == "graphmin":
        details = "".join(re.findall(r"\d+ calls.*", _python(child, folder, **env)[1])[-1:])
    else:
        level = "4" if shows == WRONG else "2"
        _python(child, folder, **env, TORCHDYNAMO_REPRO_AFTER="aot", TORCHDYNAMO_REPRO_LEVEL=level)
        details = "no launcher"
        for launcher in sorted(folder.rglob("minifier_launcher.py"))[-1:]:
            output = _python([str(launcher), "minify", "--no-isolate"], folder, **env)[1]
            details = "".join(re.findall(r"\d+ queries", output))
        shows = shows.replace(WRONG, "AccuracyError|Bad accuracy")
    seconds = time.monotonic() - start
    status, output = _python(["repro.py"], folder, **env)
    return Score(status != 0 and bool(re.search(shows, output)), seconds, details)


def scores(engine: str, names: Sequence[str]) -> Iterator[tuple[str, Score]]:
    with tempfile.TemporaryDirectory() as root:
        for name in names:
            env = _ENVIRONMENTS.get(name, {})
            warm = Path(root, f"warm{len(env)}")
            if not warm.exists():
                warm.mkdir()
                _python(
                    ["-c", "import torch; torch.compile(torch.sin)(torch.ones(99))"], warm, **env
                )
            folder = shutil.copytree(warm, Path(root, name))
            yield name, _score(engine, name, folder, env)
            shutil.rmtree(folder)


def _child(engine: str, name: str) -> None:
    bug = BUGS[name]
    if bug.config:
        from torch._inductor import config

        config.load_config(bug.config)
    settings = dict(bug.settings)
    torch.set_grad_enabled(settings.get("backward", False))
    model, inputs = bury(bug)
    if engine != "graphmin":
        settings.pop("backward", None)
        torch.compile(model, **settings)(*inputs)
        return
    import graphmin_widget as gw

    result = gw.minimize(model, inputs, **settings)
    result.write_repro("repro.py")
    nodes = result.graph_module.graph.nodes
    calls = sum(n.op.startswith("call") and "getitem" not in str(n.target) for n in nodes)
    print(f"{calls} calls (fewest known {bug.ops}), {result.queries} queries")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(HELD_OUT))
    parser.add_argument("--engine", choices=["graphmin", "stock", "plain"], default="graphmin")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        _child(arguments.engine, arguments.names[0])
        return
    for name, score in scores(arguments.engine, arguments.names):
        verdict = "reproduces" if score.reproduces else "NO SCRIPT"
        verdict = "" if arguments.engine == "plain" else verdict
        print(f"{name:32}{verdict:12}{score.seconds:5.0f} s  {score.details}", flush=True)


if __name__ == "__main__":
    main()
