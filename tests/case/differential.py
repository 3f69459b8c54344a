"""Runs a program as PyTorch has it and as graphmin has it, in eager mode, and compares the two.

Each `check_*` raises `AssertionError` if they differ, and `NoReference` if PyTorch itself cannot
run or capture the program.
"""

import contextlib
import copy
from dataclasses import replace

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from graphmin_widget._torch import config
from graphmin_widget.capturing import fx_graphs
from graphmin_widget.capturing.call import call_of
from graphmin_widget.capturing.dynamo_graph import DynamoGraph
from graphmin_widget.capturing.tracer import Tracer, traced_case
from graphmin_widget.case.restoring import SEED, Restorer
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import function_source
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.to_fx import graph_module
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.report import Report
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.interpreter import Interpreter
from graphmin_widget.runtime.observation import observe, run_backward
from tests.helpers import run_compiled, run_eagerly


class NoReference(Exception):
    pass


def check_dynamo(model, *inputs, dynamic=None, retrace=False):
    """Every graph that Dynamo captures. With `retrace`, each must be captured whole again."""
    captured, changes = [], config.changes()

    def backend(module, _):
        graph = DynamoGraph(module)
        sources = [node.meta["grapharg"] for node in module.graph.find_nodes(op="placeholder")]
        are_floats = [source.pass_arg_as_tensor and not source.is_tensor for source in sources]

        def run(*arguments):
            settings = Settings(
                "eager", dynamic=dynamic, config=changes, state=global_state.read_state()
            )
            case = graph.case(arguments, settings)
            captured.append((*_of_tensors(module, arguments, are_floats), case))
            return module(*arguments)

        return run

    _reference(model, inputs)
    torch.compiler.reset()
    try:
        torch.compile(model, backend=backend, dynamic=dynamic)(*copies(inputs))
    except Exception:
        torch.compiler.reset()
        with _by_pytorch():
            torch.compile(model, backend="eager", dynamic=dynamic)(*copies(inputs))
        raise
    if not captured:
        raise NoReference("Dynamo captured no graph")
    for function, arguments, case in captured:
        with global_state.applied(case.settings):
            expected, backward = _reference(function, arguments)
            case = _prepared(case, backward)
            _check_case(case, expected)
            if retrace:
                _check_retracing(case, expected)


def _of_tensors(module, arguments, are_floats):
    """Dynamo passes a float as a tensor, which is not an input to compare."""
    floats = {i: argument for i, argument in enumerate(arguments) if are_floats[i]}

    def function(*given):
        return by_nodes(module)(*(floats.get(i, value) for i, value in enumerate(given)))

    return function, copies([None if i in floats else a for i, a in enumerate(arguments)])


def by_nodes(module):
    """fx's own code for a graph can be wrong: it writes `(-2) ** x` as `-2 ** x`."""
    return fx.Interpreter(module).run


def check_symbolic_trace(model, *inputs):
    with _by_pytorch():
        module = fx.symbolic_trace(model)
    check_graph_module(module, *inputs)


def check_make_fx(model, *inputs):
    with _by_pytorch():
        module = make_fx(model, _error_on_data_dependent_ops=False)(*copies(inputs))
    check_graph_module(module, *inputs)


def check_graph_module(module, *inputs):
    expected, backward = _reference(by_nodes(module), inputs)
    case = fx_graphs.case_of(call_of(module, copies(inputs), None), None)
    _check_case(_prepared(case, backward), expected)


def check_tracer(model, *inputs):
    """The trace does not know what the model returns, so it is told here."""
    expected, backward = _reference(model, inputs)
    events, inputs = [], copies(inputs)
    tracer = Tracer(None, events.append, lambda _: None)
    with tracer:
        for tensor in _tensors(inputs):
            torch.atleast_1d(tensor, tensor)  # they become the first placeholders, in order
        outputs = _tensors(model(*inputs))
        for tensor in outputs:
            _returned(tensor)
    if not outputs:
        raise NoReference("it returns no tensor")
    case = traced_case(Report(events, "finished", 0), Settings(None))
    nodes = case.graph.nodes
    returns = tuple(node.args[0] for node in nodes if node.operator == "_returned")
    graph = replace(case.graph, returns=returns)
    expected["output"] = _tensors(expected["output"])
    case = _prepared(replace(case, graph=graph), backward)
    _check_case(case, expected, len({id(tensor) for tensor in _tensors(inputs)}))


