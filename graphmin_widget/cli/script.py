"""Runs the user's script as Python would, and watches its compiled graphs."""

import contextlib
import faulthandler
import os
import random
import sys
import types
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from graphmin_widget.checks.check import DEVICE_FAULT, Check
from graphmin_widget.cli import ranks
from graphmin_widget.cli.output import say
from graphmin_widget.cli.supervisor import DEVICE_FAILED, Supervision
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.system.heartbeat import Activity, Beat, Heartbeat
from graphmin_widget.system.user_traceback import print_from
from graphmin_widget.watching.caught import Caught
from graphmin_widget.watching.program_report import UserScript
from graphmin_widget.watching.watcher import Orders

# The user's own NaN may be harmless, so the script goes on for a while in case a compiler is wrong.
_CALLS_AFTER_NAN = 200
_keep_alive: list[types.ModuleType] = []


def capture(
    path: Path,
    arguments: list[str],
    check: Check,
    stops: bool,
    before_call: int | None,
    supervision: Supervision,
    once: bool,
) -> Caught:
    """With `before_call`, the script ends just before that compiled call runs."""
    heartbeat = Heartbeat(Path(supervision.heartbeat))
    orders = Orders(
        check, stops, _CALLS_AFTER_NAN, before_call or 0, supervision.stop_before, heartbeat
    )
    orders = replace(orders, on_device_fault=partial(_leave_to_supervisor, path))
    if not (once or before_call or ranks.is_distributed()):
        orders = replace(orders, script=UserScript(path.absolute(), tuple(arguments), say))
    if supervision.status == DEVICE_FAILED:
        orders = replace(orders, what_ended_it=DEVICE_FAULT)
    caught, ending, has_failed = Caught(False, orders), "finished", False
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(supervision.seed)
    faulthandler.enable()
    try:
        with contextlib.chdir(Path.cwd()), caught:
            _execute(path, arguments)
    except SystemExit as leaving:
        ending, has_failed = f"called sys.exit({leaving.code!r})", bool(leaving.code)
    except Exception as error:
        print_from(str(path.absolute()), error)
        ending, has_failed = f"raised {type(error).__name__}", True
    finally:
        heartbeat.write(Beat(Activity.OTHER))
    if not caught.has_calls and has_failed:
        raise GraphminError(f"{path} {ending} before it called anything compiled. Fix that first.")
    if not caught.has_calls:
        raise NothingFails(
            f"Nothing fails: {path} {ending} without compiling or exporting anything. "
            "Give it the arguments that make it fail. Calls in its subprocesses are not seen."
        )
    report = caught.report
    if supervision.stop_before and not report.was_stopped:
        raise GraphminError(
            f"The script {supervision.ending}, but took another course when it was run again. Make "
            "it repeatable, or stop it earlier with --call."
        )
    if caught.error:
        print_from(str(path.absolute()), caught.error)
    if before_call and report.was_stopped:
        say(f"Stopped the script before compiled call {before_call}.")
    else:
        is_cut_short = report.was_stopped or caught.error
        say(
            " ".join(filter(None, ["" if is_cut_short else f"The script {ending}.", report.news()]))
        )
    return caught


def _leave_to_supervisor(path: Path, error: Exception) -> None:
    print_from(str(path.absolute()), error)
    sys.stdout.flush()
    os._exit(DEVICE_FAILED)


def _execute(path: Path, arguments: list[str]) -> None:
    # It stays `__main__` afterwards, since its functions are traced and pickled later.
    module, source = types.ModuleType("__main__"), path.absolute()
    module.__file__ = str(source)
    _keep_alive.append(sys.modules["__main__"])
    sys.modules["__main__"], sys.argv = module, [str(path), *arguments]
    sys.path.insert(0, str(source.resolve().parent))
    streams = sys.stdout, sys.stderr
    try:
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    finally:
        sys.stdout, sys.stderr = streams
        sys.stdout.flush()
