"""Runs a score or mask function on stand-ins, and writes down its body in the tile language.

torch.compile follows this code itself, so it keeps to plain Python. The stand-ins are tensors,
since it would settle some operators of other objects without calling them. They are on the meta
device, which gives away any result that was computed from one behind the trace's back.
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
_OPERATORS = "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
_TO_PYTHON = ("__int__", "__float__", "__index__", "__bool__", "item")


class Value:
    """A tensor with no axes. `kind` is the type in which it is computed."""

    def __init__(self, text: str, kind: str, is_position: bool = False) -> None:
        self.text, self.kind, self.is_position = text, kind, is_position
        self.dtype = _DTYPES[kind]


class Row:
    """A captured tensor of which only the first axes have been indexed."""

    def __init__(self, tensor: Any, indices: tuple[Any, ...]) -> None:
        self.tensor, self.indices, self.dtype = tensor, indices, tensor.dtype


def _is_traced(values: Sequence[Any]) -> bool:
    return any(
        isinstance(x, Value | Row) or (isinstance(x, tuple | list) and _is_traced(x))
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
        return Value(name, kind)

    def value(self, x: Any) -> Value:
        if isinstance(x, Value):
            return x
        if isinstance(x, bool):
            return Value("true" if x else "false", "bool")
        if isinstance(x, _NUMBERS):
            is_real = isinstance(x, float | torch.SymFloat)
            kind = "f32" if is_real else "i32" if -(2**31) <= x < 2**31 else "i64"
            text = kind + "({" + str(len(self.numbers)) + "})"
            self.numbers.append(x)
            self.number_kinds.append(kind)
            return Value(text, kind)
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
        if tensor.is_meta and self.device.type != "meta":
            raise self.refusal(
                "an attribute such as .data, a meta tensor, or Python's abs() under torch.compile",
                "methods, as in x.abs()",
            )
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
            return Row(tensor, indices)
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


class _Interception(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Sees each call of PyTorch's that the function makes."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self.stand_ins: list[tuple[Any, Value | Row]] = []

    def stand_in(self, meaning: Value | Row) -> Any:
        shape = meaning.tensor.shape[len(meaning.indices) :] if isinstance(meaning, Row) else ()
        tensor = torch.empty(shape, dtype=meaning.dtype, device="meta")
        self.stand_ins.append((tensor, meaning))
        return tensor

    def meaning(self, x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            for tensor, meaning in self.stand_ins[::-1]:
                if tensor is x:
                    return meaning
        if isinstance(x, torch.device) and x.type == "meta":  # as in t.to(score.device)
            return self.trace.device
        return tuple([self.meaning(each) for each in x]) if type(x) in (tuple, list) else x

    def _indexed(self, indexed: Any, index: Any) -> Any:
        """None if it is no concern of the trace's."""
        indices = index if isinstance(index, tuple) else (index,)
        if isinstance(indexed, Value):
            raise self.trace.refusal("an index of a value that has no axes")
        if isinstance(indexed, Row):
            return self.trace.look_up(indexed.tensor, (*indexed.indices, *indices))
        is_element = len(indices) == indexed.dim() and all(type(x) is int for x in indices)
        return self.trace.look_up(indexed, indices) if is_element or _is_traced(indices) else None

    def _translated(self, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        """Likewise."""
        trace, operands = self.trace, [*args, *named.values()]
        if name == "__getitem__":
            return self._indexed(*args)
        if name in ("tensor", "scalar_tensor", "as_tensor") and isinstance(args[0], _NUMBERS):
            return trace.apply("to", (args[0], named.get("dtype")), {})
        if name in _TO_PYTHON:
            if not _is_traced(operands):
                return None
            if name == "__bool__":
                raise trace.refusal("`if`, `and`, `or` or `not` on a tensor", "where, & and |")
            raise trace.refusal("a tensor as a Python number", "PyTorch's functions and tensors")
        plain = name[2:-2] if name.startswith("__") else name
        if plain[0] == "r" and plain[1:] in _OPERATORS:
            plain, args = plain[1:], args[::-1]
        ranks = [x.dim() for x in operands if isinstance(x, torch.Tensor)]
        if _is_traced(operands) or (ranks and max(ranks) == 0 and plain in TRANSLATIONS):
            return trace.apply(plain, args, named)
        return None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__
        if name in _METADATA:
            return func(*args, **(kwargs or {}))
        operands = [self.meaning(x) for x in args]
        named = {key: self.meaning(x) for key, x in (kwargs or {}).items()}
        in_place = _operation_in_place(name) if args and isinstance(operands[0], Value) else ""
        result = self._translated(in_place or name, operands, named)
        if in_place:
            self.stand_ins.append((args[0], self.trace.apply("to", (result, operands[0]), {})))
            return args[0]
        if result is not None:
            return self.stand_in(result)
        self.trace.computed_with_tensors = True
        given = [operands[i] if isinstance(x, torch.device) else x for i, x in enumerate(args)]
        return func(*given, **named)


def _operation_in_place(name: str) -> str:
    """Gives "add" for "add_" and "__iadd__"; "" if it changes no operand."""
    if name.startswith("__"):
        return name[3:-2] if name[2] == "i" and name[3:-2] in _OPERATORS else ""
    return name[:-1] if name.endswith("_") else ""


def trace(function: Callable[..., Any], role: str, device: Any) -> Trace:
    """`role` is "score" or "mask"."""
    found = Trace(role, device)
    interception = _Interception(found)
    positions = [Value(name, "i32", True) for name in ("b", "h", "query", "key")]
    arguments = [Value("score", "f32"), *positions] if role == "score" else positions
    stand_ins = [interception.stand_in(x) for x in arguments]
    with interception:
        returned = function(*stand_ins)
    result = found.value(interception.meaning(returned))
    if role == "mask" and result.kind != "bool":
        raise ArgumentError(f"mask_mod must return a bool, not {result.dtype}")
    found.lines.append(f"    return {found.text(result, 'bool' if role == 'mask' else 'f32')};\n")
    return found
