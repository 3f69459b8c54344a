"""Creates a `Session` from a model, a saved run, or files written by PyTorch."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphmin_widget import importers
from graphmin_widget.arguments import BadArgument
from graphmin_widget.capturing.call import (
    call_of_sequence,
    calls_to_try,
    for_export,
    overridden,
)
from graphmin_widget.capturing.user_call import subject_of
from graphmin_widget.case.case import Case
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks import device_faults
from graphmin_widget.checks.check import Check
from graphmin_widget.errors import GraphminError
from graphmin_widget.examples import BACKENDS
from graphmin_widget.history.attempts import RunConditions
from graphmin_widget.importers import as_events
from graphmin_widget.runtime import accelerators
from graphmin_widget.session import compile_names
from graphmin_widget.session.find_in_program import ProgramSearch
from graphmin_widget.session.find_in_source import require_failure
from graphmin_widget.session.request import Request
from graphmin_widget.session.session import Session
from graphmin_widget.storage import pickled_objects
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.run_store import RunStore, saving
from graphmin_widget.storage.trust import Trust
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter
from graphmin_widget.watching.caught import Caught


def from_model(
    model: Any, inputs: Any, kwargs: Mapping[str, Any] | None, request: Request
) -> Session:
    if accelerators.is_this_process_poisoned():
        raise GraphminError(device_faults.RESTART)
    store = RunStore(RunFolder(request.run_dir))
    oracle = request.oracle(request.check or Check(), "cpu", store.folder.tensors, store.totals)
    if isinstance(model, Caught):
        calls = [call.with_settings(request.settings) for call in model.calls]
    else:
        call = call_of_sequence(model, request.calls or [inputs], kwargs)
        calls = calls_to_try(call, request.settings)
        if isinstance(target_of(calls[0].settings), Exporter):
            calls = [for_export(calls[0], request.dynamic_shapes)]
        elif request.dynamic_shapes is not None:
            advice = (
                'It needs backend="export", "aoti" or "onnx". torch.compile takes dynamic=True.'
            )
            raise BadArgument("dynamic_shapes", request.dynamic_shapes, advice)
    oracle.executor.use_device(request.site.checked(request.device or calls[0].settings.device))
    try:
        compile_names.require_known(request.settings, calls[0].settings, oracle, ask=True)
        store.claim(oracle.executor.device)
        with saving(store.folder.path):
            if isinstance(model, Caught):
                find = ProgramSearch(model.report, request.settings, oracle).find
                return Session(store, oracle, request.strategies, find)
            subjects = [subject_of(call, oracle.executor, oracle.check) for call in calls]
            return Session(
                store, oracle, request.strategies, partial(require_failure, subjects, oracle)
            )
    except BaseException:
        oracle.executor.close()
        store.release()
        raise


def from_path(path: Path, request: Request) -> Session:
    if not path.exists():
        if run_folder := RunFolder.holding(path):
            run_folder.require_whole()
        raise GraphminError(f"There is no {path}. Pass a run folder, or a file of PyTorch's.")
    folder = RunFolder.holding(path) or RunFolder.newest_in(path)
    session = _from_saved_run(folder, request) if folder else _from_files(path, request)
    session.publisher.publish(opened=str(path))
    session.refresh()
    return session


def _from_files(path: Path, request: Request) -> Session:
    def as_asked(case: Case) -> Case:
        case = replace(case, settings=overridden(case.settings, request.settings))
        return moved_to(case, request.device) if request.device else case

    reading = importers.read(path, request.trust)
    steps = tuple(replace(step, case=step.case and as_asked(step.case)) for step in reading.steps)
    store = RunStore(RunFolder(request.run_dir))
    for event in as_events.events_of(replace(reading, steps=steps)):
        store.append(event)
    session = _opened(store, request.check or reading.check, request)
    compile_names.require_known(
        request.settings, store.state.current.case.settings, session.oracle, ask=False
    )
    return session


def _from_saved_run(folder: RunFolder, request: Request) -> Session:
    folder.require_whole()
    if request.run_dir and request.run_dir.resolve() != folder.path.resolve():
        with saving(request.run_dir):
            folder = folder.copied_to(request.run_dir)
    given = overridden(Settings(None), request.settings)
    store = RunStore.opened(folder, Trust(request.trust, given.backend))
    if backend := BACKENDS.get(store.trust.missing.get("backend", "")):
        store = RunStore.opened(folder, Trust(request.trust, backend))
    if not store.state.checkpoints:
        raise GraphminError(
            f"{folder.path} holds no graph, as its failure had not been confirmed yet. If that "
            "run is still going, try again shortly. Otherwise start it again."
        )
    _require_same_settings(store.state.checkpoints[0].case.settings, given, request)
    confirmed = (
        point.conditions for point in reversed(store.state.checkpoints) if point.conditions
    )
    conditions = next(confirmed, RunConditions("", Check()))
    if conditions.setup and not request.setup:
        store.trust.missing["setup"] = conditions.setup
    check = request.check or conditions.check
    if conditions.predicate and not request.check:
        store.trust.missing["check"] = conditions.predicate
        check = replace(check, predicate=pickled_objects.absent(conditions.predicate))
    return _opened(store, check, replace(request, timeout=request.timeout or conditions.timeout))


def _require_same_settings(saved: Settings, given: Settings, request: Request) -> None:
    for name in request.settings if saved.backend is not None else ():
        if getattr(saved, name) != getattr(given, name):
            raise GraphminError(
                f"The run was made with {name}={getattr(saved, name)!r}, and its verdicts hold "
                f"only for that. Leave out {name}, or start a new run from the result's "
                "graph_module and inputs."
            )


def _opened(store: RunStore, check: Check, request: Request) -> Session:
    device = store.state.current.case.settings.device
    device = request.site.full_name(device) or device
    oracle = request.oracle(check, device, store.folder.tensors, store.totals)
    if store.state.current.case.graph.is_source:
        oracle.executor.leave_this_process()
    return Session(store, oracle, request.strategies)
