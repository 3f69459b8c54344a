import pytest
from playwright.sync_api import expect

from tests.browser.reading import CALLS, CHAIN, attempts, choose, names, node

pytestmark = pytest.mark.browser


def test_preview_shows_the_cut_that_step_then_tries(notebook):
    widget = notebook.show(CHAIN)
    notebook.click("Preview")
    expect(widget).to_contain_text("Step tries it.")
    previewed = names(widget, "[data-state=removed], [data-state=input]")
    assert notebook.value("len(widget.minimizer.history)") == 0

    notebook.click("Step")
    assert previewed == set(notebook.value("widget.minimizer.history[0].removed")) != set()


def test_selected_nodes_can_be_removed_or_kept_alone(notebook):
    widget = notebook.show(CHAIN)
    node(widget, "sin").click()
    notebook.click("Remove")
    expect(widget).to_contain_text("No failure: put back")

    node(widget, "sin").click()
    node(widget, "cos").click(modifiers=["Shift"])
    notebook.click("Keep only")
    assert notebook.value(CALLS) == ["sin", "cos"]


def test_a_pinned_node_outlasts_the_run(notebook):
    widget = notebook.show(CHAIN)
    node(widget, "relu").click()
    notebook.click("Pin")
    expect(node(widget, "relu")).to_contain_text("pinned")
    notebook.click("Run", until="done")
    assert notebook.value(CALLS) == ["sin", "relu"]


def test_next_success_stops_at_the_first_attempt_that_is_kept(notebook):
    widget = notebook.show("gw.debug(fx.symbolic_trace(chain), x, check=has_both_ends)")
    choose(widget, "Delta debugging", 4)
    notebook.click("Next success")
    *before, last = notebook.value("[a.accepted for a in widget.minimizer.history]")
    assert last and before and not any(before)


def test_a_slow_run_waits_between_attempts_and_pause_ends_the_wait(notebook):
    widget = notebook.show(CHAIN)
    notebook.click("More")
    widget.get_by_label("Speed").select_option(label="Wait 3 s")
    notebook.eventually("widget.minimizer.progress.delay == 3")
    notebook.execute("widget.minimizer.set_delay(3600)")
    expect(widget.get_by_label("Speed")).to_have_value("3600")
    notebook.click("Run", until="busy")
    expect(attempts(widget)).to_have_count(1)
    notebook.click("Pause")
    assert notebook.value("len(widget.minimizer.history)") == 1


def test_the_search_continues_from_an_earlier_checkpoint_and_loses_no_attempt(notebook):
    widget = notebook.show(CHAIN)
    notebook.click("Run", until="done")
    tried = attempts(widget).count()
    widget.locator("[data-verdict=same]").first.click()
    notebook.click("Continue from before it")
    assert len(notebook.value(CALLS)) == 8
    expect(attempts(widget)).to_have_count(tried)


def test_python_and_the_page_share_the_selection_and_the_choice(notebook):
    widget = notebook.show(CHAIN)
    node(widget, "cos").click()
    notebook.eventually("widget.selected_nodes == ['cos']")
    choose(widget, "Delta debugging", 2)
    notebook.eventually("(widget.strategy, widget.granularity) == ('delta_debugging', 2)")

    notebook.execute(
        "widget.minimizer.step(); widget.minimizer.step(); widget.selected_attempt = 1\n"
        "widget.selected_nodes = ['exp']; widget.strategy = 'truncate_suffix'"
    )
    expect(attempts(widget).first).to_have_attribute("aria-pressed", "true")
    expect(node(widget, "exp")).to_have_attribute("data-selected", "true")
    expect(widget.get_by_label("Strategy")).to_have_value("truncate_suffix")


def test_python_can_open_folds_fit_the_view_and_stop_following(notebook):
    widget = notebook.show("gw.debug(fx.symbolic_trace(long_chain), x, check=has_sin)")
    expect(node(widget, "cos_150")).to_have_count(0)
    notebook.execute("widget.selected_nodes = ['cos_150']")
    expect(node(widget, "cos_150")).to_be_in_viewport()
    notebook.eventually("widget.open_folds")

    view = widget.get_by_label("Graph", exact=True).locator("> g")
    zoomed_in = view.get_attribute("transform")
    notebook.execute("widget.fit()")
    expect(view).not_to_have_attribute("transform", zoomed_in)

    notebook.execute("widget.open_folds = []; widget.follow = False")
    expect(node(widget, "cos_150")).to_have_count(0)
    expect(widget.get_by_role("button", name="Follow")).to_have_attribute("aria-pressed", "false")


def test_pause_cancels_a_slow_query_in_a_worker_and_closing_stops_the_workers(notebook):
    widget = notebook.show("gw.debug(chain, x, backend=stalls_without_sin, workers=1)")
    choose(widget, "Truncate suffix", 4)
    notebook.click("Step")
    notebook.click("Run", until="busy")
    notebook.eventually("widget.minimizer.progress.pending")
    notebook.click("Pause")
    assert notebook.value("[a.verdict for a in widget.minimizer.history]") == ["same"]

    workers = "__import__('psutil').Process().children(recursive=True)"
    assert notebook.value(f"len({workers})")
    notebook.execute("widget.close()")
    expect(widget).to_have_count(0)
    notebook.eventually(f"not {workers}")
