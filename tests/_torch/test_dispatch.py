import torch

from graphmin_widget._torch import dispatch

aten = torch.ops.aten


class Names(dispatch.Mode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def call(self, op, args, kwargs):
        self.seen.append(dispatch.name_of(op))
        return op(*args, **kwargs)


def test_a_mode_sees_operators_inside_a_subclass_and_takes_parameters():
    from torch.testing._internal.two_tensor import TwoTensor

    pair, weight = TwoTensor(torch.ones(1), torch.ones(1)), torch.nn.Parameter(torch.ones(1))
    with Names() as mode:
        pair.sin(), weight.data
        with dispatch.without_modes():
            weight.cos()
    assert mode.seen.count("sin") == 2 and "cos" not in mode.seen


def test_each_nature_and_what_an_operator_writes():
    ops = aten.sin.default, aten.rand.default, torch.ops._c10d_functional.all_reduce.default
    assert list(map(dispatch.nature_of, ops)) == ["pure", "random", "collective"]
    assert dispatch.written_by(aten.add_.Tensor) == ("self",)
