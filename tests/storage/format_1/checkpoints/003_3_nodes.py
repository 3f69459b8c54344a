# ReluCompileError in relu_compile_error_TESTING_ONLY, with torch 2.13.0+cpu.
import torch


def fn(getitem):
    relu = torch.relu(getitem)
    return (relu,)


getitem = torch.tensor([[1.9456929, 1.1109482, 0.43484998], [2.2016296, 1.0520465,
    0.5680854]]).requires_grad_()

torch.compile(fn, backend="relu_compile_error_TESTING_ONLY")(getitem)
