"""Faults are planted in each kind of step, so that these tests outlive PyTorch's own bugs."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import graphmin_widget as gw
from graphmin_widget.minimizer import session_of
from graphmin_widget.view.recording import recording

pytestmark = pytest.mark.slow


def plant_pattern():
    import torch
    from torch._inductor import pattern_matcher as patterns
    from torch._inductor.fx_passes.post_grad import pass_patterns

    aten = torch.ops.aten
    shape = patterns.CallFunction(aten.neg.default, patterns.KeywordArg("x"))

    @patterns.register_graph_pattern(shape, pass_dict=pass_patterns[1])
    def drop_the_sign(match, x):
        match.output_node().target = aten.abs.default


def plant_lowering():
    import torch
    from torch._inductor.lowering import lowerings

    def no_kernel(x):
        raise KeyError("no kernel")

    lowerings[torch.ops.aten.neg.default] = no_kernel


def plant_decomposition():
    import torch
    from torch._inductor import decomposition

    decomposition.decompositions[torch.ops.aten.neg.default] = lambda x: x.abs()
    decomposition.fast_random_decomps.cache_clear()


def plant_pass_in_backward():
    import torch
    import torch._inductor.config

    def swap(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.cos.default):
            node.target = torch.ops.aten.abs.default

    torch._inductor.config.post_grad_custom_post_pass = swap


def model(x):
    return x.sin().neg()


def explained(setup, **keywords):
    x = torch.linspace(1, 2, 4, requires_grad=keywords.get("backward", False))
    minimizer = gw.Minimizer(model, x, setup=setup, workers=1, **keywords)
    return minimizer, minimizer.explain()


def passes_after_pasting(minimizer, code):
    """The lines are put where a user would put them: in the script, before it compiles."""
    script = minimizer.script().replace("\ndef fn(", f"\n{code}\n\ndef fn(")
    Path("pasted.py").write_text(script)
    return subprocess.run([sys.executable, "pasted.py"]).returncode == 0


@pytest.mark.thorough
def test_a_pattern_is_named_shown_and_turned_off_by_the_pasted_lines():
    minimizer, why = explained(plant_pattern)
    culprit = why.culprit
    assert (culprit.kind, culprit.name, culprit.raised) == ("pattern", "drop_the_sign", False)
    file, _, line = culprit.location.rpartition(":")
    assert "register_graph_pattern" in Path(file).read_text().splitlines()[int(line) - 1]
    assert why.workaround.seen_on == "the whole model"
    assert passes_after_pasting(minimizer, why.workaround.code)
    assert "std::abs" in why.generated_code or ".abs()" in why.generated_code
    assert not {"all zeros", "all ones"} & {finding.change for finding in why.findings}

    minimizer.close()
    report = minimizer.bug_report()
    assert (
        report.index("`drop_the_sign`") < report.index("+neg = aten.abs") < report.index("import")
    )
    saved = recording(session_of(gw.load(minimizer.result.run_dir)), values=False)
    listings = {each.role: each.lines for each in saved.snapshot.explanation.listings}
    assert [line.nodes for line in listings["after"] if "aten.abs" in line.text] == [["neg"]]
    assert any("neg" in line.nodes for line in listings["generated"])


@pytest.mark.thorough
def test_the_step_that_raised_is_named_and_not_the_lowering_that_hides_it():
    def constant():
        return torch.full((2,), float("inf")).sum(dtype=torch.int32)

    why = gw.Minimizer(constant, ()).explain()
    assert (why.culprit.name, why.culprit.raised) == ("index propagation", True)


PASTED = """
import threading, torch, graphmin_widget as gw
from tests.diagnose.test_culprit import {model} as model, {plant} as plant
plant()
model, x = model() if isinstance(model, type) else model, torch.linspace(1, 2, 4)
compiled, results = torch.compile(model), []
assert not torch.allclose(compiled(x), model(x))
workaround = gw.Minimizer(model, x, setup=plant, workers=1).explain().workaround
exec(workaround.code)
thread = threading.Thread(target=lambda: results.append(compiled(x)))
thread.start(), thread.join()
torch.testing.assert_close(results, [model(x)])
print(workaround.advice)
"""


class Flip(torch.nn.Module):
    def forward(self, x):
        return x.neg()


class Outer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.flip = Flip()

    def forward(self, x):
        return self.flip(x.sin())


@pytest.mark.parametrize(
    ("model", "plant", "advice"),
    [
        ("model", "plant_decomposition", "Turn off the decomposition of `neg`"),
        pytest.param("model", "plant_pattern", "pattern_matcher", marks=pytest.mark.thorough),
        pytest.param(
            "Outer", "plant_decomposition", "Leave `Flip.forward`", marks=pytest.mark.thorough
        ),
    ],
)
def test_a_workaround_works_where_the_bug_was_seen_in_any_thread_and_with_the_cache_forced(
    model, plant, advice
):
    Path("notebook.py").write_text(PASTED.format(model=model, plant=plant))
    variables = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    variables["TORCH_COMPILE_CACHE_KEY_TAG"] = secrets.token_hex(4)  # faulty code gets cached
    done = subprocess.run(
        [sys.executable, "notebook.py"], env=os.environ | variables, capture_output=True, text=True
    )
    assert advice in done.stdout, done.stderr


def test_an_exception_is_traced_to_the_lowering_that_raised_it():
    _, why = explained(plant_lowering)
    assert (why.culprit.kind, why.culprit.name) == ("lowering", "neg")
    assert why.cause.startswith("The exception was raised inside the lowering of `neg`")
    assert "fallback_handler" in why.workaround.code


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("setup", "backward", "expected"),
    [
        (plant_decomposition, False, ("decomposition", "neg")),
        (plant_pass_in_backward, True, ("pass", "post_grad_custom_post_pass")),
    ],
)
def test_the_other_kinds_of_step(setup, backward, expected):
    minimizer, why = explained(setup, backward=backward)
    assert (why.culprit.kind, why.culprit.name) == expected and why.culprit.is_fixed_without
    assert why.culprit.subject in why.workaround.advice
    assert passes_after_pasting(minimizer, why.workaround.code)


def test_without_a_culprit_it_gives_the_stage_and_says_so():
    why = gw.Minimizer(gw.examples.bad_operator, workers=0).explain()
    assert why.culprit is None and why.generated_code is None
    assert why.cause.endswith("`lacks_erf`. No single step of the compiler was found.")


@pytest.mark.thorough
def test_the_script_is_run_under_other_interpreters(tmp_path, scripts_in_forks):
    # This one is the same torch, posing as a version in which `erf` is something else.
    fixed = tmp_path / "fixed"
    change = "import torch; torch.__version__ = '9.0'; torch.erf = torch.sin"
    fixed.write_text(
        f"#!{sys.executable}\nimport runpy, sys\n{change}\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else runpy.run_path(sys.argv[1])\n"
    )
    fixed.chmod(0o755)
    result = gw.minimize(gw.examples.bad_operator, workers=0)
    why = result.explain(pythons=[sys.executable, fixed])
    assert [(each.torch, each.verdict) for each in why.versions] == [
        (torch.__version__, "same"),
        ("9.0", "passes"),
    ]
    assert "With torch 9.0 it passes." in gw.load(result.run_dir, workers=0).bug_report()
    with pytest.raises(gw.GraphminError, match="no such program"):
        result.explain(pythons=["nightly/bin/python"])
