"""Builds torch.nn layers from their reprs, without allocating their weights."""

import ast
import warnings
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch import layer_state
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.values import Fill, ObjectValue, TensorValue
from graphmin_widget.importers.syntax import Names, Unreadable, shown
from graphmin_widget.importers.tensors import device_moved_to, made_up

# The files of torch.nn whose layers hold no other layers.
_KINDS = {
    *("activation", "batchnorm", "channelshuffle", "conv", "distance", "dropout", "flatten"),
    *("fold", "instancenorm", "linear", "loss", "normalization", "padding", "pixelshuffle"),
    *("pooling", "rnn", "sparse", "upsampling"),
}
_MOST_RECURRENT_LAYERS = 64
_FILLS: dict[str, Fill] = {"running_var": "ones", "running_mean": "zeros"}


def layer_in(expression: ast.expr, names: Names, owner: str, training: bool) -> ObjectValue | None:
    """None if `expression` does not make a layer."""
    match expression:
        case ast.Call(ast.Attribute(ast.Call() as inner)):
            layer = layer_in(inner, names, owner, training)
            device = layer and device_moved_to(expression, names)
            return layer_on(layer, device) if layer and device else None
        case ast.Call(function) if kind := _kind(names.path(function)):
            return _recorded(_built(kind, expression, names).train(training), expression, owner)
    return None


def layer_on(layer: ObjectValue, device: str) -> ObjectValue:
    return _holding(layer, [value.on(device) for value in layer.tensors])


def _holding(layer: ObjectValue, tensors: list[TensorValue]) -> ObjectValue:
    layer = layer.with_tensors(tensors)
    # These weak references are not data, and a recurrent layer rebuilds them when copied.
    references = layer_state.rnn_weight_references(layer.skeleton)
    references[:] = [None] * len(references)
    return layer


def _kind(path: str) -> Any:
    kind = vars(torch.nn).get(path.removeprefix("torch.nn."))
    file = getattr(kind, "__module__", "").removeprefix("torch.nn.modules.")
    return kind if file in _KINDS and "Lazy" not in path else None


def _built(kind: Any, call: ast.Call, names: Names) -> torch.nn.Module:
    def argument(expression: ast.expr) -> Any:
        """Some layers print their strings without quotes."""
        is_word = isinstance(expression, ast.Name) and names.path(expression) == expression.id
        return names.path(expression) if is_word else names.constant(expression)

    args = [argument(arg) for arg in call.args]
    kwargs = {key: argument(value) for key, value in names.arguments(call).items()}
    kwargs.pop("device", None)
    if issubclass(kind, torch.nn.RNNBase):
        depths = [*args[2:4], kwargs.get("num_layers")]
        if any(type(depth) is int and depth > _MOST_RECURRENT_LAYERS for depth in depths):
            raise Unreadable(call, f"it is over the limit of {_MOST_RECURRENT_LAYERS} layers.")
    if any(arg == "cpu" or isinstance(arg, torch.device) for arg in args):
        raise Unreadable(call, f"{shown(call)} names a device. Use `.to(device)` after it.")
    try:
        with torch.device("meta"), warnings.catch_warnings(action="ignore"):
            return kind(*args, **kwargs)
    except Exception as error:
        raise Unreadable(call, f"this torch cannot make {shown(call)}: {error}") from None


def _recorded(module: torch.nn.Module, call: ast.Call, owner: str) -> ObjectValue:
    layer = Recorder(None).record(module, owner)
    fills = {getattr(layer.skeleton, key, None): fill for key, fill in _FILLS.items()}
    tensors = [
        replace(value.on("cpu"), content=fills.get(value) or made_up(value.spec, call).content)
        for value in layer.tensors
    ]
    return _holding(layer, tensors)
