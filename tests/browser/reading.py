"""What the browser tests share: two expressions for the kernel, and ways to read the widget."""

CHAIN = "gw.debug(fx.symbolic_trace(chain), x, check=has_sin)"
CALLS = (
    "[str(n.target) for n in widget.minimizer.result.graph_module.graph.nodes if 'call' in n.op]"
)


def names(widget, selector="[data-node]"):
    return set(widget.locator(selector).evaluate_all("all => all.map(e => e.dataset.node)"))


def node(widget, name):
    return widget.locator(f'[data-node="{name}"]')


def attempts(widget):
    return widget.get_by_label("History").locator("[data-verdict]")


def choose(widget, strategy, granularity):
    widget.get_by_label("Strategy").select_option(label=strategy)
    widget.get_by_label("Granularity").fill(str(granularity.bit_length() - 1))


def export(notebook, entry):
    """The text of the file that an entry of the Export menu downloads."""
    notebook.widget.get_by_role("button", name="Export").click()
    with notebook.page.expect_download() as download:
        notebook.widget.get_by_role("button", name=entry).click()
    return download.value.path().read_text()
