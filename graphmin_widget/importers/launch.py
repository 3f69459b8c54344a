"""Works out how a script compiles and runs its graph, from the calls in its source."""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

import torch

from graphmin_widget.checks.check import Check
from graphmin_widget.importers.script_config import ScriptConfig
from graphmin_widget.importers.syntax import Names, Unreadable, shown
from graphmin_widget.importers.tensors import device_moved_to, dtype_in
from graphmin_widget.storage.allowlist import objection_to_backend

_COMPARISONS = {"same_two_models", "inductor_accuracy_fails", "backend_aot_accuracy_fails"}
_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


@dataclass
class Launch:
    names: Names
    config: ScriptConfig
    backend: str = "inductor"
    keywords: dict[str, Any] = field(default_factory=dict)  # of torch.compile
    after_dynamo: bool = False  # captured before AOTAutograd, so it has no backward yet
    accuracy: bool = False
    symbolic: bool = False
    training: bool = True
    no_grad: bool = False
    autocast: bool = False
    autocast_dtype: torch.dtype | None = None
    device: str | None = None  # where it moves the module
    save_dir: str = ""
    error_text: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def check(self) -> Check:
        if self.accuracy:
            return Check(("mismatch",))
        return Check(("exception",), re.escape(self.error_text)) if self.error_text else Check()

    def read(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            match node:
                case ast.Call():
                    self._read_call(node)
                case ast.Constant("dynamo_accuracy_minifier_backend"):
                    self.accuracy = True

    def _read_call(self, call: ast.Call) -> None:
        path, given = self.names.path(call.func), self.names.arguments(call)
        name = path.rpartition(".")[2]
        if name == "run_repro":
            self._read_run_repro(given, path)
        elif path in ("torch.compile", "torch._dynamo.optimize"):
            first = "model" if name == "compile" else "backend"
            self._read_compile(self.names.arguments(call, first))
        elif "compiler_name" in given:
            self._read_compiler_name(given["compiler_name"])
        elif name in _COMPARISONS:
            self.accuracy = True
        elif name == "run_fwd_maybe_bwd":
            self.after_dynamo = True
            self.config.forward_only |= bool(self._given(given, "only_fwd"))
        elif name == "autocast":
            self.autocast = self._given(given, "enabled") is not False
            if "dtype" in given:
                self.autocast_dtype = dtype_in(given["dtype"], self.names, torch.float16)
        elif name == "InputReader":
            self.save_dir = str(self._given(given, "save_dir") or "")
        elif name == "make_fx":
            self.symbolic = self._given(given, "tracing_mode") == "symbolic"
        elif path in ("torch.no_grad", "torch.inference_mode"):
            self.no_grad = True
        elif path == "mod.eval":
            self.training = False
        elif isinstance(call.func, ast.Attribute) and _is_the_module(call.func.value):
            self.device = device_moved_to(call, self.names) or self.device

    def _read_run_repro(self, given: dict[str, ast.expr], path: str) -> None:
        self.after_dynamo = "after_dynamo" in path or "backend" in given
        self.accuracy = bool(self._given(given, "accuracy"))
        self.training = not self.accuracy
        self.autocast = bool(self._given(given, "autocast"))
        self.symbolic = self._given(given, "tracing_mode") == "symbolic"
        self.save_dir = str(self._given(given, "save_dir") or "")
        self.error_text = str(self._given(given, "check_str") or "")
        if "backend" in given:
            self._read_backend(given["backend"])

    def _read_compile(self, given: dict[str, ast.expr]) -> None:
        self.after_dynamo = True
        # An older launcher wraps the minifier, and gives it the backend as `compiler_name`.
        if "backend" in given and not isinstance(given["backend"], ast.Name):
            self._read_backend(given["backend"])
        if (dynamic := self._given(given, "dynamic")) is not None:
            self.keywords["dynamic"] = bool(dynamic)
        self.keywords["fullgraph"] = bool(self._given(given, "fullgraph"))
        self.keywords["mode"] = self._given(given, "mode")
        if self.keywords["mode"] not in _MODES:
            cause = f"{shown(given['mode'])} is not a mode of the compiler."
            raise Unreadable(given["mode"], cause)
        if isinstance(options := given.get("options"), ast.Dict):
            for key, value in zip(options.keys, options.values, strict=True):
                name = str(getattr(key, "value", "")).replace("-", "_")
                self.config.set(f"torch._inductor.config.{name}", value)

    def _read_compiler_name(self, expression: ast.expr) -> None:
        if getattr(expression, "value", None) == "inductor_accuracy":
            self.accuracy = True
        else:
            self._read_backend(expression)

    def _read_backend(self, expression: ast.expr) -> None:
        name = self.names.constant(expression)
        if name in (None, "None"):
            self.notes.append("The script does not name its backend, so Inductor is used.")
        elif objection := objection_to_backend(name):
            raise Unreadable(expression, f"{objection}. Name one such as 'inductor'.")
        else:
            self.backend = name

    def _given(self, given: dict[str, ast.expr], name: str) -> Any:
        return self.names.constant(given[name]) if name in given else None


def _is_the_module(expression: ast.expr) -> bool:
    match expression:
        case ast.Name("mod") | ast.Call(ast.Name("Repro")):
            return True
    return False
