"""Shows a run on stderr: as a bar on a terminal or in a notebook, and as plain lines in a log."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator

from graphmin_widget.minimizer import Minimizer
from graphmin_widget.session.progress import Progress

_LONGEST_SILENCE = 30  # seconds
_ROOM_BESIDE_TITLE = 50  # columns
_Display = tuple[Callable[[str], None], Callable[[Progress], None]]  # for notes, and for the rest


@contextlib.contextmanager
def showing(minimizer: Minimizer) -> Iterator[None]:
    said: set[str] = set()

    def update() -> None:
        progress = minimizer.progress
        draft = f"The calls are minimal, so {progress.draft} is usable. Its inputs are shrunk next."
        for note in (*progress.notes, *[draft] * bool(progress.draft)):
            if note not in said:
                said.add(note)
                say(note)
        show(progress)

    can_redraw = sys.stderr.isatty() or "ipykernel" in sys.modules
    with _bar() if can_redraw else _lines() as (say, show):
        unsubscribe = minimizer.subscribe(update)
        try:
            yield
        finally:
            unsubscribe()
            update()


def _node_counts(progress: Progress) -> tuple[int, int] | None:
    """Returns the original and current node counts, or None until the failure is confirmed."""
    first, now = progress.original, progress.checkpoint
    return (first.node_count, now.node_count) if first and now and now.confirmed else None


def _status(progress: Progress, arrow: str, width: int) -> str:
    if not (progress.checkpoint and (sizes := _node_counts(progress))):
        return progress.activity
    title, count = progress.checkpoint.failure.title, progress.queries
    unit = f"{progress.checkpoint.case.graph.part}s"
    title = title if len(title) <= width else f"{title[: width - 3]}..."
    queries = "query" if count == 1 else "queries"
    return f"{title}: {sizes[0]} {arrow} {sizes[1]} {unit}, {count} {queries}"


@contextlib.contextmanager
def _bar() -> Iterator[_Display]:
    from tqdm.auto import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # its monitor thread would outlive the run

    last_shown: object = None

    def show(progress: Progress) -> None:
        nonlocal last_shown
        if sizes := _node_counts(progress):
            first, now = sizes
            # The scale is logarithmic, because each halving takes about as long as the last.
            share = math.log(max(first / now, 1)) / math.log(max(first, 2))
            bar.n = 100 if progress.done else round(100 * share)
        words = _status(progress, "→", max((bar.ncols or 120) - _ROOM_BESIDE_TITLE, 10))
        # tqdm skips an update that follows another closely, and the next may be minutes away.
        bar.set_description_str(words, refresh=(sizes or words) != last_shown)
        bar.update(0)
        last_shown = sizes or words

    # tqdm draws nothing on a terminal that has no size, such as some that containers get.
    columns, rows = (None, None) if _has_a_size() else (80, 24)
    layout = "{desc} |{bar}| {elapsed}"
    with Bar(total=100, bar_format=layout, miniters=0, ncols=columns, nrows=rows) as bar:
        yield (lambda note: bar.write(note, file=sys.stderr)), show


def _has_a_size() -> bool:
    try:
        return all(os.get_terminal_size(sys.stderr.fileno()))
    except OSError:  # a notebook
        return True


@contextlib.contextmanager
def _lines() -> Iterator[_Display]:
    started = last_time = time.monotonic()
    last_shown: object = None

    def say(text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def show(progress: Progress) -> None:
        nonlocal last_shown, last_time
        words, now = _status(progress, "->", 200), time.monotonic()
        shown = _node_counts(progress) or words, progress.done
        if words and (shown != last_shown or now - last_time > _LONGEST_SILENCE):
            last_shown, last_time = shown, now
            ending = ", done" if progress.done else ""
            say(f"[{now - started:4.0f} s] {words}{ending}")

    yield say, show
