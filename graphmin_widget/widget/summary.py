"""A plain-text summary for notebooks that are read without a kernel. A live widget hides it."""

import html
import uuid

from IPython.display import display, update_display

from graphmin_widget.case.source import function_source
from graphmin_widget.history.watched import listing
from graphmin_widget.session.progress import Progress

_MAX_LINES = 200


class Summary:
    def __init__(self) -> None:
        self.name = f"graphmin-summary-{uuid.uuid4().hex}"
        self.shown: dict[str, str] = {}

    def show(self, progress: Progress, problem: str) -> None:
        self.shown = self._bundle(progress, problem)
        display(self.shown, raw=True, display_id=self.name)

    def update(self, progress: Progress, problem: str) -> None:
        if self.shown and (bundle := self._bundle(progress, problem)) != self.shown:
            self.shown = bundle
            update_display(bundle, raw=True, display_id=self.name)

    def _bundle(self, progress: Progress, problem: str) -> dict[str, str]:
        text = _describe(progress, problem)
        markup = f'<pre class="{self.name}">{html.escape(text)}</pre>'
        return {"text/plain": text, "text/html": markup}


def _describe(progress: Progress, problem: str) -> str:
    original, current = progress.original, progress.checkpoint
    if not original or not current:
        found = listing(progress.watched.findings, "") if progress.watched else ""
        return problem or found or "The failure has not been confirmed yet."
    code = function_source(current.case.graph).text if current.has_graph else current.failure.text
    lines = (progress.script or code).splitlines()
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"# … and {len(lines) - _MAX_LINES} more lines"]
    sizes = f"{original.node_count} → {current.node_count} {current.case.graph.part}s"
    state = "Finished" if progress.done else "Not finished"
    figures = f"{state}: {sizes}, {progress.queries} queries"
    reopen = [f"Open it again with {progress.reopen}"] if progress.reopen else []
    return "\n".join([current.failure.title, figures, *reopen, "", *lines])
