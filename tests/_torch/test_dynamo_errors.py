import pytest
import torch

from graphmin_widget._torch import config, dynamo_errors


def test_the_lines_make_a_graph_break_and_a_recompile_raise():
    def run(text):
        with config.restored():
            exec(text, {"torch": torch})

    breaking = "torch.compile(lambda x: print(x + 1), backend='eager')(torch.ones(1))"
    with pytest.raises(Exception, match="print"):
        run(f"{dynamo_errors.ON_GRAPH_BREAK} {breaking}")
    twice = (
        "f = torch.compile(lambda x: -x, backend='eager'); f(torch.ones(1)); f(torch.ones(1, 1))"
    )
    with pytest.raises(Exception, match="rank mismatch"):
        run(f"{dynamo_errors.ON_RECOMPILE}; {twice}")
    assert not torch._dynamo.config.error_on_recompile
