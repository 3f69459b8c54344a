"""Creates a `Session` from a model, a watched program, a saved run, or files written by PyTorch."""

import ast
import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphmin_widget import importers
from graphmin_widget.arguments import BadArgument
from graphmin_widget.capturing import fx_graphs
from graphmin_widget.capturing.call import (
    Call,
    call_of_sequence,
    calls_to_try,
    for_export,
    overridden,
)
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks import device_faults
from graphmin_widget.checks.check import Check
from graphmin_widget.errors import GraphminError
from graphmin_widget.examples import BACKENDS
from graphmin_widget.finding.leads import Question
from graphmin_widget.finding.suspect import Lead
from graphmin_widget.history.attempts import RunConditions
from graphmin_widget.importers import as_events
from graphmin_widget.record.record import Record
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.runtime import accelerators
from graphmin_widget.session import compile_names, confirming
from graphmin_widget.session.program import Program
from graphmin_widget.session.request import Request
from graphmin_widget.session.session import Session
from graphmin_widget.storage import pickled_objects
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.run_store import RunStore, saving
from graphmin_widget.storage.trust import Trust
from graphmin_widget.targets import target_of
from graphmin_widget.watching.caught import Caught
from graphmin_widget.watching.command_recorder import STOP_FILE


def from_model(
    model: Any, inputs: Any, kwargs: Mapping[str, Any] | None, request: Request
) -> Session:
    _require_no_finding(request)
    calls = calls_to_try(
        call_of_sequence(model, request.calls or [inputs], kwargs), request.settings
    )
    if target_of(calls[0].settings).exports:
        calls = [for_export(calls[0], request.dynamic_shapes)]
    elif request.dynamic_shapes is not None:
        advice = 'It needs backend="export", "aoti" or "onnx". torch.compile takes dynamic=True.'
        raise BadArgument("dynamic_shapes", request.dynamic_shapes, advice)
    store = RunStore(RunFolder(request.run_dir))
    with _beginning(store, request, calls[0].settings) as oracle:
        leads = [_lead_of(call, oracle) for call in calls]
        return Session(store, oracle, request.strategies, partial(confirming.required, leads))


def from_caught(caught: Caught, request: Request) -> Session:
    record = caught.record
    if caught.is_running and request.finding is None:
        return _of_running(caught, request)
    if not caught.has_calls:
        raise GraphminError(
            "Nothing was compiled or exported inside the `with capture()` block. Put the failing "
            "call in it, such as torch.compile(model)(x)."
        )
    folder = caught.folder_for(request.run_dir, request.finding)
    store, settings = RunStore(folder), Settings(device=record.device)
    with _beginning(store, request, overridden(settings, request.settings), watched=True) as oracle:
        record.copy_to(folder.record)
        program = Program(
            record, Question(oracle.check, request.settings, request.finding), caught.stop
        )
        program.take_leads(oracle)
        session = Session(store, oracle, request.strategies, program.find, program)
    session.of_finding = partial(_of_finding, from_caught, caught, request)
    session.publisher.publish()
    return session


def _of_running(caught: Caught, request: Request) -> Session:
    """It claims nothing and copies nothing until it is started, so it can just show the program."""
    store = RunStore(RunFolder(request.run_dir))
    oracle = request.oracle(request.check or Check(), caught.record.device, store, watched=True)
    program = Program(caught.record, Question(oracle.check, request.settings), caught.stop)
    session = Session(store, oracle, request.strategies, program.find, program)
    session.of_finding = partial(_of_finding, from_caught, caught, request)
    session.publisher.publish()
    return session


def _of_finding(
    start: Callable[[Any, Request], Session], source: Any, request: Request, number: int
) -> Session:
    return start(source, replace(request, finding=number, run_dir=None))


@contextlib.contextmanager
def _beginning(
    store: RunStore, request: Request, settings: Settings, watched: bool = False
) -> Iterator[Oracle]:
    if accelerators.is_this_process_poisoned():
        raise GraphminError(device_faults.RESTART)
    oracle = request.oracle(request.check or Check(), "cpu", store, watched)
    oracle.executor.use_device(request.site.checked(request.device or settings.device))
    try:
        compile_names.require_known(request.settings, settings, oracle, ask=True)
        store.claim(oracle.executor.device)
        with saving(store.folder.path):
            yield oracle
    except BaseException:
        oracle.executor.close()
        store.release()
        raise


def _lead_of(call: Call, oracle: Oracle) -> Lead:
    """Takes a snapshot of the user's objects if it can, so that they are free to change later."""
    check, executor = oracle.check, oracle.executor
    if not fx_graphs.is_graph(call):
        return Lead(check, call=UserCall.of(call, executor, check))
    if check.is_about_python:
        raise GraphminError(
            f'check="{check.kinds[0]}" needs a function or a module, and not a graph.'
        )
    return Lead(check, (fx_graphs.case_of(call, executor.folder),))


