import pickle
from pathlib import Path

import pytest
import torch
from torch import fx, nn

from graphmin_widget.case.source import function_source
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.case.values import DynamicInt
from graphmin_widget.importers import read, recognises
from tests.importers.scripts import (
    after_aot,
    after_dynamo,
    by_hand,
    opened,
    outputs_of,
    saved,
)


def chain(x, y):
    return ((x.sin() + y).relu().max(0)[0] * torch.tensor([1.0, 2.0]),)


def test_stored_tensors_are_found_after_the_folder_has_moved(tmp_path):
    base = torch.randn(4, 3)
    x, y = base.T[:, :2], base[1, 1:]
    saved(after_aot(chain, x, y, save_dir=str(tmp_path / "old/checkpoints")), "old/repro.py")
    Path("old").rename("new")
    reading = read(Path("new/repro.py"))
    module, (new_x, new_y) = to_fx(reading.steps[0].case)
    torch.testing.assert_close(module(new_x, new_y), chain(x, y), rtol=0, atol=0)
    assert new_x.stride() == x.stride()
    assert new_x.untyped_storage().data_ptr() == new_y.untyped_storage().data_ptr()
    assert not any("made up" in note for note in reading.notes)


def test_a_damaged_storage_is_made_up_and_never_unpickled(tmp_path):
    class Bomb:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    text = after_aot(chain, torch.randn(3, 2), torch.randn(2), save_dir=str(tmp_path))
    for storage in Path("storages").iterdir():
        storage.write_bytes(pickle.dumps(Bomb()))
    case, notes = opened(text)
    assert outputs_of(case)[0].shape == (2,)
    assert "made up" in notes
    assert not Path("ran").exists()


