"""Proposes small changes to a failing case. `experiments.py` runs them."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import TensorValue
from graphmin_widget.checks.failure import Kind
from graphmin_widget.history.explanation import Topic
from graphmin_widget.strategies import bypass_nodes, delta_debugging, freeze_sizes
from graphmin_widget.strategies.inputs import contents, holding, tensor_inputs, with_values
from graphmin_widget.strategies.shrink_shapes import resized
from graphmin_widget.system.blobs import Blob

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_INTEGERS = (torch.int64, torch.int32)
# Nearly any wrong result goes away with these, so they would only mislead.
_DEGENERATE = re.compile(r"all zeros|all ones|\d+ as 1")
_MOST_OF_A_KIND = 3
_MOST_NEIGHBOURS = 6
_LARGER, _MOST_ELEMENTS = 16, 1 << 20


@dataclass(frozen=True)
class Variation:
    topic: Topic | None  # None for a change to the graph itself
    change: str
    edit: Edit


def of_inputs(case: Case, kind: Kind) -> Iterator[Variation]:
    every = itertools.chain(_dtypes(case), _sizes(case), _values(case))
    is_about_values = kind in ("mismatch", "nan")
    return (v for v in every if not (is_about_values and _DEGENERATE.fullmatch(v.change)))


def of_graph(case: Case) -> Iterator[Variation]:
    """Yields graphs that have one call fewer."""
    proposals = (s.propose(case, 1) for s in (bypass_nodes, delta_debugging))
    for proposal in itertools.islice(itertools.chain(*proposals), _MOST_NEIGHBOURS):
        if isinstance(proposal.edit, Edit):
            yield Variation(None, proposal.explanation, proposal.edit)


def _dtypes(case: Case) -> Iterator[Variation]:
    inputs, calls = tensor_inputs(case), [case.graph[name] for name in case.graph.calls]
    used = [value.spec.dtype for value in inputs.values()]
    used += leaves([(node.args, node.kwargs) for node in calls], torch.dtype)
    plain = (dtype for dtype in dict.fromkeys(used) if dtype != torch.bool and not dtype.is_complex)
    for old in itertools.islice(plain, _MOST_OF_A_KIND):
        for new in _FLOATS if old.is_floating_point else _INTEGERS:
            if new != old:
                change = f"{old} as {new}".replace("torch.", "")
                yield Variation("dtypes", change, _retyped(case, old, new))


def _retyped(case: Case, old: torch.dtype, new: torch.dtype) -> Edit:
    values = {
        name: _holding(value, name, contents(value).to(new))
        for name, value in tensor_inputs(case).items()
        if value.spec.dtype == old
    }
    edit, rewrite = with_values(case, values), {}
    for node in map(case.graph.__getitem__, case.graph.calls):
        args, kwargs = map_leaves(
            lambda leaf: new if leaf is old else leaf, (node.args, node.kwargs)
        )
        rewrite[node.name] = (replace(node, args=args, kwargs=kwargs),)
    return replace(edit, rewrite={**edit.rewrite, **rewrite})


def _sizes(case: Case) -> Iterator[Variation]:
    specs = [value.spec for value in tensor_inputs(case).values()]
    sizes = sorted({size for spec in specs for size in spec.shape if size}, reverse=True)
    for size in sizes[:_MOST_OF_A_KIND]:
        grown = max(spec.numel * _LARGER ** spec.shape.count(size) for spec in specs)
        much_larger = size * _LARGER if grown <= _MOST_ELEMENTS else None
        for new in filter(None, (size - 1, size + 1, much_larger)):
            yield Variation("sizes", f"{size} as {new}", resized(case, {size: new}))
    for proposal in itertools.islice(freeze_sizes.propose(case, 1), _MOST_OF_A_KIND):
        if isinstance(proposal.edit, Edit):
            sentence = proposal.explanation.rstrip(".")
            yield Variation("sizes", sentence[:1].lower() + sentence[1:], proposal.edit)


def _values(case: Case) -> Iterator[Variation]:
    now = {name: (value, contents(value)) for name, value in tensor_inputs(case).items()}
    generator = torch.Generator().manual_seed(1)

    def random(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point():  # these may be indices
            return tensor
        return torch.randn(tensor.shape, generator=generator, device="cpu").to(tensor.dtype)

    fills: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "other random numbers": random,
        "all ones": torch.ones_like,
        "all zeros": torch.zeros_like,
    }
    for change, fill in fills.items():
        filled = {name: fill(tensor) for name, (_, tensor) in now.items()}
        if changed := [name for name, new in filled.items() if not torch.equal(new, now[name][1])]:
            values = {name: _holding(now[name][0], name, filled[name]) for name in changed}
            yield Variation("values", change, with_values(case, values))
    if strided := {n: holding(v, n, t) for n, (v, t) in now.items() if not v.fills_storage}:
        yield Variation("values", "contiguous copies", with_values(case, strided))


def _holding(value: TensorValue, name: str, tensor: torch.Tensor) -> TensorValue:
    """Returns `value` with the numbers in `tensor`, keeping its strides where possible."""
    if 0 in value.spec.stride or not value.spec.numel:
        laid_out = tensor.contiguous()
    else:
        storage = tensor.new_zeros(value.storage_numel)
        laid_out = storage.as_strided(value.spec.shape, value.spec.stride).copy_(tensor)
    spec = replace(value.spec, dtype=tensor.dtype, stride=laid_out.stride())
    content = Blob.of(laid_out.untyped_storage(), None)
    return replace(value, spec=spec, owner=f"{name}.own", content=content, offset=0, flags=())
