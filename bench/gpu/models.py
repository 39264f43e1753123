"""Unmodified transformers and diffusers scripts, end to end, with tilec and without."""

import contextlib
import functools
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
SECONDS_FOR_THE_TARGET, SECONDS_FOR_THE_REST, FEWEST_ROUNDS = 3.0, 0.3, 3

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


def _compare(script: Script, way: Way, budget: float) -> tuple[float, float]:
    """Stock's least time and this way's, in turns. The host's noise only ever adds time."""
    expected = [x.float() for x in script.run()]
    with way():
        tilec.report(quiet=True, clear=True)
        check_results(script.run(), expected, TOLERANCE)
    if way is tilec.enable:
        tilec.report()
    rounds: list[tuple[float, float]] = []
    end = time.monotonic() + budget
    while len(rounds) < FEWEST_ROUNDS or time.monotonic() < end:
        rounds.append((_seconds(script, tilec.disable), _seconds(script, way)))
    return min(x for x, _ in rounds), min(x for _, x in rounds)


def measure(report: Report, small: bool = False) -> None:
    for library in (diffusers, transformers):
        library.logging.set_verbosity_error()
    scripts = {name: build(name, small, DEVICE) for name in SCRIPTS}
    rows = {}
    for name, script in scripts.items():
        stock, ours = _compare(script, tilec.enable, SECONDS_FOR_THE_TARGET)
        report.ratio(f"{name}, speed with enable() over stock", stock / ours, round(TARGET, 3))
        rows[name] = [name, cell(1e3 * stock, ".1f"), cell(stock / ours, ".3f")]
    runs = [(x, way) for name, x in scripts.items() for way in _other_ways(name, x.model).values()]
    with contextlib.suppress(Exception):  # it is reported below, by its script's name
        tilec.warm_up(_run_each, (runs,), backward=True)
    columns = ("even_if_slower", "back end", "flash_attn")
    for name, script in scripts.items():
        speeds = {}
        for column, way in _other_ways(name, script.model).items():
            try:
                stock, ours = _compare(script, way, SECONDS_FOR_THE_REST)
                speeds[column] = stock / ours
            except Exception as error:  # noqa: BLE001 (the others should still be timed)
                report.failure(f"tilec, {column}", name, " ".join(repr(error).split())[:300])
        rows[name] += [cell(speeds.get(column), ".2f") for column in columns]
    print_table(["Script", "Stock, ms", "Speed with enable()", *columns], rows.values())
