"""The user's call, and where its jobs run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from graphmin_widget.capturing import graph_capture, object_graph
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.system.confinement import REFUSAL
from graphmin_widget.targets import target_of
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.pool import CannotSend

_NO_IMPORT = re.compile("ModuleNotFoundError|ImportError|Can't get attribute")


@dataclass(frozen=True)
class UserCall:
    """The user's call, with a copy for workers if one can be made that behaves the same."""

    call: Call  # its model is None if another process made it
    packed: PackedCall | None = None
    why_not_packed: str = ""
    may_run_here: bool = True  # False for a program that was watched, which has had its one run

    @staticmethod
    def of(call: Call, executor: Executor, check: Check) -> "UserCall":
        if call.in_parts or not executor.pool.isolated:
            return UserCall(call)
        objects = object_graph.reachable((call.model, call.args, call.kwargs))
        # A crash or a hang must be kept out of this process, even at the price of a lossy copy.
        if not check.is_fatal and (lost := object_graph.lost_in_copy(objects)):
            return UserCall(call, None, lost)
        return replace(UserCall.saved(call, executor.folder), may_run_here=True)

    @staticmethod
    def saved(call: Call, folder: Path | None) -> "UserCall":
        """For a watched program. Even a copy that loses something is better than a second run."""
        try:
            return UserCall(call, PackedCall.of(call, folder), may_run_here=False)
        except Exception as error:
            return UserCall(call, None, f"it cannot be sent to another process ({error})", False)

    def with_settings(self, settings: Settings) -> "UserCall":
        packed = self.packed and replace(self.packed, settings=settings)
        return replace(self, call=replace(self.call, settings=settings), packed=packed)

    def run(self, executor: Executor, job: Callable[..., None], *arguments: Any) -> Report:
        """Runs `job(call, *arguments, emit)` on the copy in a worker, or else in this process."""
        if not self.may_run_here:
            if not self.packed:
                raise CannotSend(self.why_not_packed)
            with executor.at("confined"):
                return self._in_worker(executor, partial(job, self.packed, *arguments))
        if self.packed and executor.pool.isolated:
            report = self._in_worker(executor, partial(job, self.packed, *arguments))
            # The user has handed us this model to call, so a model that writes a file may do so.
            if not (report.error and REFUSAL.search(report.error.message)):
                return report
        executor.warm_up(target_of(self.call.settings))
        with executor.at("here"):
            return executor.run(partial(job, self.call, *arguments))

    def _in_worker(self, executor: Executor, job: Job) -> Report:
        ticket = executor.submit(job, graph_capture.TIME_TO_TRACE)
        executor.warm_up(target_of(self.call.settings))  # on another core, while the job runs
        report = executor.run(job, ticket, graph_capture.TIME_TO_TRACE)
        error = report.error
        if not (executor.cluster and error and _NO_IMPORT.search(error.text)):
            return report
        with executor.off_the_cluster():  # a graph seldom needs the packages that its model does
            return executor.run(job, None, graph_capture.TIME_TO_TRACE)
