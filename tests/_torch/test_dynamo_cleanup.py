import gc
import re

import torch

from graphmin_widget._torch import dynamo_cleanup


def test_only_the_matching_code_is_compiled_again():
    graphs = []

    def backend(module, _):
        graphs.append(module)
        return module

    ours = torch.compile(eval(compile("lambda x: x + 1", "<ours>", "eval")), backend=backend)
    users = torch.compile(lambda x: x + 2, backend=backend)
    with dynamo_cleanup.afterwards(re.compile("<ours>")):
        ours(torch.ones(1))
        users(torch.ones(1))
    users(torch.ones(1))
    assert len(graphs) == 2
    ours(torch.ones(1))
    assert len(graphs) == 3


def test_the_source_of_a_graph_module_is_freed_with_it():
    with dynamo_cleanup.afterwards(re.compile("<ours>")):
        module = torch.fx.symbolic_trace(lambda x: x + 1)
    filename = module.forward.__code__.co_filename
    assert filename in torch.fx.graph_module._loader.eval_cache
    del module
    gc.collect()
    assert filename not in torch.fx.graph_module._loader.eval_cache
