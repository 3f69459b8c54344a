from pathlib import Path

import pytest

from tests.browser.lab import open_notebook, quickstart_model

KERNEL_SIDE = Path(__file__).with_name("cases.py")


@pytest.fixture(scope="session")
def shared_notebook(tmp_path_factory):
    with open_notebook(tmp_path_factory.mktemp("lab")) as notebook:
        notebook.execute(quickstart_model())
        notebook.execute(KERNEL_SIDE.read_text())
        yield notebook


@pytest.fixture
def notebook(shared_notebook):
    """The one notebook. A test fails if the page raises or reaches beyond its own server."""
    page, troubles = shared_notebook.page, []
    own = ("/".join(page.url.split("/")[:3]), "blob:", "data:")

    def on_request(request):
        if not request.url.startswith(own):
            troubles.append(request.url)

    def on_error(error):
        if "blob:" in (error.stack or ""):  # where anywidget loads our code from
            troubles.append(error.stack)

    page.on("request", on_request)
    page.on("pageerror", on_error)
    yield shared_notebook
    shared_notebook.execute("gate.set()")  # or a failed test's check would hold up all the rest
    page.remove_listener("request", on_request)
    page.remove_listener("pageerror", on_error)
    assert troubles == []
