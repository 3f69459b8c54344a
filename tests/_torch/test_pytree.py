import torch

from graphmin_widget._torch.pytree import tree_leaves


def test_leaves_come_in_order_from_plain_and_registered_containers():
    largest = torch.tensor([1.0, 5.0]).max(0)
    assert tree_leaves({"a": (1, [2]), "b": largest}) == [1, 2, 5.0, 1]
