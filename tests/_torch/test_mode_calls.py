import pkgutil

import torch

from graphmin_widget._torch import mode_calls


def test_dynamo_switches_modes_with_the_calls_that_we_list():
    targets = []

    def backend(module, _):
        targets.extend(node.target for node in module.graph.nodes)
        return module

    def fn(x):
        with torch.no_grad():
            x = x.sin()
        with torch.autocast("cpu"):
            x = x.cos()
        with torch.inference_mode():
            return x.tan()

    torch.compile(fn, backend=backend, fullgraph=True)(torch.ones(2))
    assert pkgutil.resolve_name(mode_calls.SET_GRAD_ENABLED_PATH) is mode_calls.SET_GRAD_ENABLED
    assert mode_calls.SET_GRAD_ENABLED in targets
    for enter, leave in mode_calls.ENTER_AND_EXIT.values():
        assert targets.index(enter) < targets.index(leave)
