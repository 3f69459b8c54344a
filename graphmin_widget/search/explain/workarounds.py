"""An option that mends the smallest graph counts only once it has mended the user's model too."""

from dataclasses import replace
from functools import partial

from graphmin_widget.checks.check import Check
from graphmin_widget.checks.rate import Rate
from graphmin_widget.search import repeating
from graphmin_widget.search.explain.explanation import Workaround
from graphmin_widget.search.explain.options import Option
from graphmin_widget.search.history import Checkpoint
from graphmin_widget.search.runner import Runner
from graphmin_widget.sources import capture
from graphmin_widget.sources.call import Call

_MOST_OPTIONS = 3  # each compiles the whole model


def first_that_works(
    options: list[Option],
    backends: list[Option],
    original: Checkpoint,
    call: Call | None,
    runner: Runner,
    rate: Rate,
) -> Workaround | None:
    """Another backend gives up the compiler's speed, so it is the last resort."""
    settings = original.case.settings
    is_compiled = settings.backend not in (None, "torchscript")
    if call and not (is_compiled and runner.site.full_name(call.settings.device) == runner.device):
        call = None
    for option in [*options[:_MOST_OPTIONS], *backends]:
        if not _mends_graph(option, original, runner, rate):
            continue
        if not call or _mends_model(option, call, original, runner):
            seen_on = "the whole model" if call else "the original graph"
            return Workaround(option.advice, seen_on)
    return None


def _mends_graph(option: Option, original: Checkpoint, runner: Runner, rate: Rate) -> bool:
    """Any failure counts against it, not only the one that was chased."""
    case, chased = original.case, original.failure
    query = runner.query(replace(case, settings=option.applied_to(case.settings)))
    match = runner.check.match if chased.kind == "warning" else None
    check = replace(runner.check, kinds=(*Check().kinds, chased.kind), match=match)
    found = repeating.insisting(runner, replace(query, check=check), rate).failure
    return not found or (found.kind == "warning" and not found.is_same_as(chased))


def _mends_model(option: Option, call: Call, original: Checkpoint, runner: Runner) -> bool:
    """The model may have other graphs, and Dynamo may capture it differently now."""
    call = replace(call, settings=option.applied_to(call.settings))
    source = capture.PackedCall.of(call, runner.folder) if runner.pool.isolated else call
    job = partial(capture.compare_whole, source)
    report = runner.run_if_possible(job, None, capture.TIME_TO_TRACE)
    # Compilers draw their own random numbers.
    is_random = any(node.facts.random for node in original.case.graph.nodes)
    return report.ending == "finished" and (is_random or not report.last("differs"))
