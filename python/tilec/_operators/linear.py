"""tilec::linear, on tilec_gemm."""

from typing import Any

import torch

from tilec import _native
from tilec._operators.base import along_rows, define, no_gradient
from tilec._operators.shards import Axes, leading
from tilec._tensors import workspace
from tilec._weights import FORMATS, output_count

_OPTIONS = ("a", "b", "c", "bias", "scales", "zeros", "g_idx", "format", "group", "method")
_CHOOSE, _VECTOR = 0, 1  # tilec_gemm_method


def as_rows(x: Any) -> Any:
    return x.reshape(x.shape[:-1].numel(), x.shape[-1])


def multiply(a: Any, b: Any, c: Any) -> None:
    """c = a @ b.T"""
    _native.gemm(_OPTIONS[:3], (a, b, c), workspace)


def _new_result(x: Any, weight: Any, *rest: Any) -> Any:
    return x.new_empty((*x.shape[:-1], output_count(rest[4], weight)))


def _run(x: Any, weight: Any, *rest: Any) -> Any:
    *tensors, format, group = rest
    y = _new_result(x, weight, *rest)
    # Matrix instructions would round quantised weights to the input's type, and have no f32.
    method = _VECTOR if format != "DENSE" and x.dtype == torch.float32 else _CHOOSE
    values = (as_rows(x), weight, as_rows(y), *tensors, FORMATS.index(format), group, method)
    _native.gemm(_OPTIONS, values, workspace)
    return y


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    x, weight, _, scales, _, _, ctx.format, _ = inputs
    ctx.save_for_backward(x if weight.requires_grad else None, weight, scales)
    ctx.shape = x.shape


def _dense(x: Any, weight: Any) -> Any:
    return linear(x, weight, None, None, None, None, "DENSE", -1)


def _gradients(ctx: Any, dy: Any) -> tuple[Any, ...]:
    x, weight, scales = ctx.saved_tensors
    of_x, of_weight, of_bias, of_scales = ctx.needs_input_grad[:4]
    dy = along_rows(dy)
    dbias = as_rows(dy).sum(0) if of_bias else None
    if ctx.format == "DENSE":
        dx = _dense(dy, weight.T) if of_x else None
        dweight = _dense(as_rows(dy).T, as_rows(x).T) if of_weight else None
        return dx, dweight, dbias, None, None, None, None, None
    why = f"linear with {ctx.format} weights has a gradient only for 'bias', not for"
    dx = no_gradient(dy, ctx.shape, f"{why} 'input'") if of_x else None
    dweight = no_gradient(dy, weight, f"{why} 'weight'") if of_weight else None
    dscales = no_gradient(dy, scales, f"{why} its scales") if of_scales else None
    return dx, dweight, dbias, dscales, None, None, None, None


def _axes(x: Any, weight: Any, bias: Any, *rest: Any) -> Axes:
    rows = leading(x.dim() - 1)
    if rest[3] != "DENSE":
        return Axes((rows + "k", "", "", "", "", ""), (rows + "n",), rows)
    # Each partial sum would add the bias.
    return Axes((rows + "k", "nk", "n"), (rows + "n",), rows + ("nk" if bias is None else "n"))


linear = define(
    "linear",
    "(Tensor input, Tensor weight, Tensor? bias, Tensor? scales, Tensor? zeros, Tensor? g_idx, "
    "str format, int group_size) -> Tensor",
    _run,
    _new_result,
    save=_save,
    gradients=_gradients,
    axes=_axes,
)
