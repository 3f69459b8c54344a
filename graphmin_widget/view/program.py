"""Describes a watched program and its findings."""

import shlex
from pathlib import Path
from typing import Any

from graphmin_widget.history.watched import ABOUT_SPEED, Watched, counted
from graphmin_widget.session.progress import Progress
from graphmin_widget.view import messages


def program_message(progress: Progress) -> messages.Program | None:
    if not (watched := progress.watched):
        return None
    program = progress.program
    failures = (each.moment for each in watched.findings if each.kind not in ABOUT_SPEED)
    moment, verdict = watched.failed_at or next(failures, None), program and program.verdict
    is_live = program and (program.can_be_stopped or progress.watching or not progress.opened)
    is_running = is_live and program and not program.has_ended
    outcome: Any = verdict.outcome if verdict else ""
    return messages.Program(
        name=_name(program.command) if program else "",
        state="running" if is_running else "ended",
        coverage=_coverage(watched),
        calls=watched.calls,
        errors=list(watched.errors),
        calls_per_error=watched.calls_per_error,
        failed_call=moment.call if moment else 0,
        when=str(moment or ""),
        findings=[
            messages.ProgramFinding(f.kind, f.title, f.location, f.count, str(f.moment))
            for f in watched.findings
        ],
        shrunk=watched.shrunk,
        can_shrink=program is not None,
        outcome=outcome,
        verdict=verdict.text.partition("\n\nFindings:")[0] if verdict else "",
    )


def finding_detail(progress: Progress, number: int) -> messages.FindingDetail:
    assert progress.watched
    finding = progress.watched.findings[number - 1]
    return messages.FindingDetail(finding.reason, list(finding.lines), finding.line)


def _name(command: tuple[str, ...]) -> str:
    """Without its arguments, which may be secrets."""
    names = [word for word in command[1:] if word.endswith((".py", ".sh"))]
    module = command[command.index("-m") + 1 :][:1] if "-m" in command else ()
    return shlex.join(Path(word).name for word in [*names, *module, *command][:1])


def _coverage(watched: Watched) -> str:
    spread = f" in {watched.processes} processes" if watched.processes > 1 else ""
    parts = [counted(watched.calls, "call") + spread]
    parts += [f"{watched.uncompiled_calls:,} ran uncompiled"] * bool(watched.uncompiled_calls)
    if watched.unchecked_calls:
        parts.append(f"{watched.unchecked_calls:,} not compared")
    elif watched.unchecked:
        parts.append("not all compared")
    elif watched.forward_runs:
        parts.append("the rest compared" if watched.uncompiled_calls else "all compared")
    return ", ".join(parts)
