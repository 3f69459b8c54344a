"""Removes the user's names and paths from a recording."""

from typing import Any

from graphmin_widget.repro.naming import Anonymizer

# Fields, by their names on the wire, that hold our own words and never the user's.
_OURS = {"op", "kind", "verdict", "phase", "topic", "role", "place", "device", "devices", "script"}
_OURS |= {"lesson", "strategies", "strategy", "operator"}
_BLANKED = {"source": "", "label": "", "opened": "", "notes": []}


def anonymized(part: Any, anonymizer: Anonymizer) -> Any:
    """`part` is a recording as JSON. A field that is not listed here is treated as text."""
    if isinstance(part, str):
        return anonymizer.text(part)
    if isinstance(part, list | tuple):
        return [anonymized(item, anonymizer) for item in part]
    if not isinstance(part, dict):
        return part
    return {key: _field(key, value, anonymizer) for key, value in part.items()}


def _field(key: str, value: Any, anonymizer: Anonymizer) -> Any:
    if key in _OURS:
        return value
    if key == "module":
        return anonymizer.module(value)
    if key == "program" and value:
        return value | {"name": "", "when": "", "findings": [], "shrunk": 0}
    if key == "findings" and any("reason" in each for each in value):
        return []
    if key == "best" and value:
        return value | {"lines": []}
    return _BLANKED[key] if key in _BLANKED else anonymized(value, anonymizer)
