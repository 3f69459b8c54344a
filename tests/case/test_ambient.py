import torch
import torch._inductor.config

from graphmin_widget.case import ambient, config
from graphmin_widget.case.settings import Settings


def test_state_that_was_read_is_set_again_and_then_put_back():
    before = ambient.read_state()
    math_only = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with torch.inference_mode(), torch.autocast("cpu"), math_only:
        state = ambient.read_state() | {"default_dtype": torch.float64, "deterministic": 1}
    assert {"inference_mode", "autocast_cpu", "flash_sdp", "threads"} <= state.keys()
    with ambient.applied(Settings(state=state)):
        assert ambient.read_state() == state
    assert ambient.read_state() == before


def test_a_case_runs_without_the_config_that_it_has_dropped():
    with torch._inductor.config.patch({"freezing": True, "cpp.threads": 3}):
        changes = config.changes()
        assert changes == {
            "torch._inductor.config.freezing": True,
            "torch._inductor.config.cpp.threads": 3,
        }
        with ambient.applied(Settings(config={"torch._inductor.config.cpp.threads": 3})):
            assert not torch._inductor.config.freezing
        assert config.changes() == changes
