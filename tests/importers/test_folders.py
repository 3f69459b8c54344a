from pathlib import Path

import pytest
import torch

from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import read
from tests.importers.scripts import after_aot, by_hand, saved

X = torch.arange(4.0)


def run(time):
    return Path(f"torch_compile_debug/run_2025_01_01_10_00_{time:02}_000000-pid_7").absolute()


def whole(x):
    return (x.sin().cos().sin().relu().tanh(),)


def write_checkpoint(folder, nodes, function, value):
    folder = folder / "minifier/checkpoints"
    return saved(after_aot(function, value, save_dir=str(folder)), folder / f"{nodes}.py")


@pytest.fixture
def minified():
    saved(after_aot(whole, X), run(1) / "minifier/minifier_launcher.py")
    write_checkpoint(run(2), 6, lambda x: (x.sin().cos().sin().relu(),), X)
    write_checkpoint(run(2), 4, lambda x: (x.sin().relu(),), X.sin().cos())
    last = write_checkpoint(run(2), 3, lambda x: (x.relu(),), X.sin().cos().sin())
    saved(last.read_text(), "repro.py")


def names_in(reading):
    return {step.label: list(step.case.graph.position) for step in reading.steps}


def test_a_debug_folder_is_a_timeline_in_which_nodes_keep_their_names(minified):
    assert names_in(read(Path())) == {
        "minifier_launcher.py": ["x_1", "sin", "cos", "sin_1", "relu", "tanh"],
        "checkpoints/6.py": ["x_1", "sin", "cos", "sin_1", "relu"],
        "checkpoints/4.py": ["cos", "sin_1", "relu"],
        "checkpoints/3.py": ["sin_1", "relu"],
    }


def test_inner_folders_show_what_they_hold(minified):
    assert len(read(Path("torch_compile_debug")).steps) == 4
    assert list(names_in(read(run(1)))) == ["minifier_launcher.py"]
    assert list(names_in(read(run(2) / "minifier/checkpoints"))) == ["6.py", "4.py", "3.py"]


def test_a_storage_that_scripts_share_is_held_once():
    write_checkpoint(run(1), 7, whole, X)
    write_checkpoint(run(1), 3, lambda x: (x.sin(),), X)
    first, second = (step.case.inputs["x_1"].content for step in read(Path()).steps)
    assert first is second


def test_an_unreadable_script_is_left_out_with_its_reason(minified):
    saved(by_hand("return eval(x)"), run(2) / "minifier/checkpoints/5.py")
    reading = read(Path())
    assert len(reading.steps) == 4
    assert any("5.py, line 7" in note for note in reading.notes)


def test_other_runs_and_unrelated_graphs_are_named_and_not_mixed_in(minified):
    write_checkpoint(run(0), 5, lambda x: (x.exp().log().neg(),), X)
    saved(after_aot(torch.erf, X), run(0) / "minifier/minifier_launcher.py")
    reading = read(Path())
    assert [step.case.size.calls for step in reading.steps] == [5, 4, 2, 1]
    assert reading.notes[-1].count("00_00_000000") == 2


@pytest.mark.parametrize("function", [torch.erf, lambda x: (x.sin().cos().sin().relu().exp(),)])
def test_a_newest_run_with_only_a_launcher_is_the_one_shown(minified, function):
    saved(after_aot(function, X), run(3) / "minifier/minifier_launcher.py")
    reading = read(Path())
    assert [step.case.graph.calls[-1] in ("erf", "exp") for step in reading.steps] == [True]
    assert "checkpoints/6.py" in reading.notes[-1]


def test_of_several_runnable_graphs_the_last_is_shown():
    graphs = run(1) / "torchinductor"
    saved(after_aot(whole, X), graphs / "model__2_forward_9.9/fx_graph_runnable.py")
    saved(after_aot(torch.neg, X), graphs / "model__10_inference_10.10/fx_graph_runnable.py")
    reading = read(Path())
    assert [step.case.graph.calls for step in reading.steps] == [("neg",)]
    assert "model__2_forward" in reading.notes[-1]


def test_a_folder_without_a_readable_script_says_why():
    saved("print('mine')", "repro.py")
    with pytest.raises(GraphminError, match="none of PyTorch's scripts"):
        read(Path())
    saved(by_hand("return eval(x)"), "checkpoints/3.py")
    with pytest.raises(GraphminError, match="line 7"):
        read(Path())


def test_repeated_blocks_are_told_apart_by_structure_and_not_by_name():
    def blocks(first, last):
        def function(x):
            for scale in range(first, last):
                x = (x.sin() * scale + x).relu()
            return (x,)

        return function

    saved(after_aot(blocks(0, 60), X), "checkpoints/242.py")
    saved(after_aot(blocks(45, 48), X), "checkpoints/14.py")
    large, small = (list(step.case.graph.position) for step in read(Path()).steps)
    assert small == large[45 * 4 : 48 * 4 + 1]
