"""Says what was and was not checked, when there is nothing to shrink.

This is the only place that may say "Nothing fails", and it says only what was observed.
"""

import shlex
from collections.abc import Iterator, Sequence

from graphmin_widget.capturing.whole_model import Agrees, Differs
from graphmin_widget.checks.check import Check
from graphmin_widget.errors import GraphminError, Inconclusive, NothingFails
from graphmin_widget.finding import checklist
from graphmin_widget.finding.inquiry import Inquiry, observed
from graphmin_widget.finding.leads import Question, ended_badly
from graphmin_widget.finding.tried import (
    FailedOtherwise,
    NotReproduced,
    Passed,
    PythonAgrees,
    PythonUnchecked,
    Stopped,
    WorkerLacks,
)
from graphmin_widget.history.watched import ABOUT_SPEED, Watched, counted, listing
from graphmin_widget.record.events import Ended, Exited, Launched
from graphmin_widget.record.record import Record
from graphmin_widget.targets.running import NotCompared

_OVERWRITTEN = "output of CUDAGraphs that has been overwritten"
_ABOUT_CUDA_GRAPHS = (
    "The program read a result of a compiled call after a later call had overwritten it. CUDA "
    'graphs (mode="reduce-overhead") reuse their memory, so no graph is at fault. Clone the '
    "results that you keep, or call torch.compiler.cudagraph_mark_step_begin() before each step."
)
_STOPPED = {
    "budget": "the time budget ended",
    "interrupted": "Ctrl-C ended",
    "terminated": "SIGTERM ended",
}


def of_model(inquiries: Sequence[Inquiry]) -> GraphminError:
    """For a model or a graph that was handed to us."""
    check, settings = inquiries[0].lead.check, inquiries[0].settings
    if check.is_about_python:
        call = inquiries[0].lead.call
        return _of_python(inquiries, check, len(call.call.sequence) if call else 2)
    if trouble := _trouble(inquiries):
        return trouble
    for skipped in observed(inquiries, NotCompared):
        return Inconclusive(
            "Inconclusive: the compiled graph runs, but its results could not be checked, because "
            f"eager mode ran out of memory. Pass smaller inputs.\n\n{skipped.reason}"
        )
    if not any([observed(inquiries, Passed), observed(inquiries, FailedOtherwise)]):
        return NothingFails(
            "Nothing fails: the call ran, but Dynamo captured no graph, so nothing was "
            "compiled. See what it skips with TORCH_LOGS=graph_breaks, and unset "
            "TORCHDYNAMO_DISABLE."
        )
    if other := _not_as_asked(inquiries, check):
        return other
    is_exported = inquiries[0].target.exports
    ideas = [
        ("backward=True, if it fails in training", not (settings.backward or is_exported)),
        ("dynamic=True, if it fails when a shape changes", not (settings.dynamic or is_exported)),
        ("the same dynamic_shapes as the failing export", is_exported),
        ("the same backend, mode, options, device and autocast as the failing call", True),
        ('check="nan", if the result holds NaN or infinity', "nan" not in check.kinds),
        (
            "gw.checks.mismatch(rtol=..., atol=...), for a small difference",
            (check.rtol, check.atol) == (None, None),
        ),
        ("`with gw.capture() as caught:` around the failing code, then gw.debug(caught)", True),
    ]
    backend = getattr(settings.backend, "__name__", settings.backend)
    first = f"Nothing fails with backend={backend!r} (looked for: {', '.join(check.kinds)})."
    sizes = "".join(f" It was also tried with {each}." for each in checklist.sizes_tried(inquiries))
    return NothingFails(_listed(f"{first}{sizes} Try:", [idea for idea, fits in ideas if fits]))


