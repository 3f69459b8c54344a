import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import graphmin_widget as gw
from tests.helpers import chain, has, has_nodes, rejects_relu
from tests.importers.scripts import by_hand, saved

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


@pytest.fixture
def minimizer():
    return gw.Minimizer(*chain(8), check=has_nodes("sin_3"), run_dir="run")


@pytest.mark.parametrize("way_in", [gw.Minimizer, gw.minimize, gw.debug])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("trust", "no"),
        ("backward", "no"),
        ("backward", [False]),
        ("dynamic", "auto"),
        ("backend", 3),
        ("backend", lambda gm: gm),
        ("mode", {"max_autotune": True}),
        ("mode", "max_autotune"),
        ("options", "max-autotune"),
        ("options", {1: 2}),
        ("options", {"max_autotun": True}),
        ("kwargs", [1]),
        ("kwargs", torch.ones(2)),
        ("timeout", "10s"),
        ("timeout", float("nan")),
        ("setup", "setup.py"),
        ("setup", lambda needed: None),
        ("workers", "2"),
        ("workers", 1.5),
        ("check", ["nan"]),
        ("check", np.ones(2)),
        ("check", lambda gm: True),
        ("strategies", None),
        ("run_dir", 3),
        ("run_dir", "a\0b"),
        ("run_dir", "~no_such_user/run"),
        ("device", 3.5),
    ],
)
def test_a_bad_keyword_is_named_before_anything_is_written(way_in, name, value):
    with pytest.raises((gw.GraphminError, ValueError), match=rf"\b{name}\b"):
        way_in(*chain(2), **{name: value})
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("rtol", lambda: gw.checks.mismatch(rtol=-1)),
        ("rtol", lambda: gw.checks.mismatch(rtol="1e-3")),
        ("atol", lambda: gw.checks.mismatch(atol=float("nan"))),
        ("match", lambda: gw.checks.mismatch(match=3)),
        ("match", lambda: gw.checks.exception(ValueError)),
        ("match", lambda: gw.checks.crash(b"SIGSEGV")),
        ("match", lambda: gw.checks.warning(["slow"])),
        ("path", lambda: gw.load(None)),
        ("teach", lambda: gw.debug(*chain(2), teach="no")),
        ("inps", lambda: gw.minifier(chain(2)[0], None, has("sin"))),
        ("module_fails", lambda: gw.minifier(*chain(2), True)),
        ("dump_state", lambda: gw.minifier(*chain(2), has("sin"), "folder")),
        ("save_dir", lambda: gw.minifier(*chain(2), has("sin"), save_dir=3)),
        ("skip_sanity", lambda: gw.minifier(*chain(2), has("sin"), skip_sanity="no")),
        ("max_granularity", lambda: gw.minifier(*chain(2), has("sin"), max_granularity="4")),
    ],
)
def test_a_bad_argument_of_a_function_is_named(name, call):
    with pytest.raises(gw.GraphminError, match=f"^{name} is ") as caught:
        call()
    assert isinstance(caught.value, TypeError) and isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("attempt", lambda m: m.chase(0)),
        ("attempt", lambda m: m.chase(gw.Minimizer(*chain(3), check=has("sin")).step())),
        ("numbers", lambda m: m.rerun(0)),
        ("numbers", lambda m: m.rerun(["0"])),
        ("number", lambda m: m.continue_from(0.0)),
        ("granularity", lambda m: m.step(granularity="2")),
        ("granularity", lambda m: m.preview(granularity=0)),
        ("until_success", lambda m: m.run(until_success="no")),
        ("names", lambda m: m.pin(3)),
        ("names", lambda m: m.unpin([3])),
        ("names", lambda m: m.try_removing(None)),
        ("names", lambda m: m.try_keeping([["sin"]])),
        ("seconds", lambda m: m.set_delay("slow")),
        ("seconds", lambda m: m.set_delay(float("inf"))),
        ("listener", lambda m: m.subscribe(None)),
        ("path", lambda m: m.result.write_repro(".")),
        ("path", lambda m: m.result.write_repro(None)),
        ("path", lambda m: m.result.write_html("")),
        ("values", lambda m: m.result.write_html("run.html", values="no")),
    ],
)
def test_a_bad_argument_of_a_method_is_named_and_changes_nothing(minimizer, name, call):
    before = Path("run/journal.jsonl").read_bytes()
    with pytest.raises(gw.GraphminError, match=f"{name} is "):
        call(minimizer)
    assert Path("run/journal.jsonl").read_bytes() == before
    assert minimizer.step()


def test_other_kinds_of_flags_and_numbers_work_and_can_be_saved():
    first = gw.Minimizer(
        *chain(8),
        check=has_nodes("sin_3"),
        backward=1,
        dynamic=np.False_,
        trust=None,
        options=[("unused", 1)],
        kwargs=[],
        workers=np.int64(0),
        timeout=np.float32(30),
        run_dir="run",
    )
    first.run(granularity=np.int64(2), until_success=1)
    first.pin(np.array(["sin_3"]))
    first.continue_from(np.int64(0))
    first.set_delay(-1)
    assert [rerun.verdict for rerun in first.rerun(np.arange(2))] == ["same", "same"]
    first.close()
    again = gw.load("run", check=has_nodes("sin_3"), trust=0)
    assert again.result.settings.backward is True and again.result.settings.dynamic is False
    assert again.progress.pinned == {"sin_3"}
    assert again.step()


def test_tolerances_and_patterns_become_plain_values():
    check = gw.checks.mismatch(np.float32(0.5), torch.tensor(0), re.compile("wrong", re.I))
    assert (type(check.rtol), check.rtol, check.atol) == (float, 0.5, 0)
    assert check.wants(gw.Failure("mismatch", "WRONG", ""))


def test_an_unknown_backend_is_refused_at_once_with_close_names():
    words = "backend is 'aot_eagr'. Did you mean 'aot_eager'"
    with pytest.raises(gw.GraphminError, match=words):
        gw.debug(*chain(2), backend="aot_eagr")
    with pytest.raises(gw.GraphminError, match=words):
        gw.load(saved(by_hand()), backend="aot_eagr")
    assert not Path("graphmin_runs").exists()


def register():
    torch._dynamo.register_backend(rejects_relu, name="only_in_workers")


@pytest.mark.slow
def test_a_backend_that_setup_registers_is_known_in_the_workers():
    keywords = {"setup": register, "workers": 1}
    gm = torch.fx.symbolic_trace(lambda x: x.relu())
    minimizer = gw.Minimizer(gm, torch.ones(2), backend="only_in_workers", **keywords)
    with pytest.raises(gw.GraphminError, match="Did you mean 'only_in_workers'"):
        gw.Minimizer(gm, torch.ones(2), backend="only_in_worker", **keywords)
    minimizer.close()
    assert minimizer.result.failure.title.startswith("NotImplementedError")
    assert "only_in_workers" not in torch.compiler.list_backends(exclude_tags=())
