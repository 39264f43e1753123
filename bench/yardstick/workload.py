"""What defines a kind of kernel, and a workload of it."""

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np

from .tensors import Arguments, Array, Random, widen

Setting = bool | int | str
Config = Mapping[str, Setting]
Options = Mapping[str, Sequence[Setting]]
Names = SimpleNamespace  # a launch's sizes and parameters, by their names in the tile program
Results = dict[str, Array]

PROGRAMS = "bench/yardstick/programs"
# What Triton's sweep varies beside the tile. It starts from the first value of each.
MODES: Options = {"wgp_cu_mode": ("wgp", "cu")}
PIPELINED: Options = {"num_stages": (2, 1), **MODES}
UNPIPELINED: Options = {"num_stages": (1, 2), **MODES}  # where a second stage tends to spill


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Kind:
    program: str
    triton: str  # the kernel's module and name in triton_kernels
    arguments: Callable[[Names, Random], Arguments]
    expected: Callable[[Names], Results]  # it is also given the arguments, with floats as float64
    small: Mapping[str, int]  # the most that each size is in the launch that is checked
    tile: str  # the names of the numbers in a tile of Triton's sweep, which may stop short
    grid: Callable[[Names], tuple[int, ...]]  # Triton's; it is also given those numbers
    options: Options = field(default_factory=dict)
    constants: Callable[[Names], Config] = lambda _: {}  # what else Triton's kernel is told
    tolerance: float = 2.0**-9  # of the largest expected value: a few roundings to f16
    updated: Sequence[str] = ()  # the outputs that are read too


@dataclass(frozen=True)
class Launch:
    kind: Kind
    sizes: Mapping[str, int]
    tiles: Sequence[tuple[int, ...]]  # Triton's sweep
    defines: Config = field(default_factory=dict)  # features and formats, never a tile

    def names(self, **more: object) -> Names:
        return Names(**{**self.sizes, **self.defines, **more})

    @functools.cached_property
    def arguments(self) -> Arguments:
        return self.kind.arguments(self.names(), Random())

    def identity(self) -> object:
        """For a key of the store. A tensor is known by its layout and its first values."""
        return {
            name: (
                v.shape,
                v.strides,
                zlib.crc32(v.flat[: 0 if v.flags.writeable else 4096].tobytes()),
            )
            if isinstance(v, np.ndarray)
            else v
            for name, v in self.arguments.items()
        }

    def small(self) -> "Launch":
        most = self.kind.small
        return replace(self, sizes={k: min(n, most.get(k, n)) for k, n in self.sizes.items()})

    def compare(self) -> None:
        """Holds the outputs, once a kernel has written them, to the float64 reference."""
        values = {
            k: widen(v) if isinstance(v, np.ndarray) else v for k, v in self.arguments.items()
        }
        for name, wanted in self.kind.expected(self.names(**values)).items():
            error = np.abs(values[name] - wanted).max() / np.abs(wanted).max()
            if not error <= self.kind.tolerance:
                raise WrongResult(f"'{name}' is off by {error:.2g} of its largest value")


@dataclass(frozen=True)
class Workload:
    title: str
    launches: Sequence[Launch]  # one after the other
    operations: float = 0  # 0 if it is bound by memory, so that its speed is in bytes
    scratch: Sequence[str] = ()  # tensors between the launches, whose bytes are not work

    def copy(self) -> "Workload":
        """A launch keeps its tensors, so only copies are run."""
        return replace(self, launches=[replace(launch) for launch in self.launches])


def cdiv(size: int, block: int) -> int:
    return -(-size // block)


def part_length(size: int, parts: int) -> int:
    """As the library's kernels cut a row or an image."""
    return cdiv(cdiv(size, parts), 64) * 64