def _returned(tensor):
    if torch.overrides.has_torch_function_unary(tensor):
        return torch.overrides.handle_torch_function(_returned, (tensor,), tensor)
    return torch.zeros(())


def copies(tree):
    """Keeps strides and aliasing. A tensor with a history gets a new one."""
    memo = {}
    for tensor in _tensors(tree):
        if not tensor.is_leaf:
            memo[id(tensor)] = tensor.detach().clone().requires_grad_().clone()
        elif tensor.layout != torch.strided:
            memo[id(tensor)] = tensor.detach().clone().requires_grad_(tensor.requires_grad)
    copied = copy.deepcopy(tree, memo)
    for tensor in _tensors(copied):
        if not tensor.is_leaf:
            tensor.leaf = tensor.grad_fn.next_functions[0][0].variable
        else:
            tensor.grad = None
    return copied


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@contextlib.contextmanager
def _by_pytorch():
    try:
        yield
    except Exception as error:
        raise NoReference(str(error)) from error


def _reference(function, inputs):
    """What PyTorch computes, and whether it can run backward."""

    def run(backward):
        arguments = copies(inputs)
        torch.manual_seed(SEED)
        returned = function(*arguments)
        if backward:
            run_backward(tree_leaves(returned))
        tensors = [tensor for tensor in _tensors(arguments) if tensor.layout == torch.strided]
        roots = [getattr(t, "leaf", t) for t in tensors if t.requires_grad and backward]
        gradients = [torch.zeros_like(t) if t.grad is None else t.grad for t in roots]
        return {"output": leaves(returned), "input": tensors, "gradient": gradients}

    with contextlib.suppress(RuntimeError):
        return run(backward=True), True
    with _by_pytorch():
        return run(backward=False), False


def _prepared(case, backward):
    settings = replace(case.settings, backend=None, backward=backward)
    return Oracle(Check()).surveyed(replace(case, settings=settings))


def _check_case(case, expected, inputs=None):
    for way in (_as_source, _as_fx, _node_by_node):
        _compare(case, way(case), expected, way.__name__, inputs)


def _check_retracing(case, expected):
    modules = []

    def backend(module, _):
        modules.append(module)
        return by_nodes(module)

    case = replace(case, settings=replace(case.settings, backend=backend))
    _compare(case, run_compiled(case), expected, "traced again")
    assert len(modules) <= 1, f"{len(modules)} graphs from\n{function_source(case.graph).text}"


def _as_source(case):
    return run_eagerly(case)


def _as_fx(case):
    restorer = Restorer(case.values, case.written)
    inputs = restorer.restore(list(case.inputs.values()))
    module = graph_module(case.graph, restorer)
    torch.manual_seed(SEED)
    return observe(case, module(*inputs), restorer)


def _node_by_node(case):
    restorer = Restorer(case.values, case.written)
    interpreter = Interpreter(case, restorer)
    torch.manual_seed(SEED)
    for node in interpreter.nodes():
        interpreter.run(node)
    return observe(case, interpreter.load(case.graph.returns), restorer)


def _compare(case, seen, expected, way, inputs=None):
    names = case.graph.placeholders[:inputs]
    actual = {
        "output": [
            value
            for leaf in leaves(case.graph.returns)
            for value in seen.get(("output", getattr(leaf, "name", None)), [leaf])
        ],
        **{p: [t for n in names for t in seen.get((p, n), ())] for p in ("input", "gradient")},
    }
    for place, values in expected.items():
        try:
            for ours, theirs in zip(actual[place], values, strict=True):
                assert_same(ours, theirs)
        except (AssertionError, ValueError) as error:
            text = function_source(case.graph).text
            raise AssertionError(f"{place} differs {way}: {error}\n{text[:3000]}") from None


def assert_same(ours, theirs):
    if not isinstance(theirs, torch.Tensor):
        assert (type(ours), repr(ours)) == (type(theirs), repr(theirs)), f"{ours!r}, {theirs!r}"
        return
    assert ours.requires_grad == theirs.requires_grad, "requires_grad"
    torch.testing.assert_close(ours, theirs, rtol=0, atol=_last_bits(theirs), equal_nan=True)


def _last_bits(tensor):
    """LAPACK's rounding depends on where in memory its operands lie."""
    if tensor.dtype != torch.float32 or tensor.layout != torch.strided or not tensor.numel():
        return 0
    return 2e-6 * tensor.detach().nan_to_num(0, 0, 0).abs().max().item()
