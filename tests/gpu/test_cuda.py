import os
from dataclasses import replace

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.capturing.call import call_of
from graphmin_widget.checks.check import Check
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.workers import devices, gpu_info
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.placement import Placement
from tests.helpers import breaks_relu, case_of, operators, run_python, run_script, said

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


def test_a_run_is_paused_moved_there_and_back_finished_and_its_script_run():
    def model(x):
        return torch.relu((x @ x).sin() - 2).cos().exp()

    options = {f"{kind}.inject_relu_bug_TESTING_ONLY": "accuracy" for kind in ("cpp", "triton")}
    minimizer = gw.Minimizer(model, torch.randn(8, 8, device="cuda"), options=options, workers=1)
    stop_listening = minimizer.subscribe(lambda: minimizer.history and minimizer.pause())
    minimizer.run()
    stop_listening()
    assert minimizer.history and not minimizer.done
    minimizer.move_to("cpu")
    minimizer.step()
    minimizer.move_to("cuda")
    result = minimizer.run()
    assert operators(result.graph_module) == ["relu"] and result.inputs[0].is_cuda
    status, output = run_script(result.run_dir / "repro.py")
    assert status and "mismatch" in output


def test_a_poisoned_process_is_told_to_restart():
    done = run_python(
        "import torch, graphmin_widget as gw\n"
        "x = torch.ones(1, device='cuda')\n"
        "x.index_select(0, torch.tensor([9], device='cuda'))\n"
        "gw.minimize(torch.sin, x)\n"
    )
    assert "Restart Python" in done.stderr


@pytest.mark.parametrize("name", ["square", "square_op"])
def test_a_triton_kernel_reaches_workers_and_the_script(name):
    from tests.gpu import kernels

    square = getattr(kernels, name)
    inputs = -torch.ones(20, device="cuda")
    minimizer = gw.Minimizer(lambda x: square(x.sin()).sqrt(), inputs, check="nan", workers=1)
    repro = minimizer.run().write_repro()
    assert repro.verified and "@triton.autotune" in repro.text


def test_a_triton_compile_error_has_one_identity_however_it_was_built():
    def failure(threads):
        options = {"triton.inject_relu_bug_TESTING_ONLY": "compile_error"}
        options["compile_threads"] = threads
        inputs = torch.ones(4, device="cuda")
        minimizer = gw.Minimizer(lambda x: x.relu(), inputs, options=options, workers=1)
        minimizer.close()
        assert minimizer.progress.notes == ()
        return minimizer.result.failure

    assert failure(1).is_same_as(failure(2))


def test_comparing_holds_little_more_than_the_weights():
    weights = [torch.randn(2048, 2048, device="cuda") / 45 for _ in range(4)]
    size = sum(weight.nbytes for weight in weights)

    def model(x, a, b, c, d):
        return torch.relu(x @ a @ b @ c @ d)

    case = case_of(model, torch.ones(1, 2048, device="cuda"), *weights)
    case = replace(case, settings=replace(case.settings, backend=breaks_relu))
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    oracle = Oracle(Check())
    assert oracle.ask(oracle.query(case)).failure.kind == "mismatch"
    assert torch.cuda.max_memory_allocated() - before < 2.5 * size


def test_a_tensor_in_a_closure_chooses_the_device_and_cuda_graphs_raise_no_alarm():
    weight = torch.randn(8, 8, device="cuda")
    assert call_of(lambda: weight.sin(), None, None).settings.device == "cuda:0"
    with pytest.raises(gw.NothingFails):
        gw.minimize(lambda x: (x @ weight).sin(), weight, mode="reduce-overhead", workers=1)


def test_a_device_is_compared_with_the_cpu():
    keywords = {"backend": None, "device": "cuda", "check": gw.checks.mismatch(rtol=0, atol=0)}
    result = gw.minimize(lambda x: (x @ x.T).sin(), torch.randn(64, 4096), **keywords)
    assert result.failure.kind == "mismatch" and result.inputs[0].is_cuda
