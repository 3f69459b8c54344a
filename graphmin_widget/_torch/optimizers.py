"""The attributes that torch itself keeps on an optimizer."""

import torch

# Schedulers and the profiler set these. A copy without them still takes the same steps.
BOOKKEEPING_ATTRIBUTES = (
    "step",
    "_opt_called",
    "_zero_grad_profile_name",
    "_warned_capturable_if_run_uncaptured",
)


def has_hooks(optimizer: torch.optim.Optimizer) -> bool:
    return any(held for name, held in vars(optimizer).items() if name.endswith("_hooks"))
