"""What a failure is looked for in: a ready case, or the user's call."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from graphmin_widget.capture import fx_graphs, graph_capture, object_graph
from graphmin_widget.capture.call import Call
from graphmin_widget.capture.packed_call import PackedCall
from graphmin_widget.case.case import Case
from graphmin_widget.checks.report import Report
from graphmin_widget.workers.executor import Runner

_NO_IMPORT = re.compile("ModuleNotFoundError|ImportError|Can't get attribute")


@dataclass(frozen=True)
class UserCall:
    """The user's call, with a copy for workers if one can be made that behaves the same."""

    call: Call
    packed: PackedCall | None = None
    why_not_packed: str = ""

    @staticmethod
    def of(call: Call, runner: Runner) -> "UserCall":
        if call.in_parts or not runner.pool.isolated:
            return UserCall(call)
        objects = object_graph.reachable((call.model, call.args, call.kwargs))
        # A crash or a hang must be kept out of this process, even at the price of a lossy copy.
        if not runner.check.is_fatal and (lost := object_graph.lost_in_copy(objects)):
            return UserCall(call, None, lost)
        try:
            return UserCall(call, PackedCall.of(call, runner.folder))
        except Exception as error:
            return UserCall(call, None, f"it cannot be sent to another process ({error})")

    def run(self, runner: Runner, job: Callable[..., None], *arguments: Any) -> Report:
        """Runs `job(call, *arguments, emit)` on the copy in a worker, or else in this process."""
        if not (self.packed and runner.pool.isolated):
            with runner.in_this_process():
                return runner.run(partial(job, self.call, *arguments))
        sent = partial(job, self.packed, *arguments)
        report = runner.run(sent, None, graph_capture.TIME_TO_TRACE)
        error = report.last("error")
        if not (runner.cluster and error and _NO_IMPORT.search(error.text)):
            return report
        with runner.off_the_cluster():  # a graph seldom needs the packages that its model does
            return runner.run(sent, None, graph_capture.TIME_TO_TRACE)


Subject = Case | UserCall


def subject_of(call: Call, runner: Runner) -> Subject:
    """Takes what it needs from the user's objects at once, so that they are free to change."""
    if fx_graphs.is_graph(call):
        return fx_graphs.case_of(call, runner.folder)
    return UserCall.of(call, runner)
