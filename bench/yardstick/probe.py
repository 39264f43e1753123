"""Launches in the simulator, through probe.c, and a store of their figures."""

import ctypes
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]
Array = np.ndarray[Any, np.dtype[Any]]
Arguments = dict[str, Array | int | float]

# NumPy has no bf16, so uint16 arrays hold its bits.
TYPE_NAMES = {"float16": "f16", "uint16": "bf16", "float32": "f32"}


class LaunchError(Exception):
    """The kernel did not compile, faulted, or gave a wrong result."""


def describe(name: str, value: Array | float) -> Json:
    if not isinstance(value, np.ndarray):
        return {"name": name, "number": value}
    return {
        "name": name,
        "address": value.ctypes.data,
        "bytes": value.nbytes,
        "writes": value.flags.writeable,
        "type": TYPE_NAMES[value.dtype.name],
        "shape": value.shape,
    }


class Probe:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.probe_launch.restype = ctypes.c_void_p

    def launch(self, target: str, kernel: Json, arguments: Arguments, **mode: bool) -> Json:
        """`mode` is model=True to time a sample, or count=True to count the bytes moved."""
        described = [describe(name, value) for name, value in arguments.items()]
        request = {"target_option": f"--target={target}", "arguments": described} | kernel | mode
        answer = ctypes.c_void_p(self.library.probe_launch(json.dumps(request).encode()))
        reply: Json = json.loads(ctypes.string_at(answer))
        ctypes.CDLL(None).free(answer)
        if "error" in reply:
            raise LaunchError(reply["error"].strip())
        return reply


def digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


class Store:
    """Results under the build folder. A key holds all that its result depends on."""

    VERSION = 1

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, key: object, suffix: str) -> Path:
        name = hashlib.sha256(repr((self.VERSION, key)).encode()).hexdigest()[:24]
        return self.folder / (name + suffix)

    def get(self, key: object, make: Callable[[], Json]) -> Json:
        path = self.path(key, ".json")
        if not path.exists():
            staged = path.with_suffix(".new")
            staged.write_text(json.dumps(make()))
            staged.replace(path)
        result: Json = json.loads(path.read_text())
        return result
