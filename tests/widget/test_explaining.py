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
    snapshot = page.wait_for(lambda s: s["explainProblem"])
    assert "ZeroDivisionError" in snapshot["explainProblem"]
    assert (snapshot["phase"], snapshot["problem"]) == ("done", "")


def test_steering_from_python_interrupts_the_explanation_too(held_up):
    page, let_go, dtypes = held_up
    minimizer = page.widget.minimizer
    steering = threading.Thread(target=minimizer.preview)
    steering.start()
    assert minimizer._run.runner.stopping.wait(120)
    let_go.set()
    steering.join()
    assert page.wait_for(lambda s: not s["explaining"])["explanation"] is None
    assert len(dtypes) == 1
