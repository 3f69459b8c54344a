import pytest
import torch

from graphmin_widget._torch import dynamo_marks


@pytest.mark.parametrize("strict", [True, False])
def test_a_dynamic_mark_is_read_back(strict):
    x = torch.ones(3, 4)
    assert dynamo_marks.marked_dims(x) == ((), False)
    dynamo_marks.mark_dynamic(x, 1, strict)
    assert dynamo_marks.marked_dims(x) == ((1,), strict)


def test_a_dynamic_int_becomes_a_symbolic_input():
    examples = []

    def backend(module, inputs):
        examples.extend(inputs)
        return module

    torch.compile(lambda x, n: x * n, backend=backend)(torch.ones(2), dynamo_marks.dynamic_int(5))
    assert any(isinstance(example, torch.SymInt) for example in examples)
