"""Unmodified transformers and diffusers scripts, end to end, with tilec and without."""

import bisect
import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import diffusers
import tilec
import torch
import transformers

from .model_scripts import SCRIPTS, Script, build
from .timing import DEVICE, Report, cell, check_results, print_table

TARGET = 1 / 1.03  # of enable()'s speed over stock PyTorch's
TOLERANCE = 0.1  # against stock, which rounds to as few as 8 bits in each of many layers
SECONDS_FOR_THE_TARGET, FEWEST_ROUNDS = 3.0, 3
SECONDS_FOR_ITS_MEDIAN, SECONDS_FOR_THE_REST, FEWEST_FOR_A_MEDIAN = 45.0, 8.0, 8
NARROW = 1.01  # the ratio of an interval's ends at which its rounds stop

Way = Callable[[], contextlib.AbstractContextManager[Any]]


@contextlib.contextmanager
def _back_end(choose: Callable[[str], None], name: str, stock: str) -> Iterator[None]:
    with tilec.enable():
        choose(name)
        try:
            yield
        finally:
            choose(stock)


def _other_ways(name: str, model: Any) -> dict[str, Way]:
    """In these tilec serves every call."""
    ways: dict[str, Way] = {"even_if_slower": lambda: tilec.enable(even_if_slower=True)}
    if hasattr(model, "set_attn_implementation"):
        choose, stock = model.set_attn_implementation, "sdpa"
        names = {"back end": tilec.register_transformers(), "flash_attn": "flash_attention_2"}
    elif name == "dit":  # the others' processors call PyTorch themselves
        choose, stock = model.set_attention_backend, "native"
        names = {"back end": tilec.register_diffusers(), "flash_attn": "flash"}
    else:
        return ways
    return ways | {x: functools.partial(_back_end, choose, names[x], stock) for x in names}


def _run_each(runs: list[tuple[Script, Way]]) -> None:
    for script, way in runs:
        with way():
            script.run()


def _seconds(script: Script, way: Way) -> float:
    with way():
        torch.cuda.synchronize()
        start = time.perf_counter()
        script.run()
        torch.cuda.synchronize()
        return time.perf_counter() - start


def _check(script: Script, way: Way) -> None:
    expected = [x.float() for x in script.run()]
    with way():
        tilec.report(quiet=True, clear=True)
        check_results(script.run(), expected, TOLERANCE)


def _round(script: Script, way: Way) -> tuple[float, float]:
    return _seconds(script, tilec.disable), _seconds(script, way)


def _least_times(script: Script, way: Way) -> tuple[float, float]:
    """Stock's least time and this way's, in turns. The host's noise only ever adds time."""
    rounds: list[tuple[float, float]] = []
    end = time.monotonic() + SECONDS_FOR_THE_TARGET
    while len(rounds) < FEWEST_ROUNDS or time.monotonic() < end:
        rounds.append(_round(script, way))
    return min(x for x, _ in rounds), min(x for _, x in rounds)


def _median_speed(script: Script, way: Way, budget: float) -> str:
    """Of the rounds' ratios, with its 95% interval by the sign test. A busy host widens that."""
    speeds: list[float] = []
    low, high, end = 0.0, math.inf, time.monotonic() + budget
    while len(speeds) < FEWEST_FOR_A_MEDIAN or (high / low > NARROW and time.monotonic() < end):
        stock, ours = _round(script, way)
        bisect.insort(speeds, stock / ours)
        outside = max(0, int((len(speeds) - 1 - 1.96 * math.sqrt(len(speeds))) / 2))
        low, high = speeds[outside], speeds[-1 - outside]
    return f"{statistics.median(speeds):.3f} ({low:.3f} to {high:.3f})"


def measure(report: Report, small: bool = False) -> None:
    for library in (diffusers, transformers):
        library.logging.set_verbosity_error()
    scripts = {name: build(name, small, DEVICE) for name in SCRIPTS}
    rows = {}
    for name, script in scripts.items():
        _check(script, tilec.enable)
        tilec.report()
        stock, ours = _least_times(script, tilec.enable)
        report.ratio(f"{name}, speed with enable() over stock", stock / ours, round(TARGET, 3))
        median = _median_speed(script, tilec.enable, SECONDS_FOR_ITS_MEDIAN)
        print(f"{name}, by the median: {median}")
        rows[name] = [name, cell(1e3 * stock, ".1f"), cell(stock / ours, ".3f"), median]
    runs = [(x, way) for name, x in scripts.items() for way in _other_ways(name, x.model).values()]
    with contextlib.suppress(Exception):  # it is reported below, by its script's name
        tilec.warm_up(_run_each, (runs,), backward=True)
    columns = ("even_if_slower", "back end", "flash_attn")
    for name, script in scripts.items():
        speeds = {}
        for column, way in _other_ways(name, script.model).items():
            try:
                _check(script, way)
                speeds[column] = _median_speed(script, way, SECONDS_FOR_THE_REST)
            except Exception as error:  # noqa: BLE001 (the others should still be timed)
                report.failure(f"tilec, {column}", name, " ".join(repr(error).split())[:300])
        rows[name] += [speeds.get(column, "-") for column in columns]
    head = ["Script", "Stock, ms", "enable(), by the least times", "By the median", *columns]
    print_table(head, rows.values())
