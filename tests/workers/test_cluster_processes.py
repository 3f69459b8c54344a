"""A Dask scheduler and workers that are programs of their own, and share no folder with us."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest
from distributed import Client

import graphmin_widget as gw
from graphmin_widget.workers.cluster.demand import Demand
from graphmin_widget.workers.cluster.worker_registry import WorkerRegistry
from graphmin_widget.workers.cluster.worker_rpc import WorkerRpc
from tests.helpers import ROOT, chain, has_nodes, operators
from tests.workers.test_cluster import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    address = tmp_path_factory.mktemp("address") / "scheduler.json"

    def start(kind, *options):
        home = tmp_path_factory.mktemp(kind)
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", "--host", "127.0.0.1"]
        command += ["--scheduler-file", address, "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", *options]
        env = os.environ | {"TMPDIR": str(home), "PYTHONPATH": str(ROOT)}
        process = stack.enter_context(subprocess.Popen(command, cwd=home, env=env))
        stack.callback(process.kill)

    with contextlib.ExitStack() as stack:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        client = stack.enter_context(Client(scheduler_file=address, set_as_default=False))
        client.wait_for_workers(2, 120)
        yield client


def test_a_run_shows_a_backlog_that_makes_an_adaptive_cluster_grow(client):
    def target():
        return client.sync(client.scheduler.adaptive_target)

    demand = Demand(WorkerRpc(client))
    demand.renew()
    until(lambda: target() >= 4)
    demand.end()
    until(lambda: target() < 2)


def test_workers_of_one_machine_take_turns_and_another_python_is_refused(client, monkeypatch):
    registry = WorkerRegistry(client)
    assert sorted(map(registry.turn_on_its_machine, client.nthreads())) == [0, 1]
    monkeypatch.setattr("graphmin_widget.workers.cluster.worker_registry._PYTHON", "3.99")
    with pytest.raises(gw.GraphminError, match=r"has Python 3\.\d+, not 3\.99"):
        WorkerRegistry(client)


@pytest.mark.thorough
def test_the_search_survives_a_killed_worker_and_records_the_clusters_environment(client):
    client.run(lambda: setattr(__import__("platform"), "platform", lambda: "elsewhere"))
    minimizer = gw.Minimizer(*chain(40), check=has_nodes("sin_7", "sin_30"), workers=client)
    minimizer.step()
    os.kill(min(client.run(os.getpid).items())[1], signal.SIGKILL)  # the one that is used first
    result = minimizer.run()
    assert operators(result.graph_module) == ["sin", "sin"] and len(client.nthreads()) == 1
    header = json.loads((result.run_dir / "run.json").read_text())
    assert header["environment"]["platform"] == "elsewhere"
