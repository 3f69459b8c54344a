import torch._dynamo

from graphmin_widget._torch import backends


def test_a_registered_backend_is_found_by_name():
    assert backends.registered_function("eager") is torch._dynamo.lookup_backend("eager")
    assert backends.registered_function("no such backend") is None


def test_inductors_modes_and_options_are_listed():
    assert {"default", "max-autotune"} <= set(backends.inductor_modes())
    assert {"max_fusion_size", "cpp.simdlen"} <= set(backends.inductor_options())
