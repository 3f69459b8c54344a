import torch

from graphmin_widget._torch import graph_hooks


def test_what_a_backend_returns_is_wrapped_and_earlier_code_can_be_discarded():
    def wrap(module, examples, compile_graph):
        twin, function = graph_hooks.copy_of(module), compile_graph()
        seen.append(graph_hooks.concrete(examples[0]))
        return lambda *args: [a + b for a, b in zip(function(*args), twin(*args), strict=True)]

    def model(x):
        return x + 1

    seen, compiled = [], torch.compile(model, backend="eager", dynamic=True)
    compiled(torch.ones(3))
    callback = torch._dynamo.eval_frame._debug_get_cache_entry_list(model.__code__)[0].backend
    with graph_hooks.wrapping(wrap):
        assert compiled(torch.ones(3))[0] == 2
        assert graph_hooks.discard_unwrapped(model, callback)
        assert compiled(torch.ones(3))[0] == 4
        assert not graph_hooks.discard_unwrapped(model, callback)
    assert seen == [3] and type(seen[0]) is int


def test_torchs_own_use_of_dynamo_is_recognised():
    def wrap(module, examples, compile_graph):
        seen.append(graph_hooks.is_torchs_own_call())
        return compile_graph()

    seen = []
    with graph_hooks.wrapping(wrap):
        torch.cond(torch.tensor(True), lambda x: x + 1, lambda x: x - 1, (torch.ones(1),))
        torch.compile(lambda x: x * 3, backend="eager")(torch.ones(1))
    assert seen == [True, False]
