from dataclasses import replace

import torch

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
