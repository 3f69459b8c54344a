"""`graphmin run` and `graphmin resume`."""

import contextlib
import dataclasses
import shlex
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphmin_widget import api, progress_bar
from graphmin_widget.checks.kinds import check_of
from graphmin_widget.cli import command, ranks, summary
from graphmin_widget.cli.keywords import Copy, Keywords
from graphmin_widget.cli.output import STOPPED, Report, UsageError, say
from graphmin_widget.cli.supervisor import Supervisor
from graphmin_widget.errors import GraphminError
from graphmin_widget.finding.leads import Question
from graphmin_widget.minimizer import Minimizer
from graphmin_widget.session import output_paths
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.watching.news import news
from graphmin_widget.watching.options import WatchOptions
from graphmin_widget.workers import devices
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.pool import Pool
from graphmin_widget.workers.site import site_of

# The user's own NaN may be harmless, so the program goes on in case a compiler is wrong too.
_CALLS_AFTER_NAN = 200


@dataclass(frozen=True)
class Invocation:
    words: list[str]
    call: int | None
    once: bool
    taken: list[str]  # our options that stood among the program's


def run(given: Invocation, keywords: Keywords, copy: Copy, report: Report) -> None:
    if not (words := command.to_run(given.words)):
        path, unused = Path(given.words[0]), [*given.words[1:], *["--call"] * bool(given.call)]
        if path.exists() and unused:
            raise UsageError(
                f"{path} is read and not run, so it has no use for {shlex.join(unused)}."
            )
        resume(path, keywords, copy, report)
        return
    keywords = replace(keywords, run_dir=ranks.own_path(keywords.run_dir))
    copy = replace(copy, path=ranks.own_path(_script_path(copy.path, keywords.run_dir)))
    resolved, folder = keywords.resolved(), RunFolder(keywords.run_dir)
    if not folder.is_empty:  # fail now, as the program may run for hours
        raise GraphminError(
            f"{keywords.run_dir} already holds a run. Continue it with graphmin resume, or pass "
            "another --run-dir."
        )
    if resolved.get("device"):
        site_of(resolved.get("workers")).checked(resolved["device"])
    report.context["source"] = "script"
    # On a GPU, a worker would take memory that the program needs.
    is_local = resolved.get("workers") != 0 and not keywords.scheduler and not devices.present()[1:]
    pool = pool_for(1, "cpu", resolved.get("setup")) if is_local else None
    with contextlib.closing(pool) if pool else contextlib.nullcontext():
        supervisor = _watched(words, given, folder, resolved, report, pool)
        _search(supervisor, given, resolved, keywords, copy, report)


def _search(
    supervisor: Supervisor,
    given: Invocation,
    resolved: dict[str, Any],
    keywords: Keywords,
    copy: Copy,
    report: Report,
) -> None:
    record, reason = supervisor.record, report.stopper.reason
    run_dir, text = record.folder.parent, news(record)
    if text:
        say(f"{text} It is saved.")
    elif given.call and record.watched().calls >= given.call:
        say(f"Stopped the program before compiled call {given.call}.")
    if reason and (text or not record.processes):
        how = keywords.to_resume(str(run_dir), None)
        ending = f". To shrink it:\n  {how}" if text else ", so there is no result."
        report.fail(reason, STOPPED[reason] + ending)
        return
    if reason:  # a server ends in no other way, and gets its verdict
        report.stopper.forget()
    resolved |= {"timeout": supervisor.timeout, "run_dir": None}
    _shrink(lambda: api.load(run_dir, **resolved), keywords, copy, report)


