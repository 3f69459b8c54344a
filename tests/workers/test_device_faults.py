"""Faults that a GPU reports late, on a CPU stand-in. tests/gpu has the real thing."""

import errno
import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from torch._inductor.compile_worker.subproc_pool import SubprocException

import graphmin_widget as gw
from graphmin_widget.capturing.call import call_of
from graphmin_widget.case.moving import moved_to
from graphmin_widget.checks import rounding, tolerances
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.kinds import exception
from graphmin_widget.repro import verification
from graphmin_widget.repro.writer import Recipe, ReproWriter
from graphmin_widget.runtime import accelerators
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.targets.target import Target
from graphmin_widget.workers import machine_faults
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.spawned import Spawned
from tests.helpers import case_of, operators, run_python, said

FAULT = "CUDA error: device-side assert triggered"
LATE_DEVICE = f"""
import sys, torch
from graphmin_widget.runtime import accelerators

@torch.library.custom_op("late::gather", mutates_args=())
def gather(x: torch.Tensor) -> torch.Tensor:
    sys.has_faulted = getattr(sys, "has_faulted", False) or bool(x.max() > 5)
    return x.clone()

gather.register_fake(torch.empty_like)

def synchronize(device):
    if getattr(sys, "has_faulted", False):
        raise RuntimeError({FAULT!r})

def install():
    accelerators.synchronize = synchronize

def model(x):
    return gather(x.abs()).cos()
"""


def described(error):
    try:
        raise error
    except Exception as raised:
        return exception.describe(raised, "run")


@pytest.mark.slow
def test_a_late_fault_is_found_in_workers_and_never_run_in_the_users_process():
    Path("late.py").write_text(LATE_DEVICE)
    done = run_python(
        "import sys, torch, late, graphmin_widget as gw\n"
        "m = gw.Minimizer(late.model, torch.full((2,), 9.), backend='eager', setup=late.install)\n"
        "print(m.result.failure.identity, m.progress.notes, hasattr(sys, 'has_faulted'))"
    )
    assert "('kernel fault', 'device-side assert')" in done.stdout, done.stderr
    assert done.stdout.endswith("False\n")


@pytest.mark.thorough
def test_a_script_whose_kernel_fails_is_shrunk_from_what_was_saved():
    Path("late.py").write_text(LATE_DEVICE)
    Path("train.py").write_text(
        "import torch, late\nlate.install()\nstep = torch.compile(late.model, backend='eager')\n"
        "for size in range(9):\n    step(torch.full((2,), float(size)))\n"
    )
    done = run_python(
        "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'graphmin_widget', 'run', "
        "'train.py', '--setup', 'late:install'])",
    )
    assert "the 7th call of model" in done.stderr and "A kernel failed on the device" in done.stderr
    assert "gather" in done.stdout and "cos" not in done.stdout, done.stderr


def test_a_poisoned_process_is_told_to_restart(monkeypatch):
    monkeypatch.setattr(accelerators, "is_this_process_poisoned", lambda: True)
    with pytest.raises(gw.GraphminError, match="Restart Python"):
        gw.minimize(torch.sin, torch.ones(1))


@pytest.mark.parametrize(
    "message",
    [
        FAULT,
        "CUDA driver error: an illegal memory access was encountered",
        "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm(...)`",
    ],
)
def test_a_fault_is_fatal_and_its_script_is_verified_in_any_librarys_words(message):
    failure = described(RuntimeError(message))
    Path("repro.py").write_text("")
    assert failure.is_fatal
    for printed, is_same in [(message, True), (FAULT, True), ("ValueError", False)]:
        assert verification.reproduces(Path("repro.py"), failure, lambda _: (1, printed)) == is_same  # noqa: B023


def test_a_script_picks_its_gpu_and_waits_for_it():
    case = moved_to(case_of(lambda x: x.sin(), torch.ones(2)), "cuda:1")
    text = ReproWriter(lambda: Recipe(Check(), None, 9)).preview(case, described(KeyError()))
    assert "torch.accelerator.set_device_index(1)" in text
    assert text.endswith("torch.accelerator.synchronize()\n")


@pytest.mark.slow
def test_a_worker_that_saw_a_fault_is_replaced():
    def fail(emit):
        emit(("pid", os.getpid()))
        raise RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")

    pool = Spawned(1, None)
    first, second = (said(pool.submit(fail, 60).wait(), "pid") for _ in range(2))
    pool.close()
    assert first != second


@pytest.mark.slow
def test_workers_without_a_context_are_done_without_and_setup_is_not_blamed(tmp_path):
    def one_context():
        accelerators.start = functools.cache(lambda _: (tmp_path / "context").mkdir())

    executor = Executor(2)
    executor._pool = Spawned(2, one_context)
    tickets = [executor.submit(job := lambda emit: emit(("pid", os.getpid()))) for _ in range(2)]
    assert len({said(executor.run(job, ticket), "pid")[0] for ticket in tickets}) == 1
    executor.close()
    with pytest.raises(gw.GraphminError, match="could not start cpu") as raised:
        executor.run(job)
    executor.close()
    assert "setup" not in str(raised.value).partition("error was")[0]


