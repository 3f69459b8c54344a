import itertools
import os
import random
import re
from pathlib import Path

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from tests.helpers import calls, chain, has_nodes, operators, run_script

CULPRITS = ("sin_3", "sin_14")


def sometimes(chance, draw):
    def fails(gm, inputs):
        fails.sizes.append(len(calls(gm)))
        return has_nodes(*CULPRITS)(gm, inputs) and draw() < chance

    fails.sizes = []
    return fails


def stated_rate(script):
    return int(re.search(r"failed in \d+ of \d+ runs \((\d+)%\)", script)[1])


def model(x):
    return torch.relu(x.cos() + 1).sin()


def wrong_at_run_time(gm, example_inputs):
    has_relu = any(node.target is torch.relu for node in gm.graph.nodes)
    return lambda *args: [out + (has_relu and random.random() < 0.3) for out in gm(*args)]


def refuses_at_compile_time(gm, example_inputs):
    # Dynamo puts back the state of `random` after compiling, so that would not vary.
    draws = vars(refuses_at_compile_time).setdefault("draws", random.Random(0))
    if any(node.target is torch.relu for node in gm.graph.nodes) and draws.random() < 0.5:
        raise NotImplementedError("not this time")
    return gm


def aborts_on_its_second_run(gm, example_inputs):
    calls_so_far = itertools.count()

    def run(*args):
        if any(node.target is torch.relu for node in gm.graph.nodes) and next(calls_so_far):
            os.abort()
        return gm(*args)

    return run


@pytest.mark.usefixtures("scripts_in_forks")
def test_a_failure_that_shows_half_the_time_is_shrunk_to_its_minimum_and_its_rate_is_stated():
    for seed in range(20):
        minimizer = gw.Minimizer(*chain(16), check=sometimes(0.5, random.Random(seed).random))
        result = minimizer.run()
        assert tuple(node.name for node in calls(result.graph_module)) == CULPRITS
        assert 0.3 < result.failure_rate < 0.8
        assert stated_rate(minimizer.progress.script) == round(100 * result.failure_rate)
    assert gw.load(result.run_dir).progress.rate == minimizer.progress.rate


@pytest.mark.usefixtures("scripts_in_forks")
def test_a_check_that_draws_from_torch_gets_new_numbers_each_time():
    torch.manual_seed(1)  # its first draw is above a half
    result = gw.minimize(*chain(16), check=sometimes(0.5, lambda: torch.rand(())))
    assert len(calls(result.graph_module)) == 2


@pytest.mark.usefixtures("scripts_in_forks")
def test_a_failure_that_always_shows_pays_two_queries_on_the_smallest_graph():
    fails = sometimes(1, random.random)
    minimizer = gw.Minimizer(*chain(16), check=fails)
    assert minimizer.run().failure_rate == 1
    assert sum(attempt.accepted for attempt in minimizer.history) > 3  # three of them count too
    assert fails.sizes[1 + len(minimizer.history) :] == [2] * 2
    assert "flaky" not in minimizer.progress.script


@pytest.mark.parametrize("function", [chain(3)[0], model])
def test_nothing_fails_only_after_ten_tries(function):
    fails = sometimes(0, random.random)
    with pytest.raises(gw.NothingFails):
        gw.Minimizer(function, torch.randn(4), check=fails)
    assert len(fails.sizes) == 10


@pytest.mark.usefixtures("scripts_in_forks")
def test_a_failure_that_never_comes_back_is_not_chased_for_ever():
    answers = iter([True])
    minimizer = gw.Minimizer(*chain(4), check=lambda *_: next(answers, False))
    assert minimizer.run().queries < 100
    assert "It failed once, and then in none of 60 runs." in minimizer.progress.notes


def test_a_compiled_graph_is_run_again_without_compiling(scripts_in_forks):
    random.seed(0)
    compiles = []

    def backend(gm, example_inputs):
        compiles.append(gm)
        return wrong_at_run_time(gm, example_inputs)

    minimizer = gw.Minimizer(fx.symbolic_trace(model), torch.randn(4), backend=backend, workers=0)
    result = minimizer.run()
    assert operators(result.graph_module) == ["relu"]
    assert minimizer.progress.rate.at_run_time
    assert len(compiles) <= result.queries < 50 + 2 * len(minimizer.history)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "words"), [(refuses_at_compile_time, "not this time"), (wrong_at_run_time, "mism")]
)
@pytest.mark.thorough
def test_the_script_repeats_until_the_failure_shows(backend, words):
    random.seed(0)
    result = gw.minimize(model, torch.randn(4), backend=backend, workers=0)
    assert operators(result.graph_module) == ["relu"]
    script = Path(result.run_dir, "repro.py")
    assert "It reproduced" in script.read_text()
    assert 10 < stated_rate(script.read_text()) < 80
    status, output = run_script(script)
    assert status and words in output


@pytest.mark.slow
def test_a_flaky_crash_is_shrunk_in_workers(warm_server):
    minimizer = gw.Minimizer(
        fx.symbolic_trace(model), torch.randn(4), backend=aborts_on_its_second_run
    )
    minimizer.try_keeping(["relu"])
    result = minimizer.result
    assert (result.failure.kind, operators(result.graph_module)) == ("crash", ["relu"])
    assert result.failure_rate == 0.5