def test_made_up_values_are_valid_and_overlapping_views_still_overlap():
    def norm(x, rest, variance, index, divisor):
        return x[index // divisor] * (variance.unsqueeze(0) + 1e-5).rsqrt() + rest.sum()

    base, index = torch.randn(80), torch.tensor([1, 2])
    case, _ = opened(after_aot(norm, base[:3], base[2:], torch.rand(64, 1), index, index + 1))
    module, inputs = to_fx(case)
    assert module(*inputs).isfinite().all()
    assert inputs[0][2].data_ptr() == inputs[1].data_ptr()


def test_python_operators_layers_and_constants_survive():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.lstm, self.norm = nn.Embedding(5, 4), nn.LSTM(4, 4), nn.BatchNorm1d(3)
            self.register_buffer("shift", torch.arange(4.0))
            self.scale = nn.Parameter(torch.ones(4))

        def forward(self, ids):
            x = self.norm(self.lstm(self.embed(ids))[0]) * self.scale + self.embed.weight.sum()
            return x[..., None, 1:].masked_fill(ids.T.sum() < -1, -torch.inf), -(2**self.shift)

    traced = fx.Tracer()
    traced.proxy_buffer_attributes = True
    module = fx.GraphModule(model := Model(), traced.trace(model))
    case, _ = opened(after_dynamo(module, torch.zeros(2, 3, dtype=torch.long)))
    first, second = outputs_of(case)
    assert list(case.graph.position) == [node.name for node in module.graph.nodes][:-1]
    assert first.shape == (2, 3, 1, 3)
    assert first.isfinite().all()
    assert second.tolist() == [-1, -2, -4, -8]


def test_what_dynamo_prints_for_in_place_changes_and_modes_gives_the_same_result(tmp_path):
    def function(x):
        y = x.clone()
        y[0] = 1
        y += 2
        with torch.no_grad(), torch.autocast("cpu"):
            return y, y @ y.T

    def backend(module, inputs):
        saved(after_dynamo(module, *inputs, save_dir=str(tmp_path)))
        return module

    x = torch.randn(2, 2, requires_grad=True)
    expected = torch.compile(function, backend=backend)(x)
    case = read(Path("script.py")).steps[0].case
    actual = outputs_of(case)
    torch.testing.assert_close(actual, expected)
    assert [output.requires_grad for output in actual] == [True, False]
    assert case.settings.backward


def test_backend_accuracy_autocast_and_config_are_kept():
    module = fx.symbolic_trace(lambda x: torch.relu(x))
    backend = "relu_accuracy_error_TESTING_ONLY"
    patch = {"max_fusion_size": 3, "trace.debug_dir": "/somewhere/else"}
    with torch._inductor.config.patch(patch), torch.autocast("cpu"):
        text = after_dynamo(module, torch.ones(2), backend=backend, check_accuracy=True)
    text = text.replace("autocast=False", "autocast=True")
    added = "torch._inductor.config.from_the_future = 1\ntorch.set_default_dtype(torch.float64)\n"
    reading = read(saved(added + text))
    settings, notes = reading.steps[0].case.settings, " ".join(reading.notes)
    assert (settings.backend, reading.check.kinds) == (backend, ("mismatch",))
    assert settings.config["torch._inductor.config.max_fusion_size"] == 3
    assert settings.state == {"autocast_cpu": torch.bfloat16, "default_dtype": torch.float64}
    assert not any("future" in key or "trace" in key for key in settings.config)
    assert "from_the_future" in notes
    assert "trace.debug_dir" in notes


def test_symbolic_sizes_stay_dynamic():
    case, _ = opened(after_aot(lambda x, n: x.view(-1) + n, torch.ones(3, 5), 7, mode="symbolic"))
    x, n = case.inputs.values()
    assert (x.spec.shape, x.dynamic_dims, n) == ((3, 5), (0, 1), DynamicInt(7))
    assert outputs_of(case).shape == (15,)


def test_symbols_that_nothing_binds_take_the_integer_inputs_and_then_a_stated_size():
    loader = """def load_args(reader):
    reader.symint(3)
    buf0 = reader.storage(None, 4*s0*s1)
    reader.tensor(buf0, (s0, 2*s1), (Max(1, 2*s1), 1))"""
    case, notes = opened(by_hand("return x.view(n, -1)", "n, x", loader))
    assert outputs_of(case).shape == (3, 16)
    assert "no value for s1" in notes


@pytest.mark.parametrize(
    "inputs",
    [
        "args = [((2, 3), (1, 2), torch.float16, 'cuda')]\n"
        "args = [rand_strided(*layout) for layout in args]",
        "args = []\nargs.append(rand_strided((2, 3), (1, 2), torch.float16, 'cuda'))",
        "reader = InputReader(save_dir='/gone')\n"
        "b = reader.storage('ab12', 12, device=device(type='cuda', index=0))\n"
        "t0 = reader.tensor(b, (2, 3), (1, 2), dtype=torch.float16)\nargs = [t0]",
    ],
)
def test_older_ways_to_give_inputs_open(inputs):
    config = "torch._dynamo.config.load_config(b'cos\\nsystem\\n(Vtouch ran\\ntR.')"
    case, notes = opened(by_hand(after=inputs, before=config))
    spec = case.inputs["x"].spec
    assert (str(spec), spec.stride, case.settings.device) == ("f16[2, 3]", (1, 2), "cuda:0")
    assert "pickle" in notes
    assert not Path("ran").exists()


def test_an_older_launcher_gives_its_backend_and_asks_for_backward():
    launch = """args = [((4,), (1,), torch.float32, 'cpu', True)]
mod = Repro()
finder = functools.partial(BACKENDS["dynamo_accuracy_minifier_backend"], compiler_name="aot_eager")
opt_mod = torchdynamo.optimize(finder)(mod)"""
    reading = read(saved(by_hand(after=launch, before="torchinductor.config.freezing = True")))
    settings = reading.steps[0].case.settings
    assert (settings.backend, settings.backward) == ("aot_eager", True)
    assert settings.config == {"torch._inductor.config.freezing": True}
    assert reading.check.kinds == ("mismatch",)


def test_annotations_and_comments_become_facts():
    body = (
        '# File: /m.py:12 in forward, code: return x.sum(0)\ny: "f32[3][1]cpu" = x.sum(0)\nreturn y'
    )
    case, _ = opened(by_hand(body, 'x: "f32[2, 3][3, 1]cpu"', after=""))
    facts = case.graph["y"].facts
    assert (str(facts.spec), facts.source) == ("f32[3]", "/m.py:12: return x.sum(0)")
    assert outputs_of(case).shape == (3,)


def test_subgraphs_come_from_the_readable_graph_or_are_stood_in_for():
    def branch(x):
        return torch.cond(x.sum() > 1e9, torch.zeros_like, torch.ones_like, (x,))

    text = after_aot(branch, torch.ones(4))
    case, notes = opened(text, "fx_graph_runnable.py")
    assert outputs_of(case).shape == (4,)
    if "class true_graph" not in text:  # later versions write them out
        assert "true_graph_0, false_graph_0" in notes
    saved(make_fx_readable(branch), "fx_graph_readable.py")
    case, notes = opened(text, "fx_graph_runnable.py")
    assert outputs_of(case).tolist() == [1] * 4
    assert "subgraphs" not in notes


def make_fx_readable(function):
    return fx.experimental.proxy_tensor.make_fx(function)(torch.ones(4)).print_readable(False)


def each_line(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True))


