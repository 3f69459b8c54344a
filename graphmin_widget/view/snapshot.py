"""Builds the small summary of a run that is sent to the page whenever anything changes."""

from collections.abc import Sequence
from typing import Any

from graphmin_widget.case.graph import Graph
from graphmin_widget.checks.rate import Rate
from graphmin_widget.history.attempts import Attempt, Checkpoint, Rerun
from graphmin_widget.reduce.schedules import largest_granularity
from graphmin_widget.reduce.subjects import subject_of
from graphmin_widget.session.progress import Progress
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.view import messages
from graphmin_widget.view.best import best_message
from graphmin_widget.view.details import (
    HISTORY_PAGE,
    checkpoint_after,
    failure_number,
    history_rows,
    size_message,
    trial_message,
)
from graphmin_widget.view.explanation import explanation_message
from graphmin_widget.view.program import program_message
from graphmin_widget.view.viewed import DriverState, Viewed

BUSY_PHASES = ("starting", "working", "running")
_MAX_OTHER_FAILURES = 20
# One for each field of `Size`.
_SMALLER_BY = (
    "fewer functions",
    "fewer calls, more inputs",
    "fewer nodes",
    "fewer outputs",
    "fewer settings",
    "smaller tensors",
    "fewer operands",
    "plainer inputs",
    "ATen operators",
)
_CLASSIC = messages.StrategyOption(
    name="classic",
    title="Classic scan",
    summary="The five classic strategies in turn, in the order of PyTorch's minifier.",
)


def snapshot(run: Viewed, state: DriverState, revision: int) -> dict[str, Any]:
    """The snapshot as a plain dict, for the widget's `snapshot` trait."""
    return messages.to_json(snapshot_message(run, state, revision))


def snapshot_message(run: Viewed, state: DriverState, revision: int) -> messages.Snapshot:
    progress, history = run.progress, list(run.history)
    original, checkpoint = progress.original, progress.checkpoint
    latest, rate = _latest(run, progress, history), progress.rate
    pages = len(history) // HISTORY_PAGE
    return messages.Snapshot(
        revision=revision,
        search=0,
        commands=state.commands,
        phase=_phase(progress, state),
        activity=_activity(progress, state),
        problem=state.problem,
        notes=[note for note in progress.notes if note != str(rate)],
        flaky=_flaky(rate) if rate.is_flaky else None,
        title=_title(progress),
        original=_outline(original) if original else None,
        checkpoint=_outline(checkpoint) if checkpoint else None,
        best=best_message(progress.best) if progress.best else None,
        program=program_message(progress),
        pending=trial_message(run, progress.pending) if progress.pending else None,
        preview=trial_message(run, progress.preview) if progress.preview else None,
        latest=latest,
        located=sorted(progress.node_errors),
        pinned=sorted(progress.pinned),
        delay=progress.delay,
        others=[
            messages.OtherFailure(
                title=other.failure.title, count=other.count, index=other.attempt.number - 1
            )
            for other in run.other_failures[:_MAX_OTHER_FAILURES]
        ],
        history=messages.HistoryOutline(
            pages=pages, recent=history_rows(history[pages * HISTORY_PAGE :])
        ),
        queries=progress.queries,
        seconds=progress.seconds,
        choice=messages.Choice(strategy=state.strategy, granularity=state.granularity),
        granularity=min(
            _granularity(progress, state, None if latest is None else history[latest]),
            largest_granularity(checkpoint.case) if checkpoint else 1,
        ),
        strategies=strategy_options(progress),
        devices=[messages.DeviceOption(name=name, label=label) for name, label in progress.devices],
        device=progress.device,
        opened=progress.opened,
        reopen=progress.reopen,
        environment=_environment(run) if progress.opened else "",
        watching=progress.watching,
        has_graph=checkpoint.has_graph if checkpoint else True,
        noun=(checkpoint.case.graph if checkpoint else Graph).noun,
        part=(checkpoint.case.graph if checkpoint else Graph).part,
        absent_device=progress.absent_device,
        checkpoints=_cards(run.checkpoints, history),
        reruns=[_rerun(rerun) for rerun in progress.reruns],
        rerunning=state.job == "rerun",
        comparing_devices=state.job == "compare_devices",
        explanation=explanation_message(progress.explanation) if progress.explanation else None,
        explaining=_explaining(progress, state),
        explain_problem=state.explain_problem,
    )


def strategy_options(progress: Progress) -> list[messages.StrategyOption]:
    """The entries of the Strategy menu. The user's own strategies come first."""
    all_ours = listed = (*progress.own_strategies, *STRATEGIES)
    if point := progress.checkpoint:
        listed = tuple(subject_of(point.case.graph).strategies(all_ours))
    options = [messages.StrategyOption(s.name, s.title, s.summary) for s in listed]
    return [*options, _CLASSIC] if listed == all_ours else options


