"""`graphmin run` and `graphmin resume`."""

import shlex
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from graphmin_widget import api, importers, progress_bar
from graphmin_widget.checks.check import Check
from graphmin_widget.cli import ranks, script, summary
from graphmin_widget.cli.keywords import Copy, Keywords
from graphmin_widget.cli.output import STOPPED, Report, UsageError, say
from graphmin_widget.cli.supervisor import Supervision
from graphmin_widget.errors import GraphminError
from graphmin_widget.minimizer import Minimizer
from graphmin_widget.session import output_paths
from graphmin_widget.storage.run_folder import RunFolder


def run(
    path: Path,
    arguments: list[str],
    call: int | None,
    keywords: Keywords,
    copy: Copy,
    report: Report,
    supervision: Supervision | None,
    once: bool,
) -> None:
    is_python = path.is_file() and path.suffix == ".py"
    if not is_python or RunFolder.holding(path) or importers.recognises(path):
        unused = [*arguments, "--call"] if call else arguments
        if path.exists() and unused:
            raise UsageError(
                f"{path} is read and not run, so it has no use for {shlex.join(unused)}."
            )
        resume(path, keywords, copy, report)
        return
    assert supervision
    keywords = replace(keywords, run_dir=ranks.own_path(keywords.run_dir))

    def capture() -> Minimizer:
        given = keywords.resolved()
        taken = keywords.run_dir and RunFolder.holding(keywords.run_dir)
        if taken and taken.has_records:  # fail now, as the script may run for hours
            raise GraphminError(
                f"{keywords.run_dir} already holds a run. Continue it with graphmin resume, or "
                "pass another --run-dir."
            )
        report.context["source"] = "script"
        command = shlex.join([str(path), *arguments])
        say(f"Running your script, and checking each compiled graph: {command}")
        check = Check.of(given.get("check", "auto"))
        # With other settings, a failure under the script's own settings may not be the one meant.
        stops = not given.keys() & {"backend", "dynamic"} and given.get("backward") is not False
        try:
            caught = script.capture(path, arguments, check, stops, call, supervision, once)
        finally:
            report.stopper.listen()
        if report.stopper.reason:
            raise KeyboardInterrupt  # the script swallowed it
        return Minimizer.unstarted(caught, **given)

    output = ranks.own_path(_script_path(copy.path, keywords.run_dir))
    _shrink(capture, keywords, replace(copy, path=output), report)


def resume(path: Path, keywords: Keywords, copy: Copy, report: Report) -> None:
    def load() -> Minimizer:
        given = keywords.resolved()
        if saved:
            report.context["source"] = "run"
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
                with progress_bar.showing(minimizer):
                    minimizer.run()
        except BaseException:
            if not (reason := report.stopper.reason):
                raise
            if not (minimizer and (point := minimizer.progress.checkpoint) and point.confirmed):
                report.fail(
                    reason,
                    f"{STOPPED[reason]} before the failure was confirmed, so there is no result.",
                )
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
        facts["resume"] = keywords.to_resume(facts["run_dir"], result.settings.backend)
        ending = f"\n\nThis is the smallest failing graph so far. To continue:\n  {facts['resume']}"
        say(f"{STOPPED[report.outcome]}. Checking the best script so far; Ctrl-C skips that.")
    if not (minimizer.done and facts["repro"]):
        paths.insert(0, (RunFolder(result.run_dir).repro, False))
    try:
        for path, anonymize in paths:
            with warnings.catch_warnings(action="ignore"):  # the note is in the summary
                repro = result.write_repro(path, anonymize)
            facts["repro"] = str(path)
            facts["notes"] = list(
                dict.fromkeys(filter(None, [*facts["notes"], repro.note, repro.remains]))
            )
    except KeyboardInterrupt:
        report.outcome = report.stopper.reason or "interrupted"
    report.finish(facts, summary.text(facts, timeline=False) + ending)
