"""`%%graphmin` in a real IPython shell. The widget itself is covered in tests/browser."""

import sys

import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import graphmin_widget as gw
from graphmin_widget import api
from tests.helpers import breaks_relu

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


class Shown:
    """Stands for the widget, and holds the `Minimizer` that the cell goes on with."""

    def _go_on_with(self, search):
        self.minimizer = search()


@pytest.fixture
def run(monkeypatch, capsys):
    """Gives (the cell's result, what it printed)."""
    monkeypatch.setattr(api, "debug", lambda caught, teach: Shown())
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    gw.load_ipython_extension(shell)
    shell.user_ns.update(torch=torch)
    shell.user_ns["bad"] = torch.compile(lambda x: torch.relu(x), backend=breaks_relu)
    yield lambda cell: (shell.run_cell(cell), "".join(capsys.readouterr()))
    shell.cleanup()
    InteractiveShell.clear_instance()


def test_a_failed_assertion_keeps_its_message_and_line(run):
    result, printed = run(
        "%%graphmin workers=0\nout = bad(-torch.ones(2))\nassert not out.any(), 'odd'"
    )
    assert "line 3" in printed and "AssertionError: odd" in printed
    assert gw.minimize(result.result.minimizer).failure.kind == "mismatch"


def test_an_error_in_uncompiled_backward_is_raised(run):
    result, _ = run(
        "%%graphmin\nx = torch.ones(2, requires_grad=True)\n"
        "out = bad(x).sigmoid(); out += 1; out.sum().backward()"
    )
    assert "inplace operation" in str(result.error_in_exec)


def test_top_level_await_and_stop(run):
    result, printed = run(
        "%%graphmin workers=0 stop=True\nimport asyncio\nfor step, x in enumerate((1., -1., 1.)):\n"
        "    await asyncio.sleep(0)\n    bad(torch.full((2,), x))"
    )
    assert result.result.minimizer.progress.watched.calls == 2 and "Stopped there" in printed
    assert run("step")[0].result == 1
