"""tilec::gated_delta_rule."""

from typing import Any

import torch

from tilec._operators.base import define, library_kernel, new_f32, no_gradient
from tilec._operators.shards import Axes, leading

_CHUNK, _FACTORS = 64, 4  # C and FACTORS of the kernels
_MOST_STEPS = 8  # more tokens go in chunks


def _new_results(q: Any, k: Any, v: Any, *rest: Any) -> tuple[Any, Any]:
    *batch, _, heads, size = v.shape
    return v.new_empty(v.shape), new_f32(v, *batch, heads, q.shape[-1], size)


def _run(q: Any, k: Any, v: Any, g: Any, beta: Any, *rest: Any) -> tuple[Any, Any]:
    initial_state, scale, normalise = rest
    o, state = results = _new_results(q, k, v)
    if initial_state is None:
        state.zero_()
    else:
        state.copy_(initial_state)
    axes, batch = q.dim() - 3, q.shape[:-3].numel()
    q, k, v, g, beta, o, state = (
        x.reshape(batch, *x.shape[axes:]) for x in (q, k, v, g.float(), beta, o, state)
    )
    _, tokens, heads = g.shape
    if tokens <= _MOST_STEPS or q.dtype == torch.float32:
        step = library_kernel("delta_rule/step", NORMALISE=normalise)
        step(q, k, v, g, beta, scale, state=state, o=o)
        return results
    solver, scores = (q.new_empty((batch, heads, tokens, _CHUNK)) for _ in range(2))
    between = (solver, scores, new_f32(q, batch, heads, _FACTORS, tokens))
    library_kernel("delta_rule/prepare", NORMALISE=normalise)(q, k, g, beta, scale, *between)
    library_kernel("delta_rule/scan", INITIAL=True)(q, k, v, *between, state=state, o=o)
    return results


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.shapes = [getattr(x, "shape", None) for x in inputs]


def _gradients(ctx: Any, do: Any, dstate: Any) -> tuple[Any, ...]:
    why = "gated_delta_rule has no gradient: detach its inputs, or use torch.no_grad()"
    pairs = zip(ctx.shapes, ctx.needs_input_grad, strict=True)
    return tuple(no_gradient(do, shape, why) if needed else None for shape, needed in pairs)


def _axes(q: Any, *rest: Any) -> Axes:
    batch = leading(q.dim() - 3)
    vectors, scalars, state = batch + ".h.", batch + ".h", batch + "h.."
    return Axes((vectors, vectors, vectors, scalars, scalars, state), (vectors, state), batch + "h")


gated_delta_rule = define(
    "gated_delta_rule",
    "(Tensor q, Tensor k, Tensor v, Tensor g, Tensor beta, Tensor? initial_state, float scale, "
    "bool use_qk_l2norm_in_kernel) -> (Tensor, Tensor)",
    _run,
    _new_results,
    save=_save,
    gradients=_gradients,
    axes=_axes,
)
