import torch

from graphmin_widget._torch import autograd_graph


def test_nodes_are_numbered_in_order():
    early = torch.ones(1, requires_grad=True).sin()
    mark = autograd_graph.next_node_number()
    numbers = [autograd_graph.node_number(t.grad_fn) for t in (early, early.cos())]
    assert numbers[0] < mark <= numbers[1]


def test_a_hook_learns_what_is_needed_and_when_backward_ends():
    a, b = (torch.ones(1, requires_grad=True).sin() for _ in range(2))
    product, seen = a * b, []

    def hook(*_):
        autograd_graph.after_backward(lambda: seen.append("end"))
        seen.extend(autograd_graph.is_needed(t.grad_fn) for t in (a, b))

    product.grad_fn.register_hook(hook)
    torch.autograd.grad(product, a)
    assert seen == [True, False, "end"] and not autograd_graph.is_backward_compiled()


def test_saved_tensor_hooks_can_be_hidden():
    x, packed = torch.ones(1, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(packed.append, lambda _: x):
        with autograd_graph.without_saved_tensor_hooks():
            x.sin()
        assert not packed
        x.sin()
    assert len(packed) == 1
