import json
import threading

import pytest
import torch
from torch import fx

import graphmin_widget as gw


def chain(x):
    return x.abs().exp().neg().sin().cos().tanh().relu().sigmoid()


def has_sin(gm, inputs):
    return any((node.op, node.target) == ("call_method", "sin") for node in gm.graph.nodes)


class FrontEnd:
    """Talks to a widget in the messages that the page uses."""

    def __init__(self, widget):
        self.widget, self.commands, self.answers = widget, 0, {}
        self.changed = threading.Condition()
        widget.send = lambda message: self.answers.update({message["key"]: message})
        widget.observe(self._notify, "snapshot")
        self.settle()

    def _notify(self, _change):
        with self.changed:
            self.changed.notify_all()

    def wait_for(self, condition):
        with self.changed:
            assert self.changed.wait_for(lambda: condition(self.widget.snapshot), timeout=120)
        return self.widget.snapshot

    def settle(self):
        busy = ("starting", "working", "running")
        return self.wait_for(lambda s: s["commands"] == self.commands and s["phase"] not in busy)

    def send(self, name, **arguments):
        self.commands += 1
        self.widget._handle_custom_msg({"command": {"name": name, **arguments}}, [])

    def do(self, name, **arguments):
        self.send(name, **arguments)
        return self.settle()

    def ask(self, key):
        self.widget._handle_custom_msg({"ask": key}, [])
        return json.loads(json.dumps(self.answers[key]))


@pytest.fixture
def debug():
    widgets = []

    def debug(function=chain, check=has_sin):
        widgets.append(gw.debug(fx.symbolic_trace(function), torch.ones(2, 3), check=check))
        return FrontEnd(widgets[-1])

    yield debug
    for widget in widgets:
        widget.close()


def test_a_new_widget_confirms_the_failure_and_waits(debug):
    widget = debug().widget
    assert widget.snapshot["phase"] == "ready"
    assert widget.snapshot["checkpoint"]["size"]["calls"] == 8
    assert not widget.minimizer.history
    assert repr(widget) == "Debugger()"


def test_step_tries_one_candidate_and_its_details_say_which_nodes_it_removed(debug):
    page = debug()
    page.do("choose", strategy="delta_debugging", granularity=2)
    assert page.do("step")["latest"] == 0

    (attempt,) = page.widget.minimizer.history
    shown = page.ask("attempt/0")["value"]
    nodes = page.ask(f"checkpoint/{shown['base']}")["value"]["nodes"]
    removed = {node["name"] for start, end in shown["removed"] for node in nodes[start:end]}
    assert (attempt.strategy, attempt.granularity) == ("delta_debugging", 2)
    assert removed == set(attempt.removed) != set()


def test_a_chosen_granularity_is_halved_until_the_strategy_has_nothing_left(debug):
    page = debug()
    page.do("choose", strategy="delta_debugging", granularity=4)
    snapshot = page.do("run")
    granularities = [attempt.granularity for attempt in page.widget.minimizer.history]
    assert granularities == sorted(granularities, reverse=True)
    assert (granularities[0], granularities[-1]) == (4, 1)
    assert snapshot["problem"].startswith(
        "Delta debugging found nothing more to remove or simplify at granularity 1."
    )


def test_a_finished_search_shows_the_final_graph_and_no_attempt(debug, scripts_in_forks):
    page = debug()
    snapshot = page.do("run")
    assert (snapshot["phase"], snapshot["latest"]) == ("done", None)
    final = page.ask(f"checkpoint/{snapshot['checkpoint']['number']}")["value"]
    assert [node["operator"] for node in final["nodes"]] == ["input", "sin"]


def test_undo_stops_showing_the_attempt_that_was_undone(debug):
    page = debug()
    page.do("choose", strategy="truncate_suffix", granularity=4)
    assert page.do("step")["checkpoint"]["canUndo"]
    snapshot = page.do("undo")
    assert (snapshot["latest"], snapshot["checkpoint"]["size"]["calls"]) == (None, 8)


def test_pause_straight_after_run_is_not_lost(debug):
    gate = threading.Event()
    gate.set()
    page = debug(check=lambda gm, inputs: gate.wait() and has_sin(gm, inputs))
    gate.clear()
    page.send("run")
    page.send("pause")
    gate.set()
    assert page.settle()["phase"] == "paused"
    assert len(page.widget.minimizer.history) <= 1
    assert page.do("run")["phase"] == "done"


