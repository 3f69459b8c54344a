import zipfile
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.browser.reading import CALLS, CHAIN, export
from tests.helpers import run_script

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


def test_copying_works_on_plain_http_where_there_is_no_clipboard_object(notebook):
    page = notebook.page
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    widget = notebook.show(CHAIN)
    notebook.click("Run", until="done")
    page.evaluate("Object.defineProperty(navigator, 'clipboard', {configurable: true}) && null")
    try:
        notebook.click("Copy", until="done")
        expect(widget).to_contain_text("Copied.")
    finally:
        page.evaluate("delete navigator.clipboard")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == notebook.value("widget.minimizer.progress.script")


def test_a_script_that_reads_a_file_is_downloaded_with_it(notebook, tmp_path):
    values = "torch.rand(500).index_fill(0, torch.tensor(3), 12345)"
    widget = notebook.show(f"gw.debug(chain, {values}, backend=needs_exact_values, workers=0)")
    widget.get_by_role("tab", name="Result").click()
    notebook.click("Copy")
    expect(widget).to_contain_text("The script reads repro_inputs.pt. Download gives both")
    with notebook.page.expect_download() as download:
        notebook.click("Download")
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    status, output = run_script(tmp_path / "repro.py")
    assert status and "mismatch" in output


def test_running_the_cell_again_takes_the_run_over(notebook):
    notebook.execute("first = gw.Minimizer(gw.examples.bad_operator, workers=0); first.close()")
    cell = "widget = gw.debug(first.result.run_dir.parent, workers=0)\nwidget"
    notebook.clear()
    for queries in (1, 2):
        notebook.run_cell(cell)
        notebook.eventually("'widget' in globals() and not widget._driver.state.commands")
        expect(notebook.widget.get_by_role("button", name="Step")).to_be_enabled()
        notebook.click("Step")
        notebook.eventually(f"len(widget.minimizer.history) == {queries}")
    assert "erf" in notebook.value(CALLS)[0]
    expect(notebook.widget).not_to_contain_text("Another")


def test_the_summary_that_is_saved_after_a_reload_is_current_and_reopens_the_run(notebook):
    notebook.show(CHAIN)
    notebook.command("docmanager:save")
    notebook.page.reload()
    notebook.wait_for_kernel()
    notebook.wait_until("idle")
    notebook.click("Run", until="done")
    expect(notebook.page.locator("pre", has_text="Finished: 9 → 2 nodes")).to_have_count(1)
    notebook.command("docmanager:save")
    outputs = notebook.value("__import__('nbformat').read('scratch.ipynb', 4).cells[0].outputs")
    summary = outputs[-1]["data"]["text/plain"]
    assert "Finished: 9 → 2 nodes" in summary
    line = summary.partition("Open it again with ")[2].partition("\n")[0]
    notebook.show(line, status="done")
