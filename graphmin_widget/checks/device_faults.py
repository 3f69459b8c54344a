"""Recognises a fault in a GPU kernel, after which its process cannot use the device again."""

import re

# A library that is called after the fault reports it in its own words.
KERNEL_FAULT = re.compile(
    r"(?:(?:CUDA|HIP)(?: driver)? error|Triton Error \[\w+\]): (?:an )?(device-side assert"
    r"|misaligned address|illegal memory access|illegal instruction|unspecified launch failure)"
    r"|((?:CUBLAS|CUDNN|CUSOLVER|HIPBLAS)_STATUS_EXECUTION_FAILED)"
)
IDENTITY = "kernel fault"
RESTART = (
    "A kernel has failed on the GPU in this process, so its tensors can no longer be read. Restart "
    "Python or the notebook's kernel, and pass the model to graphmin before you call it, or use "
    "`graphmin run`."
)


def named_in(message: str) -> str:
    found = KERNEL_FAULT.search(message)
    return (found[1] or found[2]) if found else ""
