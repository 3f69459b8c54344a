"""Real architectures and PyTorch's operator database, as PyTorch runs them and as graphmin does."""

import json
import subprocess
import sys

import pytest
import torch

from tests.case import differential
from tests.helpers import ROOT

TEXT = {"vocab_size": 32, "bos_token_id": 0, "eos_token_id": 1}
LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYERS |= {"intermediate_size": 16}
CONFIGS = {
    "ResNet": {"embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1]},
    "Bert": TEXT | LAYERS,
    "GPT2": TEXT | {"n_embd": 8, "n_layer": 1, "n_head": 2, "use_cache": False},
    "Llama": TEXT | LAYERS | {"num_key_value_heads": 1, "use_cache": False},
    "T5": TEXT | {"d_model": 8, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2},
    "ViT": LAYERS | {"image_size": 16, "patch_size": 8},
}


def architecture(name):
    """In training mode, as a function of its weights and inputs, and those."""
    import transformers

    config = getattr(transformers, f"{name}Config")(**CONFIGS[name])
    model = getattr(transformers, f"{name}Model")(config)
    if name in ("ResNet", "ViT"):
        inputs = {"pixel_values": torch.randn(2, 3, 16, 16)}
    else:
        mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
        inputs = {"input_ids": torch.randint(32, (2, 5)), "attention_mask": mask}
    if name == "T5":
        inputs |= {"decoder_input_ids": torch.randint(32, (2, 3)), "use_cache": False}
    return model, inputs


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_an_architecture_is_the_same_after_dynamo_captures_it(name, dynamic):
    model, inputs = architecture(name)
    differential.check_dynamo(
        lambda inputs: model(**inputs).last_hidden_state, inputs, dynamic=dynamic, retrace=True
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_an_architecture_is_the_same_after_the_tracer_records_it(name):
    model, inputs = architecture(name)

    def call(state, inputs):
        return torch.func.functional_call(model, state, (), inputs).last_hidden_state

    state = dict(model.named_parameters()) | dict(model.named_buffers())
    differential.check_tracer(call, state, inputs)


def sweep(*arguments):
    command = [sys.executable, "-m", "tests.case.op_db_sweep", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=3000)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize("operators", [25, pytest.param(10_000, marks=pytest.mark.thorough)])
def test_pytorchs_own_samples_of_its_operators_are_the_same(operators):
    for way, found in sweep(operators, 1).items():
        assert not found["failures"], way
        assert found["agreed"] > found["not captured"], way
