# ReluCompileError in relu_compile_error_TESTING_ONLY, with torch 2.13.0+cpu.
import torch

torch.set_num_threads(2)


def fn(linear):
    linear.add_(1.5)
    getitem = linear[:, 1:]
    relu = torch.relu(getitem)
    sin = relu.sin()
    to = sin.to(torch.float64)
    sum_1 = to.sum(-1)
    tanh = linear.tanh()
    return {"z": sum_1, "y": tanh}


linear_leaf = torch.tensor([[0.022121206, 0.44569287, -0.3890518, -1.06515], [-0.22784919, 0.70162964, -0.4479535, -0.9319146]]).requires_grad_()
linear = linear_leaf.clone()

torch.compile(fn, backend="relu_compile_error_TESTING_ONLY")(linear)
