import torch

from graphmin_widget._torch import fx


class Model(torch.nn.Module):
    def forward(self, pair, scale):
        return (pair[0] - pair[1]) * scale


def test_a_lazy_module_runs_from_a_generated_file():
    traced = torch.fx.symbolic_trace(lambda x: x + 1)
    assert fx.is_generated_file(traced.forward.__code__.co_filename)
    assert fx.lazy_graph_module({}, traced.graph)(1) == 2


def test_the_inputs_of_an_exported_module_are_flattened_in_placeholder_order():
    a, b, c = (torch.full((1,), value) for value in (1.0, 2.0, 3.0))
    module = torch.export.export(Model(), ((a, b),), {"scale": c}).module(check_guards=False)
    assert fx.flat_inputs(module, ((a, b),), {"scale": c}) == [1, 2, 3]


def test_a_boxed_module_takes_one_value_for_each_placeholder():
    module = torch.fx.symbolic_trace(lambda x, y: x + y)
    module.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    module.recompile()
    assert fx.flat_inputs(module, (1, 2), {}) == [1, 2]
