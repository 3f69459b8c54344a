import contextlib
import threading

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from tests.widget.test_debugger import FrontEnd, has_sin


@pytest.fixture
def held_up():
    """A finished run, whose explanation waits at its first other dtype until it is let go."""
    waiting, let_go, dtypes = threading.Event(), threading.Event(), []

    def check(gm, inputs):
        if inputs and inputs[0].dtype != torch.float32:
            dtypes.append(inputs[0].dtype)
            waiting.set()
            let_go.wait()
        return has_sin(gm, inputs)

    widget = gw.debug(fx.symbolic_trace(lambda x: x.sin().cos()), torch.ones(2), check=check)
    page = FrontEnd(widget)
    page.do("run")
    page.send("explain")
    assert waiting.wait(120)
    yield page, let_go, dtypes
    let_go.set()
    widget.close()


def test_a_command_interrupts_the_explanation_and_a_fault_in_one_spoils_nothing(
    held_up, monkeypatch
):
    page, let_go, dtypes = held_up
    snapshot = page.wait_for(lambda s: "inputs" in s["explaining"])
    assert (snapshot["phase"], snapshot["activity"]) == ("done", "")
    page.send("undo")
    let_go.set()
    snapshot = page.settle()
    assert (snapshot["phase"], snapshot["explaining"], snapshot["problem"]) == ("ready", "", "")
    assert len(dtypes) == 1

    monkeypatch.setattr(page.widget.minimizer, "explain", lambda: 1 / 0)
    page.do("run")
    page.send("explain")
    snapshot = page.wait_for(lambda s: s["explainProblem"])
    assert "ZeroDivisionError" in snapshot["explainProblem"]
    assert (snapshot["phase"], snapshot["problem"]) == ("done", "")


def test_steering_from_python_interrupts_the_explanation_too(held_up):
    page, let_go, dtypes = held_up
    minimizer = page.widget.minimizer
    explanation = minimizer._session.commands.active
    steering = threading.Thread(target=minimizer.preview)
    steering.start()
    assert explanation.stopping.wait(120)
    let_go.set()
    steering.join()
    assert page.wait_for(lambda s: not s["explaining"])["explanation"] is None
    assert len(dtypes) == 1


def fails_on_sin(gm, inputs):
    if has_sin(gm, inputs):
        raise RuntimeError("no kernel for sin")
    return gm.forward


def only_in_this_process():
    lock = threading.Lock()  # which cannot be pickled

    def backend(gm, inputs):
        with lock:
            return fails_on_sin(gm, inputs)

    return backend


@pytest.mark.usefixtures("scripts_in_forks")
@pytest.mark.parametrize(
    "keywords",
    [
        {"check": has_sin},
        {"backend": fails_on_sin, "workers": 0},
        pytest.param({"backend": only_in_this_process()}, marks=pytest.mark.slow),
    ],
    ids=["predicate", "no workers", "fallback"],
)
def test_in_the_users_process_an_explanation_waits_until_it_is_asked_for(keywords):
    with contextlib.closing(gw.debug(lambda x: x.sin(), torch.ones(2), **keywords)) as widget:
        page = FrontEnd(widget)
        snapshot = page.do("run")
        assert (snapshot["phase"], snapshot["explaining"]) == ("done", "")
        assert snapshot["explanation"] is None
        page.send("explain")
        assert page.wait_for(lambda s: s["explanation"])["explanation"]["findings"]


@pytest.mark.slow
@pytest.mark.usefixtures("warm_server", "scripts_in_forks")
def test_in_workers_a_finished_run_explains_itself():
    module = fx.symbolic_trace(lambda x: x.sin())
    widget = gw.debug(module, torch.ones(2), check=lambda gm, _: "sin(" in gm.code, workers=1)
    with contextlib.closing(widget):
        page = FrontEnd(widget)
        page.do("run")
        assert page.wait_for(lambda s: s["explanation"])["explanation"]["findings"]
