"""Runs a case the way that its repro script will: as a plain function under `torch.compile`."""

import contextlib
import itertools
import linecache
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from graphmin_widget._torch import config
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.restoring import SEED, Restorer
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import case_source
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.runtime.observation import Observation, observe

# The profiling executor specialises a scripted function, and fuses it, only after some calls.
TORCHSCRIPT_RUNS = 4
FILENAME = re.compile(r"<graph(?: \d+)?>")
# Cached graphs skip patched lowerings and compile-time warnings. The C++ cache stays on.
ALWAYS_COMPILE = {
    "torch._inductor.config.fx_graph_cache": False,
    "torch._inductor.config.fx_graph_remote_cache": False,
    "torch._functorch.config.enable_autograd_cache": False,
    "torch._dynamo.config.automatic_dynamic_local_pgo": False,
    "torch._dynamo.config.suppress_errors": False,
    "torch._dynamo.config.repro_after": None,
}
_serial = itertools.count()


class Program:
    def __init__(self, case: Case) -> None:
        self.case = case
        self._source = case_source(case)
        # A new file name and code object, or Dynamo would reuse what it learnt from the last one.
        self._filename = f"<graph {next(_serial)}>"
        self._compiled: Callable[..., Any] | None = None

    @contextlib.contextmanager
    def loaded(self) -> Iterator[None]:
        text, printer = self._source.text, self._source.printer
        imports = "".join(f"import {module}\n" for module in ("torch", *printer.imports))
        # Dynamo imports the module of a function that it inlines into torch's own code.
        module = types.ModuleType(self._filename.strip("<>").replace(" ", "_"))
        scope = vars(module)
        scope.update(Restorer(()).restore(printer.foreign))
        sys.modules[module.__name__] = module
        linecache.cache[self._filename] = (len(text), None, text.splitlines(True), self._filename)
        try:
            exec(imports, scope)
            exec(compile(text, self._filename, "exec"), scope)
            self.function = scope["fn"]
            yield
        finally:
            linecache.cache.pop(self._filename, None)
            del sys.modules[module.__name__]

    def arguments(self, restorer: Restorer) -> list[Any]:
        nodes = self._source.parameters.values()
        return restorer.restore([self.case.inputs.get(n.name, n.attribute) for n in nodes])

    def run_eagerly(self) -> Observation:
        return self._run(self.function, marks=False)

    def run_compiled(self) -> Observation:
        settings = self.case.settings
        if settings.backend is None:
            return self.run_eagerly()
        with config.patched(ALWAYS_COMPILE):
            compiled = self._compiled = self._compiled or compile_with(self.function, settings)
            for _ in range(TORCHSCRIPT_RUNS - 1 if settings.backend == "torchscript" else 0):
                self._run(compiled, marks=False)
            return self._run(compiled, marks=settings.backend != "torchscript")

    def nodes_in(self, trace: str) -> list[Node]:
        """The nodes whose lines a traceback or stack dump passes through."""
        numbers = re.findall(FILENAME.pattern + r'"?(?:, line |:)(\d+)', trace)
        names = (self._source.lines.get(int(number)) for number in numbers)
        return [self.case.graph[name] for name in dict.fromkeys(names) if name]

    def _run(self, function: Callable[..., Any], marks: bool) -> Observation:
        case = self.case
        restorer = Restorer(case.values, case.written, marks=marks)
        arguments = self.arguments(restorer)
        global_state.seed(SEED, case.settings.device)
        seen = observe(case, function(*arguments), restorer)
        accelerators.synchronize(case.settings.device)
        return seen


def compile_with(function: Callable[..., Any], settings: Settings) -> Callable[..., Any]:
    if settings.backend == "torchscript":
        return torch.jit.script(function)
    return torch.compile(function, **settings.compile_keywords)


def optimized_graph() -> str | None:
    """What TorchScript's executor last ran."""
    graph = torch.jit.last_executed_optimized_graph()
    return str(graph) if graph else None
