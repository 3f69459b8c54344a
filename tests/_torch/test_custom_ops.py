from dataclasses import replace

import torch

import graphmin_widget as gw
from graphmin_widget._torch import custom_ops


def test_an_operator_is_defined_again_from_what_torch_recorded():
    @torch.library.custom_op("contract::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(lambda x: torch.empty_like(x))
    twice.register_autograd(lambda ctx, grad: grad * 7)
    found = custom_ops.behind("torch.ops.contract.twice.default")
    assert found in custom_ops.all_defined()

    replace(found, name="contract::again", module=None).define()
    x = torch.ones(1, requires_grad=True)
    y = torch.ops.contract.again(x)
    y.backward()
    assert (y.item(), x.grad.item()) == (2, 7)
    assert torch.ops.contract.again(x.to("meta")).is_meta


def test_a_kernel_for_one_device_reaches_workers_and_scripts(scripts_in_forks):
    @torch.library.custom_op("graphmin_test::scale", mutates_args=(), device_types="cuda")
    def scale(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    @scale.register_kernel("cpu")
    def on_the_cpu(x):
        return x / 0

    scale.register_fake(lambda x: x.new_empty(x.shape))
    result = gw.minimize(lambda x: scale(x.cos()), torch.ones(2), backend="eager", check="nan")
    repro = result.write_repro()
    assert repro.verified and 'register_kernel("cpu"' in repro.text
    assert 'device_types=("cuda",)' in repro.text
