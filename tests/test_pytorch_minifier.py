import copy
import inspect

import pytest
import torch
from torch import fx, nn
from torch._functorch import fx_minifier
from torch.fx.experimental.proxy_tensor import make_fx

import graphmin_widget as gw
from tests.helpers import calls, chain, has, has_nodes, operators


def shrink(gm, inputs, fails, **keywords):
    return gw.minifier(gm, inputs, fails, dump_state=lambda *_: None, **keywords)


def test_it_takes_the_arguments_of_pytorchs():
    ours, theirs = (inspect.signature(f).parameters for f in (gw.minifier, fx_minifier.minifier))
    assert [(p.name, p.kind) for p in ours.values()] == [(p.name, p.kind) for p in theirs.values()]


def test_one_operator_is_left_with_its_inputs():
    gm = make_fx(lambda x, y: ((x / 3 + 1) * y.cos() + 2,))(torch.randn(3), torch.randn(3))
    small, inputs = shrink(gm, [torch.randn(3), torch.randn(3)], has("mul"))
    assert (len(small.graph.nodes), len(inputs)) == (4, 2)


def test_a_predicate_may_index_the_outputs_and_return_a_tensor():
    def model(x):
        x = (x * 3).cos()
        zero = x - x
        return ((zero / zero + 3) * 2,)

    def makes_nan(gm, inputs):
        return not any(x.isnan().any() for x in inputs) and gm(*inputs)[0].isnan().any()

    small, inputs = shrink(make_fx(model)(torch.randn(3)), [torch.randn(3)], makes_nan)
    assert operators(small) == ["div"]
    assert len(inputs) == 1


def test_a_graph_that_only_returns_an_input_can_be_reached():
    def returns_an_input(gm, _):
        return any(node.op == "placeholder" for node in gm.graph.output_node().all_input_nodes)

    inputs = [torch.randn(3) for _ in range(3)]
    gm = make_fx(lambda a, b, c: (a.sin(), b, a * c.cos()))(*inputs)
    small, inputs = shrink(gm, inputs, returns_an_input)
    assert (len(small.graph.nodes), len(inputs)) == (2, 1)


def test_members_of_a_tuple_become_tensor_inputs():
    def model(a, b):
        std, mean = torch.std_mean(a)
        return (std + b * mean,)

    inputs = [torch.randn(3), torch.randn(3)]
    small, inputs = shrink(make_fx(model)(*inputs), inputs, has("add"))
    assert len(small.graph.nodes) == 4
    assert all(isinstance(value, torch.Tensor) for value in inputs)


def test_a_cut_holds_the_value_from_before_a_later_change_in_place():
    def model(x):
        a = x + 1
        b = a.cos()
        a.mul_(100)
        return a + b

    x = torch.randn(3)
    _, inputs = shrink(fx.symbolic_trace(model), [x], has("cos"))
    torch.testing.assert_close(inputs, [x + 1])


def test_a_cut_holds_the_value_that_an_earlier_change_in_place_led_to():
    def model(x):
        a = x + 1
        a.view(-1).mul_(2)
        return a.sin().cos()

    x = torch.randn(3)
    _, inputs = shrink(fx.symbolic_trace(model), [x], has("cos"))
    torch.testing.assert_close(inputs, [((x + 1) * 2).sin()])


def test_the_callers_inputs_statistics_and_rng_are_untouched():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.drop = nn.BatchNorm1d(3), nn.Dropout()

        def forward(self, x):
            return self.drop(self.norm(x.add_(1))).tanh()

    def fails(gm, inputs):
        gm(*inputs)
        return any(node.target == "norm" for node in calls(gm))

    gm, x = fx.symbolic_trace(Model()), torch.randn(4, 3)
    before = copy.deepcopy((gm.state_dict(), x, torch.get_rng_state(), gm.code))
    small, _ = shrink(gm, [x], fails)
    assert [node.name for node in calls(small)] == ["norm"]
    assert isinstance(small.norm, nn.BatchNorm1d)
    torch.testing.assert_close((gm.state_dict(), x, torch.get_rng_state()), before[:3])
    assert gm.code == before[3]


