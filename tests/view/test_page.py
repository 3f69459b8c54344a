import base64
import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from graphmin_widget import cli
from graphmin_widget.view.details import detail
from graphmin_widget.view.masking import Mask
from graphmin_widget.view.messages import GraphNode
from graphmin_widget.view.provenance import Provenance
from tests.helpers import breaks_relu, chain, has, has_nodes
from tests.importers.scripts import by_hand, saved

pytestmark = pytest.mark.usefixtures("scripts_in_forks")
TELLTALE = 7351.25  # "7351" is what survives rounding to four digits


def unpacked(path):
    packed = re.search(r'id="recording">([^<]*)<', Path(path).read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def places_of(number, value, place=""):
    """The keys under which a text in the recording holds it."""
    if isinstance(value, dict):
        return {p for key, item in value.items() for p in places_of(number, item, key)}
    if isinstance(value, list):
        return {p for item in value for p in places_of(number, item, place)}
    return {place} if isinstance(value, str) and number in value else set()


def exports(minimizer):
    write = minimizer.result.write_html
    return unpacked(write("bare.html")), unpacked(write("in/full.html", values=True))


def test_a_wrong_result_is_exported_without_its_values_unless_they_are_asked_for():
    def model(x):
        return torch.relu(x.neg()).add(0.375)

    x = torch.full((3,), TELLTALE)
    minimizer = gw.Minimizer(model, (x,), backend=breaks_relu, workers=0)
    minimizer.step()
    minimizer.explain()
    bare, full = exports(minimizer)
    assert {"statistics", "examples", "text", "script"} <= places_of("7351", full)
    assert places_of("7351", bare) == set()
    assert bare["snapshot"]["explanation"]["findings"]
    assert "0.375" in str(bare["tables"]["code"])
    assert "mismatch in output" in str(bare["tables"]["text"])
    assert "Tensor values were left out" in bare["script"]
    compile(bare["script"], "repro.py", "exec")


def test_what_item_read_is_left_out_of_the_graph_the_code_and_the_script():
    module = fx.symbolic_trace(lambda x: x.cos() * x.max().item())

    def needs_the_number(gm, inputs):
        return "cos * " in gm.code and "7351" in f"{gm.code}{inputs}"

    minimizer = gw.Minimizer(module, (torch.full((3,), TELLTALE),), check=needs_the_number)
    minimizer.run()
    minimizer.explain()
    bare, full = exports(minimizer)
    assert {"spec", "text", "script"} <= places_of("7351", full)
    assert places_of("7351", bare) == set()


def quotes_its_inputs(gm, inputs):
    def run(x):
        print("printed", x.tolist())
        raise ValueError(f"no use for {x}, {x.max():.1f} or {int(x[0])}")

    return run


@pytest.mark.slow
def test_values_that_a_worker_prints_or_raises_are_left_out(warm_server):
    x = torch.full((3,), TELLTALE)
    minimizer = gw.Minimizer(lambda x: x.neg().abs(), (x,), backend=quotes_its_inputs, workers=1)
    minimizer.step()
    minimizer.close()
    bare, full = exports(minimizer)
    assert any(re.match("printed.*7351", line) for line in full["tables"]["text"])
    assert {"text", "script"} <= places_of("7351", full)
    assert places_of("7351", bare) == set()
    assert "no use for tensor([…, …, …]), … or …" in str(bare["tables"]["text"])


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("index 7351 is out of bounds for size 200", "index … is out of bounds for size 200"),
        ("got tensor([[1., -2.],\n [3e-5, nan]]) for x", "got tensor([[…, …],\n […, …]]) for x"),
        ("tensor([True, False]) array([1, 2])", "tensor([…, …]) array([…, …])"),
        ("at [12, 0]: expected 3, got -4", "at [12, 0]: expected …, got …"),
        ("31 of 64 elements differ, by up to 2", "31 of 64 elements differ, by up to …"),
        ("labels [1, 0] or [3. 4.] in [200, 3]", "labels […, …] or […. …] in [200, 3]"),
        ("tensor([1.+2.j, 3.+4.j])", "tensor([….+….j, ….+….j])"),
        ("was 0.5. Or 1e-07, or 2.5f", "was …. Or …, or …f"),
        ("x0 < 7351L, f(7351.25F), is7351.25, ...7351", "x0 < …L, f(…F), is…, ...…"),
        ("shape '[7351, 3]' is invalid, as is f32[41]", "shape '[…, 3]' is invalid, as is f32[…]"),
        ('"a3.11/b.py", line 812, torch 2.13.0, size=[200, 9], f32[200], arg10_1', None),
    ],
)
def test_a_number_in_a_message_stays_only_if_it_is_known_not_to_be_a_value(text, masked):
    node = GraphNode(
        "x", "placeholder", "x", [], "f32[200, 3]", "(1,)", "", "", "", False, False, []
    )
    mask = Mask(Provenance([node], [], []), [])
    assert mask.prose(text) == (masked or text)


