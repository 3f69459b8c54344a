import contextlib
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import limits, read
from tests.importers.scripts import after_aot, by_hand, opened, saved

TOUCH = "open('ran', 'w')"


def loader(storage="None, 16", shape="(4,)"):
    return f"def load_args(r):\n    b = r.storage({storage})\n    r.tensor(b, {shape})"


@pytest.mark.parametrize(
    "statement",
    [
        f"y = {TOUCH}",
        "y = os.system('touch ran')",
        "y = __import__('os').system('touch ran')",
        "y = torch.save(x, 'ran')",
        "y = torch.ops.load_library('ran')",
        "y = x.numpy().tofile('ran')",
        "y = torch.ones(1).numpy().tofile('ran')",
        "y = torch.load('ran').sin()",
        "y = x.__class__",
        "y = x.apply_(exec)",
        "y = torch.ops.higher_order.wrap(eval, 'ran')",
        f"y = torch.add(x, [{TOUCH} for _ in (1,)])",
        f"y = torch.add(x, f'{{{TOUCH.replace(chr(39), chr(34))}}}')",
        "y = self.forward(x)",
        "torch._C._set_grad_enabled(exec)",
        "import os",
        "while True: pass",
    ],
)
def test_a_graph_that_does_more_than_call_operators_is_refused_with_its_line(statement):
    with pytest.raises(GraphminError, match=r"script\.py, line 7: "):
        opened(by_hand(f"{statement}\nreturn (x,)"))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"before": "torch._inductor.config.cpp.cxx = (None, '/tmp/cc')"}, "line 2: .*program"),
        ({"before": "torch._inductor.config.post_grad_custom_pre_pass = exec"}, "line 2: .*callab"),
        ({"before": "torch._inductor.config.trace.upload_tar = os.system"}, "line 2: .*callable"),
        ({"before": "torch._inductor.config.patch({'cpp.cxx': 'cc'})"}, "line 2: "),
        ({"init": f"self.a = Linear({TOUCH}, 2)"}, "line 5: .*not a constant"),
        ({"init": "self.a = torch.load('weights')"}, "line 5: .*not a layer"),
        ({"init": "self.a = LSTM(1, 1, 10**9)"}, "line 5: .*limit"),
        ({"init": "self.a = Linear(10**6, 10**6)"}, "line 5: .*limit of 16 GiB"),
        ({"init": "self.a = Repro()"}, "nested over the limit"),
        ({"after": loader("'../../secret', 16")}, "line 10: .*not the hash"),
        ({"after": f"{loader()}\n    {TOUCH}"}, "line 12: .*not describe an input"),
        ({"after": loader(shape="(10**6, 10**6)")}, "line 11: .*limit of 16 GiB"),
        ({"after": loader(shape="(9**9**9,)")}, "line 11: .*64 bits"),
        ({"after": loader(shape="(-1,)")}, "line 11: .*not a list of sizes"),
        ({"after": loader(shape="(4,), (1, 1)")}, "line 11: .*strides"),
        ({"after": loader() + "\nrun_repro(backend='os.system')"}, "line 12: .*backend"),
        ({"after": loader(), "takes": "x, z"}, "line 6: .*takes 2 inputs"),
        ({"after": ""}, "line 6: .*cut off"),
        ({"body": "y = x.relu()"}, "line 7: .*without a `return`"),
        ({"body": "y = x.relu(\nreturn y"}, "line 7: .*not valid Python"),
        ({"body": "return z"}, "line 7: `z` is not defined"),
        ({"body": "return " + "[" * 150 + "x" + "]" * 150}, "line 7: .*nesting"),
        ({"body": "return x" + " + x" * 100_000}, "line 7: .*nesting"),
        ({"body": "x = [x, x]\n" * 60 + "return x"}, "unfolds past the limit"),
    ],
)
def test_a_script_that_cannot_be_read_names_its_line_and_the_cause(parts, message):
    with pytest.raises(GraphminError, match=message):
        opened(by_hand(**parts))


def test_code_around_the_graph_is_not_run_and_is_pointed_out():
    case, notes = opened(by_hand(before=f"{TOUCH}; os.environ['CXX'] = 'evil'"))
    assert case.graph.calls == ("y",)
    assert "no effect: 2" in notes
    assert "CXX" in notes
    assert not Path("ran").exists()


def test_line_numbers_are_those_of_the_report():
    report = f"Hello\n\n```python\n{by_hand('return eval(x)')}```\n".replace("\n", "\r\n> ")
    with pytest.raises(GraphminError, match="line 10: "):
        opened(report, "report.md")


def test_files_that_are_too_large_or_not_text_are_refused():
    with Path("large.py").open("wb") as file:
        file.truncate(limits.LARGEST_FILE + 1)
    with pytest.raises(GraphminError, match="limit of 64 MiB"):
        read(Path("large.py"))
    Path("wide.py").write_text(by_hand(), encoding="utf-16")
    with pytest.raises(GraphminError, match="UTF-8"):
        read(Path("wide.py"))


@pytest.fixture(scope="module")
def whole():
    return after_aot(
        lambda x: (x.sum(0) * torch.tensor([1.0]),), torch.ones(2, 3, dtype=torch.half)
    )


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_damage_never_raises_anything_but_our_error(whole, data):
    start = data.draw(st.integers(whole.index("class Repro"), len(whole)))
    end = start + data.draw(st.sampled_from([0, 1, 2, 5, 30, 10_000]))
    patch = data.draw(st.sampled_from(["", "None", "-", "[]", ",", "'", "s0", "()", "\n", "1e999"]))
    with contextlib.suppress(GraphminError):
        assert read(saved(whole[:start] + patch + whole[end:])).steps[0].case.graph.nodes
