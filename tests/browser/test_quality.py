import pytest
from playwright.sync_api import expect

from tests.browser.reading import CALLS, CHAIN, attempts, axe_findings, export, needs_axe, node

pytestmark = pytest.mark.browser


@needs_axe
@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_axe_finds_nothing(notebook, theme):
    notebook.set_theme(theme)
    widget = notebook.show("gw.debug(chain, x, backend=two_bugs_backend, workers=0)")
    notebook.execute(
        "for n in (['sin'], ['sin', 'tanh'], ['exp', 'neg']): widget.minimizer.try_removing(n)"
    )
    findings = []
    for index, tab in [(0, "Exception"), (1, "Exception"), (2, "Code"), (2, "Node"), (2, "Others")]:
        attempts(widget).nth(index).click()
        notebook.wait_until("idle")
        node(widget, "sin").click()
        widget.get_by_role("tab", name=tab).click()
        findings += axe_findings(notebook)

    notebook.execute(
        "for n, d in ((0, 'cpu'), (1, 'cpu'), (1, 'meta')): widget.minimizer.rerun([n], d)\n"
        "widget.selected_checkpoint, widget.compare_to = 0, 1"
    )
    expect(node(widget, "exp")).to_have_attribute("data-state", "added")
    widget.get_by_role("tab", name="Exception").click()
    findings += axe_findings(notebook)
    assert findings == []


def test_the_keyboard_steps_selects_and_changes_tabs(notebook):
    widget = notebook.show(CHAIN)
    widget.get_by_role("button", name="Step").press("Enter")
    expect(attempts(widget)).to_have_count(1)
    node(widget, "sin").press("Space")
    widget.get_by_role("tab", name="Node", selected=True).press("ArrowLeft")
    expect(widget.locator("[aria-current=true]")).to_contain_text("sin =")
    node(widget, "sin").press("Escape")
    expect(widget.locator("[data-selected=true]")).to_have_count(0)


def test_two_views_of_a_widget_agree_and_a_second_widget_is_left_alone(notebook):
    notebook.clear()
    notebook.run_cell(f"widget, second = {CHAIN}, {CHAIN}\ndisplay(widget, widget, second)")
    expect(notebook.page.locator(".graphmin[data-status=idle]")).to_have_count(3)
    view, twin, second = notebook.widget.all()
    view.get_by_role("button", name="Run").click()
    expect(twin).to_have_attribute("data-status", "done")
    node(twin, "sin").click()
    expect(node(view, "sin")).to_have_attribute("data-selected", "true")
    expect(second.locator("[data-node][data-selected=false]")).to_have_count(9)
    notebook.execute("second.close()")


# What a busy machine does now and then: the model arrives during ipywidgets' last wait for it, and
# our code takes longer to load than anywidget allows. It holds for one load of the page.
_START_LATE = """if (sessionStorage.late) {
    delete sessionStorage.late;
    const {setTimeout: wait} = window, {createObjectURL} = URL, lookingForTheModel = [];
    let hasModel = false;
    window.setTimeout = (action, ...rest) => !hasModel && new Error().stack.includes("get_model")
        ? lookingForTheModel.push(action) : wait(action, ...rest);
    URL.createObjectURL = (blob) => {
        if (blob.type === "text/javascript" && !hasModel) {
            hasModel = true;
            for (const end = Date.now() + 2100; Date.now() < end; );
            lookingForTheModel.forEach((action) => wait(action));
        }
        return createObjectURL(blob);
    };
}"""


@pytest.mark.parametrize("is_late", [False, True], ids=["as it comes", "late"])
def test_a_run_carries_on_through_a_page_reload(notebook, is_late):
    notebook.execute("gate.set()")
    widget = notebook.show("gw.debug(chain, x, check=has_sin_once_the_gate_opens)")
    notebook.click("Step")
    notebook.execute("gate.clear()")
    notebook.click("Run", until="busy")
    notebook.command("docmanager:save")
    if is_late:
        notebook.page.add_init_script(_START_LATE)
        notebook.page.evaluate("sessionStorage.late = true")
    notebook.page.reload()
    notebook.wait_for_kernel()
    expect(widget).to_contain_text("Does it still fail?")
    expect(attempts(widget)).to_have_count(1)

    notebook.execute("gate.set()")
    notebook.wait_until("done")
    expect(widget.locator("[data-node]")).to_have_count(2)
    expect(notebook.page.get_by_text("model not found")).to_have_count(0)


def test_markup_and_dot_syntax_are_shown_as_text(notebook):
    widget = notebook.show("gw.debug(Hostile(), x, backend=hostile_backend, workers=0)")
    expect(widget.get_by_label("Exception diff")).to_contain_text(notebook.value("HOSTILE"))
    widget.locator("[data-kind=call]").click()
    expect(widget.get_by_role("tabpanel")).to_contain_text("<script>a -> b;</script>")
    expect(widget.locator("[data-node]")).to_have_count(2)
    expect(notebook.page.locator(".jp-OutputArea script")).to_have_count(0)
    assert notebook.page.evaluate("window.hacked") is None


def test_it_works_in_notebook_7(notebook):
    notebook.clear()
    notebook.command("docmanager:save")
    with notebook.in_notebook_7() as other:
        other.show(CHAIN)
        other.click("Run", until="done")
        assert other.value(CALLS) == ["sin"]
        assert ".sin()" in export(other, "Download repro.py")
