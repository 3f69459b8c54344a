import os

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.workers import devices, gpu_info
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.placement import Placement
from tests.helpers import breaks_relu, operators, run_python, run_script, said

pytestmark = [pytest.mark.cuda, pytest.mark.slow]

CLEAN_PROCESS = """
import torch, graphmin_widget as gw

minimizer = gw.Minimizer(
    lambda x: torch.relu(x + torch.ones(4)).sin(), torch.randn(4), device="cuda",
    backend="relu_compile_error_TESTING_ONLY",
)
minimizer.run()
print({rerun.verdict for rerun in minimizer.compare_devices()}, torch.cuda.is_initialized())
"""


def test_a_model_on_the_cpu_is_shrunk_on_the_gpu_without_a_context_in_the_users_process():
    assert run_python(CLEAN_PROCESS).stdout.splitlines()[-1] == "{'same'} False"


def test_a_model_on_the_cpu_is_shrunk_in_forks_though_there_is_a_gpu():
    minimizer = gw.Minimizer(lambda x: torch.relu(x).sin(), torch.randn(4), backend=breaks_relu)
    assert minimizer.run().failure.kind == "mismatch"
    assert minimizer.progress.notes == ()


def test_a_case_on_the_gpu_is_shrunk_and_moved_to_the_cpu():
    def model(x):
        return torch.relu(x - torch.ones(4, device="cuda")).cpu().sin()

    minimizer = gw.Minimizer(model, torch.randn(4, device="cuda"), backend=breaks_relu)
    minimizer.move_to("cpu")
    result = minimizer.run()
    assert operators(result.graph_module) == ["relu"]
    assert result.inputs[0].is_cpu


def test_a_device_side_assert_is_shrunk_to_the_call_that_trips_it():
    def model(x, index):
        return x.sin().index_select(0, index + 100).cos(), x.exp()

    result = gw.minimize(model, (torch.ones(4), torch.arange(2)), device="cuda", backend="eager")
    assert operators(result.graph_module) == ["index_select"]
    status, output = run_script(result.run_dir / "repro.py")
    assert status and "device-side assert" in output


def test_a_poisoned_worker_is_replaced_before_the_next_job():
    def poison(emit):
        emit(("pid", os.getpid()))
        torch.ones(1, device="cuda").index_select(0, torch.tensor([9], device="cuda"))

    def add(emit):
        emit(("answer", (os.getpid(), torch.ones(3, device="cuda").sum().item())))

    pool = pool_for(1, "cuda:0", None)
    first, second = (
        ticket.wait() for ticket in [pool.submit(j, 60, "cuda:0") for j in (poison, add)]
    )
    pool.close()
    pid, total = said(second, "answer")[-1]
    assert pid != said(first, "pid")[-1] and total == 3


def test_cards_are_named_and_swapped_as_torch_sees_them(monkeypatch):
    for index in range(torch.cuda.device_count()):
        assert torch.cuda.get_device_name(index) in devices.label(f"cuda:{index}")
    if not (visible := gpu_info.nvidia_gpus()):
        pytest.skip("NVML does not settle the order of the cards")
    for name, value in Placement(visible, 0).variables(visible[-1]).items():
        monkeypatch.setenv(name, value)
    printed = run_python("import torch; print(torch.cuda.get_device_properties(0).uuid)").stdout
    assert f"GPU-{printed.strip()}" == visible[-1].uuid
