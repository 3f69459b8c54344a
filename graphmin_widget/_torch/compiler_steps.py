"""Sees each pattern, pass, decomposition and lowering that a compile runs, and can skip some."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal
from unittest import mock

import torch
from torch import fx

from graphmin_widget._torch.compiler_output import Lines, graph_lines

StepKind = Literal["pattern", "pass", "decomposition", "lowering", "codegen"]


@dataclass(frozen=True)
class Step:
    kind: StepKind
    name: str
    location: str = field(default="", compare=False)  # file:line
    # How torch refers to it: the operator, the enclosing pass, or the attribute of a pattern.
    handle: str = field(default="", compare=False)


@dataclass(frozen=True)
class StepRan:
    """The step's first effect. The graphs are those around a pattern or a pass."""

    step: Step
    before: Lines = ()
    after: Lines = ()


@dataclass(frozen=True)
class StepRaised:
    """An exception began inside the step. Torch may still catch it."""

    step: Step
    message: str
    before: Lines = ()


@contextlib.contextmanager
def observed(off: Collection[Step], emit: Callable[[object], None]) -> Iterator[None]:
    """Emits what the steps in this thread do, and skips those in `off`."""
    from torch._inductor.fx_passes import group_batch_fusion
    from torch._inductor.graph import GraphLowering
    from torch._inductor.pattern_matcher import PatternMatcherPass
    from torch.fx.experimental import proxy_tensor
    from torch.fx.passes.graph_transform_observer import GraphTransformObserver

    observer = _Observer(off, emit)
    hooks: list[tuple[Any, str, Callable[..., Any]]] = [
        (PatternMatcherPass, "apply", observer.patterns),
        (GraphTransformObserver, "apply_gm_pass", observer.graph_pass),
        (GraphTransformObserver, "apply_graph_pass", observer.graph_pass),
        (group_batch_fusion, "apply_group_batch_fusion", observer.batch_fusion),
        (proxy_tensor, "maybe_handle_decomp", observer.decomposition),
        (GraphLowering, "call_function", observer.lowering),
    ]
    with contextlib.ExitStack() as stack:
        for owner, name, hook in hooks:
            stack.enter_context(mock.patch.object(owner, name, observer.around(owner, name, hook)))
        yield


def location_of(function: Any) -> str:
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    # A class or a callable object is where its first method is.
    holder = function if isinstance(function, type) else type(function)
    for each in (function, *vars(holder).values()):
        if code := getattr(each, "__code__", None):
            return f"{code.co_filename}:{code.co_firstlineno}"
    return ""


