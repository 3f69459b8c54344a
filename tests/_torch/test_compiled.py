import pytest
import torch

from graphmin_widget._torch import compiled

PLAIN = {"dynamic": None, "fullgraph": False}


def double(x):
    return x * 2


@pytest.mark.parametrize("model", [double, torch.nn.ReLU()], ids=["function", "module"])
@pytest.mark.parametrize(
    "keywords", [{"backend": "eager"}, {"mode": "max-autotune"}, {"options": {"cpp.simdlen": 1}}]
)
def test_unwrapping_gives_the_model_and_its_keywords(model, keywords):
    assert compiled.unwrap(torch.compile(model, **keywords)) == (model, PLAIN | keywords)


def test_the_wrapper_of_a_function_is_recognized():
    wrapper = torch.compile(double, backend="eager")
    assert compiled.is_compiled(wrapper) and compiled.without_wrapper(wrapper) is double
    assert not compiled.is_compiled(double) and compiled.without_wrapper(double) is None


@pytest.mark.parametrize("model", [double, torch.nn.ReLU()], ids=["function", "module"])
def test_watching_sees_a_model_that_was_compiled_earlier(model):
    wrapper, x, seen = torch.compile(model, backend="eager"), torch.ones(1), []

    def enter(entry):
        seen.append((compiled.users_callable(entry.function), entry.args))
        return seen.append

    with compiled.watching(enter):
        result = wrapper(x)
    assert seen[0] == (model, (x,)) and (seen[1] is result or seen[1] is compiled.UNKNOWN)


def test_redirected_code_uses_the_other_backend():
    wrapper = torch.compile(lambda x: x + 1, backend="eager")
    with compiled.redirected(lambda own: own | {"backend": lambda *_: lambda x: (x + 5,)}):
        assert wrapper(torch.zeros(1)) == 5


def test_dynamo_records_shapes_only_in_the_memory_that_we_give_it():
    def shape_probe(x):
        return x + 1

    key = "shape_probe", shape_probe.__code__.co_firstlineno
    with compiled.remembering(None):
        torch.compile(shape_probe, backend="eager")(torch.ones(3))
        assert key in compiled.seen_shapes()
    assert key not in compiled.seen_shapes()


def test_compiling_apart_works_after_the_user_has_reached_the_recompile_limit():
    def double(x):
        return x * 2

    graphs = []
    for _ in range(torch._dynamo.config.recompile_limit + 1):
        torch.compile(double, backend=lambda gm, inputs: gm)(torch.ones(2))
    compiled.compile_apart(double, backend=lambda gm, _: graphs.append(gm) or gm)(torch.ones(2))
    assert len(graphs) == 1
