import json
import random
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch import fx, nn

import graphmin_widget as gw
from tests.helpers import chain, has_nodes, operators, rejects_relu, run_python, run_script

FIXTURE = Path(__file__).with_name("format_1")


def summary(minimizer):
    attempts = [(a.explanation, a.verdict, a.accepted, a.removed) for a in minimizer.history]
    result = minimizer.result
    return attempts, result.graph_module.code, [x.tolist() for x in result.inputs], result.queries


def started(steps, check=None, run_dir="run"):
    torch.manual_seed(0)
    minimizer = gw.Minimizer(*chain(40), check=check or counting(), run_dir=run_dir)
    for _ in range(steps):
        minimizer.step()
    minimizer.close()
    return minimizer


def counting():
    def fails(gm, inputs):
        fails.calls += 1
        return has_nodes("sin_7", "sin_30")(gm, inputs)

    fails.calls = 0
    return fails


@pytest.fixture(autouse=True)
def _quick(request):
    if "slow" not in request.keywords:
        request.getfixturevalue("scripts_in_forks")


@pytest.fixture
def unbroken():
    minimizer = started(0, run_dir="unbroken")
    minimizer.run()
    return summary(minimizer)


def test_a_run_that_is_moved_and_reopened_at_every_step_repeats_no_query(unbroken):
    fails = counting()
    started(0, fails, "0")
    for place in range(1000):
        Path(str(place)).rename(str(place + 1))
        minimizer = gw.load(str(place + 1), check=fails)
        minimizer.step()
        minimizer.close()
        if minimizer.done:
            break
    assert summary(minimizer) == unbroken
    assert fails.calls == minimizer.result.queries
    finished = gw.load(minimizer.result.run_dir)
    assert finished.done
    assert finished.progress.script == (finished.result.run_dir / "repro.py").read_text()
    assert finished.run().queries == fails.calls


def test_undo_and_pins_are_saved():
    minimizer = started(12)
    minimizer.undo()
    minimizer.pin(["sin_7"])
    minimizer.close()
    again = gw.load("run")
    assert again.progress.pinned == {"sin_7"}
    assert summary(again) == summary(minimizer)


def test_a_journal_cut_at_any_byte_goes_on_to_the_same_end(unbroken):
    started(10)
    whole = Path("run/journal.jsonl").read_bytes()
    for cut in random.Random(0).sample(range(whole.index(b"\n") + 1, len(whole)), 5):
        folder = shutil.copytree("run", f"cut{cut}")
        Path(folder, "journal.jsonl").write_bytes(whole[:cut] + b"\0\0\n" * (cut % 2))
        gw.load(folder, check=counting()).run()
        assert summary(gw.load(folder)) == unbroken


def test_damage_in_the_middle_is_named_by_its_line():
    started(4)
    lines = Path("run/journal.jsonl").read_text().splitlines(True)
    Path("run/journal.jsonl").write_text("".join([*lines[:2], "[" * 10**6 + "\n", *lines[2:]]))
    with pytest.raises(gw.GraphminError, match="line 3, is damaged"):
        gw.load("run")


def test_a_newer_format_is_refused_by_name():
    assert started(0).environment["torch"] == torch.__version__
    Path("run/run.json").write_text('{"format": 7}')
    with pytest.raises(gw.GraphminError, match=r"format 7.*Upgrade"):
        gw.load("run")


def test_a_second_writer_is_refused_and_can_watch():
    first = gw.Minimizer(*chain(40), check=counting(), run_dir="run")
    second = gw.load("run", check=counting())
    assert second.progress.watching
    with pytest.raises(gw.GraphminError, match="Another Minimizer is writing"):
        second.step()
    first.step()
    assert second.refresh()
    assert summary(second) == summary(first)

    first.step()
    first.close()
    assert second.step().number == 3
    with pytest.raises(gw.GraphminError, match="Another Minimizer is writing"):
        first.step()
    second.close()
    with pytest.raises(gw.GraphminError, match="already holds a run"):
        gw.Minimizer(*chain(4), check=counting(), run_dir="run")


def test_a_run_goes_on_in_a_copy_and_leaves_the_first_alone(unbroken):
    started(5)
    before = Path("run/journal.jsonl").read_bytes()
    gw.load("run", check=counting(), run_dir="copy").run()
    assert Path("run/journal.jsonl").read_bytes() == before
    shutil.rmtree("run")
    assert summary(gw.load("copy")) == unbroken


def test_a_predicate_is_asked_for_only_to_go_on():
    saved = summary(started(3))
    minimizer = gw.load("run/checkpoints")
    assert summary(minimizer) == saved
    with pytest.raises(gw.GraphminError, match="load it again with check=fails"):
        minimizer.step()


