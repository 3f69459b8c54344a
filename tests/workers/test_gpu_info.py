import sys

import torch

from graphmin_widget.workers import gpu_info


def test_no_gpu_is_listed_when_nvidia_ml_py_is_not_installed(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert gpu_info.nvidia_gpus() == []
