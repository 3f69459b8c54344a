import pytest
import torch

import graphmin_widget as gw
from tests.helpers import operators, run_script

ENDS = {
    "bad_operator": ("exception", ["erf"]),
    "two_operators": ("exception", ["cumsum", "softmax"]),
    "nan": ("nan", ["masked_fill", "softmax"]),
    "wrong_result": ("mismatch", ["add"]),
    "changing_error": ("exception", ["linear", "tanh"]),
}


def test_examples_can_be_listed_looked_up_and_imported():
    from graphmin_widget.examples import nan

    assert [example.name for example in gw.examples] == (names := [*ENDS, "graph_break"])
    assert dir(gw.examples) == sorted(names) and len(gw.examples) == len(names)
    assert gw.examples["nan"] is nan and "nan" in gw.examples and nan in gw.examples
    assert nan.summary in repr(gw.examples) and "gw.debug(gw.examples.nan)" in repr(nan)
    assert "padding" in nan.__doc__
    with pytest.raises(KeyError, match="Use one of: bad_operator"):
        gw.examples["nope"]
    with pytest.raises(AttributeError, match="Use one of: bad_operator"):
        _ = gw.examples.nope


def test_keywords_override_an_example():
    with pytest.raises(gw.NothingFails):
        gw.Minimizer(gw.examples.bad_operator, backend="eager", workers=0)
    with pytest.raises(gw.NothingFails):
        gw.Minimizer(gw.examples.nan, torch.ones(2, 4).long(), workers=0)


@pytest.mark.parametrize("name", ENDS)
def test_an_example_shrinks_to_its_planted_bug_and_leaves_the_rng_alone(name, scripts_in_forks):
    before = torch.get_rng_state()
    minimizer = gw.Minimizer(gw.examples[name], workers=0)
    assert 15 <= len(minimizer.result.graph_module.graph.nodes) <= 40
    result = minimizer.run()
    assert (result.failure.kind, operators(result.graph_module)) == ENDS[name]
    assert bool(minimizer.other_failures) == (name in ("changing_error", "nan"))
    assert torch.equal(before, torch.get_rng_state())
    assert "It reproduced in a new process." in minimizer.progress.script
    assert "import graphmin" not in minimizer.script() and "TODO" not in minimizer.script()
    assert "from graphmin" not in minimizer.script()


@pytest.mark.slow
def test_the_script_of_an_example_needs_only_torch(tmp_path):
    script = tmp_path / "script.py"
    minimizer = gw.Minimizer(gw.examples.bad_operator, workers=0)
    assert minimizer.result.failure.title == "NotImplementedError in lacks_erf"
    script.write_text(minimizer.script())
    status, output = run_script(script)
    assert status and "no kernel for erf" in output
