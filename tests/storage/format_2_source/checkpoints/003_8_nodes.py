# Graph break: Failed to trace builtin operator, with torch 2.13.0+cpu.
import torch


def step():
    print('loss')
    return y


torch.manual_seed(0)
with torch._dynamo.error_on_graph_break(True):
    y = torch.full((2,), 1.8414709568023682)
    compiled = torch.compile(step, backend='eager')
    compiled()
