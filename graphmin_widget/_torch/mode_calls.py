"""The functions that Dynamo puts in a graph to enter and exit grad, autocast and inference mode."""

from typing import Any

import torch
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.autograd.grad_mode import _enter_inference_mode, _exit_inference_mode

SET_GRAD_ENABLED = torch._C._set_grad_enabled
SET_GRAD_ENABLED_PATH = "torch._C._set_grad_enabled"
# The second function of each pair takes what the first one returns.
ENTER_AND_EXIT: dict[Any, tuple[Any, Any]] = {
    "autocast": (_enter_autocast, _exit_autocast),
    "inference": (_enter_inference_mode, _exit_inference_mode),
}
