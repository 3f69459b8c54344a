import re

import pytest
from playwright.sync_api import expect

from tests.browser.reading import attempts, axe_findings, needs_axe

pytestmark = pytest.mark.browser


@needs_axe
def test_source_takes_the_graphs_place_and_removed_lines_are_struck_through(notebook):
    widget = notebook.show("gw.debug(gw.examples.graph_break, teach=True)")
    source = widget.get_by_label("Source")
    source.get_by_role("button", name="mixed = x * scores").click()
    notebook.click("Pin")
    expect(source).to_contain_text("pinned")
    notebook.click("Unpin")
    notebook.click("Step")
    expect(attempts(widget)).to_have_count(1)
    expect(source.locator("[data-state=removed]").first).to_have_css(
        "text-decoration-line", "line-through"
    )
    assert axe_findings(notebook) == []
    notebook.click("Undo")
    notebook.click("Run", until="done")
    expect(source).not_to_contain_text("experts")
    expect(widget).to_contain_text(re.compile(r"Down to \d+ statements"))
    expect(widget.get_by_label("Result")).to_contain_text("error_on_graph_break")

    replay = notebook.value("str(widget.minimizer.result.write_html('source.html').resolve())")
    with notebook.page.context.browser.new_page() as page:
        page.goto(f"file://{replay}")
        expect(page.get_by_label("Source")).to_contain_text("torch.compile")
