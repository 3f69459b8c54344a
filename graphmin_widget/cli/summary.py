"""Summarises a run, as data for `--json` and as text."""

import dataclasses
import shlex
import textwrap
from typing import Any

from graphmin_widget.case.source import function_source
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.history.watched import Finding, Moment, counted, listing
from graphmin_widget.minimizer import Minimizer, session_of
from graphmin_widget.storage.run_folder import RunFolder

_MOST_CALLS_SHOWN = 20
_MOST_CHECKPOINTS_SHOWN = 30
_NOTES_FOR_A_RESULT = ("script", "own maths", "paths were removed")
_STATES = {
    "done": "done",
    "running": "another process is running it",
    "recorded": "recorded, and not shrunk yet",
    "unfinished": "unfinished",
    "unconfirmed": "not run here yet",
    "log": "a log, which holds no graphs",
}


def facts(minimizer: Minimizer) -> dict[str, Any]:
    progress, point = minimizer.progress, minimizer.progress.checkpoint
    if not (point and progress.original):
        return _of_program(minimizer)
    folder = RunFolder(minimizer.result.run_dir)
    graph, backend, failure = point.case.graph, point.case.settings.backend, point.failure
    scripts = [folder.repro] if progress.done else []
    if script := folder.checkpoint_script(point, minimizer.history):
        scripts.append(script)
    is_small = point.has_graph and len(graph.calls) <= _MOST_CALLS_SHOWN
    is_known = point.confirmed or not point.has_graph
    return {
        "state": _state(minimizer, point),
        "failure": {"kind": failure.kind, "title": failure.title, "text": failure.text}
        if is_known
        else None,
        "original_nodes": progress.original.size.nodes,
        "nodes": point.size.nodes,
        "operators": [node.operator for node in graph.walk() if node.is_call],
        "code": function_source(graph).text if is_small else None,
        "backend": getattr(backend, "__name__", backend) if point.has_graph else None,
        "device": progress.device if point.has_graph else None,
        "queries": progress.queries,
        "attempts": len(minimizer.history),
        "seconds": round(progress.seconds, 1),
        "checkpoints": [_checkpoint(each) for each in minimizer.checkpoints],
        "other_failures": [other.failure.title for other in minimizer.other_failures],
        "environment": minimizer.environment,
        "notes": list(progress.notes),
        "watched": dataclasses.asdict(progress.watched) if progress.watched else None,
        "run_dir": str(folder.path) if minimizer.environment else None,
        "repro": next((str(path) for path in scripts if path.is_file()), None),
        "resume": None,
    }


def _of_program(minimizer: Minimizer) -> dict[str, Any]:
    """No search has begun, so there is only the record."""
    program = minimizer.progress.program
    assert program
    state = "running" if minimizer.progress.watching else "recorded"
    return {
        "state": program.verdict.outcome if program.verdict else state,
        "failure": None,
        "verdict": program.verdict and program.verdict.text,
        "environment": minimizer.environment,
        "watched": dataclasses.asdict(program.watched),
        "run_dir": str(session_of(minimizer).store.folder.path),
    }


def _findings(facts: dict[str, Any]) -> str:
    watched = facts["watched"] or {"findings": ()}
    findings = [Finding(**each) for each in watched["findings"]]
    others = [n for n in range(1, len(findings) + 1) if n != watched["shrunk"]]
    how = ["graphmin", "resume", facts["run_dir"] or "RUN", "--finding", *map(str, others[:1])]
    return listing(findings, f"To shrink one: {shlex.join(how)}" if others else "")


def text(facts: dict[str, Any], timeline: bool) -> str:
    if "verdict" in facts:
        calls = counted(facts["watched"]["calls"], "compiled call")
        head = f"{'Run':<10} {facts['run_dir']}"
        rest = f"{'State':<10} {_STATES.get(facts['state'])}\n{'Watched':<10} {calls}"
        rest += f"\n\n{_findings(facts)}"
        return (f"{head}\n\n{facts['verdict']}" if facts["verdict"] else f"{head}\n{rest}").rstrip()
    # The JSON keys count fx's output node, and people are shown counts without it.
    output = 0 if facts["state"] == "log" else 1
    failure = facts["failure"]
    first, now = facts["original_nodes"] - output, facts["nodes"] - output
    effort = f"{facts['queries']} in {facts['seconds']:.0f} s"
    rows = [
        ("State", _STATES[facts["state"]]),
        ("Failure", failure and f"{failure['title']} ({failure['kind']})"),
        ("Found in", _place(facts["watched"])),
        ("Nodes", f"{now}, down from {first}" if now < first else str(now)),
        ("Backend", facts["device"] and f"{facts['backend'] or 'none'} on {facts['device']}"),
        ("Queries", facts["queries"] and effort),
        *(("Also seen", title) for title in facts["other_failures"]),
        ("Began on", timeline and ", ".join(map(" ".join, facts["environment"].items()))),
        *(
            ("Note", note)
            for note in facts["notes"]
            if timeline or any(words in note for words in _NOTES_FOR_A_RESULT)
        ),
        ("Run", facts["run_dir"]),
        ("Script", facts["repro"]),
    ]
    parts = ["\n".join(f"{name:<10} {value}" for name, value in rows if value)]
    if timeline and len(facts["checkpoints"]) > 1:
        parts.append(_timeline(facts["checkpoints"], output))
    if findings := _findings(facts):
        parts.append(findings)
    if facts["code"]:
        parts.append(textwrap.indent(facts["code"].rstrip(), "    "))
    return "\n\n".join(parts)


def _place(watched: dict[str, Any] | None) -> str:
    return str(Moment(**watched["failed_at"])) if watched and watched["failed_at"] else ""


def _state(minimizer: Minimizer, point: Checkpoint) -> str:
    if not point.has_graph:
        return "log"
    if minimizer.progress.watching:
        return "running"
    return "done" if minimizer.done else "unfinished" if point.confirmed else "unconfirmed"


def _checkpoint(point: Checkpoint) -> dict[str, Any]:
    is_known = point.confirmed or not point.has_graph
    return {
        "number": point.number,
        "nodes": point.size.nodes,
        "label": point.label,
        "failure": point.failure.title if is_known else None,
    }


def _timeline(points: list[dict[str, Any]], output: int) -> str:
    lines = [
        f"{point['number']:>10}  {point['nodes'] - output:>5}  "
        + "  ".join(filter(None, [point["label"], point["failure"]]))
        for point in points
    ]
    if (extra := len(lines) - _MOST_CHECKPOINTS_SHOWN) > 1:
        half = _MOST_CHECKPOINTS_SHOWN // 2
        lines[half:-half] = [f"{'...':>10}  ({extra} more)"]
    return "\n".join(["Checkpoint  Nodes", *map(str.rstrip, lines)])
