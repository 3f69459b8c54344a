"""Writes a case as a script that is fit for a bug report."""

import itertools
import re
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphmin_widget._torch import config, custom_ops
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Ref, fresh_name
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.specs import TensorSpec, is_accelerator
from graphmin_widget.case.values import ObjectValue, TensorValue, tensor_values
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.kinds import KINDS
from graphmin_widget.checks.kinds.kind import indented
from graphmin_widget.checks.rate import ALWAYS, Rate
from graphmin_widget.repro.embed_source import UserCode, is_example
from graphmin_widget.repro.naming import Anonymizer, plain_inputs, with_names
from graphmin_widget.repro.repro_data import ReproData
from graphmin_widget.repro.script_inputs import InputWriter
from graphmin_widget.runtime import global_state
from graphmin_widget.targets import target_of
from graphmin_widget.targets.python import Python

# The script tries a flaky failure more often than the search did, so readers surely see it.
_EXTRA_TRIES_FACTOR = 3


@dataclass(frozen=True)
class Recipe:
    """What a script needs to know besides the case."""

    check: Check
    setup: Callable[[], Any] | None
    timeout: float
    rate: Rate = ALWAYS
    torch_version: str = str(torch.__version__)
    anonymizer: Anonymizer | None = None


@dataclass(frozen=True)
class Script:
    title: str
    body: str
    data: ReproData
    missing: list[str]  # names of the user's code that were left as a TODO
    is_pure_torch: bool
    torch_version: str
    has_own_code: bool

    def text(self, note: str = "") -> str:
        # Wrapping folds every kind of line break, so a message cannot leave its comment.
        sentences = (f"{self.title}, with torch {self.torch_version}.", note)
        lines = (line for text in sentences for line in textwrap.wrap(_printable(text), 98))
        return "".join(f"# {line}\n" for line in lines) + self.body


def script_for(case: Case, failure: Failure, recipe: Recipe, data: ReproData) -> Script:
    if recipe.anonymizer:
        case, failure = recipe.anonymizer.for_script(case, failure)
    if Python.applies(case.settings, recipe.check):
        return _python_script(case, failure, recipe, data)
    case, failure = with_names(case, failure, plain_inputs(case, failure))
    return _Composer(case, failure, recipe, data).script()


def _python_script(case: Case, failure: Failure, recipe: Recipe, data: ReproData) -> Script:
    body, printer = Python(case.settings, recipe.check).script(case, failure), Printer()
    own = UserCode(printer.imports)
    if recipe.setup:
        call = f"{printer(recipe.setup)}()"
        for name, value in printer.foreign.items():
            own.bind(name, value)
        imports = "\n".join(f"import {name}" for name in sorted({"torch", *printer.imports}))
        body = "\n\n\n".join([imports, *own.blocks, call, body])
    packages = set(re.findall(r"^\s*(?:import|from) (\w+)", body, re.MULTILINE))
    is_pure = not recipe.setup and packages <= {"torch", "numpy", *sys.stdlib_module_names}
    return Script(
        failure.title, body, data, own.missing, is_pure, recipe.torch_version, bool(recipe.setup)
    )


