import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.to_dot import to_dot
from tests.helpers import calls, chain, has_nodes


def names(minimizer):
    return [node.name for node in calls(minimizer.result.graph_module)]


@pytest.fixture
def m():
    return gw.Minimizer(*chain(30), check=has_nodes("sin_20"))


def test_a_preview_runs_nothing_and_is_what_step_tries(m):
    trial = m.preview()
    assert (m.history, m.result.queries) == ([], 1)
    assert m.step().removed == trial.removed
    assert m.progress.preview is None


def test_nodes_chosen_by_hand_are_removed_or_kept(m):
    assert m.try_removing(["sin_20"]).verdict == "passes"
    assert m.try_removing("sin_20").verdict == "passes"
    attempt = m.try_keeping(["sin_20", "sin_21"])
    assert (attempt.strategy, attempt.accepted) == ("by_hand", True)
    assert names(m) == ["sin_20", "sin_21"]
    with pytest.raises(gw.GraphminError, match="no node 'sin_3'"):
        m.try_removing(["sin_3"])
    with pytest.raises(gw.GraphminError, match="remove no call"):
        m.try_removing(["sin_19"])


def test_pinned_nodes_stay_until_they_are_unpinned(m, scripts_in_forks):
    m.pin(["sin_3"])
    m.run()
    assert (names(m), m.done) == (["sin_3", "sin_20"], True)
    m.unpin(["sin_3"])
    assert not m.done
    m.run()
    assert names(m) == ["sin_20"]


def test_a_run_can_stop_at_the_next_success(m):
    m.run(until_success=True)
    assert [attempt.accepted for attempt in m.history] == [False, True]


def test_any_checkpoint_can_be_continued_from_and_nothing_is_lost(m):
    for _ in range(3):
        m.step("truncate_suffix", 2)
    m.continue_from(1)
    assert (len(names(m)), len(m.history)) == (28, 3)
    m.continue_from(3)
    assert len(names(m)) == 24
    with pytest.raises(gw.GraphminError, match="from 0 to 3"):
        m.continue_from(4)


def test_another_failure_is_listed_once_and_can_be_chased():
    def backend(gm, _):
        if "cos" in gm.code:
            raise ValueError("cos")
        if "tan" in gm.code:
            raise KeyError("tan")
        return gm

    m = gw.Minimizer(lambda x: x.sin().tan().exp().cos(), torch.ones(1), backend=backend, workers=0)
    m.run("truncate_suffix", 1)
    (other,) = m.other_failures
    assert (other.count, other.attempt.size.calls) == (2, 2)
    m.chase(other.attempt)
    assert "KeyError" in m.progress.original.failure.text
    m.run("classic")
    assert names(m) == ["tan"]
    m.continue_from(0)
    m.run("classic")
    assert names(m) == ["cos"]


def test_nodes_have_statistics_of_their_values():
    m = gw.Minimizer(
        lambda x: x.log(), torch.tensor([-1.0, 0, 1]), backend=None, check="nan", workers=0
    )
    assert m.checkpoints[0].case.graph["log"].facts.statistics == (0, 0, 0, 0, 1, 1)
    assert m.result.failure.difference.picture == ((1, 0, 0),)


def test_the_result_can_be_drawn_with_graphviz(m):
    m.try_keeping(["sin_20"])
    source = m.result.to_dot().source
    assert 'n1 [label="sin  f32[4]"' in source
    assert "n0 -> n1" in source


def test_dot_keeps_names_as_text():
    source = to_dot(Graph((Node('<b>"\\N</b>', "placeholder"),), ())).source
    assert r'label="<b>\"\\N</b>"' in source
