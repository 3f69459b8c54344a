"""The function that graphmin prints, its fx module and its interpreter do what the user wrote."""

import builtins
import collections
import math
import operator
import re
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import fx

from graphmin_widget.case.graph import Graph, Ref, substitute
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import map_leaves
from tests.case import differential
from tests.helpers import case_of, run_compiled, run_eagerly

ARITHMETIC = ["+", "-", "*", "/", "//", "%", "**"]
BITWISE = ["<<", ">>", "&", "|", "^"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
NUMBERS = ["2", "(-2)", "0.5", "(-1.5)", "1e-30", "(-0.0)", "math.inf", "(-math.inf)", "math.nan"]
INDEXES = [
    *("0", "-1", "...", "None", "True", "()", "(0,)", "(None,)", "(...,)", "1:,", ":", "1:", ":-1"),
    *("::2", "1:3:2", "0:0", "..., 0", "None, ..., None", ":, 1", "-2:, ::2", "0, 1", "[0, 2]"),
    *("[0, 2],", "[0, 2], [1, 0]", "(0, 2), (1, 0)", "(0, 2),", ":, [-1]", ":, (2, 0)", "[]"),
    *("[True, False, True, False]", "x > 1", "..., x[0] > 1", "i", "i,", "i, i", ":, i", "i[0]"),
    *("i[:, None], i", "i, None, 1:", "n - 1", ": n // 2", "-n:", ":: n - 2", "1:n, n - 2"),
]
CALLS = [
    *("x.T", "x.mT", "x.H", "x.data", "x.real", "(x * 1j).imag", "x.shape[0] * x", "x.ndim * x"),
    *("x.sum(0, keepdim=True)", "x.sum(dim=(0,))", "x.max(1).values", "x.sort()[1]", "abs(x)"),
    *("x.view(-1, 2)", "x.view(x.shape)", "x.reshape([2, -1])", "x.permute(dims=(1, 0))"),
    *("x.to(torch.float64)", "x.to('cpu', dtype=torch.half)", "x.to(y.device)", "x.type_as(i)"),
    *("x.type(torch.int32)", "x.new_ones((n,))", "x.new(torch.Size([0, 3]))", "x.detach()"),
    *("x[None, None].contiguous(memory_format=torch.channels_last).stride(1) * x", "x.split(3)"),
    *("x.chunk(2)[1]", "x.clone().add_(y, alpha=-2).relu_()", "x.__rsub__(2)", "x.__pow__(-1)"),
    *("x.div(y, rounding_mode='floor')", "x.clamp(min=None, max=1)", "x.copysign(-0.0)"),
    *("torch.einsum('ij,jk->ik', x, y)", "torch.cat([x, y], dim=-1)", "torch.Tensor.sin(x)"),
    *("F.dropout(x, 0.5)", "torch.rand_like(x)", "torch.tensor([[1, -2.5]]) * x[0, 0]"),
    *("torch.ops.aten.add.Tensor(x, y)", "torch.ops.aten.__and__(i, i)", "torch.linalg.qr(x).R"),
    *("torch.add(i, i, out=torch.empty_like(i))", "pow(x, 2)"),
]
SIZES = [
    *(f"x * (n {sign} 3)" for sign in ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|"]),
    *("x * (7 - n)", "x * (-7 // n)", "x * -n", "x * max(n, 3)", "x * min(n, 3)", "x * abs(-n)"),
    *("x * float(n)", "x * int(n / 3)", "x * math.sqrt(n)", "x * math.ceil(n / 3)", "n + 1"),
    *("x * round(n / 3)", "x * (n > 2)", "x.shape", "x.new_ones(x.shape[1:] + (2,))"),
]


def model_of(lines):
    """A function of `x`, `y` and `i` that runs the lines and returns each `r`."""
    body = "".join(f"    {line}\n    results.append(r)\n" for line in lines)
    scope = {"torch": torch, "F": F, "math": math, "__name__": __name__}
    exec(f"def f(x, y, i):\n    n, results = x.size(0), []\n{body}    return results", scope)
    return scope["f"]


def values(expressions):
    return [f"r = {expression}" for expression in expressions]


def both_ways(signs, numbers):
    pairs = [("x", "y"), *(("x", n) for n in numbers), *((n, "x") for n in numbers)]
    return values(f"{left} {sign} {right}" for sign in signs for left, right in pairs)


def augmented(signs, operands):
    """`a` is another name for what is assigned to, and shows whether that was changed."""
    return [f"a = b = x + 0; b {s}= {right}; r = a, b" for s in signs for right in operands]


def floats():
    x, y = (torch.rand(4, 4).add(0.5).requires_grad_() for _ in range(2))
    return x, y, torch.tensor([2, 0])


def constants():
    return [tensor.detach() for tensor in floats()]


def integers():
    return torch.randint(1, 9, (4, 4)), torch.randint(1, 4, (4, 4)), torch.tensor([2, 0])


PROGRAMS = {
    # Apart, since one infinite gradient would hide all the others.
    "arithmetic": (both_ways(["+", "-", "*", "/"], NUMBERS[:4]), floats),
    "powers": ([*both_ways(["**"], ["2", "0.5"]), "r = x @ y", "r = x % y"], floats),
    "odd numbers": (both_ways(ARITHMETIC, NUMBERS), constants),
    "complex numbers": (both_ways(["+", "*", "/", "**"], ["1j", "(-1 - 2j)"]), constants),
    "bits": ([*both_ways(BITWISE, ["2", "True"]), "r = -3 & x", "r = ~x"], integers),
    "comparisons": (both_ways(COMPARISONS, ["2", "(-1.5)"]), integers),
    "unary": (values(["-x", "+x", "-(-x)", "-(x**2)", "(-x) ** 2", "~(x > 1)"]), floats),
    "augmented": (augmented(["+", "-", "*", "/", "**"], ["y", "-2"]), floats),
    "augmented integers": (augmented(["//", "%", *BITWISE], ["y", "2"]), integers),
    "augmented inputs": (["x += 1; r = x.log()", "y[1:] *= x[0]; r = y.T; r -= 2"], constants),
    "augmented numbers": (
        ["r = 2; r += x", "r = n; r *= 2; r = x * r + n", "r = n; r -= x"],
        floats,
    ),
    "augmented sequences": (["r = [x]; r += [y]", "r = x.split(2); r += (y,)"], floats),
    "augmented product": (["r = x + 0; r @= y"], floats),
    "reading": (values(f"x[{index}]" for index in INDEXES), floats),
    "writing": ([f"r = x + 0; r[{index}] = -2" for index in INDEXES], floats),
    "updating": ([f"r = x + 0; r[{index}] *= y[0, 0]" for index in INDEXES[::3]], floats),
    "calls": (values(CALLS), floats),
}
WAYS = {
    "dynamo": lambda *call: differential.check_dynamo(*call, retrace=True),
    "make_fx": differential.check_make_fx,
    "tracer": differential.check_tracer,
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize(("lines", "inputs"), PROGRAMS.values(), ids=PROGRAMS)
def test_every_operator_index_and_call_is_kept(lines, inputs, way):
    way(model_of(lines), *inputs())


@pytest.mark.parametrize(
    "name", [n for n in PROGRAMS if n not in ("writing", "updating", "calls", "augmented inputs")]
)
def test_a_symbolic_trace_is_kept(name):
    lines, inputs = PROGRAMS[name]
    differential.check_symbolic_trace(model_of(lines), *inputs())


def test_symbolic_sizes_and_bounds_are_kept():
    bounded = [index for index in INDEXES if "n" in index.replace("None", "")]
    lines = [
        *values([*SIZES, *(f"x[{index}]" for index in bounded)]),
        *(f"r = x + 0; r[{index}] = n" for index in bounded),
        *PROGRAMS["augmented numbers"][0],
    ]
    differential.check_dynamo(model_of(lines), *floats(), dynamic=True, retrace=True)


def test_numbers_that_are_passed_in_are_kept():
    def model(x, count, scale):
        count += 1
        scale *= 2
        return x[:count] * scale, count, scale + 1

    differential.check_dynamo(model, floats()[0], 2, 1.5, dynamic=True, retrace=True)


def blocks(x, y, _):
    with torch.no_grad():
        a = x * 2
        with torch.enable_grad():
            b = x * 3
        with torch.inference_mode(False):  # which turns gradients on again
            c = x * 4
    with torch.autocast("cpu", dtype=torch.bfloat16):
        d = x @ y
        with torch.autocast("cpu", enabled=False):
            e = x @ y
    with torch.inference_mode():
        f = x * 5
    return a, b, c, d, e, f + x


def uncached(x, y, _):
    """With the cache, the gradients of `y` would be added up in bfloat16."""
    with torch.autocast("cpu", dtype=torch.bfloat16, cache_enabled=False):
        return x @ y, x.sin() @ y, x.cos() @ y


@pytest.mark.parametrize("way", ["dynamo", "tracer"])
@pytest.mark.parametrize("model", [blocks, uncached])
def test_grad_autocast_and_inference_blocks_are_kept(model, way):
    WAYS[way](model, *floats())


def changes_a_list(x, y, _):
    a, b = x + 0, y + 0
    torch._foreach_mul_([a, b], 2)
    return a, b


def runs_backward(x, y, _):
    leaf = x.detach()
    leaf.requires_grad = True
    leaf.sin().sum().backward()
    return leaf.grad * y


def replaces_data(x, y, _):
    a = x.detach() + 0
    a.data = y.detach() * 2
    return a + 1


def returns_nested_tensors(x, y, _):
    return torch.histogramdd(x.detach()[:, :2], bins=[2, 2]).bin_edges[1] * 2


def passes_a_function(x, y, _):
    distance = torch.nn.PairwiseDistance(p=1)
    return F.triplet_margin_with_distance_loss(x, y, y.T, distance_function=distance)


@pytest.mark.parametrize(
    "model",
    [changes_a_list, runs_backward, replaces_data, returns_nested_tensors, passes_a_function],
)
def test_the_tracer_keeps_calls_that_take_or_return_no_plain_tensor(model):
    differential.check_tracer(model, *floats())


def test_a_gradient_from_before_the_trace_is_an_input():
    weight = floats()[0]
    weight.grad = torch.ones(4, 4)
    differential.check_tracer(lambda x: x - weight.grad, floats()[1])


def by_hand(*calls):
    """Each call is a target and its arguments, among which "x" stands for the input."""
    graph = fx.Graph()
    x = graph.placeholder("x")
    outputs = []
    for target, *args in calls:
        add = graph.call_method if isinstance(target, str) else graph.call_function
        args = map_leaves(lambda arg: x if arg == "x" else arg, tuple(args))
        outputs.append(add(target, args))
    graph.output(tuple(outputs))
    module = fx.symbolic_trace(lambda x: x)
    module._graph = graph  # without generating its code, as fx cannot write all of these
    graph.owning_module = module
    return module


Pair = collections.namedtuple("Pair", ["first", "second"])


def first_of(pair):
    return pair.first


@pytest.mark.parametrize(
    "call",
    [
        (operator.iadd, 2, "x"),
        (operator.ipow, -2, "x"),
        (operator.pow, -2, "x"),
        (operator.imatmul, "x", "x"),
        (operator.iadd, (1, 2), ("x",)),
        (operator.neg, -2),
        ("bit_length", 5),
        ("__add__", -5, 1),
        (getattr, 5, "real"),
        (first_of, Pair("x", 1)),
    ],
    ids=lambda call: re.sub(r" at 0x\w+", "", str(call)),
)
def test_a_constant_can_stand_wherever_a_cut_leaves_one(call):
    module, x = by_hand(call, (torch.neg, "x")), torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    differential.check_graph_module(module, x)


def outputs_of(case, run):
    return list(run(case).values())


def test_no_name_of_a_node_hides_a_builtin_or_a_module():
    case = case_of(
        by_hand(
            (torch.neg, "x"),
            (abs, "x"),
            (len, "x"),
            (max, 1, 2),
            (math.sqrt, 4),
            (operator.truth, 1),
            (getattr, "x", "T", None),
            (torch.mul, "x", math.inf),
            (torch.mul, "x", 1j),
            (operator.getitem, "x", (slice(1),)),
        ),
        torch.ones(2, 2),
    )
    expected = outputs_of(case, run_eagerly)
    for name in [*dir(builtins), "torch", "math", "operator", "fn", "lambda"]:
        x, first, *rest = case.graph.nodes
        returns = substitute(case.graph.returns, {first.name: Ref(name)})
        renamed = replace(case, graph=Graph((x, replace(first, name=name), *rest), returns))
        if name not in case.graph:
            torch.testing.assert_close(outputs_of(renamed, run_eagerly), expected)


@pytest.mark.parametrize(
    "name", ["iadd", "isub", "imul", "ifloordiv", "imod", "ilshift", "imatmul"]
)
def test_torchscript_takes_augmented_assignments(name):
    function, x = getattr(operator, name), torch.tensor([[1, 2], [3, 4]])
    calls = [(function, "x", "x")] if name == "imatmul" else [(function, "x", 2), (function, 7, 2)]
    case = case_of(by_hand(*calls), x)
    scripted = replace(case, settings=Settings("torchscript"))
    expected = outputs_of(case, run_eagerly)
    torch.testing.assert_close(outputs_of(scripted, run_compiled), expected)
