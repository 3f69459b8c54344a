# Wrong values in output 0 (relu), with torch 2.13.0+cpu.
# It reproduced in a new process.
import torch


def fn(scale):
    relu = torch.relu(scale)
    return (relu,)


def run(f):
    torch.manual_seed(0)
    scale = torch.randn(1)
    out = f(scale)
    return out[0]


expected = run(fn)
actual = run(torch.compile(fn, backend="relu_accuracy_error_TESTING_ONLY"))
torch.testing.assert_close(
    actual, expected, rtol=0.0001, atol=0.0001, equal_nan=True, msg="mismatch: {}".format
)
