"""Finds the calls whose values Inductor got right, from the tensors that its kernels wrote.

A kernel lays a value out as it likes, so values are recognised by their statistics. That can be
mistaken, so the answer is only a hint for the search.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import torch

from graphmin_widget._torch import kernel_results
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Statistics
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.checks import evidence, tolerances

# Errors partly cancel in statistics, so these must agree more closely than elements.
_SHARE_OF_THE_TOLERANCE = 0.25


@dataclass(frozen=True)
class RightValues:
    calls: frozenset[str]


def in_kernels(case: Case, run: Callable[[], object]) -> RightValues:
    """`run` calls the compiled function once more."""
    by_size: dict[int, set[Statistics]] = defaultdict(set)

    def see(tensor: torch.Tensor) -> None:
        if found := evidence.statistics(tensor):
            by_size[tensor.numel()].add(found)

    # With frozen weights, new inputs would cost another compile.
    with kernel_results.observed(see), torch.compiler.set_stance("eager_on_recompile"):
        run()
    limits = tolerances.by_node(case)
    right = (
        node.name
        for node in map(case.graph.__getitem__, case.graph.calls)
        if isinstance(spec := node.facts.spec, TensorSpec) and (want := node.facts.statistics)
        if any(_agree(got, want, limits[node.name].least) for got in by_size[spec.numel])
    )
    return RightValues(frozenset(right))


def _agree(got: Statistics, want: Statistics, tolerance: float) -> bool:
    limit = _SHARE_OF_THE_TOLERANCE * tolerance * max(abs(want.min or 0), abs(want.max or 0))
    pairs = zip(got[:4], want[:4], strict=True)
    return got[4:] == want[4:] and all(abs((a or 0) - (b or 0)) <= limit for a, b in pairs)
