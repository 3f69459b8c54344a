"""ATen graphs of real architectures: full depth, narrow width, random weights, no downloads."""

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

Traced = tuple[fx.GraphModule, list[torch.Tensor]]
_NARROW: dict[str, Any] = {
    "vocab_size": 100,
    "hidden_size": 32,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "attn_implementation": "eager",
}


def _traced(model: torch.nn.Module, inputs: dict[str, Any], backward: bool = False) -> Traced:
    """The weights become inputs. With `backward`, the graph computes their gradients."""
    parameters = dict(model.eval().named_parameters())
    state = parameters | dict(model.named_buffers())

    def run(*flat: torch.Tensor) -> tuple[torch.Tensor, ...]:
        weights = dict(zip(state, flat, strict=False))
        kwargs = dict(zip(inputs, flat[len(state) :], strict=True))
        out = torch.func.functional_call(model, weights, (), kwargs, tie_weights=False)[0]
        if not backward:
            return (out,)
        leaves = [tensor for tensor in flat if tensor.requires_grad]
        grads = torch.autograd.grad(out.square().mean(), leaves, allow_unused=True)
        return tuple(grad for grad in grads if grad is not None)

    flat = [t.detach().requires_grad_(backward and name in parameters) for name, t in state.items()]
    flat += inputs.values()
    module = make_fx(run, _error_on_data_dependent_ops=False)(*flat)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module, [tensor.detach() for tensor in flat]


def _tokens() -> dict[str, torch.Tensor]:
    return {"input_ids": torch.randint(0, 100, (2, 8))}


def resnet50() -> Traced:
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32, 64, 128])
    return _traced(hf.ResNetModel(config), {"pixel_values": torch.randn(1, 3, 32, 32)})


def bert() -> Traced:
    return _traced(hf.BertModel(hf.BertConfig(num_hidden_layers=12, **_NARROW)), _tokens())


def gpt2_training() -> Traced:
    sizes = {"vocab_size": 100, "n_embd": 32, "n_layer": 12, "n_head": 4}
    config = hf.GPT2Config(
        **sizes, use_cache=False, bos_token_id=0, eos_token_id=0, attn_implementation="eager"
    )
    return _traced(hf.GPT2Model(config), _tokens(), backward=True)


def llama() -> Traced:
    config = hf.LlamaConfig(num_hidden_layers=32, use_cache=False, **_NARROW)
    return _traced(hf.LlamaModel(config), _tokens())


MODELS: dict[str, Callable[[], Traced]] = {
    build.__name__: build for build in (resnet50, bert, gpt2_training, llama)
}
