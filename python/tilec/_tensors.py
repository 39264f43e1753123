"""The little that differs between PyTorch, NumPy and other libraries of tensors."""

import functools
import importlib
import inspect
import sys
from collections.abc import Sequence
from typing import Any, Protocol

from tilec._errors import ArgumentError, UnsupportedError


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

_HOST, CUDA, ROCM = 1, 2, 10  # DLPack's device types
_DEFAULT_STREAMS = {CUDA: 1, ROCM: 0}  # as `__dlpack__` spells them


def is_torch(tensor: object) -> bool:
    return hasattr(tensor, "grad_fn")


def is_traced(torch: Any) -> bool:
    """Whether a tracer, a mode or a transform takes PyTorch's operators now."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
    )


def is_watched(torch: Any) -> bool:
    """Whether anything but autograd follows them."""
    return is_traced(torch) or bool(torch.autograd._profiler_enabled())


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


# With any of these, a subclass can make its values differ from those in its storage.
_OVERRIDES = ("__torch_function__", "__torch_dispatch__", "__array_ufunc__", "__array_function__")


def _redefines_operations(kind: type, base: type) -> bool:
    own = kind.__mro__[: kind.__mro__.index(base)]
    # A hook that is written in C is PyTorch's way to switch it off, as Parameter does.
    hooks = [vars(each).get(name) for each in own for name in _OVERRIDES]
    return any(hook is not None and not inspect.isbuiltin(hook) for hook in hooks)


@functools.lru_cache(maxsize=1024)
def check_type(name: str, kind: type) -> bool:
    """Refuses a type whose storage may not be its values. Returns whether it is PyTorch's."""
    torch, numpy, masked = (sys.modules.get(x) for x in ("torch", "numpy", "numpy.ma"))
    if torch is not None and issubclass(kind, torch.Tensor):
        base, plain = torch.Tensor, "as_subclass(torch.Tensor)"
    elif numpy is not None and issubclass(kind, numpy.ndarray):
        base, plain = numpy.ndarray, "view(numpy.ndarray)"
    else:
        return False
    if _redefines_operations(kind, base) or (masked and issubclass(kind, masked.MaskedArray)):
        raise UnsupportedError(
            f"argument '{name}' is a {kind.__name__}, whose values may not be those in its storage\n"
            f"help: pass a plain tensor; if the storage does hold the values, {plain} gives one"
        )
    return torch is not None and base is torch.Tensor


def on_host(tensor: Any) -> bool:
    return bool(tensor.is_cpu if is_torch(tensor) else tensor.__dlpack_device__()[0] == _HOST)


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


def _make(function: str, like: Any, element: str | None, *arguments: object) -> Any:
    library = library_of(like)
    if is_torch(like):
        dtype = getattr(library, TYPE_NAMES[element]) if element else like.dtype
        return getattr(library, function)(*arguments, dtype=dtype, device=like.device)
    try:
        dtype = library.dtype(TYPE_NAMES[element] if element else like.dtype)
    except TypeError:
        raise ArgumentError(f"{library.__name__} has no type for a result in {element}") from None
    if _is_cupy(like):
        with like.device:
            return getattr(library, function)(*arguments, dtype=dtype)
    return getattr(library, function)(*arguments, dtype=dtype)


def empty(like: Any, shape: Sequence[int], element: str | None = None) -> Any:
    """A tensor of the library and on the device of `like`, and by default of its type."""
    return _make("empty", like, element, shape)


def zeros(like: Any, shape: Sequence[int], element: str | None = None) -> Any:
    return _make("zeros", like, element, shape)


def full(like: Any, shape: Sequence[int], value: float, element: str) -> Any:
    return _make("full", like, element, shape, value)


def workspace(like: Any, size: int) -> Any:
    return empty(like, (size,), "u8")


def positions(like: Any, count: int) -> Any:
    return _make("arange", like, "i32", count)


def empty_like(like: Any) -> Any:
    """With the axes in the same order in memory, where the library can say what that is."""
    return library_of(like).empty_like(like) if is_torch(like) else empty(like, like.shape)


def zeros_like(like: Any) -> Any:
    return library_of(like).zeros_like(like) if is_torch(like) else zeros(like, like.shape)


def expect_axes(name: str, tensor: Any, *axes: str | int) -> None:
    """Each axis is given by what it counts, or by the size that it must have."""
    if getattr(tensor, "is_nested", False):
        raise UnsupportedError(f"'{name}' is a nested tensor: use flash_attn_varlen_func")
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


def expect_floats(name: str, tensor: Any, least_axes: int = 0) -> None:
    """For the functions that take only PyTorch's tensors."""
    if not is_torch(tensor):
        raise ArgumentError(f"'{name}' must be a tensor of PyTorch's, not {type(tensor)}")
    if tensor.is_nested:
        raise UnsupportedError(f"'{name}' is a nested tensor")
    if not tensor.dtype.is_floating_point or tensor.dtype.itemsize not in (2, 4):
        raise UnsupportedError(f"'{name}' must be float16, bfloat16 or float32, not {tensor.dtype}")
    if tensor.dim() < least_axes:
        raise ArgumentError(f"'{name}' has {tensor.dim()} axes, but needs at least {least_axes}")
