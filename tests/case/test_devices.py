from dataclasses import replace

import pytest
import torch
from torch import fx, nn

import graphmin_widget as gw
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Mode, Node, Ref
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import function_source
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.repro.script import Recipe
from graphmin_widget.repro.writer import ReproWriter
from graphmin_widget.workers import devices, gpu_info
from tests.helpers import chain

X = Ref("x")


def call(target, *args, **kwargs):
    op = "call_function" if "." in target else "call_method"
    return Node("", op, Function(target) if "." in target else target, args, kwargs)


def case_on(device, *nodes, **state):
    x = Recorder(None).record(torch.arange(4.0), "x").on(device)
    named = [replace(node, name=f"n{index}") for index, node in enumerate(nodes)]
    graph = Graph(
        (Node("x", "placeholder", facts=Facts(x.spec)), *named), [Ref(n.name) for n in named]
    )
    return Case(graph, {"x": x}, Settings(None, device=device, state=state))


def layer_on(device, module):
    value = Recorder(None).record(module, "layer")
    value = value.with_tensors([tensor.on(device) for tensor in value.tensors])
    return Node("", "call_module", "layer", (X,), attribute=value)


def outputs(case):
    module, inputs = to_fx(case)
    return module(*inputs)


class Remembers(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))
        self.where, self.device = torch.device(device), device

    def forward(self, x):
        return x * self.weight + torch.ones(4, device=self.where).to(self.device)


def mentions(device):
    """Every way in which a graph can name `device`."""
    kind, named = device.partition(":")[0], torch.device(device)
    iota = {"start": 0, "step": 1, "dtype": torch.int64, "requires_grad": False}
    return [
        call("to", X, device),
        call("to", X, kind, torch.float64),
        call("to", X, device=named),
        call(kind, X),
        call(f"torch.Tensor.{kind}", X, memory_format=torch.contiguous_format),
        call("type", X, f"torch.{'cuda.' * (kind == 'cuda')}DoubleTensor"),
        call("new_ones", X, 2, device=device),
        call("torch.ones", 2, device=kind),
        call("torch.as_tensor", [1.0], device=device),
        call("torch.ops.aten.to.device", X, named, torch.float32),
        call("torch.ops.aten._to_copy.default", X, device=named),
        call("torch.ops.prims.device_put.default", X, named),
        call("torch.ops.prims.iota.default", 3, device=named, **iota),
        call("torch.empty", 2, device="cpu", pin_memory=True),
        call("pin_memory", X),
        layer_on(device, Remembers(device)),
    ]


def test_a_case_from_a_gpu_runs_on_the_cpu_with_no_mention_of_it_left():
    autocast = (Mode("autocast", ("cuda", torch.bfloat16, True, None)),)
    case = case_on(
        "cuda:1",
        replace(call("torch.outer", X, X), modes=autocast),
        *mentions("cuda:1"),
        *(call("cuda", X, 1), call("to", X, 1), call("to", X, "cuda:0")),
        *(call("torch.ones", 2, device=1), call("torch.device", "cuda", 1)),
        call("torch.cuda.synchronize"),
        autocast_cuda=torch.bfloat16,
    )
    moved = moved_to(case, "cpu")
    *tensors, device, _ = outputs(moved)
    assert {tensor.device.type for tensor in tensors} == {device.type} == {"cpu"}
    assert tensors[1].tolist() == [0, 1, 2, 3]
    assert tensors[6].dtype == torch.float64
    assert "cuda" not in function_source(moved.graph).text
    assert moved.graph["x"].facts.spec.device == "cpu"
    assert moved.settings.state == {"autocast_cpu": torch.bfloat16}
    assert "cuda:1" in function_source(case.graph).text


def test_a_case_from_the_cpu_runs_on_meta_with_its_factories():
    factories = [
        *(call("torch.ones", 2), call("torch.tensor", [1]), call("torch.fft.fftfreq", 4)),
        *(call("torch.normal", 0.0, 1.0, (2,)), call("torch.normal", X, 1.0)),
        call("torch.ops.aten.arange.start", 0, 3),
        call("torch.ops.aten.full.default", [2], 1.0, device=None),
        replace(call("sin", X), modes=(Mode("autocast", ("cpu", torch.bfloat16)),)),
    ]
    moved = moved_to(case_on("cpu", *mentions("cpu"), *factories), "meta")
    assert {tensor.device.type for tensor in outputs(moved)} == {"meta"}


