# ReluCompileError in relu_compile_error_TESTING_ONLY, with torch 2.13.0+cpu.
import torch

torch.set_num_threads(2)


def fn(x, linear_module):
    cos = x.cos()
    linear = linear_module(cos)
    linear.add_(1.5)
    getitem = linear[:, 1:]
    relu = torch.relu(getitem)
    sin = relu.sin()
    to = sin.to(torch.float64)
    sum_1 = to.sum(-1)
    return {"z": sum_1}


x = torch.tensor([[-0.59663534, 0.18203649, -0.8566746, 1.1006042], [-1.0711874, 0.12270124,
    -0.5663175, 0.37311465]])
linear_module = torch.nn.Linear(in_features=4, out_features=4, bias=True)
linear_module_weight = torch.nn.Parameter(torch.tensor([[-0.00374341, 0.2682218, -0.41152257,
    -0.3679695], [-0.19257718, 0.13407868, -0.00990659, 0.39644474], [-0.044372022, 0.13230628,
    -0.15110654, -0.098282695], [-0.47767425, -0.33114105, -0.20611155, 0.018521786]]))
linear_module.weight = linear_module_weight
linear_module_bias = torch.nn.Parameter(torch.tensor([0.1976676, 0.3000114, -0.33897054,
    -0.21773142]))
linear_module.bias = linear_module_bias

torch.compile(fn, backend="relu_compile_error_TESTING_ONLY")(x, linear_module)
