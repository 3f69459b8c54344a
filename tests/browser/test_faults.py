import pytest

from tests.browser.reading import CALLS, CHAIN

pytestmark = pytest.mark.browser

MENU = "Other ways to search"
# With no wait for the kernel's answer, as Playwright's own clicks would have.
_CLICK_AWAY = """async (widget, names) => {
    let clicks = 0;
    for (const [index, name] of names.entries()) {
        const button = [...widget.querySelectorAll("button")]
            .find((b) => (b.getAttribute("aria-label") ?? b.textContent).trim() === name);
        clicks += button !== undefined;
        button?.click();
        await new Promise((resolve) => setTimeout(resolve, (index % 4) * 15));
    }
    return clicks;
}"""


def test_rapid_clicks_in_any_order_leave_a_search_that_still_finishes(notebook):
    widget = notebook.show(CHAIN)
    names = ["Step", "Step", "Undo", "Run", "Pause", MENU, "Preview", "Undo", MENU, "Next success"]
    names = [*names, "Pause"] * 5
    assert widget.evaluate(_CLICK_AWAY, names) > 20
    notebook.eventually("widget._driver.state.commands > 2 and not widget._driver.state.jobs")
    notebook.execute("widget.minimizer.continue_from(0)")
    notebook.click("Run", until="done")
    assert notebook.value(CALLS) == ["sin"]
    assert notebook.value("widget.snapshot['problem']") == ""
