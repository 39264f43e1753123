"""tilec::row_norm, which is RMSNorm or LayerNorm, and tilec::group_norm."""

from typing import Any

import torch

from tilec._operators.base import along_rows, define, library_kernel, new_f32
from tilec._operators.shards import Axes, leading

_PARTS = 256  # about as many workgroups fill a chip
_LEAST_PIXELS = 256  # in a part of an image
_CHANNELS_IN_A_TILE = 64


def _or_filled(parameter: Any, value: float, x: Any, size: int) -> Any:
    return x.new_full((size,), value) if parameter is None else parameter.reshape(size)


def _summed(parts: Any, total: Any) -> None:
    library_kernel("layers/sum_parts")(parts.flatten(0, -2), total.view(-1))


def _wanted(ctx: Any, gradients: Any) -> tuple[Any, ...]:
    needed = ctx.needs_input_grad
    return tuple(gradients[i] if each else None for i, each in enumerate(needed))


# ---- Along the last axes


def _as_rows(x: Any, axes: int) -> Any:
    return x.reshape(x.shape[:-axes].numel(), x.shape[-axes:].numel())


def _new_row_result(x: Any, *rest: Any) -> Any:
    return x.new_empty(x.shape)


def _run_rows(x: Any, weight: Any, bias: Any, axes: int, eps: float, centred: bool) -> Any:
    y, rows = _new_row_result(x), _as_rows(x, axes)
    weight = _or_filled(weight, 1, x, rows.shape[1])
    if centred:
        norm = library_kernel("layers/layer_norm", BIAS=bias is not None)
        norm(rows, weight, None if bias is None else bias.flatten(), eps, _as_rows(y, axes))
    else:
        library_kernel("layers/rms_norm")(rows, weight, eps, _as_rows(y, axes))
    return y


def _new_row_gradients(dy: Any, x: Any, weight: Any, axes: int, *rest: Any) -> tuple[Any, ...]:
    with_bias = rest[2]
    shape = x.shape[-axes:]
    return x.new_empty(x.shape), x.new_empty(shape), x.new_empty(shape if with_bias else (0,))


def _run_rows_backward(dy: Any, x: Any, weight: Any, axes: int, *rest: Any) -> tuple[Any, ...]:
    eps, centred, with_bias = rest
    dx, dweight, dbias = gradients = _new_row_gradients(dy, x, weight, axes, *rest)
    rows = _as_rows(x, axes)
    count, width = rows.shape
    parts = [new_f32(x, max(1, min(count, _PARTS)), width) for _ in range(1 + with_bias)]
    backward = (
        library_kernel("layers/layer_norm_backward", BIAS=with_bias)
        if centred
        else library_kernel("layers/rms_norm_backward")
    )
    weight = _or_filled(weight, 1, x, width)
    backward(rows, weight, along_rows(_as_rows(dy, axes)), eps, _as_rows(dx, axes), *parts)
    for each, total in zip(parts, (dweight, dbias), strict=False):
        _summed(each, total)
    return gradients


row_norm_backward = define(
    "row_norm_backward",
    "(Tensor dy, Tensor input, Tensor? weight, int axes, float eps, bool centred, bool with_bias) "
    "-> (Tensor, Tensor, Tensor)",
    _run_rows_backward,
    _new_row_gradients,
)


