"""PyTorch's operations in the tile language, by name. Each takes the trace, then its arguments."""

import math
from collections.abc import Callable
from typing import Any

import torch

Translation = Callable[..., Any]

_KINDS = ("bool", "i32", "i64", "f32")  # each is promoted to those after it
_NARROW = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int16: "i16",
}
_MOST_FACTORS = 8  # a small whole power is a product, which is exact and takes a negative base


def kind_of(dtype: Any) -> str:
    if dtype.is_floating_point:
        return "f32"
    return "bool" if dtype == torch.bool else "i64" if dtype.itemsize > 4 else "i32"


def _promoted(trace: Any, operands: Any, least: str = "i32") -> tuple[str, list[str]]:
    values = [trace.value(x) for x in operands]
    kind = _KINDS[max([_KINDS.index(least)] + [_KINDS.index(x.kind) for x in values])]
    return kind, [trace.text(x, kind) for x in values]


def _formula(form: str, least: str = "i32", of_bools: str = "", count: int = 2) -> Translation:
    """`of_bools` is the form for operands that are all bools, where that gives a bool."""

    def translate(trace: Any, *operands: Any) -> Any:
        if len(operands) != count:
            raise TypeError(f"expected {count} operands")
        kind, texts = _promoted(trace, operands, "bool" if of_bools else least)
        return trace.let(kind, (of_bools if kind == "bool" else form).format(*texts))

    return translate


def _real(form: str) -> Translation:
    return _formula(form, "f32", count=1)


def _of_integers(name: str, form: str, of_bools: str = "", count: int = 2) -> Translation:
    formula = _formula(form, of_bools=of_bools, count=count)

    def translate(trace: Any, *operands: Any) -> Any:
        result = formula(trace, *operands)
        if result.kind == "f32":
            raise trace.refusal(f"'{name}' on floats")
        return result

    return translate


def _comparison(symbol: str) -> Translation:
    def translate(trace: Any, input: Any, other: Any) -> Any:
        _, (a, b) = _promoted(trace, (input, other))
        return trace.let("bool", f"{a} {symbol} {b}")

    return translate


def _logical(form: str) -> Translation:
    return lambda trace, *operands: trace.let(
        "bool", form.format(*[trace.text(x, "bool") for x in operands])
    )


def _rounding(form: str) -> Translation:
    def translate(trace: Any, input: Any) -> Any:
        x = trace.value(input)
        return trace.let("f32", form.format(x.text)) if x.kind == "f32" else x

    return translate


def _where(trace: Any, condition: Any, input: Any, other: Any) -> Any:
    kind, (a, b) = _promoted(trace, (input, other), "bool")
    return trace.let(kind, f"where({trace.text(condition, 'bool')}, {a}, {b})")


def _clamp(trace: Any, input: Any, min: Any = None, max: Any = None) -> Any:
    x = trace.value(input)
    x = x if min is None else trace.apply("maximum", (min, x), {})
    return x if max is None else trace.apply("minimum", (max, x), {})


