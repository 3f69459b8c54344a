"""Folders in which PyTorch's own Dynamo minifier has run more than once."""

import contextlib
import itertools
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import fx
from torch._dynamo.repro.after_dynamo import dump_backend_state
from torch._functorch.fx_minifier import minifier

import graphmin_widget as gw
from graphmin_widget.importers import read
from tests.importers.scripts import after_dynamo, saved

BACKEND = "relu_compile_error_TESTING_ONLY"
SHAPE_ERROR = "torch.relu(torch.ones(2, 3) @ torch.ones(7, 5)).add"


def first(x):
    return (torch.relu(x.sin().cos().tanh().sigmoid().abs().neg()).exp().sqrt().floor(),)


def second(x):
    return (torch.relu(x.erf().sin() * 2).cos(),)


def like_first(x):
    return (torch.relu(x.sin().cos().tanh()).exp(),)


class Project:
    """Its files are a minute apart from one command to the next."""

    def __init__(self):
        self._minutes, self._dated = itertools.count(1), {}

    def launch(self, function):
        module, x, minute = fx.symbolic_trace(function), torch.randn(4), next(self._minutes)
        folder = Path(f"torch_compile_debug/run_2025_01_01_10_{minute:02}_00_0-pid_7/minifier")
        text = after_dynamo(module, x, backend=BACKEND, save_dir=str(folder / "checkpoints"))
        saved(text, folder / "minifier_launcher.py")
        self._date(minute)
        return module, [x]

    def minify(self, function):
        """The names of the checkpoints that it wrote."""

        def fails(module, _):
            return any(node.target is torch.relu for node in module.graph.nodes)

        minifier(*self.launch(function), fails, partial(dump_backend_state, compiler_name=BACKEND))
        written = self._date(next(self._minutes))
        return {path.name for path in written if path.parent.name == "checkpoints"}

    def _date(self, minute):
        new = [p for p in Path().rglob("*.py") if self._dated.get(p) != p.stat().st_mtime]
        for path in new:
            self._dated[path] = 1e9 + 60 * minute
            os.utime(path, (self._dated[path],) * 2)
        return new


def lose_the_times():
    for path in Path().rglob("*.py"):
        os.utime(path, (1e9, 1e9))


def shown(folder="."):
    steps = read(Path(folder)).steps
    names = {Path(step.label).name for step in steps}
    return names, {node.family for step in steps for node in step.case.graph.nodes if node.is_call}


def families(function):
    nodes = fx.symbolic_trace(function).graph.nodes
    return {getattr(n.target, "__name__", n.target) for n in nodes if n.op.startswith("call")}


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize(("old", "new"), [(first, second), (second, first), (first, like_first)])
def test_of_two_runs_in_one_folder_only_the_newer_is_shown(old, new, is_copied):
    project = Project()
    before, after = project.minify(old), project.minify(new)
    if is_copied:
        lose_the_times()
    names, operators = shown()
    assert operators == families(new)
    largest = max(after, key=lambda name: int(name.split("_")[1]))  # the launcher's own graph
    assert names >= after - {largest} | {"minifier_launcher.py"}
    if not is_copied:
        assert names.isdisjoint(before - after)


@pytest.mark.parametrize("new", [second, like_first])
def test_runs_are_told_apart_without_their_launchers(new):
    project = Project()
    _, after = project.minify(first), project.minify(new)
    shutil.rmtree("torch_compile_debug")
    assert shown() == shown("checkpoints") == (after, families(new))


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("new", [second, like_first])
def test_a_launcher_that_was_never_run_is_shown_alone(new, is_copied):
    project = Project()
    project.minify(first)
    project.launch(new)
    if is_copied:
        lose_the_times()
    assert shown() == ({"minifier_launcher.py"}, families(new))


def edit_smallest(code):
    path = Path("checkpoints/minified_3_nodes.py")
    path.write_text(path.read_text().replace("relu = torch.relu(", f"relu = {code}("))


def test_an_edited_checkpoint_stays_in_its_place():
    project = Project()
    project.minify(first)
    project.minify(second)
    before = [step.label for step in read(Path()).steps]
    edit_smallest(SHAPE_ERROR)
    assert [step.label for step in read(Path()).steps] == [*before, "repro.py"]


def loaded(path="."):
    return contextlib.closing(gw.load(path, workers=0))


def test_a_checkpoint_that_is_edited_to_fail_in_eager_mode_is_not_the_failure():
    Project().minify(second)
    Path("repro.py").unlink()
    edit_smallest(SHAPE_ERROR)
    with loaded() as minimizer:
        *others, edited = minimizer.rerun()
        assert {rerun.verdict for rerun in others} == {"same"}
        assert (edited.verdict, edited.failure.during) == ("invalid", "eager")
        minimizer.step()
        assert "ReluCompileError" in minimizer.progress.checkpoint.failure.title
        assert any("fails in eager mode (" in note for note in minimizer.progress.notes)
        assert minimizer.rerun([edited.checkpoint])[0].verdict == "invalid"
    with loaded("checkpoints/minified_3_nodes.py") as minimizer:
        assert [rerun.verdict for rerun in minimizer.rerun()] == ["invalid"]


def rejects_two(module, _):
    targets = [node.target for node in module.graph.nodes]
    if torch.tan in targets:
        raise KeyError("tan")
    if torch.relu in targets:
        raise NotImplementedError("relu")
    return module


@pytest.mark.parametrize("edited", [0, -1])
def test_a_script_that_is_edited_into_another_compiler_failure_fails_differently(edited):
    Project().minify(first)
    Path("repro.py").unlink()
    [launcher] = Path().rglob("minifier_launcher.py")
    path = launcher if edited == 0 else Path("checkpoints/minified_3_nodes.py")
    path.write_text(path.read_text().replace("return (", "torch.tan(torch.ones(1)); return ("))
    with contextlib.closing(gw.load(".", workers=0, backend=rejects_two)) as minimizer:
        verdicts = [minimizer.rerun([point.number])[0].verdict for point in minimizer.checkpoints]
        assert verdicts.pop(edited) == "other"
        assert set(verdicts) == {"same"}
        minimizer.step()
        assert "NotImplementedError" in minimizer.progress.checkpoint.failure.title
