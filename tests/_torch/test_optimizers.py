import copy

import torch

from graphmin_widget._torch import optimizers


def sgd():
    return torch.optim.SGD([torch.nn.Parameter(torch.ones(1))])


def test_a_copy_of_a_scheduled_optimizer_loses_only_bookkeeping():
    optimizer = sgd()
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    optimizer.step()
    kept = vars(copy.deepcopy(optimizer))
    lost = {name for name, value in vars(optimizer).items() if value and name not in kept}
    assert lost and lost <= set(optimizers.BOOKKEEPING_ATTRIBUTES)


def test_a_step_hook_is_seen():
    optimizer = sgd()
    assert not optimizers.has_hooks(optimizer)
    optimizer.register_step_post_hook(print)
    assert optimizers.has_hooks(optimizer)
