import pytest
import torch

from graphmin_widget._torch import compiler_output, config
from graphmin_widget._torch.compiler_output import AtenGraph, GeneratedCode


def layer(x):
    product = x @ x
    return product.sin()


@pytest.mark.slow
def test_the_graph_and_the_code_say_which_line_they_came_from():
    messages = []
    with config.patched(config.ALWAYS_COMPILE), compiler_output.collected(messages.append):
        torch.compile(layer)(torch.ones(9, 9))
    graph, code = messages
    assert isinstance(graph, AtenGraph) and isinstance(code, GeneratedCode)

    def origin(lines, words):
        return next(trace for text, trace in lines if words in text)

    assert "x @ x" in origin(graph.lines, "aten.mm")
    assert "x @ x" in origin(code.lines, "extern_kernels.mm")
    assert "product.sin()" in origin(code.lines, 'extern "C"')
    assert not any("benchmark" in text for text, _ in code.lines)
