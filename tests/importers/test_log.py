import contextlib
import io
import re
import textwrap

import pytest
import torch
from torch._functorch.fx_minifier import minifier
from torch.fx.experimental.proxy_tensor import make_fx

from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import log


@pytest.fixture(scope="module")
def printed():
    """What the installed minifier prints, and the node counts of the checkpoints that it dumps."""
    inputs, sizes, console = [torch.ones(2), torch.ones(2)], [], io.StringIO()
    module = make_fx(lambda x, y: ((x.sin() + y).relu().cos() * y,))(*inputs)

    def fails(candidate, _):
        if "aten.relu" in candidate.code:
            print(repr(ValueError(f"no 'relu'\n  among {len(candidate.graph.nodes)} nodes")))
            return True
        return False

    with contextlib.redirect_stdout(console), contextlib.redirect_stderr(console):
        minifier(module, inputs, fails, lambda kept, _: sizes.append(len(kept.graph.nodes)))
    return console.getvalue(), sizes[:-1]


def test_a_log_gives_every_candidate_and_each_checkpoints_exception(printed):
    text, sizes = printed
    reading = log.read(text)
    kept = [step for step in reading.steps if step.kept]
    assert [step.nodes for step in kept] == sizes
    assert [s.error for s in kept] == [f"ValueError: no 'relu'\n  among {n} nodes" for n in sizes]
    assert len(reading.steps) == 1 + text.count("Strategy:")
    assert {"truncate_suffix", "delta_debugging"} <= {step.strategy for step in kept}
    assert not any(step.error for step in reading.steps if not step.kept)
    assert reading.notes == ()
    for step in reading.steps[1:]:
        line = text.splitlines()[int(step.label.removeprefix("line ")) - 1]
        assert f"(G: {step.granularity})" in line


def each_line(change):
    return lambda text: "".join(f"{change(i, line)}\n" for i, line in enumerate(text.splitlines()))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: textwrap.indent(text, "    "),
        lambda text: re.sub("(?m)^Value", ">>  Value", text),
        each_line(lambda i, line: f"> {line}".rstrip()),
        each_line(lambda i, line: f"\x1b[31m{line}\x1b[0m"),
        each_line(lambda i, line: f"2026-01-02T03:04:{i}.5Z [rank0]: {line}"),
        each_line(lambda i, line: f"Loading:  50%|##  |\r{line}"),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(printed, saved):
    text, _ = printed
    assert log.is_log(saved(text))
    assert log.read(saved(text)) == log.read(text)


def test_exceptions_that_were_flushed_late_find_their_checkpoints(printed):
    text, _ = printed
    late = "\n".join(sorted(text.splitlines(), key=lambda line: line.startswith("Value")))
    assert [s.error for s in log.read(late).steps] == [s.error for s in log.read(text).steps]


def test_a_log_that_is_cut_off_anywhere_gives_the_steps_before_the_cut(printed):
    text, _ = printed
    whole = [(step.label, step.error) for step in log.read(text).steps]
    for end in range(text.index("Trying"), text.index("Made "), 7):
        reading = log.read(text[:end])
        settled = [(step.label, step.error) for step in reading.steps[:-1]]
        assert settled == whole[: len(settled)]
        assert reading.notes == ("The log ends before the minifier did.",)


def test_a_log_without_its_start_begins_at_the_first_size_that_it_states(printed):
    text, sizes = printed
    reading = log.read(text[text.index("Strategy", text.index("SUCCESS")) :])
    assert [step.nodes for step in reading.steps if step.kept] == sizes[1:]
    assert reading.notes == ("The start of the log is missing.",)


def test_a_candidate_that_the_minifier_takes_back_is_not_kept():
    reading = log.read(
        ">>  Traceback (most recent call last):\n>>    File 'a.py'\n>>  KeyError: 1\n"
        "Started off with 9 nodes\nStrategy: Delta Debugging (G: 2) (9 nodes, 1 inputs)\n"
        "SUCCESS: Went from 9 to 5 nodes\n"
        "WARNING: Something went wrong, not applying this minification\n"
    )
    assert [step.kept for step in reading.steps] == [True, False]
    assert reading.steps[0].error.endswith("\n  File 'a.py'\nKeyError: 1")


def test_a_script_that_quotes_a_log_is_not_one(printed):
    assert not log.is_log(f'r"""\n{printed[0]}"""\nimport torch\n')
    assert not log.is_log("Dear maintainers,")
    with pytest.raises(GraphminError, match="stderr"):
        log.read("Dear maintainers,")


def test_a_long_script_that_quotes_a_log_is_no_log_and_a_long_log_is_one(printed):
    padding = "x = [1,\n  2]\n" * 10_000
    assert not log.is_log(f'{padding}r"""\n{printed[0]}"""\n')
    assert not log.is_log(f'r"""\n{printed[0]}{padding}"""\n')
    assert log.is_log(printed[0] + padding)
