import json
import re
import sys
from pathlib import Path

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget import cli
from graphmin_widget.checks.failure import skeleton
from graphmin_widget.view.details import detail
from graphmin_widget.view.snapshot import snapshot, visible_details
from graphmin_widget.view.viewed import DriverState

MESSAGE = "bad\udcffname \x00 in\ud800here"
ESCAPED = r"bad\udcffname \x00 in\ud800here"


def garbles(gm, inputs):
    if "relu" in gm.code:
        raise ValueError(MESSAGE)
    return gm


def test_a_message_has_one_skeleton_however_it_was_printed():
    on_stderr = MESSAGE.encode(errors="backslashreplace").decode()
    assert {skeleton(text) for text in (MESSAGE, ESCAPED, on_stderr)} == {"bad name in here"}


def test_the_message_as_it_was_raised_can_be_matched():
    failure = gw.Failure("exception", MESSAGE, MESSAGE)
    assert failure.text == failure.title == ESCAPED
    assert gw.checks.exception(re.escape(MESSAGE)).wants(failure)


@pytest.mark.thorough
def test_surrogates_and_nuls_reach_every_output_as_escapes(warm_server, monkeypatch, capsys):
    gm = torch.fx.symbolic_trace(lambda x: x.relu().sin())
    result = gw.minimize(gm, torch.ones(2), backend=garbles, workers=1, run_dir="run")
    assert result.write_repro("repro.py").verified
    report = result.bug_report()
    assert ESCAPED.encode() in report.encode() and "\0" not in report
    assert result.write_html("run.html", values=True).is_file()

    # As an earlier version saved it.
    journal = Path("run/journal.jsonl")
    saved = journal.read_text()
    assert json.dumps(ESCAPED)[1:-1] in saved
    journal.write_text(saved.replace(json.dumps(ESCAPED)[1:-1], json.dumps(MESSAGE)[1:-1]))
    minimizer = gw.load("run")
    shown = snapshot(minimizer, DriverState(), 0)
    sent = [shown, *(detail(minimizer, key) for key in visible_details(shown))]
    assert json.dumps(ESCAPED)[1:-1].encode() in json.dumps(sent, ensure_ascii=False).encode()

    monkeypatch.setattr(sys, "argv", ["graphmin", "explain", "run"])
    with pytest.raises(SystemExit):
        cli.main()
    assert ESCAPED in capsys.readouterr().out
