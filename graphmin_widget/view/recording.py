"""A whole run as one piece of JSON, for a replay. It mirrors js/src/replay/recording.ts.

Checkpoints share most of their nodes and lines, and failures most of their text. So each of those
is stored once, and a list of them is a few spans of a table.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt
from graphmin_widget.view.details import HISTORY_PAGE, Json, detail
from graphmin_widget.view.masking import Mask
from graphmin_widget.view.provenance import Provenance
from graphmin_widget.view.snapshot import snapshot
from graphmin_widget.view.viewed import DriverState, Viewed

# Writing out every candidate would cost attempts times nodes. Above this size, the Code tab marks
# the lines that a rejected attempt takes, which needs no listing of its own.
_MOST_NODES_TO_LIST = 200
_OUTPUT_LEFT_OUT = "Left out, since it may hold tensor values."
# The entries of a snapshot that quote a message.
_QUOTING = ("title", "notes", "others", "problem")
_AT_REST: Json = {
    "activity": "",
    "pending": None,
    "preview": None,
    "latest": None,
    "watching": False,
    "absentDevice": "",
}


class _Table:
    def __init__(self) -> None:
        self.rows: list[Any] = []
        self._places: dict[str, int] = {}

    def spans(self, rows: Iterable[Any]) -> list[list[int]]:
        spans: list[list[int]] = []
        for row in rows:
            place = self._places.setdefault(json.dumps(row), len(self.rows))
            if place == len(self.rows):
                self.rows.append(row)
            if spans and spans[-1][1] == place:
                spans[-1][1] += 1
            else:
                spans.append([place, place + 1])
        return spans

    def at(self, spans: list[list[int]]) -> list[Any]:
        return [row for start, end in spans for row in self.rows[start:end]]

    def change(self, function: Callable[[Any], Any]) -> None:
        self.rows = list(map(function, self.rows))


def recording(run: Viewed, values: bool) -> Json:
    # The snapshot comes first. A live run only adds to what that refers to.
    end = snapshot(run, DriverState(jobs=0), revision=0) | _AT_REST
    if not end["checkpoint"]:
        raise GraphminError("There is nothing to export until the failure has been confirmed.")
    end["phase"] = "done" if end["phase"] == "done" else "paused"
    pages = end["history"]["pages"]
    attempts = run.history[: pages * HISTORY_PAGE + len(end["history"]["recent"])]
    nodes, code, text = _Table(), _Table(), _Table()

    checkpoints = []
    for number in range(len(run.checkpoints)):
        point = detail(run, f"checkpoint/{number}")
        checkpoints.append(
            point | {"nodes": nodes.spans(point["nodes"]), "code": code.spans(point["code"])}
        )
    listings = (_listing(run, attempt) for attempt in attempts)
    listed = [listing and code.spans(listing) for listing in listings]
    mask = None
    if not values:
        original = nodes.at(checkpoints[0]["nodes"]), code.at(checkpoints[0]["code"])
        mask = Mask(Provenance(nodes.rows, *original), code.rows)

    def packed(failure: Json | None) -> Json | None:
        failure = mask.failure(failure) if mask and failure else failure
        return failure and failure | {"text": text.spans(failure["text"].split("\n"))}

    def packed_attempt(attempt: Attempt, listing: object) -> Json:
        found = detail(run, f"attempt/{attempt.number - 1}")
        output = _OUTPUT_LEFT_OUT if mask and found["output"] else found["output"]
        return found | {
            "failure": packed(found["failure"]),
            "output": text.spans(output.split("\n")),
            "explanation": mask.sentence(attempt.explanation) if mask else attempt.explanation,
            "code": listing,
        }

    rerun_failures = {rerun["failure"] for rerun in end["reruns"]} - {None}
    recorded = {
        "checkpoints": [point | {"failure": packed(point["failure"])} for point in checkpoints],
        "attempts": list(map(packed_attempt, attempts, listed)),
        "history": [detail(run, f"history/{page}") for page in range(pages)],
        "failures": {n: packed(detail(run, f"failure/{n}")) for n in rerun_failures},
        "script": _script(run) if end["hasGraph"] else "",
    }
    if mask:
        nodes.change(mask.node)
        code.change(mask.code)
        end |= {key: mask.everywhere(end[key]) for key in _QUOTING}
        end["explanation"] = end["explanation"] and mask.explanation(end["explanation"])
        recorded["script"] = mask.script(str(recorded["script"]))
    tables = {"nodes": nodes.rows, "code": code.rows, "text": text.rows}
    return recorded | {"snapshot": end, "tables": tables, "hasValues": values}


def _script(run: Viewed) -> str:
    try:
        return run.progress.script or run.script()
    except (GraphminError, RuntimeError) as error:  # a folder that was copied without its tensors
        return f"# The script could not be written: {str(error)!a}\n"


def _listing(run: Viewed, attempt: Attempt) -> list[Json] | None:
    """A kept candidate has its checkpoint's."""
    base = attempt.base
    if attempt.verdict == "same" or not base.has_graph or base.size.nodes > _MOST_NODES_TO_LIST:
        return None
    return list(detail(run, f"code/{attempt.number - 1}"))