def _watched(
    words: list[str],
    given: Invocation,
    folder: RunFolder,
    keywords: dict[str, Any],
    report: Report,
    pool: Pool | None,
) -> Supervisor:
    check = check_of(keywords.get("check", "auto"))
    settings = {k: v for k, v in keywords.items() if k in ("backend", "dynamic", "backward")}
    # With other settings, a failure under the program's own settings may not be the one meant.
    stops = not settings.keys() & {"backend", "dynamic"} and settings.get("backward") is not False
    keeps_calls = not Question(check, settings).was_watched_for or check.kinds == ("nan",)
    options = WatchOptions(check, stops, _CALLS_AFTER_NAN, given.call or 0, keeps_calls)
    folder.begin("cpu")
    try:
        folder.prepare()
        for note in folder.notes:
            say(note)
        for option in given.taken:
            say(
                f"graphmin took {option} for itself. "
                "If it is meant for your program, put -- before it."
            )
        say(f"Running your program, and checking each compiled graph: {shlex.join(given.words)}")
        say(f"The run is saved in {folder.path}")
        supervisor = Supervisor(folder, keywords.get("timeout"), report.stopper.deadline, pool)
        sys.stdout.flush()
        exited = supervisor.watch(words, options, not (given.once or given.call))
    finally:
        folder.release()
    report.context |= {
        "run_dir": str(folder.path),
        "watched": dataclasses.asdict(supervisor.record.watched()),
    }
    report.stopper.reason = exited.stopped_by if exited.stopped_by in STOPPED else None
    return supervisor


def resume(path: Path, keywords: Keywords, copy: Copy, report: Report) -> None:
    def load() -> Minimizer:
        given = keywords.resolved()
        if saved:
            report.context |= {"source": "run", "run_dir": str(saved.path)}
            say(f"Resuming the run in {path if RunFolder.holding(path) else saved.path}.")
        elif path.exists():
            report.context["source"] = "files"
            say(f"Reading {path} as data from PyTorch, without running it.")
        return api.load(path, **given)

    saved = RunFolder.holding(path) or RunFolder.newest_in(path)
    run_dir = keywords.run_dir or (saved.path if saved else None)
    _shrink(load, keywords, replace(copy, path=_script_path(copy.path, run_dir)), report)


def _script_path(output: Path | None, run_dir: Path | None) -> Path | None:
    """Validates `--output` now, because the search may take hours."""
    if output is None:
        return None
    path = output / "repro.py" if output.is_dir() else output
    output_paths.require_for_script("--output", path, run_dir and run_dir.expanduser())
    return path


def _shrink(start: Callable[[], Minimizer], keywords: Keywords, copy: Copy, report: Report) -> None:
    minimizer = None
    try:
        try:
            with report.stopper.within_budget():
                minimizer = start()
                if watched := minimizer.progress.watched:
                    report.context["watched"] = dataclasses.asdict(watched)
                with progress_bar.showing(minimizer):
                    minimizer.run()
        except BaseException:
            if not (reason := report.stopper.reason):
                raise
            if not (minimizer and (point := minimizer.progress.checkpoint) and point.confirmed):
                ending = ", so there is no result."
                if run_dir := report.context.get("run_dir"):
                    report.context["resume"] = keywords.to_resume(run_dir, None)
                    ending = f". What was seen is saved. To continue:\n  {report.context['resume']}"
                report.fail(reason, f"{STOPPED[reason]} before the failure was confirmed{ending}")
                return
            report.outcome = "ok" if minimizer.done else reason
        _conclude(minimizer, keywords, copy, report)
    finally:
        if minimizer:
            minimizer.close()


def _conclude(minimizer: Minimizer, keywords: Keywords, copy: Copy, report: Report) -> None:
    facts, result, ending = summary.facts(minimizer), minimizer.result, ""
    report.context["run_dir"] = facts["run_dir"]
    paths = [(copy.path.absolute(), copy.anonymize)] if copy.path else []
    if not minimizer.done:
        backend = None if minimizer.progress.program else result.settings.backend
        facts["resume"] = keywords.to_resume(facts["run_dir"], backend)
        ending = f"\n\nThis is the smallest failing graph so far. To continue:\n  {facts['resume']}"
        say(f"{STOPPED[report.outcome]}. Checking the best script so far; Ctrl-C skips that.")
    if not (minimizer.done and facts["repro"]):
        paths.insert(0, (RunFolder(result.run_dir).repro, False))
    try:
        for path, anonymize in paths:
            with warnings.catch_warnings(action="ignore"):  # the note is in the summary
                repro = result.write_repro(path, anonymize)
            facts["repro"] = str(path)
            notes = filter(None, [*facts["notes"], repro.note, repro.remains])
            facts["notes"] = list(dict.fromkeys(notes))
    except KeyboardInterrupt:
        report.outcome = report.stopper.reason or "interrupted"
    report.finish(facts, summary.text(facts, timeline=False) + ending)
