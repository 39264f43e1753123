"""All that a Python function can read besides its arguments, to tell whether a trace still holds."""

import functools
import numbers
import types
from collections.abc import Hashable
from typing import Any

import torch

_CONSTANTS = (int, float, str, type(None), torch.dtype, torch.device, torch.finfo, numbers.Number)
_LIBRARIES = ("torch", "math", "operator", "numpy", "builtins")  # whose globals stay as they are
_CONTAINER_METHODS = ("__getitem__", "__iter__", "__next__")
_MOST_VALUES = 1000
_MISSING = object()


class _Unknown(Exception):
    """The function can reach state that cannot be listed."""


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> tuple[str, ...]:
    """Of globals and attributes. A string may go to getattr."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            names.append(constant)
    return tuple(dict.fromkeys(names))


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


class Captures:
    """`key` is equal for functions that compute the same of their `tensors`; None if unknown."""

    def __init__(self, function: Any) -> None:
        self.tensors: list[Any] = []
        self.labels: list[str] = []  # of the tensors, as the function's source spells them
        self._parts: list[object] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # the value, so that its id is not reused
        self._objects: list[tuple[Any, str, set[str]]] = []
        self._names: dict[str, None] = {}
        self.key: Hashable | None = None
        try:
            self._visit(function, "self")
            while self._visit_attributes():
                pass
            self.key = tuple(self._parts)
        except _Unknown:
            pass

    def place_of(self, tensor: Any) -> int | None:
        return next((i for i, x in enumerate(self.tensors) if x is tensor), None)

    def _visit(self, value: Any, label: str) -> None:
        if isinstance(value, _CONSTANTS):
            self._parts.append((type(value), repr(value)))
        elif id(value) in self._seen:
            self._parts.append(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._visit_new(value, label)
        if len(self._parts) > _MOST_VALUES:
            raise _Unknown

    def _visit_new(self, value: Any, label: str) -> None:
        if isinstance(value, torch.Tensor):
            self._parts.append((value.dtype, tuple(value.shape)))
            self.tensors.append(value)
            self.labels.append(label)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, tuple | list | dict):
            self._parts.append((type(value), len(value)))
            for place, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._visit(place, label)
                self._visit(item, f"{label}[{place!r}]" if label else str(place))
        elif isinstance(value, types.MethodType):
            self._visit(value.__func__, label)
            self._visit(value.__self__, "self")
        elif isinstance(value, functools.partial):
            self._visit(value.func, label)
            self._visit(value.args, "args")
            self._visit(value.keywords, "")
        elif isinstance(value, types.BuiltinFunctionType):
            self._parts.append(value.__qualname__)
            self._visit(value.__self__, label)
        elif isinstance(value, types.ModuleType | type):
            self._parts.append(value)
            if not _is_library(value.__module__ if isinstance(value, type) else value.__name__):
                self._objects.append((value, label, set()))
        elif any(hasattr(type(value), name) for name in _CONTAINER_METHODS):
            raise _Unknown
        else:
            self._parts.append(type(value))
            self._objects.append((value, label, set()))
            if callable(value):
                call = value.forward if isinstance(value, torch.nn.Module) else value.__call__
                if not isinstance(call, types.MethodType):
                    raise _Unknown
                self._visit(call, label)

    def _visit_function(self, function: types.FunctionType) -> None:
        code, is_library = function.__code__, _is_library(function.__module__)
        self._parts.append(code)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:  # it has no value yet
                value = None
            self._visit(value, name)
        if is_library and code.co_name != "forward":
            return
        self._visit(function.__defaults__, "defaults")
        self._visit(function.__kwdefaults__, "")
        for name in _names_in(code):
            self._names[name] = None
            if not is_library and name in function.__globals__:
                self._visit(function.__globals__[name], name)

    def _visit_attributes(self) -> bool:
        """Any function may be handed any object, so each is asked for all the names."""
        count = len(self._parts)
        for owner, label, asked in list(self._objects):
            for name in [name for name in self._names if name not in asked]:
                asked.add(name)
                try:
                    value = getattr(owner, name, _MISSING)
                except Exception as error:
                    raise _Unknown from error
                if value is not _MISSING:
                    self._parts.append(name)
                    self._visit(value, f"{label}.{name}")
        return len(self._parts) > count
