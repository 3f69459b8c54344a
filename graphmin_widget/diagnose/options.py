"""Other ways to compile a case: an earlier stage, or with one option changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from graphmin_widget._torch import config, step_switches
from graphmin_widget._torch.compiler_steps import Step
from graphmin_widget.case.settings import Settings
from graphmin_widget.history.culprit import Culprit
from graphmin_widget.system.markdown import as_code
from graphmin_widget.targets.target import Stage, Target


@dataclass(frozen=True)
class Option:
    """A change that can be made to the smallest case and to the user's model alike."""

    change: str
    dropped: tuple[tuple[str, str], ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)
    patch: str = ""  # Python that changes the compiler
    step: str = ""  # the step that it turns off, if it is that narrow
    verb: str = "Compile"
    method: tuple[str, ...] = ()  # the module, class and name of one to leave uncompiled

    @property
    def advice(self) -> str:
        if self.method:
            return f"Leave `{'.'.join(self.method[1:])}` uncompiled: run these lines first."
        if self.step:
            return f"Turn off {self.step}: run these lines before compiling."
        entries = " and ".join(f"`{path} = {value}`" for path, value in self.config.items())
        return f"Set {entries} before compiling." if entries else f"{self.verb} {self.change}."

    @property
    def code(self) -> str:
        lines = [*config.lines_to_set(self.config), *filter(None, [self.patch])]
        if self.method:
            module, owner, name = self.method
            lines += [f"from {module} import {owner}"] if module != "__main__" else []
            lines.append(f"{owner}.{name} = torch.compiler.disable({owner}.{name})")
        if lines and self.verb == "Compile":
            lines.append("torch.compiler.reset()  # or what is already compiled stays in use")
        return "\n".join(["import torch", *lines]) if lines else ""

    def applied_to(self, settings: Settings) -> Settings:
        settings = settings.without(list(self.dropped))
        return replace(settings, config=settings.config | self.config, **self.flags)


def without_step(step: Step) -> list[Option]:
    """Empty if this torch gives no way to turn the step off."""
    subject = Culprit(step.kind, step.name, step.location).subject
    entries, patch = step_switches.config_without(step), step_switches.patch_without(step)
    return [Option(f"without {subject}", (), entries, {}, patch, subject)] if entries else []


def of_stage(stage: Stage) -> Option:
    change = stage.advice or f"with {as_code(f'backend={stage.backend!r}')}"
    return Option(change, flags={"backend": stage.backend, "options": stage.options, "mode": None})


def listed(settings: Settings) -> dict[tuple[str, str], str]:
    """Returns each setting that is not at its default, as `name=value`."""
    texts = {}
    for table, key in settings.droppable():
        held = getattr(settings, table)
        value = held[key] if isinstance(held, dict) else held
        texts[table, key] = f"{key}={getattr(value, '__name__', None) or repr(value)}"
    return texts


def of_the_user(settings: Settings) -> Iterator[Option]:
    for setting, text in listed(settings).items():
        # Merely dropping it would let a second shape make it dynamic again.
        if text == "dynamic=True":
            yield Option("with `dynamic=False`", flags={"dynamic": False})
        else:
            yield Option(f"without {as_code(text)}", (setting,))


def of_the_compiler(target: Target) -> list[Option]:
    def switched(path: str, value: Any) -> Option:
        if path.startswith("torch."):
            return Option(f"with `{config.split(path)[1]}={value}`", config={path: value})
        options = target.settings.options | {path: value}
        return Option(f"with `{path}={value}`", flags={"options": options})

    return [switched(path, value) for path, value in target.switches().items()]


def together(options: list[Option]) -> Option:
    entries = {path: value for option in options for path, value in option.config.items()}
    return Option(f"with {len(options)} of Inductor's optimisations off at once", config=entries)
