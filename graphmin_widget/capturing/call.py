"""The call that the user asks about: a model, its arguments, and the settings around it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphmin_widget._torch import backends, compiled, config, export_specs
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing import object_graph
from graphmin_widget.case.settings import Settings
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.targets import target_of


@dataclass(frozen=True)
class Call:
    model: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    settings: Settings
    seen_shapes: Any = None  # Dynamo's memory of earlier calls, which makes a recompile dynamic
    # The model is called as it is, since the user compiled parts of it and not the whole.
    in_parts: bool = False
    dynamic_shapes: Any = None  # as `torch.export.export` takes them
    earlier: tuple[tuple[tuple[Any, ...], dict[str, Any]], ...] = ()  # the calls before this one
    contexts: tuple[Any, ...] = ()  # a `CallContext` for each call in `sequence`, if they are known
    later: tuple[Any, ...] = ()  # recorded arguments that the exported model was called with

    @property
    def sequence(self) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
        return [*self.earlier, (self.args, self.kwargs)]

    def with_settings(self, given: dict[str, Any]) -> "Call":
        return replace(self, settings=overridden(self.settings, given))


def overridden(settings: Settings, given: dict[str, Any]) -> Settings:
    """Applies the keywords that the user passed, `given`, to `settings`."""
    if "options" in given:
        given = given | {"options": dict(given["options"] or {})}
    if given.get("options") or given.get("mode"):  # torch.compile takes only one of them
        given = {"options": {}, "mode": None} | given
    settings = replace(settings, **given)
    if settings.backward:
        settings = settings.without([("state", name) for name in ("no_grad", "inference_mode")])
    return replace(settings, backend=_backend_for_workers(settings.backend))


def call_of(model: Any, inputs: Any, kwargs: Mapping[str, Any] | None) -> Call:
    """Reads the state of this thread, so it must be called where the user called us."""
    is_exported = isinstance(model, torch.export.ExportedProgram)
    if not (callable(model) or is_exported):
        raise TypeError(
            f"Cannot debug a {type(model).__name__}. Pass a function, an nn.Module, "
            "an fx.GraphModule or an ExportedProgram, then its inputs; or a path."
        )
    if is_exported and inputs is None and kwargs is None and model.example_inputs:
        inputs, kwargs = model.example_inputs
    args, keywords = _arguments(inputs, kwargs or {})
    model, defaults = compiled.unwrap(model)
    settings = Settings(
        **(defaults or {}),
        device=_device_of(model, args, keywords),
        config=config.changes(),
        state=global_state.read_state(),
    )
    return Call(model, args, keywords, settings, defaults and compiled.seen_shapes())


def calls_to_try(call: Call, given: dict[str, Any]) -> list[Call]:
    """`call` with the keywords that the user passed, for a model that was handed to us directly.

    If only parts of the model are compiled, those parts are tried, each with its own settings.
    """
    wrappers = [v for v in object_graph.reachable(call.model) if compiled.is_compiled(v)]
    if call.seen_shapes is not None or "backend" in given or not wrappers:
        return [call.with_settings(given)]
    parts = [call.with_settings(compiled.unwrap(wrapper)[1] or {}) for wrapper in wrappers]
    if given.keys() - {"backward"}:  # these ask for the whole model to be compiled
        return [parts[0].with_settings(given)]
    in_parts = replace(parts[0], in_parts=True, seen_shapes=compiled.seen_shapes())
    # A model that uses a compiled helper, such as flex_attention, may be meant to be compiled too.
    is_default = all(target_of(part.settings).uses_inductor for part in parts)
    return [each.with_settings(given) for each in ([in_parts, call] if is_default else [in_parts])]


def call_of_sequence(model: Any, calls: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Call:
    earlier = tuple(_arguments(inputs, kwargs or {}) for inputs in calls[:-1])
    return replace(call_of(model, calls[-1], kwargs), earlier=earlier)


def for_export(call: Call, dynamic_shapes: Any) -> Call:
    """An exporter takes a module, so a program that was exported already becomes one again."""
    is_program = isinstance(call.model, torch.export.ExportedProgram)
    model = call.model.module(check_guards=False) if is_program else call.model
    if is_program and dynamic_shapes is None:
        dynamic_shapes = export_specs.shapes_of(call.model, model, call.args, call.kwargs)
    return replace(call, model=model, dynamic_shapes=dynamic_shapes)


def _arguments(inputs: Any, kwargs: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if inputs is None:
        return (), dict(kwargs)
    if isinstance(inputs, Mapping):
        return (), {**inputs, **kwargs}
    if isinstance(inputs, torch.Tensor):
        return (inputs,), dict(kwargs)
    if isinstance(inputs, tuple | list):
        return tuple(inputs), dict(kwargs)
    raise TypeError(
        f"inputs is a {type(inputs).__name__}. Pass a tuple of arguments, a dict of keyword "
        "arguments or one tensor; write (value,) for any other single argument."
    )


def _device_of(model: Any, args: Any, kwargs: Any) -> str:
    """The arguments decide first, and then whatever the call can reach, such as a closure."""
    found = *tree_leaves((args, kwargs)), *object_graph.reachable((model, args, kwargs))
    return accelerators.device_of(found)


def _backend_for_workers(backend: Any) -> Any:
    """Replaces the name of a user's backend with its function, since workers lack the name."""
    function = backends.registered_function(backend) if isinstance(backend, str) else None
    is_torchs = getattr(function, "__module__", "torch").partition(".")[0] in ("torch", "functools")
    return function if function and not is_torchs else backend
