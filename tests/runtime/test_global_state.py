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
