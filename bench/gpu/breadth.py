"""The whole library beside PyTorch's fastest kernels, in the shapes that models use."""

import contextlib
import fnmatch
import statistics
from concurrent.futures import ThreadPoolExecutor

import tilec
import torch
from triton.testing import do_bench, do_bench_cudagraph

from .breadth_cases import CASES, Call, Case
from .timing import Report, cell, check_results, print_table

MEAN_TARGET, LEAST_TARGET = 0.95, 0.6
TOLERANCE = 2e-2  # against a rival, which rounds as we do, to as few as 8 bits


def _microseconds(call: Call, case: Case) -> float:
    """Autograd cannot be captured, so its launches count."""
    if case.captured:
        return 1e3 * float(do_bench_cudagraph(call, rep=15, return_mode="median"))
    return 1e3 * float(do_bench(call, rep=60, return_mode="median"))


def _compile(case: Case) -> None:
    with contextlib.suppress(tilec.Error), torch.autograd.set_multithreading_enabled(False):
        case.ours()


def _time_rivals(case: Case) -> dict[str, float]:
    times = {}
    for name, call in case.rivals.items():
        with contextlib.suppress(RuntimeError):  # it does not take this case
            call()
            times[name] = _microseconds(call, case)
    return times


def _time_ours(report: Report, name: str, case: Case, rival: Call) -> float | None:
    try:
        results = case.ours()
        if case.comparable:
            check_results(results, [x.detach().float() for x in rival()], TOLERANCE)
        return _microseconds(case.ours, case)
    except (tilec.Error, ArithmeticError) as error:
        report.failure("tilec", name, str(error))
        return None


def measure(report: Report, pattern: str) -> None:
    cases = {name: CASES[name]() for name in fnmatch.filter(CASES, pattern)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(_compile, cases.values()))
    rows, ratios = [], []
    for name, case in cases.items():
        theirs = _time_rivals(case)
        fastest = min(theirs, key=theirs.__getitem__)
        ours = _time_ours(report, name, case, case.rivals[fastest])
        if ours is None:
            continue
        ratios.append(theirs[fastest] / ours)
        each = ", ".join(f"{rival} {time / ours:.2f}" for rival, time in theirs.items())
        rows.append([name, cell(ours, ".1f"), cell(ratios[-1], ".2f"), each])
    print_table(["Workload", "tilec, µs", "Speed over the fastest", "Over each"], rows)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        report.ratio(f"{len(ratios)} workloads, geometric mean", mean, MEAN_TARGET)
        report.ratio(f"{len(ratios)} workloads, least", min(ratios), LEAST_TARGET)
