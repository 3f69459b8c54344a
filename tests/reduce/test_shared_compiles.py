"""The search compiles less: it starts from the first compile's values, and shares later ones."""

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.case import union
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.minimizer import session_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_server", "scripts_in_forks")]
WRONG_RELU = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}


def test_candidates_that_share_a_compile_get_the_verdicts_that_they_get_alone():
    def model(x, rows):
        return x.index_put((torch.arange(8),), rows).softmax(-1).cos()

    minimizer = gw.Minimizer(model, (torch.randn(8, 8), torch.randn(8, 8)))
    result = minimizer.run()
    assert "cos" not in result.source and result.write_repro().verified
    assert result.queries < len(minimizer.history)
    oracle = session_of(minimizer).oracle
    for attempt in minimizer.history:
        query = oracle.query(attempt.candidate(), attempt.base.failure, attempt.base.case)
        assert query.verdict(oracle.ask(query)) == attempt.verdict
    minimizer.close()


def test_a_wrong_value_is_located_without_compiling_the_model_again_or_its_backward_pass():
    def model(x, weight):
        for layer in range(8):
            x = (x @ weight).tanh()
            x = x.relu().neg() if layer == 5 else x
        return x

    inputs = torch.randn(4, 4), torch.randn(4, 4, requires_grad=True)
    with torch.enable_grad():
        minimizer = gw.Minimizer(model, inputs, options=WRONG_RELU, backward=True)
    failure = minimizer.result.failure
    assert "(relu)" in failure.text and not minimizer.result.settings.backward
    assert minimizer.step().accepted and "tanh" not in minimizer.result.source
    minimizer.close()


def test_the_script_is_there_before_the_inputs_are_shrunk(scripts_in_forks):
    minimizer = gw.Minimizer(
        lambda x: x.sin().relu(),
        torch.rand(7, 9),
        check=lambda gm, x: "relu" in gm.code and len(x[0]) > 2,
    )
    script = minimizer.result.run_dir / "repro.py"
    while not script.exists():
        minimizer.step()
    assert not minimizer.progress.done and "torch.randn(7, 9)" in script.read_text()
    assert "sin" not in minimizer.result.source
    minimizer.run()
    assert "It reproduced" in script.read_text() and "(7, 9)" not in script.read_text()


def test_a_case_has_the_same_random_inputs_beside_others_as_alone():
    minimizer = gw.Minimizer(torch.sin, torch.rand(5), check=lambda gm, x: len(x[0]) == 5)
    minimizer.run()
    case = minimizer.checkpoints[-1].case
    whole = union.side_by_side({0: case, 1: case})
    (alone,), both = (Restorer(each.values).restore(each.values) for each in (case, whole))
    assert case.values[0].content == "randn"
    assert [torch.equal(alone, each) for each in both] == [True, True]
    assert both[0].data_ptr() != both[1].data_ptr()
