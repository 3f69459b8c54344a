"""The subject of a search: either a ready case, or the user's call."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from graphmin_widget.capturing import fx_graphs, graph_capture, object_graph
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall
from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.report import Report
from graphmin_widget.targets import target_of
from graphmin_widget.workers.executor import Executor

_NO_IMPORT = re.compile("ModuleNotFoundError|ImportError|Can't get attribute")


@dataclass(frozen=True)
class UserCall:
    """The user's call, with a copy for workers if one can be made that behaves the same."""

    call: Call
    packed: PackedCall | None = None
    why_not_packed: str = ""

    @staticmethod
    def of(call: Call, executor: Executor, check: Check) -> "UserCall":
        if call.in_parts or not executor.pool.isolated:
            return UserCall(call)
        objects = object_graph.reachable((call.model, call.args, call.kwargs))
        # A crash or a hang must be kept out of this process, even at the price of a lossy copy.
        if not check.is_fatal and (lost := object_graph.lost_in_copy(objects)):
            return UserCall(call, None, lost)
        try:
            return UserCall(call, PackedCall.of(call, executor.folder))
        except Exception as error:
            return UserCall(call, None, f"it cannot be sent to another process ({error})")

    def run(self, executor: Executor, job: Callable[..., None], *arguments: Any) -> Report:
        """Runs `job(call, *arguments, emit)` on the copy in a worker, or else in this process."""
        target = target_of(self.call.settings)
        if not (self.packed and executor.pool.isolated):
            executor.warm_up(target)
            with executor.in_this_process():
                return executor.run(partial(job, self.call, *arguments))
        sent = partial(job, self.packed, *arguments)
        ticket = executor.submit(sent, graph_capture.TIME_TO_TRACE)
        executor.warm_up(target)  # on another core, while the job runs
        report = executor.run(sent, ticket, graph_capture.TIME_TO_TRACE)
        error = report.error
        if not (executor.cluster and error and _NO_IMPORT.search(error.text)):
            return report
        with executor.off_the_cluster():  # a graph seldom needs the packages that its model does
            return executor.run(sent, None, graph_capture.TIME_TO_TRACE)


Subject = Case | UserCall


def subject_of(call: Call, executor: Executor, check: Check) -> Subject:
    """Takes a snapshot of the user's objects if it can, so that they are free to change later."""
    if fx_graphs.is_graph(call):
        return fx_graphs.case_of(call, executor.folder)
    return UserCall.of(call, executor, check)
