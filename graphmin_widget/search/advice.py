"""What to tell the user when a search cannot start as they asked."""

from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError, NothingFails


def nothing_fails(
    settings: Settings, check: Check, seen: list[Failure], has_graph: bool
) -> NothingFails:
    if not has_graph:
        return NothingFails(
            "Nothing fails: the call ran, but Dynamo captured no graph, so nothing was compiled. "
            "See what it skips with TORCH_LOGS=graph_breaks, and unset TORCHDYNAMO_DISABLE."
        )
    if check.predicate:
        return NothingFails(
            "Nothing fails: your check returned False for the whole graph. "
            "It must return True for a graph that shows the failure."
        )
    if seen:
        return NothingFails(
            f"Nothing fails in the way that was asked for, but there is another failure: "
            f'{seen[0].title}. Pass check="{seen[0].kind}", with no `match`, to chase it.'
        )
    ideas = [
        ("backward=True, if it fails in training", not settings.backward),
        ("dynamic=True, if it fails when a shape changes", not settings.dynamic),
        ("the same backend, mode, options, device and autocast as the failing call", True),
        ('check="nan", check="warning", or gw.checks.mismatch(rtol=..., atol=...)', True),
        ("`with gw.capture() as caught:` around the failing code, then gw.debug(caught)", True),
    ]
    backend = getattr(settings.backend, "__name__", settings.backend)
    listed = "".join(f"\n  - {idea}" for idea, applies in ideas if applies)
    return NothingFails(
        f"Nothing fails with backend={backend!r} (looked for: {', '.join(check.kinds)}). "
        f"Try:{listed}"
    )


def no_graph(failure: Failure, line: str) -> GraphminError:
    in_dynamo = "torch/_dynamo" in failure.text.replace("\\", "/")
    who = "Dynamo failed" if in_dynamo else "The model failed"
    where = f"\nIt happened at {line}" if line else ""
    return GraphminError(
        f"{who} before there was a graph that shows the failure, so there is nothing to shrink."
        f"{where}\nChange that code, or pass the part of the model that comes before or after it."
        f"\n\n{_message(failure)}"
    )


def fails_only_whole(failure: Failure | None, difference: str | None) -> GraphminError:
    what = _message(failure) if failure else f'mismatch, even with backend="eager": {difference}'
    return GraphminError(
        "The compiled model fails as a whole, but none of its graphs fails alone. The cause is in "
        "how Dynamo handles the Python around them. Pass a smaller part of the model, or look for "
        f"side effects and graph breaks with TORCH_LOGS=graph_breaks.\n\n{what}"
    )


def cannot_rebuild(failure: Failure) -> GraphminError:
    return GraphminError(
        "A captured graph could not be run apart from the model, so it was not tested. Pass a part "
        f"of the model without the call below, or the model as an fx graph.\n\n{_message(failure)}"
    )


def cannot_run(failure: Failure, check: Check) -> GraphminError:
    if check.predicate:
        return GraphminError(
            "Your check raised an exception on the whole graph. It must return True for a graph "
            f"that fails, so catch the exception that you are looking for.\n\n{failure.text}"
        )
    return GraphminError(
        "The graph cannot be set up. Check the backend's name and options, and import what defines "
        f"its operators.\n\n{_message(failure)}"
    )


def needs_a_worker(obstacle: str) -> GraphminError:
    return GraphminError(
        f"Crashes and hangs can be chased only in a worker, but {obstacle}. Define what is missing "
        "in a function, and pass that as setup=."
    )


def in_process(obstacle: str) -> str:
    reason = (
        obstacle or "the failure shows here but not in a fresh worker, which lacks your patches"
    )
    return (
        f"Running in this process, with no protection from crashes, because {reason}. "
        "To use workers, make those changes in a function and pass it as setup=."
    )


def _message(failure: Failure) -> str:
    return failure.text.partition("\n\nTraceback (most recent call last)")[0]
