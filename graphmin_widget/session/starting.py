"""A run from what the user has: a model, a saved run, or PyTorch's files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphmin_widget import importers
from graphmin_widget.capture.call import call_of, calls_to_try, overridden
from graphmin_widget.capture.caught import Caught
from graphmin_widget.capture.user_call import subject_of
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Terms
from graphmin_widget.importers import as_events
from graphmin_widget.session import compile_names
from graphmin_widget.session.request import Request
from graphmin_widget.session.session import Run
from graphmin_widget.storage import pickled_objects
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.run_store import Ledger, saving
from graphmin_widget.storage.trust import Permit
from graphmin_widget.workers import devices


def from_model(model: Any, inputs: Any, kwargs: Mapping[str, Any] | None, request: Request) -> Run:
    ledger = Ledger(RunFolder(request.run_dir), Permit())
    runner = request.runner(request.check or Check(), "cpu", ledger.folder.tensors, ledger.totals)
    if isinstance(model, Caught):
        calls, caught = (
            [call.with_settings(request.settings) for call in model.calls],
            model.failure,
        )
    else:
        calls, caught = calls_to_try(call_of(model, inputs, kwargs), request.settings), None
    runner.use_device(request.site.checked(request.device or calls[0].settings.device))
    try:
        compile_names.require_known(request.settings, calls[0].settings, runner, ask=True)
        ledger.claim(runner.device)
        with saving(ledger.folder.path):
            return Run(ledger, runner, [subject_of(call, runner) for call in calls], caught)
    except BaseException:
        runner.close()
        ledger.release()
        raise


def from_path(path: Path, request: Request) -> Run:
    if not path.exists():
        if run_folder := RunFolder.holding(path):
            run_folder.require_whole()
        raise GraphminError(f"There is no {path}. Pass a run folder, or a file of PyTorch's.")
    folder = RunFolder.holding(path)
    run = _from_saved_run(folder, request) if folder else _from_files(path, request)
    run.publish(opened=str(path))
    run.refresh()
    return run


def _from_files(path: Path, request: Request) -> Run:
    def as_asked(case: Case) -> Case:
        case = replace(case, settings=overridden(case.settings, request.settings))
        return devices.moved(case, request.device) if request.device else case

    reading = importers.read(path, request.trust)
    steps = tuple(replace(step, case=step.case and as_asked(step.case)) for step in reading.steps)
    ledger = Ledger(RunFolder(request.run_dir), Permit())
    for event in as_events.events_of(replace(reading, steps=steps)):
        ledger.commit(event)
    run = _opened(ledger, request.check or reading.check, request)
    compile_names.require_known(
        request.settings, ledger.state.current.case.settings, run.runner, ask=False
    )
    return run


def _from_saved_run(folder: RunFolder, request: Request) -> Run:
    folder.require_whole()
    if request.run_dir and request.run_dir.resolve() != folder.path.resolve():
        with saving(request.run_dir):
            folder = folder.copied_to(request.run_dir)
    given = overridden(Settings(None), request.settings)
    ledger = Ledger(folder, Permit(request.trust, given.backend))
    ledger.exists = True
    ledger.catch_up()
    if not ledger.state.checkpoints:
        raise GraphminError(
            f"{folder.path} holds no graph, as its failure had not been confirmed yet. If that "
            "run is still going, try again shortly. Otherwise start it again."
        )
    _require_same_settings(ledger.state.checkpoints[0].case.settings, given, request)
    confirmed = (point.terms for point in reversed(ledger.state.checkpoints) if point.terms)
    terms = next(confirmed, Terms("", Check()))
    if terms.setup and not request.setup:
        ledger.permit.missing["setup"] = terms.setup
    check = request.check or terms.check
    if terms.predicate and not request.check:
        ledger.permit.missing["check"] = terms.predicate
        check = replace(check, predicate=pickled_objects.absent(terms.predicate))
    return _opened(ledger, check, replace(request, timeout=request.timeout or terms.timeout))


def _require_same_settings(saved: Settings, given: Settings, request: Request) -> None:
    for name in request.settings if saved.backend is not None else ():
        if getattr(saved, name) != getattr(given, name):
            raise GraphminError(
                f"The run was made with {name}={getattr(saved, name)!r}, and its verdicts hold "
                f"only for that. Leave out {name}, or start a new run from the result's "
                "graph_module and inputs."
            )


def _opened(ledger: Ledger, check: Check, request: Request) -> Run:
    device = ledger.state.current.case.settings.device
    device = request.site.full_name(device) or device
    return Run(ledger, request.runner(check, device, ledger.folder.tensors, ledger.totals), [])
