"""Converts events to journal records and back. docs/run-format.md describes the records."""

from collections.abc import Callable
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import linted
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.statements import Statements
from graphmin_widget.history.attempts import Attempt, Checkpoint
from graphmin_widget.history.state import Event, State, Tried
from graphmin_widget.storage import field_types
from graphmin_widget.storage.format import EVENTS, FORMAT, TAGS
from graphmin_widget.storage.journal import Record
from graphmin_widget.storage.migrations import migrated

Convert = Callable[[Any], Any]


def record_of(event: Event, encode: Convert) -> Record:
    record: Record = {"event": TAGS[type(event)], "format": FORMAT}
    for name, value in vars(event).items():
        if isinstance(value, Checkpoint):
            record[name] = _checkpoint_record(value, isinstance(event, Tried), encode)
        elif isinstance(value, Attempt):
            parts = vars(value) | {"base": value.base.number}
            record[name] = {key: encode(part) for key, part in parts.items()}
        else:
            record[name] = encode(value)
    return record


def event_in(record: Record, state: State, decode: Convert) -> Event:
    """`state` holds the events before this one."""
    parts = migrated(record)
    kind, attempt, point = (parts.pop(key, None) for key in ("event", "attempt", "checkpoint"))
    parts = {name: decode(part) for name, part in parts.items()}
    if attempt:
        fields = {name: decode(part) for name, part in attempt.items()}
        fields |= {"base": state.checkpoints[attempt["base"]], "number": len(state.attempts) + 1}
        parts["attempt"] = attempt = field_types.checked(Attempt, fields)
    if point:
        parts["checkpoint"] = _checkpoint_in(point, attempt, state, decode)
    return field_types.checked(EVENTS[kind], parts)


def _checkpoint_record(point: Checkpoint, has_attempt: bool, encode: Convert) -> Record:
    """Records only what differs from the parent. An unchanged node is stored as its name."""
    case, parent = point.case, point.parent
    old = parent.case if parent else None
    old_nodes, old_inputs = (set(old.graph.nodes), old.inputs) if old else (set(), {})
    record = {
        "parent": parent and parent.number,
        "nodes": [node.name if node in old_nodes else encode(node) for node in case.graph.nodes],
        "returns": encode(case.graph.returns),
        "inputs": {
            name: encode(value)
            for name, value in case.inputs.items()
            if name not in old_inputs or old_inputs[name] is not value
        },
        "revision": case.revision,
        "origin": next((p.number for p in point.lineage() if p.case is case.origin), None),
        "label": point.label,
    }
    if not (old and old.settings is case.settings):
        record["settings"] = encode(case.settings)
    if not (parent and parent.conditions is point.conditions):
        record["conditions"] = encode(point.conditions)
    return record if has_attempt else record | {"failure": encode(point.failure)}


def _checkpoint_in(
    record: Record, attempt: Attempt | None, state: State, decode: Convert
) -> Checkpoint:
    def earlier(key: str) -> Any:
        return None if record[key] is None else state.checkpoints[record[key]]

    parent, origin = earlier("parent"), earlier("origin")
    nodes = tuple(parent.case.graph[n] if type(n) is str else decode(n) for n in record["nodes"])
    kind = Statements if nodes and nodes[0].op == "statement" else Graph
    graph = field_types.checked(kind, {"nodes": nodes, "returns": decode(record["returns"])})
    new_inputs = record["inputs"]
    case = {
        "graph": linted(graph),
        "inputs": {
            name: decode(new_inputs[name]) if name in new_inputs else parent.case.inputs[name]
            for name in graph.placeholders
        },
        "settings": decode(record["settings"]) if "settings" in record else parent.case.settings,
        "revision": record["revision"],
        "origin": origin and origin.case,
    }
    point = {
        "number": len(state.checkpoints),
        "case": field_types.checked(Case, case),
        "failure": attempt.failure if attempt else decode(record["failure"]),
        "parent": parent,
        "conditions": decode(record["conditions"]) if "conditions" in record else parent.conditions,
        "label": record["label"],
    }
    return field_types.checked(Checkpoint, point)
