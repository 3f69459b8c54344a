import pytest
import torch

from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.restoring import Everything, Restorer


def round_trip(tree, folder=None):
    values = Recorder(folder).record(tree, "x")
    return Restorer(values, Everything()).restore(values)


TENSORS = {
    "transposed": lambda: torch.randn(3, 4).T,
    "offset": lambda: torch.arange(12.0)[2::3],
    "expanded": lambda: torch.randn(1, 3).expand(4, 3),
    "conjugate": lambda: torch.randn(3, dtype=torch.complex64).conj(),
    "negative": lambda: torch.randn(3, dtype=torch.complex64).conj().imag,
    "zero": lambda: torch._efficientzerotensor(3),
    "empty": lambda: torch.empty(0, 3),
    "scalar": lambda: torch.tensor(3, dtype=torch.uint8),
    "bfloat16": lambda: torch.randn(3).bfloat16(),
    "leaf": lambda: torch.randn(3, requires_grad=True),
    "activation": lambda: torch.randn(3, 2, requires_grad=True).sin().T,
    "parameter": lambda: torch.nn.Parameter(torch.randn(2)),
    "large": lambda: torch.randn(300, 300),
}


@pytest.mark.parametrize("make", TENSORS.values(), ids=TENSORS)
def test_a_tensor_comes_back_with_its_layout_and_flags(make, tmp_path):
    def traits(t):
        layout = t.shape, t.stride(), t.storage_offset(), t.dtype, type(t)
        return layout, t.requires_grad, t.is_leaf, t.is_conj(), t.is_neg(), t._is_zerotensor()

    tensor = make()
    back = round_trip(tensor, tmp_path)
    assert traits(back) == traits(tensor)
    assert back.detach().clone().tolist() == tensor.detach().clone().tolist()


def test_views_of_one_storage_still_share_it_and_equal_tensors_do_not():
    base = torch.zeros(6)
    a, b, bits, other = round_trip([base[:4], base[2:], base.view(torch.int32), torch.zeros(6)])
    a.fill_(1)
    assert b.tolist() == [1, 1, 0, 0]
    assert bits[0] != 0
    assert not other.any()


def test_changing_a_mapped_tensor_does_not_change_the_stored_one(tmp_path):
    value = Recorder(tmp_path).record(torch.ones(100_000), "x")
    Restorer(value).restore(value).zero_()
    assert Restorer(value).restore(value).all()


def test_equal_storages_are_stored_once(tmp_path):
    Recorder(tmp_path).record([torch.ones(100_000), torch.ones(100_000)], "x")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_module_that_holds_a_computed_tensor_is_copied():
    module = torch.nn.Linear(2, 2)
    module.cached = module.weight * 2
    back = round_trip(module)
    assert back is not module
    torch.testing.assert_close(back.cached, module.cached)


def test_sparse_tensors_and_recurrent_modules_are_carried():
    sparse, lstm = torch.eye(3).to_sparse(), torch.nn.LSTM(2, 2)
    sparse_back, lstm_back = round_trip([sparse, lstm])
    x = torch.randn(3, 2)
    torch.testing.assert_close((sparse_back, lstm_back(x)), (sparse, lstm(x)))
