"""Decode random blocks of each GGUF format with the library's kernels, and with the gguf package."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np

ROWS, DEPTH = 16, 512
# Each FORMAT's type in GGUF, and where a block's f16 scales start.
FORMATS = {
    "Q4_0": ("Q4_0", [0]),
    "Q5_0": ("Q5_0", [0]),
    "Q8_0": ("Q8_0", [0]),
    "IQ4_NL": ("IQ4_NL", [0]),
    "Q4_K": ("Q4_K", [0, 2]),
    "Q5_K": ("Q5_K", [0, 2]),
    "Q6_K": ("Q6_K", [208]),
    "MXFP4_GGUF": ("MXFP4", []),
}


def random_blocks(kind: Any, scale_starts: list[int]) -> Any:
    """Any bits, but for scales that keep the weights within f16's range."""
    random = np.random.default_rng(0)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(ROWS, DEPTH // length, size), dtype=np.uint8)
    for start in scale_starts:
        scales = random.normal(0, 0.01, (*blocks.shape[:2], 1)).astype(np.float16)
        blocks[..., start : start + 2] = scales.view(np.uint8)
    if not scale_starts:
        blocks[..., 0] = random.integers(120, 134, blocks.shape[:2])
    return blocks


def weights_of(tilec: str, kernel: str, options: list[str], blocks: Any, element: Any) -> Any:
    """The product with the identity."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{name}.npy") for name in "awc"}
        np.save(paths["a"], np.eye(DEPTH, dtype=element))
        np.save(paths["w"], blocks)
        tensors = [f"{name}={path}" for name, path in paths.items()]
        command = [tilec, "run", f"library/gemm/{kernel}.tile", "--device=sim", *options, *tensors]
        subprocess.run(command, check=True)
        return np.load(paths["c"]).T


def main(tilec: str) -> int:
    failed = False
    for name, (kind_name, scale_starts) in FORMATS.items():
        kind = gguf.GGMLQuantizationType[kind_name]
        blocks = random_blocks(kind, scale_starts)
        expected = gguf.dequantize(blocks.reshape(ROWS, -1), kind)
        for target in ("gfx1100", "gfx1201"):
            options = [f"--target={target}", f"-DFORMAT={name}"]
            vector = weights_of(tilec, "gemv", [*options, "-DBM=1"], blocks, np.float32)
            tile = ["-DBM=64", "-DBN=16", "-DBK=64"]
            tiled = weights_of(tilec, "quantized", [*options, *tile], blocks, np.float16)
            same = np.array_equal(vector, expected), np.array_equal(tiled, np.float16(expected))
            failed |= not all(same)
            verdicts = ["the same" if each else "DIFFERENT" for each in same]
            print(f"{name} on {target}: gemv {verdicts[0]}, quantized {verdicts[1]}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
