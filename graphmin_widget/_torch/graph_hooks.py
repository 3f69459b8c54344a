"""Wraps what a backend returns for each of Dynamo's graphs, without changing the backend."""

import contextlib
import copy
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import fx

Compiled = Callable[..., Any]
# It gets the graph, its example inputs, and a function that compiles it.
Wrap = Callable[[fx.GraphModule, list[Any], Callable[[], Compiled]], Compiled]
_wrapped_ids: set[str] = set()


@contextlib.contextmanager
def wrapping(wrap: Wrap) -> Iterator[None]:
    """Dynamo runs what `wrap` returns in place of each graph that it compiles in the block."""
    from torch._dynamo.output_graph import OutputGraph

    compile_graph = OutputGraph.call_user_compiler

    def hook(output: Any, module: fx.GraphModule, inputs: list[Any]) -> Compiled:
        # A package saves what the backend returns.
        if output.export or getattr(output, "package", None):
            return compile_graph(output, module, inputs)
        _wrapped_ids.add(module.meta.get("backend_id", ""))
        return wrap(module, inputs, lambda: _not_lazy(compile_graph(output, module, inputs)))

    with mock.patch.object(OutputGraph, "call_user_compiler", hook):
        yield


def _not_lazy(compiled: Any) -> Any:
    """As Dynamo does to what a backend returns. A lazy `forward` would fire the user's hooks."""
    if getattr(compiled, "__name__", "") != "_lazy_forward":
        return compiled
    compiled.__self__.real_recompile()
    return compiled.__self__.forward


def is_backend_error(error: BaseException) -> bool:
    """False for the exceptions by which Dynamo restarts, skips a frame or breaks the graph."""
    from torch._dynamo.exc import ShortenTraceback

    return isinstance(error, ShortenTraceback | IndexError)


def is_control_flow(error: BaseException) -> bool:
    """Activation checkpointing raises through a graph once it has what it needs."""
    return type(error).__name__ == "_StopRecomputationError"


def is_compilers_error(error: BaseException) -> bool:
    return type(error).__module__.startswith(("torch._dynamo", "torch._inductor"))


def is_torchs_own_call() -> bool:
    """`torch.cond` and `flex_attention` use Dynamo internally, even in eager mode."""
    utils = sys.modules.get("torch._higher_order_ops.utils")
    return bool(getattr(utils, "_in_hop_compile", bool)())


def compiles_at_all() -> bool:
    """False if the user has switched Dynamo off."""
    from torch._dynamo import config, eval_frame

    is_off = config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1"
    return not is_off and eval_frame._stance.stance == "default"


def freezes_weights() -> bool:
    return bool(getattr(sys.modules.get("torch._inductor.config"), "freezing", False))


def concrete(example: Any) -> Any:
    """The value that a symbolic example input had in the call that is being compiled."""
    is_symbolic = isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool)
    return example.node.hint if is_symbolic else example


def with_tensors_as_inputs(module: fx.GraphModule) -> tuple[fx.GraphModule, list[torch.Tensor]]:
    """A graph that takes the tensors which `module` holds as its last inputs, and those tensors.

    Dynamo stores a tensor in the graph if its address is guarded, as an optimizer's are.
    """
    held = {
        node: value
        for node in module.graph.find_nodes(op="get_attr")
        if isinstance(value := fx.graph_module._get_attr(module, node.target), torch.Tensor)
    }
    if not held:
        return module, []
    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    for node in module.graph.find_nodes(op="placeholder"):
        copies[node] = graph.node_copy(node)
    by_target: dict[Any, fx.Node] = {}
    for node in held:
        first = by_target.setdefault(node.target, node)
        copies[node] = copies.get(first) or graph.placeholder(node.name)
        copies[node].meta = node.meta
    graph.output(graph.graph_copy(module.graph, copies))
    return fx.GraphModule(module, graph), [held[node] for node in by_target.values()]


def with_lists_spread(module: fx.GraphModule, examples: list[Any]) -> fx.GraphModule:
    """A graph that takes each list's items in place of it. Compiled autograd passes a list."""
    inputs = list(zip(module.graph.find_nodes(op="placeholder"), examples, strict=True))
    if not any(isinstance(example, list) for _, example in inputs):
        return module
    graph, copies = fx.Graph(), dict[fx.Node, Any]()
    for node, example in inputs:
        if isinstance(example, list):
            items = [graph.placeholder(f"input_{index}") for index in range(len(example))]
            copies[node] = items
            for user in node.users:
                copies[user] = items[user.args[1]]
                copies[user].meta = user.meta
        else:
            copies[node] = graph.node_copy(node)
    graph.output(graph.graph_copy(module.graph, copies))
    return fx.GraphModule(module, graph)


def copy_of(module: fx.GraphModule) -> fx.GraphModule:
    """A copy that a backend's passes cannot change, without the tracing state in `meta`.

    It checkpoints nothing, since that would draw random numbers again.
    """
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    held = {}
    for node in graph.nodes:
        node.meta, node.type = {}, None
        if node.target is torch.ops.higher_order.tag_activation_checkpoint:
            node.target, node.kwargs = _called, node.target.divide_kwargs(node.kwargs)[1]
        if node.op in ("get_attr", "call_module"):
            value = fx.graph_module._get_attr(module, node.target)
            is_graph = isinstance(value, fx.GraphModule)
            held[node.target] = copy_of(value) if is_graph else copy.deepcopy(value)
    return fx.GraphModule(held, graph)


def _called(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def discard_unwrapped(function: Any, callback: Any) -> bool:
    """Makes Dynamo compile `function` again if it has graphs that `wrapping` never saw.

    Returns True if it did. `callback` is the one that the function was compiled with.
    """
    from torch._dynamo import convert_frame, eval_frame, utils

    if eval_frame._stance.stance in ("fail_on_recompile", "eager_on_recompile"):
        return False
    backend = _backend_of(callback)

    def names_in(code: types.CodeType) -> list[str]:
        entries = eval_frame._debug_get_cache_entry_list(code)
        return [n for e in entries if _backend_of(e.backend) == backend for n in e.code.co_names]

    def is_stale(code: types.CodeType) -> bool:
        return any(n.startswith("__compiled_fn") and n not in _wrapped_ids for n in names_in(code))

    module = getattr(function, "__self__", None) or getattr(function, "__wrapped__", None)
    candidates = function, getattr(module, "forward", None)
    roots = [code for each in candidates if (code := getattr(each, "__code__", None))]
    # After a graph break, Dynamo does not record which other functions belong to this call.
    has_broken = bool(utils.counters.get("graph_break"))
    is_split = any(
        code in convert_frame.input_codes
        and (has_broken or not eval_frame._debug_get_cache_entry_list(code))
        for code in roots
    )
    seen = filter(None, [reference() for reference in convert_frame.input_codes.seen])
    stale = list(filter(is_stale, seen if is_split else roots))
    with convert_frame.compile_lock:
        for code in stale:
            eval_frame.reset_code(code)
    return bool(stale)


def _backend_of(callback: Any) -> Any:
    while hasattr(callback, "_torchdynamo_orig_backend"):
        callback = callback._torchdynamo_orig_backend
    return callback
