"""The main flow in other hosts: marimo, Firefox, and the ipywidgets that Colab has."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.firefox import open_firefox
from tests.browser.lab import PATIENCE, open_notebook

pytestmark = pytest.mark.browser

EXAMPLE = "gw.debug(gw.examples.two_operators, workers=0)"
MARIMO_NOTEBOOK = f"""
import marimo

app = marimo.App(width="full")

@app.cell
def _():
    import graphmin_widget as gw
    {EXAMPLE}
    return
"""
OLD_IPYWIDGETS = os.environ.get("GRAPHMIN_TEST_IPYWIDGETS")  # an environment that has 7.7.1


def step_run_and_see_the_result(page):
    widget = page.locator(".graphmin")
    expect(widget).to_have_attribute("data-status", "idle")
    expect(widget.locator("[data-node]").first).to_be_visible()
    widget.get_by_role("button", name="Step", exact=True).click()
    expect(widget.locator("[data-verdict]")).to_have_count(1)
    expect(widget).to_have_attribute("data-status", "idle")
    widget.get_by_role("button", name="Run", exact=True).click()
    expect(widget).to_have_attribute("data-status", "done")
    expect(widget.get_by_label("Result")).to_contain_text("cumsum")
    widget.get_by_role("button", name="Export", exact=True).click()
    widget.get_by_role("button", name="Download repro.py").click()
    expect(widget).to_contain_text("Downloaded.")


@contextlib.contextmanager
def marimo_server():
    Path("notebook.py").write_text(MARIMO_NOTEBOOK)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "marimo", "run", "notebook.py", "--headless"]
    env = os.environ | {"MARIMO_SKIP_UPDATE_CHECK": "1", "XDG_CONFIG_HOME": str(Path.cwd())}
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)], env=env
    ) as server:
        try:
            for _ in range(10 * PATIENCE):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def test_it_works_in_marimos_shadow_root(shared_notebook):
    with marimo_server() as url, shared_notebook.page.context.browser.new_page() as page:
        page.goto(url)
        with page.expect_download(timeout=PATIENCE * 1000) as download:
            step_run_and_see_the_result(page)
        assert "cumsum" in Path(download.value.path()).read_text()


def test_it_works_in_firefox(shared_notebook, tmp_path):
    def shows(selector):
        firefox.until(f"document.querySelector({selector!r})")

    program = shutil.which("firefox") or shutil.which("firefox-esr")
    if not program:
        pytest.skip("Firefox is not installed")
    with open_firefox(program, tmp_path) as firefox:
        firefox.go_to(shared_notebook.address("notebooks"))
        panel = "jupyterapp.shell.currentWidget"
        firefox.until(f"{panel}.sessionContext.session.kernel.connectionStatus === 'connected'")
        firefox.until(
            f"{panel}.content.activeCell.model.sharedModel.setSource({EXAMPLE!r}), "
            "jupyterapp.commands.execute('notebook:run-cell'), true"
        )
        shows(".graphmin[data-status=idle] [data-node]")
        firefox.click("Step")
        shows(".graphmin[data-status=idle] [data-verdict]")
        firefox.click("Run")
        shows(".graphmin[data-status=done] [aria-label=Result]")
        firefox.click("Export")
        firefox.click("Copy the script")
        firefox.until("document.querySelector('.graphmin').textContent.includes('Copied.')")


@pytest.mark.thorough
@pytest.mark.skipif(not OLD_IPYWIDGETS, reason="see make test-all")
def test_it_works_with_ipywidgets_7(shared_notebook, tmp_path):
    old = Path(OLD_IPYWIDGETS)
    env = {
        "PYTHONPATH": os.pathsep.join([str(old), *sys.path]),
        "JUPYTER_PATH": str(old / "share/jupyter"),
    }
    with open_notebook(tmp_path, shared_notebook.playwright, env) as notebook:
        notebook.execute("import ipywidgets, graphmin_widget as gw")
        assert notebook.value("ipywidgets.__version__") == "7.7.1"
        notebook.show(EXAMPLE)
        step_run_and_see_the_result(notebook.page)
