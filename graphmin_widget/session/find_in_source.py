"""Looks for a failure in the Python itself, once no single graph has shown one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from graphmin_widget.capturing import source_capture
from graphmin_widget.capturing.user_call import Subject, UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.case.statements import NotShrinkable
from graphmin_widget.checks import crashes
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.jobs import source_probe
from graphmin_widget.reduce.neutral_values import neutralized
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.session.find_failure import Announce, Found, find_failure
from graphmin_widget.session.not_found import FailedAsAWhole, Stopped
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter

_IN_PYTHON = "No single graph fails, so the Python itself is shrunk."


@dataclass(frozen=True)
class NotInSource:
    why: str = ""  # it could not be looked for; this completes "because"
    calls: int = 0  # that were compared with a run without the compiler


def require_failure(subjects: Sequence[Subject], oracle: Oracle, announce: Announce) -> Found:
    """Looks in the graphs of a model that was handed to us, and then in its Python."""
    user = next((each for each in subjects if isinstance(each, UserCall)), None)
    if oracle.check.is_about_python:
        if not user:
            raise GraphminError(
                f"check={oracle.check.kinds[0]!r} needs a function or a module, and not a graph."
            )
        found = find_in_source(partial(source_capture.from_call, user.call), oracle, announce)
        if isinstance(found, Found):
            return found
        raise not_seen(found, oracle, len(user.call.sequence))
    missing = find_failure(subjects, oracle, announce)
    if isinstance(missing, Found):
        return missing
    is_suspect = any(isinstance(each, Stopped | FailedAsAWhole) for each in missing.tried)
    target = user and target_of(user.call.settings, oracle.check)
    if (
        user
        and target
        and (target.uses_dynamo or isinstance(target, Exporter))
        and (is_suspect or user.call.earlier)
    ):
        found = find_in_source(partial(source_capture.from_call, user.call), oracle, announce)
        if isinstance(found, Found):
            return found
        if is_suspect:
            raise with_reason(missing.error(), found)
    raise missing.error()


def find_in_source(
    make: Callable[[], Case],
    oracle: Oracle,
    announce: Announce,
    caught: Failure | None = None,
    may_raise: bool = True,
    uses_backend: bool = True,
) -> Found | NotInSource:
    """`uses_backend` is False if the backend's results are known to be right."""
    check, executor = oracle.check, oracle.executor
    try:
        case = make()
    except NotShrinkable as error:
        return NotInSource(str(error))
    executor.leave_this_process()
    executor.warm_up(target_of(case.settings))
    if may_raise or check.is_about_python:
        announce("Running the Python with the compiler off, and then on")
        outcome = oracle.ask(oracle.query(case))
        failure = outcome.failure
        if failure and (outcome.broken or failure.during == "eager"):
            return NotInSource(
                f"its copy does not run without the compiler ({_first_line(failure)})"
            )
        if failure and check.wants(failure):
            notes = [] if check.is_about_python else [_IN_PYTHON]
            if caught and not failure.has_same_cause(caught):
                notes.append(
                    f"The error that was caught was {caught.title}. "
                    f"This run shrinks {failure.title}."
                )
            return Found(*neutralized(outcome.case, failure, oracle), tuple(notes))
        if failure or caught or "mismatch" not in check.kinds:
            return NotInSource(
                f"its copy fails in another way ({_first_line(failure)})" if failure else ""
            )
    announce("Comparing each compiled call with the same call uncompiled")
    report = executor.run(partial(source_probe.probe, case, check, uses_backend))
    if not (probed := report.last(source_probe.Probed)):
        return NotInSource(
            f"its copy does not run ({_first_line(report.error or crashes.describe(report))})"
        )
    if not probed.case:
        return NotInSource(calls=probed.calls)
    outcome = oracle.ask(oracle.query(probed.case))
    if outcome.failure and outcome.failure.kind == "mismatch" and check.wants(outcome.failure):
        return Found(*neutralized(outcome.case, outcome.failure, oracle), (_IN_PYTHON,))
    return NotInSource("a value differed once, but not when it was compared by itself")


def with_reason(error: GraphminError, missing: NotInSource) -> GraphminError:
    """Adds to the error's first paragraph why its Python was not shrunk."""
    first, *rest = str(error).split("\n\n")
    why = missing.why or "its copy does not fail"
    return GraphminError(
        "\n\n".join([f"{first}\nThe Python could not be shrunk either, because {why}.", *rest])
    )


def not_seen(missing: NotInSource, oracle: Oracle, calls: int) -> GraphminError:
    what = oracle.check.kinds[0].replace("_", " ")
    if missing.why:
        return GraphminError(f"No {what} could be looked for, because {missing.why}.")
    hint = " It takes several calls: pass calls=[...]." if what == "recompile" and calls < 2 else ""
    return NothingFails(f"Nothing fails: there was no {what}.{hint}")


def _first_line(failure: Failure) -> str:
    return failure.message.partition("\n")[0][:200]
