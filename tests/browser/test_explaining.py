import pytest
from playwright.sync_api import expect

from tests.browser.reading import CHAIN, axe_findings, needs_axe, node

pytestmark = pytest.mark.browser

_REFUSE = """() => {
    for (const name of ["write", "writeText"])
        navigator.clipboard[name] = () => Promise.reject(new DOMException("", "NotAllowedError"));
    document.execCommand = () => false;
}"""
_ALLOW = """() => {
    delete navigator.clipboard.write; delete navigator.clipboard.writeText;
    delete document.execCommand;
}"""


def test_explain_shows_the_stage_what_matters_the_nearest_graph_and_a_workaround(notebook):
    widget = notebook.show(
        "gw.debug(lambda x: x.sin().cos(), x, backend=sin_of_floats_backend, workers=0)"
    )
    widget.get_by_role("tab", name="Explain").click()
    notebook.click("Explain")
    stages = widget.get_by_label("Stages").get_by_role("listitem")
    expect(stages).to_contain_text(["passes", "passes", "fails first"])
    expect(widget).to_contain_text("It first fails in the backend sin_of_floats_backend")
    dtypes = widget.locator("[data-topic=dtypes]")
    expect(dtypes.locator("[data-finding=passes]")).to_contain_text("float32 as float64")
    expect(widget.get_by_text("Made no difference").locator("..")).to_contain_text("sizes")
    nearest = widget.get_by_label("Nearest graph that passes")
    assert "sin" in "".join(nearest.locator("td:first-child del").all_inner_texts())
    expect(widget.get_by_label("Workaround").locator("p code")).to_have_text("backend='eager'")


def test_a_finished_run_is_explained_in_the_background_and_one_click_copies_the_report(notebook):
    page = notebook.page
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    notebook.execute("gate.clear()")
    widget = notebook.show(CHAIN.replace("has_sin", "has_sin_but_holds_up_other_dtypes"))
    try:
        notebook.click("Run", until="done")
        widget.get_by_role("tab", name="Explain").click()
        notebook.click("Explain", until="done")
        widget.get_by_role("tab", name="Result").click()
        expect(widget.get_by_label("Result")).to_contain_text("Explaining")
        expect(widget).to_have_attribute("data-status", "done")
        notebook.click("Export", until="done")
        notebook.click("Copy a bug report", until="done")
        expect(widget).to_contain_text("Writing the report")
    finally:
        notebook.execute("gate.set()")
    expect(widget).to_contain_text("Copied.")
    report = page.evaluate("navigator.clipboard.readText()")
    assert "Describe the bug" in report and ".sin()" in report and "### Versions" in report

    page.keyboard.press("Escape")
    widget.get_by_role("tab", name="Explain").click()
    page.evaluate(_REFUSE)
    try:
        notebook.click("Copy a bug report", until="done")
        expect(widget.get_by_role("textbox", name="Bug report")).to_have_value(report)
    finally:
        page.evaluate(_ALLOW)


@needs_axe
def test_the_compiler_tab_shows_the_culprits_change_and_what_a_node_became(notebook):
    widget = notebook.show("gw.debug(lambda x: x.sin().neg(), x, setup=plant_pass, workers=1)")
    widget.get_by_role("tab", name="Compiler").click()
    notebook.click("Look for them")
    around = widget.get_by_label("Around the culprit")
    expect(around).to_contain_text("the graph pass post_grad_custom_post_pass")
    expect(around.locator("[data-change=removed]")).to_contain_text("aten.neg")
    expect(around.locator("[data-change=added]")).to_contain_text("aten.abs")
    expect(
        widget.get_by_label("Generated code").locator("[data-change=removed]").first
    ).to_be_attached()

    node(widget, "sin").click()
    expect(widget.get_by_label("ATen graph").locator("[aria-current=true]")).to_contain_text("sin")
    expect(
        widget.get_by_label("Generated code").locator("[aria-current=true]").first
    ).to_be_attached()
    assert axe_findings(notebook) == []
