"""tilec::cross_entropy and tilec::linear_cross_entropy. Both give each row's loss and its lse."""

from typing import Any

import torch

from tilec._operators.base import along_rows, define, library_kernel, new_f32
from tilec._operators.linear import as_rows, multiply
from tilec._operators.shards import Axes, leading

_TILE = 128  # the most rows, and the most classes, that a workgroup takes at once
_WORKGROUPS = 512  # enough to fill a chip
_SLICE_ELEMENTS = 1 << 25  # of the logits' gradient, which is held a slice at a time


def _new_losses(x: Any, *rest: Any) -> tuple[Any, Any]:
    return new_f32(x, *x.shape[:-1]), new_f32(x, *x.shape[:-1])


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(output[1], *inputs[:-1])
    ctx.mark_non_differentiable(output[1])
    ctx.ignore_index = inputs[-1]


def _flat(*tensors: Any) -> list[Any]:
    return [x.contiguous().view(-1) for x in tensors]


# ---- Of given logits


def _run(logits: Any, target: Any, ignore_index: int) -> tuple[Any, Any]:
    results = _new_losses(logits)
    forward = library_kernel("loss/cross_entropy")
    forward(along_rows(as_rows(logits)), *_flat(target), ignore_index, *_flat(*results))
    return results


def _run_backward(dloss: Any, lse: Any, logits: Any, target: Any, ignore_index: int) -> Any:
    dlogits, rows = logits.new_empty(logits.shape), along_rows(as_rows(logits))
    backward = library_kernel("loss/cross_entropy_backward")
    backward(rows, *_flat(target), ignore_index, *_flat(lse, dloss), as_rows(dlogits))
    return dlogits


cross_entropy_backward = define(
    "cross_entropy_backward",
    "(Tensor dloss, Tensor lse, Tensor input, Tensor target, int ignore_index) -> Tensor",
    _run_backward,
    lambda dloss, lse, logits, *_: logits.new_empty(logits.shape),
)


def _gradients(ctx: Any, dloss: Any, dlse: Any) -> tuple[Any, ...]:
    return cross_entropy_backward(dloss, *ctx.saved_tensors, ctx.ignore_index), None, None


def _axes(logits: Any, *rest: Any) -> Axes:
    rows = leading(logits.dim() - 1)
    return Axes((rows + ".", rows), (rows, rows), rows)


cross_entropy = define(
    "cross_entropy",
    "(Tensor input, Tensor target, int ignore_index) -> (Tensor, Tensor)",
    _run,
    _new_losses,
    save=_save,
    gradients=_gradients,
    axes=_axes,
)

# ---- Of the logits x @ w.T


def _run_linear(x: Any, w: Any, target: Any, ignore_index: int) -> tuple[Any, Any]:
    results, rows, (targets,) = _new_losses(x), as_rows(x), _flat(target)
    count, classes = rows.shape[0], w.shape[0]
    splits = max(1, min(_WORKGROUPS // (count // _TILE + 1), classes // _TILE))
    parts = new_f32(x, count, splits), new_f32(x, count, splits)
    library_kernel("loss/linear")(rows, w, targets, *parts)
    library_kernel("loss/linear_join")(*parts, targets, ignore_index, classes, *_flat(*results))
    return results


def _new_linear_gradients(dloss: Any, lse: Any, x: Any, w: Any, *rest: Any) -> tuple[Any, Any]:
    of_x, of_w = rest[2:]
    return x.new_empty(x.shape if of_x else (0,)), w.new_empty(w.shape if of_w else (0,))


def _run_linear_backward(dloss: Any, lse: Any, x: Any, w: Any, *rest: Any) -> tuple[Any, Any]:
    target, ignore_index, of_x, of_w = rest
    dx, dw = _new_linear_gradients(dloss, lse, x, w, *rest)
    rows, classes = as_rows(x), w.shape[0]
    inputs = (rows, w, *_flat(target), ignore_index, *_flat(lse, dloss))
    width = _TILE * max(1, min(_SLICE_ELEMENTS // max(len(rows), 1), classes + _TILE - 1) // _TILE)
    room, total = x.new_empty((len(rows), width)), torch.zeros_like(dx, dtype=torch.float32)
    for first in range(0, classes, width):
        dlogits, own = room[:, : classes - first], slice(first, first + width)
        library_kernel("loss/linear_dlogits")(*inputs, first, dlogits)
        if of_x:
            library_kernel("loss/linear_dx")(dlogits, w[own], as_rows(total))
        if of_w:
            multiply(dlogits.T, rows.T, dw[own])
    return dx.copy_(total), dw


linear_cross_entropy_backward = define(
    "linear_cross_entropy_backward",
    "(Tensor dloss, Tensor lse, Tensor input, Tensor linear_weight, Tensor target, "
    "int ignore_index, bool of_input, bool of_weight) -> (Tensor, Tensor)",
    _run_linear_backward,
    _new_linear_gradients,
)


def _linear_gradients(ctx: Any, dloss: Any, dlse: Any) -> tuple[Any, ...]:
    of_x, of_w = ctx.needs_input_grad[:2]
    dx, dw = linear_cross_entropy_backward(dloss, *ctx.saved_tensors, ctx.ignore_index, of_x, of_w)
    return dx if of_x else None, dw if of_w else None, None, None


def _linear_axes(x: Any, *rest: Any) -> Axes:
    rows = leading(x.dim() - 1)
    return Axes((rows + ".", "", rows), (rows, rows), rows)


linear_cross_entropy = define(
    "linear_cross_entropy",
    "(Tensor input, Tensor linear_weight, Tensor target, int ignore_index) -> (Tensor, Tensor)",
    _run_linear,
    _new_losses,
    save=_save,
    gradients=_linear_gradients,
    axes=_linear_axes,
)
