import pytest
import torch
from playwright.sync_api import expect

import graphmin_widget as gw
from tests.browser.cases import chain, has_sin
from tests.browser.reading import CALLS, attempts, axe_findings, card, names, needs_axe, node

pytestmark = pytest.mark.browser


def test_checkpoints_are_stepped_through_compared_and_continued_from(notebook):
    widget = notebook.show("gw.debug(chain, x, backend=noisy_backend, workers=0)")
    notebook.execute("for name in ('sigmoid', 'exp'): widget.minimizer.try_removing([name])")
    notebook.click("Checkpoints")
    card(widget, 2).press("Home")
    expect(widget.locator("[data-node]")).to_have_count(9)
    notebook.click("Later checkpoint")
    expect(widget.locator("[data-node]")).to_have_count(8)
    notebook.eventually("widget.selected_checkpoint == 1")

    card(widget, 1).press("ArrowRight")
    card(widget, 0).click(modifiers=["Shift"])
    expect(node(widget, "exp")).to_have_attribute("data-state", "input")
    removed = names(widget, "[data-state=removed]")
    assert "sigmoid" in removed and "sin" not in removed
    expect(widget.get_by_label("Exception diff").locator("del")).to_have_text(["8"])
    widget.get_by_role("tab", name="Code").click()
    expect(widget.locator(".gm-line[data-change=removed]", has_text="sigmoid =")).to_be_visible()

    notebook.execute("widget.selected_checkpoint, widget.compare_to = 0, 2")
    expect(node(widget, "exp")).to_have_attribute("data-state", "changed")
    assert names(widget, "[data-state=added]") == removed
    notebook.click("Continue from here")
    assert len(notebook.value(CALLS)) == 8
    expect(card(widget, 0)).to_contain_text("current")


def test_a_rerun_has_its_own_device_and_a_card_keeps_the_outcome_on_each(notebook):
    widget = notebook.show("gw.debug(chain, x, check=has_sin_on_meta, device='meta')")
    notebook.click("Checkpoints")
    notebook.click("Re-run")
    widget.get_by_label("Re-run on").select_option("cpu")
    notebook.click("Re-run")
    outcomes = card(widget, 0).locator("[data-outcome]").all_inner_texts()
    assert sorted(outcomes) == ["✓ Still fails on meta", "✗ Does not fail on cpu"]
    expect(widget.get_by_role("tabpanel")).to_contain_text("Does not fail on cpu")
    expect(widget.get_by_label("Device")).to_have_value("meta")


def test_pytorchs_scripts_show_their_exceptions_once_they_are_rerun(notebook):
    folder = "pytorch_folder(['cos', 'relu', 'sin'], ['cos', 'relu'], ['cos'])"
    widget = notebook.show(f"gw.debug({folder}, workers=0)")
    expect(card(widget, 1)).to_contain_text("minified_4_nodes.py")
    expect(widget.get_by_role("tabpanel")).to_contain_text("Not run yet")

    notebook.click("Re-run all")
    expect(card(widget, 1)).to_contain_text("Still fails on cpu")
    expect(card(widget, 2)).to_contain_text("Does not fail on cpu")
    widget.get_by_label("Compare to").select_option("previous")
    expect(node(widget, "relu")).to_have_attribute("data-state", "removed")
    diff = widget.get_by_label("Exception diff")
    expect(diff.locator("[data-change=removed]", has_text="ReluCompileError")).to_be_visible()

    notebook.click("Step")
    expect(widget.locator("summary")).to_contain_text("notes Checkpoint 2 does not fail here")
    expect(card(widget, 3)).to_contain_text("0, confirmed here")
    expect(card(widget, 4)).to_contain_text("Delta debugging")
    expect(widget).not_to_contain_text("recorded with torch")
    card(widget, 1).click()
    notebook.click("Continue from here")
    assert len(notebook.value(CALLS)) == 2
    notebook.click("Next success")
    assert len(notebook.value(CALLS)) == 1


def test_a_script_that_does_not_fail_here_says_so_and_stays_in_view(notebook):
    widget = notebook.show("gw.debug(pytorch_folder(['cos']), workers=0)")
    notebook.click("Step")
    expect(widget.get_by_role("alert")).to_contain_text("fail")
    expect(widget).to_contain_text("Nothing fails")
    expect(node(widget, "cos")).to_be_visible()


@needs_axe
def test_a_graph_from_an_absent_device_is_offered_one_that_is_here(notebook):
    widget = notebook.show("gw.debug(pytorch_folder(['cos', 'relu'], device='xpu'), workers=0)")
    expect(widget).to_contain_text("recorded on xpu")
    expect(widget.get_by_label("Device")).to_contain_text("not here")
    assert axe_findings(notebook) == []
    notebook.click("Re-run")
    expect(card(widget, 0)).to_contain_text("Still fails on cpu")
    notebook.click("Move to cpu")
    expect(widget.get_by_role("button", name="Move to")).to_have_count(0)
    expect(widget.get_by_label("Device")).to_have_value("cpu")
    notebook.click("Next success")
    assert len(notebook.value(CALLS)) == 1


@needs_axe
def test_a_log_is_a_timeline_of_exceptions_that_cannot_be_steered(notebook):
    widget = notebook.show("gw.debug(console_log())")
    expect(widget).to_contain_text("but no graphs")
    expect(widget).to_contain_text("9 → 3 nodes")
    expect(widget.locator("[data-node]")).to_have_count(0)
    expect(widget.get_by_role("button", name="Step")).to_be_disabled()
    diff = widget.get_by_label("Exception diff")
    expect(diff.locator("del, ins")).to_have_text(["3", "2"])
    notebook.click("Earlier checkpoint")
    expect(diff.locator("del, ins")).to_have_text(["4", "3"])
    assert axe_findings(notebook) == []

    attempts(widget).nth(1).click()
    expect(widget.get_by_role("tabpanel")).to_contain_text("✗ From PyTorch's files")
    card(widget, 2).click()
    expect(diff.locator("del, ins")).to_have_text(["3", "2"])


def test_a_run_is_watched_until_its_writer_has_gone(notebook, tmp_path):
    graph, run_dir = torch.fx.symbolic_trace(chain), str(tmp_path / "run")
    writer = gw.Minimizer(graph, torch.ones(2), check=has_sin, run_dir=run_dir)
    widget = notebook.show(f"gw.debug({run_dir!r}, check=has_sin)")
    expect(widget).to_contain_text("watching it live")
    expect(widget.get_by_role("button", name="Step")).to_be_disabled()
    writer.try_removing(["sigmoid"])
    expect(node(widget, "sigmoid")).to_have_attribute("data-state", "removed")
    expect(card(widget, 1)).to_contain_text("8 nodes")

    writer.close()
    notebook.click("Next success")
    expect(widget).not_to_contain_text("watching it live")
    assert len(notebook.value(CALLS)) < 7
