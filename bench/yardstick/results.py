"""Both compilers' results on a workload."""

from dataclasses import dataclass, field

import numpy as np

from .harness import Harness, Timing
from .probe import LaunchError
from .sweep import Sweep
from .tensors import span
from .workload import Workload, WrongResult


@dataclass
class Result:
    """On one chip. A side has a timing for each launch, or none if it failed or was left out."""

    work: float  # operations, or bytes
    streaming_seconds: float  # for DRAM to move each tensor once
    tilec: list[Timing] = field(default_factory=list)
    triton: list[Timing] = field(default_factory=list)
    swept: list[list[Timing]] = field(default_factory=list)  # for each launch
    errors: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # Triton's configurations that failed

    def ratio(self) -> float | None:
        return seconds(self.triton) / seconds(self.tilec) if self.tilec and self.triton else None


def seconds(timings: list[Timing]) -> float:
    return sum(timing.seconds for timing in timings)


def measure(harness: Harness, target: str, workload: Workload, sides: list[str]) -> Result:
    named = [item for launch in workload.launches for item in launch.arguments.items()]
    given = [value for name, value in named if name not in workload.scratch]
    tensors = [value for value in given if isinstance(value, np.ndarray)]
    moved = sum(span(tensor) for tensor in tensors)
    written = sum(span(tensor) for tensor in tensors if tensor.flags.writeable)
    for launch in workload.launches:
        moved += sum(span(np.asarray(launch.arguments[name])) for name in launch.kind.updated)
    streaming = harness.probe.streaming_seconds(target, moved - written, written)
    result = Result(workload.operations or moved, streaming)
    for side in sides:
        try:
            if side == "tilec":
                result.tilec = [harness.time_tilec(target, each) for each in workload.launches]
            else:
                sweeps = [Sweep(harness, target, each) for each in workload.launches]
                result.triton = [sweep.best() for sweep in sweeps]
                result.swept = [sweep.ranked() for sweep in sweeps]
                result.passed_over = [f"{k}: {v}" for s in sweeps for k, v in s.failures.items()]
        except (LaunchError, WrongResult) as error:
            result.errors.append(f"{side}: {error}")
    return result
