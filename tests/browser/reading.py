"""What the browser tests share: two expressions for the kernel, and ways to read the widget."""

from pathlib import Path

import pytest

CHAIN = "gw.debug(fx.symbolic_trace(chain), x, check=has_sin)"
CALLS = (
    "[str(n.target) for n in widget.minimizer.result.graph_module.graph.nodes if 'call' in n.op]"
)

_AXE = Path(__file__).parents[2] / "js" / "node_modules" / "axe-core" / "axe.min.js"
# Listing only the violations spares axe most of its work on what passes.
_FINDINGS = """async () => (await axe.run(".graphmin", {resultTypes: ["violations"]})).violations
    .flatMap(({id, nodes}) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))"""
needs_axe = pytest.mark.skipif(not _AXE.exists(), reason="needs `npm ci` in js/")


def axe_findings(notebook):
    if not notebook.page.evaluate("'axe' in window"):
        notebook.page.add_script_tag(path=_AXE)
    return notebook.page.evaluate(_FINDINGS)


def names(widget, selector="[data-node]"):
    return set(widget.locator(selector).evaluate_all("all => all.map(e => e.dataset.node)"))


def node(widget, name):
    return widget.locator(f'[data-node="{name}"]')


def attempts(widget):
    return widget.get_by_label("History").locator("[data-verdict]")


def card(widget, number):
    return widget.locator(f'[data-checkpoint="{number}"]')


def choose(widget, strategy, granularity):
    widget.get_by_label("Strategy").select_option(label=strategy)
    widget.get_by_label("Granularity").fill(str(granularity.bit_length() - 1))


def export(notebook, entry):
    """The text of the file that an entry of the Export menu downloads."""
    notebook.widget.get_by_role("button", name="Export").click()
    with notebook.page.expect_download() as download:
        notebook.widget.get_by_role("button", name=entry).click()
    return download.value.path().read_text()
