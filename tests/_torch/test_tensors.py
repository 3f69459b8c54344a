import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing._internal.two_tensor import TwoTensor

from graphmin_widget._torch import tensors


def test_views_share_the_storage_id_that_a_weak_reference_has():
    x = torch.ones(4)
    assert tensors.storage_id(x[1:]) == StorageWeakRef(x.untyped_storage()).cdata
    assert tensors.storage_id(x) != tensors.storage_id(x.clone())


def test_the_version_counts_changes_unless_it_is_preserved():
    x = torch.ones(2)
    with tensors.preserved_version(x):
        x.add_(1)
    assert tensors.version(x) == 0
    x[0].add_(1)
    assert tensors.version(x) == 1


def test_zero_tensors_and_negated_views_keep_their_flags():
    assert tensors.is_zero_tensor(tensors.zero_tensor((2,), torch.float64, "cpu"))
    assert not tensors.is_zero_tensor(torch.zeros(2))
    negated = tensors.negated_view(torch.ones(1))
    assert negated.is_neg() and negated.item() == -1


def test_both_kinds_of_hook_are_seen():
    x, y = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    assert not tensors.has_hooks(x)
    x.register_hook(print)
    y.register_post_accumulate_grad_hook(print)
    assert tensors.has_hooks(x) and tensors.has_hooks(y)


def test_a_wrapper_subclass_gives_its_inner_tensors():
    assert tensors.wrapped_tensors(TwoTensor(torch.ones(1), torch.zeros(1))) == [1, 0]
    assert tensors.wrapped_tensors(torch.ones(1)) == []


def test_parameters_and_buffers_include_those_that_are_none():
    found = tensors.parameters_and_buffers(torch.nn.BatchNorm1d(2, affine=False))
    assert found["weight"] is None and found["running_var"].tolist() == [1, 1]
