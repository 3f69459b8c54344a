import threading

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from tests.helpers import calls, chain, has, has_nodes, operators, rejects_relu, run_script


def names(minimizer):
    return [node.name for node in calls(minimizer.result.graph_module)]


def test_truncating_removes_as_many_nodes_as_the_granularity():
    m = gw.Minimizer(*chain(10), check=has_nodes("sin_2"))
    attempt = m.step(strategy="truncate_suffix", granularity=4)
    assert (attempt.strategy, attempt.granularity) == ("truncate_suffix", 4)
    assert (attempt.verdict, attempt.accepted) == ("same", True)
    assert attempt.removed == ("sin_6", "sin_7", "sin_8", "sin_9")
    assert m.history == [attempt]


def test_a_cut_node_keeps_its_name_as_an_input_with_its_value():
    gm, (x,) = chain(4)
    m = gw.Minimizer(gm, x, check=has_nodes("sin_3"))
    attempt = m.step("Delta debugging", 2)
    assert attempt.new_inputs == ("sin_1",)
    assert [node.name for node in m.result.graph_module.graph.nodes][:2] == ["sin_1", "sin_2"]
    torch.testing.assert_close(m.result.inputs, [x.sin().sin()])


def test_granularity_starts_at_the_largest_that_fits_and_halves():
    gm, inputs = chain(9)
    m = gw.Minimizer(gm, inputs, check=has_nodes(*(node.name for node in calls(gm))))
    m.run("delta_debugging")
    assert list(dict.fromkeys(attempt.granularity for attempt in m.history)) == [8, 4, 2, 1]
    assert m.step("delta_debugging") is None
    assert not m.done


def test_dead_code_and_unused_inputs_go_but_changes_in_place_stay():
    def model(x, unused):
        y = x.sin()
        y.cos().tan()
        y.view(-1).mul_(2)
        return y

    m = gw.Minimizer(fx.symbolic_trace(model), (torch.ones(2), 1), check=has("sin"))
    assert m.step("eliminate_dead_code").removed == ("cos", "tan")
    assert m.step("remove_unused_inputs").removed == ("unused",)


def test_outputs_can_be_removed_alone():
    gm = fx.symbolic_trace(lambda x: (x.sin(), x.cos(), x.tan()))
    m = gw.Minimizer(gm, torch.ones(2), check=has("cos"))
    m.run("remove_outputs")
    assert names(m) == ["cos"]


def test_the_classic_schedule_reaches_the_minimum():
    m = gw.Minimizer(*chain(20), check=has_nodes("sin_7", "sin_8"))
    m.run("classic")
    assert names(m) == ["sin_7", "sin_8"]


def test_undo_goes_back_one_checkpoint_and_the_search_can_go_on(scripts_in_forks):
    m = gw.Minimizer(*chain(8), check=has_nodes("sin_1"))
    m.step("truncate_suffix", 2), m.step("truncate_suffix", 2)
    assert m.undo()
    assert (len(names(m)), len(m.history)) == (6, 2)
    assert m.undo()
    assert not m.undo()
    m.run()
    assert m.done
    assert names(m) == ["sin_1"]


def test_each_of_the_four_verdicts_is_given():
    def backend(gm, _):
        targets = [node.target for node in gm.graph.nodes]
        if "cos" in targets and "sin" in targets:
            raise ValueError(f"{len(targets)} nodes")
        if "cos" in targets:
            raise KeyError("alone")
        return gm

    def model(x, y):
        return (x @ y).sin().cos().tan()

    inputs = torch.randn(3, 3), torch.randn(3, 3)
    m = gw.Minimizer(model, inputs, backend=backend, workers=0)
    assert [m.step("delta_debugging", 1).verdict for _ in range(3)] == ["same", "other", "passes"]
    assert m.history[0].failure.text != m.progress.original.failure.text
    assert "KeyError" in m.history[1].failure.text

    m = gw.Minimizer(lambda x: x.view(2, 3).relu(), torch.randn(6), backend=rejects_relu, workers=0)
    assert m.step("shrink_shapes").verdict == "invalid"


def test_every_accepted_candidate_gets_a_script_and_the_end_gets_repro_py(tmp_path):
    def model(x):
        return (x.sin() @ x).relu().cos().exp()

    m = gw.Minimizer(model, torch.randn(9, 9), backend=rejects_relu, workers=0, run_dir="run")
    m.run("classic")
    result = m.run()
    scripts = sorted((tmp_path / "run" / "checkpoints").glob("*.py"))
    assert len(scripts) == sum(attempt.accepted for attempt in m.history)
    assert scripts[-1].name == f"{len(scripts):03}_3_nodes.py"
    for script in (scripts[0], result.run_dir / "repro.py"):
        status, output = run_script(script)
        assert status == 1
        assert "NotImplementedError: cannot compile" in output


