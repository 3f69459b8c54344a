"""Shows a run as a progress bar."""

import contextlib
import math
import sys
from collections.abc import Iterator

from graphmin_widget.search import Minimizer


@contextlib.contextmanager
def showing(minimizer: Minimizer) -> Iterator[None]:
    from tqdm.auto import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # its monitor thread would outlive the run

    said: set[str] = set()

    def update() -> None:
        progress = minimizer.progress
        for note in progress.notes:
            if note not in said:
                said.add(note)
                bar.write(note, file=sys.stderr)
        words = progress.activity
        if progress.original and progress.checkpoint:
            first, now = (
                point.case.size.nodes for point in (progress.original, progress.checkpoint)
            )
            title = progress.checkpoint.failure.title
            words = f"{title}: {first} → {now} nodes, {progress.queries} queries"
            # Each halving takes about as long as the last.
            share = math.log(max(first / now, 1)) / math.log(max(first, 2))
            bar.n = 100 if progress.done else round(100 * share)
        bar.set_description_str(words, refresh=False)
        bar.update(0)

    # A log file gets few lines, as it cannot redraw one.
    interval = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 5
    with Bar(
        total=100, bar_format="{desc} |{bar}| {elapsed}", mininterval=interval, miniters=0
    ) as bar:
        unsubscribe = minimizer.subscribe(update)
        try:
            yield
        finally:
            unsubscribe()
            update()
