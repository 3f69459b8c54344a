# ReluCompileError in relu_compile_error_TESTING_ONLY, with torch 2.13.0+cpu.
# It reproduced in a new process.
import torch


def fn(getitem):
    relu = torch.relu(getitem)
    return (relu,)


torch.manual_seed(0)
getitem = torch.randn(1, 1)

torch.compile(fn, backend="relu_compile_error_TESTING_ONLY")(getitem)
