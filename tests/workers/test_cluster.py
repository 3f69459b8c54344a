"""A real Dask cluster of worker processes, on this machine."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from distributed import Client, LocalCluster

import graphmin_widget as gw
from graphmin_widget.cli.keywords import Keywords
from graphmin_widget.system.blobs import Blob
from graphmin_widget.workers.cluster import transfer
from graphmin_widget.workers.cluster.pool import Cluster
from graphmin_widget.workers.cluster.tensor_locations import TensorLocations
from graphmin_widget.workers.cluster.worker_registry import WorkerRegistry
from graphmin_widget.workers.cluster.worker_rpc import WorkerRpc
from graphmin_widget.workers.pool import Cancelled, WorkerLost
from tests.helpers import chain, has_nodes, operators, rejects_relu, said

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("cluster")
    with (
        contextlib.chdir(scratch),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=str(scratch),
            memory_limit=0,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def pool(client, tmp_path):
    with contextlib.closing(Cluster(WorkerRegistry(client), None, tmp_path)) as pool:
        yield pool


@pytest.fixture
def sent(monkeypatch):
    """The size of each parcel that leaves this process."""
    sizes, scatter = [], WorkerRpc.scatter

    def counted(self, address, content):
        sizes.append(len(content))
        return scatter(self, address, content)

    monkeypatch.setattr(WorkerRpc, "scatter", counted)
    return sizes


@pytest.fixture
def local_model(tmp_path, monkeypatch):
    """From a module that the cluster cannot import."""
    (tmp_path / "only_here.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x.sin()).relu().cos()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("only_here").Net(200, 200), torch.randn(100, 200)
    del sys.modules["only_here"]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def leftovers(client):
    def look(dask_worker):
        files = Path(dask_worker.local_directory).glob("graphmin-*")
        return [*map(str, files), *(child.pid for child in psutil.Process().children())]

    return [found for each in client.run(look).values() for found in each]


def jobs():
    """Made here, so that they travel by value."""

    def double(blob, folder, emit):
        doubled = torch.empty(0).set_(blob.storage()) * 2
        emit(("paths", (str(blob.content), str(folder))))
        emit(("doubled", Blob.of(doubled.untyped_storage(), folder)))

    def hang(blob, marker, emit):
        Path(f"{marker}.new").write_text(str(psutil.Process().parent().ppid()))
        Path(f"{marker}.new").rename(marker)
        time.sleep(600)

    return double, hang


def test_tensors_cross_once_and_each_job_is_isolated(client, pool, sent, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "_BATCH_BYTES", 150_000)
    (double, hang), tensor = jobs(), torch.randn(100_000)
    blob = Blob.of(tensor.untyped_storage(), tmp_path)
    tickets = [pool.submit(partial(double, blob, tmp_path), 60) for _ in range(2)]
    reports = [ticket.wait() for ticket in tickets]
    paths = [Path(path) for report in reports for path in said(report, "paths")[-1]]
    homes = client.run(lambda dask_worker: dask_worker.local_directory).values()
    assert [sum(path.is_relative_to(home) for path in paths) for home in homes] == [2, 2]
    made = said(reports[0], "doubled")[-1]
    assert made.content.parent == tmp_path
    assert torch.equal(torch.empty(0).set_(made.storage()), tensor * 2)
    assert pool.submit(partial(double, made, tmp_path), 60).wait().ending == "finished"
    assert sum(sent) == blob.nbytes

    crash = pool.submit(lambda _: os.kill(os.getpid(), signal.SIGSEGV), 60).wait()
    assert (crash.ending, crash.status) == ("died", -signal.SIGSEGV)
    assert pool.submit(lambda _: time.sleep(600), 0.3).wait().ending == "timeout"
    markers = [tmp_path / "a", tmp_path / "b"]
    hanging = [pool.submit(partial(hang, blob, str(marker)), 600) for marker in markers]
    until(lambda: all(marker.exists() for marker in markers))
    hanging[0].cancel()
    with pytest.raises(Cancelled):
        hanging[0].wait()
    assert pool.submit(lambda _: None, 60).wait().ending == "finished"  # in the slot that it held

    assert leftovers(client)
    pool.close()
    assert not leftovers(client)
    assert not [t for t in threading.enumerate() if t.name == "graphmin-cluster"]
    assert client.submit(abs, -1).result() == 1


@pytest.mark.thorough
def test_a_model_from_a_module_that_the_cluster_lacks_shrinks_as_it_does_here(
    client, local_model, warm_server, scripts_in_forks
):
    model, x = local_model
    there = gw.Minimizer(model, x, backend=rejects_relu, workers=client)
    result = there.run()
    assert there.progress.notes == ()
    assert operators(result.graph_module) == ["relu"]
    assert result.write_repro().verified
    assert not leftovers(client)

    here = gw.Minimizer(model, x, backend=rejects_relu, workers=1)
    here.run()
    assert [(a.explanation, a.verdict) for a in there.history] == [
        (a.explanation, a.verdict) for a in here.history
    ]


@pytest.mark.thorough
def test_the_devices_and_the_torch_are_the_clusters(client, local_model, monkeypatch, warm_server):
    def pretend(changes):
        from graphmin_widget.workers.cluster import host

        real = vars(host).setdefault("real_describe", host.describe)
        host.describe = lambda: real() | changes

    client.run(pretend, {"torch": "2.11.7", "devices": ("cpu", "cuda:0")})
    try:
        with pytest.raises(gw.GraphminError, match=r"on the cluster.* cpu, cuda:0"):
            gw.Minimizer(*chain(2), device="cuda:1", workers=client)
        waiting = gw.Minimizer.unstarted(*chain(2), device="cuda", workers=client)
        assert waiting.progress.device == "cuda:0"
        assert [name for name, _ in waiting.progress.devices] == ["cpu", "cuda:0"]
        waiting.close()

        pid = os.getpid()
        monkeypatch.setattr(transfer, "own_modules", dict)  # as for a package installed only here
        elsewhere = gw.Minimizer(*local_model, check=lambda *_: os.getpid() != pid, workers=client)
        elsewhere.close()
        assert elsewhere.checkpoints[0].conditions.torch == "2.11.7"
        assert "The cluster has torch 2.11.7" in elsewhere.progress.notes[0]
        assert "with torch 2.11.7" in elsewhere.script()
    finally:
        client.run(pretend, {})


def test_a_cluster_without_the_package_is_named(client):
    def hide():
        name = "graphmin_widget.workers.cluster.host"
        sys.modules["hidden_host"], sys.modules[name] = sys.modules.get(name), None

    def show():
        name = "graphmin_widget.workers.cluster.host"
        del sys.modules[name]
        if module := sys.modules.pop("hidden_host"):
            sys.modules[name] = module

    client.run(hide)
    try:
        with pytest.raises(gw.GraphminError, match=r"cannot import graphmin_widget.*Install"):
            gw.Minimizer(*chain(2), workers=client)
    finally:
        client.run(show)


def test_a_caller_that_goes_without_closing_leaves_nothing(client, tmp_path):
    with Keywords(scheduler=client.scheduler.address).resolved()["workers"] as other:
        registry = WorkerRegistry(other)
        locations = TensorLocations(registry.rpc, None, tmp_path)
        locations.lease_at(min(registry.slots("cpu")), lambda: None)
        assert leftovers(client)
    until(lambda: not leftovers(client))
    with pytest.raises(gw.GraphminError, match="client is closed"):
        registry.rpc.send(None, "describe")


def test_losing_the_only_holder_of_a_tensor_costs_only_its_job(pool, sent, tmp_path):
    (double, hang), marker = jobs(), tmp_path / "pid"
    blob = Blob.of(torch.randn(100_000).untyped_storage(), tmp_path)
    doomed = pool.submit(partial(hang, blob, str(marker)), 600)
    until(marker.exists)
    spared = pool.submit(lambda _: time.sleep(0.5), 60)
    os.kill(int(marker.read_text()), signal.SIGKILL)
    with pytest.raises(WorkerLost):
        doomed.wait()
    assert spared.wait().ending == "finished"
    assert said(pool.submit(partial(double, blob, tmp_path), 60).wait(), "doubled")[-1].is_whole
    assert sum(sent) == 2 * blob.nbytes


@pytest.mark.thorough
def test_an_empty_cluster_is_waited_for_and_setup_runs_there(client, scripts_in_forks):
    client.cluster.scale(0)
    until(lambda: not client.nthreads())
    wanted = has_nodes("sin_2")
    minimizer = gw.Minimizer.unstarted(
        *chain(4),
        check=lambda *given: "WAS_SET_UP" in os.environ and wanted(*given),
        setup=lambda: os.environ.update(WAS_SET_UP="1"),
        workers=client,
    )
    minimizer.subscribe(
        lambda: minimizer.progress.activity.startswith("Waiting") and client.cluster.scale(1)
    )
    assert operators(minimizer.run().graph_module) == ["sin"]
    assert "WAS_SET_UP" not in os.environ


def test_dask_is_not_imported_without_a_client():
    code = (
        "import sys, graphmin_widget.api; sys.exit(bool({'dask', 'distributed'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
