import torch
from torch import fx

import graphmin_widget as gw
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.view.details import detail
from tests.widget.test_debugger import chain, has_sin


def lessons(minimizer):
    return [detail(minimizer, f"attempt/{n}")["lesson"] for n in range(len(minimizer.history))]


def test_every_strategy_has_words_of_its_own():
    assert len({s.purpose for s in STRATEGIES} - {Strategy.purpose}) == len(STRATEGIES)
    assert len({s.pseudocode for s in STRATEGIES} - {Strategy.pseudocode}) == len(STRATEGIES)


def test_a_step_shows_the_part_of_the_schedule_that_made_it_even_after_reopening(tmp_path):
    model = fx.symbolic_trace(lambda x: chain(x).sqrt().log().floor().ceil())
    minimizer = gw.Minimizer(model, torch.ones(2), check=has_sin, run_dir=tmp_path / "run")
    while minimizer.step().strategy != "simplify_values":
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
