"""Cites a notebook's code by its cell, and not by the temporary name that IPython gives it."""

import re
from pathlib import Path
from typing import Any

from graphmin_widget.runtime.user_source import cited, notebook_cells

_PLACE = re.compile(r'(?:File ")?(?:[^\s"]*/)?(\d+\.py)(?::|", line )(\d+)')
_FIELDS = {"source", "place", "text", "reason"}


def with_cells(message: Any) -> Any:
    """`message` is JSON for the page."""
    cells = {Path(file).name: file for file in notebook_cells()}

    def by_cell(place: re.Match[str]) -> str:
        return cited(cells[place[1]], int(place[2])) if place[1] in cells else place[0]

    def changed(part: Any, is_cited: bool) -> Any:
        if isinstance(part, dict):
            return {key: changed(value, key in _FIELDS) for key, value in part.items()}
        if isinstance(part, list):
            return [changed(item, is_cited) for item in part]
        may_cite = is_cited and isinstance(part, str) and ".py" in part
        return _PLACE.sub(by_cell, part) if may_cite else part

    return changed(message, False) if cells else message
