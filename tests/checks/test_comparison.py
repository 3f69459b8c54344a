import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import graphmin_widget as gw
from tests.helpers import breaks_relu


def changing(change):
    """A backend that passes the first output through `change`."""
    return lambda gm, _: lambda *args: (change(gm(*args)[0]),)


def failure_of(model, inputs, backend, **keywords):
    return gw.Minimizer(model, inputs, backend=backend, workers=0, **keywords).result.failure


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: y.double(), "dtype torch.float64, expected torch.float32"),
        (lambda y: y[None], "shape [1, 100], expected [100]"),
        (lambda y: y.index_fill(0, torch.tensor(7), torch.nan), "at [7]: expected 2, got nan"),
        (lambda y: y.index_fill(0, torch.tensor(7), 2.5), "1 of 100 elements differ, by up to 0.5"),
    ],
)
def test_the_text_says_which_output_differs_and_how(change, words):
    text = failure_of(lambda x: x * 2, torch.ones(100), changing(change)).text
    assert text.startswith("mismatch in output 0 (mul)")
    assert words in text


def test_one_ill_conditioned_row_does_not_excuse_errors_in_all_the_others():
    def model(x):
        return torch.relu((x * x * 1.1).softmax(-1) - 0.5)

    x = torch.randn(40, 8)
    x[0] = 7731.25  # rounding decides which of these ties wins
    assert failure_of(model, x, breaks_relu).kind == "mismatch"


def test_a_lost_change_in_place_is_a_mismatch():
    def on_copies(gm, _):
        return lambda *args: gm(*(arg.clone() for arg in args))

    assert (
        "input x after the call"
        in failure_of(lambda x: x.add_(1) * 2, torch.ones(3), on_copies).text
    )


def test_a_wrong_gradient_is_a_mismatch():
    half_the_gradient = changing(lambda y: (y + y.detach()) / 2)
    x = torch.randn(3, requires_grad=True)
    assert (
        "gradient of x" in failure_of(lambda x: x.sin(), x, half_the_gradient, backward=True).text
    )


def test_a_wrong_output_that_few_calls_lead_to_is_not_probed():
    def model(x):
        beside = x
        for _ in range(20):
            beside = beside.sin()
        return beside, torch.relu(x)

    minimizer = gw.Minimizer(model, torch.randn(9), backend=breaks_relu, workers=0)
    assert minimizer.result.queries == 1
    assert minimizer.step().size.calls == 1


def test_a_wrong_result_in_a_tensor_subclass_is_described():
    x = TwoTensor(-torch.ones(3), -torch.ones(3))
    assert "expected 0, got 1" in failure_of(lambda x: torch.relu(x), (x,), breaks_relu).text


def test_the_first_wrong_value_is_named():
    def model(x):
        for layer in range(20):
            x = torch.relu(x - 0.5) if layer == 9 else x.sin()
        return x

    failure = failure_of(model, torch.randn(9), breaks_relu)
    assert "The first value seen to be wrong is x_9 (relu)" in failure.text


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rounding_is_not_reported_but_a_bug_in_the_same_model_is(dtype):
    def in_float32(gm, _):
        return lambda *args: [y.to(dtype) for y in gm(*(arg.float() for arg in args))]

    def model(x):
        return torch.relu(((x + 100) - 100) * 3).floor()

    x = torch.randn(500).to(dtype)
    assert not torch.allclose(model(x), model(x.float()).to(dtype), 0.1, 0.1)
    with pytest.raises(gw.NothingFails):
        failure_of(model, x, in_float32)
    assert failure_of(model, x, breaks_relu).kind == "mismatch"


def test_given_tolerances_decide_alone():
    slightly_off = changing(lambda y: y + 1e-5)
    with pytest.raises(gw.NothingFails):
        failure_of(lambda x: x * 2, torch.ones(3), slightly_off)
    strict = gw.checks.mismatch(rtol=0, atol=1e-6)
    assert failure_of(lambda x: x * 2, torch.ones(3), slightly_off, check=strict).kind == "mismatch"


@pytest.mark.slow
def test_inductors_own_random_numbers_raise_no_alarm():
    net = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Tanh())
    with pytest.raises(gw.NothingFails):
        failure_of(
            lambda x: net(x) + torch.rand_like(x), torch.randn(4, 8), "inductor", backward=True
        )


def test_huge_values_elsewhere_in_the_tensor_hide_nothing():
    def masked(x):
        return x + torch.full((8, 8), -1e9).triu(1)

    assert failure_of(masked, torch.randn(8, 8), changing(lambda y: y + 0.5)).kind == "mismatch"


def test_a_coarse_dtype_loosens_only_what_is_made_from_it():
    def slightly_off(gm, _):
        return lambda *args: [y * 1.015 if y.dtype == torch.float32 else y for y in gm(*args)]

    inputs = torch.randn(9), torch.randn(9).bfloat16()
    assert failure_of(lambda x, y: (x * 3, y + 1), inputs, slightly_off).kind == "mismatch"


def test_sparse_gradients_and_random_shapes_raise_no_alarm():
    def own_numbers(gm, _):
        return lambda *args: (torch.rand(7), gm(*args))[1]

    with pytest.raises(gw.NothingFails):
        failure_of(nn.Embedding(5, 3, sparse=True), torch.tensor([1]), "eager", backward=True)
    selecting = torch.fx.symbolic_trace(lambda x: x[torch.rand_like(x) > 0.5])
    in_one_graph = torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
    with in_one_graph, pytest.raises(gw.NothingFails):
        failure_of(selecting, torch.ones(999), own_numbers)
