import contextlib
import itertools

import pytest

import graphmin_widget as gw
from graphmin_widget.view.snapshot import snapshot
from graphmin_widget.view.viewed import DriverState
from tests.helpers import calls, chain, has_nodes

pytestmark = pytest.mark.usefixtures("scripts_in_forks")
FAILS = has_nodes("sin_5")


def names(minimizer):
    return [node.name for node in calls(minimizer.result.graph_module)]


def from_the_front(gm, granularity):
    """Removes the first calls.

    This is not part of the summary.
    """
    yield calls(gm)[:granularity], f"Drop the first {granularity}."


def broken(gm, granularity):
    raise KeyError("typo")


def test_a_function_is_previewed_stepped_and_run_through_the_gate():
    minimizer = gw.Minimizer(*chain(8), check=FAILS)
    assert minimizer.preview(from_the_front, 2).explanation == "Drop the first 2."
    attempt = minimizer.step(from_the_front, 2)
    assert (attempt.strategy, attempt.accepted) == ("from_the_front", True)
    assert attempt.new_inputs == ("sin_1",)
    minimizer.pin(["sin_4"])
    minimizer.run(from_the_front)
    assert names(minimizer) == ["sin_4", "sin_5", "sin_6", "sin_7"]


@pytest.mark.parametrize(
    ("idea", "left"),
    [
        ("sin_6", 7),
        (("sin_6", "sin_7"), 6),
        (("sin_6", "Drop it."), 7),
        (({"sin_6"}, "Why"), 7),
        (["x", "sin_6", "output"], 7),
    ],
)
def test_names_come_alone_or_together_and_with_or_without_a_sentence(idea, left):
    minimizer = gw.Minimizer(*chain(8), check=FAILS)
    assert minimizer.step(lambda gm, n: [[], idea]).accepted
    assert len(names(minimizer)) == left


def test_a_strategy_cannot_spoil_the_graph_or_go_on_for_ever():
    def stubborn(gm, granularity):
        calls(gm)[0].target = abs
        yield from itertools.repeat(["sin_5"])

    minimizer = gw.Minimizer(*chain(8), check=FAILS)
    assert "abs" not in minimizer.run(stubborn).graph_module.code
    assert [attempt.verdict for attempt in minimizer.history] == ["passes"]


def test_listed_strategies_go_first_are_offered_and_are_not_needed_to_resume():
    minimizer = gw.Minimizer(*chain(8), check=FAILS, strategies=[from_the_front], run_dir="run")
    assert snapshot(minimizer, DriverState(), 0)["strategies"][0] == {
        "name": "from_the_front",
        "title": "From the front",
        "summary": "Removes the first calls.",
    }
    assert minimizer.preview("from_the_front", 1).removed == ("x", "sin")
    minimizer.run(until_success=True)
    assert {attempt.strategy for attempt in minimizer.history} == {"from_the_front"}
    minimizer.close()

    resumed = gw.load("run", check=FAILS)
    assert resumed.history[-1].explanation == "Drop the first 4."
    resumed.run()
    assert resumed.done and names(resumed) == ["sin_5"]


def test_the_widget_can_choose_a_listed_strategy_and_no_other():
    widget = gw.debug(*chain(8), check=FAILS, strategies=[from_the_front])
    with contextlib.closing(widget):
        widget.strategy = from_the_front
        assert widget.strategy == "from_the_front"
        with pytest.raises(ValueError, match="add your own with strategies"):
            widget.strategy = broken


def test_mistakes_in_a_strategy_are_named_and_lose_nothing():
    minimizer = gw.Minimizer(*chain(8), check=FAILS, strategies=[broken])
    minimizer.step(from_the_front, 2)
    for strategy, message in [
        (broken, "broken raised KeyError: 'typo'"),
        (lambda gm, n: [["cos"]], "named 'cos', which is not in the current graph"),
        (lambda gm, n: [3], "yielded 3"),
        (lambda gm, n: None, "returned None"),
        (None, "broken raised KeyError.*continue without it"),
    ]:
        with pytest.raises(gw.GraphminError, match=message):
            minimizer.run(strategy)
        assert len(minimizer.history) == 1 and len(names(minimizer)) == 6
    minimizer.run()
    assert minimizer.done and names(minimizer) == ["sin_5"]


def test_what_is_not_a_strategy_is_refused_before_the_run_starts():
    def delta_debugging(gm, granularity):
        yield []

    for strategies, message in [
        ([lambda gm: []], r"function \(gm, granularity\)"),
        (["truncate_suffix"], "is not a strategy"),
        ([delta_debugging], "taken by a built-in"),
        ([broken, broken], "Two strategies are called broken"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            gw.Minimizer(*chain(2), check=FAILS, strategies=strategies)
