# Graph break: Failed to trace builtin operator, with torch 2.13.0+cpu.
import torch


def step(x):
    y = x.sin()
    for _ in range(2):
        y = y + 1
    print('loss')
    return y.cos()


torch.manual_seed(0)
with torch._dynamo.error_on_graph_break(True):
    compiled = torch.compile(step, backend='eager')
    x = torch.full((2,), 1.0)
    compiled(x)
