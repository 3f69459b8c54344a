import pytest
import torch

from graphmin_widget._torch import inductor_random
from graphmin_widget.watching.tape import Tape


@pytest.mark.slow
def test_the_numbers_are_those_that_a_kernel_draws_from_the_seed():
    def backend(gm, examples):
        compiled = torch._inductor.compile(gm, examples)

        def run(*inputs):
            with tape:
                return compiled(*inputs)

        return run

    tape = Tape()
    drawn = torch.compile(lambda x: torch.rand(40) * x, backend=backend)(torch.ones(40))
    assert torch.equal(inductor_random.drawn(tape.seeds[0], 40, "rand"), drawn)
