import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn

import graphmin_widget as gw
from tests.helpers import calls, has, operators

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


def after(strategy, model, inputs, fails):
    gm = model if isinstance(model, fx.GraphModule) else fx.symbolic_trace(model)

    def runs_and_fails(gm, inputs):
        gm(*inputs)
        return fails(gm, inputs)

    return gw.Minimizer(gm, inputs, check=runs_and_fails).run(strategy)


def test_nodes_between_two_that_must_stay_connected_are_bypassed():
    def connected(gm, _):
        nodes = {node.name: node for node in calls(gm)}
        node = nodes["cos"]
        while node.all_input_nodes and node.name != "sin":
            node = node.all_input_nodes[0]
        return node is nodes["sin"]

    result = after("bypass_nodes", lambda x: (x.sin().exp() * 2).cos(), torch.ones(2), connected)
    assert operators(result.graph_module) == ["sin", "cos"]


def test_operands_of_cat_and_optional_biases_are_dropped():
    def model(a, b, c, w, bias):
        return F.linear(torch.cat([a, b, c]), w, bias)

    inputs = (*(torch.ones(n, 2) for n in (1, 2, 3)), torch.ones(4, 2), torch.ones(4))
    result = after("drop_operands", model, inputs, lambda _, xs: (2, 2) in [x.shape for x in xs])
    assert [x.shape for x in result.inputs] == [(2, 2), (4, 2)]


def test_a_scalar_input_is_frozen():
    result = after("freeze_sizes", lambda x, n: x.repeat(n), (torch.ones(2), 3), has("repeat"))
    assert len(result.inputs) == 1
    assert "repeat(3)" in result.graph_module.code


def test_shapes_shrink_together_with_the_sizes_written_in_the_graph():
    inputs = torch.ones(48, 20), torch.ones(20, 31)
    result = after("shrink_shapes", lambda a, b: (a @ b).view(31, 48), inputs, has("view"))
    assert [x.shape for x in result.inputs] == [(1, 1), (1, 1)]


def test_shrinking_keeps_the_element_and_the_strides_that_matter():
    x = torch.zeros(9, 40).T
    x[33, 2] = 7

    def fails(_, inputs):
        return (inputs[0] == 7).any() and not inputs[0].is_contiguous()

    assert after("shrink_shapes", lambda x: x.sin(), x, fails).inputs[0].shape == (2, 2)


def test_indices_shrink_with_the_table_that_they_index():
    inputs = torch.tensor([700, 3]), torch.ones(1000, 6)
    result = after("shrink_shapes", lambda i, w: F.embedding(i, w), inputs, has("embedding"))
    assert result.inputs[1].shape == (1, 1)


def test_only_the_oddities_that_matter_stay():
    inputs = torch.ones(4, 5).half().T, torch.ones(5, 4, dtype=torch.float64, requires_grad=True)
    result = after(
        "simplify_values", lambda a, b: a + b, inputs, lambda _, xs: xs[0].dtype == torch.half
    )
    a, b = result.inputs
    assert (a.dtype, a.is_contiguous()) == (torch.half, True)
    assert (b.dtype, b.requires_grad) == (torch.float32, False)


def test_settings_are_dropped_down_to_the_one_that_matters():
    with torch.no_grad(), torch.autocast("cpu"):
        needs_autocast = lambda *_: torch.is_autocast_enabled("cpu")  # noqa: E731
        result = after("drop_settings", lambda x: x.sin(), torch.ones(1), needs_autocast)
    assert result.settings.state == {"autocast_cpu": torch.bfloat16}


def test_a_large_call_is_opened_up_to_the_aten_operator_inside():
    def has_softmax(gm, inputs):
        with torch.profiler.profile() as profile:
            gm(*inputs)
        return any(event.name == "aten::_softmax" for event in profile.events())

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(4, 2)

        def forward(self, x):
            return self.attention(x, x, x)[0].sin()

    m = gw.Minimizer(fx.symbolic_trace(Model()), torch.randn(3, 4), check=has_softmax)
    assert operators(m.run().graph_module) == ["_softmax"]
    sizes = [attempt.size for attempt in m.history if attempt.accepted]
    assert sizes == sorted(set(sizes), reverse=True)
