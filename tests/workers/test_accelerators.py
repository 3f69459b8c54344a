"""The logic around a GPU, on stand-ins. tests/gpu has the real thing."""

import os
import time

import pytest
import torch

from graphmin_widget.checks.check import Check
from graphmin_widget.checks.kinds import exception
from graphmin_widget.jobs import survey
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.runtime import accelerators
from graphmin_widget.workers import choice, gpu_info
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.gpu_info import Gpu
from graphmin_widget.workers.placement import Placement
from graphmin_widget.workers.spawned import Spawned
from tests.helpers import case_of, said

GB = 1 << 30
FAULT = "CUDA error: device-side assert triggered"
CARDS = [
    Gpu("GPU-a", "H100", 9 * GB),
    Gpu("GPU-b", "H100", 5 * GB),
    Gpu("GPU-c", "T4", 99 * GB),
    Gpu("GPU-d", "H100", 2 * GB),
]


def placed(placement, count):
    taken = []
    for _ in range(count):
        taken.append(placement.next_gpu(taken))
    return "".join(card.uuid[-1] for card in taken)


def test_workers_spread_over_gpus_of_one_model_while_they_fit():
    placement = Placement(CARDS, 1)
    assert placement.workers(8) == 1
    placement.peak = 2 * GB  # so a worker needs 4
    assert (placement.workers(8), placement.workers(2), placed(placement, 3)) == (3, 2, "baa")
    assert placement.variables(CARDS[1]) == {}
    assert placement.variables(CARDS[0]) == {"CUDA_VISIBLE_DEVICES": "GPU-b,GPU-a,GPU-c,GPU-d"}
    assert [placed(Placement(CARDS, 0, turn=turn), 1) for turn in range(4)] == list("abda")
    placement.peak = 50 * GB
    assert (placement.workers(8), placed(placement, 2)) == (1, "bb")

    alone = Placement([CARDS[0]._replace(exclusive=True)], 0)
    alone.peak = 1
    assert alone.workers(8) == 1


def test_a_number_of_workers_is_honoured_and_the_default_is_careful(monkeypatch):
    for visible in (CARDS, []):
        monkeypatch.setattr(gpu_info, "nvidia_gpus", visible.copy)
        assert [choice.pool_for(n, "cuda:1", None).size for n in (None, 7)] == [1, 7]


@pytest.mark.slow
def test_workers_spread_once_a_job_has_shown_its_needs_and_a_poisoned_one_is_replaced(tmp_path):
    def stand_in():
        accelerators.release_memory = lambda _: 2 * GB
        accelerators.is_poisoned = lambda _: "POISONED" in os.environ

    def who(emit):
        emit(("who", (os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"))))

    def poison(emit):
        who(emit)
        os.environ["POISONED"] = "1"
        (tmp_path / "started").touch()
        time.sleep(0.3)

    def wait_for_the_other(emit):
        who(emit)
        (tmp_path / f"{os.getpid()}.here").touch()
        while len(list(tmp_path.glob("*.here"))) < 2:
            time.sleep(0.05)

    pool = Spawned(2, stand_in, "cpu", Placement(CARDS, 1))
    try:
        ticket, deadline = pool.submit(poison, 60), time.monotonic() + 120
        while not (tmp_path / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        # There is room for one so far, so this job is waiting as the first worker ends.
        second, first = pool.submit(who, 60).wait(), ticket.wait()
        assert (first.ending, second.ending) == ("finished", "finished")
        assert said(first, "who")[-1][0] != said(second, "who")[-1][0]
        assert pool.size == 2
        tickets = [pool.submit(wait_for_the_other, 120) for _ in range(2)]
        seen = {said(ticket.wait(), "who")[-1][1] for ticket in tickets}
        assert seen == {os.environ.get("CUDA_VISIBLE_DEVICES"), "GPU-b,GPU-a,GPU-c,GPU-d"}
    finally:
        pool.close()


@pytest.fixture
def late_fault(monkeypatch):
    """Makes `neg` fail as a kernel does: not when it is called, but at each wait after that."""
    faults = []

    def synchronize(_device):
        if faults:
            raise RuntimeError(FAULT)

    case = case_of(lambda x: (x.sin().neg(), x.cos()), torch.ones(2))
    monkeypatch.setattr(torch.Tensor, "neg", lambda x: faults.append(x) or -x)
    monkeypatch.setattr(accelerators, "synchronize", synchronize)
    executor = Executor()
    submit = executor.pool.submit
    # As a new worker would, each job starts on a sound device.
    monkeypatch.setattr(executor.pool, "submit", lambda *job: faults.clear() or submit(*job))
    return case, Oracle(Check(), executor)


def test_a_survey_blames_the_node_that_poisoned_the_device_and_no_other(late_fault):
    case, oracle = late_fault
    runs = {node.name: node.facts.runs for node in oracle.surveyed(case).graph.nodes}
    assert runs == {"x": True, "sin": True, "neg": False, "cos": True}


def test_a_late_error_in_the_eager_run_is_not_the_compilers(late_fault):
    case, oracle = late_fault
    failure = oracle.ask(oracle.query(case)).failure
    assert (failure.during, failure.text.splitlines()[0]) == ("eager", f"RuntimeError: {FAULT}")


def test_a_late_error_is_not_recorded_as_a_value(late_fault):
    with pytest.raises(RuntimeError, match=FAULT):
        survey.record(late_fault[0], ["neg"], None)


def test_a_kernels_fault_is_the_same_failure_wherever_it_surfaces():
    def failure(message, place):
        try:
            exec(compile(f"raise RuntimeError({message!r})", place, "exec"))
        except RuntimeError as error:
            return exception.describe(error, "run")

    first = failure(FAULT, "a.py")
    assert first.is_same_as(failure("Triton Error [CUDA]: device-side assert triggered", "b.py"))
    assert not first.is_same_as(failure("CUDA error: an illegal memory access was", "a.py"))
