import operator
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from graphmin_widget.case.graph import Graph, Ref
from graphmin_widget.case.source import function_source
from tests.helpers import case_of, run_eagerly

MODELS = {
    "operators": lambda x: (-2) ** x.floor() @ (-x).T // 3 + (~(x > 0) | (x == 1)),
    "indexing": lambda x: x[1:, ::2][..., None][(0,)][[0, 1]],
    "constants": lambda x: x.clamp(float("-inf"), 1e-7).masked_fill(x > 0, float("nan")) * 1j,
    "keywords": lambda x: F.pad(x, (1, 1), mode="reflect").to(torch.device("cpu"), torch.half),
    "tuples": lambda x: torch.cat(x.split(1), 1).max(0).values.view(x.shape[0], -1),
    "namespaces": lambda x: torch.linalg.norm(torch.fft.rfft(torch.special.erf(x))),
}


def outputs_of(case):
    return [v[0] for (place, _), v in run_eagerly(case).items() if place == "output"]


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("in_aten", [False, True])
def test_the_source_computes_what_the_graph_does(model, in_aten):
    x = torch.randn(4, 4)
    gm = make_fx(model)(x) if in_aten else fx.symbolic_trace(model)
    torch.testing.assert_close(outputs_of(case_of(gm, x)), [model(x)], equal_nan=True)


def test_calls_are_written_as_people_write_them():
    case = case_of(
        lambda x, w: F.linear(x, w)[:, 1:].relu() * 2, torch.ones(2, 2), torch.ones(2, 2)
    )
    assert function_source(case.graph).text.splitlines() == [
        "def fn(x, w):",
        "    linear = torch.nn.functional.linear(x, w)",
        "    getitem = linear[:, 1:]",
        "    relu = getitem.relu()",
        "    mul = relu * 2",
        "    return mul",
    ]


def test_a_hostile_name_stays_a_name():
    case, name = case_of(lambda x: x.sin(), torch.ones(1)), "a\nraise SystemExit #"
    x, sin = case.graph.nodes
    renamed = replace(case, graph=Graph((x, replace(sin, name=name)), Ref(name)))
    torch.testing.assert_close(outputs_of(renamed), [torch.ones(1).sin()])


def test_an_augmented_assignment_changes_its_tensor():
    graph = fx.Graph()
    x = graph.placeholder("x")
    graph.output((graph.call_function(operator.iadd, (x, 1)), graph.call_method("neg", (x,))))
    outputs = outputs_of(case_of(fx.GraphModule({}, graph), torch.zeros(1)))
    assert [output.item() for output in outputs] == [1, -1]
