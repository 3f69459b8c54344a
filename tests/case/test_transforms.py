import pytest
import torch
from torch.func import grad, jvp

import graphmin_widget as gw
from graphmin_widget._torch import functorch
from tests.helpers import breaks_relu, has, operators

pytestmark = pytest.mark.usefixtures("scripts_in_forks")

TRANSFORMED = {
    "vmap": lambda x: torch.vmap(torch.sin)(x),
    "grad": lambda x: grad(lambda a: a.sin().sum())(x),
    "jvp": lambda x: jvp(torch.sin, (x,), (x.cos(),))[1],
    "vmap of grad": lambda x: torch.vmap(grad(lambda a: a.sin().sum()))(x),
}


def is_inside_a_transform():
    return torch._C._are_functorch_transforms_active()


@pytest.mark.parametrize("transformed", TRANSFORMED.values(), ids=TRANSFORMED)
def test_a_transform_before_the_failure_is_replaced_by_its_value(transformed):
    if torch.__version__ < "2.13" and transformed is not TRANSFORMED["vmap"]:
        pytest.skip("this Dynamo cannot read the calls that it writes for grad and jvp")

    def model(x):
        return torch.relu(transformed(x) - 9).exp()

    x = torch.randn(2, 3)
    minimizer = gw.Minimizer(model, x, backend=breaks_relu, workers=0)
    assert minimizer.try_keeping(["relu"]).accepted
    assert operators(minimizer.result.graph_module) == ["relu"]
    torch.testing.assert_close(minimizer.result.inputs[0], transformed(x) - 9)
    assert not is_inside_a_transform()


def test_both_ends_of_a_transform_stay_while_it_wraps_a_value():
    minimizer = gw.Minimizer(TRANSFORMED["vmap"], torch.ones(2, 3), check=has("_add_batch_dim"))
    assert operators(minimizer.run("classic").graph_module) == [
        "_vmap_increment_nesting",
        "_add_batch_dim",
        "_vmap_decrement_nesting",
    ]


def test_a_transform_that_is_not_left_is_left_afterwards():
    with functorch.restoring_state():
        torch._C._functorch._grad_increment_nesting()
        torch._C._functorch._vmap_increment_nesting(2, "error")
        torch._C._functorch._jvp_increment_nesting()
        torch.autograd.forward_ad.enter_dual_level()
        torch._C._autograd._saved_tensors_hooks_disable("no hooks")
        assert is_inside_a_transform()
    assert not is_inside_a_transform()
    assert jvp(torch.sin, (torch.zeros(1),), (torch.ones(1),))[1] == 1
    with torch.autograd.graph.save_on_cpu():
        torch.ones(1, requires_grad=True).sin().backward()
