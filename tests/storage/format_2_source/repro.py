# Graph break: Failed to trace builtin operator, with torch 2.13.0+cpu.
# It reproduced in a new process.
import torch


def step():
    print('loss')


torch.manual_seed(0)
with torch._dynamo.error_on_graph_break(True):
    compiled = torch.compile(step, backend='eager')
    compiled()
