"""Jobs that run a graph eagerly: to learn the facts about its nodes, and to record values."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch import functorch
from graphmin_widget._torch.tensors import is_zero_tensor, version
from graphmin_widget.case import export_dims, transforms
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Facts, Node
from graphmin_widget.case.liveness import needed_for
from graphmin_widget.case.recording import Owners, Recorder, is_plain_tensor
from graphmin_widget.case.restoring import SEED, Everything, Restorer
from graphmin_widget.case.specs import is_object, spec_of
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import DynamicInt, TensorValue, tensor_values
from graphmin_widget.checks import evidence
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.runtime.interpreter import Interpreter
from graphmin_widget.system.gc_pause import collector_paused

UNINITIALISED = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}
_IN_PLACE_OPERATORS = {"setitem", "iadd", "isub", "imul", "itruediv", "iand", "ior"}


@dataclass(frozen=True)
class Surveyed:
    """What running one node showed."""

    name: str
    facts: Facts


@collector_paused()
def survey(case: Case, skip: Collection[str], statistics: bool, emit: Emit) -> None:
    """Emits `Surveyed` for each node. `skip` names nodes that kill the process."""
    facts: dict[str, Facts] = {}
    with _eagerly(case, Everything()) as (interpreter, owners):
        global_state.seed(SEED, case.settings.device)
        rng = global_state.rng_state(case.settings.device)
        for node in interpreter.nodes():
            found = None
            if node.name not in skip and all(facts[name].runs for name in node.operands):
                with contextlib.suppress(Exception):
                    found = _measure(case, node, interpreter, owners)
                    with functorch.suspended():
                        if statistics:
                            value = functorch.unwrapped(interpreter.values[node.name])
                            found = replace(found, statistics=evidence.statistics(value))
                        before, rng = rng, global_state.rng_state(case.settings.device)
                    found = replace(found, random=True) if rng != before else found
                if not found and accelerators.is_poisoned(case.settings.device):
                    return  # the device is unusable, so a new worker must skip this node
                if not found and node.name in interpreter.values:  # only our measuring failed
                    found = replace(_guess(node, facts), runs=True)
            facts[node.name] = found or _guess(node, facts)
            emit(Surveyed(node.name, facts[node.name]))


def record(case: Case, names: Collection[str], folder: Path | None) -> dict[str, Any]:
    """The value that each of `names` has at the moment when it is produced."""
    wanted, recorded = set(names), {}
    last = max(case.graph.position[name] for name in wanted)
    needed = {
        name
        for name in needed_for(case.graph, wanted)
        if case.graph.position[name] <= last and case.graph[name].facts.runs
    }
    with _eagerly(case, case.written) as (interpreter, owners):
        recorder, dynamic = Recorder(folder, owners), _dynamic_sizes(case)
        for node in interpreter.nodes(needed):
            if node.facts.random:
                interpreter.seed(node)
            value, _ = _run(case, node, interpreter, owners)
            if node.name in wanted:
                values = recorder.record(value, node.name)
                recorded[node.name] = _kept_dynamic(values, node, case if dynamic else None)
    return recorded


@contextlib.contextmanager
def _eagerly(case: Case, written: Any) -> Iterator[tuple[Interpreter, Owners]]:
    state = dict(case.settings.state)
    if state.pop("inference_mode", False):  # inference tensors have no version counter
        state["no_grad"] = True
    with global_state.applied(replace(case.settings, state=state)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield Interpreter(case, Restorer(case.values, written)), Owners()


def _run(
    case: Case, node: Node, interpreter: Interpreter, owners: Owners
) -> tuple[Any, frozenset[str]]:
    """The value of `node`, and the names of its storages."""
    value = interpreter.run(node)
    tensors = _tensors(value)
    if not node.is_call:
        held = leaves(case.inputs.get(node.name, node.attribute), TensorValue)
        for tensor, source in zip(tensors, held, strict=False):
            owners.assign(tensor, source.owner)
    elif node.family in UNINITIALISED:
        value.detach().zero_()
    return value, frozenset(owners.of(tensor, node.name) for tensor in tensors)


def _measure(case: Case, node: Node, interpreter: Interpreter, owners: Owners) -> Facts:
    read = _tensors([interpreter.values[name] for name in node.operands])
    versions = [version(tensor) for tensor in read]
    value, aliases = _run(case, node, interpreter, owners)
    changed = (t for t, before in zip(read, versions, strict=True) if version(t) != before)
    writes = frozenset(owners.of(tensor, node.name) for tensor in changed)
    spec = spec_of(value)
    is_opaque = value is None or is_object(spec)
    acts = node.is_call and is_opaque and not (writes or node.is_projection)
    return replace(
        node.facts,
        spec=spec,
        aliases=aliases,
        writes=writes,
        effect=acts or transforms.is_switch(node),
        wrapped=any(map(functorch.is_wrapped, leaves(value))),
        random=node.family in UNINITIALISED,
        runs=True,
    )


def _guess(node: Node, facts: dict[str, Facts]) -> Facts:
    """Guesses the facts about a node that cannot be run from its operator's name."""
    name = node.family
    in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    target = facts[node.operands[0]].aliases if in_place and node.operands else frozenset[str]()
    return replace(node.facts, aliases=target or frozenset([node.name]), writes=target, runs=False)


def _tensors(value: Any) -> list[torch.Tensor]:
    found = [value] if isinstance(value, torch.Tensor) else leaves(value, torch.Tensor)
    plain = filter(is_plain_tensor, map(functorch.unwrapped, found))
    return [tensor for tensor in plain if not is_zero_tensor(tensor)]


def _dynamic_sizes(case: Case) -> bool:
    tensors = tensor_values(case.values)
    return any(value.dynamic_dims for value in tensors) or bool(leaves(case.values, DynamicInt))


def _kept_dynamic(values: Any, node: Node, case: Case | None) -> Any:
    """Keeps a size dynamic when its node becomes an input."""
    if not case or not node.facts.dynamic_dims:
        return values
    if isinstance(values, TensorValue):
        dims = tuple(dim for dim in node.facts.dynamic_dims if dim < len(values.spec.shape))
        return export_dims.inherited(replace(values, dynamic_dims=dims), tensor_values(case.values))
    return map_leaves(lambda leaf: DynamicInt(leaf) if type(leaf) is int else leaf, values)
