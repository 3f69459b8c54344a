import pytest
from playwright.sync_api import expect

from tests.browser.reading import CHAIN, attempts, axe_findings, choose, names, needs_axe

pytestmark = pytest.mark.browser


def running_line(widget):
    return widget.get_by_label("Pseudocode").locator("[aria-current]")


def test_teaching_narrates_each_step_and_highlights_the_running_line(notebook):
    notebook.execute("gate.set()")
    widget = notebook.show(
        "gw.debug(fx.symbolic_trace(chain), x, check=has_sin_once_the_gate_opens)"
    )
    lesson = widget.get_by_label("Teaching")
    expect(lesson).to_have_count(0)
    notebook.click("Teach")
    notebook.eventually("widget.teaching")

    choose(widget, "Truncate suffix", 4)
    notebook.click("Preview")
    expect(running_line(widget)).to_contain_text("candidate = ")
    notebook.execute("gate.clear()")
    notebook.click("Step", until="busy")
    expect(running_line(widget)).to_contain_text("run the candidate")
    notebook.execute("gate.set()")
    notebook.wait_until("idle")
    expect(lesson).to_contain_text("cut everything after sin: it still fails, so")
    expect(running_line(widget)).to_contain_text("keep it")

    notebook.click("Preview")  # four calls are left, so a cut of four is not to be had
    expect(running_line(widget)).to_contain_text("candidate = ")  # and nothing was given up on
    expect(lesson).to_contain_text("n = 2")
    notebook.click("Step")
    expect(lesson).to_contain_text("the failure is gone, so")
    expect(running_line(widget)).to_contain_text("put the graph back")

    attempts(widget).first.click()
    expect(running_line(widget)).to_contain_text("keep it")
    notebook.execute("widget.teaching = False")
    expect(lesson).to_have_count(0)


def test_the_quiz_asks_before_anything_runs_and_keeps_score(notebook):
    widget = notebook.show(CHAIN.removesuffix(")") + ", teach=True)")
    lesson = widget.get_by_label("Teaching")
    queries = notebook.value("widget.minimizer.progress.queries")
    widget.get_by_label("Quiz me").check()
    expect(lesson).to_contain_text("Will this still fail?")
    notebook.wait_until("idle")
    choose(widget, "Truncate suffix", 4)  # the question follows the choice
    expect(lesson).to_contain_text("cut everything after sin")
    notebook.wait_until("idle")
    assert names(widget, "[data-state=removed]") == {"cos", "tanh", "relu", "sigmoid"}
    assert notebook.value("widget.minimizer.progress.queries") == queries
    notebook.click("Yes")
    expect(lesson).to_contain_text("You were right.")

    notebook.click("Step")  # in a quiz, it asks first
    expect(lesson).to_contain_text("Will this still fail?")
    expect(attempts(widget)).to_have_count(1)
    expect(widget.locator("[data-outcome=same], [data-verdict][aria-pressed=true]")).to_have_count(
        0
    )
    widget.get_by_role("button", name="Yes").press("Enter")
    expect(lesson).to_contain_text("Not this time.")
    expect(lesson).to_contain_text("Score 1 of 2")
    expect(widget.get_by_role("button", name="Next question")).to_be_focused()


def test_the_step_that_finishes_the_search_is_narrated_too(notebook):
    widget = notebook.show(CHAIN.removesuffix(")") + ", teach=True)")
    notebook.click("Run", until="done")
    last = notebook.value("widget.minimizer.history[-1].explanation")
    expect(widget.get_by_label("Teaching")).to_contain_text(last[1:-1])
    expect(widget.get_by_label("Teaching")).to_contain_text("as small as the search can make it")


@needs_axe
def test_axe_finds_nothing_in_a_question_or_its_answer(notebook):
    widget = notebook.show(CHAIN.removesuffix(")") + ", teach=True)")
    notebook.execute("widget.quiz = True")
    notebook.click("Next question")
    findings = axe_findings(notebook)
    notebook.click("No")
    expect(widget).to_contain_text("Score")
    assert findings + axe_findings(notebook) == []


def test_the_magic_opens_a_cell_with_a_strategy_of_ones_own(notebook):
    notebook.clear()
    notebook.run_cell(
        "%%graphmin workers=0 strategies=[last_call]\n"
        "torch.compile(chain, backend=two_bugs_backend)(x)"
    )
    notebook.wait_until("idle")
    notebook.execute("widget = _")
    notebook.widget.get_by_label("Strategy").select_option("last_call")
    notebook.click("Step")
    expect(attempts(notebook.widget)).to_have_attribute("data-verdict", "same")
    assert names(notebook.widget, "[data-state=removed]") == {"sigmoid"}