def test_a_backend_is_asked_for_and_other_settings_are_refused():
    model = fx.symbolic_trace(nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Tanh()))
    gw.Minimizer(model, torch.randn(2, 4), backend=rejects_relu, workers=0, run_dir="run").close()
    with pytest.raises(gw.GraphminError, match="backend=rejects_relu"):
        gw.load("run").step()
    with pytest.raises(gw.GraphminError, match="made with dynamic=None"):
        gw.load("run", backend=rejects_relu, dynamic=True)
    result = gw.minimize("run", backend=rejects_relu, workers=0)
    assert result.settings.backend is rejects_relu
    assert result.failure.title.startswith("NotImplementedError")
    assert len(operators(result.graph_module)) == 1


def test_a_run_from_another_torch_is_confirmed_once():
    started(3)
    journal = Path("run/journal.jsonl")
    journal.write_text(journal.read_text().replace(torch.__version__, "2.11.7"))
    fails = counting()
    minimizer = gw.load("run", check=fails)
    minimizer.step()
    minimizer.step()
    assert fails.calls == 3


def test_checkpoints_are_run_again_without_changing_the_run():
    saved = summary(started(12))
    minimizer = gw.load("run", check=has_nodes("sin_0", "sin_39"))
    assert {rerun.verdict for rerun in minimizer.rerun()} == {"passes"}
    minimizer = gw.load("run", check=has_nodes("sin_39"))
    verdicts = [rerun.verdict for rerun in minimizer.rerun()]
    assert (verdicts[0], verdicts[-1]) == ("same", "passes")
    assert summary(minimizer) == summary(gw.load("run")) == saved


def test_missing_tensors_are_named():
    started(1)
    shutil.rmtree("run/tensors")
    minimizer = gw.load("run", check=counting())
    assert len(minimizer.history) == 1
    with pytest.raises(gw.GraphminError, match="is missing or cut short"):
        minimizer.step()


def zero_the_tensors():
    for file in Path("run/tensors").iterdir():
        file.write_bytes(bytes(file.stat().st_size))


@pytest.mark.parametrize("size", [4, 20_000])
def test_a_tensor_that_does_not_match_its_hash_is_named_and_not_used(size):
    gw.Minimizer(chain(40)[0], torch.randn(size), check=counting(), run_dir="run").close()
    zero_the_tensors()
    minimizer = gw.load("run", check=(fails := counting()))
    result = minimizer.result
    acts = [minimizer.step, minimizer.rerun, result.write_repro, lambda: result.inputs]
    for act in acts if size > 4 else [*acts, minimizer.script]:
        with pytest.raises(gw.GraphminError, match=r"tensors/\w{24} is damaged.*hash"):
            act()
    assert fails.calls == 0


def test_a_tensor_that_is_damaged_while_the_run_is_open_is_not_used():
    minimizer = gw.Minimizer(chain(40)[0], torch.randn(20_000), check=counting(), run_dir="run")
    minimizer.step()
    zero_the_tensors()
    with pytest.raises(gw.GraphminError, match="is damaged"):
        minimizer.step()


@pytest.mark.parametrize("size", [4, 20_000])
def test_a_new_run_replaces_a_damaged_tensor_that_was_left_in_its_folder(size):
    x = torch.randn(size)
    gw.Minimizer(chain(40)[0], x, check=counting(), run_dir="run").close()
    zero_the_tensors()
    Path("run/journal.jsonl").unlink()
    gw.Minimizer(chain(40)[0], x, check=counting(), run_dir="run").close()
    assert torch.equal(gw.load("run").result.inputs[0], x)


@pytest.mark.parametrize("names", [["run.json"], ["journal.jsonl"], ["run.json", "journal.jsonl"]])
def test_a_missing_header_or_journal_is_named(names):
    started(1)
    for name in names:
        Path("run", name).unlink()
    for path in ("run", "run/original.py", f"run/{names[0]}"):
        with pytest.raises(gw.GraphminError, match=f"lacks {' and '.join(names)}\\."):
            gw.load(path)


def test_a_flag_that_was_saved_as_a_number_opens():
    gw.Minimizer(*chain(4), check=has_nodes("sin"), backward=True, run_dir="run").close()
    journal = Path("run/journal.jsonl")
    journal.write_text(journal.read_text().replace('"backward":true', '"backward":1'))
    assert '"backward":1' in journal.read_text()
    assert gw.load("run").result.settings.backward


