"""Runs that a release wrote keep opening, and today's format cannot change by accident."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.history.attempts import Attempt
from graphmin_widget.storage.format import EVENTS, FORMAT, STRUCTURES
from graphmin_widget.storage.migrations import migrated

HERE = Path(__file__).parent
EXPLAINED = HERE / "format_1_explained"


def described(kind):
    if not dataclasses.is_dataclass(kind):
        return " ".join(kind._fields)

    def part(field):
        default = field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        if dataclasses.is_dataclass(default):
            return f"{field.name}=..."
        return field.name if default is dataclasses.MISSING else f"{field.name}={default!r}"

    return " ".join(part(field) for field in dataclasses.fields(kind) if field.init)


def schema():
    kinds = EVENTS | {"attempt": Attempt} | STRUCTURES
    return {tag: described(kind) for tag, kind in kinds.items()}


def test_the_tags_fields_and_defaults_are_those_of_the_format():
    """If this fails after a release, raise FORMAT and write a migration. Do not edit the file."""
    assert schema() == json.loads((HERE / f"schema_{FORMAT}.json").read_text())


def test_an_explained_run_in_format_1_opens_whole_and_is_left_as_it_was():
    expected = json.loads(EXPLAINED.with_suffix(".json").read_text())
    minimizer = gw.load(shutil.copytree(EXPLAINED, "run"))
    assert [[a.explanation, a.verdict] for a in minimizer.history] == expected["attempts"]
    assert (minimizer.done, minimizer.result.queries) == (True, expected["queries"])
    paragraphs = str(minimizer.result.explain()).split("\n\n")  # the workaround now comes first
    assert sorted(paragraphs) == sorted(expected["explanation"].split("\n\n"))
    for name in ("run.json", "journal.jsonl"):
        assert Path("run", name).read_bytes() == (EXPLAINED / name).read_bytes()


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="its pickles hold 3.11's bytecode")
def test_pickles_that_name_modules_which_have_moved_still_load():
    minimizer = gw.load(shutil.copytree(EXPLAINED, "run"), trust=True)
    minimizer.continue_from(0)
    result = minimizer.result
    expected = (torch.tensor([0.5, -1.0, 2.0]) * 2 * torch.tensor([1.0, 2.0, 3.0])).relu().cos()
    torch.testing.assert_close(result.graph_module(*result.inputs), expected)


def test_a_run_that_goes_on_holds_both_formats_and_states_the_newer():
    minimizer = gw.load(shutil.copytree(HERE / "format_1", "run"))
    minimizer.undo()
    minimizer.close()
    assert json.loads(Path("run/run.json").read_text())["format"] == FORMAT
    assert gw.load("run").progress.checkpoint.number == minimizer.progress.checkpoint.number


@pytest.mark.parametrize("name", ["format_2_watched", "format_2_source"])
def test_a_run_in_format_2_opens_whole_and_goes_on(name):
    expected = json.loads((HERE / f"{name}.json").read_text())
    minimizer = gw.load(shutil.copytree(HERE / name, "run"), trust=True)
    assert [[a.explanation, a.verdict] for a in minimizer.history] == expected["attempts"]
    assert minimizer.result.source == expected["source"]
    assert [a.size.nodes for a in minimizer.history] == expected["nodes"]
    kept = [a.size for a in minimizer.history if a.accepted]
    assert kept[-1].calls == minimizer.progress.best.size.calls
    assert kept[-1].functions == minimizer.progress.best.size.functions
    assert kept == sorted(kept, reverse=True)
    watched = minimizer.progress.watched
    assert (watched and watched.failed_at.call) == expected["call"]
    minimizer.undo()
    # Text that the failure does not need is now replaced.
    assert minimizer.run().source == expected["source"].replace("'loss'", "'text1'")


def test_a_failure_keeps_the_period_that_it_happened_in():
    record = {"attempt": {"failure": {"Failure": {"kind": "exception", "stage": "lowering"}}}}
    assert migrated(record)["attempt"]["failure"]["Failure"]["during"] == "compile"
