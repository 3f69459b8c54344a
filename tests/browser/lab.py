"""A real JupyterLab in a real browser, for the tests and for the README's animation."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 180  # seconds; the first compilation on a small, busy machine is slow
expect.set_options(timeout=PATIENCE * 1000)

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_PANEL = "jupyterapp.shell.currentWidget"
_EXECUTE = f"""async (code) => {{
    const future = {_PANEL}.sessionContext.session.kernel.requestExecute({{code}});
    let text = "";
    future.onIOPub = ({{content}}) => {{ if (content.name === "stdout") text += content.text; }};
    const {{content}} = await future.done;
    if (content.status !== "ok") throw new Error(`${{content.ename}}: ${{content.evalue}}`);
    return text;
}}"""
_RUN_CELL = f"""async (code) => {{
    const notebook = {_PANEL}.content;
    notebook.activeCellIndex = 0;
    notebook.activeCell.model.sharedModel.setSource(code);
    jupyterapp.commands.execute("notebook:run-cell");
}}"""
_MENUS = {
    "Preview": "Other ways to search",
    "Next success": "Other ways to search",
    "Try all devices": "More",
}
_HAS_STATUS = "(status) => document.querySelector('.graphmin')?.dataset.status === status"


class Notebook:
    """A notebook of one cell."""

    def __init__(self, playwright, page, url, token):
        self.playwright, self.page, self._url, self._token = playwright, page, url, token
        page.set_default_timeout(PATIENCE * 1000)
        self.widget = page.locator(".graphmin")

    def go_to(self, route):
        self.page.goto(self.address(route))
        self.wait_for_kernel()

    def address(self, route):
        return f"{self._url}{route}/scratch.ipynb?token={self._token}"

    @contextlib.contextmanager
    def in_notebook_7(self):
        """The same notebook and kernel, in the other application."""
        with self.page.context.browser.new_page() as page:
            other = Notebook(self.playwright, page, self._url, self._token)
            other.go_to("notebooks")
            yield other

    def wait_for_kernel(self):
        kernel = f"window.{_PANEL.replace('.', '?.')}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")

    def execute(self, code):
        """Run code in the kernel, outside the cell. Returns what it printed."""
        return self.page.evaluate(_EXECUTE, code)

    def start(self, code):
        """Like `execute`, without waiting for the code to end."""
        self.page.evaluate(f"(code) => void ({_EXECUTE})(code)", code)

    def value(self, expression):
        return json.loads(self.execute(f"print(__import__('json').dumps({expression}))"))

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }",
            [name, arguments],
        )

    def run_cell(self, code):
        self.page.evaluate(_RUN_CELL, code)

    def clear(self):
        self.execute("if 'widget' in globals(): widget.close()")
        self.command("notebook:clear-all-cell-outputs")
        expect(self.widget).to_have_count(0)

    def show(self, expression, status="idle"):
        """Display a new widget, which the kernel knows as `widget`."""
        self.clear()
        self.run_cell(f"widget = {expression}\nwidget")
        self.wait_until(status)
        return self.widget

    def eventually(self, expression):
        """Waits until a Python expression is true in the kernel."""
        deadline = time.monotonic() + PATIENCE
        while not self.value(f"bool({expression})"):
            assert time.monotonic() < deadline, expression
            self.page.wait_for_timeout(50)

    def wait_until(self, status):
        # Checked on every frame: `expect` backs off until it sleeps a second between looks.
        self.page.wait_for_function(_HAS_STATUS, arg=status)

    def click(self, button, until="idle"):
        if menu := _MENUS.get(button):
            self.widget.get_by_role("button", name=menu, exact=True).click()
        self.widget.get_by_role("button", name=button, exact=True).click()
        self.wait_until(until)

    @contextlib.contextmanager
    def on_a_laptop(self, width=1280, file_browser=True):
        size = self.page.viewport_size
        self.page.set_viewport_size({"width": width, "height": 800})
        if file_browser:
            self.command("application:toggle-left-area")
        try:
            yield
        finally:
            if file_browser:
                self.command("application:toggle-left-area")
            self.page.set_viewport_size(size)

    def set_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


@contextlib.contextmanager
def open_notebook(folder, playwright=None, env=None, **page_options):
    nbformat.write(_empty_notebook(), folder / "scratch.ipynb")
    driver = contextlib.nullcontext(playwright) if playwright else sync_playwright()
    with _server(folder, env or {}) as (url, token), driver as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium)
        options = {"viewport": {"width": 1400, "height": 1000}, "reduced_motion": "reduce"}
        notebook = Notebook(playwright, browser.new_page(**options | page_options), url, token)
        notebook.go_to("lab/tree")
        notebook.command("application:toggle-left-area")
        yield notebook
        browser.close()


def quickstart_model():
    """The quick start's first cell, which defines `model` and `inputs`."""
    path = Path(__file__).parents[2] / "notebooks" / "quickstart.ipynb"
    return next(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")


def _empty_notebook():
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell()]
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})


@contextlib.contextmanager
def _server(folder, variables):
    """JupyterLab on a free local port, with none of the user's own settings."""
    home, token = folder / ".jupyter", secrets.token_hex()
    places = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES"]
    env = {f"{place}_DIR": str(home / place) for place in [*places, "JUPYTERLAB_SETTINGS"]}
    for plugin, settings in _SETTINGS.items():
        path = home / "JUPYTERLAB_SETTINGS" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))

    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        f"--IdentityProvider.token={token}",
    ]
    log = folder / "jupyterlab.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | env | variables, stdout=output, stderr=output
        )
    try:
        yield _wait_for_url(server, home / "JUPYTER_RUNTIME", log), token
    finally:
        server.terminate()
        server.wait()


def _wait_for_url(server, runtime, log):
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError, json.JSONDecodeError):
            return json.loads((runtime / f"jpserver-{server.pid}.json").read_text())["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