def test_subgraphs_are_moved_and_what_only_looks_like_a_device_is_not():
    inner = case_on("cpu", call("torch.ones", 2), call("cpu", X)).graph
    others = [call("torch.einsum", "cpu", X), call("builtins.range", 3)]
    case = case_on("cpu", Node("", "get_attr", "body", attribute=inner), *others)
    _, body, einsum, numbers = moved_to(case, "cuda:0").graph.nodes
    gpu = torch.device("cuda:0")
    assert (body.subgraph["n0"].kwargs, body.subgraph["n1"].args) == ({"device": gpu}, (X, gpu))
    assert (einsum.args, numbers.kwargs) == (("cpu", X), {})


def test_between_gpus_the_hosts_share_stays_on_the_host():
    case = case_on("cuda:1", *mentions("cuda:1"), call("cpu", X), call("torch.zeros", 2))
    text = function_source(moved_to(case, "cuda:0").graph).text
    assert "cuda:1" not in text and '"cuda"' not in text and ".cuda(" not in text
    for kept in ("x.cpu()", "torch.zeros(2)", "pin_memory=True", "x.pin_memory()"):
        assert kept in text


@pytest.mark.skipif(torch.cuda.is_available(), reason="relies on CUDA being unable to start")
def test_a_script_for_a_gpu_is_written_without_starting_it(tmp_path):
    case = case_on("cuda:0", layer_on("cuda:0", nn.Sequential(nn.Linear(4, 4))))
    writer = ReproWriter(lambda: Recipe(Check(), None, 60))
    writer.write_unchecked(tmp_path / "repro.py", case, Failure("exception", "", ""))
    assert ']).to("cuda:0")' in (tmp_path / "repro.py").read_text()


@pytest.fixture
def gpus(monkeypatch):
    """Makes torch count `count` cards, and NVML list `names`."""

    def pretend(count, *names, **variables):
        rows = [gpu_info.Gpu(f"GPU-{i}abc", n, 1000 * (i + 1) << 20) for i, n in enumerate(names)]
        monkeypatch.setattr(gpu_info, "_ask_nvml", lambda: rows)
        by_torch = ["A banner", *(f"Gpu {index}" for index in range(count))]
        monkeypatch.setattr(gpu_info, "_output", lambda command: by_torch)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
        for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        gpu_info.names.cache_clear()

    yield pretend
    gpu_info.names.cache_clear()


def test_every_gpu_is_offered_by_index_and_name_and_an_absent_one_is_refused(gpus):
    gpus(2, "H100", "H100")
    assert list(map(devices.label, devices.present())) == ["cpu", "cuda:0 (H100)", "cuda:1 (H100)"]
    assert devices.checked("cuda") == "cuda:0"
    with pytest.raises(gw.GraphminError, match=r"'cuda:2'.*cpu, cuda:0, cuda:1\."):
        gw.minimize(*chain(2), device="cuda:2")

    gpus(2, "T4", "H100")  # CUDA's order is not known, so a torch in another process is asked
    assert devices.label("cuda:1") == "cuda:1 (Gpu 1)"


@pytest.mark.parametrize(
    ("count", "names", "variables", "expected"),
    [
        (2, "AAA", {"CUDA_VISIBLE_DEVICES": "2, 0"}, [2, 0]),
        (1, "AAA", {"CUDA_VISIBLE_DEVICES": "1,7,0"}, [1]),
        (2, "AB", {"CUDA_VISIBLE_DEVICES": "GPU-1a,GPU-0abc"}, [1, 0]),
        (2, "AB", {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [0, 1]),
        (1, "AB", {"CUDA_VISIBLE_DEVICES": "1"}, []),
        (1, "A", {"CUDA_VISIBLE_DEVICES": "MIG-0abc"}, []),
        (1, "AA", {}, []),
    ],
)
def test_cards_are_numbered_as_torch_does_or_not_at_all(gpus, count, names, variables, expected):
    gpus(count, *names, **variables)
    found = [(card.uuid, card.free >> 20) for card in gpu_info.nvidia_gpus()]
    assert found == [(f"GPU-{index}abc", 1000 * (index + 1)) for index in expected]


def test_one_call_runs_the_current_graph_on_every_device():
    gm = fx.symbolic_trace(lambda x: x.sin().cos())
    minimizer = gw.Minimizer(gm, torch.ones(2), check=lambda _, xs: xs[0].is_meta, device="meta")
    minimizer.try_removing(["cos"])
    verdicts = {r.device: (r.checkpoint, r.verdict) for r in minimizer.compare_devices()}
    assert verdicts == dict.fromkeys(devices.present(), (1, "passes")) | {"meta": (1, "same")}
    assert minimizer.progress.device == "meta"
    minimizer.close()
