"""The large parts of a run, which the page fetches by key when it needs them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.source import function_source
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.history.attempts import Attempt, Checkpoint, Trial
from graphmin_widget.system.gc_pause import collector_paused
from graphmin_widget.view import messages
from graphmin_widget.view.program import finding_detail
from graphmin_widget.view.teaching import conclusion, lesson
from graphmin_widget.view.viewed import Viewed

HISTORY_PAGE = 50
_MAX_OUTPUT = 20_000


def detail(run: Viewed, key: str) -> Any:
    """The JSON for a key such as `checkpoint/3`, `attempt/7`, `code/7` or `history/0`.

    `messages.Details` lists the kinds. The answer for a key never changes, so the page caches it.
    """
    kind, _, digits = key.partition("/")
    if kind not in _READERS or not digits.isdecimal():
        raise KeyError(f"Expected <kind>/<number>, where the kind is one of {', '.join(_READERS)}.")
    return messages.to_json(_READERS[kind](run, int(digits)))


def checkpoint_detail(run: Viewed, number: int) -> messages.Checkpoint:
    return _checkpoint(run.checkpoints[number])


def attempt_detail(run: Viewed, index: int) -> messages.Attempt:
    attempt = run.history[index]
    return messages.Attempt(
        **asdict(trial_message(run, attempt)),
        index=attempt.number - 1,
        verdict=attempt.verdict,
        accepted=attempt.accepted,
        conclusion=conclusion(attempt),
        remark=attempt.remark,
        adds_nodes=attempt.adds_nodes,
        was_run=attempt.base.confirmed,
        after=checkpoint_after(run, attempt).number,
        failure=_failure(attempt.failure) if attempt.failure else None,
        seconds=attempt.seconds,
        output=attempt.output[-_MAX_OUTPUT:],
    )


def candidate_code(run: Viewed, index: int) -> list[messages.CodeLine]:
    return _code(run.history[index].candidate().graph)


def history_page(run: Viewed, page: int) -> list[messages.HistoryRow]:
    return history_rows(run.history[page * HISTORY_PAGE :][:HISTORY_PAGE])


def rerun_failure(run: Viewed, number: int) -> messages.Failure:
    failures = (rerun.failure for rerun in run.progress.reruns if rerun.failure)
    return _failure({failure_number(failure): failure for failure in failures}[number])


def node_errors(run: Viewed, number: int) -> list[messages.NodeError]:
    return [messages.NodeError(*each) for each in run.progress.node_errors[number]]


_READERS: dict[str, Callable[[Viewed, int], object]] = {
    "checkpoint": checkpoint_detail,
    "attempt": attempt_detail,
    "code": candidate_code,
    "history": history_page,
    "failure": rerun_failure,
    "finding": lambda run, number: finding_detail(run.progress, number),
    "errors": node_errors,
}


def failure_number(failure: Failure) -> int:
    """Identifies a re-run's failure by its text, because a later re-run takes over its position."""
    return hash(failure.text) % 2**53  # JavaScript rounds larger integers


def checkpoint_after(run: Viewed, attempt: Attempt) -> Checkpoint:
    """The checkpoint that was current just after this attempt got its verdict."""
    if attempt.verdict != "same":
        return attempt.base
    made = (
        point
        for point in run.checkpoints
        if point.parent is attempt.base and point.failure is attempt.failure
    )
    return next(made, attempt.base)


def history_rows(attempts: Sequence[Attempt]) -> list[messages.HistoryRow]:
    return [
        messages.HistoryRow(
            a.verdict, (a if a.verdict == "same" else a.base).node_count, counts=not a.remark
        )
        for a in attempts
    ]


def trial_message(run: Viewed, trial: Trial) -> messages.Trial:
    graph = trial.base.case.graph
    return messages.Trial(
        strategy=trial.strategy,
        lesson=lesson(trial, run.progress.own_strategies),
        granularity=trial.granularity,
        explanation=trial.explanation,
        base=trial.base.number,
        size=size_message(trial),
        removed=_spans(graph, trial.removed),
        new_inputs=_spans(graph, trial.new_inputs),
    )


