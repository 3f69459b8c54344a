"""The large parts of a run, as JSON that is fetched by key. They mirror js/src/types.ts."""

from collections.abc import Iterable, Sequence
from typing import Any

from graphmin_widget.case.case import Size
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.source import function_source
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks.failure import Failure
from graphmin_widget.search import Attempt, Checkpoint, Minimizer, Trial

Json = dict[str, Any]

HISTORY_PAGE = 50
_MAX_OUTPUT = 20_000


def detail(minimizer: Minimizer, key: str) -> Any:
    """The answer to `checkpoint/3`, `attempt/7` or `history/0`. It never changes."""
    kind, _, digits = key.partition("/")
    number = int(digits)
    if kind == "checkpoint":
        return _checkpoint(_find_checkpoint(minimizer, number))
    if kind == "attempt":
        return _attempt(minimizer.history[number], number)
    if kind == "history":
        return history_rows(minimizer.history[number * HISTORY_PAGE :][:HISTORY_PAGE])
    raise KeyError(key)


def history_rows(attempts: Sequence[Attempt]) -> list[Json]:
    return [
        {"verdict": a.verdict, "nodes": (a.size if a.accepted else a.base.case.size).nodes}
        for a in attempts
    ]


def trial_json(trial: Trial) -> Json:
    graph = trial.base.case.graph
    return {
        "strategy": trial.strategy,
        "granularity": trial.granularity,
        "explanation": trial.explanation,
        "base": trial.base.number,
        "size": size_json(trial.size),
        "removed": _spans(graph, trial.removed),
        "newInputs": _spans(graph, trial.new_inputs),
    }


def size_json(size: Size) -> Json:
    return {"calls": size.calls, "nodes": size.nodes}


def _find_checkpoint(minimizer: Minimizer, number: int) -> Checkpoint:
    progress = minimizer.progress
    for checkpoint in (progress.checkpoint, *(attempt.base for attempt in minimizer.history)):
        while checkpoint and checkpoint.number > number:
            checkpoint = checkpoint.parent
        if checkpoint and checkpoint.number == number:
            return checkpoint
    raise KeyError(f"checkpoint/{number}")


def _checkpoint(checkpoint: Checkpoint) -> Json:
    graph = checkpoint.case.graph
    source = function_source(graph)
    outputs = set(graph.outputs)
    return {
        "number": checkpoint.number,
        "size": size_json(checkpoint.case.size),
        "failure": _failure(checkpoint.failure),
        "nodes": [_node(node, node.name in outputs) for node in graph.nodes],
        "code": [
            {"text": text, "node": source.lines.get(number)}
            for number, text in enumerate(source.text.splitlines(), 1)
        ],
    }


def _node(node: Node, is_output: bool) -> Json:
    spec = node.facts.spec
    return {
        "name": node.name,
        "op": node.op,
        "operator": node.operator,
        "operands": list(node.operands),
        "spec": "" if spec is None else str(spec),
        "stride": str(spec.stride) if isinstance(spec, TensorSpec) else "",
        "module": node.facts.module,
        "source": node.facts.source,
        "parameter": node.facts.parameter,
        "output": is_output,
    }


def _attempt(attempt: Attempt, index: int) -> Json:
    return trial_json(attempt) | {
        "index": index,
        "verdict": attempt.verdict,
        "accepted": attempt.accepted,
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