def test_python_chooses_the_strategy_and_granularity_that_step_uses(debug):
    page = debug()
    page.widget.strategy, page.widget.granularity = "Truncate suffix", 2
    assert page.do("step")["choice"] == {"strategy": "truncate_suffix", "granularity": 2}
    (attempt,) = page.widget.minimizer.history
    assert (attempt.strategy, attempt.granularity) == ("truncate_suffix", 2)


@pytest.mark.parametrize(
    ("member", "value"),
    [
        ("strategy", "guess"),
        ("granularity", 0),
        ("selected_attempt", 1),
        ("selected_checkpoint", 1),
        ("compare_to", "next"),
        ("rerun_device", "tpu"),
    ],
)
def test_a_choice_that_does_not_exist_is_refused(debug, member, value):
    with pytest.raises(ValueError, match=str(value)):
        setattr(debug().widget, member, value)


def test_the_count_of_nodes_is_that_of_the_picture(debug):
    checkpoint = debug().ask("checkpoint/0")["value"]
    assert checkpoint["size"]["nodes"] == len(checkpoint["nodes"]) == 9


def test_nothing_failing_is_explained(debug):
    snapshot = debug(check=lambda gm, inputs: False).widget.snapshot
    assert snapshot["phase"] == "passes"
    assert snapshot["problem"]


def test_the_snapshot_stays_small_for_a_large_graph(debug):
    def long_chain(x):
        for _ in range(1000):
            x = x.tanh()
        return x.sin()

    assert len(json.dumps(debug(long_chain).do("step"))) < 5000


def test_an_unknown_detail_is_answered_with_an_error(debug):
    assert "checkpoint/99" in debug().ask("checkpoint/99")["error"]


def test_closing_ends_the_widgets_threads(debug):
    before = set(threading.enumerate())
    widget = debug().widget
    own = [t for t in set(threading.enumerate()) - before if t.name.startswith("graphmin")]
    widget.close()
    assert own and not any(thread.is_alive() for thread in own)


def test_the_picture_is_of_the_attempt_or_the_checkpoint_that_was_chosen_last(debug):
    page = debug()
    page.do("try_removing", names=["sigmoid"])
    widget = page.widget
    widget.selected_attempt = 1
    widget.selected_checkpoint, widget.compare_to = 1, 0
    assert (widget.selected_attempt, widget.show_checkpoints) == (None, True)
    widget.selected_attempt = 1
    assert widget.selected_checkpoint is None


def test_a_rerun_of_all_gives_each_checkpoint_an_outcome_and_a_failure_to_fetch(debug):
    page = debug()
    page.do("try_removing", names=["sigmoid"])
    before = page.do("rerun", numbers=[0], device="cpu")
    after = page.do("rerun", numbers=None, device="cpu")
    assert (after["queries"], after["seconds"]) == (before["queries"], before["seconds"])
    reruns = after["reruns"]
    assert [(r["checkpoint"], r["verdict"]) for r in reruns] == [(0, "same"), (1, "same")]
    failure = page.ask(f"failure/{reruns[1]['failure']}")["value"]
    assert failure["text"] == page.widget.minimizer.progress.reruns[1].failure.text


def test_an_opened_run_without_its_predicate_asks_for_it_and_stays_viewable(debug):
    writer = debug()
    writer.do("try_removing", names=["sigmoid"])
    writer.widget.close()
    page = FrontEnd(gw.debug(writer.widget.minimizer.result.run_dir))
    snapshot = page.do("step")
    assert "check=" in snapshot["problem"]
    assert [card["nodes"] for card in snapshot["checkpoints"]] == [9, 8]
    assert page.ask("attempt/0")["value"]["after"] == 1
    page.widget.close()


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("jump", {}, "Invalid value 'jump'"),
        ("pin", {}, "missing required field `names`"),
        ("pin", {"names": "sin"}, "Expected `array`, got `str`"),
        ("step", {"times": 2}, "unknown field `times`"),
        ("chase", {"index": -1}, ">= 0"),
    ],
)
def test_an_invalid_command_is_reported_and_the_next_one_works(debug, name, arguments, cause):
    page = debug()
    assert cause in page.do(name, **arguments)["problem"]
    assert page.widget.minimizer.history == []
    assert page.do("step")["problem"] == ""
    assert len(page.widget.minimizer.history) == 1


@pytest.mark.parametrize("message", [{}, {"ask": 3}, "step"])
def test_an_invalid_message_that_is_no_command_is_reported_but_not_counted(debug, message):
    page = debug()
    page.widget._handle_custom_msg(message, [])
    assert page.wait_for(lambda s: "invalid message" in s["problem"])["commands"] == 0
