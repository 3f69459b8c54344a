import pytest
from playwright.sync_api import expect

from tests.browser.reading import CALLS, CHAIN, attempts, choose, names, node

pytestmark = pytest.mark.browser


def compiled_with(backend):
    return f"gw.debug(chain, x, backend={backend}, workers=0)"


def test_arrow_keys_and_the_plot_select_attempts(notebook):
    widget = notebook.show(CHAIN)
    notebook.execute("for name in ('sigmoid', 'sin', 'cos'): widget.minimizer.try_removing([name])")
    expect(attempts(widget)).to_have_count(3)
    attempts(widget).first.click()
    notebook.page.keyboard.press("ArrowRight")
    expect(attempts(widget).nth(1)).to_be_focused()
    notebook.eventually("widget.selected_attempt == 2")

    widget.get_by_label("Size against queries").click(position={"x": 3, "y": 20})
    notebook.eventually("widget.selected_attempt == 1")


def test_the_code_shows_what_an_attempt_changes_and_shares_its_selection(notebook):
    widget = notebook.show(CHAIN)
    notebook.execute("widget.minimizer.try_removing(['sigmoid'])")
    widget.get_by_role("tab", name="Code").click()
    panel = widget.get_by_role("tabpanel")
    expect(panel.locator("[data-change=added]")).to_have_text(["    return (relu,)"])
    expect(panel.locator("[data-change=removed]").first).to_contain_text("sigmoid =")

    panel.get_by_text("cos = ").click()
    assert names(widget, "[data-selected=true]") == {"cos"}


def test_a_node_shows_its_values_and_the_line_that_made_it(notebook):
    widget = notebook.show(compiled_with("noisy_backend"))
    node(widget, "exp").click()
    for fact in ("f32[2, 3]", "(3, 1)", "mean 2.718", "x.abs().exp()"):
        expect(widget.get_by_role("tabpanel")).to_contain_text(fact)


def test_the_diff_is_against_the_original_or_the_previous_checkpoint(notebook):
    widget = notebook.show(compiled_with("noisy_backend"))
    notebook.execute("for name in ('sigmoid', 'relu'): widget.minimizer.try_removing([name])")
    diff = widget.get_by_label("Exception diff")
    expect(diff.locator("ins")).to_have_text(["6"])
    expect(diff.locator("del")).to_have_text(["8"])
    widget.get_by_label("Compare with").select_option("previous")
    expect(diff.locator("del")).to_have_text(["7"])


def test_a_compilers_error_stands_out_and_torchs_frames_are_folded(notebook):
    diff = notebook.show(compiled_with("cpp_backend")).get_by_label("Exception diff")
    expect(diff).to_contain_text("error: no match for sin")
    expect(diff).not_to_contain_text("-Iinclude")
    expect(diff).not_to_contain_text("candidate 20")

    diff.get_by_role("button", name="Traceback").click()
    expect(diff).to_contain_text("in cpp_backend")
    expect(diff).not_to_contain_text("torch/_dynamo")
    diff.get_by_role("button", name="torch-internal").first.click()
    expect(diff).to_contain_text("torch/_dynamo")


def test_a_mismatch_shows_expected_against_actual_and_where(notebook):
    widget = notebook.show(compiled_with("wrong_backend"))
    _, expected, actual = widget.locator("tbody tr").first.locator("td").all_inner_texts()
    assert float(actual) - float(expected) == pytest.approx(5, abs=0.01)
    cells = widget.get_by_label("Where the values differ").locator("rect")
    assert cells.evaluate_all("all => all.map(e => e.getAttribute('y'))") == ["0"] * 3


def test_another_failure_is_listed_once_and_can_be_chased(notebook):
    widget = notebook.show(compiled_with("two_bugs_backend"))
    notebook.execute("for names in (['sin'], ['sin', 'cos']): widget.minimizer.try_removing(names)")
    widget.get_by_role("tab", name="Others 1").click()
    expect(widget.get_by_role("tabpanel")).to_contain_text("seen 2 times")
    notebook.click("Chase")
    notebook.click("Run", until="done")
    assert notebook.value(CALLS) == ["tanh"]


def test_a_subgraph_opens_like_a_fold(notebook):
    widget = notebook.show("gw.debug(branches, x, backend=hostile_backend, workers=0)")
    expect(widget.locator("[data-target=exp]")).to_have_count(0)
    widget.locator("[data-kind=fold][data-target*=true]").click()
    expect(widget.locator("[data-target=exp]")).to_have_count(1)


def test_following_opens_the_folds_around_a_change(notebook):
    widget = notebook.show("gw.debug(tower(), x, check=has_sin)")
    choose(widget, "Delta debugging", 256)
    notebook.click("Preview")
    expect(widget.locator("[data-state=input]").last).to_be_in_viewport()
    notebook.click("Follow each change")
    expect(widget.locator("[data-state=input]")).to_have_count(0)
    expect(widget.locator("[data-partly=true]").first).to_contain_text("removed")


@pytest.mark.parametrize(("preference", "moves"), [("no-preference", True), ("reduce", False)])
def test_the_picture_moves_smoothly_unless_the_user_prefers_not(notebook, preference, moves):
    widget = notebook.show(CHAIN)
    notebook.page.emulate_media(reduced_motion=preference)
    node(widget, "sin").evaluate("e => e.ontransitionrun = () => e.dataset.moved = true")
    notebook.execute("widget.minimizer.try_keeping(['sin']); widget.selected_checkpoint = 1")
    expect(widget.locator("[data-node]")).to_have_count(2)
    notebook.page.evaluate("new Promise(r => requestAnimationFrame(() => setTimeout(r)))")
    notebook.page.emulate_media(reduced_motion="reduce")
    assert names(widget, "[data-moved]") == ({"sin"} if moves else set())
