"""The screen of a watched program, and the colours that show where an error grows."""

import pytest
from playwright.sync_api import expect

from tests.browser.reading import axe_findings, node

pytestmark = pytest.mark.browser

TRAINING = """%%graphmin
import itertools, time

def drops_signs(gm, _):
    for each in gm.graph.find_nodes(op="call_function", target=torch.relu):
        each.target = torch.abs
    gm.recompile()
    return gm

@torch.compile(backend=drops_signs)
def score(x):
    print(end="")
    hidden = x.sin() * 2
    return torch.relu(hidden).exp().mean()

for step in itertools.count(1):
    score(torch.full((4,), -1.0 if step == 5 else 1.0))
    time.sleep(0.05)
"""


def test_a_program_is_shown_live_stopped_and_each_finding_shrunk(notebook):
    notebook.clear()
    notebook.run_cell(TRAINING)
    widget = notebook.widget
    findings = widget.get_by_label("Findings")
    expect(findings.locator("[data-finding=mismatch]")).to_contain_text("], line 14")
    expect(widget).to_contain_text("The 5th call of score")
    assert axe_findings(notebook) == []

    widget.get_by_role("button", name="Stop").click()
    expect(node(widget, "relu")).to_have_attribute("data-level", "3")
    expect(node(widget, "hidden")).to_have_attribute("data-level", "0")
    expect(widget.get_by_label("Legend")).to_contain_text("can change what is fused")
    node(widget, "relu").click()
    expect(widget.locator(".gm-facts")).to_contain_text("Expected0 at [0]")
    expect(widget).to_have_count(1)

    widget.get_by_role("button", name="2 findings").click()
    findings.locator("[data-finding=graph_break]").get_by_role("button", name="Shrink").click()
    named = widget.get_by_label("Source").locator("[data-suspect=true]")
    expect(named).to_contain_text("print(")
    expect(named.locator(".tok-string")).to_have_count(1)
    assert axe_findings(notebook) == []

    widget.get_by_role("button", name="2 findings").click()
    findings.locator("[data-finding=mismatch]").get_by_role("button", name="Shrink").click()
    expect(node(widget, "relu")).to_be_visible()
    notebook.execute("widget = _")


def test_a_healthy_program_ends_on_a_clear_answer(notebook):
    notebook.clear()
    notebook.run_cell(
        "%%graphmin workers=0\ntorch.compile(torch.sin, backend='eager')(torch.ones(2))"
    )
    verdict = notebook.widget.locator("[data-verdict-of-program=nothing_fails]")
    expect(verdict).to_contain_text("in 1 compiled call")
    notebook.execute("widget = _")
