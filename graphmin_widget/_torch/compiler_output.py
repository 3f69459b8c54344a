"""Collects the graphs and the code that Inductor makes, with where each line came from."""

import contextlib
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import fx

# Each line's text, and the stack traces of the calls that it came from.
Lines = tuple[tuple[str, str], ...]

_CODE_START = re.compile(r"^(\w+ = async_compile\.|class Runner|def call\()", re.MULTILINE)
_CODE_END = re.compile(r"^(runner = |def get_args|def benchmark_compiled_module)", re.MULTILINE)
_NOISE = re.compile(
    r"^(# kernel path:|async_compile\.wait|del async_compile).*\n"
    r"|^class Runner:\n(.*\n)*?(?=    def call)",
    re.MULTILINE,
)
_KERNEL = re.compile(r"\b(?:cpp|triton)\w*?_(fused\w*)_\d+\b")
_SOURCE_NODES = re.compile(r"Source Nodes: \[(.*?)\]")


@dataclass(frozen=True)
class AtenGraph:
    """The graph that AOTAutograd gave Inductor, with its backward pass if it has one."""

    lines: Lines


@dataclass(frozen=True)
class GeneratedCode:
    """The kernels of one graph and the function that calls them, before they are built."""

    lines: Lines


def graph_lines(graph: fx.Graph) -> Lines:
    return tuple((_line(node), node.stack_trace or "") for node in graph.nodes)


@contextlib.contextmanager
def collected(emit: Callable[[object], None]) -> Iterator[None]:
    from torch._inductor import compile_fx, utils
    from torch._inductor.codegen import cpp, triton  # noqa: F401
    from torch._inductor.graph import GraphLowering

    thread, traces = threading.get_ident(), dict[str, str]()  # by kernel or by Dynamo's node
    joint_passes, kernel_name = (
        compile_fx._recursive_joint_graph_passes,
        utils.get_fused_kernel_name,
    )

    def on_joint_graph(module: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            emit(AtenGraph(graph_lines(module.graph)))
            for node in module.graph.nodes:
                for source in node.meta.get("from_node", ())[:1]:
                    traces[source.name] = node.stack_trace or ""
        return joint_passes(module, *args, **kwargs)

    def on_kernel(nodes: Any, *args: Any) -> str:
        name = kernel_name(nodes, *args)
        traces[name] = traces.get(name, "") + _traces_of(utils.aggregate_origins(nodes))
        return name

    def on_code(code: str) -> None:
        if threading.get_ident() == thread:
            emit(GeneratedCode(tuple(_code_lines(code, traces))))

    with contextlib.ExitStack() as stack:
        for owner, name, hook in [
            (compile_fx, "_recursive_joint_graph_passes", on_joint_graph),
            (sys.modules["torch._inductor.codegen.cpp"], "get_fused_kernel_name", on_kernel),
            (sys.modules["torch._inductor.codegen.triton"], "get_fused_kernel_name", on_kernel),
            (GraphLowering, "save_output_code", on_code),
        ]:
            stack.enter_context(mock.patch.object(owner, name, hook))
        yield


def _traces_of(nodes: Iterable[fx.Node]) -> str:
    return "".join(node.stack_trace or "" for node in nodes)


def _line(node: fx.Node) -> str:
    arguments = [*map(repr, node.args), *(f"{key}={value!r}" for key, value in node.kwargs.items())]
    if node.op == "output":
        return f"return {arguments[0]}"
    value = node.meta.get("val", node.meta.get("example_value"))
    if node.op in ("placeholder", "get_attr"):
        kind = f"{value.dtype}{list(value.shape)}" if isinstance(value, torch.Tensor) else "input"
        return f"{node.name}: {kind.removeprefix('torch.')}"
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    target = node.target if is_operator else getattr(node.target, "__name__", node.target)
    return f"{node.name} = {target}({', '.join(arguments)})"


def _code_lines(code: str, traces: dict[str, str]) -> Iterator[tuple[str, str]]:
    start, end = _CODE_START.search(code), _CODE_END.search(code)
    code = _NOISE.sub("", code[start.start() if start else 0 : end.start() if end else None])
    trace, is_in_kernel, is_announced = "", False, False
    for line in re.sub(r"\n{3,}", "\n\n", code).strip().split("\n"):
        if not is_in_kernel:
            named = _SOURCE_NODES.search(line)
            names = named[1].split(", ") if named else _KERNEL.findall(line)
            # A comment names the calls of the line after it.
            trace = "".join(traces.get(name, "") for name in names) or (
                trace if is_announced else ""
            )
            is_announced = bool(named)
        yield line, trace
        is_in_kernel ^= line.count("'''") == 1
