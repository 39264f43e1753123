"""The tensors that kernels are given."""

import functools
import math
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Arguments = dict[str, Array | int | float]

ALIGNMENT = 256
PERIOD = 2_097_169  # a prime, so that no two rows within a head or a tile are alike
E4M3 = np.dtype([("e4m3", np.uint8)])  # NumPy has no fp8
TYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "i32": np.dtype(np.int32),
    "bool": np.dtype(np.bool_),
    "e4m3": E4M3,
}


def type_name(tensor: Array) -> str:
    return next(name for name, dtype in TYPES.items() if dtype == tensor.dtype)


def span(tensor: Array) -> int:
    """Its bytes in memory, where a broadcast axis counts once."""
    steps = zip(tensor.shape, tensor.strides, strict=True)
    return tensor.itemsize + sum((size - 1) * stride for size, stride in steps)


def output(*shape: int, element: str = "f16") -> Array:
    """Aligned as on a GPU. Its pages cost nothing until they are touched."""
    size = math.prod(shape) * TYPES[element].itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(TYPES[element]).reshape(shape)


def repeated(values: Array, *shape: int, element: str) -> Array:
    """An input of that shape, filled with the values over and over."""
    tensor, period = output(*shape, element=element), values.astype(TYPES[element]).ravel()
    for start in range(0, tensor.size, period.size):
        tensor.reshape(-1)[start : start + period.size] = period[: tensor.size - start]
    tensor.flags.writeable = False
    return tensor


def updated(values: Array, *shape: int, element: str) -> Array:
    """An output that starts as `repeated` would give it."""
    tensor = repeated(values, *shape, element=element)
    tensor.flags.writeable = True
    return tensor


def constant(values: Array, element: str) -> Array:
    return repeated(values, *values.shape, element=element)


@functools.cache
def normal_values() -> Array:
    return np.random.default_rng(0).standard_normal(2 * PERIOD, np.float32)


class Random:
    """Each instance gives the same series of inputs."""

    def __init__(self) -> None:
        self.generator = np.random.default_rng(1)

    def normal(self, *shape: int, element: str = "f16", mean: float = 0, scale: float = 1) -> Array:
        values = normal_values()[self.generator.integers(PERIOD) :][: min(PERIOD, math.prod(shape))]
        return repeated(values * scale + mean, *shape, element=element)

    def bytes(self, *shape: int, element: str = "u8") -> Array:
        values = self.generator.integers(256, size=min(PERIOD, math.prod(shape)), dtype=np.uint8)
        return repeated(values, *shape, element=element)


def e4m3_values() -> Array:
    """By code, as the OCP defines them."""
    code = np.arange(256)
    exponent, fraction = code >> 3 & 15, (code & 7) / 8
    size = np.where(exponent, 1 + fraction, 2 * fraction) * 2.0 ** (exponent - 7)
    return np.where(code & 127 == 127, np.nan, np.where(code < 128, size, -size))


def widen(tensor: Array) -> Array:
    """Floats become float64, and the rest stay as they are."""
    if tensor.dtype == E4M3:
        return np.asarray(e4m3_values()[tensor.view(np.uint8)])
    return tensor.astype(np.float64) if tensor.dtype.kind == "f" else tensor
