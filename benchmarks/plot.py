"""Plots size against queries for both minifiers."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.planted import KINDS, Row

_STYLES = {
    "graphmin": ("graphmin", "#0072b2", "-"),
    "stock": ("PyTorch's minifier", "#d55e00", "--"),
}


def draw(results: list[Row], path: Path) -> None:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    panels = figure.subplots(1, len(KINDS), sharex=True, sharey=True)
    for panel, kind in zip(panels, KINDS, strict=True):
        for engine, (label, colour, dashes) in _STYLES.items():
            cases = [row[engine]["sizes"] for row in results if row["kind"] == kind]
            for number, sizes in enumerate(cases):
                queries, name = range(1, len(sizes) + 1), None if number else label
                panel.step(queries, sizes, dashes, where="post", color=colour, lw=1, label=name)
        panel.set(xscale="log", yscale="log", title=f"culprit: {kind}", xlabel="queries")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("operations left")
    panels[0].legend(frameon=False, fontsize=8, loc="upper right")
    figure.savefig(path, dpi=130)
