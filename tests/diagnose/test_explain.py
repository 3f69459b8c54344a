import re
from pathlib import Path

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from tests.helpers import chain, has_nodes

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


def model(x):
    return torch.relu(x.cos() + 1).sin()


def refuses_large_halves(gm, example_inputs, options=None):
    for node in gm.graph.nodes:
        if node.target is torch.relu:
            x = node.args[0].meta["example_value"]
            if x.dtype == torch.half and x.numel() >= 3 and options:
                raise NotImplementedError("no ``` for this </script>")
    return gm


def verdicts(explanation, topic):
    return {f.change: f.verdict for f in explanation.findings if f.topic == topic}


def test_what_a_failure_needs_is_found_saved_and_reported():
    x, keywords = torch.randn(12).half(), {"options": {"fast": True}, "workers": 0}
    minimizer = gw.Minimizer(model, x, backend=refuses_large_halves, **keywords)
    result = minimizer.run()
    explanation = result.explain()
    assert explanation.first_failing_stage == "the backend `refuses_large_halves`"
    assert set(verdicts(explanation, "dtypes").values()) == {"passes"}
    sizes = {"3 as 2": "passes", "3 as 4": "same", "3 as 48": "same"}
    assert verdicts(explanation, "sizes") == sizes
    assert set(verdicts(explanation, "values").values()) == {"same"}
    assert verdicts(explanation, "options") == {"without `fast=True`": "passes"}
    nearest = explanation.nearest_passing
    assert "f16[3]" in nearest.failing and nearest.passing == nearest.failing.replace("f16", "f32")
    assert explanation.workaround.advice == "Compile without `fast=True`."
    assert explanation.workaround.seen_on == "the whole model"
    assert minimizer.done and minimizer.result.queries == result.queries

    again = gw.load(result.run_dir)  # without its backend, so it can run nothing
    assert again.done and again.explain() == explanation
    report = again.bug_report()
    assert re.findall("^### (.*)", report, re.M) == [
        "🐛 Describe the bug",
        "Error logs",
        "Versions",
    ]
    assert Path(result.run_dir, "repro.py").read_text() in report
    assert explanation.lead in report and explanation.details in report
    assert torch.__version__ in report
    assert f"````\n{result.failure.text.rstrip()}\n````" in report


def refuses_relu_fast_and_tanh_otherwise(gm, example_inputs, options=None):
    if any(node.target is (torch.relu if options else torch.tanh) for node in gm.graph.nodes):
        raise NotImplementedError("refused")
    return gm


def test_an_option_that_mends_only_the_failing_graph_is_no_workaround():
    def two_graphs(x):
        x = torch.relu(x)
        torch._dynamo.graph_break()
        return torch.tanh(x)

    keywords = {"backend": refuses_relu_fast_and_tanh_otherwise, "options": {"fast": True}}
    explanation = gw.Minimizer(two_graphs, torch.randn(2), workers=0, **keywords).explain()
    assert verdicts(explanation, "options")["without `fast=True`"] == "passes"
    assert explanation.workaround.advice == "Compile with `backend='eager'`."


@pytest.mark.thorough
def test_a_nan_is_eager_modes_and_needs_its_values():
    graph = fx.symbolic_trace(lambda x: x.log())
    explanation = gw.Minimizer(graph, -torch.ones(2), check="nan", workers=0).explain()
    assert explanation.first_failing_stage == "eager mode"
    assert "all ones" not in verdicts(explanation, "values")  # that is true of nearly any NaN
    assert explanation.workaround is None


def test_your_own_check_has_no_stages_and_its_nearest_graph_has_one_call_fewer():
    explanation = gw.minimize(*chain(6), check=has_nodes("sin_2", "sin_3")).explain()
    assert explanation.first_failing_stage is None
    nearest = explanation.nearest_passing
    assert (nearest.failing.count("torch.sin"), nearest.passing.count("torch.sin")) == (2, 1)


@pytest.mark.slow
def test_a_wrong_result_is_traced_to_inductor_and_to_its_option(warm_server):
    options = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}
    explanation = gw.Minimizer(torch.nn.ReLU(), torch.randn(1), options=options).explain()
    assert list(verdicts(explanation, "stage").values()) == ["passes"] * 4 + ["same"]
    assert explanation.first_failing_stage == "Inductor"
    assert (explanation.culprit.kind, explanation.culprit.name) == ("lowering", "relu")
    assert "Compile without `cpp.inject_relu" in explanation.workaround.advice  # the shortest fix
    assert (
        verdicts(explanation, "options")["without `cpp.inject_relu_bug_TESTING_ONLY='accuracy'`"]
        == "passes"
    )