def in_a_report(text):
    return f"It's broken (again\n```\npip list\n```\nRepro:\n```python\n{text}\n```\nThanks!\n"


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("    ", "\t"),
        lambda text: text.replace("  ", " \xa0"),
        each_line("    "),
        lambda text: each_line("  ")(text).lstrip(),
        in_a_report,
        lambda text: each_line("> > ")(in_a_report(text)),
        lambda text: f"Here's what I get:\n{text}\nTraceback (most recent call last):\n  File",
    ],
)
def test_a_pasted_script_reads_as_the_clean_one(paste):
    text = after_aot(chain, torch.ones(3, 2), torch.ones(2), accuracy=True)
    clean, _ = opened(text)
    path = saved(paste(text), "pasted.txt")
    reading = read(path)
    case = reading.steps[0].case
    assert recognises(path)
    assert function_source(case.graph).text == function_source(clean.graph).text
    assert (case.inputs, case.settings) == (clean.inputs, clean.settings)
    assert reading.check.kinds == ("mismatch",)


def test_two_scripts_pasted_one_after_the_other_are_not_mixed():
    first = after_dynamo(fx.symbolic_trace(lambda x: torch.relu(x)), torch.ones(2))
    with torch._inductor.config.patch(max_fusion_size=3):
        second = after_aot(chain, torch.ones(3, 2), torch.ones(2))
    alone, _ = opened(first)
    case, notes = opened(first + second)
    assert function_source(case.graph).text == function_source(alone.graph).text
    assert case.settings == alone.settings
    assert "several scripts" in notes


def test_a_script_that_is_cut_off_after_its_inputs_opens_and_says_so():
    text = after_aot(chain, torch.ones(3, 2), torch.ones(2))
    case, notes = opened(text[: text.index("accuracy=")])
    assert outputs_of(case)[0].shape == (2,)
    assert "cut off" in notes


def test_only_a_users_own_script_is_not_recognised():
    own = by_hand(after="torch.compile(Repro())(torch.ones(2))")
    assert not recognises(saved(own, "repro.py"))
    assert not recognises(saved("import torch\nprint(torch.ones(2))", "3.py"))
    assert recognises(saved("import os\nos.remove(", "minifier_launcher.py"))
    assert recognises(saved(by_hand("os.system('ls')"), "other.py"))
    assert recognises(saved(after_aot(chain, torch.ones(3, 2), torch.ones(2))[:-400], "cut.py"))
