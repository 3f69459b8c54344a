"""Packs a whole run into one message for a replay. js/src/replay/recording.ts unpacks it.

Checkpoints share most of their nodes and lines, and failures share most of their text. Each node
and line is therefore stored once in a table, and a list of them is stored as ranges of that table.
"""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from msgspec.structs import asdict, replace

from graphmin_widget.case.renaming import renamed_in
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt
from graphmin_widget.repro.naming import Anonymizer, plain_inputs
from graphmin_widget.repro.writer import with_stand_ins
from graphmin_widget.session.session import Session
from graphmin_widget.view import details, messages
from graphmin_widget.view.masking import Mask
from graphmin_widget.view.private_text import PrivateText
from graphmin_widget.view.program import finding_detail
from graphmin_widget.view.provenance import Provenance
from graphmin_widget.view.snapshot import snapshot_message
from graphmin_widget.view.viewed import DriverState, Viewed

# Storing every candidate's code would take space proportional to attempts times nodes. Above this
# size, the Code tab only marks the lines that a rejected attempt removes.
_MOST_NODES_TO_LIST = 200
_OUTPUT_LEFT_OUT = "The output was left out, because it may contain tensor values."

Row = TypeVar("Row")


class _Table(Generic[Row]):
    """Stores each distinct row once."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._positions: dict[str, int] = {}

    def add(self, rows: Iterable[Row]) -> messages.Spans:
        return details.spans_of(map(self._position, rows))

    def at(self, spans: messages.Spans) -> list[Row]:
        return [row for start, end in spans for row in self.rows[start:end]]

    def _position(self, row: Row) -> int:
        position = self._positions.setdefault(repr(row), len(self.rows))
        if position == len(self.rows):
            self.rows.append(row)
        return position


def recording(
    run: Session, values: bool, anonymizer: Anonymizer | None = None
) -> messages.Recording:
    """Records the run so far. Tensor values are masked unless `values` is True."""
    # Take the snapshot first. A live run only appends, so all that it refers to stays valid.
    end = _idle_snapshot(run)
    pages = end.history.pages
    attempts = run.history[: pages * details.HISTORY_PAGE + len(end.history.recent)]
    nodes, code, text = _Table[messages.GraphNode](), _Table[messages.CodeLine](), _Table[str]()

    # Fill the node and code tables first, because the mask is built from them.
    checkpoints: list[dict[str, Any]] = []
    for number in range(len(run.checkpoints)):
        point = details.checkpoint_detail(run, number)
        spans = {"nodes": nodes.add(point.nodes), "code": code.add(point.code)}
        checkpoints.append(asdict(point) | spans)
    listings = (_listing(run, attempt) for attempt in attempts)
    listed = [code.add(listing) if listing else None for listing in listings]
    mask, hide = None, anonymizer.text if anonymizer else str
    if not values:
        original = nodes.at(checkpoints[0]["nodes"]), code.at(checkpoints[0]["code"])
        lines = code.rows + _as_in_script(run, anonymizer)
        mask = Mask(Provenance(nodes.rows, *original), lines, _private_text(run))

    def packed_failure(failure: messages.Failure) -> messages.PackedFailure:
        failure = mask.failure(failure) if mask else failure
        fields = asdict(failure)
        fields["text"] = text.add(hide(failure.text).split("\n"))
        return messages.PackedFailure(**fields)

    def packed_attempt(index: int, listing: messages.Spans | None) -> messages.PackedAttempt:
        attempt = details.attempt_detail(run, index)
        output = _OUTPUT_LEFT_OUT if mask and attempt.output else attempt.output
        changed: dict[str, Any] = {
            "failure": packed_failure(attempt.failure) if attempt.failure else None,
            "output": text.add(hide(output).split("\n")),
            "explanation": mask.sentence(attempt.explanation) if mask else attempt.explanation,
        }
        return messages.PackedAttempt(**asdict(attempt) | changed, code=listing)

    for fields in checkpoints:
        fields["failure"] = packed_failure(fields["failure"])
    rerun_failures = {rerun.failure for rerun in end.reruns if rerun.failure is not None}
    script = _script(run, values, anonymizer) if end.has_graph else ""
    count = len(end.program.findings) if end.program else 0
    findings = [finding_detail(run.progress, number + 1) for number in range(count)]
    errors = {number: details.node_errors(run, number) for number in end.located}
    return messages.Recording(
        snapshot=mask.snapshot(end) if mask else end,
        checkpoints=[messages.PackedCheckpoint(**fields) for fields in checkpoints],
        attempts=[packed_attempt(index, listing) for index, listing in enumerate(listed)],
        history=[details.history_page(run, page) for page in range(pages)],
        failures={n: packed_failure(details.rerun_failure(run, n)) for n in rerun_failures},
        findings=list(map(mask.finding, findings)) if mask else findings,
        errors={
            n: list(map(mask.node_error, found)) if mask else found for n, found in errors.items()
        },
        script=mask.script(script) if mask else script,
        tables=messages.Tables(
            nodes=list(map(mask.node, nodes.rows)) if mask else nodes.rows,
            code=list(map(mask.code, code.rows)) if mask else code.rows,
            text=text.rows,
        ),
        has_values=values,
        is_anonymized=anonymizer is not None,
    )


def _idle_snapshot(run: Viewed) -> messages.Snapshot:
    """The run's snapshot without the work in progress, which a replay cannot continue."""
    live = snapshot_message(run, DriverState(jobs=0), revision=0)
    if not live.checkpoint:
        raise GraphminError("There is nothing to export until the failure has been confirmed.")
    return replace(
        live,
        phase="done" if run.progress.done else "paused",
        activity="",
        pending=None,
        preview=None,
        latest=None,
        watching=False,
        reopen="",
        program=live.program and replace(live.program, state="ended", can_shrink=False, verdict=""),
        absent_device="",
    )


