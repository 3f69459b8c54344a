from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.browser.reading import CHAIN, export

pytestmark = pytest.mark.browser


def test_the_picture_is_saved_as_an_svg_that_needs_no_page(notebook):
    notebook.show(CHAIN)
    picture = ElementTree.fromstring(export(notebook, "Save the picture as SVG"))
    nodes = picture.findall(".//*[@data-node]")
    assert len({node.get("transform") for node in nodes}) == 9
    assert "sigmoid" in "".join(picture.itertext())
    assert all(box.get("fill").startswith("rgb(") for box in picture.findall(".//{*}rect"))


def test_the_script_is_copied(notebook):
    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    widget = notebook.show(CHAIN)
    notebook.click("Export")
    notebook.click("Copy the script")
    expect(widget).to_contain_text("Copied.")
    copied = notebook.page.evaluate("navigator.clipboard.readText()")
    assert copied == notebook.value("widget.minimizer.script()")


def test_the_saved_notebook_holds_a_summary_that_shows_once_the_widget_is_gone(notebook):
    notebook.show(CHAIN)
    notebook.click("Run", until="done")
    summary = notebook.page.locator("pre", has_text="Finished: 9 → 2 nodes")
    expect(summary).to_have_count(1)
    expect(summary).to_be_hidden()

    notebook.command("docmanager:save")
    outputs = notebook.value("__import__('nbformat').read('scratch.ipynb', 4).cells[0].outputs")
    assert ".sin()" in outputs[-1]["data"]["text/html"]
    notebook.execute("widget.close()")
    expect(summary).to_be_visible()
