"""Run examples/attention.tile on the Q, K and V of a layer of GPT-2, and compare with PyTorch."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "openai-community/gpt2"
LAYER = 5
TEXT = (
    "The lighthouse stood on a spit of shingle that the sea moved a little every winter. Its "
    "keeper wrote down the wind, the visibility and the passing ships four times a day, and in "
    "thirty years he missed only one entry, on the night when the storm took the roof off the oil "
    "store. He climbed the tower with a can in each hand, trimmed the wick, and wound the "
    "clockwork that turned the lens. In the morning the village found him asleep on the stairs. "
    "The light had not gone out, and three trawlers that had run for the harbour in the dark were "
    "tied up safely at the quay, with their nets still full and their crews already telling the "
    "story in a way that he would never have recognised."
)


def capture() -> tuple[list[Any], Any]:
    """The layer's Q, K and V, and what the model's own attention made of them, as [B, H, N, D]."""
    model = AutoModel.from_pretrained(MODEL).eval()
    attention = model.h[LAYER].attn
    seen: dict[str, Any] = {}
    attention.c_attn.register_forward_hook(lambda _, __, output: seen.update(qkv=output))
    attention.c_proj.register_forward_pre_hook(lambda _, inputs: seen.update(o=inputs[0]))
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt"))

    def by_head(merged: Any) -> Any:
        return merged.unflatten(-1, (model.config.n_head, -1)).transpose(1, 2).contiguous()

    return [by_head(part) for part in seen["qkv"].chunk(3, dim=-1)], by_head(seen["o"])


def plain_attention(q: Any, k: Any, v: Any) -> Any:
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -torch.inf).softmax(-1) @ v


def run_tilec(tilec: str, target: str, element: str, inputs: list[Any]) -> Any:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for letter, tensor in zip("qkv", inputs, strict=True):
            np.save(folder / letter, (tensor if element == "f16" else tensor.float()).numpy())
        files = [f"{argument}={folder / argument}.npy" for argument in ("q", "k", "v", "o", "lse")]
        options = ["--device=sim", "--sanitize", f"--target={target}"]
        options += [f"-DDT={element}", "-DCAUSAL=true", f"scale={inputs[0].shape[-1] ** -0.5}"]
        subprocess.run([tilec, "run", "examples/attention.tile", *options, *files], check=True)
        return torch.from_numpy(np.load(folder / "o.npy"))


def main(tilec: str) -> int:
    captured, expected = capture()
    print(f"layer {LAYER} of GPT-2: Q, K and V are {tuple(expected.shape)}")
    failed = False
    for element, dtype in (("f16", torch.float16), ("bf16", torch.bfloat16)):
        inputs = [tensor.to(dtype) for tensor in captured]
        plain = (plain_attention(*inputs).float() - expected).abs().max().item()
        for target in ("gfx1100", "gfx1201"):
            ours = (run_tilec(tilec, target, element, inputs).float() - expected).abs().max().item()
            passed = ours <= 2 * plain
            failed |= not passed
            print(
                f"{element}, {target} in the simulator: largest error {ours:.2e};"
                f" PyTorch in {element}: {plain:.2e}: {'ok' if passed else 'FAILED'}"
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
