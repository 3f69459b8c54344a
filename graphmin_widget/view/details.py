"""The large parts of a run, as JSON that is fetched by key. They mirror js/src/types.ts."""

from collections.abc import Iterable, Sequence
from typing import Any

from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.source import function_source
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.history.attempts import Attempt, Checkpoint, Trial
from graphmin_widget.system.gc_pause import collector_paused
from graphmin_widget.view.teaching import lesson
from graphmin_widget.view.viewed import Viewed

Json = dict[str, Any]

HISTORY_PAGE = 50
_MAX_OUTPUT = 20_000


def detail(run: Viewed, key: str) -> Any:
    """The answer to `checkpoint/3`, `attempt/7`, `code/7`, `history/0` or `failure/52`.

    It never changes.
    """
    kind, _, digits = key.partition("/")
    number = int(digits)
    if kind == "checkpoint":
        return _checkpoint(run.checkpoints[number])
    if kind == "attempt":
        attempt = run.history[number]
        return _attempt(run, attempt)
    if kind == "code":
        return _code(run.history[number].candidate().graph)
    if kind == "history":
        return history_rows(run.history[number * HISTORY_PAGE :][:HISTORY_PAGE])
    if kind == "failure":
        failures = (rerun.failure for rerun in run.progress.reruns if rerun.failure)
        return _failure({failure_number(failure): failure for failure in failures}[number])
    raise KeyError(key)


def failure_number(failure: Failure) -> int:
    """A re-run replaces the one before it, so its failure goes by its text, not by its place."""
    return hash(failure.text) % 2**53  # what JavaScript holds exactly


def checkpoint_after(run: Viewed, attempt: Attempt) -> Checkpoint:
    """Where the search stood once it had judged the attempt."""
    if attempt.verdict != "same":
        return attempt.base
    made = (
        point
        for point in run.checkpoints
        if point.parent is attempt.base and point.failure is attempt.failure
    )
    return next(made, attempt.base)


def history_rows(attempts: Sequence[Attempt]) -> list[Json]:
    return [
        {"verdict": a.verdict, "nodes": (a if a.verdict == "same" else a.base).node_count}
        for a in attempts
    ]


def trial_json(run: Viewed, trial: Trial) -> Json:
    graph = trial.base.case.graph
    return {
        "strategy": trial.strategy,
        "lesson": lesson(trial, run.progress.own_strategies),
        "granularity": trial.granularity,
        "explanation": trial.explanation,
        "base": trial.base.number,
        "size": size_json(trial),
        "removed": _spans(graph, trial.removed),
        "newInputs": _spans(graph, trial.new_inputs),
    }


def size_json(shown: Checkpoint | Trial) -> Json:
    return {"calls": shown.size.calls, "nodes": shown.node_count}


@collector_paused()
def _checkpoint(checkpoint: Checkpoint) -> Json:
    graph = checkpoint.case.graph
    return {
        "number": checkpoint.number,
        "parent": checkpoint.parent and checkpoint.parent.number,
        "label": checkpoint.label,
        "confirmed": checkpoint.confirmed,
        "hasGraph": checkpoint.has_graph,
        "size": size_json(checkpoint),
        "failure": _failure(checkpoint.failure),
        "nodes": _nodes(graph),
        "code": _code(graph),
    }


def _code(graph: Graph) -> list[Json]:
    source = function_source(graph)
    return [
        {"text": text, "node": source.lines.get(number)}
        for number, text in enumerate(source.text.splitlines(), 1)
    ]


def _nodes(graph: Graph, prefix: str = "") -> list[Json]:
    """A subgraph's names are its own, so they get its name as a prefix: `body/add`."""
    outputs = set() if prefix else set(graph.outputs)
    return [_node(node, prefix, node.name in outputs) for node in graph.nodes]


def _node(node: Node, prefix: str, is_output: bool) -> Json:
    name, facts, subgraph = prefix + node.name, node.facts, node.subgraph
    operands = [prefix + operand for operand in node.operands]
    if subgraph:
        operands = [f"{name}/{output}" for output in subgraph.outputs]
    return {
        "name": name,
        "op": node.op,
        "operator": node.operator,
        "operands": operands,
        "spec": "" if facts.spec is None else str(facts.spec),
        "stride": str(facts.spec.stride) if isinstance(facts.spec, TensorSpec) else "",
        "statistics": _statistics(node),
        "module": facts.module,
        "source": facts.source,
        "parameter": facts.parameter,
        "output": is_output,
        "inner": _nodes(subgraph, f"{name}/") if subgraph else [],
    }


def _statistics(node: Node) -> str:
    """As text, since JSON has no infinity for a mean to overflow to."""
    if not (statistics := node.facts.statistics):
        return ""
    figures = statistics._asdict()
    counts = {"NaN": figures.pop("nans"), "infinite": figures.pop("infinities")}
    parts = [f"{name} {value:.4g}" for name, value in figures.items() if value is not None]
    return ", ".join([*parts, *(f"{count} {name}" for name, count in counts.items() if count)])


def _attempt(run: Viewed, attempt: Attempt) -> Json:
    return trial_json(run, attempt) | {
        "index": attempt.number - 1,
        "verdict": attempt.verdict,
        "accepted": attempt.accepted,
        "after": checkpoint_after(run, attempt).number,
        "failure": _failure(attempt.failure) if attempt.failure else None,
        "seconds": attempt.seconds,
        "output": attempt.output[-_MAX_OUTPUT:],
    }


def _failure(failure: Failure) -> Json:
    return {
        "kind": failure.kind,
        "title": failure.title,
        "text": failure.text,
        "suspects": list(failure.suspects),
        "difference": _difference(failure.difference) if failure.difference else None,
    }


def _difference(difference: Difference) -> Json:
    return {
        "place": difference.place,
        "name": difference.name,
        "examples": difference.examples,
        "picture": [[round(share, 3) for share in row] for row in difference.picture],
    }


def _spans(graph: Graph, names: Iterable[str]) -> list[list[int]]:
    """Ranges of positions: a cut of a thousand nodes is two numbers."""
    spans: list[list[int]] = []
    for position in sorted(graph.position[name] for name in names if name in graph):
        if spans and spans[-1][1] == position:
            spans[-1][1] += 1
        else:
            spans.append([position, position + 1])
    return spans