def from_a_subprocess(place, message):
    return SubprocException(
        'Traceback (most recent call last):\n  File "/x/compile_tasks.py", '
        f'line 1, in build\n    go()\n  File "/triton/compiler/{place}.py", line 7, in visit\n'
        f"    raise it\ntriton.errors.CompilationError: at 3:4:\n  y = x\n  ^\n{message}\n",
        "triton_poi_fused_add_0",
    )


def test_errors_from_the_compile_pool_are_told_apart_and_not_blamed_on_the_cache():
    first, again, other = (
        described(from_a_subprocess("code_generator", message))
        for message in ("Cannot make 3 compatible", "Cannot make 8 compatible", "Bad dtype")
    )
    assert first.is_same_as(again) and not first.is_same_as(other)
    assert first.title == "CompilationError while building a kernel"
    assert not machine_faults.may_be_from_the_cache(first)


def test_eager_mode_running_out_of_memory_is_not_shrunk_as_the_bug(monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Target, "reference", no_room)
    with pytest.raises(gw.GraphminError, match="could not be checked, because eager mode ran out"):
        gw.minimize(lambda x: x.sin(), torch.ones(2), backend="eager", workers=0)


@pytest.mark.parametrize("device", ["mps", "cuda"], ids=["no float64", "no room"])
def test_the_float64_run_moves_to_the_cpu_if_the_device_cannot_do_it(device, monkeypatch):
    real, places = rounding._runs, []

    def runs(case, times):
        places.append(case.settings.device)
        if case.settings.device != "cpu":
            raise torch.OutOfMemoryError
        return real(case, times)

    monkeypatch.setattr(rounding, "_runs", runs)
    case = moved_to(case_of(lambda x: x.sin(), torch.ones(2)), device)
    (first, *_), why = rounding.precise_runs(case)
    assert places == ([device, "cpu"] if device == "cuda" else ["cpu"]) and not why
    assert [values[0].dtype for values in first.values()] == [torch.float64]


def test_float32_is_compared_loosely_only_where_tf32_may_be_used():
    def model(x, w):
        return x.sin(), torch.conv1d(x, w)

    case = moved_to(case_of(model, torch.ones(1, 1, 2), torch.ones(1, 1, 1)), "cuda")
    exact = replace(case, settings=replace(case.settings, state={"cudnn_tf32": False}))
    found = [tolerances.by_node(each) for each in (case, exact)]
    assert [(each["sin"].least, each["conv1d"].least) for each in found] == [
        (1e-4, 4e-3),
        (1e-4, 1e-4),
    ]


def test_the_device_is_found_in_a_closure_or_a_dataclass():
    @dataclass
    class Batch:
        x: torch.Tensor

    held = torch.ones(1, device="meta")
    assert call_of(lambda: held + 1, None, None).settings.device == "meta"
    assert call_of(lambda batch: batch.x, (Batch(held),), None).settings.device == "meta"


def wrong_on_replay(gm, example_inputs, mode=None):
    runs = []

    def run(*arguments):
        runs.append(None)
        has_relu = any(node.target == "relu" for node in gm.graph.nodes)
        return [out + (has_relu and len(runs) > 1) for out in gm(*arguments)]

    return run


def test_a_bug_that_shows_once_cuda_graphs_replay_is_not_flaky(scripts_in_forks):
    keywords = {"backend": wrong_on_replay, "mode": "reduce-overhead", "workers": 0}
    result = gw.minimize(lambda x: x.sin().relu().cos(), torch.randn(3), **keywords)
    assert (operators(result.graph_module), result.failure_rate) == (["relu"], 1)
    assert result.write_repro().verified


def test_an_overwritten_output_is_explained():
    with pytest.raises(RuntimeError), gw.capture() as caught:
        torch.compile(lambda x: x.cos(), backend="eager")(torch.ones(1))
        raise RuntimeError("Error: accessing tensor output of CUDAGraphs that has been overwritten")
    with pytest.raises(gw.GraphminError, match="cudagraph_mark_step_begin") as raised:
        gw.minimize(caught, workers=0)
    assert not isinstance(raised.value, gw.NothingFails)


def test_a_mapped_file_that_windows_will_not_delete_is_left_for_later(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "in use")

    folder = RunFolder(tmp_path)
    folder.tensors.mkdir()
    (file := folder.tensors / ("a" * 24)).touch()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse)
        folder.keep_only(set())
    folder.keep_only(set())
    assert not file.exists()
