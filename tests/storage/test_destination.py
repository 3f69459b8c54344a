import os
import sys
from pathlib import Path

import pytest

import graphmin_widget as gw
from graphmin_widget import cli
from tests.helpers import chain, has_nodes

pytestmark = [
    pytest.mark.usefixtures("scripts_in_forks"),
    pytest.mark.filterwarnings("ignore:.*not verified"),
]


def finished(run_dir):
    return gw.minimize(*chain(4), check=has_nodes("sin_2"), run_dir=run_dir)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_file_of_this_run_or_another_is_overwritten():
    result, _ = finished("ours"), finished("theirs")
    before = contents()
    Path("link").symlink_to("theirs")
    roundabout = ["link/journal.jsonl", "ours/tensors/../run.json", "theirs/original.txt"]
    for path in [
        *before,
        *roundabout,
        "theirs/writer.lock/a.py",
        "ours/checkpoints/009_2_nodes.py",
    ]:
        if path != Path("ours/repro.py"):
            with pytest.raises(gw.GraphminError, match="for itself, so nothing was written"):
                result.write_repro(path)
    for path in before:
        with pytest.raises(gw.GraphminError, match="for itself, so nothing was written"):
            result.write_html(path)
    assert contents() == before


def test_other_names_in_a_run_and_those_names_elsewhere_are_free():
    result = finished("run")
    Path("project").mkdir()
    Path("project/run.json").write_text("{}")
    for path in ("run/repro.py", "run/mine.py", "project/original.py", "project/tensors/a.py"):
        assert result.write_repro(path).text == Path(path).read_text()
    assert result.write_html("run/replay.html").is_file()
    assert gw.load("run").done


def test_a_path_that_cannot_be_a_file_is_named():
    result = finished("run")
    os.mkfifo("pipe")
    Path("file").touch()
    for write in (result.write_repro, result.write_html):
        with pytest.raises(gw.GraphminError, match="a device or a pipe"):
            write("pipe")
        with pytest.raises(gw.GraphminError, match="Cannot write file/inside"):
            write("file/inside")


@pytest.mark.parametrize(
    "words",
    [
        "resume run --output run/journal.jsonl",
        "resume run --run-dir new --output new/run.json",
        "run train.py --output run",
        "export run run/tensors/page.html",
    ],
)
def test_a_command_refuses_such_a_path_before_it_does_anything(words, monkeypatch, capfd):
    finished("run")
    Path("train.py").write_text("open('ran', 'w')")
    before = contents()
    monkeypatch.setattr(sys, "argv", ["graphmin", *words.split()])
    with pytest.raises(SystemExit) as stop:
        cli.main()
    assert stop.value.code == 1 and "for itself" in capfd.readouterr().err
    assert contents() == before
