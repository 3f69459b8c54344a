# NaN in output log, with torch 2.13.0+cpu.
# It reproduced in a new process.
import torch


def fn(x):
    log = x.log()
    return (log,)


torch.manual_seed(0)
x = torch.randn(2)

out = fn(x)
assert out[0].isfinite().all(), "nan or infinity came out"
