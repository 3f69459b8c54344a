"""The widget fits a laptop, keeps still, and ends on an answer."""

import pytest
from playwright.sync_api import expect

from tests.browser.reading import CHAIN, attempts, axe_findings, choose, needs_axe, node

pytestmark = pytest.mark.browser

# Whatever holds text and is too small for it, or sticks out of the widget.
_CUT_OFF = """(widget) => {
    const frame = widget.getBoundingClientRect();
    const labels = ".gm-button, [role=tab], .gm-field, .gm-title, .gm-figures, .gm-graph-heading";
    return [...widget.querySelectorAll(labels)].filter((label) => {
        const box = label.getBoundingClientRect();
        return label.scrollWidth > label.clientWidth + 1 || box.right > frame.right + 1
            || label.scrollHeight > label.clientHeight + 2 || box.bottom > frame.bottom + 1;
    }).map((label) => label.textContent);
}"""


def places(widget):
    buttons = [widget.get_by_role("button", name=n, exact=True) for n in ("Step", "Run", "Undo")]
    labelled = ("Strategy", "Granularity", "Device", "History")
    return [part.bounding_box() for part in (*buttons, *map(widget.get_by_label, labelled))]


@pytest.mark.parametrize(("width", "rows"), [(1280, 1), (700, 2)])
def test_it_fits_and_nothing_moves_as_the_figures_change(notebook, width, rows):
    with notebook.on_a_laptop(width, file_browser=width == 1280):
        widget = notebook.show("gw.debug(fx.symbolic_trace(long_chain), x, check=has_sin)")
        start = places(widget)
        assert len({round((box["y"] + box["height"] / 2) / 20) for box in start[:-1]}) == rows
        choose(widget, "Delta debugging", 128)
        for button in ("Step", "Step", "Teach", "Checkpoints", "Undo"):
            notebook.click(button)
            assert places(widget) == start
            assert widget.bounding_box()["height"] <= 660
            assert widget.evaluate(_CUT_OFF) == []


def test_a_badge_is_shown_in_its_own_colour_at_any_width(notebook):
    with notebook.on_a_laptop(700, file_browser=False):
        widget = notebook.show(CHAIN)
        notebook.execute("widget.minimizer.pin(['relu']); widget.minimizer.try_removing(['exp'])")
        expect(node(widget, "exp").get_by_text("now an input")).to_be_visible()
        expect(node(widget, "relu").get_by_text("pinned")).to_be_visible()
        fill = "(tag) => getComputedStyle(tag).fill"
        tags = (node(widget, name).locator("g rect") for name in ("exp", "relu"))
        assert len({tag.evaluate(fill) for tag in tags}) == 2


def test_the_full_window_is_left_with_escape(notebook):
    widget = notebook.show(CHAIN)
    before = widget.bounding_box()
    notebook.click("Fill the window")
    expect(widget.get_by_label("Leave the full window")).to_be_visible()
    notebook.page.wait_for_function("document.querySelector('.graphmin:popover-open')")
    assert widget.bounding_box() == {"x": 0, "y": 0, **notebook.page.viewport_size}
    notebook.page.keyboard.press("Escape")
    notebook.page.wait_for_function("!document.querySelector('.graphmin[popover]')")
    assert widget.bounding_box() == before


@needs_axe
def test_a_finished_run_shows_the_line_the_script_and_the_workaround(notebook):
    widget = notebook.show("gw.debug(chain, x, backend=sin_of_floats_backend, workers=0)")
    notebook.click("Run", until="done")
    result = widget.get_by_label("Result")
    expect(result.get_by_role("button", name="x.abs().exp().neg().sin()")).to_be_visible()
    expect(result).to_contain_text("It reproduced in a new process.")
    notebook.click("Look for them", until="done")
    expect(result.get_by_label("Workaround")).to_contain_text("backend='eager'")
    assert axe_findings(notebook) == []
    attempts(widget).first.click()
    expect(widget.get_by_role("tab", selected=True)).to_have_text("Exception")


@needs_axe
def test_a_watched_program_shows_its_calls_and_the_size_of_the_error(notebook):
    widget = notebook.show("gw.debug(watched_loop(), workers=0)")
    expect(widget).to_contain_text("The 37th call of")
    calls = widget.get_by_label("Calls")
    expect(calls.locator("[data-call]")).to_have_count(50)
    expect(calls.locator("[data-failed=true]")).to_have_attribute("data-call", "37")

    cells = widget.get_by_label("Where the values differ").locator("rect")
    strengths = cells.evaluate_all("all => all.map(e => +e.getAttribute('opacity'))")
    assert strengths == sorted(strengths) and len(set(strengths)) > 20
    expect(widget.locator(".gm-scale")).to_have_text("error 0 3")
    expect(widget.get_by_label("Exception diff")).not_to_contain_text("expected")
    assert axe_findings(notebook) == []


def test_repeated_layers_without_module_paths_are_one_fold_and_all_is_in_view(notebook):
    widget = notebook.show("gw.debug(aten_layers(), x, check=has_softmax)")
    expect(widget.locator("[data-target='block \u00d734']")).to_have_count(1)
    for box in widget.locator("[data-node]").all():
        expect(box).to_be_in_viewport(ratio=0.99)


def test_a_name_in_a_sentence_selects_its_box(notebook):
    widget = notebook.show("gw.debug(fx.symbolic_trace(long_chain), x, check=has_sin)")
    notebook.execute("widget.minimizer.try_removing(['cos_7'])")
    widget.get_by_label("History").get_by_role("button", name="cos_7").click()
    expect(node(widget, "cos_7")).to_have_attribute("data-selected", "true")
    expect(node(widget, "cos_7").locator("text").first).to_contain_text("cos_7")


def test_the_graph_that_lowering_gives_is_drawn_but_is_not_exported(notebook):
    model = "fx.symbolic_trace(nn.Sequential(nn.Linear(3, 3), nn.Softmax(0)))"
    widget = notebook.show(f"gw.debug({model}, x, check=lambda gm, _: True)")
    script = notebook.value("widget.minimizer.script()")
    widget.get_by_label("Strategy").select_option(label="Lower to ATen")
    notebook.click("Step")
    expect(widget.locator("[data-target*=_softmax]")).to_have_attribute("data-state", "added")
    assert notebook.value("widget.minimizer.script()") == script
    notebook.click("Checkpoints")
    expect(widget.locator("[data-checkpoint='1']")).to_contain_text("calls opened up")


def test_automatic_with_the_slider_moved_runs_to_the_end(notebook):
    widget = notebook.show(CHAIN)
    choose(widget, "Automatic", 2)
    notebook.click("Run", until="done")
    expect(widget.get_by_role("alert")).to_have_count(0)
