# Wrong values in output 0 (cos), with torch 2.13.0+cpu.
import copy
import pathlib
import torch

torch.set_num_threads(2)


def fn(doubled, scale_module):
    scale = scale_module(doubled)
    relu = torch.relu(scale)
    cos = torch.cos(relu)
    return cos


saved = torch.load(pathlib.Path(__file__).with_name("001_5_nodes_inputs.pt"), weights_only=False)

def run(f):
    doubled = torch.tensor([1.0, -2.0, 4.0])
    scale_module = copy.deepcopy(saved["scale_module"])
    out = f(doubled, scale_module)
    return out


expected = run(fn)
actual = run(torch.compile(fn, backend="relu_accuracy_error_TESTING_ONLY"))
torch.testing.assert_close(
    actual, expected, rtol=0.0001, atol=8e-05, equal_nan=True, msg="mismatch: {}".format
)