def of_program(record: Record, question: Question, inquiries: Sequence[Inquiry]) -> GraphminError:
    watched = record.watched()
    head = _head(record, watched, question, inquiries)
    parts = [
        str(head),
        _listed("Checked:", list(checklist.what_was_checked(record, watched, inquiries))),
    ]
    python = [
        f"how Dynamo handles the Python, because {each.why}"
        for each in observed(inquiries, PythonUnchecked)
    ]
    if (
        not any([python, observed(inquiries, PythonAgrees), observed(inquiries, Agrees)])
        and watched.graphs
    ):
        python = ["how Dynamo handles the Python around the graphs"]
    others = "code that ran uncompiled" + ("" if record.last(Launched) else ", and subprocesses")
    parts.append(
        _listed("Not checked:", [*watched.unchecked, *python[:1], others]) if watched.calls else ""
    )
    parts.append(
        _listed("You could try:", list(checklist.hints(record, watched, question.check)))
        if type(head) is NothingFails
        else ""
    )
    if record.last(Launched):
        how = shlex.join(["graphmin", "resume", str(record.folder.parent), "--finding", "1"])
    else:
        how = "graphmin_widget.debug(caught.findings[0])"
    parts.append(listing(watched.findings, f"To shrink the first: {how}"))
    # A command has printed its own.
    if (
        not record.last(Launched)
        and (ended := record.last(Ended))
        and ended.error
        and ended.error.text not in str(head)
    ):
        parts.append(f"The program ended with this error:\n\n{ended.error.text}")
    return type(head)("\n\n".join(filter(None, parts)))


def _head(
    record: Record, watched: Watched, question: Question, inquiries: Sequence[Inquiry]
) -> GraphminError:
    """The first paragraph, as the kind of error that the whole verdict is."""
    check, ending = question.check, _ending(record)
    for unsupported in filter(None, (each.coverage.unsupported for each in record.everyone)):
        return GraphminError(
            f"This {unsupported}. Use torch 2.11 to 2.14, or upgrade graphmin-widget."
        )
    if any(e.error and _OVERWRITTEN in e.error.text for p in record.everyone for e in p.all(Ended)):
        return GraphminError(_ABOUT_CUDA_GRAPHS)
    if not watched.calls and not record.unwatched:
        if ending:
            return GraphminError(
                f"The program {ending} before it called anything compiled. Fix that first."
            )
        return NothingFails(
            "Nothing fails: the program finished without compiling or exporting anything. Give it "
            "the arguments that make it fail."
        )
    if trouble := _trouble(
        [each for each in inquiries if not each.lead.has_right_graphs or each.all(Differs)]
    ):
        return trouble
    if unexplained := next((each for each in inquiries if each.lead.finding), None):
        return _not_reproduced(unexplained, record, inquiries)
    if check.is_about_python and not ending:
        return _of_python(inquiries, check, watched.calls)
    for other in (each for each in watched.findings if each.kind not in ABOUT_SPEED):
        return NothingFails(
            "The failure that was asked for was not found, but there is another, in "
            f'{other.moment}: {other.title}. Pass check="auto" to shrink it.'
        )
    if not_as_asked := _not_as_asked(inquiries, check):
        return not_as_asked
    compiled = watched.calls - watched.uncompiled_calls - watched.exports
    exports = [each for each in inquiries if each.lead.call and each.target.exports]
    compared = compiled - watched.unchecked_calls + sum(bool(each.all(Agrees)) for each in exports)
    if not question.was_watched_for and observed(inquiries, Passed):
        return NothingFails(
            f"Nothing fails in the last call of {counted(len(inquiries), 'function')}, as you "
            f"asked for it."
        )
    if doubts := list(_doubts(record, watched, inquiries, compared)):
        whole = compiled + watched.exports
        share = "none" if not compared else "each" if compared == whole else f"{compared:,}"
        much = (
            f"{share} of the {counted(whole, 'call')} "
            f"{'was' if share in ('none', 'each', '1') else 'were'} compared"
        )
        return Inconclusive(
            f"Inconclusive: {much}{', and none is wrong' if compared else ''}, but {doubts[0]}."
        )
    for arrival in filter(None, (each.coverage.nan_arrival for each in record.everyone)):
        return NothingFails(
            "There is a NaN or an infinity, but no compiled graph made it: it came from code "
            f"that is not compiled, or from the data. {arrival}"
        )
    things = [counted(compiled, "compiled call")] * bool(compiled or not exports)
    things += [counted(watched.exports, "export")] * bool(exports)
    uncompiled = (
        f" {counted(watched.uncompiled_calls, 'call')} ran uncompiled."
        if watched.uncompiled_calls
        else ""
    )
    is_in_doubt = watched.graphs and {"exception", "mismatch"} & {*check.kinds}
    has_agreed = observed(inquiries, PythonAgrees) or any(
        i.all(Agrees) for i in inquiries if i not in exports
    )
    words = "No compiled graph is wrong" if is_in_doubt and not has_agreed else "Nothing fails"
    return NothingFails(f"{words} in {' and '.join(things)}.{uncompiled}")


