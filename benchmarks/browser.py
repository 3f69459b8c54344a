"""How the widget feels on the Llama graph, in a real JupyterLab.

python -m benchmarks.browser [MEASURE ...]
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.browser.lab import Notebook, open_notebook

# The check only reads the graph, so nearly all of the time is the tool's own.
_SETUP = f"""
import sys, time
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import torch, graphmin_widget as gw, graphmin_widget.widget
from benchmarks import models, planted

module, inputs = models.llama()
names = [node.name for node in planted.operations(module.graph)]

def needing(culprits, seconds=0):
    def fails(candidate, _):
        time.sleep(seconds)
        return set(culprits) <= {{node.name for node in planted.operations(candidate.graph)}}
    return fails

def debug(seconds=0):
    return gw.debug(module, inputs, check=needing(names[700::1400], seconds))

def timed_run(minimizer):
    start = time.perf_counter()
    minimizer.run()
    return time.perf_counter() - start
"""
_QUICK_COMPILE = 0.25  # seconds
_CLICK_TO_PAINT = """(element) => new Promise((resolve) => {
    const start = performance.now();
    const changes = new MutationObserver(() => {
        changes.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    const anything = {attributes: true, childList: true, subtree: true};
    changes.observe(element.closest(".graphmin"), anything);
    element.dispatchEvent(new MouseEvent("click", {bubbles: true}));
})"""
_WATCH_STALLS = """() => {
    window.stalls = [];
    new PerformanceObserver((tasks) => stalls.push(...tasks.getEntries().map((t) => t.duration)))
        .observe({type: "longtask"});
}"""


def _spread(milliseconds: list[float]) -> str:
    return f"median {statistics.median(milliseconds):.0f} ms, worst {max(milliseconds):.0f} ms"


def first_picture(notebook: Notebook) -> str:
    seconds = []
    for _ in range(3):
        notebook.clear()
        start = notebook.page.evaluate("performance.now()")
        notebook.run_cell("widget = debug()\nwidget")
        drawn = "document.querySelector('[data-node]') && performance.now()"
        seconds.append((notebook.page.wait_for_function(drawn).json_value() - start) / 1000)
    boxes = notebook.widget.locator("[data-node]").count()
    return f"{', '.join(f'{s:.2f} s' for s in seconds)}; {boxes} boxes"


def click(notebook: Notebook) -> str:
    step, times = notebook.show("debug()").get_by_role("button", name="Step"), []
    for _ in range(10):
        times.append(step.evaluate(_CLICK_TO_PAINT))
        notebook.wait_until("idle")
    return _spread(times)


def stall(notebook: Notebook) -> str:
    notebook.show("debug()")
    notebook.page.evaluate(_WATCH_STALLS)
    notebook.click("Run", until="done")
    longest = notebook.page.evaluate("Math.max(0, ...stalls)")
    return f"{longest:.0f} ms" if longest else "none over 50 ms"


def slowdown(notebook: Notebook) -> str:
    figures = []
    for seconds in (_QUICK_COMPILE, 0):
        notebook.clear()
        check = f"needing(names[700::1400], {seconds})"
        plain = notebook.value(f"timed_run(gw.Minimizer(module, inputs, check={check}))")
        notebook.show(f"debug({seconds})")
        shown = notebook.value("timed_run(widget.minimizer)")
        change = f"{shown / plain - 1:+.0%} ({plain:.1f} s, then {shown:.1f} s)"
        figures.append(f"{change} at {seconds} s a query")
    return "; ".join(figures)


def long_history(notebook: Notebook) -> str:
    widget = notebook.show("debug()")
    # Real attempts on this graph, repeated: making 2,000 different ones would take minutes.
    notebook.execute(
        "import dataclasses\n"
        "for _ in range(20): widget.minimizer.step()\n"
        "tried = widget.minimizer._session.state.attempts\n"
        "tried += [dataclasses.replace(tried[n % 20], number=n + 1) for n in range(20, 2000)]\n"
        "widget.minimizer.set_delay(0)"
    )
    attempts, times = widget.locator("[data-verdict]"), []
    attempts.nth(1999).wait_for(state="attached")
    for index in range(3, 2000, 201):
        notebook.wait_until("idle")
        times.append(attempts.nth(index).evaluate(_CLICK_TO_PAINT))
    return _spread(times)


MEASURES: dict[str, Callable[[Notebook], str]] = {
    measure.__name__: measure for measure in (first_picture, click, stall, slowdown, long_history)
}


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_notebook(Path(folder), reduced_motion="no-preference") as notebook,
    ):
        notebook.execute(_SETUP)
        for name in sys.argv[1:] or MEASURES:
            print(f"{name}: {MEASURES[name](notebook)}", flush=True)


if __name__ == "__main__":
    main()
