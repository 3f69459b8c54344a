"""Writes a bug report under the headings of PyTorch's matching issue form."""

import contextlib
import importlib.metadata
import os
import platform
import subprocess
from collections.abc import Callable

import torch

from graphmin_widget.checks.failure import Failure, shortened, writable
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.system.markdown import as_code, fenced
from graphmin_widget.targets.target import Target
from graphmin_widget.workers.executor import Executor

# GitHub refuses an issue of more than 65,536 characters.
_LONGEST_LOG = 20_000


def bug_report(
    failure: Failure,
    script: str,
    explanation: Explanation,
    executor: Executor,
    target: Target,
    hide: Callable[[str], str] = str,
) -> str:
    """`hide` removes what is private from a text. The script has had that removed already."""
    tag = target.issue_tag and f"[{target.issue_tag}] "
    parts = ["### 🐛 Describe the bug", as_code(tag + hide(failure.title)), hide(explanation.lead)]
    parts.append(fenced(script, "python"))
    if "_inputs.pt" in script:
        parts.append(
            "The script reads `repro_inputs.pt`, so attach that too. `write_repro` and the "
            "widget's Download give both files."
        )
    log = shortened(hide(failure.text), _LONGEST_LOG)
    parts += [hide(explanation.details), "" if tag else "### Error logs", fenced(log)]
    parts += ["### Versions", fenced(_versions(executor, target))]
    return writable("\n\n".join(filter(None, parts))) + "\n"


def _versions(executor: Executor, target: Target) -> str:
    """Avoids `torch.utils.collect_env`, which takes seconds and starts CUDA in this process."""
    site = executor.site
    lines = {
        "PyTorch version": site.torch_version,
        "Device": dict(site.offered()).get(executor.device, executor.device),
    }
    if not executor.cluster:
        lines |= {
            "CUDA used to build PyTorch": str(torch.version.cuda),
            "CPU capability": torch.backends.cpu.get_cpu_capability(),
            "C++ compiler": _compiler(),
            "Python version": platform.python_version(),
            "Python platform": platform.platform(),
        }
        for name in target.packages:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                lines[name] = importlib.metadata.version(name)
    return "\n".join(f"{name}: {value}" for name, value in lines.items())


def _compiler() -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = [os.environ.get("CXX", "g++"), "--version"]
        return subprocess.check_output(command, text=True, timeout=10).partition("\n")[0]
    return "none found"
