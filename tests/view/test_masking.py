"""Every way that a tensor's value gets into a graph, against the whole of the exported page."""

import json
import re

import pytest
import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

import graphmin_widget as gw
from tests.helpers import breaks_relu, has
from tests.view.test_page import exports

pytestmark = pytest.mark.usefixtures("scripts_in_forks")
VALUES = [-7351.25, 12.5]


def after_a_break(read, use):
    def model(x):
        value = read(x)
        torch._dynamo.graph_break()
        return torch.relu(use(x, value))

    return model


def largest(x):
    return x.abs().max().item()


def whole(x):
    return int(x.abs().max())


def digits_in(recording):
    """The texts that hold the value, or its half or double, rounded in any direction."""
    texts = re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(recording))
    paths_aside = (re.sub(r"/[\w/.-]+", "", text) for text in texts)
    return {text for text in paths_aside if re.search(r"\b(735[012]|7\.351|367[56]|1470\d)", text)}


def code_of(recording):
    return "\n".join(line["text"] for line in recording["tables"]["code"])


def first_exports(model, *inputs, **keywords):
    return exports(gw.Minimizer(model, inputs, backend=breaks_relu, workers=0, **keywords))


@pytest.mark.parametrize(
    ("read", "use"),
    [
        (largest, lambda x, v: x / v),
        (lambda x: x.tolist(), lambda x, v: x * v[0] + torch.tensor(v)),
        (lambda x: float(x[0]), lambda x, v: x.clamp(min=v * 2)),
        (whole, lambda x, v: x - v),
        (lambda x: float(x.numpy().min()), lambda x, v: torch.full((2,), v) + x),
        (largest, lambda x, v: torch.cond(x.sum() < 0, lambda x: x * v, lambda x: x + v, (x,))),
        (whole, lambda x, v: -torch.arange(v).repeat(2) * x[1]),
    ],
    ids=["item", "tolist", "float", "int", "numpy", "subgraph", "size"],
)
def test_a_value_read_before_a_graph_break_is_nowhere_in_the_page(read, use):
    bare, full = first_exports(after_a_break(read, use), torch.tensor(VALUES))
    assert digits_in(full["tables"]["code"])
    assert digits_in(bare) == set()
    compile(bare["script"], "repro.py", "exec")


@pytest.mark.parametrize(
    "use", [lambda x, v: torch.relu(x / v), lambda x, v: torch.relu(torch.ones(v).cumsum(0))]
)
def test_a_traced_value_is_in_no_attempt_and_no_explanation(use):
    x = torch.tensor(VALUES)
    value = whole(x)
    module = make_fx(lambda x: use(x, value).sin())(x)
    minimizer = gw.Minimizer(module, (x,), check=has("relu"), workers=0)
    minimizer.explain()
    bare, full = exports(minimizer)
    assert digits_in(full["snapshot"]["explanation"])
    assert digits_in(bare) == set()
    minimizer.step("shrink_shapes")
    minimizer.run()
    assert digits_in(exports(minimizer)[0]) == set()


def test_a_value_that_the_eager_tracer_met_is_nowhere_in_the_page():
    def model(x):
        scale = largest(x)
        return (x / scale).view(int(scale))

    minimizer = gw.Minimizer(model, (torch.tensor(VALUES),), backend=None, workers=0)
    minimizer.step()
    bare, full = exports(minimizer)
    assert digits_in(full["tables"]["code"]) and digits_in(full["tables"]["text"])
    assert digits_in(bare) == set()


def test_a_scalar_input_is_hidden_before_and_after_it_is_frozen():
    module = fx.symbolic_trace(lambda x, scale: x.mul(scale))
    minimizer = gw.Minimizer(module, (torch.ones(2), VALUES[0]), check=has("mul"), workers=0)
    bare, full = exports(minimizer)
    assert digits_in(full["script"]) and not digits_in(bare)
    assert minimizer.step("freeze_sizes").accepted
    bare, full = exports(minimizer)
    assert digits_in(full["tables"]["code"]) and not digits_in(bare)


def test_code_that_fx_generated_is_not_taken_for_what_the_user_wrote():
    x = torch.tensor(VALUES)
    scale = largest(x)
    module = fx.symbolic_trace(lambda x: torch.relu(x / scale))
    bare, full = first_exports(lambda x: module(x), x)
    assert digits_in(full["tables"]["code"])
    assert digits_in(bare) == set()


def test_written_constants_and_sizes_stay_and_even_a_small_value_goes():
    convolution = torch.nn.Conv2d(3, 16, 3, stride=2, padding=1)

    def use(x, count):
        y = convolution(x).flatten(2).view(-1, 16, x.shape[2] // 2, 10)
        y = y[:, 1:12] * 1e-3 + 1_000
        return -y * count

    model = after_a_break(lambda x: int(x.max()), use)
    bare, _ = first_exports(model, torch.full((1, 3, 20, 20), 7.0))
    for text in (code_of(bare), bare["script"]):
        for kept in ("(2, 2), (1, 1), (1, 1), 1)", "(-1, 16, 10, 10)", "1:12]", "0.001", "+ 1000"):
            assert kept in text
        assert "* 7" not in text
    assert "* …" in code_of(bare)
    assert "f32[1, 11, 10, 10]" in str(bare["tables"]["nodes"])
