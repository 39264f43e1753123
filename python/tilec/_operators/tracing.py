"""Runs a score or mask function on stand-ins, which write down its body in the tile language.

torch.compile follows this code itself, so it keeps to plain Python.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilec._errors import ArgumentError, UnsupportedError
from tilec._operators.base import ELEMENTS
from tilec._operators.translations import TRANSLATIONS, kind_of

_ELEMENTS = ELEMENTS | {torch.float64: "f32"}  # it is converted before the launch
_DTYPES = {"bool": torch.bool, "i32": torch.int32, "i64": torch.int64, "f32": torch.float32}
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)
# What these tell of a captured tensor is not in its elements.
_METADATA = ("__get__", "__len__", "dim", "size", "numel", "is_floating_point")
_OPERATORS: tuple[str, ...] = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_OPERATORS += ("and", "or", "xor", "lshift", "rshift")
_UNREFLECTED = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert")


class Value:
    """Stands for a tensor with no axes. `kind` is the type in which it is computed."""

    __array_ufunc__ = None  # so that NumPy's scalars leave their operators to this class

    def __init__(self, trace: "Trace", text: str, kind: str, is_position: bool = False) -> None:
        self.trace, self.text, self.kind, self.is_position = trace, text, kind, is_position
        self.dtype, self.device, self.shape, self.ndim = _DTYPES[kind], trace.device, (), 0

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), named: Any = None
    ) -> Any:
        raise UnsupportedError("a score or mask function's argument was used after its call")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **named: self.trace.apply(name, (self, *args), named)

    def __bool__(self) -> bool:
        raise self.trace.refusal("`if`, `and`, `or` or `not` on a tensor", "torch.where, & and |")

    def __index__(self) -> int:
        raise self.trace.refusal("a tensor as a Python number", "torch's functions and tensors")

    def __getitem__(self, index: Any) -> Any:
        raise self.trace.refusal("an index of a value that has no axes")


def _method(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Value, *others: Any) -> Any:
        return self.trace.apply(name, (*others, self) if reflected else (self, *others), {})

    return method


for _name in (*_OPERATORS, *_UNREFLECTED):
    setattr(Value, f"__{_name}__", _method(_name))
    if _name not in _UNREFLECTED:
        setattr(Value, f"__r{_name}__", _method(_name, reflected=True))


class Row:
    """A captured tensor of which only the first axes have been indexed."""

    def __init__(self, trace: "Trace", tensor: Any, indices: tuple[Any, ...]) -> None:
        self.trace, self.tensor, self.indices = trace, tensor, indices

    def __getitem__(self, index: Any) -> Any:
        return self.trace.look_up(self.tensor, (*self.indices, *_as_tuple(index)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise self.trace.refusal(f"'{name}' on a tensor that has axes", "an index for each axis")


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _has_stand_in(values: Sequence[Any]) -> bool:
    return any(
        isinstance(x, Value | Row) or (isinstance(x, tuple | list) and _has_stand_in(x))
        for x in values
    )


class Trace:
    """A body, in which `{0}` stands for `numbers[0]`, and the tensors that it reads."""

    def __init__(self, role: str, device: Any) -> None:
        self.role, self.device = role, device
        self.lines: list[str] = []
        self.numbers: list[Any] = []
        self.number_kinds: list[str] = []
        self.tensors: list[Any] = []
        self.declarations: list[str] = []
        self.computed_with_tensors = False  # then the body may depend on what they hold now

    def refusal(self, what: str, instead: str = "") -> UnsupportedError:
        advice = f"\nhelp: use {instead}" if instead else ""
        return UnsupportedError(
            f"{self.role}_mod uses {what}, which tilec cannot translate{advice}"
        )

    def let(self, kind: str, text: str) -> Value:
        name = f"t{len(self.lines)}"
        self.lines.append(f"    let {name} = {text};\n")
        return Value(self, name, kind)

    def value(self, x: Any) -> Value:
        if isinstance(x, Value):
            return x
        if isinstance(x, bool):
            return Value(self, "true" if x else "false", "bool")
        if isinstance(x, _NUMBERS):
            is_real = isinstance(x, float | torch.SymFloat)
            kind = "f32" if is_real else "i32" if -(2**31) <= x < 2**31 else "i64"
            text = kind + "({" + str(len(self.numbers)) + "})"
            self.numbers.append(x)
            self.number_kinds.append(kind)
            return Value(self, text, kind)
        if isinstance(x, torch.Tensor) and x.numel() == 1:
            found: Value = self.look_up(x, (0,) * x.dim())
            return found
        if isinstance(x, torch.Tensor | Row):
            raise self.refusal("a tensor that has axes as an operand", "an index for each axis")
        if getattr(x, "shape", None) == () and hasattr(x, "item"):
            return self.value(x.item())
        raise self.refusal(f"a {type(x).__name__} as an operand")

    def text(self, x: Any, kind: str) -> str:
        """`x`, converted."""
        value = self.value(x)
        if value.kind == kind:
            return value.text
        if kind == "bool":
            return f"({value.text} != 0)"
        return f"truncate({value.text}, {kind})" if value.kind == "f32" else f"{kind}({value.text})"

    def _declare(self, tensor: Any) -> str:
        for place, known in enumerate(self.tensors):
            if known is tensor:
                return f"{self.role}_tensor{place}"
        if tensor.dtype not in _ELEMENTS:
            raise self.refusal(f"a tensor of {tensor.dtype}")
        name = f"{self.role}_tensor{len(self.tensors)}"
        sizes = ", ".join([f"{name.upper()}_{axis}" for axis in range(tensor.dim())]) or "1"
        self.tensors.append(tensor)
        self.declarations.append(f"{name}: {_ELEMENTS[tensor.dtype]}[{sizes}]")
        return name

    def look_up(self, tensor: Any, indices: tuple[Any, ...]) -> Any:
        if any(x is None or x is Ellipsis or isinstance(x, slice) for x in indices):
            raise self.refusal("a slice of a tensor", "an index for each axis")
        if len(indices) > tensor.dim():
            raise ArgumentError(f"{self.role}_mod has too many indices for {list(tensor.shape)}")
        if len(indices) < tensor.dim():
            return Row(self, tensor, indices)
        name, texts = self._declare(tensor), []
        for axis, index in enumerate([self.value(x) for x in indices]):
            if index.kind not in ("i32", "i64"):
                raise self.refusal(f"an index of {index.dtype}")
            text = self.text(index, "i32")
            from_end = f"where({text} < 0, {text} + {name}.shape[{axis}], {text})"
            texts.append(text if index.is_position else from_end)
        kind = kind_of(tensor.dtype)
        element = f"{name}[{', '.join(texts) or '0'}]"
        return self.let(kind, element if kind == "bool" else f"{kind}({element})")

    def apply(self, name: str, args: Sequence[Any], named: dict[str, Any]) -> Any:
        if name not in TRANSLATIONS:
            raise self.refusal(f"'{name}'")
        try:
            return TRANSLATIONS[name](self, *args, **named)
        except TypeError as error:
            raise self.refusal(f"'{name}' with these arguments") from error

    def intercept(self, function: Any, args: Sequence[Any], named: dict[str, Any]) -> Any:
        """Any call of PyTorch's that the function makes."""
        name = function.__name__
        if name == "__getitem__":
            indices = _as_tuple(args[1])
            is_element = len(indices) == args[0].dim() and all(type(x) is int for x in indices)
            if is_element or _has_stand_in(indices):
                return self.look_up(args[0], indices)
        if name in ("tensor", "scalar_tensor", "as_tensor") and isinstance(args[0], _NUMBERS):
            return self.apply("to", (args[0], named.get("dtype")), {})
        operands = [*args, *named.values()]
        plain = name[2:-2] if name.startswith("__") else name
        if plain[0] == "r" and plain[1:] in (*_OPERATORS, "div"):
            plain, operands = plain[1:], [operands[1], operands[0]]
        ranks = [x.dim() for x in operands if isinstance(x, torch.Tensor)]
        is_method = name not in ("__int__", "__float__", "__bool__")
        if _has_stand_in(operands) or (
            ranks and max(ranks) == 0 and is_method and plain in TRANSLATIONS
        ):
            return self.apply(plain, operands[: len(args)], named)
        if name not in _METADATA:
            self.computed_with_tensors = True
        return function(*args, **named)


class _Interception(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.trace.intercept(func, args, kwargs or {})


def trace(function: Callable[..., Any], role: str, device: Any) -> Trace:
    """`role` is "score" or "mask"."""
    found = Trace(role, device)
    positions = [Value(found, name, "i32", True) for name in ("b", "h", "query", "key")]
    arguments = [Value(found, "score", "f32"), *positions] if role == "score" else positions
    with _Interception(found):
        result = found.value(function(*arguments))
    if role == "mask" and result.kind != "bool":
        raise ArgumentError(f"mask_mod must return a bool, not {result.dtype}")
    found.lines.append(f"    return {found.text(result, 'bool' if role == 'mask' else 'f32')};\n")
    return found
