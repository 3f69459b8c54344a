import base64
import gzip
import re
from pathlib import Path

import pytest
import torch
from torch import nn

import graphmin_widget as gw
from graphmin_widget.case.renaming import renamed_in
from graphmin_widget.repro.naming import Anonymizer


class AcmeScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.acme_tower = nn.Sequential(nn.Linear(3, 3))

    def forward(self, acme_keys):
        acme_hidden = self.acme_tower(acme_keys) * 2
        return {"acme_scores": torch.relu(acme_hidden)}


def recorded_in(page):
    packed = re.search(r'id="recording">([^<]*)', Path(page).read_text())[1]
    return gzip.decompress(base64.b64decode(packed)).decode()


@pytest.mark.parametrize("backend", ["relu_compile_error", "relu_accuracy_error"])
def test_no_name_or_path_reaches_a_script_a_report_or_a_replay(backend, tmp_path, scripts_in_forks):
    minimizer = gw.Minimizer(
        AcmeScorer(),
        torch.ones(2, 3),
        backend=f"{backend}_TESTING_ONLY",
        workers=0,
        run_dir="acme_runs",
    )
    for finish in (minimizer.step, minimizer.run):
        result = minimizer.result
        assert "acme" in recorded_in(result.write_html("plain.html"))
        repro = result.write_repro("repro.py", anonymize=True)
        page = recorded_in(result.write_html("run.html", anonymize=True))
        assert repro.verified
        for text in (repro.text, page, result.bug_report(anonymize=True)):
            assert re.findall(r"(?i).{0,40}(?:acme|test_naming|site-packages).{0,40}", text) == []
            assert str(tmp_path) not in text and "relu" in text
        finish()


def test_it_says_whether_real_values_remain(scripts_in_forks):
    minimizer = gw.Minimizer(torch.reciprocal, torch.zeros(2), backend=None, check="nan", workers=0)
    wrong = minimizer.result.write_repro("a.py", anonymize=True)
    assert "Real values remain in" in wrong.remains and "Real values" in wrong.text
    raising = gw.minimize(gw.examples.bad_operator, workers=0).write_repro("b.py", anonymize=True)
    assert "No real tensor values remain" in raising.remains
    assert "code or objects of your own" in raising.remains


def test_an_input_is_not_named_after_the_call_that_once_made_it(scripts_in_forks):
    result = gw.minimize(gw.examples.two_operators, workers=0)
    assert "def fn(gaps, linear_3)" in result.source
    assert "def fn(gaps, x)" in result.write_repro("repro.py").text


def test_attributes_and_keywords_keep_their_names():
    text = "dim = l_dim_.sum(dim=1).dim() + dim_leaf; dim == dimension"
    assert renamed_in(text, {"dim": "x"}) == "x = l_x_.sum(dim=1).dim() + x_leaf; x == dimension"


def test_only_torchs_frames_stay_in_a_traceback():
    text = (
        "Error: cannot open /home/me/data/x.bin or C:\\Users\\me\\y, a / b\n"
        '  File "/home/me/model.py", line 3, in secret\n    secret()\n    ^^^^^^^^\n'
        '  File "/home/me/venv/lib/site-packages/torch/x.py", line 9, in f\n    raise Error'
    )
    assert Anonymizer([]).text(text) == (
        "Error: cannot open <path> or <path>, a / b\n"
        '  File "torch/x.py", line 9, in f\n    raise Error'
    )
