"""Values that a failure does not need are in no script, bug report or replay."""

import json
import os
import re
from pathlib import Path

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.capturing.source_capture import from_script
from graphmin_widget.case.settings import Launch
from graphmin_widget.case.source import function_source
from graphmin_widget.checks.check import Check
from graphmin_widget.reduce.neutral_values import neutralized
from graphmin_widget.reduce.oracle import Oracle
from tests.helpers import breaks_relu
from tests.repro.test_naming import recorded_in
from tests.view.test_page import exports

pytestmark = pytest.mark.usefixtures("warm_server", "scripts_in_forks")
SECRET = re.compile(r"hush|7351|7352")


@pytest.fixture(scope="module", autouse=True)
def _token():
    """One environment for all, so that they share a server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKEN", "hush-token")
        yield


def shared(result, **how):
    repro = result.write_repro("repro.py", **how)
    assert repro.verified
    page = recorded_in(result.write_html("run.html", **how))
    return "\n".join([repro.text, result.bug_report(**how), page])


def leaks(text, pattern=SECRET):
    return [text[max(f.start() - 80, 0) : f.end() + 40] for f in pattern.finditer(text)]


def confirmed(text, arguments=()):
    Path("train.py").write_text(text)
    oracle = Oracle(Check())
    launch = Launch(str(Path("train.py").absolute()), str(Path.cwd()), str(Path.cwd()))
    outcome = oracle.ask(oracle.query(from_script(launch, arguments, "", "cpu", 0)))
    case, failure = neutralized(outcome.case, outcome.failure, oracle)
    sources = (node.facts.source for node in case.graph.nodes)
    shown = "\n".join([function_source(case.graph).text, failure.title, failure.text, *sources])
    return shown, oracle.totals.queries - 1


class PayrollModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.payroll_config = {"scale": 2, "token": os.environ["TOKEN"], "hush key": b"hush bytes"}
        self.payroll_gate = "hush, a password that the model checks before it does anything"

    def payroll_step(self, payroll_rows, ids):
        if payroll_rows.sum() > 0:
            return payroll_rows * self.payroll_config["scale"] + ids
        return payroll_rows

    def forward(self, x, ids, text):
        assert self.payroll_gate.startswith("hush, a password that the model checks before it")
        return self.payroll_step(x, ids=ids)


def test_rebuilt_objects_keep_their_secrets_and_can_lose_their_names():
    inputs = torch.ones(2), torch.tensor([7351, 7352]), "hush, the training text"
    minimizer = gw.Minimizer(PayrollModel(), inputs, backend="eager", check="graph_break")
    early = shared(minimizer.result)
    assert "hush, a password" in early  # so far the program does not run without it
    assert not leaks(early.replace("hush, a password", ""))
    result = minimizer.run()
    assert not leaks(shared(result)) and "payroll" in result.source
    assert not leaks(shared(result, anonymize=True), re.compile("(?i)payr|test_neutral_values"))
    assert gw.load(result.run_dir).result.source == result.source


def from_the_environment(x):
    label = os.environ["TOKEN"]
    print(label)
    return x


def test_a_recorded_value_is_tried_with_a_stand_in_before_it_is_kept():
    minimizer = gw.Minimizer(
        from_the_environment, torch.ones(2), backend="eager", check="graph_break"
    )
    assert not leaks(minimizer.result.failure.text)
    while (attempt := minimizer.step("remove_statements", 1)) and not attempt.accepted:
        pass
    assert "label = 'text1'" in minimizer.result.source
    assert not leaks(json.dumps(exports(minimizer)[0]))
    assert gw.load(minimizer.result.run_dir).result.source == minimizer.result.source


SCRIPT = """
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--token")
parser.add_argument("--steps", type=int)
args = parser.parse_args()
ids, key = [101, 7351, 7352, 102], f"hush {args.token}"
%s
@torch.compile(backend="eager", fullgraph=True)
def step(x):
    print(args.token, key, ids, args.steps)