def _private_text(run: Session) -> PrivateText:
    nodes = [node for point in run.checkpoints for node in point.case.graph.nodes]
    nodes += [node for each in run.history for new in each.edit.rewrite.values() for node in new]
    return PrivateText(run.state.best.case.graph.nodes, nodes, run.state.done)


def _as_in_script(run: Session, anonymizer: Anonymizer | None) -> list[messages.CodeLine]:
    """The smallest graph's lines, with the names that its script has."""
    best = run.state.best
    if anonymizer and not best.case.graph.has_values:
        code = details.checkpoint_detail(run, best.number).code
        return [replace(line, text=anonymizer.text(line.text)) for line in code]
    named = (
        anonymizer.for_script(best.case, best.failure) if anonymizer else (best.case, best.failure)
    )
    first, second = anonymizer.names if anonymizer else {}, plain_inputs(*named)
    return [
        replace(line, text=renamed_in(renamed_in(line.text, first), second))
        for line in details.checkpoint_detail(run, best.number).code
    ]


def _script(run: Session, values: bool, anonymizer: Anonymizer | None) -> str:
    try:
        if run.progress.script and not anonymizer:
            return run.progress.script
        case = run.state.best.case, run.state.best.failure
        if not (values or run.state.done):  # it would take queries to see which are needed
            case = with_stand_ins(*case)
        return run.scripts.writer.preview(*case, anonymizer=anonymizer)
    except (GraphminError, RuntimeError) as error:  # a folder that was copied without its tensors
        why = anonymizer.text(str(error)) if anonymizer else str(error)
        return f"# The script could not be written: {why!a}\n"


def _listing(run: Viewed, attempt: Attempt) -> list[messages.CodeLine] | None:
    """The code of a rejected candidate. An accepted one uses its checkpoint's code."""
    base = attempt.base
    if attempt.verdict == "same" or not base.has_graph or base.size.nodes > _MOST_NODES_TO_LIST:
        return None
    return details.candidate_code(run, attempt.number - 1)
