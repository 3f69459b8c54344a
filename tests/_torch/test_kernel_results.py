import torch

from graphmin_widget._torch import config, kernel_results


def test_the_results_of_generated_and_library_kernels_are_seen_only_in_the_block():
    x, seen = torch.ones(8, 8), []
    with config.patched(config.ALWAYS_COMPILE):
        compiled = torch.compile(lambda x: ((x + 1) @ x) * 3)
        compiled(x)
        with kernel_results.observed(lambda tensor: seen.append(tensor.mean().item())):
            compiled(x)
        compiled(x * 5)
    assert set(seen) == {1, 2, 16, 48}
