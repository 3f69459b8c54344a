import contextlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.reading import attempts, export, node

pytestmark = pytest.mark.browser
MARKUP = "</script><!--<img src=x onerror=alert(1)>"
NEED_A_KERNEL = ["Step", "Run", "Undo", "More", "Re-run", "Remove", "Continue from here"]


@contextlib.contextmanager
def offline(notebook, path):
    """The widget in that file. The page must raise nothing, and ask for nothing but itself."""
    with notebook.page.context.browser.new_context(offline=True) as context:
        page, troubles = context.new_page(), []
        page.on("request", lambda request: troubles.append(request.url))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("console", lambda message: troubles.append(message.text))
        page.goto(Path(path).absolute().as_uri())
        yield page.locator(".graphmin")
        assert [t for t in troubles if not t.startswith("blob:")] == [page.url]


def button(widget, name):
    return widget.get_by_role("button", name=name, exact=True)


def test_the_export_menu_gives_a_page_that_replays_the_run_offline(notebook):
    notebook.execute(
        "def marked_up(gm, inputs):\n"
        f"    if has_sin(gm, inputs): raise RuntimeError({MARKUP!r})\n"
        "    return gm.forward"
    )
    notebook.show("gw.debug(chain, x, backend=marked_up, workers=0)")
    notebook.execute("for name in ('sin', 'exp'): widget.minimizer.try_removing([name])")
    notebook.execute("widget.minimizer.run(); widget.minimizer.explain()")
    verdicts = notebook.value("[attempt.verdict for attempt in widget.minimizer.history]")
    Path("run.html").write_text(export(notebook, "Download a replay as HTML"))

    with offline(notebook, "run.html") as widget:
        page = widget.page
        expect(widget).to_have_attribute("data-status", "done")
        expect(widget.locator("[data-node]")).to_have_count(2)
        expect(widget.get_by_label("Exception diff")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        assert [mark.get_attribute("data-verdict") for mark in attempts(widget).all()] == verdicts
        widget.get_by_role("tab", name="Explain").click()
        expect(widget.get_by_role("tabpanel")).to_contain_text("float64")
        script = export(SimpleNamespace(widget=widget, page=page), "Download repro.py")
        assert ".sin()" in script

        button(widget, "To the start").click()
        expect(widget.locator("[data-node][data-state=kept]")).to_have_count(9)
        button(widget, "Step forward").click()
        expect(node(widget, "sin")).to_have_attribute("data-state", "input")
        widget.get_by_role("tab", name="Code").click()
        expect(widget.locator(".gm-code [data-change=added]").first).to_contain_text("x, sin)")
        attempts(widget).nth(2).click()
        button(widget, "Step back").click()
        expect(node(widget, "exp")).to_have_attribute("data-state", "input")
        expect(widget).to_contain_text(f"Attempt 2 of {len(verdicts)}")

        widget.get_by_label("Speed").select_option("0")
        button(widget, "Play").click()
        expect(widget).to_have_attribute("data-status", "done")
        expect(button(widget, "Play")).to_be_visible()

        button(widget, "Checkpoints").click()
        button(widget, "Earlier checkpoint").click()
        expect(widget).to_contain_text("This is checkpoint")
        node(widget, "sin").click()
        assert [name for name in NEED_A_KERNEL if button(widget, name).count()] == []

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert widget.get_by_label("Graph", exact=True).bounding_box()["width"] > 340

        background = "(element) => getComputedStyle(element).backgroundColor"
        light = widget.evaluate(background)
        page.emulate_media(color_scheme="dark")
        assert widget.evaluate(background) != light == "rgb(255, 255, 255)"


def test_a_log_is_replayed_as_its_exceptions(notebook):
    notebook.show("gw.debug(console_log())")
    Path("log.html").write_text(export(notebook, "The same, with tensor values"))
    with offline(notebook, "log.html") as widget:
        expect(widget.get_by_label("Exception diff").locator("del, ins")).to_have_text(["3", "2"])
        expect(widget.page.locator("footer")).to_contain_text("It holds tensor values.")