def test_pause_from_another_thread_ends_a_run_that_can_be_resumed():
    asked, paused = threading.Event(), threading.Event()

    def fails(gm, _):
        if len(calls(gm)) < 64:
            asked.set()
            paused.wait(30)
        return has_nodes("sin_40")(gm, _)

    m = gw.Minimizer(*chain(64), check=fails)
    thread = threading.Thread(target=m.run)
    thread.start()
    asked.wait(30)
    m.pause()
    paused.set()
    thread.join()
    assert (len(m.history), m.done) == (1, False)
    m.run()
    assert names(m) == ["sin_40"]


def test_ctrl_c_keeps_the_best_result_so_far():
    def fails(gm, _):
        if len(calls(gm)) < 20:
            raise KeyboardInterrupt
        return True

    assert len(calls(gw.minimize(*chain(64), check=fails).graph_module)) == 32


def test_a_device_is_changed_only_if_the_failure_shows_there():
    m = gw.Minimizer(*chain(3), device="meta", check=lambda _, inputs: inputs[0].is_meta)
    with pytest.raises(gw.GraphminError, match="does not show on cpu"):
        m.move_to("cpu")
    assert m.result.settings.device == "meta"

    gm = fx.symbolic_trace(lambda x: x + torch.ones(x.shape))
    m = gw.Minimizer(gm, torch.ones(2), check=has("ones"))
    m.move_to("meta")
    assert m.result.graph_module(*m.result.inputs).is_meta


def test_when_nothing_fails_it_suggests_what_to_try_and_leaves_no_folder(tmp_path):
    with pytest.raises(gw.NothingFails, match="backward=True"):
        gw.minimize(torch.sin, torch.ones(2), backend="eager", workers=0)
    assert not list(tmp_path.iterdir())


def test_a_failure_of_another_kind_is_mentioned():
    with pytest.raises(gw.NothingFails, match='check="exception"'):
        gw.minimize(torch.relu, torch.ones(2), backend=rejects_relu, check="nan", workers=0)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"bakend": "eager"}, TypeError, "bakend"),
        ({"check": "wrong"}, ValueError, "'mismatch'"),
        ({"device": "cuda:99"}, gw.GraphminError, "set device to one of: cpu"),
        ({"workers": -1}, ValueError, "0 to run in this one"),
        ({"timeout": 0}, ValueError, "positive"),
        ({"workers": 0, "check": "crash"}, ValueError, "take this process down"),
        ({"workers": 0, "backend": "inducter"}, gw.GraphminError, "backend's name"),
        ({"workers": 0, "options": {"no_such": 1}}, gw.GraphminError, "no_such"),
        ({"check": lambda *_: 1 / 0}, gw.GraphminError, "ZeroDivisionError"),
        ({"run_dir": "/proc/none"}, gw.GraphminError, "writable folder"),
    ],
)
def test_bad_arguments_get_an_error_that_names_the_cause(keywords, error, words):
    with pytest.raises(error, match=words):
        gw.Minimizer(*chain(2), **keywords)


def test_a_folder_that_holds_a_run_is_not_overwritten():
    gw.Minimizer(*chain(2), check=has("sin"), run_dir="run")
    with pytest.raises(gw.GraphminError, match="already holds a run"):
        gw.Minimizer(*chain(2), check=has("sin"), run_dir="run")


def test_an_unknown_strategy_lists_the_known_ones():
    with pytest.raises(ValueError, match="truncate_suffix"):
        gw.Minimizer(*chain(2), check=has("sin")).step("truncate")


@pytest.mark.slow
@pytest.mark.thorough
def test_the_search_goes_on_when_inductors_message_changes(warm_server):
    def model(x):
        return torch.ops.aten._foobar(x.sin() + 1).cos()

    m = gw.Minimizer(model, torch.randn(5, 5))
    assert "Pointwise" in m.result.failure.text
    result = m.run()
    assert "InputBuffer" in result.failure.text
    assert operators(result.graph_module) == ["_foobar"]
    status, output = run_script(result.write_repro("repro.py"))
    assert status == 1
    assert "aten._foobar" in output
