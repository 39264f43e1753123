"""Run examples/gpt2 or examples/llama on real weights in the simulator, and compare with PyTorch."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file
from write_gguf import quantise_to_gguf

# By the program's name: the model, and the tokens to decode.
RUNS = {"gpt2": ("openai-community/gpt2", 16), "llama": ("HuggingFaceTB/SmolLM2-135M-Instruct", 6)}
PROMPT = "The keeper of the lighthouse climbed the stairs and"


def logits_of(model: Any, tokens: list[int]) -> Any:
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float()


def reference(model: Any, prompt: list[int], steps: int) -> tuple[list[int], Any, float]:
    """The greedy tokens in f32, their logits, and the largest error in those of PyTorch in f16."""
    tokens: list[int] = []
    for _ in range(steps):
        tokens.append(int(logits_of(model, prompt + tokens)[-1].argmax()))
    chosen = (torch.arange(steps) + len(prompt) - 1, torch.tensor(tokens))
    exact = logits_of(model, prompt + tokens)[chosen]
    plain = logits_of(model.half(), prompt + tokens)[chosen]
    return tokens, exact, float((plain - exact).abs().max())


def run_example(command: list[str], target: str, prompt: list[int]) -> tuple[list[int], Any]:
    options = ["--device=sim", f"--target={target}", *map(str, prompt)]
    output = subprocess.check_output([*command, *options], text=True)
    lines = [line.split() for line in output.splitlines()]
    return [int(token) for token, _ in lines], torch.tensor([float(logit) for _, logit in lines])


def main(program: Path, folder: Path) -> int:
    name, steps = RUNS[program.name]
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    weights = str(cached_file(name, "model.safetensors"))
    if program.name == "llama":
        weights = str(folder / "model.gguf")
        quantise_to_gguf(model, weights)
    prompt = tokenizer(PROMPT)["input_ids"]
    expected, exact, plain_error = reference(model, prompt, steps)
    print(f"PyTorch: {PROMPT + tokenizer.decode(expected)!r}", flush=True)
    failed = False
    for target in ("gfx1100", "gfx1201"):
        start = time.monotonic()
        tokens, logits = run_example([str(program), f"--steps={steps}", weights], target, prompt)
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
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(sys.argv[1]), Path(temporary)))
