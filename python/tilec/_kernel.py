"""Compiling programs, and the simulator's settings."""

import contextlib
import functools
import hashlib
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, SupportsFloat, SupportsIndex, overload

from tilec import _native
from tilec._errors import ArgumentError, UsageError
from tilec._tensors import TYPE_NAMES, is_watched

LIBRARY_DIR = Path(__file__).parent / "share" / "tilec" / "kernels"
"""The folder of the kernel library."""

_ELEMENTS = {name: element for element, name in TYPE_NAMES.items()}
SCALAR, IN, OUT, INOUT = 1, 2, 3, 4  # tilec_role
_by_key: "weakref.WeakValueDictionary[str, Kernel]" = weakref.WeakValueDictionary()


def find(key: str) -> "Kernel":
    """The kernel that an operator names."""
    if (kernel := _by_key.get(key)) is None:
        raise ArgumentError(f"the kernel '{key}' has not been compiled in this process")
    return kernel


def _concerns_pytorch(torch: Any, values: Iterable[Any]) -> bool:
    found, have_memory = False, False
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.requires_grad and torch.is_grad_enabled():
                return True
            found, have_memory = True, have_memory or not value.is_meta
        elif hasattr(value, "__dlpack__"):
            have_memory = True
    return found and (
        not have_memory or is_watched(torch) or torch.autograd.forward_ad._current_level >= 0
    )


class Kernel(_native.Kernel):
    """A compiled program, which `tilec.compile` makes.

    Call it with the kernel's arguments, in order or by name. It runs where its tensors are. An
    `out` tensor that is left out is made, full of zeros. The call returns the `out` tensors.
    """

    def __init__(self, program: bytes, is_path: bool, options: list[bytes]) -> None:
        self._roles = {name: self._declaration(name)[0] for name in self.arguments}
        self._written = tuple(name for name, role in self._roles.items() if role in (OUT, INOUT))
        self._backward: Kernel | None = None
        self._take_key(program, options, os.stat(program).st_mtime_ns if is_path else None)

    def _take_key(self, *identity: object) -> None:
        """It is the same in each run, so that PyTorch's caches of compiled graphs serve."""
        self._key = f"{self.name}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"
        while _by_key.setdefault(self._key, self) is not self:
            self._key += "_"

    def __call__(self, /, *arguments: object, **named: object) -> Any:
        torch = sys.modules.get("torch")
        if torch and self._written and _concerns_pytorch(torch, (*arguments, *named.values())):
            from tilec._operators import kernel

            return kernel.call(self, arguments, named)
        return _native.Kernel.__call__(self, *arguments, **named)

    def register_backward(self, backward: "Kernel") -> None:
        """Gives autograd the kernel that computes this one's gradients.

        Its arguments go by name. One that this kernel has too gets the same value, `dy` is the
        gradient of a result `y`, and `out dx` is that of an argument `x`.
        """
        if not isinstance(backward, Kernel):
            raise UsageError(f"the backward must be a tilec.Kernel, not {type(backward)}")
        upstream = [f"d{name}" for name in self._written]
        for name, role in backward._roles.items():
            if role != OUT and name not in self._roles and name not in upstream:
                raise UsageError(
                    f"'{backward.name}' takes '{name}', which is neither an argument of "
                    f"'{self.name}' nor the gradient of a result ({', '.join(upstream)})"
                )
        self._backward = backward
        self._take_key(self._key, backward._key)

    @overload
    def emit(self, format: Literal["hsaco"]) -> bytes: ...

    @overload
    def emit(self, format: Literal["hip", "asm", "ir"]) -> str: ...

    def emit(self, format: str) -> bytes | str:
        """The code for the simulator's target."""
        code = self._emit(format)
        return code if format == "hsaco" else code.decode()

    def __repr__(self) -> str:
        return f"<tilec.Kernel {self.name}({', '.join(self.arguments)})>"

    # Its program never changes, and a module that holds one should be free to copy itself.
    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self


def _spell(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "none"
    if isinstance(value, bool) or type(value).__name__ in ("bool", "bool_"):
        return "true" if value else "false"
    if not isinstance(value, type):
        if isinstance(value, SupportsIndex):
            return str(operator.index(value))
        if isinstance(value, SupportsFloat):
            return repr(float(value))
    type_name = getattr(value, "__name__", str(value)).removeprefix("torch.")
    if type_name not in _ELEMENTS:
        raise UsageError(
            f"parameter '{name}' must be a number, a bool or one of the language's element "
            f"types, not {value!r}"
        )
    return _ELEMENTS[type_name]


def _encode(options: Iterable[str]) -> list[bytes]:
    return [os.fsencode(option) for option in options]


def compile(
    path_or_source: str | os.PathLike[str],
    /,
    *,
    kernel: str | None = None,
    fast_math: bool = False,
    import_dirs: Iterable[str | os.PathLike[str]] = (),
    functions: Iterable[str | os.PathLike[str]] = (),
    options: Iterable[str] = (),
    parameters: Mapping[str, object] | None = None,
    **named_parameters: object,
) -> Kernel:
    """Reads and checks a program. Machine code is made when a call first needs it.

    A string with a `{` or a line end in it is source text, unless it names a file. `kernel` picks
    one of several. `functions` are files whose functions a parameter may name. `options` are
    further options of the command, such as "--record=DIR". Other keywords set the kernel's
    parameters; `parameters` is for those whose names are taken here.
    """
    lists = {"import_dirs": import_dirs, "functions": functions, "options": options}
    for name, values in lists.items():
        if isinstance(values, str | os.PathLike):
            raise UsageError(f"'{name}' must be a list, not {values!r}")
    text = os.fspath(path_or_source)
    is_source = isinstance(path_or_source, str) and ("{" in text or "\n" in text)
    given = {**(parameters or {}), **named_parameters}
    words = [f"-D{name}={_spell(name, value)}" for name, value in given.items()]
    words += [f"--import-dir={os.fspath(folder)}" for folder in import_dirs]
    words += [f"--functions={os.fspath(file)}" for file in functions]
    words += [f"--kernel={kernel}"] if kernel is not None else []
    words += ["--fast-math"] if fast_math else []
    if is_source and not os.path.isfile(text):
        return Kernel(text.encode(), False, _encode([*words, *options]))
    return Kernel(os.fsencode(text), True, _encode([*words, *options]))


simulating = False  # whether a block of `simulator` is open
simulator_watchers: list[Callable[[], None]] = []  # called when that changes


def _set_simulating(now: bool) -> None:
    global simulating
    if now != simulating:
        simulating = now
        for watcher in simulator_watchers:
            watcher()


@functools.cache
def _open_simulator(*options: str) -> object:
    return _native.open_simulator(_encode(options))


@contextlib.contextmanager
def simulator(
    target: str | None = None,
    *,
    sanitize: bool = False,
    stats: bool = False,
    step_limit: int | None = None,
) -> Iterator[None]:
    """Sets how tensors in host memory are run, in all threads, until the block ends."""
    options = [f"--target={target}"] if target is not None else []
    options += ["--sanitize"] if sanitize else []
    options += ["--stats"] if stats else []
    options += [f"--step-limit={step_limit}"] if step_limit is not None else []
    previous = _native.swap_simulator(_open_simulator(*options))
    was_simulating = simulating
    try:
        _set_simulating(True)
        yield
    finally:
        _native.swap_simulator(previous)
        _set_simulating(was_simulating)
