"""Watching on a GPU. What cannot be compared there must be counted, and never raise an alarm."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import graphmin_widget as gw
from tests.watching.programs import clamps_products, failures

pytestmark = [pytest.mark.cuda, pytest.mark.slow]


@pytest.mark.parametrize("kernel", [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION])
def test_dropout_inside_fused_attention_is_compared_or_counted(kernel):
    model = torch.compile(
        lambda q: F.dropout(F.scaled_dot_product_attention(q, q, q, dropout_p=0.2), 0.1)
    )
    q = torch.randn(2, 4, 64, 32, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    with gw.capture() as caught, sdpa_kernel(kernel):
        for _ in range(3):
            model(q).float().square().sum().backward()
    watched = caught.record.watched()
    assert not failures(caught)
    assert (watched.forward_runs, watched.backward_runs) == (3, 3) or watched.unchecked


def test_cuda_graphs_give_the_same_numbers_and_raise_no_alarm():
    def program():
        torch.compiler.reset()
        torch.manual_seed(0)
        layer = torch.nn.Linear(32, 32, device="cuda")
        model, losses = (
            torch.compile(lambda x: F.dropout(layer(x), 0.1), mode="reduce-overhead"),
            [],
        )
        for _ in range(5):
            (loss := model(torch.randn(8, 32, device="cuda")).sum()).backward()
            losses.append(loss.item())
            layer.zero_grad()
        return losses

    expected = program()
    with gw.capture() as caught:
        assert program() == expected
    assert not failures(caught)


def test_a_late_fault_behind_dropout_is_found():
    model = torch.compile(lambda x: F.dropout(x, 0.5) * x, backend=clamps_products)
    with gw.capture(stop=True) as caught:
        for size in (1.0, 50.0, 1.0):
            model(torch.full((64,), size, device="cuda"))
    assert [finding.moment.call for finding in failures(caught)] == [2]


NCCL = """
import torch, torch.distributed._functional_collectives as collectives
torch.distributed.init_process_group("nccl")
torch.cuda.set_device(torch.distributed.get_rank())
world = torch.distributed.group.WORLD
step = torch.compile(lambda x: collectives.all_reduce(x.sin(), "sum", world) * 2)
for _ in range(3):
    step(torch.randn(8, device="cuda"))
torch.distributed.destroy_process_group()
"""


def test_a_collective_over_nccl_is_compared_on_every_rank():
    Path("train.py").write_text(NCCL)
    ranks = f"--nproc-per-node={min(torch.cuda.device_count(), 2)}"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", ranks, "train.py"]
    done = subprocess.run(
        [sys.executable, "-m", "graphmin_widget", "run", "--", *torchrun], timeout=600
    )
    assert done.returncode == 3
