"""Exact minima and budgets of queries, which are the same on every machine."""

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from tests.helpers import calls, chain, has_nodes


def queries_to_find(culprits, length=1000):
    asked = []

    def fails(gm, inputs):
        asked.append(len(calls(gm)))
        return has_nodes(*culprits)(gm, inputs)

    small, _ = gw.minifier(*chain(length), fails, lambda *_: None)
    assert [node.name for node in calls(small)] == culprits
    return asked


@pytest.mark.parametrize(
    ("offsets", "budget"), [((0,), 15), ((0, 1), 17), ((0, 1, 2, 3), 24), ((0, 240), 33)]
)
@pytest.mark.parametrize("start", [1, 499, 750])
def test_culprits_among_a_thousand_nodes_are_found_within_budget(start, offsets, budget):
    assert len(queries_to_find([f"sin_{start + offset}" for offset in offsets])) <= budget


def test_candidates_shrink_as_the_search_narrows():
    assert sum(queries_to_find(["sin_900"])) < 2200


def test_a_long_graph_meets_no_recursion_limit():
    assert len(queries_to_find(["sin_7000"], length=10_000)) <= 20


def test_the_node_that_the_error_names_is_tried_first():
    def backend(gm, _):
        if "erfinv" in gm.code:
            raise NotImplementedError("no lowering for erfinv")
        return gm

    def model(x):
        for layer in range(50):
            x = x.erfinv() if layer == 31 else x.sin()
        return x

    first = gw.Minimizer(model, torch.ones(2), backend=backend, workers=0).step()
    assert (first.accepted, first.size.calls) == (True, 1)


@pytest.mark.slow
def test_the_history_does_not_depend_on_the_number_of_workers(warm_server, scripts_in_forks):
    def history(workers):
        gm = fx.symbolic_trace(chain(60)[0])
        m = gw.Minimizer(gm, torch.ones(4), check=has_nodes("sin_9", "sin_41"), workers=workers)
        result = m.run()
        return [(a.explanation, a.verdict) for a in m.history], result.queries

    assert history(0) == history(3)
