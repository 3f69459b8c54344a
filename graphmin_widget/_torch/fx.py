"""How `torch.fx` generates a graph's code and passes it its arguments."""

import inspect
from typing import Any

from torch import fx
from torch.fx import _pytree
from torch.fx._lazy_graph_module import _LazyGraphModule


def lazy_graph_module(attributes: dict[str, Any], graph: fx.Graph) -> fx.GraphModule:
    """A `GraphModule` that generates its code only when the code is first needed."""
    return _LazyGraphModule(attributes, graph)


def is_generated_file(filename: str) -> bool:
    """True for the file name that fx gives to a `GraphModule`'s code."""
    return filename.startswith("<eval_with_key>")


def flat_inputs(module: fx.GraphModule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The value of each placeholder in the call `module(*args, **kwargs)`."""
    codegen = module.graph._codegen
    if type(codegen).__name__ == "_BoxedCodeGen":
        return list(args)
    bound = inspect.signature(module.forward).bind(*args, **kwargs)
    bound.apply_defaults()
    values = list(bound.arguments.values())
    info = getattr(codegen, "pytree_info", None)
    if info is None:
        return values
    parts = info.in_spec.children() if info.in_spec.type is tuple else []
    if [part.type for part in parts] != [tuple, dict]:
        return list(module.graph.process_inputs(*values))
    count = parts[0].num_children
    keywords = dict(zip(parts[1].context, values[count:], strict=True))
    return _pytree.tree_flatten_spec((tuple(values[:count]), keywords), info.in_spec)
