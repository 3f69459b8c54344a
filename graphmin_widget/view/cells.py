"""Cites a notebook's code by its cell, and not by the temporary name that IPython gives it."""

import re
import sys
from pathlib import Path
from typing import Any

_PLACE = re.compile(r'(?:File ")?(?:[^\s"]*/)?(\d+\.py)(?::|", line )(\d+)')
_FIELDS = {"source", "place", "text", "reason"}


def with_cells(message: Any) -> Any:
    """`message` is JSON for the page."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    known = getattr(getattr(shell, "compile", None), "_filename_map", {})
    cells = {Path(file).name: number for file, number in list(known.items())}

    def cited(place: re.Match[str]) -> str:
        return f"Cell [{cells[place[1]]}], line {place[2]}" if place[1] in cells else place[0]

    def changed(part: Any, is_cited: bool) -> Any:
        if isinstance(part, dict):
            return {key: changed(value, key in _FIELDS) for key, value in part.items()}
        if isinstance(part, list):
            return [changed(item, is_cited) for item in part]
        return (
            _PLACE.sub(cited, part)
            if is_cited and isinstance(part, str) and ".py" in part
            else part
        )

    return changed(message, False) if cells else message