class _Composer:
    """Puts a script together. The failure's kind makes its ending from these `ScriptParts`."""

    def __init__(self, case: Case, failure: Failure, recipe: Recipe, data: ReproData) -> None:
        self.case, self.failure, self._recipe, self._data = case, failure, recipe, data
        self.check, self.timeout = recipe.check, recipe.timeout
        self._kind, self._has_local_inputs = KINDS[failure.kind], False
        check = recipe.check if failure.kind == "custom" else replace(recipe.check, predicate=None)
        self._target = target_of(case.settings, check)
        self._source = self._target.source(case)
        self.printer, self.arguments = self._source.printer, ", ".join(self._source.parameters)
        self._across_devices = failure.kind == "mismatch" and self._target.compares_devices
        device = "device" if self._across_devices else None
        self._inputs = InputWriter(case, self.printer, data, device, self._target.uses_dynamo)
        self._out = fresh_name("out", self.printer.taken)

    @property
    def input_lines(self) -> list[str]:
        return self._inputs.lines

    def script(self) -> Script:
        case, printer, function = self.case, self.printer, self._source.text
        for name, node in self._source.parameters.items():
            self._inputs.assign(name, case.inputs.get(node.name, node.attribute))
        settings, ending = self._settings(), self._repeated(self._kind.ending(self))
        if self._across_devices:
            function = function.replace(printer(torch.device(case.settings.device)), "device")

        own = UserCode(printer.imports)
        paths = dict.fromkeys(node.path for node in case.graph.walk())
        operators = {op.name: op for op in map(custom_ops.behind, paths) if op}
        for op in operators.values():
            if op.implementation or not self._recipe.setup:  # or `setup` is what defines it
                own.define(op)
        for name, value in list(printer.foreign.items()):
            own.bind(name, value)
        clashes = (own.names - printer.foreign.keys()) & printer.taken
        if clashes and not self._has_local_inputs:
            ending = ["def main():", *indented(ending), "", "", "main()"]
        preamble = self._data.preamble(printer.imports)

        imports = sorted(
            {"torch", *printer.imports}, key=lambda name: (name.startswith("torch"), name)
        )
        head = "\n".join(f"import {name}" for name in imports)
        parts = [head, *own.blocks, "\n".join(settings), function, "\n".join([*preamble, *ending])]
        blocks = [part.strip("\n") for part in parts if part]
        body = blocks[0]
        for before, block in itertools.pairwise(blocks):
            has_def = any(
                re.search(r"^(def|class) ", text, re.MULTILINE) for text in (before, block)
            )
            body += "\n" * (3 if has_def else 2) + block
        return Script(
            self.failure.title,
            body + "\n",
            self._data,
            own.missing,
            not own.blocks or (not operators and all(map(is_example, printer.foreign.values()))),
            self._recipe.torch_version,
            bool(own.blocks or printer.foreign),
        )

    def _settings(self) -> list[str]:
        settings, printer, setup = self.case.settings, self.printer, self._recipe.setup
        lines = [f"{printer(setup)}()"] if setup else []
        must_compile = setup or self._kind.needs_a_compile or self._compiles_again
        afresh = self._target.config_to_compile_afresh() if must_compile else {}
        for path, value in (settings.config | afresh | self._target.config_for_check()).items():
            printer.imports.add(config.split(path)[0])
            lines.append(f"{path} = {printer(value)}")
        if index := torch.device(settings.device).index:
            lines.append(f"torch.accelerator.set_device_index({index})")
        return lines + self._switches(block=False)

    def _switches(self, block: bool, state: dict[str, Any] | None = None) -> list[str]:
        state = self.case.settings.state if state is None else state
        switches = {
            name: s
            for name, s in global_state.SWITCHES.items()
            if name in state and s.block == block
        }
        return [
            switch.source.format(self.printer(state[name])) for name, switch in switches.items()
        ]

    @property
    def _compiles_again(self) -> bool:
        rate = self._recipe.rate
        return rate.is_flaky and self._target.uses_dynamo and not rate.at_run_time

    def _repeated(self, ending: list[str]) -> list[str]:
        rate = self._recipe.rate
        if not rate.is_flaky:
            return ending
        body = ["torch.compiler.reset()", *ending] if self._compiles_again else ending
        return [
            f"# {rate}",
            f"for _ in range({_EXTRA_TRIES_FACTOR * rate.tries}):",
            *indented(body),
        ]

    def compiled(self) -> str:
        return self._target.expression(self.printer)

    def compiled_run(self) -> list[str]:
        return self._target.script_run(self)

    def run_function(self, result: str) -> list[str]:
        self._has_local_inputs, f = True, fresh_name("f", self.printer.taken)
        body = [*self._inputs.lines, *self.call(f), *([f"return {result}"] if result else [])]
        return [f"def run({f}):", *indented(body), "", ""]

    def both_runs(self) -> list[str]:
        return self._target.script_comparison(self.printer)

    def call(self, function: str) -> list[str]:
        case, out, where = self.case, self._out, self.failure.difference
        is_read = case.settings.backward or (where and where.place == "output")
        is_random = any(node.facts.random for node in case.graph.nodes)
        lines = [f"torch.manual_seed({SEED})"] if is_random else []
        call = f"{function}({self.arguments})"
        lines.append(f"{out} = {call}" if is_read else call)
        backward_state = case.settings.backward_state if case.settings.backward else None
        forward, lines = (lines, []) if backward_state is not None else ([], lines)
        if case.settings.backward:
            returns = case.graph.returns
            is_flat = isinstance(returns, tuple | list) and all(
                isinstance(r, Ref) and isinstance(case.graph[r.name].facts.spec, TensorSpec)
                for r in returns
            )
            if is_flat:
                outputs = f"[o for o in {out} if o.requires_grad]"
            else:
                members = f"torch.utils._pytree.tree_leaves({out})"
                outputs = f'[o for o in {members} if getattr(o, "requires_grad", False)]'
            lines += [
                f"{name}.detach().mul_(1)  # any change in place"
                for name, node in self._source.parameters.items()
                if getattr(case.inputs.get(node.name), "is_changed_later", False)
            ]
            lines += [
                f"outputs = {outputs}",
                "seeds = [torch.arange(o.numel()).cos().view(o.shape).to(o) for o in outputs]",
                "torch.autograd.backward(outputs, seeds)",
            ]
        if is_accelerator(case.settings.device):  # or a kernel's fault would go unnoticed
            lines.append("torch.accelerator.synchronize()")
        return [*self.in_blocks(forward), *self.in_blocks(lines, backward_state)]

    def in_blocks(self, lines: list[str], state: dict[str, Any] | None = None) -> list[str]:
        blocks = self._switches(True, state)
        return [f"with {', '.join(blocks)}:", *indented(lines)] if blocks and lines else lines

    def value_at(self, where: Difference) -> str:
        case = self.case
        if where.place == "output":
            path = _path_to(where.name, case.graph.returns) or []
            return self._out + "".join(f"[{self.printer(key)}]" for key in path)
        node = case.graph[where.name]
        name = next(
            n
            for n, p in self._source.parameters.items()
            if p.name == node.name or (p.target or None) == node.target
        )
        value = case.inputs.get(node.name, node.attribute)
        if isinstance(value, ObjectValue):
            if where.place == "input":
                return f"{name}.state_dict()"
            return f"[p.grad for p in {name}.parameters()]"
        if where.place == "input":
            return name
        grads = [
            f"{self._inputs.grad_leaves[v]}.grad"
            for v in tensor_values(value)
            if v.spec.requires_grad
        ]
        return grads[0] if isinstance(value, TensorValue) else f"[{', '.join(grads)}]"


def _path_to(name: str, returns: Any) -> list[Any] | None:
    if isinstance(returns, Ref):
        return [] if returns.name == name else None
    if isinstance(returns, dict | list | tuple):
        for key, item in returns.items() if isinstance(returns, dict) else enumerate(returns):
            if (rest := _path_to(name, item)) is not None:
                return [key, *rest]
    return None


def _printable(text: str) -> str:
    """Replaces unprintable characters, and breaks up anything like an encoding declaration."""
    return re.sub(
        r"coding(?=[:=])", "coding ", "".join(c if c.isprintable() else " " for c in text)
    )
