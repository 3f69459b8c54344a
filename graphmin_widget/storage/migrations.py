"""Brings records of an earlier format up to date as they are read. The files are not rewritten.

A resumed run can hold records of several formats, so each record states its own.
"""

from collections.abc import Callable, Iterator
from typing import Any

from graphmin_widget.storage.format import FORMAT
from graphmin_widget.storage.journal import Record

# Pickles in saved runs name the functions of these modules by their old places.
MOVED_MODULES = {
    "graphmin_widget.case.pickling": "graphmin_widget.runtime.pickling",
    "graphmin_widget.case.custom_ops": "graphmin_widget._torch.custom_ops",
}


def migrated(record: Record) -> Record:
    """The record in today's format. One that states no format is in format 1."""
    written = record.pop("format", 1)
    if written not in range(1, FORMAT + 1):
        raise ValueError(f"it is in format {written!r}, so upgrade graphmin-widget")
    for number in range(written, FORMAT):
        _STEPS[number](record)
    return record


def _from_format_1(record: Record) -> None:
    _rename(record, "lead", "schedule")
    if schedule := record.get("schedule"):
        _rename(schedule["Lead"], "lowered", "in_aten")
        _rename(schedule, "Lead", "ScheduleState")
    checkpoint = record.get("checkpoint") or {}
    _rename(checkpoint, "terms", "conditions")
    _rename(checkpoint.get("conditions") or {}, "Terms", "RunConditions")
    for holder in (checkpoint, record.get("attempt") or {}):
        fields = (holder.get("failure") or {}).get("Failure", {})
        if stage := fields.pop("stage", None):
            fields["during"] = "compile" if stage == "lowering" else stage


def _from_format_2(record: Record) -> None:
    for tagged in _structures(record):
        match tagged:
            case {"Ran": dict(ran)}:
                ran.pop("actions", None)  # copies are now confined, whatever they do
            case {"Node": {"op": "statement", "args": args} as node}:
                node["depth"] = args["tuple"][0]
                del node["args"]
            case {"Size": dict(size)}:
                # Only a program has no inputs and no outputs. Its functions counted as 1000 calls.
                is_program = not size["outputs"] and size["composites"] == size["nodes"] - 1
                size["functions"], size["calls"] = (
                    divmod(size["calls"], 1000) if is_program else (0, size["calls"])
                )


def _structures(value: Any) -> Iterator[dict[str, Any]]:
    """Every table with a single tag, at any depth. One may be changed before its parts are read."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict) and len(part) == 1:
            yield part
        if isinstance(part, dict | list):
            waiting += part.values() if isinstance(part, dict) else part


def _rename(table: dict[str, Any], old: str, new: str) -> None:
    if old in table:
        table[new] = table.pop(old)


# Each step changes a record of that format, in place, into one of the next.
_STEPS: dict[int, Callable[[Record], None]] = {1: _from_format_1, 2: _from_format_2}
