"""The switches of TorchScript's CPU fuser, as (getter, setter) paths under `torch`."""

import torch

CAN_FUSE_ON_CPU = "_C._jit_can_fuse_on_cpu", "_C._jit_override_can_fuse_on_cpu"
MUST_USE_LLVM = "_C._jit_get_te_must_use_llvm_cpu", "_C._jit_set_te_must_use_llvm_cpu"


def can_fuse_on_cpu() -> bool:
    return torch._C._jit_can_fuse_on_cpu()