def size_message(shown: Checkpoint | Trial) -> messages.Size:
    return messages.Size(calls=shown.size.calls, nodes=shown.node_count)


@collector_paused()
def _checkpoint(checkpoint: Checkpoint) -> messages.Checkpoint:
    graph = checkpoint.case.graph
    return messages.Checkpoint(
        number=checkpoint.number,
        parent=checkpoint.parent.number if checkpoint.parent else None,
        label=checkpoint.label,
        confirmed=checkpoint.confirmed,
        has_graph=checkpoint.has_graph,
        can_be_located=checkpoint.can_be_located,
        size=size_message(checkpoint),
        failure=_failure(checkpoint.failure),
        nodes=_nodes(graph),
        code=_code(graph),
    )


def _code(graph: Graph) -> list[messages.CodeLine]:
    source = function_source(graph)
    return [
        messages.CodeLine(text=text, node=source.lines.get(number))
        for number, text in enumerate(source.text.splitlines(), 1)
    ]


def _nodes(graph: Graph, prefix: str = "") -> list[messages.GraphNode]:
    """A subgraph can reuse the outer graph's names, so its nodes get a prefix: `body/add`."""
    outputs = set() if prefix else set(graph.outputs)
    return [_node(node, prefix, node.name in outputs) for node in graph.nodes]


def _node(node: Node, prefix: str, is_output: bool) -> messages.GraphNode:
    name, facts, subgraph = prefix + node.name, node.facts, node.subgraph
    operands = [prefix + operand for operand in node.operands]
    if subgraph:
        operands = [f"{name}/{output}" for output in subgraph.outputs]
    return messages.GraphNode(
        name=name,
        op=node.op,
        operator=node.operator,
        operands=operands,
        spec="" if facts.spec is None else str(facts.spec),
        stride=str(facts.spec.stride) if isinstance(facts.spec, TensorSpec) else "",
        statistics=_statistics(node),
        module=facts.module,
        source=facts.source,
        parameter=facts.parameter,
        output=is_output,
        inner=_nodes(subgraph, f"{name}/") if subgraph else [],
    )


def _statistics(node: Node) -> str:
    """Formats the statistics as text, because a mean can be infinite and JSON has no infinity."""
    if not (statistics := node.facts.statistics):
        return ""
    figures = statistics._asdict()
    counts = {"NaN": figures.pop("nans"), "infinite": figures.pop("infinities")}
    parts = [f"{name} {value:.4g}" for name, value in figures.items() if value is not None]
    return ", ".join([*parts, *(f"{count} {name}" for name, count in counts.items() if count)])


def _failure(failure: Failure) -> messages.Failure:
    return messages.Failure(
        kind=failure.kind,
        title=failure.title,
        text=failure.text,
        suspects=list(failure.suspects),
        difference=_difference(failure.difference) if failure.difference else None,
    )


def _difference(difference: Difference) -> messages.Difference:
    return messages.Difference(
        place=difference.place,
        name=difference.name,
        examples=list(difference.examples),
        picture=[[round(share, 3) for share in row] for row in difference.picture],
        largest_error=f"{difference.largest_error:.3g}" if difference.largest_error else "",
    )


def _spans(graph: Graph, names: Iterable[str]) -> messages.Spans:
    return spans_of(sorted(graph.position[name] for name in names if name in graph))


def spans_of(positions: Iterable[int]) -> messages.Spans:
    """Joins consecutive positions into ranges: 3, 4, 5, 9 becomes (3, 6), (9, 10)."""
    spans: messages.Spans = []
    for position in positions:
        if spans and spans[-1][1] == position:
            spans[-1] = (spans[-1][0], position + 1)
        else:
            spans.append((position, position + 1))
    return spans
