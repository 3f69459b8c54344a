import json
import math
from collections import namedtuple

import pytest
import torch
from torch import nn

from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.storage.decoding import Decoder
from graphmin_widget.storage.encoding import Encoder

Pair = namedtuple("Pair", "left right")


def reread(value, folder, trust=False):
    encode = Encoder()
    text = json.dumps(encode(value), allow_nan=False)
    for blob in encode.blobs:
        blob.save(folder)
    decode = Decoder(folder, None)
    decode.trusts = trust
    return decode(json.loads(text)), decode.unopened


@pytest.mark.parametrize(
    "value",
    [
        (1, [2.0, None], {"a": (True,), 3: "\ud800\n"}),
        [math.inf, -0.0, 1j, b"\xff", ..., slice(None, 2), range(3), 2**70],
        (torch.bfloat16, torch.device("cuda:1"), torch.strided, torch.channels_last),
        (torch.Size([2, 3]), frozenset("ab"), {1}, Pair(1, (2,)), torch.nn.functional.gelu),
    ],
)
def test_constants_come_back_with_their_types(value, tmp_path):
    again, unopened = reread(value, tmp_path)
    assert repr(again) == repr(value) or (again == value and "frozenset" in repr(value))
    assert not unopened


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(3)).eval(),
        lambda: nn.LSTM(8, 4),
        lambda: nn.TransformerEncoderLayer(8, 2, 8).eval(),
    ],
)
def test_torchs_own_modules_need_no_pickle(make, tmp_path):
    module, x = make(), torch.randn(2, 3, 8)
    again, unopened = reread(Recorder(None).record(module, "m"), tmp_path)
    assert not unopened
    torch.testing.assert_close(Restorer(()).restore(again)(x), module(x))


@pytest.mark.parametrize(
    "data",
    [
        {"storage": ["../../secret", 4]},
        {"torch": "save"},
        {"module": ["Parameter", []]},
        {"DynamicInt": {"value": "__import__('os')"}},
        {"TensorSpec": {"dtype": {"torch": "int8"}, "shape": {"tuple": ["x"]}, "stride": []}},
        {"unheard_of": 1},
    ],
)
def test_a_value_of_the_wrong_form_is_refused(data, tmp_path):
    with pytest.raises((TypeError, ValueError)):
        Decoder(tmp_path, False, None)(data)
