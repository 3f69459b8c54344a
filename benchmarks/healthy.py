"""Real architectures with nothing wrong, which must end in `NothingFails`.

python -m benchmarks.healthy [--backward] [MODEL ...]
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers as hf

import graphmin_widget as gw

NARROW: dict[str, Any] = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
}


def _tokens() -> dict[str, torch.Tensor]:
    return {"input_ids": torch.randint(0, 100, (2, 16))}


def _pixels() -> dict[str, torch.Tensor]:
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def _unet() -> Any:
    from diffusers import UNet2DModel  # only this model needs it

    blocks = {"down_block_types": ("AttnDownBlock2D",), "up_block_types": ("UpBlock2D",)}
    return UNet2DModel(
        8, block_out_channels=(16,), layers_per_block=1, norm_num_groups=4, dropout=0.1, **blocks
    )


MODELS: dict[str, tuple[Callable[[], Any], Callable[[], dict[str, torch.Tensor]]]] = {
    "bert": (lambda: hf.BertModel(hf.BertConfig(vocab_size=100, **NARROW)), _tokens),
    "gpt2": (
        lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(
                vocab_size=100, n_embd=64, n_layer=2, n_head=4, eos_token_id=0, bos_token_id=0
            )
        ),
        _tokens,
    ),
    "llama": (
        lambda: hf.LlamaForCausalLM(
            hf.LlamaConfig(vocab_size=100, attention_dropout=0.1, **NARROW)
        ),
        _tokens,
    ),
    "vit": (
        lambda: hf.ViTModel(
            hf.ViTConfig(image_size=32, patch_size=8, hidden_dropout_prob=0.1, **NARROW)
        ),
        _pixels,
    ),
    "experts": (
        lambda: hf.MixtralForCausalLM(
            hf.MixtralConfig(
                vocab_size=100,
                num_key_value_heads=2,
                num_local_experts=4,
                attention_dropout=0.1,
                experts_implementation="batched_mm",
                **NARROW,
            )
        ),
        _tokens,
    ),
    "unet": (_unet, lambda: {"sample": torch.randn(2, 3, 8, 8), "timestep": torch.tensor([3, 70])}),
    "resnet": (
        lambda: hf.ResNetModel(
            hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 2])
        ),
        _pixels,
    ),
}


def verdict(name: str, dtype: torch.dtype, backward: bool) -> str:
    torch.manual_seed(0)
    build, make_inputs = MODELS[name]
    model = build().to(dtype).train(backward)
    inputs = {k: v.to(dtype) if v.is_floating_point() else v for k, v in make_inputs().items()}
    with tempfile.TemporaryDirectory() as folder, torch.set_grad_enabled(backward):
        try:
            return gw.Minimizer(
                model, inputs, backward=backward, run_dir=folder
            ).result.failure.text
        except gw.NothingFails:
            return "NothingFails"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--backward", action="store_true", help="in training mode, with gradients")
    arguments = parser.parse_args()
    alarms = 0
    for name, dtype in itertools.product(arguments.models, (torch.float32, torch.bfloat16)):
        start = time.monotonic()
        said = verdict(name, dtype, arguments.backward)
        alarms += said != "NothingFails"
        print(f"{name:8}{dtype!s:16}{time.monotonic() - start:4.0f} s  {said}", flush=True)
    sys.exit(bool(alarms))


if __name__ == "__main__":
    main()