def visible_details(snapshot: dict[str, Any]) -> list[str]:
    """The keys of the details that the page needs in order to draw this snapshot."""
    keys = []
    if snapshot["checkpoint"]:
        keys.append(f"checkpoint/{snapshot['checkpoint']['number']}")
    keys += [f"errors/{number}" for number in snapshot["located"]]
    if snapshot["latest"] is not None:
        keys.append(f"attempt/{snapshot['latest']}")
    keys += [f"failure/{r['failure']}" for r in snapshot["reruns"] if r["failure"] is not None]
    if snapshot["history"]["pages"]:
        keys.append(f"history/{snapshot['history']['pages'] - 1}")
    return keys


def _phase(progress: Progress, state: DriverState) -> messages.Phase:
    if progress.checkpoint is None:
        program = program_message(progress)
        if program and not state.job and (program.state == "running" or progress.watching):
            return "watching"
        if state.jobs:
            return "starting"
        if program and not state.problem:
            return "passes" if program.outcome in ("nothing_fails", "inconclusive") else "ready"
        return "passes" if state.nothing_fails else "failed"
    if progress.running or state.job == "run":
        return "running"
    if state.jobs or _activity(progress, state) or progress.pending:
        return "working"
    if progress.done:
        return "done"
    if progress.watching:
        return "watching"
    if state.nothing_fails:
        return "passes"
    return "paused" if state.paused else "ready"


def _activity(progress: Progress, state: DriverState) -> str:
    """What the search is doing. An explanation runs in the background and is shown elsewhere."""
    return "" if state.explaining and not state.jobs else progress.activity


def _explaining(progress: Progress, state: DriverState) -> str:
    if not state.explaining:
        return ""
    return ("" if state.jobs else progress.activity) or "Explaining the failure"


def _title(progress: Progress) -> str:
    """The failure's title. An imported script has none until it has been re-run."""
    point = progress.checkpoint
    if point and (point.confirmed or not point.has_graph):
        return point.failure.title
    seen = (r.failure for r in progress.reruns if point and r.checkpoint == point.number)
    return next((failure.title for failure in seen if failure), "")


def _flaky(rate: Rate) -> messages.Flakiness:
    return messages.Flakiness(failed=rate.failed, runs=rate.runs, tries=rate.tries)


def _environment(run: Viewed) -> str:
    if run.checkpoints and not run.checkpoints[0].confirmed:
        return ""  # The run folder does not know which torch wrote PyTorch's files.
    version = run.environment.get("torch")
    return f"recorded with torch {version}" if version else ""


def _cards(
    checkpoints: Sequence[Checkpoint], history: Sequence[Attempt]
) -> list[messages.CheckpointCard]:
    # Matches attempts to checkpoints as `checkpoint_after` does, but in one pass.
    made_by = {(id(a.base), id(a.failure)): a.strategy for a in history if a.verdict == "same"}
    return [
        messages.CheckpointCard(
            label=point.label,
            nodes=point.node_count,
            parent=point.parent.number if point.parent else None,
            confirmed=point.confirmed,
            strategy=made_by.get((id(point.parent), id(point.failure))),
            change=_change(point, point.parent) if point.parent else "",
        )
        for point in checkpoints
    ]


def _change(point: Checkpoint, parent: Checkpoint) -> str:
    if point.node_count < parent.node_count or not (point.has_graph and parent.confirmed):
        return ""
    if point.case.settings.device != parent.case.settings.device:
        return f"moved to {point.case.settings.device}"
    if not point.failure.resembles(parent.failure):
        return "another failure"
    if not point.case.graph.has_values:
        return "fewer calls" if point.size[:2] < parent.size[:2] else "shorter statements"
    if point.size.calls > parent.size.calls:
        return "calls opened up"
    differences = zip(_SMALLER_BY, point.size, parent.size, strict=True)
    return next((words for words, new, old in differences if new < old), "confirmed again")


def _rerun(rerun: Rerun) -> messages.Rerun:
    return messages.Rerun(
        checkpoint=rerun.checkpoint,
        device=rerun.device,
        verdict=rerun.verdict,
        failure=failure_number(rerun.failure) if rerun.failure else None,
        seconds=rerun.seconds,
    )


def _outline(checkpoint: Checkpoint) -> messages.CheckpointOutline:
    return messages.CheckpointOutline(
        number=checkpoint.number,
        size=size_message(checkpoint),
        can_undo=checkpoint.parent is not None,
        largest_granularity=largest_granularity(checkpoint.case),
    )


def _latest(run: Viewed, progress: Progress, history: Sequence[Attempt]) -> int | None:
    """The index of the last attempt, or None if the search is done or has changed checkpoint."""
    if progress.done or not history or not progress.checkpoint or not progress.checkpoint.confirmed:
        return None
    explains = checkpoint_after(run, history[-1]) is progress.checkpoint
    return len(history) - 1 if explains else None


def _granularity(progress: Progress, state: DriverState, latest: Attempt | None) -> int:
    if trial := progress.pending or progress.preview:
        return max(1, trial.granularity)
    if state.granularity:
        return state.granularity
    if latest:
        return max(1, latest.granularity)
    return largest_granularity(progress.checkpoint.case) if progress.checkpoint else 1
