"""Run examples/gpt2 on the real weights in the simulator, and compare with PyTorch in float32."""

import subprocess
import sys
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

MODEL = "openai-community/gpt2"
PROMPT = "The keeper of the lighthouse climbed the stairs and"
STEPS = 16


def logits_of(model: Any, tokens: list[int]) -> Any:
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float()


def reference(prompt: list[int]) -> tuple[list[int], Any, float]:
    """The greedy tokens, their logits, and the largest error in those of PyTorch in f16."""
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    tokens: list[int] = []
    for _ in range(STEPS):
        tokens.append(int(logits_of(model, prompt + tokens)[-1].argmax()))
    chosen = (torch.arange(STEPS) + len(prompt) - 1, torch.tensor(tokens))
    exact = logits_of(model, prompt + tokens)[chosen]
    plain = logits_of(model.half(), prompt + tokens)[chosen]
    return tokens, exact, float((plain - exact).abs().max())


def run_example(program: str, target: str, prompt: list[int]) -> tuple[list[int], Any]:
    weights = str(cached_file(MODEL, "model.safetensors"))
    command = [program, "--device=sim", f"--target={target}", f"--steps={STEPS}", weights]
    output = subprocess.check_output([*command, *map(str, prompt)], text=True)
    lines = [line.split() for line in output.splitlines()]
    return [int(token) for token, _ in lines], torch.tensor([float(logit) for _, logit in lines])


def main(program: str) -> int:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer(PROMPT)["input_ids"]
    expected, exact, plain_error = reference(prompt)
    print(f"PyTorch: {PROMPT + tokenizer.decode(expected)!r}", flush=True)
    failed = False
    for target in ("gfx1100", "gfx1201"):
        start = time.monotonic()
        tokens, logits = run_example(program, target, prompt)
        error = float((logits - exact).abs().max())
        passed = tokens == expected and error <= 2 * plain_error
        failed |= not passed
        print(f"{target}: {PROMPT + tokenizer.decode(tokens)!r}")
        print(
            f"{time.monotonic() - start:.0f} s in the simulator; largest error in the chosen logits"
            f" {error:.2e}; PyTorch in f16: {plain_error:.2e}: {'ok' if passed else 'FAILED'}",
            flush=True,
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
