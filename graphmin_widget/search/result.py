"""The smallest failing case that a run has found."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import fx

from graphmin_widget.case import devices
from graphmin_widget.case.case import Case
from graphmin_widget.case.to_dot import to_dot
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks.rate import Rate
from graphmin_widget.search.history import Checkpoint
from graphmin_widget.search.permit import Permit
from graphmin_widget.storage.repro import Repro, ReproWriter

if TYPE_CHECKING:
    import graphviz


class Result:
    def __init__(
        self,
        checkpoint: Checkpoint,
        queries: int,
        run_dir: Path,
        writer: ReproWriter,
        permit: Permit,
        rate: Rate,
    ) -> None:
        self._checkpoint, self._writer, self._permit = checkpoint, writer, permit
        self.failure = checkpoint.failure
        self.settings = checkpoint.case.settings
        self.failure_rate = rate.failed / rate.runs
        self.queries = queries
        self.run_dir = run_dir

    @property
    def graph_module(self) -> fx.GraphModule:
        return self._live[0]

    @property
    def inputs(self) -> list[Any]:
        return self._live[1]

    @property
    def optimized_graph(self) -> str | None:
        """With `backend="torchscript"`, the graph that the executor ran in the end."""
        return self.failure.optimized_graph

    def to_dot(self) -> "graphviz.Digraph":
        return to_dot(self._checkpoint.case.graph)

    def write_repro(self, path: str | os.PathLike[str] = "repro.py") -> Repro:
        """Writes a script that needs only torch, and checks it in a new process.

        Warns, and says so in the script, if it could not be seen to reproduce the failure.
        """
        point, case = self._checkpoint, self._case()
        if point.confirmed:
            repro = self._writer.write(Path(path), point.failing_line())
        else:
            repro = self._writer.write_unchecked(Path(path), case, point.failure)
        if repro.note:
            warnings.warn(f"{path}: {repro.note}", stacklevel=2)
        return repro

    @cached_property
    def _live(self) -> tuple[fx.GraphModule, list[Any]]:
        case = self._case()
        is_present = devices.full_name(case.settings.device)
        return to_fx(case if is_present else devices.moved(case, "cpu"))

    def _case(self) -> Case:
        self._checkpoint.require_graph()
        self._permit.to_build()
        return self._checkpoint.case

    def __repr__(self) -> str:
        calls = self._checkpoint.case.size.calls
        return f"<Result {self.failure.title}: {calls} call{'s' * (calls != 1)}>"
