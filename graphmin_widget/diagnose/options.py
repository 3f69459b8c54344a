"""Other ways to compile a case: an earlier stage, or with one option changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from graphmin_widget._torch import config
from graphmin_widget.case.settings import Settings
from graphmin_widget.history.explanation import as_code

_STAGES = {
    None: "eager mode",
    "eager": "Dynamo",
    "aot_eager": "AOTAutograd",
    "aot_eager_decomp_partition": "AOTAutograd with Inductor's decompositions",
    "inductor": "Inductor",
}
# Each turns off one of Inductor's optimisations. The cheapest to do without come first.
_SWITCHES = {
    "pattern_matcher": False,
    "joint_graph_constant_folding": False,
    "inplace_buffers": False,
    "allow_buffer_reuse": False,
    "layout_optimization": False,
    "split_reductions": False,
    "unroll_reductions_threshold": 1,
    "emulate_precision_casts": True,
    "epilogue_fusion": False,
    "max_fusion_size": 1,
}
_ON_THE_CPU = {"cpp.threads": 1, "cpp.simdlen": 1}
_ON_A_GPU = {"triton.persistent_reductions": False, "triton.max_tiles": 1, "shape_padding": False}


@dataclass(frozen=True)
class Option:
    """A change that can be made to the smallest case and to the user's model alike."""

    change: str
    dropped: tuple[tuple[str, str], ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)

    @property
    def advice(self) -> str:
        entries = " and ".join(f"`{path} = {value}`" for path, value in self.config.items())
        return f"Set {entries} before compiling." if entries else f"Compile {self.change}."

    def applied_to(self, settings: Settings) -> Settings:
        settings = settings.without(list(self.dropped))
        return replace(settings, config=settings.config | self.config, **self.flags)


def stage_name(settings: Settings) -> str:
    backend = settings.backend
    if backend == "torchscript":
        return "TorchScript"
    known = None if callable(backend) else _STAGES.get(backend)
    return known or f"the backend {as_code(getattr(backend, '__name__', str(backend)))}"


def earlier_stages(settings: Settings) -> dict[str, Option]:
    """By the stage's name, from eager mode on."""
    backends = list(_STAGES)
    count = 1 if settings.backend == "torchscript" else 2
    count = backends.index(settings.backend) if settings.backend in backends else count
    return {
        _STAGES[backend]: Option(
            f"with {as_code(f'backend={backend!r}')}",
            flags={"backend": backend, "options": {}, "mode": None},
        )
        for backend in backends[:count]
    }


def listed(settings: Settings) -> dict[tuple[str, str], str]:
    """Each setting that is not at its default, as text."""
    texts = {}
    for table, key in settings.droppable():
        held = getattr(settings, table)
        value = held[key] if isinstance(held, dict) else held
        texts[table, key] = f"{key}={getattr(value, '__name__', None) or repr(value)}"
    return texts


def of_the_user(settings: Settings) -> Iterator[Option]:
    for setting, text in listed(settings).items():
        if text == "dynamic=True":  # or a second shape would make it dynamic again
            yield Option("with `dynamic=False`", flags={"dynamic": False})
        else:
            yield Option(f"without {as_code(text)}", (setting,))


def of_inductor(settings: Settings) -> list[Option]:
    if settings.backend != "inductor":
        return []
    switches = _SWITCHES | (_ON_THE_CPU if settings.device == "cpu" else _ON_A_GPU)
    return [
        Option(f"with `{key}={value}`", config={path: value})
        for key, value in switches.items()
        if key not in settings.options and config.is_known(path := f"torch._inductor.config.{key}")
    ]


def together(options: list[Option]) -> Option:
    entries = {path: value for option in options for path, value in option.config.items()}
    return Option(f"with {len(options)} of Inductor's optimisations off at once", config=entries)
