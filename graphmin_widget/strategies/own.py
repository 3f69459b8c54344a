"""Wraps a user's generator function as a strategy. It gets an fx graph, and yields node names."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import fx

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import cut
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.to_fx import graph_module
from graphmin_widget.checks.failure import writable
from graphmin_widget.errors import GraphminError
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.strategy import Proposal, Strategy, naming

OwnStrategy = Callable[[fx.GraphModule, int], Iterable[Any]]

_PROTOCOL = "a function (gm, granularity) that yields the names of the nodes to remove"
_RESERVED = {"automatic", "classic", "by_hand", *(strategy.name for strategy in STRATEGIES)}
# An endless generator, such as a random one, is stopped after this many repeated proposals.
_MOST_REPEATS_IN_A_ROW = 1000


class StrategyFailed(GraphminError):
    def __init__(self, name: str, what: str) -> None:
        super().__init__(f"Your strategy {name} {writable(what)} No progress was lost.")
        self.name = name


def strategy_of(function: OwnStrategy) -> Strategy:
    try:
        inspect.signature(function).bind(None, 1)
    except (TypeError, ValueError):
        raise TypeError(f"{function!r} is not a strategy. Pass {_PROTOCOL}.") from None
    named = getattr(function, "func", function)  # what a partial wraps
    name = getattr(named, "__name__", type(named).__name__).strip("<>")
    if name.lower() in _RESERVED:
        raise ValueError(f"The name {name} is taken by a built-in strategy. Rename your function.")
    title = name.replace("_", " ").strip().capitalize()
    summary = " ".join((inspect.getdoc(named) or "Your own strategy.").split("\n\n")[0].split())
    pseudocode = f"for nodes in {name}(gm, n):\n    candidate = the graph without those nodes"
    propose = _Proposer(name, function)
    return Strategy(name, title, summary, propose, granular=True, pseudocode=pseudocode)


def strategies_of(functions: Iterable[OwnStrategy] | OwnStrategy) -> tuple[Strategy, ...]:
    """Converts the value of the `strategies` keyword."""
    if isinstance(functions, str) or not isinstance(functions, Iterable):
        functions = [functions]
    strategies = tuple(map(strategy_of, functions))
    names = [strategy.name.lower() for strategy in strategies]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two strategies are called {twice[0]}. Give each function its own name.")
    return strategies


@dataclass(frozen=True)
class _Proposer:
    """Compares equal for the same function, so that each step continues where the last stopped."""

    name: str
    function: OwnStrategy

    def __call__(self, case: Case, granularity: int) -> Iterator[Proposal]:
        graph = case.graph
        gm = graph_module(graph, Restorer(case.values, case.written))
        shown = {node.name for node in gm.graph.nodes}
        seen, repeats = set[frozenset[str]](), 0
        for names, sentence in self._ideas(gm, granularity):
            if unknown := sorted(names - shown):
                raise StrategyFailed(
                    self.name,
                    f"named {unknown[0]!r}, which is not in the current graph. Take the names "
                    "from gm.graph.nodes.",
                )
            repeats = repeats + 1 if names in seen else 0
            if repeats > _MOST_REPEATS_IN_A_ROW:
                return
            seen.add(names)
            if not repeats and (calls := [name for name in graph.calls if name in names]):
                yield Proposal(cut(graph, calls), sentence or f"Remove {naming(graph, calls)}.")

    def _ideas(self, gm: fx.GraphModule, granularity: int) -> Iterator[tuple[frozenset[str], str]]:
        try:
            ideas = self.function(gm, granularity)
            if isinstance(ideas, str) or not isinstance(ideas, Iterable):
                raise StrategyFailed(self.name, f"returned {ideas!r:.80}. Make it {_PROTOCOL}.")
            yield from map(self._read, ideas)
        except StrategyFailed:
            raise
        except Exception as error:
            what = f"raised {type(error).__name__}: {error}. Fix it, or choose another."
            raise StrategyFailed(self.name, what) from error

    def _read(self, idea: Any) -> tuple[frozenset[str], str]:
        match idea:
            case (nodes, str(sentence)) if not (_is_node(nodes) and sentence.isidentifier()):
                pass
            case _:
                nodes, sentence = idea, ""
        chosen = list(nodes) if isinstance(nodes, Iterable) and not _is_node(nodes) else [nodes]
        if not all(map(_is_node, chosen)):
            raise StrategyFailed(
                self.name,
                f"yielded {idea!r:.80}. Yield a list of node names, or that and a sentence.",
            )
        return frozenset(getattr(node, "name", node) for node in chosen), sentence


def _is_node(value: Any) -> bool:
    return isinstance(value, str | fx.Node)