step(torch.ones(2))
"""


def test_arguments_and_literals_that_play_no_part_cost_one_query():
    shown, queries = confirmed(SCRIPT % "", ["--token=hush-token", "--steps", "7351"])
    assert not leaks(shown) and "'--token=text" in shown and queries == 1


def test_a_string_keeps_only_its_form_if_that_is_enough():
    needs = "assert len(args.token) == 10\ntorch.einsum('ij->ji', torch.eye(2))"
    shown, _ = confirmed(SCRIPT % needs, ["--token", "hush-token"])
    assert not leaks(shown) and "'xxxx-xxxxx'" in shown and "'ij->ji'" in shown


@pytest.mark.parametrize("value", ["'hushhushhush'", "os.environ['TOKEN']", "repr(os.environ)"])
def test_a_message_that_repeats_a_value_does_not_make_it_needed(value, monkeypatch):
    monkeypatch.setenv("TOKEN", "hushhushhush")
    shown, _ = confirmed(
        f"import os, torch\ndef backend(gm, inputs):\n    raise ValueError('no ' + {value})\n"
        "torch.compile(lambda x: x + 1, backend=backend)(torch.ones(2))"
    )
    assert "ValueError" in shown and not leaks(shown)


def test_token_ids_are_not_in_a_graphs_script_however_far_the_search_got():
    minimizer = gw.Minimizer(
        lambda ids: torch.relu(ids),
        torch.tensor([7351, 7352]),
        backend="relu_compile_error_TESTING_ONLY",
        workers=0,
    )
    early = minimizer.result.write_repro()
    assert early.verified and not leaks(early.text)
    assert not minimizer.run().inputs[0].any()


def test_a_string_on_a_graphs_source_line_is_not_in_the_replay():
    def model(x):
        return torch.relu(x * len("hush-token"))

    bare, full = exports(gw.Minimizer(model, -torch.ones(2), backend=breaks_relu, workers=0))
    assert leaks(json.dumps(full)) and not leaks(json.dumps(bare))


def test_single_numbers_and_short_lists_get_stand_ins_but_sizes_cost_nothing():
    numbers = "pin, pair, rate = 73519, [7351, 7352], 0.7351\nsizes = 768, 4096, 1e-5"
    shown, queries = confirmed(SCRIPT % numbers)
    assert not leaks(shown) and "768, 4096, 1e-05" in shown and queries == 1


def test_a_number_keeps_only_its_magnitude_if_that_is_enough():
    shown, _ = confirmed(SCRIPT % "pin, width = 73519, 301\nassert pin > 999 and width % 7 == 0")
    assert not leaks(shown) and "(10000, 301)" in shown


def doubles(gm, inputs):
    return lambda *args: [gm(*args)[0] * 2]


def test_a_wrong_graph_shares_no_inputs_or_constants_however_far_the_search_got():
    def model(x, ids):
        return x[::2] * 7351.5 + x[1::2] + ids

    inputs = torch.tensor([7351.0, 7352.0, 7351.0, 7352.0]), torch.tensor([7351, 7352])
    minimizer = gw.Minimizer(model, inputs, backend=doubles)
    assert not leaks(shared(minimizer.result) + minimizer.script())
    assert minimizer.result.queries == 1
    assert not leaks(shared(minimizer.run()))


def test_a_graph_that_was_stopped_early_keeps_only_the_input_that_its_nan_needs():
    inputs = torch.tensor([7351.0, 7352.0]), torch.tensor([0.0, 3.0])
    minimizer = gw.Minimizer(lambda x, y: x / y, inputs, backend=None, check="nan")
    repro = minimizer.result.write_repro()
    assert repro.verified and not leaks(repro.text) and "[0.0, 3.0]" in repro.text


def prints_and_aborts(gm, inputs):
    print("hsuh"[::-1] + ", a line of training text", flush=True)
    os.write(2, f"terminate called with {os.environ['TOKEN']}\n".encode())
    os.abort()


def test_of_a_crashs_output_only_the_last_words_are_shared():
    result = gw.minimize(torch.sin, torch.ones(2), backend=prints_and_aborts)
    assert "hush, a line" in result.failure.text
    assert not leaks(text := shared(result)) and "terminate called with" in text


def test_constants_in_lists_and_branches_are_rounded_unless_they_are_needed():
    def model(x):
        x = x + torch.tensor([7351.5, 0.7352])
        return torch.cond(x.sum() > 0, lambda x: x * 7352.25, lambda x: x * 1.2345, (x,))

    def needs_them_all(gm, inputs):
        code = "".join(each.code for each in gm.modules())
        return "1.2345" in code and "tensor(" in code and "cond" in code and code.count(" * ") == 2

    minimizer = gw.Minimizer(model, torch.ones(2), check=needs_them_all)
    assert not leaks(early := minimizer.script()) and " * 1.2345" in early
    assert not leaks(minimizer.run().source) and "1.2345" in minimizer.result.source


def test_no_value_counts_as_needed_where_the_failure_does_not_happen():
    is_broken = [True]

    def fails(gm, inputs):
        return is_broken[0] and inputs[0][0] > 7000

    minimizer = gw.Minimizer(torch.sin, torch.tensor([7351.0]), check=fails)
    is_broken[0] = False
    assert not leaks(minimizer.script())
