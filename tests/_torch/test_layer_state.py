from torch import nn

from graphmin_widget._torch import layer_state


def test_own_tensors_include_buffers_and_empty_slots_but_not_children():
    tensors = layer_state.own_tensors(norm := nn.BatchNorm1d(2, affine=False))
    assert tensors["weight"] is None and tensors["running_mean"] is norm.running_mean
    assert layer_state.own_tensors(nn.Sequential(norm)) == {}


def test_children_and_both_kinds_of_forward_hook_are_noticed():
    plain, before, after = nn.ReLU(), nn.ReLU(), nn.ReLU()
    before.register_forward_pre_hook(print)
    after.register_forward_hook(print)
    assert not layer_state.has_children_or_hooks(plain)
    assert all(map(layer_state.has_children_or_hooks, (before, after, nn.Sequential(plain))))


def test_only_a_recurrent_layer_has_references_to_its_weights():
    rnn = nn.GRU(2, 2)
    assert layer_state.rnn_weight_references(rnn)[0]() is rnn.weight_ih_l0
    assert layer_state.rnn_weight_references(nn.Linear(2, 2)) == []