class Leaf(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4))

    def __setstate__(self, state):
        Path("unpickled").touch()
        super().__setstate__(state)

    def forward(self, x):
        return x * self.weight


def test_the_users_own_objects_stay_sealed_without_trust(monkeypatch):
    class Tracer(fx.Tracer):
        def is_leaf_module(self, module, name):
            return True

    root = nn.Sequential(Leaf(), nn.Tanh())
    model = fx.GraphModule(root, Tracer().trace(root))
    gw.Minimizer(model, torch.randn(4), check=has_nodes("_0"), run_dir="first").close()
    Path("unpickled").unlink()
    Path("first").rename("run")
    monkeypatch.setenv("GRAPHMIN_KEY_FILE", "key of another user")

    minimizer = gw.load("run", check=has_nodes("_0"))
    assert "Leaf" in minimizer.result.to_dot().source
    with pytest.raises(gw.GraphminError, match="trust=True"):
        minimizer.step()
    assert not Path("unpickled").exists()
    trusted = gw.load("run", check=has_nodes("_0"), trust=True)
    assert torch.equal(trusted.result.graph_module.get_submodule("0").weight, root[0].weight)
    assert type(trusted.run().graph_module.get_submodule("0")) is Leaf


def test_a_journal_that_calls_anything_but_operators_is_not_run():
    started(0)
    journal = Path("run/journal.jsonl")
    journal.write_text(journal.read_text().replace("torch.sin", "this.s"))
    minimizer = gw.load("run", check=counting())
    for act in (minimizer.step, minimizer.rerun, lambda: minimizer.result.graph_module):
        with pytest.raises(gw.GraphminError, match=r"this\.s is not a tensor operator"):
            act()
    assert "this" not in sys.modules


@pytest.mark.slow
def test_a_run_in_format_1_opens_whole_and_goes_on(warm_server):
    minimizer = gw.load(shutil.copytree(FIXTURE, "run"))
    expected = json.loads(FIXTURE.with_suffix(".json").read_text())
    assert json.loads(json.dumps(summary(minimizer))) == expected
    result = minimizer.run()
    assert operators(result.graph_module) == ["relu"]
    status, output = run_script("run/repro.py")
    assert status and "ReluCompileError" in output


_FULL_DISK = """
import resource, torch, graphmin_widget as gw
from tests.storage.test_saved_runs import counting, started
started(3)
minimizer, size = gw.load("run", check=counting()), len(open("run/journal.jsonl").read())
resource.setrlimit(resource.RLIMIT_FSIZE, (size + 2000, -1))
minimizer.run()
"""


@pytest.mark.filterwarnings("ignore:.*not verified")
def test_a_full_disk_is_an_error_and_loses_nothing(unbroken):
    assert "GraphminError: Cannot write" in run_python(_FULL_DISK).stderr
    minimizer = gw.load("run", check=counting())
    assert len(minimizer.history) >= 3
    minimizer.run()
    assert summary(gw.load("run")) == unbroken


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
@pytest.mark.parametrize("room", [10, 1000, 3000])  # for nothing; the header; a script too
def test_a_disk_that_fills_before_the_first_record_gets_no_advice_to_load(room):
    import resource

    (gm, inputs), before = chain(40), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(gw.GraphminError) as caught:
            gw.Minimizer(gm, inputs, check=counting())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Nothing was saved yet" in str(caught.value) and "load(" not in str(caught.value)
    assert not Path("graphmin_runs").exists()


# Forks stand in for new processes, which would each take seconds to import torch.
_KILLED = """
import os, random, signal, sys, time, torch, graphmin_widget as gw
from tests.storage.test_saved_runs import counting, started
torch.set_num_threads(1)
started(0, run_dir="whole").run()
started(0)
delays, kills = random.Random(0), 0
while not gw.load("run").done:
    delay = delays.uniform(0.001, 0.03 + kills / 200)
    if not (pid := os.fork()):
        minimizer = gw.load("run", check=counting())
        # Unhandled, this signal ends the process at once, wherever it is.
        signal.setitimer(signal.ITIMER_PROF, delay)
        minimizer.run()
        os._exit(0)
    kills += os.WIFSIGNALED(os.waitpid(pid, 0)[1])
print(kills)
"""


def test_a_run_killed_at_random_points_ends_as_an_unbroken_one(unbroken):
    done = run_python(_KILLED)
    assert int(done.stdout or 0) >= 3, done.stderr
    again = gw.load("run")
    assert summary(again) == unbroken
    killed, whole = (
        {p.name: p.read_text() for p in Path(run).glob("*/*.py")} for run in ("run", "whole")
    )
    assert killed and killed == whole
