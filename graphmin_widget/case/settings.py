"""How a graph is compiled and run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

Backend = str | Callable[..., Any] | None
_FLAG_DEFAULTS = {
    "mode": None,
    "dynamic": None,
    "fullgraph": False,
    "backward": False,
    "example_scale": 1,
}
_TABLES = ("options", "config", "state")


@dataclass(frozen=True)
class Launch:
    file: str
    folder: str  # the current one
    first_path: str  # of `sys.path`


@dataclass(frozen=True)
class Settings:
    backend: Backend = "inductor"
    options: dict[str, Any] = field(default_factory=dict)
    mode: str | None = None
    dynamic: bool | None = None
    fullgraph: bool = False
    backward: bool = False
    device: str = "cpu"
    config: dict[str, Any] = field(default_factory=dict)  # by full path: torch._dynamo.config.x
    state: dict[str, Any] = field(default_factory=dict)  # by name in `global_state.SWITCHES`
    # A graph is exported with its dynamic sizes times this, and then run on its own inputs.
    example_scale: float = 1
    most_calls: int = 0  # a Python program is ended after this many compiled calls
    launch: Launch | None = None  # how that program was started
    backward_state: dict[str, Any] | None = None  # the autocast of backward, if not the forward's

    @property
    def compile_keywords(self) -> dict[str, Any]:
        """The keywords of `torch.compile` that differ from its defaults."""
        keywords = {
            "backend": None if self.backend == "inductor" else self.backend,
            "options": self.options or None,
            "mode": self.mode,
            "dynamic": self.dynamic,
            "fullgraph": self.fullgraph or None,
        }
        return {name: value for name, value in keywords.items() if value is not None}

    def droppable(self) -> list[tuple[str, str]]:
        """Every setting that is not at its default, as (field, key)."""
        flags = [(name, name) for name, off in _FLAG_DEFAULTS.items() if getattr(self, name) != off]
        return [(table, key) for table in _TABLES for key in getattr(self, table)] + flags

    def without_compiler(self) -> "Settings":
        kept = {
            name: getattr(self, name) for name in ("backward", "device", "state", "backward_state")
        }
        return Settings(None, **kept)

    def without(self, dropped: list[tuple[str, str]]) -> "Settings":
        changes: dict[str, Any] = {
            table: {k: v for k, v in getattr(self, table).items() if (table, k) not in dropped}
            for table in _TABLES
        }
        changes |= {name: off for name, off in _FLAG_DEFAULTS.items() if (name, name) in dropped}
        return replace(self, **changes)
