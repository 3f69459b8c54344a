"""Finds a workaround: an option that fixes the smallest graph and the user's model too."""

from dataclasses import replace
from functools import partial

from graphmin_widget.capturing import whole_model
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.rate import Rate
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
    executor, uses_dynamo = oracle.executor, target_of(original.case.settings).uses_dynamo
    is_here = call and executor.site.full_name(call.call.settings.device) == executor.device
    if call and (call.call.in_parts or not (uses_dynamo and is_here)):
        call = None
    subject = "program" if original.case.graph.is_source else "graph"
    for option in [*options[:_MOST_OPTIONS], *backends]:
        if not _fixes_graph(option, original, oracle, rate):
            continue
        fixes_model = call and _fixes_model(option, call, original, oracle)
        if fixes_model is not False:
            seen_on = "the whole model" if fixes_model else f"the original {subject}"
            return Workaround(option.advice, seen_on, option.code)
    return None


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
    # Compiled code draws different random numbers, so a random model's outputs cannot be compared.
    is_random = any(node.facts.random for node in original.case.graph.nodes)
    return report.ending == "finished" and (is_random or not report.last(whole_model.Differs))
