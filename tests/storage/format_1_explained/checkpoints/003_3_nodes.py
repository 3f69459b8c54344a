# Wrong values in output 0 (relu), with torch 2.13.0+cpu.
import torch

torch.set_num_threads(2)


def fn(scale):
    relu = torch.relu(scale)
    return (relu,)


def run(f):
    scale = torch.tensor([1.0, -4.0, 12.0])
    out = f(scale)
    return out[0]


expected = run(fn)
actual = run(torch.compile(fn, backend="relu_accuracy_error_TESTING_ONLY"))
torch.testing.assert_close(
    actual, expected, rtol=0.0001, atol=0.0001, equal_nan=True, msg="mismatch: {}".format
)