def _divide(trace: Any, input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        input = trace.apply("sub", (input, trace.apply("fmod", (input, other), {})), {})
    return trace.apply("truediv" if rounding_mode is None else "floordiv", (input, other), {})


def _power(trace: Any, input: Any, exponent: Any) -> Any:
    x = trace.value(input)
    if isinstance(exponent, int) and 1 <= exponent <= _MOST_FACTORS:
        kind, (text,) = _promoted(trace, (x,))
        return trace.let(kind, " * ".join([text] * exponent))
    kind, (a, b) = _promoted(trace, (x, exponent))
    power = f"pow(f32({a}), f32({b}))"
    return trace.let(kind, power if kind == "f32" else f"{kind}(round({power}))")


def _converted(trace: Any, input: Any, dtype: Any) -> Any:
    x = trace.value(input)
    if dtype is None:
        return x
    kind = kind_of(dtype)
    text = trace.text(x, kind)
    return trace.let(kind, f"{kind}({_NARROW[dtype]}({text}))" if dtype in _NARROW else text)


def _to(trace: Any, input: Any, *targets: Any, dtype: Any = None, device: Any = None) -> Any:
    for target in targets:
        dtype = target if isinstance(target, torch.dtype) else getattr(target, "dtype", dtype)
    return _converted(trace, input, dtype)


def _conversion(dtype: Any) -> Translation:
    return lambda trace, input: _converted(trace, input, dtype)


def _full_like(
    trace: Any, like: Any, fill_value: Any, dtype: Any = None, device: Any = None
) -> Any:
    return _converted(trace, fill_value, like.dtype if dtype is None else dtype)


def _new_full(trace: Any, like: Any, size: Any, fill_value: Any, **options: Any) -> Any:
    if len(size) != 0:
        raise trace.refusal("a new tensor that has axes")
    return _full_like(trace, like, fill_value, **options)


def _filled(value: int) -> tuple[Translation, Translation]:
    return (
        lambda trace, like, **options: _full_like(trace, like, value, **options),
        lambda trace, like, size, **options: _new_full(trace, like, size, value, **options),
    )


_ZEROS, _ONES = _filled(0), _filled(1)
_SAME_IN_BOTH = "exp exp2 expm1 log log2 log1p sqrt rsqrt sigmoid tanh erf sin cos"

_BY_NAMES: dict[str, Translation] = {
    "add": _formula("{0} + {1}", of_bools="{0} || {1}"),
    "sub subtract": _formula("{0} - {1}"),
    "mul multiply": _formula("{0} * {1}", of_bools="{0} && {1}"),
    "truediv true_divide": _formula("{0} / {1}", "f32"),
    "div divide": _divide,
    "floordiv floor_divide": _of_integers("//", "{0} / {1}"),
    "mod remainder": _of_integers("%", "{0} % {1}"),
    "fmod": _of_integers("fmod", "where({0} < 0, -(-{0} % abs({1})), {0} % abs({1}))"),
    "pow": _power,
    "square": _formula("{0} * {0}", count=1),
    "neg negative": _formula("-{0}", count=1),
    "abs absolute": _formula("abs({0})", count=1),
    "sign": _formula("{0}.type(i32({0} > 0) - i32({0} < 0))", count=1),
    "maximum max": _formula("max({0}, {1})", of_bools="{0} || {1}"),
    "minimum min": _formula("min({0}, {1})", of_bools="{0} && {1}"),
    "clamp clip clamp_min": _clamp,
    "clamp_max": lambda trace, input, max: _clamp(trace, input, max=max),
    "and bitwise_and": _of_integers("&", "{0} & {1}", "{0} && {1}"),
    "or bitwise_or": _of_integers("|", "{0} | {1}", "{0} || {1}"),
    "xor bitwise_xor": _of_integers("^", "{0} ^ {1}", "{0} != {1}"),
    "invert bitwise_not": _of_integers("~", "-1 - {0}", "!{0}", count=1),
    "lshift bitwise_left_shift": _of_integers("<<", "{0} << {1}"),
    "rshift bitwise_right_shift": _of_integers(">>", "{0} >> {1}"),
    "logical_and": _logical("{0} && {1}"),
    "logical_or": _logical("{0} || {1}"),
    "logical_xor": _logical("{0} != {1}"),
    "logical_not": _logical("!{0}"),
    "lt less": _comparison("<"),
    "le less_equal": _comparison("<="),
    "gt greater": _comparison(">"),
    "ge greater_equal": _comparison(">="),
    "eq": _comparison("=="),
    "ne not_equal": _comparison("!="),
    "where": _where,
    "masked_fill": lambda trace, input, mask, value: _where(trace, mask, value, input),
    **{name: _real(name + "({0})") for name in _SAME_IN_BOTH.split()},
    "log10": _real("log2({0}) * " + repr(math.log10(2))),
    "reciprocal": _real("1.0 / {0}"),
    "relu": lambda trace, input, inplace=False: trace.apply("maximum", (input, 0), {}),
    "silu": lambda trace, input, inplace=False: _real("{0} * sigmoid({0})")(trace, input),
    "floor": _rounding("floor({0})"),
    "ceil": _rounding("ceil({0})"),
    "round": _rounding("round({0})"),
    "trunc": _rounding("where({0} < 0, ceil({0}), floor({0}))"),
    "pos positive clone contiguous": lambda trace, input: trace.value(input),
    "to type type_as": _to,
    "float double": _conversion(torch.float32),
    "half": _conversion(torch.float16),
    "bfloat16": _conversion(torch.bfloat16),
    "int": _conversion(torch.int32),
    "long": _conversion(torch.int64),
    "bool": _conversion(torch.bool),
    "full_like": _full_like,
    "zeros_like": _ZEROS[0],
    "ones_like": _ONES[0],
    "new_full": _new_full,
    "new_zeros": _ZEROS[1],
    "new_ones": _ONES[1],
}
TRANSLATIONS = {name: each for names, each in _BY_NAMES.items() for name in names.split()}
