"""Chooses where a script is run in order to verify it."""

import contextlib
from functools import partial
from pathlib import Path

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.repro import verification
from graphmin_widget.repro.verification import TIME_TO_START, Launcher, ScriptEnded
from graphmin_widget.workers.cluster import remote_jobs
from graphmin_widget.workers.cluster.pool import Cluster
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.forked import Forked

_TIME_ON_A_CLUSTER = 2 * TIME_TO_START


def in_worker(executor: Executor) -> Launcher | None:
    """Returns a launcher that uses the executor's workers, if they start from a clean state."""

    def in_fork(path: Path) -> tuple[int, str]:
        report = executor.run_if_possible(partial(verification.as_main, path), None, TIME_TO_START)
        ended = report.last(ScriptEnded) or ScriptEnded(report.status)
        return ended.status, report.output + ended.output

    def on_cluster(path: Path) -> tuple[int, str]:
        job = _cluster_job(executor, path)
        return _ending(executor.run_if_possible(job, None, _TIME_ON_A_CLUSTER))

    if executor.cluster:
        return on_cluster
    return in_fork if isinstance(executor.pool, Forked) and not executor.setup else None


def in_new_interpreter(executor: Executor, path: Path) -> tuple[int, str]:
    """Works from any thread, even after `close`. It uses the cluster while that has workers."""
    cluster, device = executor.cluster, executor.device
    with contextlib.suppress(GraphminError):
        if cluster and cluster.registry.slots(device):
            with contextlib.closing(Cluster(cluster.registry, None, cluster.folder)) as pool:
                limit = executor.timeout + _TIME_ON_A_CLUSTER
                return _ending(pool.submit(_cluster_job(executor, path), limit, device).wait())
    return verification.in_new_interpreter(executor.timeout, path, executor.confines)


def _cluster_job(executor: Executor, path: Path) -> Job:
    assert executor.folder
    job = partial(verification.in_workers_interpreter, executor.timeout)
    return remote_jobs.with_files(job, path, executor.folder)


def _ending(report: Report) -> tuple[int, str]:
    ended = report.last(ScriptEnded) or ScriptEnded(0)
    return ended.status, ended.output
