"""Times tilec beside its baselines on this machine's GPU, and checks results against float32."""

import argparse
import importlib.util
import sys
import time
from pathlib import Path

import torch

from . import attention, flex, gemm, launching, passes
from .problems import SHAPES
from .timing import Report

DIRECTIONS = ("forward", "backward")
SECTIONS = (*DIRECTIONS, "flex", "gemm", "breadth", "launch", "passes", "models")
MODEL_LIBRARIES = ("transformers", "diffusers")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-gpu", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--no-triton", action="store_true", help="it takes longest to compile")
    parser.add_argument("--match", default="*", help="a pattern for breadth's workloads")
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    sections = options.sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no GPU")

    start, gpu = time.monotonic(), torch.cuda.get_device_name()
    print(f"Measured on {gpu}, with PyTorch {torch.__version__}")
    report = Report(has_targets="H100" in gpu)
    with_triton = not options.no_triton and importlib.util.find_spec("triton") is not None
    torch.manual_seed(0)
    if directions := [direction for direction in DIRECTIONS if direction in sections]:
        attention.measure(report, SHAPES, directions, with_triton)
    if "flex" in sections:
        flex.measure(report)
    if "gemm" in sections:
        gemm.measure(report, with_triton)
    if "breadth" in sections:
        from . import breadth  # whose timers are Triton's

        breadth.measure(report, options.match)
    if "launch" in sections:
        launching.measure(report, options.build, with_triton)
    if "passes" in sections:
        passes.measure(report, [shape for shape in SHAPES if not shape.causal])
    if "models" in sections and not all(map(importlib.util.find_spec, MODEL_LIBRARIES)):
        print(f"! models is left out: it needs {' and '.join(MODEL_LIBRARIES)}")
    elif "models" in sections:
        from . import models

        models.measure(report)
    print(f"{len(report.failures)} failures or misses, in {time.monotonic() - start:.0f} s")
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
