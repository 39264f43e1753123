"""What people run with transformers and diffusers, on random weights. Nothing here knows of tilec.

As a program it runs them all small, on the CPU, and saves the results in the file that it is given.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import diffusers
import torch
import transformers


class Script(NamedTuple):
    model: Any
    run: Callable[[], list[Any]]


def _llama(small: bool) -> Any:
    """At full size, the layers of Llama 3.2 1B."""
    config = transformers.LlamaConfig(
        vocab_size=64 if small else 32000,
        hidden_size=64 if small else 2048,
        intermediate_size=64 if small else 8192,
        num_hidden_layers=2 if small else 16,
        num_attention_heads=2 if small else 32,
        num_key_value_heads=1 if small else 8,
        initializer_range=0.15 if small else 0.02,
        max_position_embeddings=8192,
        pad_token_id=0,
        eos_token_id=None,
    )
    dtype = torch.float32 if small else torch.bfloat16
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def generation(small: bool) -> Script:
    """Four prompts, padded on the left."""
    model, (length, added) = _llama(small).eval(), (16, 3) if small else (1024, 16)
    tokens = torch.randint(1, 64, (4, length))
    mask = (torch.arange(length) >= torch.arange(4)[:, None] * length // 8).long()
    options = {"max_new_tokens": added, "output_logits": True, "return_dict_in_generate": True}

    def run() -> list[Any]:
        logits = model.generate(tokens, attention_mask=mask, do_sample=False, **options).logits
        # In 16 bits, random weights soon pick another token by a rounding.
        return list(logits if small else logits[:1])

    return Script(model, run)


def packed_training(small: bool) -> Script:
    """The forward and backward pass over documents that are packed into one row."""
    model, lengths = _llama(small).train(), (10, 14) if small else (3000, 1096, 2500, 596, 1000)
    tokens = torch.randint(1, 64, (1, sum(lengths)))
    positions = torch.cat([torch.arange(length) for length in lengths])[None]
    labels = tokens.masked_fill(positions == 0, -100)

    def run() -> list[Any]:
        model.zero_grad()
        loss = model(tokens, position_ids=positions, labels=labels, use_cache=False).loss
        loss.backward()
        first = model.model.layers[0].self_attn
        return [loss.detach(), *(x.weight.grad for x in (first.q_proj, first.k_proj, first.v_proj))]

    return Script(model, run)


def unet(small: bool) -> Script:
    """At full size, a step of Stable Diffusion 1.5 for four guided images."""
    sizes = {
        "block_out_channels": (32, 32),
        "layers_per_block": 1,
        "attention_head_dim": 1,  # which counts the heads
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
    }
    batch, side, dtype = (1, 8, torch.float32) if small else (8, 64, torch.float16)
    model = diffusers.UNet2DConditionModel(cross_attention_dim=768, **(sizes if small else {}))
    model = model.type(dtype).eval()
    latents, text = (torch.randn(batch, *x, dtype=dtype) for x in ((4, side, side), (77, 768)))
    return Script(model, torch.no_grad()(lambda: [model(latents, 500, text).sample]))


def dit(small: bool) -> Script:
    """At full size, six of the blocks of FLUX.1, for an image of 1024 by 1024."""
    model = diffusers.FluxTransformer2DModel(
        num_layers=1 if small else 2,
        num_single_layers=1 if small else 4,
        attention_head_dim=32 if small else 128,
        num_attention_heads=2 if small else 24,
        axes_dims_rope=(8, 12, 12) if small else (16, 56, 56),
    )
    side, words, dtype = (4, 8, torch.float32) if small else (64, 512, torch.bfloat16)
    model = model.type(dtype).eval()
    inputs = {
        "hidden_states": torch.randn(1, side * side, 64, dtype=dtype),
        "encoder_hidden_states": torch.randn(1, words, 4096, dtype=dtype),
        "pooled_projections": torch.randn(1, 768, dtype=dtype),
        "timestep": torch.tensor([0.5], dtype=dtype),
        "img_ids": torch.cartesian_prod(*(torch.arange(x) for x in (1, side, side))).float(),
        "txt_ids": torch.zeros(words, 3),
    }
    return Script(model, torch.no_grad()(lambda: [model(**inputs).sample]))


def vae(small: bool) -> Script:
    """In float32. At full size, Stable Diffusion's decoder for an image of 768 by 768."""
    widths, side = ((32,), 8) if small else ((128, 256, 512, 512), 96)
    model = diffusers.AutoencoderKL(
        block_out_channels=widths,
        layers_per_block=1 if small else 2,
        down_block_types=("DownEncoderBlock2D",) * len(widths),
        up_block_types=("UpDecoderBlock2D",) * len(widths),
    ).eval()
    latents = torch.randn(1, 4, side, side)
    return Script(model, torch.no_grad()(lambda: [model.decode(latents).sample]))


SCRIPTS = {make.__name__: make for make in (generation, packed_training, unet, dit, vae)}


def build(name: str, small: bool, device: Any = "cpu") -> Script:
    torch.manual_seed(0)
    with torch.device(device):
        script = SCRIPTS[name](small)
    script.model.to(device)
    return script


if __name__ == "__main__":
    torch.save({name: build(name, small=True).run() for name in SCRIPTS}, sys.argv[1])
