"""Says what was and was not checked in a watched program that left nothing to shrink."""

from dataclasses import dataclass, field
from typing import Any

from graphmin_widget.checks.check import Check
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.session.find_in_source import NotInSource, with_reason
from graphmin_widget.session.not_found import FailedAsAWhole, NotFound
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter
from graphmin_widget.watching.program_report import ProgramReport
from graphmin_widget.watching.sighting import Sighting
from graphmin_widget.watching.tally import counted

_OVERWRITTEN = "output of CUDAGraphs that has been overwritten"
_ABOUT_CUDA_GRAPHS = (
    "The program read a result of a compiled call after a later call had overwritten it. CUDA "
    'graphs (mode="reduce-overhead") reuse their memory, so no graph is at fault. Clone the '
    "results that you keep, or call torch.compiler.cudagraph_mark_step_begin() before each step."
)


@dataclass
class ProgramSummary:
    """The search fills in the later fields as it tries things."""

    report: ProgramReport
    check: Check
    given: dict[str, Any]
    not_reproduced: list[Sighting] = field(default_factory=list)
    last_calls: NotFound | None = None
    as_a_whole: FailedAsAWhole | None = None
    random_graphs: int = 0
    whole_calls: int = 0
    in_python: NotInSource | None = None

    def error(self) -> GraphminError:
        verdict, is_healthy = self._verdict()
        if self.in_python and not is_healthy:
            verdict = str(with_reason(GraphminError(verdict), self.in_python))
        parts = [verdict, self._checked(), self._unchecked(), self._hints() if is_healthy else ""]
        error = self.report.error
        if error and error.text not in verdict:
            parts.append(f"The program ended with this error:\n\n{error.text}")
        kind = NothingFails if is_healthy else GraphminError
        return kind("\n\n".join(filter(None, parts)))

    def _verdict(self) -> tuple[str, bool]:
        """The first paragraph, and whether the compiled code is known to be free of the failure."""
        report = self.report
        if report.error and _OVERWRITTEN in report.error.text:
            return _ABOUT_CUDA_GRAPHS, False
        again = self.last_calls.error() if self.last_calls else None
        if again and not isinstance(again, NothingFails):
            return str(again), False
        if self.as_a_whole:
            return str(self.as_a_whole.error()), False
        for sighting in self.not_reproduced:
            details = f"\n\n{sighting.failure.message}" if sighting.failure else ""
            advice = "Raise timeout= if it was only slow. " if sighting.check.is_fatal else ""
            return (
                f"{sighting}, but its graph does not do so when it is run alone, so there is "
                f"nothing to shrink. {advice}The cause may be state outside the graph, or a rare "
                f"event such as a race.{details}"
            ), False
        for other in (each for each in report.sightings if not each.is_doubtful):
            return (
                "The failure that was asked for was not found, but there is another. "
                f'{other}. Pass check="auto" to shrink it.'
            ), True
        if report.error and report.error_is_compiled:
            return (
                "The failure that was asked for was not found, but a compiled call raised "
                f'{report.error.title}. Pass check="auto" to shrink that.'
            ), True
        if report.nan_arrival:
            return (
                "There is a NaN or an infinity, but no compiled graph made it: it came from code "
                f"that is not compiled, or from the data. {report.nan_arrival}"
            ), True
        if report.error:
            return (
                "No compiled or exported graph went wrong, so the error below has another cause.",
                True,
            )
        if again and (not report.watched.graphs or self.check.predicate or self._has_another):
            return str(again).partition(" Try:")[0], True
        return f"Nothing fails in {counted(report.watched.calls, 'compiled call')}.", True

    @property
    def _has_another(self) -> bool:
        return bool(self.last_calls and self.last_calls.has_another_failure)

    def _checked(self) -> str:
        watched, lines = self.report.watched, []
        if watched.graphs:
            runs = counted(watched.forward_runs, "forward run")
            runs += f" and {counted(watched.backward_runs, 'backward run')}"
            lines.append(
                f"{counted(watched.graphs, 'graph')} ran in {counted(watched.calls, 'call')}. "
                f"{runs} were compared with eager mode on the same inputs, and every result was "
                "searched for NaN and infinity."
            )
        if watched.rounding:
            lines.append(f"Some differ only by rounding. At worst, {watched.rounding}.")
        if self.random_graphs:
            graphs = counted(self.random_graphs, "graph")
            lines.append(f"The first run of {graphs} was compared with its random values fixed.")
        if self.last_calls and self.last_calls.has_passed:
            lines.append(
                "Each export was made again, run, and compared with the model."
                if isinstance(target_of(self.last_calls.settings), Exporter)
                else "The last call of each function was compiled and run again by itself."
            )
        if self.whole_calls:
            functions = counted(self.whole_calls, "function")
            lines.append(f"The last call of {functions} was also compared with eager as a whole.")
        if self.in_python and self.in_python.calls:
            calls = counted(self.in_python.calls, "call")
            lines.append(
                f"The results and side effects of {calls} were compared with an uncompiled run."
            )
        if self.report.has_recompiled:
            lines.append("Code that was compiled before the block was compiled again to watch it.")
        return _listed("Checked:", lines)

    def _unchecked(self) -> str:
        lines = [*self.report.watched.unchecked, "code that ran uncompiled, and subprocesses"]
        if self.in_python and self.in_python.why:
            lines.append(f"how Dynamo handles the Python, because {self.in_python.why}")
        return _listed("Not checked:", lines)

    def _hints(self) -> str:
        report, check, hints = self.report, self.check, []
        if report.sightings and not all(each.is_doubtful for each in report.sightings):
            return ""
        masks = [each for each in report.sightings if not each.moment.in_backward]
        if masks and "nan" not in check.kinds:
            hints.append(f'{masks[0]}, perhaps on purpose. Pass check="nan" to shrink that.')
        ran_backward = any(last.call.settings.backward for last in report.last_calls)
        if (
            not ran_backward
            and report.watched.graphs
            and any("no_grad" not in c.call.settings.state for c in report.last_calls)
        ):
            hints.append("No backward pass ran. Pass backward=True to check gradients too.")
        if report.watched.rounding and check.rtol is None and check.atol is None:
            hints.append(
                "To shrink a difference that small, use checks.mismatch(rtol=..., atol=...)."
            )
        return _listed("You could try:", [] if report.nan_arrival or check.predicate else hints)


def _listed(heading: str, lines: list[str]) -> str:
    return heading + "".join(f"\n  - {line}" for line in lines) if lines else ""
