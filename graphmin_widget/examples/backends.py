"""Toy compilers with planted bugs. Scripts hold them as source, so they use only torch."""

from torch import fx


def calls_to(gm: fx.GraphModule, operator: str) -> list[fx.Node]:
    calls = [node for node in gm.graph.nodes if node.op in ("call_function", "call_method")]
    return [node for node in calls if getattr(node.target, "__name__", node.target) == operator]


def lacks_erf(gm: fx.GraphModule, example_inputs: list) -> fx.GraphModule:
    for node in calls_to(gm, "erf"):
        raise NotImplementedError(f"no kernel for {node.name}")
    return gm


def has_one_scratch_buffer(gm: fx.GraphModule, example_inputs: list) -> fx.GraphModule:
    scans, softmaxes = calls_to(gm, "cumsum"), calls_to(gm, "softmax")
    if scans and softmaxes:
        raise RuntimeError(f"{softmaxes[0].name} needs the buffer that {scans[0].name} holds")
    return gm


def forgets_alpha(gm: fx.GraphModule, example_inputs: list) -> fx.GraphModule:
    for node in calls_to(gm, "add"):
        node.kwargs = {}
    gm.recompile()
    return gm


def fuses_tanh(gm: fx.GraphModule, example_inputs: list) -> fx.GraphModule:
    for node in calls_to(gm, "tanh"):
        source = node.all_input_nodes[0]
        if source in calls_to(gm, "linear"):
            raise NotImplementedError(f"cannot fuse {node.name} into {source.name}")
        if source.op == "placeholder":
            raise LookupError(f"no kernel computes the operand of {node.name}")
    return gm
