import io
import json
import pickle
import zipfile
from pathlib import Path

import pytest
import torch
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.case.values import DynamicInt
from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import pt2

PROGRAM, EXAMPLES = "models/model.json", "data/sample_inputs/model.pt"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(5, 4), torch.nn.Linear(4, 5)
        self.head.weight = self.embed.weight
        self.norm = torch.nn.LayerNorm(4)
        self.register_buffer("scale", torch.rand(4, 2).T[1], persistent=False)
        self.shift = torch.rand(4)

    def forward(self, tokens, power, *, extra, count):
        x = self.norm(self.embed(tokens) * self.scale + self.shift) ** power
        x = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
        left, right = x.split(2, dim=-1)
        x = torch.cat([right, left], -1).clamp(max=float("inf")).to(torch.float64).float()
        best = self.head(x).max(dim=-1).indices
        with torch.no_grad():
            picked = x[:, torch.tensor([0, 1])].reshape(x.shape[0] * 2) * count
        return {"best": best, "rest": (picked, extra["a"].relu())}


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def program():
    shapes = {"tokens": {0: Dim("n")}, "power": None, "extra": {"a": None}, "count": Dim.DYNAMIC}
    kwargs = {"extra": {"a": torch.randn(2)}, "count": 3}
    return torch.export.export(Model(), (torch.tensor([1, 4, 2]), 2), kwargs, dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def members(program):
    torch.export.save(program, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as packed:
        return {name.partition("/")[2]: packed.read(name) for name in packed.namelist()}


@pytest.fixture
def archive(members, tmp_path):
    def write(changes=None):
        with zipfile.ZipFile(tmp_path / "model.pt2", "w", zipfile.ZIP_DEFLATED) as packed:
            for name, content in (members | (changes or {})).items():
                packed.writestr(f"model/{name}", content)
        return tmp_path / "model.pt2"

    return write


def saved(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def outputs(reading):
    module, inputs = to_fx(reading.steps[0].case)
    return list(module(*inputs))


@pytest.mark.parametrize("lowered", [False, True])
def test_an_archive_computes_what_its_program_did(program, lowered, tmp_path):
    program = program.run_decompositions() if lowered else program
    torch.export.save(program, tmp_path / "model.pt2")
    reading = pt2.read(tmp_path / "model.pt2", trust=False)
    args, kwargs = program.example_inputs
    torch.testing.assert_close(outputs(reading), tree_leaves(program.module()(*args, **kwargs)))
    assert reading.notes == ()


def test_dynamic_sizes_roles_and_tied_weights_are_kept_and_the_callers_state_is_not(archive):
    with torch.no_grad(), torch._inductor.config.patch(freezing=True):
        case = pt2.read(archive(), trust=False).steps[0].case
    weight = case.inputs["p_embed_weight"]
    assert (case.inputs["tokens"].dynamic_dims, case.inputs["count"]) == ((0,), DynamicInt(3))
    assert (weight.role, weight.spec.requires_grad) == ("parameter", True)
    assert weight.storage_key == case.inputs["p_head_weight"].storage_key
    assert case.graph["layer_norm"].facts.module == "norm"
    assert case.settings.droppable() == []


def test_inputs_are_made_up_when_the_archive_has_none(archive):
    reading = pt2.read(archive({EXAMPLES: b""}), trust=False)
    assert [tuple(output.shape) for output in outputs(reading)] == [(3,), (6,), (2,)]
    assert "tokens, extra_a, count" in reading.notes[0]


def test_an_input_of_8_bit_floats_can_be_made_up(tmp_path):
    class Widen(torch.nn.Module):
        def forward(self, x):
            return x.float()

    program = torch.export.export(Widen(), (torch.ones(2, dtype=torch.float8_e4m3fn),))
    program.example_inputs = None
    torch.export.save(program, path := tmp_path / "narrow.pt2")
    reading = pt2.read(path, trust=False)
    assert "made up" in reading.notes[0]
    assert [output.shape for output in outputs(reading)] == [(2,)]


def test_an_archive_from_a_gpu_opens_without_one(archive, members):
    moved = members[PROGRAM].replace(b'"cpu", "index": null', b'"cuda", "index": 0')
    case = pt2.read(archive({PROGRAM: moved}), trust=False).steps[0].case
    assert case.settings.device == case.inputs["tokens"].spec.device == "cuda:0"


@pytest.mark.parametrize("place", ["examples", "weights", "legacy weights", "object"])
def test_a_pickle_is_opened_only_with_trust(archive, members, tmp_path, place):
    payload = saved({"unused": Touch(marker := tmp_path / "ran")})
    changes = {EXAMPLES if place == "examples" else "data/weights/model.pt": payload}
    if place in ("weights", "object"):
        listing = json.loads(members[name := "data/weights/model_weights_config.json"])
        member = "opaque_obj_0" if place == "object" else "weight_99"
        listing["config"]["unused"] = {"path_name": member, "use_pickle": True}
        if place == "object":
            payload = pickle.dumps(Touch(marker))
        changes = {name: json.dumps(listing), f"data/weights/{member}": payload}
    with pytest.raises(GraphminError, match=r"pickle.*trust=True"):
        pt2.read(archive(changes), trust=False)
    assert not marker.exists()
    assert len(outputs(pt2.read(archive(changes), trust=True))) == 3
    assert marker.exists()


def test_a_size_expression_that_is_code_needs_trust(archive, members, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w') and Symbol("
    path = archive({PROGRAM: members[PROGRAM].replace(b"Symbol(", code.encode(), 1)})
    with pytest.raises(GraphminError, match=r"size expression .*open.*trust=True"):
        pt2.read(path, trust=False)
    assert len(outputs(pt2.read(path, trust=True))) == 3
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"torch.ops.aten.sin.default", b"torch.os.system", "torch.os.system is not a tensor"),
        (b'"tokens"', b'"tokens=print(1)"', "not a plain name"),
        (b'"nodes"', b'"knots"', "KeyError.*nodes.*torch.export.save"),
        (b"{", b"[" * 100_000, "nested too deeply"),
    ],
    ids=["call", "name", "damage", "nesting"],
)
def test_a_graph_that_is_not_plain_is_refused(archive, members, old, new, message):
    text = members[PROGRAM].replace(old, new, 1 if old == b"{" else -1)
    with pytest.raises(GraphminError, match=message):
        pt2.read(archive({PROGRAM: text}), trust=False)


def test_what_is_not_an_archive_or_unpacks_to_too_much_is_refused(archive, tmp_path):
    path = archive({"extra/bomb": bytes(300 * 2**20)})
    with pytest.raises(GraphminError, match="over the limit of 256 MiB"):
        pt2.read(path, trust=False)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(GraphminError, match="not a zip file"):
        pt2.read(path, trust=False)
    torch.save({}, path)
    with pytest.raises(GraphminError, match="no exported program"):
        pt2.read(path, trust=False)
