import re

import pytest
from playwright.sync_api import expect

from tests.browser.reading import CALLS, CHAIN, attempts, choose, export, names

pytestmark = pytest.mark.browser


def test_run_shrinks_the_quick_start_under_inductor_and_shows_the_message_change(notebook):
    widget = notebook.show("gw.debug(model, inputs)")
    diff = widget.get_by_label("Exception diff")
    expect(diff).to_contain_text("Pointwise")
    expect(diff.locator("ins, del")).to_have_count(0)

    notebook.click("Run", until="done")

    assert notebook.value(CALLS) == ["aten._foobar"]
    expect(widget.locator("[data-node]")).to_have_count(2)
    expect(widget.locator("[data-target*=_foobar]")).to_have_attribute("data-state", "kept")
    assert "Pointwise" in "".join(diff.locator("del").all_inner_texts())
    assert "InputBuffer" in "".join(diff.locator("ins").all_inner_texts())
    verdicts = attempts(widget).evaluate_all("all => all.map(e => e.dataset.verdict)")
    assert verdicts == notebook.value("[a.verdict for a in widget.minimizer.history]")

    script = export(notebook, "Download repro.py")
    assert script == notebook.value("widget.minimizer.progress.script")


def test_the_graph_shows_operators_and_shapes_and_pans_and_zooms(notebook):
    widget = notebook.show(CHAIN)
    node = widget.locator("[data-node=sin]")
    expect(node).to_contain_text("f32[2, 3]")
    fitted, mouse = node.bounding_box(), notebook.page.mouse

    mouse.move(fitted["x"] - 100, fitted["y"])
    mouse.down()
    mouse.move(fitted["x"] - 40, fitted["y"])
    mouse.up()
    assert node.bounding_box()["x"] == pytest.approx(fitted["x"] + 60, abs=1)

    mouse.wheel(0, -200)
    notebook.page.wait_for_function(
        "([node, width]) => node.getBoundingClientRect().width > 1.2 * width",
        arg=[node.element_handle(), fitted["width"]],
    )
    notebook.click("Fit")
    assert node.bounding_box() == pytest.approx(fitted, abs=1)


def test_every_attempt_highlights_its_nodes_whether_it_is_kept_or_not(notebook):
    widget = notebook.show(CHAIN)
    choose(widget, "Delta debugging", 2)
    for _ in range(4):
        notebook.click("Step")
    history = notebook.value(
        "[(a.strategy, a.accepted, list(a.removed), list(a.new_inputs))"
        " for a in widget.minimizer.history]"
    )
    assert {strategy for strategy, *_ in history} == {"delta_debugging"}
    assert {accepted for _, accepted, *_ in history} == {True, False}
    assert notebook.value("widget.minimizer.history[0].granularity") == 2

    for index, (_, accepted, removed, new_inputs) in enumerate(history):
        attempts(widget).nth(index).click()
        expect(widget).to_contain_text(f"Attempt {index + 1}")
        notebook.wait_until("idle")
        assert names(widget, "[data-state=input]") == set(new_inputs)
        assert names(widget, "[data-state=removed]") == set(removed) - set(new_inputs)
        expect(widget).to_contain_text("Same failure: kept" if accepted else "No failure: put back")


def test_undo_brings_back_the_previous_checkpoint(notebook):
    widget = notebook.show(CHAIN)
    everything = names(widget)
    expect(widget.get_by_role("button", name="Undo")).to_be_disabled()
    choose(widget, "Truncate suffix", 4)
    notebook.click("Step")
    assert len(notebook.value(CALLS)) < 8

    notebook.click("Undo")
    assert len(notebook.value(CALLS)) == 8
    assert names(widget, "[data-state=kept]") == everything


def test_the_notebook_stays_usable_during_a_run_and_pause_stops_it(notebook):
    notebook.execute("gate.set()")
    widget = notebook.show("gw.debug(chain, x, check=has_sin_once_the_gate_opens)")
    notebook.execute("gate.clear()")
    notebook.click("Run", until="busy")
    expect(widget).to_contain_text("Does it still fail?")
    granularity = notebook.value("widget.minimizer.progress.pending.granularity")
    expect(widget.get_by_label("Granularity")).to_have_attribute("aria-valuetext", str(granularity))

    widget.get_by_role("button", name="Pause").click()
    notebook.execute("while not widget._driver.state.paused: gate.wait(0.01)\ngate.set()")
    notebook.wait_until("idle")
    expect(widget).to_contain_text("Paused")
    assert not notebook.value("widget.minimizer.done")

    notebook.click("Run", until="done")
    assert notebook.value(CALLS) == ["sin"]


def test_a_click_is_heard_while_a_cell_is_busy(notebook):
    notebook.show(CHAIN)
    notebook.start("while not widget.minimizer.history: threading.Event().wait(0.05)")
    notebook.click("Step")
    assert notebook.value("len(widget.minimizer.history)") == 1


def test_the_diff_marks_changed_words_but_not_addresses_or_temporary_paths(notebook):
    widget = notebook.show("gw.debug(chain, x, backend=noisy_backend, workers=0)")
    notebook.click("Run", until="done")
    diff = widget.get_by_label("Exception diff")
    assert diff.locator("del").all_inner_texts() == ["8"]
    assert diff.locator("ins").all_inner_texts() == ["1"]
    expect(diff).to_contain_text("<img src=x>")
    expect(diff).to_contain_text("from torch/k.h")


def test_candidates_run_on_the_chosen_device(notebook):
    widget = notebook.show("gw.debug(chain, x, check=has_sin, device='meta')")
    widget.get_by_label("Device").select_option("cpu")
    notebook.wait_until("idle")
    notebook.click("Run", until="done")
    expect(widget.get_by_label("Device")).to_have_value("cpu")
    assert notebook.value("widget.minimizer.progress.device") == "cpu"


def test_a_device_where_the_failure_does_not_show_is_refused_in_words(notebook):
    widget = notebook.show("gw.debug(chain, x, check=has_sin_on_meta, device='meta')")
    widget.get_by_label("Device").select_option("cpu")
    expect(widget.get_by_role("alert")).to_contain_text("cpu")
    expect(widget.get_by_label("Device")).to_have_value("meta")
    assert notebook.value("widget.minimizer.progress.device") == "meta"


def test_it_says_so_when_nothing_fails(notebook):
    widget = notebook.show("gw.debug(chain, x, backend='eager', workers=0)")
    expect(widget).to_contain_text("Nothing fails")


def test_the_page_follows_a_search_that_python_drives(notebook):
    widget = notebook.show(CHAIN)
    notebook.execute("widget.minimizer.run()")
    notebook.wait_until("done")
    expect(widget.locator("[data-node]")).to_have_count(2)


def test_a_large_graph_is_folded_and_find_opens_the_way_to_a_node(notebook):
    widget = notebook.show("gw.debug(tower(), x, check=has_sin)")
    folded = names(widget)
    assert len(folded) < 30 and "add_300" not in folded

    widget.get_by_label("Find").fill("add_300")
    widget.get_by_label("Find").press("Enter")
    expect(widget.locator("[data-node=add_300]")).to_be_in_viewport()
    expect(widget.get_by_role("tabpanel")).to_contain_text("f32[2, 3]")
    widget.get_by_role("tab", name="Code").click()
    expect(widget.locator("[aria-current=true]")).to_have_text(re.compile("add_300 = "))

    notebook.click("Fold")
    assert names(widget) == folded
    notebook.click("Step")
    assert names(widget, "[data-kind=fold][data-state=removed]")
