import torch

from graphmin_widget._torch import dynamo_marks, dynamo_nodes


def read_nodes(read, model, *args, **keywords):
    """Dynamo removes some metadata after compiling, so `read` runs inside the backend."""
    found = []

    def backend(module, _):
        found.extend(map(read, module.graph.nodes))
        return module

    torch.compile(model, backend=backend, fullgraph=True, **keywords)(*args)
    return found


def test_nodes_know_their_fake_value_and_their_module():
    model = torch.nn.Sequential(torch.nn.Sequential(torch.nn.Identity(), torch.nn.Linear(2, 3)))

    def read(node):
        return dynamo_nodes.module_path(node), dynamo_nodes.fake_value(node)

    *_, (path, fake), _ = read_nodes(read, model, torch.ones(2))
    assert (path, fake.shape) == ("0.1", (3,))


def test_only_a_marked_input_is_static():
    x, y = torch.ones(2), torch.ones(2)
    dynamo_marks.mark_static_address(y)
    assert read_nodes(dynamo_nodes.is_static_input, lambda a, b: a + b, x, y)[:2] == [False, True]


def test_a_dynamic_float_is_passed_as_a_tensor():
    read = dynamo_nodes.is_float_passed_as_tensor
    assert sum(read_nodes(read, lambda x, f: x * f, torch.ones(2), 1.5, dynamic=True)) == 1


def test_numpy_wrappers_give_what_they_wrap():
    def fn(x):
        array = x.numpy()
        return (array.T + array).sum()

    targets = read_nodes(lambda node: node.target, fn, torch.ones(2, 2))
    wrapped = [found for found in map(dynamo_nodes.wrapped_numpy_call, targets) if found]
    assert [getattr(found, "__name__", found) for found in wrapped] == ["add", "sum"]
    paths = [f"{t.__module__}.{t.__name__}" for t in targets if callable(t)]
    assert dynamo_nodes.NUMPY_ATTRIBUTE_WRAPPER in paths
