import os

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from tests.helpers import has


def chain(x, y):
    return x.sin().cos().exp() + y


def started(**keywords):
    return gw.Minimizer(fx.symbolic_trace(chain), (torch.ones(2), torch.ones(2)), **keywords)


def test_a_folder_of_runs_opens_the_newest_and_lists_the_others():
    for age, name in enumerate(["b", "c", "a"]):
        started(check=has("sin"), run_dir=f"runs/{name}").close()
        os.utime(f"runs/{name}/journal.jsonl", (1000 - age, 1000 - age))
    opened = gw.load("runs")
    assert opened.result.run_dir.name == "b"
    assert "holds 3 runs. This is the newest, b. The others are c, a." in opened.progress.notes[0]


def test_the_line_that_reopens_an_example_needs_nothing_else():
    first = gw.Minimizer(gw.examples.two_operators, workers=0)
    first.close()
    again = eval(first.progress.reopen.replace("debug", "load")[:-1] + ", workers=0)")
    assert again.step().number == 1


def test_undo_after_a_chase_returns_to_where_the_user_was():
    minimizer = gw.Minimizer(gw.examples.changing_error, workers=0)
    while not minimizer.other_failures:
        minimizer.step()
    minimizer.continue_from(0)
    minimizer.try_removing([minimizer.checkpoints[0].case.graph.calls[0]])
    before, other = minimizer.progress.checkpoint, minimizer.other_failures[0].attempt
    assert before is not other.base
    minimizer.chase(other)
    minimizer.undo()
    assert minimizer.progress.checkpoint is before


@pytest.mark.parametrize("pinned", ["y", "exp"])
def test_removing_a_node_beside_a_pinned_one_keeps_it_and_says_so(pinned):
    minimizer = started(check=has("sin"))
    minimizer.pin([pinned])
    attempt = minimizer.try_removing(["add"])
    assert attempt.accepted and pinned not in attempt.removed
    assert f"leave {pinned}, which you pinned" in attempt.explanation