@pytest.mark.parametrize("trace", [lambda f, _: fx.symbolic_trace(f), lambda f, x: make_fx(f)(x)])
def test_dict_outputs_keep_their_keys(trace):
    x = torch.randn(3)
    gm = trace(lambda x: {"a": x.sin(), "b": x.exp().cos()}, x)
    small, inputs = shrink(gm, [x], lambda gm, inputs: has("cos")(gm, 0) and "b" in gm(*inputs))
    assert operators(small) == ["cos"]
    assert list(small(*inputs)) == ["b"]


def test_int_list_and_none_inputs_are_carried():
    def model(tensors, count, low):
        return torch.cat(tensors).repeat(count).clamp(low, 1.0).sin()

    inputs = [[torch.randn(2), torch.randn(3)], 2, None]
    small, left = shrink(fx.symbolic_trace(model), inputs, has("cat", "repeat", "clamp"))
    assert left[1:] == [2, None]
    assert small(*left)[0].shape == (10,)


def test_a_graph_that_raises_in_eager_mode_shrinks_to_the_call_that_raises():
    def raises(gm, inputs):
        try:
            gm(*inputs)
        except RuntimeError as error:
            return "shapes cannot be multiplied" in str(error)
        return False

    gm = fx.symbolic_trace(lambda x, y: (x.sin().cos() @ y.exp()).relu() + 1)
    small, _ = shrink(gm, [torch.randn(2, 3), torch.randn(4, 5)], raises)
    assert operators(small) == ["matmul"]


def test_a_predicate_may_read_the_meta_of_nodes():
    gm, inputs = chain(8)
    calls(gm)[5].meta["culprit"] = True
    small, _ = shrink(gm, inputs, lambda gm, _: any("culprit" in n.meta for n in calls(gm)))
    assert [node.meta for node in calls(small)] == [calls(gm)[5].meta]


def test_an_interrupt_in_the_predicate_propagates():
    def interrupts(gm, _):
        if len(calls(gm)) < 8:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        shrink(*chain(8), interrupts)


def test_an_ordinary_exception_only_rejects_that_candidate():
    small, _ = shrink(*chain(8), lambda gm, _: {n.name: 1 for n in calls(gm)}["sin_5"])
    assert [node.name for node in calls(small)] == ["sin_5"]


def test_a_graph_that_does_not_fail_is_refused_as_pytorch_refuses_it():
    with pytest.raises(RuntimeError, match="did not fail the tester"):
        shrink(*chain(2), lambda *_: False)


def test_dump_state_sees_the_start_and_each_success():
    sizes = []
    gw.minifier(*chain(16), has_nodes("sin_5"), lambda gm, _: sizes.append(len(calls(gm))))
    assert (sizes[0], sizes[-1]) == (16, 1)
    assert sizes == sorted(sizes, reverse=True)


def test_max_granularity_limits_each_step_and_must_be_a_power_of_two():
    sizes = []
    record = lambda gm, _: sizes.append(len(calls(gm)))  # noqa: E731
    gw.minifier(*chain(9), has_nodes("sin_5"), record, max_granularity=2)
    assert sizes[:2] == [9, 7]
    assert sizes[-1] == 1
    with pytest.raises(RuntimeError, match="power of two"):
        shrink(*chain(2), has("sin"), max_granularity=3)


def test_large_values_can_be_kept_on_disk(tmp_path):
    gm, x = chain(4)[0], torch.randn(100_000)
    _, inputs = shrink(gm, [x], has_nodes("sin_1"), save_dir=str(tmp_path), offload_to_disk=True)
    torch.testing.assert_close(inputs, [x.sin()])
    assert list((tmp_path / "tensors").iterdir())