def _save_rows(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.scalars = inputs[3:]


def _row_gradients(ctx: Any, dy: Any) -> tuple[Any, ...]:
    with_bias = bool(ctx.needs_input_grad[2])
    return _wanted(ctx, row_norm_backward(dy, *ctx.saved_tensors, *ctx.scalars, with_bias))


def _row_axes(x: Any, weight: Any, bias: Any, axes: int, *rest: Any) -> Axes:
    rows = leading(x.dim() - axes)
    return Axes((rows + "." * axes, "", ""), (rows + "." * axes,), rows)


row_norm = define(
    "row_norm",
    "(Tensor input, Tensor? weight, Tensor? bias, int axes, float eps, bool centred) -> Tensor",
    _run_rows,
    _new_row_result,
    save=_save_rows,
    gradients=_row_gradients,
    axes=_row_axes,
)

# ---- In groups of channels


def _has_channels_last(x: Any) -> bool:
    return x.dim() == 2 or (not x.is_contiguous() and x.movedim(1, -1).is_contiguous())


def _new_images(x: Any) -> Any:
    return torch.empty_like(x) if _has_channels_last(x) and x.dim() > 2 else x.new_empty(x.shape)


def _as_images(x: Any, channels_last: bool) -> Any:
    images = x.reshape(*x.shape[:2], x.shape[2:].numel())
    return images.transpose(1, 2) if channels_last else images


def _new_parts(x: Any) -> tuple[Any, Any]:
    batch, channels = x.shape[:2]
    workgroups = max(1, batch * channels // _CHANNELS_IN_A_TILE)
    parts = max(1, min(_PARTS // workgroups, x.shape[2:].numel() // _LEAST_PIXELS))
    return new_f32(x, batch, parts, channels), new_f32(x, batch, parts, channels)


def _new_group_results(x: Any, weight: Any, bias: Any, groups: int, eps: float) -> tuple[Any, ...]:
    return _new_images(x), new_f32(x, x.shape[0], groups), new_f32(x, x.shape[0], groups)


def _run_groups(x: Any, weight: Any, bias: Any, groups: int, eps: float) -> tuple[Any, ...]:
    y, mean, rstd = results = _new_group_results(x, weight, bias, groups, eps)
    last, parts = _has_channels_last(x), _new_parts(x)
    images = _as_images(x, last)
    weight, bias = _or_filled(weight, 1, x, x.shape[1]), _or_filled(bias, 0, x, x.shape[1])
    library_kernel("group_norm/moments", CHANNELS_LAST=last)(images, *parts)
    library_kernel("group_norm/statistics")(*parts, x.shape[2:].numel(), eps, mean, rstd)
    apply = library_kernel("group_norm/apply", CHANNELS_LAST=last)
    apply(images, mean, rstd, weight, bias, _as_images(y, last))
    return results


def _new_group_gradients(dy: Any, x: Any, *rest: Any) -> tuple[Any, ...]:
    return _new_images(x), x.new_empty(x.shape[1]), x.new_empty(x.shape[1])


def _run_groups_backward(dy: Any, x: Any, weight: Any, mean: Any, rstd: Any) -> tuple[Any, ...]:
    dx, dweight, dbias = gradients = _new_group_gradients(dy, x)
    last, parts = _has_channels_last(x), _new_parts(x)
    inputs = (_as_images(x, last), along_rows(_as_images(dy, last)), mean, rstd)
    weight = _or_filled(weight, 1, x, x.shape[1])
    of_groups = (weight, new_f32(x, *mean.shape), new_f32(x, *mean.shape))
    library_kernel("group_norm/backward_sums", CHANNELS_LAST=last)(*inputs, *parts)
    library_kernel("group_norm/backward_groups")(*parts, *of_groups)
    backward = library_kernel("group_norm/backward_dx", CHANNELS_LAST=last)
    backward(*inputs, *of_groups, _as_images(dx, last))
    _summed(parts[0], dweight)
    _summed(parts[1], dbias)
    return gradients


group_norm_backward = define(
    "group_norm_backward",
    "(Tensor dy, Tensor input, Tensor? weight, Tensor mean, Tensor rstd) "
    "-> (Tensor, Tensor, Tensor)",
    _run_groups_backward,
    _new_group_gradients,
)


def _save_groups(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2], *output[1:])
    ctx.mark_non_differentiable(*output[1:])


def _group_axes(x: Any, *rest: Any) -> Axes:
    images = "b" + "." * (x.dim() - 1)
    return Axes((images, "", ""), (images, "b.", "b."), "b")


group_norm = define(
    "group_norm",
    "(Tensor input, Tensor? weight, Tensor? bias, int num_groups, float eps) "
    "-> (Tensor, Tensor, Tensor)",
    _run_groups,
    _new_group_results,
    save=_save_groups,
    gradients=lambda ctx, dy, *_: _wanted(ctx, group_norm_backward(dy, *ctx.saved_tensors)),
    axes=_group_axes,
)