class _Observer:
    def __init__(self, off: Collection[Step], emit: Callable[[object], None]) -> None:
        self._off, self._emit = off, emit
        self._thread, self._is_in_pattern = threading.get_ident(), False
        self._seen: set[Step] = set()
        self._error: BaseException | None = None

    def around(self, owner: Any, name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            # A pattern traces its replacement, and the steps that this runs are part of it.
            if threading.get_ident() != self._thread or self._is_in_pattern:
                return original(*args, **kwargs)
            return hook(original, *args, **kwargs)

        return wrapper

    def patterns(self, apply: Any, matcher: Any, graph: Any) -> Any:
        entries = {id(entry): entry for group in matcher.patterns.values() for entry in group}
        before = [(entry, dict(vars(entry))) for entry in entries.values()]
        for entry in entries.values():
            check = entry.extra_check
            entry.extra_check = functools.partial(self._check, entry, check)
            entry.apply = functools.partial(self._rewrite, entry, check, entry.apply)
        try:
            return apply(matcher, graph)
        finally:
            for entry, attributes in before:
                entry.__dict__ = attributes

    def _check(self, entry: Any, check: Any, match: Any) -> Any:
        step = _pattern_step(entry, check)
        with self._inside(step, match.graph):
            return step not in self._off and check(match)

    def _rewrite(self, entry: Any, check: Any, apply: Any, match: Any, *rest: Any) -> None:
        with self._changing(_pattern_step(entry, check), match.graph):
            apply(match, *rest)

    def graph_pass(self, apply: Any, observer: Any, function: Any) -> Any:
        step = Step("pass", observer.passname, location_of(function), observer.passname)
        if step in self._off:
            return None
        with self._changing(step, observer.gm.graph):
            return apply(observer, function)

    def batch_fusion(self, apply: Any, graph: Any, rule: Any) -> None:
        from torch._inductor.fx_passes import group_batch_fusion as module

        rules = module.PRE_GRAD_FUSIONS | module.POST_GRAD_FUSIONS
        name = next((name for name, kind in rules.items() if type(rule) is kind), "batch_fusion")
        step = Step("pass", name, location_of(rule.fuse), "group_batch_fusion_passes")
        if step not in self._off:
            with self._changing(step, graph):
                apply(graph, rule)

    def decomposition(self, decompose: Any, mode: Any, op: Any, *rest: Any) -> Any:
        from torch.fx.experimental import proxy_tensor

        table = getattr(mode, "decomposition_table", None)
        table = getattr(proxy_tensor, "CURRENT_DECOMPOSITION_TABLE", {}) if table is None else table
        if op not in table:
            return decompose(mode, op, *rest)
        step = _operator_step("decomposition", op, table[op])
        if step in self._off:
            return NotImplemented
        with self._inside(step):
            result = decompose(mode, op, *rest)
        if result is not NotImplemented:
            self._ran(StepRan(step))
        return result

    def lowering(self, lower: Any, graph: Any, op: Any, args: Any, kwargs: Any) -> Any:
        from torch._inductor.lowering import fallback_handler, fallbacks, lowerings

        if not isinstance(op, torch._ops.OpOverload) or op in fallbacks:
            return lower(graph, op, args, kwargs)
        step = _operator_step("lowering", op, lowerings.get(op))
        if (step if op in lowerings else Step("decomposition", step.name)) in self._off:
            return fallback_handler(op, add_to_fallback_set=False)(*args, **kwargs)
        if op not in lowerings:
            return lower(graph, op, args, kwargs)
        self._ran(StepRan(step))
        with self._inside(step):
            return lower(graph, op, args, kwargs)

    @contextlib.contextmanager
    def _changing(self, step: Step, graph: fx.Graph) -> Iterator[None]:
        """A pass that changes nothing is not reported."""
        before = () if step in self._seen else graph_lines(graph)
        with self._inside(step, before):
            yield
        if before and ((after := graph_lines(graph)) != before or step.kind == "pattern"):
            self._ran(StepRan(step, before, after))

    @contextlib.contextmanager
    def _inside(self, step: Step, before: fx.Graph | Lines = ()) -> Iterator[None]:
        self._is_in_pattern = step.kind == "pattern"
        try:
            yield
        except Exception as error:
            if self._error is None or self._error not in (error, error.__context__):
                lines = graph_lines(before) if isinstance(before, fx.Graph) else before
                self._emit(StepRaised(step, str(error), lines))
            self._error = error
            raise
        finally:
            self._is_in_pattern = False

    def _ran(self, message: StepRan) -> None:
        if message.step not in self._seen:
            self._seen.add(message.step)
            self._emit(message)


def _pattern_step(entry: Any, check: Any) -> Step:
    function, handle = getattr(entry, "handler", None), "handler"
    if function is None:  # a replacement, which is named after the function that it searches for
        function = inspect.getclosurevars(check).nonlocals.get("search_fn", check)
        handle = "pattern_name" if getattr(entry, "pattern_name", None) else ""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return Step("pattern", name, location_of(function), handle)


def _operator_step(kind: StepKind, op: Any, function: Any) -> Step:
    packet = op.overloadpacket
    return Step(kind, packet.__name__, location_of(function), f"torch.ops.{packet}")