def _doubts(
    record: Record, watched: Watched, inquiries: Sequence[Inquiry], compared: int
) -> Iterator[str]:
    if ending := _ending(record):
        yield f"the program {ending}"
    if watched.unchecked:
        yield f"we did not check {watched.unchecked[0]}"
    for unchecked in (each for each in observed(inquiries, PythonUnchecked) if each.was_begun):
        yield f"the Python could not be checked, because {unchecked.why}"
    if compared < watched.calls - watched.uncompiled_calls:
        yield (
            "an export could not be compared with its model, perhaps because its results are random"
        )
    for problem in filter(None, (getattr(each, "problem", "") for each in record.everyone)):
        yield problem[0].lower() + problem[1:-1]


def _ending(record: Record) -> str:
    """Completes "The program", unless it ended well."""
    exited, ended = record.last(Exited), record.last(Ended)
    if exited and exited.remark:
        return exited.remark
    if (exited and exited.stopped_by) or (ended and ended.was_stopped):
        by = _STOPPED.get(exited.stopped_by) if exited else None
        return f"had not finished when {by} it" if by else "was stopped before its end"
    if not record.has_ended:
        return "was killed, or is still running"
    errors = [e.error for each in record.everyone for e in each.all(Ended) if e.error]
    if errors and ended_badly(record):
        return f"raised {errors[0].text.partition(':')[0].partition(chr(10))[0]}"
    return f"ended with status {exited.status}" if exited and exited.status else ""


def _trouble(inquiries: Sequence[Inquiry]) -> GraphminError | None:
    """Something failed when we called the user's model, but it gave no case to shrink."""
    calls = [each for each in inquiries if each.lead.call]
    text = next((text for each in calls or inquiries for text in _troubles(each)), "")
    if not text or (any(each.lead.finding for each in inquiries) and not calls):
        return None
    first, *rest = text.split("\n\n")
    rest += _about_the_python(inquiries, "its copy does not fail")
    return GraphminError("\n\n".join([first, *rest]))


def _troubles(inquiry: Inquiry) -> Iterator[str]:
    expected, stops, wholes = inquiry.lead.expected, inquiry.all(Stopped), inquiry.all(Differs)
    for unfaithful in inquiry.all(NotReproduced):
        yield (
            "graphmin could not reproduce your program, so it was not tested. This is a limit "
            "of graphmin, and says nothing about PyTorch or your code. Pass a part of the "
            f"model without the call below, or the model as an fx graph.\n\n{unfaithful.reason}"
        )
    for stopped in (
        each for each in stops if not expected or each.failure.has_same_cause(expected)
    ):
        in_dynamo = "torch/_dynamo" in stopped.failure.text.replace("\\", "/")
        where = f"\nIt happened at {stopped.line}" if stopped.line else ""
        yield (
            f"{'Dynamo' if in_dynamo else 'The model'} failed before there was a graph that shows "
            f"the failure, so there is nothing to shrink.{where}\nChange that code, or pass the "
            f"part of the model that comes before or after it.\n\n{stopped.failure.message}"
        )
    if expected and not inquiry.all(WorkerLacks):
        others = [*(each.failure.message for each in stops), *(each.message for each in wholes)]
        instead = f"\n\nRun by itself, the call ends like this:\n\n{others[0]}" if others else ""
        yield (
            "No graph shows the error that was caught, so there is nothing to shrink. It may "
            "depend on the Python around the graphs, or on state that has changed since. This is "
            f"the error:\n\n{expected.text}{instead}"
        )
    for whole in wholes:
        yield (
            "The model fails as a whole, but none of its graphs fails alone. The cause is in how "
            "the Python around them is traced. Pass a smaller part of the model, or look for side "
            f"effects and graph breaks with TORCH_LOGS=graph_breaks.\n\n{whole.message}"
        )
    for lack in inquiry.all(WorkerLacks):
        yield (
            f"This failure can be looked for only in a worker, but {lack.reason}. Define what "
            "is missing in a function, and pass that as setup=."
        )


