"""The class of the built-in examples."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from graphmin_widget.examples.models import Model


class Example:
    """`model` and `inputs` are made afresh, with the same values, each time that they are read."""

    def __init__(
        self,
        name: str,
        story: str,
        model_class: type[Model],
        backend: Callable[..., Any] | str | None,
        check: str = "auto",
    ) -> None:
        self.name, self.backend, self.check = name, backend, check
        self.__doc__ = inspect.cleandoc(story)
        self.summary = self.__doc__.partition("\n")[0]
        self._model_class = model_class

    @property
    def model(self) -> torch.nn.Module:
        return _seeded(self._model_class, seed=0).eval()

    @property
    def inputs(self) -> tuple[torch.Tensor, ...]:
        return _seeded(self._model_class.inputs, seed=1)

    def __repr__(self) -> str:
        return f"<{self.summary} Open it with gw.debug(gw.examples.{self.name}).>"


def _seeded(make: Callable[[], Any], seed: int) -> Any:
    """Calls `make` with only the CPU seeded. `torch.manual_seed` would seed every GPU too."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        return make()
