"""The little that differs between PyTorch, NumPy and other libraries of tensors."""

import importlib
from collections.abc import Sequence
from typing import Any, Protocol

from tilec._errors import ArgumentError


class Tensor(Protocol):
    """A tensor of PyTorch, NumPy, CuPy or any other library that speaks DLPack."""

    @property
    def shape(self) -> Sequence[int]: ...

    @property
    def __dlpack__(self) -> Any: ...

    @property
    def __getitem__(self) -> Any: ...


# The names that PyTorch and NumPy have for the language's element types.
TYPE_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "u16": "uint16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "bool": "bool",
}

_CUDA, _ROCM = 2, 10  # DLPack's device types
_DEFAULT_STREAMS = {_CUDA: 1, _ROCM: 0}  # as `__dlpack__` spells them


def is_torch(tensor: object) -> bool:
    return hasattr(tensor, "grad_fn")


def _is_cupy(tensor: object) -> bool:
    return type(tensor).__module__.startswith("cupy")


def library_of(tensor: object) -> Any:
    """The module that makes tensors like this one: NumPy for any other in host memory."""
    if is_torch(tensor):
        import torch

        return torch
    if _is_cupy(tensor):
        return importlib.import_module("cupy")
    if hasattr(tensor, "__dlpack_device__") and tensor.__dlpack_device__()[0] in _DEFAULT_STREAMS:
        raise ArgumentError(f"tilec cannot make a result like a {type(tensor)} on a GPU")
    return importlib.import_module("numpy")


def export(tensor: Any) -> tuple[object, int]:
    """A DLPack capsule, and the stream on which to work, for a type with no exchange table."""
    if is_torch(tensor):
        torch = library_of(tensor)
        stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
        return torch.utils.dlpack.to_dlpack(tensor.detach()), stream
    kind, index = tensor.__dlpack_device__()
    stream, options = 0, {}
    if kind in _DEFAULT_STREAMS:
        if _is_cupy(tensor):
            stream = library_of(tensor).cuda.get_current_stream(index).ptr
        options["stream"] = stream or _DEFAULT_STREAMS[kind]
    try:
        return tensor.__dlpack__(max_version=(1, 0), copy=False, **options), stream
    except TypeError:  # from before DLPack 1
        return tensor.__dlpack__(**options), stream


def _make(function: str, like: Any, size: object, element: str | None) -> Any:
    library = library_of(like)
    if is_torch(like):
        dtype = getattr(library, TYPE_NAMES[element]) if element else like.dtype
        return getattr(library, function)(size, dtype=dtype, device=like.device)
    try:
        dtype = library.dtype(TYPE_NAMES[element] if element else like.dtype)
    except TypeError:
        raise ArgumentError(f"{library.__name__} has no type for a result in {element}") from None
    if _is_cupy(like):
        with like.device:
            return getattr(library, function)(size, dtype=dtype)
    return getattr(library, function)(size, dtype=dtype)


def empty(like: Any, shape: Sequence[int], element: str | None = None) -> Any:
    """A tensor of the library and on the device of `like`, and by default of its type."""
    return _make("empty", like, shape, element)


def zeros(like: Any, shape: Sequence[int], element: str | None = None) -> Any:
    return _make("zeros", like, shape, element)


def positions(like: Any, count: int) -> Any:
    return _make("arange", like, count, "i32")


def empty_like(like: Any) -> Any:
    """With the axes in the same order in memory, where the library can say what that is."""
    return library_of(like).empty_like(like) if is_torch(like) else empty(like, like.shape)


def expect_axes(name: str, tensor: Any, *axes: str | int) -> None:
    """Each axis is given by what it counts, or by the size that it must have."""
    shape = getattr(tensor, "shape", None)
    if shape is None:
        raise ArgumentError(f"'{name}' must be a tensor, not {type(tensor)}")
    fits = len(shape) == len(axes)
    for size, axis in zip(shape, axes, strict=False):
        fits = fits and (isinstance(axis, str) or size == axis)
    if not fits:
        raise ArgumentError(f"'{name}' must be [{', '.join(map(str, axes))}], not {list(shape)}")


def has_type(tensor: Any, element: str) -> bool:
    return str(tensor.dtype).removeprefix("torch.") == TYPE_NAMES[element]


def expect_type(name: str, tensor: Any, element: str) -> None:
    if not has_type(tensor, element):
        raise ArgumentError(f"'{name}' must be {TYPE_NAMES[element]}, not {tensor.dtype}")
