"""Checking and timing implementations, and printing what they did."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

DEVICE = "cuda"  # which is also PyTorch's name for a Radeon
ROUNDS, BATCH_SECONDS = 5, 0.04
WARMING_BATCHES = (
    3  # the clock follows the power drawn, and takes this long to forget the last kernel
)
FLUSHED_BYTES = 256 << 20
BURSTS, LAUNCHES_IN_A_BURST = 40, 200
# Of the error's norm to the result's. Rounding to f16 alone gives about 2e-4.
TOLERANCE = 2e-3

Run = Callable[[], Sequence[Any]]  # launches, and returns its results


@dataclass
class Report:
    """What went wrong. Only tilec's faults, and the targets that it misses, fail the benchmark."""

    has_targets: bool
    failures: list[str] = field(default_factory=list)

    def failure(self, implementation: str, case: str, cause: str) -> None:
        line = f"{implementation}, {case}: {cause}"
        print(f"! {line}")
        if implementation.startswith("tilec"):
            self.failures.append(line)

    def ratio(self, what: str, ratio: float | None, target: float) -> None:
        missed = ratio is None or ratio < target
        verdict = f" ({'MISSED the target of' if missed else 'target'} {target})"
        print(f"{what}: {cell(ratio, '.2f')}{verdict if self.has_targets else ''}")
        if missed and self.has_targets:
            self.failures.append(f"{what} misses its target")


def random_f16(*shape: int) -> Any:
    return torch.randn(shape, device=DEVICE, dtype=torch.float16)


def batch_seconds(run: Run, count: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    run()  # the GPU is busy when the clock starts
    start.record()
    for _ in range(count):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count


def steady_state_seconds(run: Run, count: int) -> float:
    batch_seconds(run, WARMING_BATCHES * count)
    return batch_seconds(run, count)


def flushed_seconds(run: Run, count: int) -> float:
    """Of single launches with the cache cleared before each, as triton.testing.do_bench has it."""
    flushed = torch.empty(FLUSHED_BYTES, dtype=torch.uint8, device=DEVICE)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    torch.cuda.synchronize()
    time.sleep(WARMING_BATCHES * BATCH_SECONDS)
    for start, end in events:
        flushed.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(float(start.elapsed_time(end)) / 1e3 for start, end in events)


def fastest(runs: Iterable[Run]) -> Run:
    return min(runs, key=lambda run: batch_seconds(run, 5))


def check_results(results: Sequence[Any], expected: Sequence[Any], tolerance: float) -> None:
    for place, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        error = float((got.detach().float() - wanted).norm() / wanted.norm())
        if not error <= tolerance:
            raise ArithmeticError(f"result {place} is wrong by {error:.2g} of its norm")


def time_interleaved(
    report: Report,
    case: str,
    makers: dict[str, Callable[[], Run]],
    expected: Sequence[Any],
    timer: Callable[[Run, int], float] = steady_state_seconds,
) -> dict[str, float]:
    """Median seconds of those that are right. Their batches are interleaved."""
    runs: dict[str, tuple[Run, int]] = {}
    for name, make in makers.items():
        try:
            run = make()
            check_results(run(), expected, TOLERANCE)
            runs[name] = run, max(3, round(BATCH_SECONDS / batch_seconds(run, 3)))
        except Exception as error:  # noqa: BLE001 (the others should still be timed)
            report.failure(name, case, " ".join(str(error).split())[:300] or repr(error))
    rounds = [{name: timer(*runs[name]) for name in runs} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in runs}


def host_seconds(launch: Callable[[], object]) -> float:
    """The median time for which a launch holds the caller. No burst fills the driver's queue."""
    bursts = []
    for _ in range(BURSTS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES_IN_A_BURST):
            launch()
        bursts.append((time.perf_counter() - start) / LAUNCHES_IN_A_BURST)
    return statistics.median(bursts)


def speed_ratio(seconds: dict[str, float], ours: str, theirs: str) -> float | None:
    return seconds[theirs] / seconds[ours] if ours in seconds and theirs in seconds else None


def teraflops(operations: float, seconds: float | None) -> str:
    return cell(operations / seconds / 1e12 if seconds else None, ".0f")


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |")
    print()
