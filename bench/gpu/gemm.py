"""GEMMs in f16 and fp8, beside the vendor's library and Triton."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tilec
import torch
from tilec._native import target_of
from tilec._operators.linear import multiply
from tilec._tensors import CUDA, ROCM

from .problems import GEMM_SIZE
from .timing import (
    Report,
    Run,
    flushed_seconds,
    print_table,
    random_f16,
    speed_ratio,
    steady_state_seconds,
    teraflops,
    time_interleaved,
)

TARGETS = {"f16": 0.95, "fp8": 0.85}  # of tilec_gemm, back to back
PROGRAM_TARGET = 0.65  # of matmul.tile, by either method
LIBRARY = "cuBLAS" if torch.version.hip is None else "hipBLAS"
PROGRAM = tilec.LIBRARY_DIR / "matmul.tile"
OPERATIONS = 2 * GEMM_SIZE**3

Makers = dict[str, Callable[[], Run]]


def shipped_choices() -> dict[str, object]:
    """What the program ships for this GPU."""
    target = target_of(ROCM if torch.version.hip else CUDA, torch.cuda.current_device())
    results = json.loads(PROGRAM.with_suffix(".defaults.json").read_text())["results"]
    return next((result["choices"] for result in results if result["target"] == target), {})


def make_run(
    program: str | Path, a: Any, b: Any, parameters: dict[str, object] | None = None
) -> Run:
    kernel = tilec.compile(program, parameters=parameters)
    c = a.new_zeros(a.shape[0], b.shape[1])

    def run() -> list[Any]:
        kernel(a, b, c)
        return [c]

    return run


def operands() -> tuple[Any, Any, list[Any]]:
    """a, b, and the expected results."""
    a, b = random_f16(GEMM_SIZE, GEMM_SIZE), random_f16(GEMM_SIZE, GEMM_SIZE)
    return a, b, [a.float() @ b.float()]


def _library_run(a: Any, b: Any) -> Run:
    c = a.new_zeros(a.shape[0], b.shape[1], dtype=torch.float16)

    def run() -> list[Any]:
        multiply(a, b.T, c)
        return [c]

    return run


def _f16_makers(with_triton: bool) -> tuple[Makers, list[Any]]:
    a, b, expected = operands()
    makers: Makers = {
        "tilec_gemm": functools.partial(_library_run, a, b),
        "tilec, matmul.tile": functools.partial(make_run, PROGRAM, a, b),
        LIBRARY: lambda: lambda: [a @ b],
    }
    if with_triton:
        from . import triton_runs

        makers["Triton"] = functools.partial(triton_runs.gemm, a, b)
    return makers, expected


def _fp8_makers() -> tuple[Makers, list[Any]]:
    """The vendor's library takes b only by columns."""
    a, rows = (random_f16(GEMM_SIZE, GEMM_SIZE).to(torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device=a.device)
    makers: Makers = {
        "tilec_gemm": functools.partial(_library_run, a, rows.T),
        LIBRARY: lambda: lambda: [torch._scaled_mm(a, rows.T, one, one, out_dtype=torch.float16)],
    }
    return makers, [a.float() @ rows.float().T]


def measure(report: Report, with_triton: bool) -> None:
    problems = {"f16": _f16_makers(with_triton), "fp8": _fp8_makers()}
    timers = {"back to back": steady_state_seconds, "cache cleared": flushed_seconds}
    times = {
        (kind, method): time_interleaved(report, f"{kind} GEMM", *problem, timer)
        for kind, problem in problems.items()
        for method, timer in timers.items()
    }
    names = list(problems["f16"][0])
    print_table(
        [f"GEMM at {GEMM_SIZE} cubed, TFLOP/s", *names],
        (
            [", ".join(case), *(teraflops(OPERATIONS, seconds.get(name)) for name in names)]
            for case, seconds in times.items()
        ),
    )
    for kind, target in TARGETS.items():
        ratio = speed_ratio(times[kind, "back to back"], "tilec_gemm", LIBRARY)
        report.ratio(f"tilec_gemm over {LIBRARY}, {kind}", ratio, target)
    for method in timers:
        ratio = speed_ratio(times["f16", method], "tilec, matmul.tile", LIBRARY)
        report.ratio(f"matmul.tile over {LIBRARY}, {method}", ratio, PROGRAM_TARGET)
