"""Finds a workaround: an option that fixes the smallest graph and the user's model too."""

import contextlib
from dataclasses import replace
from functools import partial

from graphmin_widget.capturing import whole_model
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.rate import Rate
from graphmin_widget.diagnose import uncompiled_method
from graphmin_widget.diagnose.options import Option
from graphmin_widget.errors import Unconfined
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.history.explanation import Workaround
from graphmin_widget.jobs.step_query import PatchedQuery, with_patch
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.targets import target_of
from graphmin_widget.workers.pool import CannotSend
from graphmin_widget.workers.retries import CannotRun

_MOST_OPTIONS = 3  # each compiles the whole model


def first_that_works(
    options: list[Option],
    backends: list[Option],
    original: Checkpoint,
    call: UserCall | None,
    oracle: Oracle,
    rate: Rate,
) -> Workaround | None:
    """Tries `options` before `backends`, because another backend gives up the compiler's speed."""
    call = _usable(call, original, oracle)
    for option in [*options[:_MOST_OPTIONS], *backends]:
        if not _fixes_graph(option, original, oracle, rate):
            continue
        fixes_model = call and _fixes_model(option, call, original, oracle)
        if fixes_model is not False:
            noun = original.case.graph.noun
            seen_on = "the whole model" if fixes_model else f"the original {noun}"
            return Workaround(option.advice, seen_on, option.code)
    return None


def with_a_method_uncompiled(
    point: Checkpoint, call: UserCall | None, oracle: Oracle
) -> Workaround | None:
    original = point.first_with_this_failure()
    user = _usable(call, original, oracle)
    if not (user and user.packed and oracle.executor.pool.isolated) or _is_random(original):
        return None
    with contextlib.suppress(CannotRun, CannotSend, Unconfined):
        places = uncompiled_method.places_of(point)
        report = user.run(oracle.executor, uncompiled_method.try_it, places, oracle.check)
        is_fixed = report.ending == "finished" and not report.last(whole_model.Differs)
        if is_fixed and (option := report.last(Option)):
            return Workaround(option.advice, "the whole model", option.code)
    return None


def _usable(call: UserCall | None, original: Checkpoint, oracle: Oracle) -> UserCall | None:
    executor, uses_dynamo = oracle.executor, target_of(original.case.settings).uses_dynamo
    is_here = call and executor.site.full_name(call.call.settings.device) == executor.device
    return call if call and is_here and uses_dynamo and not call.call.in_parts else None


def _is_random(original: Checkpoint) -> bool:
    """Compiled code draws other random numbers, so its outputs cannot be compared."""
    return any(node.facts.random for node in original.case.graph.nodes)


def _fixes_graph(option: Option, original: Checkpoint, oracle: Oracle, rate: Rate) -> bool:
    """True only if the option leaves no failure at all, whether the original or a new one."""
    case, chased = original.case, original.failure
    query = oracle.query(replace(case, settings=option.applied_to(case.settings)))
    match = oracle.check.match if chased.kind == "warning" else None
    check = replace(oracle.check, kinds=(*Check().kinds, chased.kind), match=match)
    query = PatchedQuery(**vars(replace(query, check=check)), patch=option.patch)
    found = flakiness.insisting(oracle, query, rate).failure
    return not found or (found.kind == "warning" and not found.is_same_as(chased))


def _fixes_model(
    option: Option, call: UserCall, original: Checkpoint, oracle: Oracle
) -> bool | None:
    """Tries the option on the whole model, which may have other graphs or be captured differently.

    Returns None if the model cannot be sent to a worker, to avoid compiling in the user's process.
    """
    user = call.with_settings(option.applied_to(call.call.settings))
    if oracle.executor.pool.isolated and not user.packed:
        return None
    try:
        job = partial(with_patch, option.patch, whole_model.compare)
        report = user.run(oracle.executor, job, oracle.check)
    except CannotRun:
        return False
    except (CannotSend, Unconfined):
        return None
    return report.ending == "finished" and (
        _is_random(original) or not report.last(whole_model.Differs)
    )
