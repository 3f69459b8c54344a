import torch
import torch._inductor.config

from graphmin_widget._torch import config
from graphmin_widget.case.settings import Settings
from graphmin_widget.runtime import global_state


def test_state_that_was_read_is_set_again_and_then_put_back():
    before = global_state.read_state()
    math_only = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with torch.inference_mode(), torch.autocast("cpu"), math_only:
        state = global_state.read_state() | {"default_dtype": torch.float64, "deterministic": 1}
    assert {"inference_mode", "autocast_cpu", "flash_sdp", "threads"} <= state.keys()
    with global_state.applied(Settings(state=state)):
        assert global_state.read_state() == state
    assert global_state.read_state() == before


def test_a_case_runs_without_the_config_that_it_has_dropped():
    with torch._inductor.config.patch({"freezing": True, "cpp.threads": 3}):
        changes = config.changes()
        assert changes == {
            "torch._inductor.config.freezing": True,
            "torch._inductor.config.cpp.threads": 3,
        }
        with global_state.applied(Settings(config={"torch._inductor.config.cpp.threads": 3})):
            assert not torch._inductor.config.freezing
        assert config.changes() == changes


def test_precision_flags_travel_and_the_users_own_are_left_alone():
    backends = torch.backends
    with global_state.applied(Settings()):  # it puts back what the user changes here
        backends.mkldnn.conv.fp32_precision = "bf16"
        backends.cuda.matmul.allow_fp16_accumulation = backends.cuda.matmul.allow_tf32 = True
        backends.cudnn.allow_tf32 = False
        state, matmul = global_state.read_state(), backends.mkldnn.matmul.fp32_precision
        assert {"mkldnn_conv_precision", "fp16_accumulation", "cudnn_tf32"} <= state.keys()
        with global_state.applied(Settings(state={"matmul_precision": "medium"})):
            assert global_state.read_state().keys() == {"threads", "matmul_precision"}
        assert global_state.read_state() == state
        assert backends.mkldnn.matmul.fp32_precision == matmul
    assert global_state.read_state().keys() == {"threads"}