def from_path(path: Path, request: Request) -> Session:
    if not path.exists():
        if run_folder := RunFolder.holding(path):
            run_folder.require_whole()
        raise GraphminError(f"There is no {path}. Pass a run folder, or a file of PyTorch's.")
    folder = RunFolder.holding(path) or RunFolder.newest_in(path)
    session = _from_saved_run(folder, request) if folder else _from_files(path, request)
    if session.program:
        session.of_finding = partial(
            _of_finding, from_path, session.program.record.folder.parent, request
        )
    is_among_many = folder and not RunFolder.holding(path)
    session.publisher.publish(
        opened=str(path / folder.path.name if folder and is_among_many else path)
    )
    session.refresh()
    return session


def _from_files(path: Path, request: Request) -> Session:
    def as_asked(case: Case) -> Case:
        case = replace(case, settings=overridden(case.settings, request.settings))
        return moved_to(case, request.device) if request.device else case

    _require_no_finding(request)
    reading = importers.read(path, request.trust)
    steps = tuple(replace(step, case=step.case and as_asked(step.case)) for step in reading.steps)
    store = RunStore(RunFolder(request.run_dir))
    for event in as_events.events_of(replace(reading, steps=steps)):
        store.append(event)
    session = _opened(store, request.check or reading.check, request, None)
    compile_names.require_known(
        request.settings, store.state.current.case.settings, session.oracle, ask=False
    )
    return session


def _from_saved_run(folder: RunFolder, request: Request) -> Session:
    folder.require_whole()
    program = None
    if folder.record.is_dir():
        question = Question(request.check or Check(), request.settings, request.finding)
        program = Program(
            Record(folder.record, request.trust), question, (folder.record / STOP_FILE).touch
        )
    else:
        _require_no_finding(request)
    given = overridden(Settings(None), request.settings)
    store = _store_of(folder, request, given, program)
    watched = store.state.watched
    if request.finding is not None and not (watched and watched.shrunk == request.finding):
        folder = folder.of_finding(request.finding)
        store = (
            _store_of(folder, request, given, program) if folder.has_records else RunStore(folder)
        )
    if request.run_dir and request.run_dir.resolve() != folder.path.resolve():
        with saving(request.run_dir):
            folder = (
                folder.copied_to(request.run_dir) if store.exists else RunFolder(request.run_dir)
            )
            if program:
                program.record.copy_to(folder.record)
        store = _store_of(folder, request, given, program) if store.exists else RunStore(folder)
    if not store.state.checkpoints:
        if not program:
            raise GraphminError(
                f"{folder.path} holds no graph, as its failure had not been confirmed yet. If that "
                "run is still going, try again shortly. Otherwise start it again."
            )
        session = _opened(store, request.check or Check(), request, program)
        compile_names.require_known(request.settings, given, session.oracle, ask=False)
        return session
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
    request = replace(request, timeout=request.timeout or conditions.timeout)
    return _opened(store, check, request, program)


def _store_of(
    folder: RunFolder, request: Request, given: Settings, program: Program | None
) -> RunStore:
    """A run holds only the name of a backend that is a function, so that is looked for."""
    store = RunStore.opened(folder, Trust(request.trust, given.backend))
    name = store.trust.missing.get("backend")
    if backend := name and ((program and program.own_backend(name)) or _example(name, folder)):
        return RunStore.opened(folder, Trust(request.trust, backend))
    return store


def _example(name: str, folder: RunFolder) -> Any:
    """The user's backend may have an example's name. The run's script has its source too."""
    with contextlib.suppress(KeyError, OSError, SyntaxError, ValueError):
        example = ast.parse(inspect.getsource(BACKENDS[name])).body[0]
        saved = ast.parse(folder.original.read_bytes()).body
        bodies = [
            list(map(ast.dump, each.body))
            for each in (example, *saved)
            if isinstance(each, ast.FunctionDef) and each.name == name
        ]
        return BACKENDS[name] if bodies[0] in bodies[1:] else None
    return None


def _require_no_finding(request: Request) -> None:
    if request.finding is not None:
        advice = "Only a program that was watched has findings. Leave it out."
        raise BadArgument("finding", request.finding, advice)


def _require_same_settings(saved: Settings, given: Settings, request: Request) -> None:
    for name in request.settings if saved.backend is not None else ():
        if getattr(saved, name) != getattr(given, name):
            raise GraphminError(
                f"The run was made with {name}={getattr(saved, name)!r}, and its verdicts hold "
                f"only for that. Leave out {name}, or start a new run from the result's "
                "graph_module and inputs."
            )


def _opened(store: RunStore, check: Check, request: Request, program: Program | None) -> Session:
    state = store.state
    device = program.record.device if program else "cpu"
    device = state.current.case.settings.device if state.checkpoints else device
    oracle = request.oracle(check, request.site.full_name(device) or device, store, bool(program))
    return Session(store, oracle, request.strategies, program.find if program else None, program)
