"""Trouble with the run folder, the compiler and its cache, and what a run leaves behind."""

import contextlib
import gc
import os
import random
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import fx

import graphmin_widget as gw
from graphmin_widget._torch import config
from graphmin_widget.runtime import global_state
from tests.helpers import chain, has, has_nodes, operators, rejects_relu, run_python

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


def test_a_default_folder_that_cannot_be_written_gives_way_to_a_temporary_one(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("graphmin_runs").touch()
    minimizer = gw.Minimizer(*chain(3), check=has("sin"))
    folder = minimizer.run().run_dir
    assert (folder / "repro.py").exists()
    assert any(str(folder) in note for note in minimizer.progress.notes)
    with pytest.raises(gw.GraphminError, match=r"Cannot write the run to .*graphmin_runs/mine"):
        gw.Minimizer(*chain(3), check=has("sin"), run_dir="graphmin_runs/mine")


@pytest.mark.parametrize("when", ["between steps", "during a query"])
def test_a_folder_that_is_deleted_is_named_and_the_best_graph_so_far_is_kept(when):
    doomed = []

    def check(gm, inputs):
        if doomed and when == "during a query":
            shutil.rmtree("run")
        return has_nodes("sin_3", "sin_9")(gm, inputs)

    minimizer = gw.Minimizer(*chain(16), check=check, run_dir="run")
    code = minimizer.run(until_success=True).graph_module.code
    doomed.append(True)
    if when == "between steps":
        shutil.rmtree("run")
    with pytest.raises(gw.GraphminError, match="was deleted while the run was open"):
        minimizer.run()
    assert minimizer.result.graph_module.code == code


def test_a_folder_that_turns_unwritable_loses_nothing_and_the_run_goes_on_once_it_is_fixed():
    minimizer = gw.Minimizer(*chain(8), check=has_nodes("sin_3"), run_dir="run")
    minimizer.run(until_success=True)
    history, code = minimizer.history, minimizer.result.graph_module.code
    journal = Path("run/journal.jsonl")
    journal.rename("aside")
    journal.mkdir()
    with pytest.raises(gw.GraphminError, match="Cannot write"):
        minimizer.run()
    assert (minimizer.history, minimizer.result.graph_module.code) == (history, code)
    journal.rmdir()
    Path("aside").rename(journal)
    assert operators(minimizer.run().graph_module) == ["sin"]
    assert len(gw.load("run").history) == len(minimizer.history)


def test_a_pause_during_the_start_ends_the_run_before_its_first_attempt():
    def check(*_):
        if not minimizer.checkpoints:
            minimizer.pause()
        return True

    minimizer = gw.Minimizer.unstarted(*chain(4), check=check)
    assert len(operators(minimizer.run().graph_module)) == 4
    assert not minimizer.history
    minimizer.run()
    assert minimizer.done


def test_the_users_tensors_config_and_random_state_are_as_they_were():
    def state():
        rngs = torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())
        settings = config.changes(), global_state.read_state()
        return rngs, settings, x.tolist(), x._version, set(threading.enumerate())

    def model(x):
        return x.add_(torch.rand(4)).sin().relu()

    def check(gm, inputs):
        draws.append((random.random(), np.random.rand()))
        torch.manual_seed(5)
        torch.set_default_dtype(torch.float64)
        gm(*inputs)
        if len(draws) == last:
            raise KeyboardInterrupt
        return has("relu")(gm, inputs)

    x, draws, last = torch.ones(4), [], 0
    gw.minimize(model, x, backend=rejects_relu, workers=0)  # Dynamo starts threads of its own
    before = state()
    gw.minimize(model, x, backend=rejects_relu, workers=0)
    gw.minimize(model, x, check=check)
    assert len(set(draws)) == len(draws) > 1
    last = len(draws) + 3
    gw.minimize(model, x, check=check)
    assert state() == before


def test_queries_in_this_process_leave_no_graphs_and_spare_the_users_compiled_code():
    def held():
        gc.collect()
        graphs = sum(type(thing) is fx.Graph for thing in gc.get_objects())
        sources, shapes = fx.graph_module._loader.eval_cache, torch._dynamo.pgo.get_code_state()
        return graphs, len(sources), len(shapes)

    compiles = []
    own = torch.compile(lambda x: x + 1, backend=lambda gm, _: compiles.append(1) or gm)
    own(torch.ones(2))
    model = fx.symbolic_trace(lambda x: x.sin().relu())
    minimizer = gw.Minimizer(model, torch.ones(2), backend=rejects_relu, workers=0)
    minimizer.try_removing(["relu"])
    before = held()
    for _ in range(5):
        minimizer.try_removing(["relu"])
    assert [max(now - then, 0) for now, then in zip(held(), before, strict=True)] == [0, 0, 0]
    own(torch.ones(2))
    assert compiles == [1]


def test_late_attempts_keep_little_text():
    def check(gm, inputs):
        if not has("sin")(gm, inputs):
            raise ValueError("long" * 2000)
        return True

    minimizer = gw.Minimizer(*chain(1), check=check)
    texts = [minimizer.try_removing(["sin"]).failure.text for _ in range(101)]
    assert len(texts[0]) > 8000 > 4000 > len(minimizer.history[-1].failure.text)


NO_COMPILER = """
import glob, torch, graphmin_widget as gw

with gw.capture() as caught:
    torch.compile(torch.sin)(torch.ones(4))
try:
    gw.minimize(caught, workers=0)
except gw.GraphminError as error:
    print(error)
print(bool(glob.glob("graphmin_runs/*/original.py")))
"""


@pytest.mark.slow
def test_a_missing_compiler_is_named_and_not_minimized(monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    error, has_script = run_python(NO_COMPILER).stdout.splitlines()
    assert "no working C++ compiler" in error
    assert has_script == "False"


@pytest.mark.slow
def test_a_compiler_that_cxx_names_in_vain_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    with pytest.raises(gw.GraphminError, match=r"no working C\+\+ compiler"):
        gw.minimize(*chain(2), workers=1)


@pytest.mark.thorough
def test_a_damaged_cache_is_left_alone_and_not_taken_for_the_bug(tmp_path, monkeypatch):
    def files():
        return {file: file.stat().st_size for file in cache.rglob("*") if file.suffix in kinds}

    def model(x):
        return x.sin().relu()

    cache, kinds = tmp_path / "cache", (".so", ".py")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(cache))
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")  # spares the probes of an empty cache
    options = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}
    minimizer = gw.Minimizer(fx.symbolic_trace(model), torch.ones(4), options=options, workers=1)
    with contextlib.closing(minimizer):
        for file, size in files().items():
            os.truncate(file, size // 2)
        damaged = files()
        assert {file.suffix for file in damaged} == set(kinds)
        assert [rerun.verdict for rerun in minimizer.rerun([0])] == ["same"]
        assert any("damaged" in note for note in minimizer.progress.notes)
    assert files() == damaged
