# NaN in output tanh, with torch 2.13.0+cpu.
import torch

torch.set_num_threads(2)


def fn(x):
    sub = x - 5
    log = sub.log()
    tanh = log.tanh()
    return (tanh,)


x = torch.tensor([1.0, 1.0])

out = fn(x)
assert out[0].isfinite().all(), "nan or infinity came out"
