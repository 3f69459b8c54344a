"""Random graphs, with changes in place, views and tuples, under random predicates."""

import contextlib
import itertools
import operator
import zlib

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import fx

from graphmin_widget.case.edit import Malformed
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks.kinds import check_of
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.reduce.reducer import Choice, Reducer
from graphmin_widget.reduce.schedules import granularities
from graphmin_widget.strategies import CLASSIC, STRATEGIES
from graphmin_widget.targets.predicate import predicate_failure
from tests.helpers import calls, case_of

KINDS = ["sin", "add", "view", "add_", "setitem", "chunk", "max", "size", "stack"]


@st.composite
def graphs(draw):
    graph = fx.Graph()
    values = [graph.placeholder(name) for name in ("x", "y")]
    for kind in draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=12)):
        a, b = (draw(st.sampled_from(values)) for _ in range(2))
        if kind == "sin":
            values.append(graph.call_function(torch.sin, (a,)))
        elif kind == "add":
            values.append(graph.call_function(operator.add, (a, b)))
        elif kind == "view":
            values.append(graph.call_method("t", (a,)))
        elif kind == "add_":
            values.append(graph.call_method("add_", (a, 1.5)))
        elif kind == "setitem":
            graph.call_function(operator.setitem, (a, 0, 2.0))
        elif kind == "size":
            values.append(graph.call_method("mul", (a, graph.call_method("size", (b, 0)))))
        elif kind == "stack":  # dropping any one of its operands has the same sentence
            values.append(
                graph.call_method("sum", (graph.call_function(torch.stack, ([a, b, a, b],)), 0))
            )
        elif kind == "chunk":
            values.append(graph.call_function(torch.cat, (graph.call_method("chunk", (a, 2)),)))
        else:
            pair = graph.call_function(torch.max, (a, 0, True))
            values.append(
                graph.call_method("add", (b, graph.call_function(operator.getitem, (pair, 0))))
            )
    graph.output(tuple(draw(st.lists(st.sampled_from(values), min_size=1, max_size=3))))
    return fx.GraphModule({}, graph)


def inputs():
    return torch.arange(4.0).view(2, 2), torch.arange(4.0).view(2, 2).cos()


def search_of(gm, predicate, strategies):
    oracle = Oracle(check_of(predicate))
    return Reducer.unsaved(case_of(gm, *inputs()), predicate_failure(predicate), oracle, strategies)


def coin(salt):
    """Arbitrary, and the same for graphs that differ only in unused inputs."""

    def fails(gm, _):
        described = [
            (node.name, str(node.args)) for node in gm.graph.nodes if node.op != "placeholder"
        ]
        return zlib.crc32(repr((salt, described)).encode()) % 3 > 0

    return fails


@settings(max_examples=60)
@given(graphs(), st.integers(0, 99), st.booleans())
def test_the_search_ends_at_a_failing_graph_that_no_single_edit_shrinks(gm, salt, only_cuts):
    strategies = CLASSIC if only_cuts else [s for s in STRATEGIES if s.name != "lower_to_aten"]
    malformed = []

    def fails(candidate, values):
        try:
            candidate.graph.lint()
            assert len(values) == len(candidate.graph.find_nodes(op="placeholder"))
            if only_cuts:
                candidate(*values)
        except Exception as error:
            malformed.append(error)
        return coin(salt)(candidate, values)

    reducer = search_of(gm, fails, strategies)
    while attempt := reducer.step(Choice()):
        assert attempt.accepted == (attempt.verdict == "same")
        assert attempt.size < attempt.base.case.size
        assert len(reducer.state.attempts) < 1000
    assert not malformed
    best = reducer.state.best
    assert best is reducer.state.checkpoints[0] or fails(*to_fx(best.case))

    # Each edit is applied and asked about here, with nothing of the search's own in between.
    case, oracle = best.case, Oracle(check_of(fails))
    for strategy, granularity in itertools.product(strategies, granularities(case)):
        for proposal in strategy.propose(case, granularity):
            with contextlib.suppress(Malformed):
                candidate = proposal.edit.apply(case)
                can_run = all(case.graph[name].facts.runs for name in candidate.pending)
                if candidate.size < case.size and can_run:
                    outcome = oracle.ask(oracle.query(candidate, best.failure, case))
                    assert outcome.broken or not outcome.failure, proposal.explanation


@settings(max_examples=60)
@given(graphs(), st.integers(0, 99))
def test_every_input_holds_what_its_node_first_produced(gm, salt):
    produced = {}

    class Watcher(fx.Interpreter):
        def run_node(self, node):
            value = super().run_node(node)
            produced[node.name] = torch.utils._pytree.tree_map_only(
                torch.Tensor, torch.clone, value
            )
            return value

    Watcher(gm).run(*inputs())
    seen = []

    def fails(candidate, values):
        names = [node.name for node in candidate.graph.find_nodes(op="placeholder")]
        seen.extend(zip(names, values, strict=True))
        return coin(salt)(candidate, values)

    reducer = search_of(gm, fails, CLASSIC)
    while reducer.step(Choice()):
        pass
    for name, value in seen:
        torch.testing.assert_close(value, produced[name], rtol=0, atol=0)


@settings(max_examples=60)
@given(graphs())
def test_removing_dead_code_changes_no_output_and_no_input(gm):
    reducer = search_of(gm, lambda *_: True, CLASSIC)
    reducer.step(Choice("eliminate_dead_code"))
    smaller, ours = to_fx(reducer.state.best.case)
    theirs = list(inputs())
    torch.testing.assert_close((smaller(*ours), ours), (gm(*theirs), theirs))
    changes_in_place = ("add_", operator.setitem)
    assert all(node.users or node.target in changes_in_place for node in calls(smaller))
