import torch
from torch.autograd import forward_ad

from graphmin_widget._torch import functorch


def test_dynamo_writes_transforms_with_the_calls_that_we_list():
    targets = []

    def backend(module, _):
        targets.extend(node.target for node in module.graph.nodes if callable(node.target))
        return module

    def fn(x):
        slopes = torch.vmap(torch.func.grad(lambda y: y.sin()))(x)
        return slopes, torch.func.jvp(lambda y: y.cos(), (x,), (x,))

    torch.compile(fn, backend=backend, fullgraph=True)(torch.ones(2))
    by_name = {target.__name__: target for target in targets}
    assert by_name.keys() >= functorch.STATE_CHANGING_CALLS | functorch.WRAPPING_CALLS
    assert functorch.is_transform_call(f"{by_name['_add_batch_dim'].__module__}.")


def test_a_value_inside_vmap_is_wrapped_and_new_ones_are_not_while_suspended():
    x = torch.ones(3)

    def inside(row):
        assert functorch.is_wrapped(row) and functorch.unwrapped(row) is x
        with functorch.suspended():
            assert not functorch.is_wrapped(torch.rand(1))  # vmap would refuse this
        return row

    torch.vmap(inside)(x)


def test_transforms_that_are_left_open_are_exited():
    with functorch.restoring_state():
        torch._C._functorch._vmap_increment_nesting(2, "error")
        torch._C._functorch._grad_increment_nesting()
        forward_ad.enter_dual_level()
    assert torch._C._functorch.get_dynamic_layer_stack_depth() == 0
    with forward_ad.dual_level() as level:
        assert level == 0