def _not_reproduced(
    inquiry: Inquiry, record: Record, inquiries: Sequence[Inquiry]
) -> GraphminError:
    finding, lead, launched = inquiry.lead.finding, inquiry.lead, record.last(Launched)
    assert finding
    why = (
        "its graph does not do so when it is run alone. The cause may be state outside the graph, "
        "or a rare event such as a race"
    )
    if ours := [t for t in inquiry.tried if isinstance(t, NotReproduced | WorkerLacks)]:
        why = (
            f"our copy of its graph cannot run ({ours[0].reason.splitlines()[0][:200]}). That is a "
            f"limit of graphmin"
        )
    elif lead.check.is_fatal and launched:
        again = shlex.join(
            ["graphmin", "run", "--call", str(finding.moment.call), "--", *launched.words]
        )
        why = (
            "what was saved before it does not do the same. Raise timeout= if it was only slow. "
            "If it needs values that were too large to save, this runs the program again to get "
            f"them:\n  {again}\n"
        )
    elif not lead.cases:
        why = "it cannot be shown by one graph in one process"
    python = _about_the_python(inquiries, "its copy does not do so")
    seen = (
        f"In {finding.moment}, this was found: {finding.title}. There is nothing to shrink, "
        f"because {why}"
    )
    seen = seen.rstrip() if seen.endswith("\n") else f"{seen}."
    text = "\n".join([seen, *python, "", finding.reason]).strip()
    # Here our own eager run is the only witness, and it may have been wrong.
    is_unsure = finding.kind == "missing_error" or lead.is_random
    return Inconclusive(f"Inconclusive. {text}") if is_unsure else GraphminError(text)


def _about_the_python(inquiries: Sequence[Inquiry], if_it_agrees: str) -> list[str]:
    """One sentence, or none if the Python was not tried."""
    reasons = [each.why for each in observed(inquiries, PythonUnchecked)]
    reasons += [if_it_agrees] * bool(observed(inquiries, PythonAgrees))
    return [f"The Python could not be shrunk either, because {why}." for why in reasons[:1]]


def _of_python(inquiries: Sequence[Inquiry], check: Check, calls: int) -> GraphminError:
    what = check.kinds[0].replace("_", " ")
    for unchecked in observed(inquiries, PythonUnchecked):
        return Inconclusive(
            f"Inconclusive: no {what} could be looked for, because {unchecked.why}."
        )
    hint = " It takes several calls: pass calls=[...]." if what == "recompile" and calls < 2 else ""
    return NothingFails(f"Nothing fails: there was no {what}.{hint}")


def _not_as_asked(inquiries: Sequence[Inquiry], check: Check) -> NothingFails | None:
    if check.predicate:
        return NothingFails(
            "Nothing fails: your check returned False for the whole graph. "
            "It must return True for a graph that shows the failure."
        )
    for other in observed(inquiries, FailedOtherwise):
        return NothingFails(
            "Nothing fails in the way that was asked for, but there is another failure: "
            f'{other.failure.title}. Pass check="{other.failure.kind}", with no `match`, '
            f"to chase it."
        )
    return None


def _listed(heading: str, lines: list[str]) -> str:
    return heading + "".join(f"\n  - {line}" for line in lines) if lines else ""
