"""The smallest failing case that a run has found."""

import os
import tempfile
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import fx

from graphmin_widget import arguments
from graphmin_widget.case.case import Case
from graphmin_widget.case.to_dot import to_dot
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.diagnose.bug_report import bug_report
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.repro.writer import Repro
from graphmin_widget.session import output_paths
from graphmin_widget.session.session import Run
from graphmin_widget.system.atomic_write import write_whole
from graphmin_widget.view.page import page
from graphmin_widget.workers import devices

if TYPE_CHECKING:
    import graphviz


class Result:
    def __init__(self, run: Run) -> None:
        point, ledger = run.state.best, run.ledger
        self._run, self._checkpoint = run, point
        self.failure = point.failure
        self.settings = point.case.settings
        self.failure_rate = run.state.rate.failed / run.state.rate.runs
        self.queries = ledger.totals.queries
        self.run_dir = ledger.folder.path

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
        path = arguments.path("path", path)
        output_paths.require_for_script("path", path, self.run_dir)
        point, case, writer = self._checkpoint, self._case(), self._run.ledger.writer
        with output_paths.writing(path):
            if point.confirmed:
                repro = writer.write(path, point.failing_line())
            else:
                repro = writer.write_unchecked(path, case, point.failure)
        if repro.note:
            warnings.warn(f"{path}: {repro.note}", stacklevel=2)
        return repro

    def write_html(self, path: str | os.PathLike[str], values: bool = False) -> Path:
        """Writes one page that replays the run so far, offline and without Python.

        It holds no tensor values unless `values` is true.
        """
        path = arguments.path("path", path)
        output_paths.require_for_page("path", path, self.run_dir)
        text = page(self._run, arguments.flag("values", values))
        with output_paths.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, text.encode())
        return path

    def explain(self) -> Explanation:
        """Tests which stage, dtypes, sizes, values and options the failure needs."""
        if explanation := self._run.explain(self._checkpoint):
            return explanation
        raise GraphminError("The explanation was paused. Ask for it again.")

    def bug_report(self) -> str:
        """Markdown for PyTorch's issue form: the script, the error, the findings and versions."""
        explanation, run = self.explain(), self._run
        # A graph from a file has only now been seen to fail.
        result = self if self._checkpoint.confirmed else Result(run)
        script = run.progress.script if result._checkpoint is run.state.best else None
        if not script:
            result._case()  # the script is going to be run
            with tempfile.TemporaryDirectory(prefix="graphmin-") as folder:
                line = result._checkpoint.failing_line()
                script = run.ledger.writer.write(Path(folder, "repro.py"), line).text
        return bug_report(result.failure, script, explanation, run.runner)

    @cached_property
    def _live(self) -> tuple[fx.GraphModule, list[Any]]:
        case = self._case()
        is_present = devices.full_name(case.settings.device)
        return to_fx(case if is_present else devices.moved(case, "cpu"))

    def _case(self) -> Case:
        self._checkpoint.require_graph()
        self._run.ledger.permit.to_build()
        return self._checkpoint.case

    def __repr__(self) -> str:
        calls = self._checkpoint.case.size.calls
        return f"<Result {self.failure.title}: {calls} call{'s' * (calls != 1)}>"
