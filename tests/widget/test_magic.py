import atexit

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.helpers import run_python


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}), user_ns={})
    shell.run_line_magic("load_ext", "graphmin_widget")
    shell.ex("import torch\nfrom tests.helpers import breaks_relu, rejects_relu")
    yield shell
    shell.restore_sys_module_state()
    atexit.unregister(shell.atexit_operations)  # it would clear globals that Dynamo cleans up


def failure_in(shell, line, cell):
    widget = shell.run_cell_magic("graphmin", line, cell)
    try:
        return widget.minimizer.result.failure
    finally:
        widget.close()


def test_a_cell_runs_in_the_users_namespace_and_opens_on_its_failing_call(shell):
    cell = (
        "x = torch.randn(4)\n"
        "def model(x):\n"
        "    return torch.relu(x.sin()) + 1\n"
        "torch.compile(model, backend=rejects_relu)(x)"
    )
    assert "cannot compile" in failure_in(shell, "workers=0", cell).text
    assert shell.user_ns["x"].shape == (4,)

    wrong = "y = torch.compile(model, backend=breaks_relu)(-x.abs())"
    assert failure_in(shell, "workers = 0", wrong).kind == "mismatch"
    assert failure_in(shell, "workers=0", f"{wrong}\nassert y.max() == 1").kind == "mismatch"

    line = 'check="nan" backward=True, timeout=dict(a=60)["a"] options={} workers=0 # why'
    cell = "torch.compile(lambda x: x.sqrt(), backend='eager')(torch.zeros(2, requires_grad=True))"
    assert failure_in(shell, line, cell).kind == "nan"


def test_a_cell_with_nothing_to_shrink_says_why(shell, capsys):
    with pytest.raises(UsageError, match="called nothing that torch"):
        shell.run_cell_magic("graphmin", "", "x = 1")
    with pytest.raises(ZeroDivisionError):
        shell.run_cell_magic("graphmin", "", "1 / 0")
    assert "outside compiled code" in capsys.readouterr().err
    for line, message in [
        ("chek=1", "Unknown keyword chek"),
        ("nan", "Cannot read"),
        ("a=(", "Ca"),
    ]:
        with pytest.raises(UsageError, match=message):
            shell.run_cell_magic("graphmin", line, "ran = True")
    assert "ran" not in shell.user_ns


@pytest.mark.slow
def test_importing_adds_the_magic_inside_ipython_and_loads_nothing_heavy(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    done = run_python(
        "import sys, graphmin_widget\n"
        "assert not {'IPython', 'torch'} & set(sys.modules)\n"
        "del sys.modules['graphmin_widget']\n"
        "from IPython import InteractiveShell\n"
        "shell = InteractiveShell.instance()\n"
        "shell.run_cell('import graphmin_widget')\n"
        "assert shell.find_cell_magic('graphmin') and 'torch' not in sys.modules\n"
    )
    assert done.returncode == 0, done.stderr
