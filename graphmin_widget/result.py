"""The smallest failing case that a run has found."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import fx

from graphmin_widget import arguments
from graphmin_widget.case.case import Case
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.private_values import constants_of
from graphmin_widget.case.to_dot import to_dot
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks import echoes
from graphmin_widget.diagnose import versions
from graphmin_widget.diagnose.bug_report import bug_report
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.history.watched import counted
from graphmin_widget.repro.naming import Anonymizer
from graphmin_widget.repro.writer import Repro
from graphmin_widget.session import output_paths
from graphmin_widget.session.session import Session
from graphmin_widget.system.atomic_write import write_whole
from graphmin_widget.targets import target_of
from graphmin_widget.workers import devices

if TYPE_CHECKING:
    import graphviz


class Result:
    """The smallest failing graph found so far, with its inputs and its failure.

        result = gw.minimize(model, (x,))
        print(result.failure.title, result.graph_module.code)
        result.write_repro("repro.py")

    It does not change when the search continues. Read `minimizer.result` again for a newer one.
    """

    def __init__(self, session: Session) -> None:
        point, store = session.state.best, session.store
        self._session, self._checkpoint = session, point
        self.failure = point.failure
        self.settings = point.case.settings
        self.failure_rate = session.state.rate.failed / session.state.rate.runs
        self.queries = store.totals.queries
        self.run_dir = store.folder.path

    @property
    def graph_module(self) -> fx.GraphModule | None:
        """None if Python source was shrunk."""
        return self._module_and_inputs[0]

    @property
    def inputs(self) -> list[Any]:
        return self._module_and_inputs[1]

    @property
    def source(self) -> str:
        """The smallest failing function, as text."""
        self._checkpoint.require_graph()
        case = self._checkpoint.case
        return target_of(self.settings).shown(case).text

    @property
    def optimized_graph(self) -> str | None:
        """The graph that TorchScript ran after optimising it, for `backend="torchscript"`."""
        return self.failure.optimized_graph

    def to_dot(self) -> "graphviz.Digraph":
        return to_dot(self._checkpoint.case.graph)

    def write_repro(
        self, path: str | os.PathLike[str] = "repro.py", anonymize: bool = False
    ) -> Repro:
        """Writes a standalone script that reproduces the failure, and verifies it in a new process.

            repro = result.write_repro("repro.py")
            print(repro.verified, repro.note)

        Most scripts need only torch. If the failure involves your own backend, check, operators or
        classes, the script includes their source, imports them, or has a TODO where they belong.
        Inputs too large to print go in a `.pt` file beside the script.

        If the script could not be verified, this warns, and a comment in the script says why.

        `anonymize=True` replaces the names of your variables and modules. A comment then says
        whether any real value remains.
        """
        path = arguments.path("path", path)
        output_paths.require_for_script("path", path, self.run_dir)
        with output_paths.writing(path):
            repro = self._write(path, self._anonymizer(anonymize))
        if repro.note:
            warnings.warn(f"{path}: {repro.note}", stacklevel=2)
        return repro

    def write_html(
        self, path: str | os.PathLike[str], values: bool = False, anonymize: bool = False
    ) -> Path:
        """Writes one HTML file that replays the run so far, offline and without Python.

            result.write_html("run.html")

        The page contains no tensor values unless you pass `values=True`. With `anonymize=True` it
        has none of your names, source lines or paths either.
        """
        from graphmin_widget.view.page import page  # the engine works without the view's packages

        path = arguments.path("path", path)
        output_paths.require_for_page("path", path, self.run_dir)
        text = page(self._session, arguments.flag("values", values), self._anonymizer(anonymize))
        with output_paths.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, text.encode())
        return path

    def explain(self, pythons: Sequence[str | os.PathLike[str]] = ()) -> Explanation:
        """Finds the step of the compiler that is at fault, and tests what the failure needs.

            why = result.explain(pythons=["nightly/bin/python"])
            print(why.culprit, why.workaround, why.versions)

        The script is also run under each of `pythons`, which need only torch.
        """
        others = versions.interpreters(pythons)
        if not (explanation := self._session.explain(self._checkpoint)):
            raise GraphminError("The explanation was paused. Call explain() again.")
        return self._confirmed()._on_versions(explanation, others) if others else explanation

    def bug_report(self, anonymize: bool = False) -> str:
        """Returns Markdown for PyTorch's issue form: the cause, script, error and versions.

            Path("issue.md").write_text(result.bug_report())

        `anonymize=True` removes your names and paths.
        """
        anonymize = arguments.flag("anonymize", anonymize)
        explanation, session, result = self.explain(), self._session, self._confirmed()
        anonymizer = self._anonymizer(anonymize)
        is_saved = result._checkpoint is session.state.best and not anonymizer
        failure = result.failure
        if not (script := session.progress.script if is_saved else None):
            with tempfile.TemporaryDirectory(prefix="graphmin-") as folder:
                repro = result._write(Path(folder, "repro.py"), anonymizer)
            script, failure = repro.text, repro.failure or failure
        constants = (str(abs(each)) for each in constants_of(result._checkpoint.case.graph))
        unneeded = [each for each in constants if each not in script]

        def hide(text: str) -> str:
            text = echoes.without(echoes.for_sharing(text), unneeded)
            return anonymizer.text(text) if anonymizer else text

        target = target_of(self.settings)
        return bug_report(failure, script, explanation, session.executor, target, hide)

    def _confirmed(self) -> "Result":
        """A graph loaded from a file is first confirmed by `explain`, in a new checkpoint."""
        return self if self._checkpoint.confirmed else Result(self._session)

    def _on_versions(self, explanation: Explanation, pythons: dict[str, str]) -> Explanation:
        session, found = self._session, {each.torch: each for each in explanation.versions}
        with tempfile.TemporaryDirectory(prefix="graphmin-") as folder:
            script, executor = self._write(Path(folder, "repro.py")).path, session.executor
            for python, version in pythons.items():
                found[version] = versions.outcome(python, version, script, self.failure, executor)
        explanation = replace(explanation, versions=tuple(found.values()))
        session.save_explanation(self._checkpoint, explanation)
        return explanation

    def _write(self, path: Path, anonymizer: Anonymizer | None = None) -> Repro:
        point, case, writer = self._checkpoint, self._trusted_case(), self._session.scripts.writer
        if point.confirmed:
            return writer.write(path, point.failing_line(), None, anonymizer)
        return writer.write_unchecked(path, case, point.failure, anonymizer)

    def _anonymizer(self, anonymize: bool) -> Anonymizer | None:
        if not arguments.flag("anonymize", anonymize):
            return None
        cases = [point.case for point in self._session.checkpoints]
        # A descent copies functions that no checkpoint has, if it is rejected.
        cases += [a.candidate() for a in self._session.history if a.strategy == "descend"]
        return Anonymizer(cases)

    @cached_property
    def _module_and_inputs(self) -> tuple[fx.GraphModule | None, list[Any]]:
        if not self._checkpoint.case.graph.has_values:
            return None, []
        case = self._trusted_case()
        is_present = devices.full_name(case.settings.device)
        return to_fx(case if is_present else moved_to(case, "cpu"))

    def _trusted_case(self) -> Case:
        self._checkpoint.require_graph()
        self._session.store.trust.require_safe()
        return self._checkpoint.case

    def __repr__(self) -> str:
        graph = self._checkpoint.case.graph
        unit = "call" if graph.has_values else graph.part
        calls = sum(node.is_call for node in graph.walk())
        return f"<Result {self.failure.title}: {counted(calls, unit)}>"
