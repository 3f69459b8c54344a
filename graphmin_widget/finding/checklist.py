"""The lists under a verdict: what was checked, and what the user could try next."""

from collections.abc import Iterator, Sequence

from graphmin_widget.capturing.whole_model import Agrees
from graphmin_widget.checks.check import Check
from graphmin_widget.finding.inquiry import Inquiry, observed
from graphmin_widget.finding.tried import (
    Passed,
    PythonAgrees,
)
from graphmin_widget.history.watched import Watched, counted
from graphmin_widget.record.record import Record


def what_was_checked(
    record: Record, watched: Watched, inquiries: Sequence[Inquiry]
) -> Iterator[str]:
    if watched.graphs:
        runs = (
            f"{counted(watched.forward_runs, 'forward run')} and "
            f"{counted(watched.backward_runs, 'backward run')}"
        )
        spread = f" of {watched.processes} processes" if watched.processes > 1 else ""
        yield (
            f"{counted(watched.graphs, 'graph')} ran in {counted(watched.calls, 'call')}{spread}. "
            f"{runs} were "
            "compared with eager mode on the same inputs, and searched for NaN and infinity."
        )
    if any(each.coverage.has_overflowed for each in record.everyone):
        yield "Some float16 gradients overflowed. A GradScaler expects that, so it was not counted."
    if watched.rounding:
        yield f"Some differ only by rounding. At worst, {watched.rounding}."
    calls = [each for each in inquiries if each.lead.call]
    if exports := sum(each.target.exports and bool(each.all(Agrees)) for each in calls):
        which = (
            "Each export was" if exports == watched.exports else f"{exports} of the exports were"
        )
        yield f"{which} made again, run, and compared with the model."
    yield from (f"An export was also tried with {sizes}." for sizes in sizes_tried(inquiries))
    if again := sum(not each.target.exports and bool(each.all(Passed)) for each in calls):
        yield f"The last call of {counted(again, 'function')} was compiled and run again by itself."
    if wholes := sum(not each.target.exports and bool(each.all(Agrees)) for each in calls):
        yield (
            f"The last call of {counted(wholes, 'function')} was also compared with "
            f"eager as a whole."
        )
    if compared := sum(each.calls for each in observed(inquiries, PythonAgrees)):
        yield (
            f"The results and side effects of {counted(compared, 'call')} were compared with an "
            f"uncompiled run."
        )
    if any(each.coverage.has_recompiled for each in record.everyone):
        yield "Code that was compiled before the block was compiled again to watch it."


def hints(record: Record, watched: Watched, check: Check) -> Iterator[str]:
    parts = [each.coverage for each in record.everyone]
    if check.predicate or any(each.nan_arrival for each in parts):
        return
    for entry in record.entries(doubtful=True):
        finding = entry.finding
        if finding.kind == "nan" and not finding.moment.in_backward and "nan" not in check.kinds:
            yield (
                f'{finding.title}, in {finding.moment}, perhaps on purpose. Pass check="nan" to '
                f"shrink that."
            )
    if any(each.tracked_gradients for each in parts) and not watched.backward_runs:
        yield "No backward pass ran. Pass backward=True to check gradients too."
    if watched.rounding and check.rtol is None and check.atol is None:
        yield "To shrink a difference that small, use checks.mismatch(rtol=..., atol=...)."


def sizes_tried(inquiries: Sequence[Inquiry]) -> list[str]:
    return ["; ".join(each.sizes) for each in observed(inquiries, Agrees) if each.sizes]
