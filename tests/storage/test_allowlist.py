import os
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

from graphmin_widget.case.case import Case
from graphmin_widget.case.from_fx import from_fx
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Mode, Node, Ref
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.storage import allowlist

X = Ref("x")


def call(path, *args, **kwargs):
    return Node("y", "call_function", Function(path), args, kwargs)


def case_with(*nodes, **settings):
    return Case(Graph((Node("x", "placeholder"), *nodes), X), {"x": 1}, Settings(**settings))


def case_from(module):
    return Case(from_fx(module, Recorder(None)), {}, Settings())


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def everyday(x):
    torch._check(x.shape[0] > 1)
    with torch.no_grad(), torch.autocast("cpu"):
        y = F.gelu(x @ x.T).float()
    y[0] += torch.einsum("ij->i", x).max(0).values
    with sdpa_kernel(SDPBackend.MATH):
        z = F.scaled_dot_product_attention(x[None], x[None], x[None])
    pooled = F.max_pool1d(F.pad(z, (1, 1)), 2)
    return torch.linalg.norm(y), torch.fft.fft(x).real, torch.special.erf(pooled), x.data.split(2)


def transformed(x):
    gradient = torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(x)
    return gradient, torch.func.jvp(torch.cos, (x,), (x,))


def nested(x):
    y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    y = checkpoint(torch.tanh, Twice.apply(y), use_reentrant=False)
    q = y.detach()[None, None]
    return flex_attention(q, q, q, lambda score, b, h, i, j: score + i)


@pytest.mark.parametrize("model", [everyday, transformed, nested])
def test_what_dynamo_emits_passes(model):
    cases = []

    def backend(module, inputs):
        cases.append(case_from(module))
        return module

    x = torch.randn(4, 4, requires_grad=model is nested)
    torch.compile(model, backend=backend, fullgraph=True, dynamic=model is everyday)(x)
    assert [allowlist.objections(case) for case in cases] == [[]]


def test_torchs_layers_pass_until_they_hold_a_hook():
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 1), torch.nn.BatchNorm2d(1))
    assert allowlist.objections(case_from(torch.fx.symbolic_trace(model))) == []
    model[0].register_forward_hook(print)
    assert "print" in allowlist.objections(case_from(torch.fx.symbolic_trace(model)))[0]


@pytest.mark.parametrize(
    "path",
    ["torch.ops.aten.__and__.Tensor", "torch.ops.absent.op.default", "torch._C._nn.linear"],
)
def test_operators_pass_whether_or_not_this_torch_has_them(path):
    assert allowlist.objection_to_function(path) is None


@pytest.mark.parametrize(
    "path",
    """
    os.system builtins.eval builtins.open builtins.print builtins.setattr operator.call
    operator.attrgetter operator.methodcaller torch.load torch.save torch.from_file torch.compile
    torch.hub.load torch.os.system torch.nn.functional.torch torch.nn.functional.importlib
    torch.nn.functional.handle_torch_function torch._import_dotted_name torch.relu.__self__
    torch.ops.load_library torch.ops.import_module.__call__ torch.ops.aten torch.ops.aten.save
    torch.ops.aten.from_file.default torch.ops.aten._print.default torch.ops.aten.__class__
    torch.ops.aten.add.default.__call__ torch.ops.debugprims.load_tensor.default
    torch.ops._c10d_functional.all_reduce.default torch.ops.higher_order.print
    torch.ops.higher_order.triton_kernel_wrapper_mutation torch.ops.prim.PythonOp
    torch.Tensor.__reduce_ex__ torch.Tensor.register_hook torch.__getattribute__ math.__loader__
    """.split(),  # noqa: SIM905
)
def test_anything_else_is_refused_by_name(path):
    assert path in allowlist.objection_to_function(path)


@pytest.mark.parametrize(
    "node",
    [
        call("builtins.getattr", X, "__class__"),
        call("builtins.getattr", X, X),
        call("torch.ops.higher_order.wrap", Function("builtins.getattr"), X, "__class__"),
        call("torch.ops.higher_order.wrap", [{"f": Function("os.system")}]),
        call("torch.relu", X, **{"a=print(1),b": 1}),
        call("torch.relu", object()),
        call("torch.ops.aten._assert_async.msg", X, '"), abort(), ("'),
        call("torch.ops.aten._assert_async.msg", X, X),
        call("torch.ops.higher_order.flex_attention", X, {"BLOCK_M": "1\nimport os"}),
        Node("y", "call_function", Function("torch.relu", os.system), (X,)),
        Node("y", "call_method", "numpy", (X,)),
        Node("y", "call_method", "format", ("{0.__class__}", X)),
        Node("y=print(1)", "placeholder"),
        Node("y", "get_attr", 'a"+print(1)+"'),
        Node("y", "get_attr", "__class__.__init__"),
        replace(call("torch.relu", X), modes=(Mode("autocast", (print,)),)),
    ],
)
def test_a_node_cannot_reach_past_tensors_even_from_a_subgraph(node):
    why = allowlist.objection_to_node(node)
    holder = Node("body", "get_attr", "body", attribute=case_with(node).graph)
    assert why
    assert allowlist.objections(case_with(holder)) == [f"node {node.name!r}: {why}"]


@pytest.mark.parametrize(
    ("key", "value", "passes"),
    [
        ("freezing", True, True),
        ("cpp.inject_relu_bug_TESTING_ONLY", "compile_error", True),
        ("max_autotune_gemm_backends", "ATEN,CPP", True),
        ("pre_grad_fusion_options", {"batch_linear": {}}, True),
        ("post_grad_custom_pre_pass", None, True),
        ("from_another_version", "on", True),
        ("from_another_version", "/bin/sh", False),
        ("cpp.cxx", (None, "sh"), False),
        ("cpp.march", "native -B.", False),
        ("trace.debug_dir", "out", False),
        ("post_grad_custom_pre_pass", print, False),
        ("cpp.enable_floating_point_contract_flag", "off -fplugin=x.so", False),
        ("cpp.enable_floating_point_contract_flag", "off -B. -wrapper sh", False),
    ],
)
def test_config_may_choose_but_not_name_a_program_a_path_or_a_callable(key, value, passes):
    path = f"torch._inductor.config.{key}"
    assert (allowlist.objection_to_setting(path, value) is None) == passes
    assert (allowlist.objections(case_with(config={path: value})) == []) == passes
    assert (allowlist.objections(case_with(options={key: value})) == []) == passes


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": print},
        {"backend": "os.system"},
        {"config": {"os.environ": 1}},
        {"state": {"unheard_of": 1}},
        {"state": {"threads": print}},
        {"device": "cpu'); print('"},
    ],
)
def test_the_other_settings_are_vetted_too(settings):
    assert len(allowlist.objections(case_with(**settings))) == 1
