"""The strategies for Python source, on random programs and with no compiler."""

import ast
import collections
import contextlib
import gc
import io
import random

import pytest

from graphmin_widget.case import needs, statements, unused
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import function_source
from graphmin_widget.case.whole_script import whole_script
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.reduce.reducer import Choice, Reducer
from graphmin_widget.runtime.scratch_program import in_scratch
from graphmin_widget.runtime.source_builder import SourceBuilder
from graphmin_widget.runtime.source_trace import SourceTrace
from graphmin_widget.strategies.source import descend
from graphmin_widget.targets import python

PIECES = [
    "x = x + {n}",
    "y = helper(x, {n})",
    "if x > {n}:\n    x = x * 2\nelif x < 0:\n    y = 1\nelse:\n    y = x",
    "for i in range({n}):\n    x += i\n    if i == 2:\n        break",
    "try:\n    y = x // ({n} - 1)\nexcept ZeroDivisionError:\n    y = 0\nfinally:\n    x += 1",
    "while x < {n}:\n    x += 1",
    "x, y = y, [x for _ in range(2)][0]",
    "with torch.no_grad():\n    y = len({{'a': x, 'b': f'{{y:3}}'}})",
]


def case_of(text):
    return Case(statements.graph_of(ast.parse(text)), {}, Settings(statements.BACKEND))


def traced(case):
    with in_scratch(case, whole_script(case.graph, [])) as program:
        (trace := SourceTrace(program)).run()
    return Case(case.graph.with_facts(trace.facts()), {}, case.settings)


def program(seed):
    draw = random.Random(seed)
    body = [draw.choice(PIECES).format(n=draw.randint(1, 4)) for _ in range(draw.randint(2, 6))]
    body.insert(draw.randrange(len(body)), "print('bug')")
    lines = "\n".join(["y = 0", *body, "return x + y"]).replace("\n", "\n    ")
    return (
        f"import torch, math\ndef helper(a, b):\n    return a - b\ndef f(x):\n    {lines}\n"
        "g = torch.compile(f, backend='eager')\nfor k in range(3):\n    g(k)\n"
    )


def fails_if_it_prints(program, backend=None):
    with contextlib.redirect_stdout(printed := io.StringIO()):
        SourceTrace(program).run()
    if "bug" in printed.getvalue():
        raise KeyError("bug")
    return []


@pytest.mark.parametrize("seed", range(30, 38))
def test_every_candidate_parses_every_accepted_one_is_smaller_and_the_search_ends(seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(python, "run_compiled", fails_if_it_prints)
        oracle = Oracle(Check())
        outcome = oracle.ask(oracle.query(case_of(program(seed))))
        assert isinstance(outcome.failure, Failure)
        reducer = Reducer.unsaved(outcome.case, outcome.failure, oracle, ())
        while attempt := reducer.step(Choice()):
            ast.parse(function_source(attempt.candidate().graph).text)
            assert not attempt.accepted or attempt.size < attempt.base.size
            assert attempt.number < 500
    smallest = function_source(reducer.state.best.case.graph).text
    assert "print('bug')" in smallest and len(smallest.splitlines()) <= 6, smallest


def shrunk(text, pinned=()):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(python, "run_compiled", fails_if_it_prints)
        oracle = Oracle(Check())
        outcome = oracle.ask(oracle.query(case_of(text)))
        reducer = Reducer.unsaved(outcome.case, outcome.failure, oracle, ())
        reducer.pin_only(frozenset(pinned))
        while reducer.step(Choice()):
            pass
    return function_source(reducer.state.best.case.graph).text, len(reducer.state.attempts)


OBJECTS = """
import argparse, torch
from torch import nn
parser = argparse.ArgumentParser()
parser.add_argument('--the-word', default='b')
args = parser.parse_args()
class Config:
    pass
config = Config()
config.ending = 'ug'
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*[nn.Linear(2, 2) for _ in range(5)])
    def forward(self, x):
        if self.layers(x).shape == (2,):
            print(args.the_word + config.ending)
        else:
            raise ValueError
torch.compile(Net().eval(), backend='eager')(torch.ones(2))
"""


def test_objects_and_argument_parsers_give_way_to_their_values():
    text, _ = shrunk(OBJECTS)
    assert not any(word in text for word in ("class ", "argparse", "Sequential", "pass")), text


def test_a_pinned_statement_is_never_rewritten():
    assert "print(args.the_word + config.ending)" in shrunk(OBJECTS, ["line_17"])[0]


def test_a_long_program_takes_few_queries():
    steps = "".join(f"total += {n}\nseen.append(total)\n" for n in range(300))
    call = "torch.compile(lambda: print('bug'), backend='eager')()\n"
    text, queries = shrunk(f"import torch\ntotal, seen = 0, []\n{steps}{call}")
    assert len(text.splitlines()) <= 3 and queries < 30


def test_keeping_a_statement_keeps_what_it_needs_to_run():
    graph = traced(case_of(OBJECTS + "unrelated = 1\nprint(unrelated)")).graph
    kept = {graph[name].target for name in needs.to_run(graph, ["line_17"])}
    assert {"config.ending = 'ug'", "args = parser.parse_args()", "def forward(self, x):"} <= kept
    assert any("torch.compile" in text for text in kept) and "unrelated = 1" not in kept


LIBRARY = """
import functools, torch
def logged(f):
    @functools.wraps(f)
    def wrapper(*args):
        return f(*args)
    return wrapper
class Leaf(torch.nn.Module):
    def forward(self, x):
        return x.sin()
class Branch(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.inner = Branch(depth - 1) if depth else Leaf()
    @logged
    def forward(self, x):
        return self.inner(x) + 1
"""


def test_descent_reaches_a_deep_layer_of_a_library_that_the_server_has_frozen(
    tmp_path, monkeypatch
):
    (site := tmp_path / "site-packages").mkdir()
    (site / "deep_library.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(site)
    text = "import torch, deep_library\ntorch.compile(deep_library.Branch(5))(torch.ones(2))"
    case, edits = traced(case_of(text)), []
    proposals = list(descend.propose(case, 1))
    assert [p.explanation.split()[1] for p in proposals] == ["Leaf.forward", "Branch.forward"]
    gc.freeze()
    proposals[0].edit(case, None, edits.append)
    assert "return x.sin()" in function_source(edits[0].apply(case).graph).text


def test_a_global_is_unused_if_only_an_argument_has_its_name():
    tree = ast.parse("x = 1\ny = 2\ndef f(x, z=y):\n    return x + z\nf(3)")
    assert [ast.unparse(part) for part in unused.statements_in(tree)] == ["x = 1"]


def test_an_ordered_dict_is_rebuilt_in_its_order():
    value, builder, scope = collections.OrderedDict(old=1, new=2), SourceBuilder(), {}
    value.move_to_end("old")
    name = builder.variable(value, "extra")
    exec(ast.unparse(builder.tree()), scope)
    assert list(scope[name].items()) == [("new", 2), ("old", 1)]
    assert type(scope[name]) is collections.OrderedDict
