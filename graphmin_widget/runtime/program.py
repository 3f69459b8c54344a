"""Loads a case's function from the same source text that its repro script contains."""

import contextlib
import itertools
import linecache
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.restoring import SEED, Restorer
from graphmin_widget.case.source import FunctionSource, function_source
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.runtime.observation import Observation, observe, on_host

FILENAME = re.compile(r"<graph(?: \d+)?>")
_serial = itertools.count()


class Program:
    function: Callable[..., Any]  # while it is loaded

    def __init__(self, case: Case, source: FunctionSource | None = None) -> None:
        self.case, self._source = case, source or function_source(case.graph)
        # It sees the results before they leave the device.
        self.on_run: Callable[[Observation], None] = lambda seen: None
        # A new file name and code object, or Dynamo would reuse what it learnt from the last one.
        self._filename = f"<graph {next(_serial)}>"
        # Dynamo imports the module of a function that it inlines into torch's own code.
        self._module = types.ModuleType(self._filename.strip("<>").replace(" ", "_"))

    @contextlib.contextmanager
    def loaded(self) -> Iterator[None]:
        text, module = self._source.text, self._module
        sys.modules[module.__name__] = module
        linecache.cache[self._filename] = (len(text), None, text.splitlines(True), self._filename)
        try:
            exec(compile(text, self._filename, "exec"), self._scope())
            self.function = module.fn
            yield
        finally:
            linecache.cache.pop(self._filename, None)
            del sys.modules[module.__name__]

    def evaluate(self, write: Callable[[Printer], str]) -> Any:
        """The value of the expression that `write` prints, which may refer to `fn`."""
        text = write(self._source.printer)
        return eval(compile(text, __file__, "eval"), self._scope())

    def arguments(self, restorer: Restorer) -> list[Any]:
        nodes = self._source.parameters.values()
        return restorer.restore([self.case.inputs.get(n.name, n.attribute) for n in nodes])

    def nodes_in(self, trace: str) -> list[Node]:
        """The nodes whose lines a traceback or stack dump passes through."""
        numbers = re.findall(FILENAME.pattern + r'"?(?:, line |:)(\d+)', trace)
        names = (self._source.lines.get(int(number)) for number in numbers)
        return [self.case.graph[name] for name in dict.fromkeys(names) if name]

    def run(self, function: Callable[..., Any], marks: bool = False) -> Observation:
        """Calls `function` on fresh inputs. `marks` adds Dynamo's annotations to them."""
        case = self.case
        restorer = Restorer(case.values, case.written, marks=marks)
        arguments = self.arguments(restorer)
        global_state.seed(SEED, case.settings.device)
        seen = observe(case, function(*arguments), restorer)
        accelerators.synchronize(case.settings.device)
        self.on_run(seen)
        return on_host(case, seen)

    def _scope(self) -> dict[str, Any]:
        """The module's globals, with every import and object that the printed source needs."""
        printer, scope = self._source.printer, vars(self._module)
        new = {name: value for name, value in printer.foreign.items() if name not in scope}
        scope.update(Restorer(()).restore(new))
        exec("".join(f"import {module}\n" for module in ("torch", *printer.imports)), scope)
        return scope