def test_a_recording_stores_each_node_once_and_gives_every_checkpoint_back():
    check = has_nodes(*(f"sin_{n}" for n in range(1, 300, 4)))
    minimizer = gw.Minimizer(*chain(300), check=check, workers=0)
    for index in range(2, 62, 4):
        minimizer.try_removing([f"sin_{index}"])
        minimizer.try_removing([f"sin_{index + 3}"])
    recording = unpacked(minimizer.result.write_html("run.html", values=True))

    assert [a["verdict"] for a in recording["attempts"]] == ["same", "passes"] * 15
    assert all(len(rows) < 400 for rows in recording["tables"].values())
    own_parts = [
        attempt | {"lesson": None, "conclusion": None} for attempt in recording["attempts"]
    ]
    assert len(json.dumps(own_parts)) < 500 * 30
    for number, point in enumerate(recording["checkpoints"]):
        for key in ("nodes", "code"):
            rows = [row for a, b in point[key] for row in recording["tables"][key][a:b]]
            assert rows == detail(minimizer, f"checkpoint/{number}")[key]


def test_a_run_is_exported_while_it_is_running():
    minimizer, counts = gw.Minimizer(*chain(8), check=has("sin"), workers=0), []

    def export():
        if minimizer.progress.pending and len(minimizer.history) == 1 and not counts:
            counts.append(len(unpacked(minimizer.result.write_html("run.html"))["attempts"]))

    minimizer.subscribe(export)
    minimizer.run()
    assert counts == [1]
    assert unpacked("run.html")["snapshot"]["pending"] is None


def test_a_saved_run_is_exported_without_trust_and_without_its_tensors():
    class Own(torch.nn.Linear):
        __module__ = "torch.nn.own"  # so that fx keeps it whole, as an object

    module = fx.symbolic_trace(torch.nn.Sequential(Own(2, 2), torch.nn.ReLU()))
    minimizer = gw.Minimizer(module, (torch.rand(2),), check=has("0"), workers=0, run_dir="run")
    minimizer.try_removing(["_1"])
    minimizer.close()
    shutil.rmtree("run/tensors")
    recording = unpacked(gw.load("run").result.write_html("run.html"))
    assert [attempt["verdict"] for attempt in recording["attempts"]] == ["same"]
    assert "def fn(" in recording["script"]
    recording = unpacked(gw.load("run").result.write_html("run.html", values=True))
    assert recording["script"].startswith("# The script could not be written")


def test_the_command_exports_pytorchs_script_and_refuses_swapped_arguments(monkeypatch, capsys):
    def graphmin(*arguments):
        monkeypatch.setattr(sys, "argv", ["graphmin", "export", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code

    script = saved(by_hand())
    assert graphmin("script.py", "out.html", "--values") == 0
    recording = unpacked("out.html")
    assert recording["hasValues"] and ".relu()" in recording["script"]
    assert graphmin("out.html", "script.py") == 2
    assert script.read_text() == by_hand()
    assert graphmin("absent", "other.html") == 1
    assert "absent" in capsys.readouterr().err
    assert not Path("other.html").exists()
