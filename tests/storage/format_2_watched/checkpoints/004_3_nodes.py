# NaN in output log, with torch 2.13.0+cpu.
import torch


def fn(x):
    log = x.log()
    return (log,)


x = torch.tensor([-4.0, -4.0])

out = fn(x)
assert out[0].isfinite().all(), "nan or infinity came out"
