"""Converts an `fx.GraphModule` to our `Graph`, keeping the node names."""

import operator
import re
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import dynamo_nodes
from graphmin_widget.case import triton_launches
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Node, Ref
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.system.gc_pause import collector_paused

_FRAME = re.compile(r'File "(.+)", line (\d+), in .*\n(?: {4}(.*))?')
_NO_FACTS = Facts()
_TORCH_FOLDER = torch.__path__[0]


@collector_paused()
def from_fx(module: fx.GraphModule, recorder: Recorder) -> Graph:
    attributes: dict[str, Any] = {}

    def attribute(node: fx.Node) -> Any:
        target = str(node.target)
        if target not in attributes:
            found = operator.attrgetter(target)(module)
            is_subgraph = node.op == "get_attr" and isinstance(found, fx.GraphModule)
            record = from_fx(found, recorder) if is_subgraph else recorder.record(found, node.name)
            attributes[target] = record
        return attributes[target]

    nodes, returns = [], ()
    for node in module.graph.nodes:
        args, kwargs = map_leaves(_argument, (node.args, node.kwargs))
        if node.op == "output":
            returns = args[0]
        elif node.op == "placeholder":
            nodes.append(Node(node.name, node.op, facts=_facts(node)))
        else:
            target = Function.of(node.target) if callable(node.target) else node.target
            held = attribute(node) if node.op in ("get_attr", "call_module") else None
            made = Node(node.name, node.op, target, args, kwargs, held, facts=_facts(node))
            nodes.append(triton_launches.portable(made))
    return Graph(tuple(nodes), returns)


def _argument(leaf: Any) -> Any:
    if isinstance(leaf, fx.Node):
        return Ref(leaf.name)
    return Function.of(leaf) if callable(leaf) and not isinstance(leaf, CONSTANT_TYPES) else leaf


def _facts(node: fx.Node) -> Facts:
    if not dynamo_nodes.has_metadata(node) and node.op not in ("call_module", "get_attr"):
        return _NO_FACTS
    return Facts(
        module=str(node.target) if node.op == "call_module" else dynamo_nodes.module_path(node),
        source=users_line(node.stack_trace or ""),
        parameter=node.op == "get_attr",
    )


def users_line(trace: str) -> str:
    """The innermost frame outside torch, as `file:line: code`."""
    frames = [frame for frame in _FRAME.findall(trace) if not frame[0].startswith(_TORCH_FOLDER)]
    return "{}:{}: {}".format(*frames[-1]).strip() if frames else ""
