import re

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.view.details import detail
from tests.widget.test_debugger import chain, has_sin

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


def lessons(minimizer):
    return [detail(minimizer, f"attempt/{n}")["lesson"] for n in range(len(minimizer.history))]


def test_every_strategy_has_words_of_its_own():
    assert len({s.purpose for s in STRATEGIES} - {Strategy.purpose}) == len(STRATEGIES)
    assert len({s.pseudocode for s in STRATEGIES} - {Strategy.pseudocode}) == len(STRATEGIES)


def test_a_step_shows_the_part_of_the_schedule_that_made_it_even_after_reopening(tmp_path):
    model = fx.symbolic_trace(lambda x: chain(chain(x).sqrt().log().floor().ceil()))
    minimizer = gw.Minimizer(model, torch.ones(2), check=has_sin, run_dir=tmp_path / "run")
    while minimizer.step().strategy != "simplify_together":
        pass
    minimizer.close()
    first, *_, last = shown = lessons(minimizer)
    assert first["title"] == "Search by halves"
    assert last["title"].startswith("Each strategy in turn: ")
    assert "halve" not in dict(last["lines"])  # polishing goes from fine to coarse
    assert lessons(gw.load(tmp_path / "run")) == shown


def test_your_own_strategy_gets_generic_pseudocode_under_its_name():
    def last_call(gm, granularity):
        yield ["sigmoid"]

    model = fx.symbolic_trace(chain)
    minimizer = gw.Minimizer(model, torch.ones(2), check=has_sin, strategies=[last_call])
    minimizer.step("last_call")
    minimizer.close()
    (lesson,) = lessons(minimizer)
    assert lesson["title"] == "Last call"
    assert lesson["lines"][0] == ("loop", "for nodes in last_call(gm, n):")
    assert [beat for beat, _ in lesson["lines"][1:]] == [
        "propose",
        "run",
        "keep",
        "reject",
        "halve",
    ]


def _named_nodes(sentence, graph):
    return {word for word in re.findall(r"\w+", sentence) if word in graph}


def _check_sentence(attempt):
    sentence, base, after = attempt.explanation, attempt.base.case.graph, attempt.candidate().graph
    gone = [name for name in base.calls if name not in after.calls]
    if sentence.startswith(("Remove", "Replace")) and attempt.strategy == "delta_debugging":
        assert ("recorded value" in sentence) == bool(attempt.new_inputs)
        assert sentence.startswith("Replace") == (gone == list(attempt.new_inputs))
        assert {gone[0], gone[-1]} <= _named_nodes(sentence, base)
        assert len(gone) <= 2 or f"{len(gone)} calls" in sentence
    if sentence.startswith("Keep only") and attempt.tactic == "error":
        suspects = set(attempt.base.failure.suspects) & set(after.calls)
        nearby = re.search(r"(\d+) calls? nearby", sentence)
        assert suspects <= _named_nodes(sentence, base) or not nearby
        assert len(after.calls) == (len(suspects) + int(nearby[1]) if nearby else len(suspects))


def _check_conclusion(attempt, conclusion):
    assert conclusion.startswith("it still fails,") == (attempt.verdict == "same")
    if "the failure is gone" in conclusion:
        assert attempt.verdict == "passes" and not attempt.remark
    if "does not need what was removed" in conclusion:
        assert attempt.removed and not attempt.new_inputs
    if attempt.strategy == "shrink_shapes" and "is gone" in conclusion:
        assert "or just some of the elements" in conclusion


@pytest.mark.parametrize("strategy", [None, "delta_debugging"])
@pytest.mark.parametrize("example", gw.examples, ids=lambda example: example.name)
def test_every_step_of_an_example_is_told_as_it_happened(example, strategy, scripts_in_forks):
    minimizer = gw.Minimizer(example, workers=0)
    minimizer.run(strategy and ("remove_statements" if example.name == "graph_break" else strategy))
    for index, attempt in enumerate(minimizer.history):
        told = detail(minimizer, f"attempt/{index}")
        _check_sentence(attempt)
        _check_conclusion(attempt, told["conclusion"])
        if index and strategy and attempt.granularity > minimizer.history[index - 1].granularity:
            assert minimizer.history[index - 1].accepted
            assert "reset n" in dict(told["lesson"]["lines"])["keep"]


def test_a_candidate_whose_input_is_already_nan_is_not_said_to_be_cured():
    minimizer = gw.Minimizer(gw.examples.nan, workers=0)
    run_dir = minimizer.run().run_dir
    minimizer.close()
    attempt = next(a for a in minimizer.history if a.verdict == "passes" and a.remark)
    told = detail(gw.load(run_dir), f"attempt/{attempt.number - 1}")["conclusion"]
    assert "still gives NaN, but one of its inputs is already NaN" in told
