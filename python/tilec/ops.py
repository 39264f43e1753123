"""Importing this registers the operators in `torch.ops.tilec`. It needs PyTorch 2.5 or later."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilec import _cache, _passes
from tilec._cache import Cache
from tilec._errors import UnsupportedError
from tilec._operators import delta_rule, flex, kernel, linear, losses, norms, shards  # noqa: F401
from tilec._operators.base import (
    along_rows,
    is_plain,
    needs_gradient,
    new_operator,
    refuse_learned_scalar,
    refuse_tangents,
)
from tilec._passes import Features

# The fields of Features and of Cache, in order. New ones go at the end of an operator.
_FEATURES = (
    "Tensor? bias=None, Tensor? sinks=None, Tensor? mask=None, Tensor? alibi_slopes=None, "
    "Tensor? cu_seqlens_q=None, Tensor? cu_seqlens_k=None, Tensor? seed=None, "
    "SymInt max_seqlen_q=0, SymInt max_seqlen_k=0, float? scale=None, bool causal=False, "
    "bool top_left=False, SymInt window_left=-1, SymInt window_right=-1, float softcap=0.0, "
    "float dropout_p=0.0, int layout=0"
)
_CACHE = (
    "Tensor? new_k=None, Tensor? new_v=None, Tensor? rotary_cos=None, Tensor? rotary_sin=None, "
    "Tensor? cache_seqlens=None, Tensor? cache_batch_idx=None, Tensor? cache_leftpad=None, "
    "Tensor? block_table=None, bool rotary_interleaved=True, int num_splits=0"
)
_QKV = "Tensor q, Tensor k, Tensor v"
_CACHE_COUNT = len(Cache._fields)
_FEATURE_COUNT = len(Features._fields)
_FEATURE_TENSORS = Features._fields.index("max_seqlen_q")
_CACHE_TENSORS = Cache._fields.index("rotary_interleaved")
_MOST_RANKS = 1 << 20

Pair = tuple[torch.Tensor, torch.Tensor]


# ---- Forward


def _run_attention(q: Any, k: Any, v: Any, *rest: Any) -> Pair:
    return _passes.attention(q, k, v, Features(*rest))


def _fake_attention(q: Any, k: Any, v: Any, *rest: Any) -> Pair:
    return _passes.new_results(q, v, Features(*rest))


attention = new_operator(
    "attention",
    f"({_QKV}, {_FEATURES}) -> (Tensor, Tensor)",
    _run_attention,
    _fake_attention,
)

dropout_mask = new_operator(
    "dropout_mask",
    f"({_QKV}, {_FEATURES}) -> Tensor",
    lambda q, k, v, *features: _passes.dropout_mask(q, k, v, Features(*features)),
    lambda q, k, v, *features: _passes.new_dropout_mask(q, k, Features(*features)),
)

# ---- Backward


def _present(gradients: Sequence[Any]) -> list[torch.Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def _run_backward(
    dout: Any, o: Any, lse: Any, atomic: bool, with_dbias: bool, q: Any, k: Any, v: Any, *rest: Any
) -> list[torch.Tensor]:
    dout = along_rows(dout)
    features = Features(*rest[:_FEATURE_COUNT])
    dlse = rest[_FEATURE_COUNT] if len(rest) > _FEATURE_COUNT else None
    return _present(_passes.backward(dout, dlse, o, lse, q, k, v, features, atomic, with_dbias))


def _fake_backward(
    dout: Any, o: Any, lse: Any, atomic: bool, with_dbias: bool, q: Any, k: Any, v: Any, *rest: Any
) -> list[torch.Tensor]:
    return _present(_passes.new_gradients(q, k, v, Features(*rest[:_FEATURE_COUNT]), with_dbias))


attention_backward = new_operator(
    "attention_backward",
    f"(Tensor dout, Tensor o, Tensor lse, bool atomic, bool with_dbias, {_QKV}, {_FEATURES}, "
    "Tensor? dlse=None) -> Tensor[]",
    _run_backward,
    _fake_backward,
)


def _save(ctx: Any, inputs: Sequence[Any], output: Pair) -> None:
    tensors = 3 + _FEATURE_TENSORS
    ctx.save_for_backward(*output, *inputs[:tensors])
    ctx.scalars = inputs[tensors:]
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, dout: Any, dlse: Any) -> tuple[Any, ...]:
    o, lse, q, k, v, *tensors = ctx.saved_tensors
    features = Features(*tensors, *ctx.scalars)
    wanted = Features(*ctx.needs_input_grad[3 : 3 + _FEATURE_TENSORS])
    if wanted.alibi_slopes:
        raise UnsupportedError("'alibi_slopes' has no gradient: detach it")
    if dout is None and dlse is None:
        return (None,) * len(ctx.needs_input_grad)
    dout = torch.zeros_like(o) if dout is None else dout
    # Two passes give the same bits every time, and measure no slower than one with atomics.
    inputs = (dout, o, lse, False, bool(wanted.bias), q, k, v, *features, dlse)
    direct = is_plain(dout, dlse, o, lse, q, k, v, *tensors) and not torch.is_grad_enabled()
    dq, dk, dv, *others = (_run_backward if direct else attention_backward)(*inputs)
    dbias = (
        others[0].sum_to_size(features.bias.shape).to(features.bias.dtype) if wanted.bias else None
    )
    gradients = (dq, dk, dv, dbias, others[-1] if wanted.sinks else None)
    return (gradients + (None,) * len(ctx.needs_input_grad))[: len(ctx.needs_input_grad)]


torch.library.register_autograd("tilec::attention", _gradients, setup_context=_save)

# ---- Decoding


def _cache_and_features(rest: Sequence[Any]) -> tuple[Cache, Features]:
    return Cache(*rest[:_CACHE_COUNT]), Features(*rest[_CACHE_COUNT:])


def _run_append_and_decode(q: Any, k: Any, v: Any, *rest: Any) -> Pair:
    return _cache.attend(q, k, v, *_cache_and_features(rest))


def _run_decode(q: Any, k: Any, v: Any, *rest: Any) -> Pair:
    if rest and rest[0] is not None:
        raise UnsupportedError("tilec::decode leaves the cache alone: use tilec::append_and_decode")
    return _run_append_and_decode(q, k, v, *rest)


def _fake_decode(q: Any, k: Any, v: Any, *rest: Any) -> Pair:
    return _passes.new_results(q, v, _cache_and_features(rest)[1])


decode = new_operator(
    "decode", f"({_QKV}, {_CACHE}, {_FEATURES}) -> (Tensor, Tensor)", _run_decode, _fake_decode
)

append_and_decode = new_operator(
    "append_and_decode",
    f"(Tensor q, Tensor(a!) k, Tensor(b!) v, {_CACHE}, {_FEATURES}) -> (Tensor, Tensor)",
    _run_append_and_decode,
    _fake_decode,
    mutates=("k", "v"),
)

# ---- Calls from the package's functions


class _Attention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Pair:
        output = _run_attention(*inputs)
        _save(ctx, inputs, output)
        return output

    backward = staticmethod(_gradients)


def _refuse_learned_scalars(features: Features) -> None:
    for name in ("scale", "softcap", "dropout_p"):
        refuse_learned_scalar(name, getattr(features, name))


def _axes(features: Features, lse: bool = True) -> shards.Axes:
    """For q, k, v and the features. Sequences that lie end to end are not divided."""
    rows = "bh.." if features.layout == _passes.BHND else "b.h."
    inputs = (rows, rows, rows, "bh..", "h", "bh..", "bh")
    divisible = "bh" if features.cu_seqlens_q is None else "h"
    return shards.Axes(inputs, (rows, "bh.") if lse else ("bh..",), divisible)


def _on_shards(call: Callable[..., Any], axes: shards.Axes, *inputs: Any) -> Any:
    def call_on_part(part: dict[str, int], q: Any, k: Any, v: Any, *rest: Any) -> Any:
        features = Features(*rest)
        if features.seed is not None:  # each part draws a mask of its own
            offset = part.get("b", 0) * _MOST_RANKS + part["h"]
            features = features._replace(seed=features.seed + offset)
        return call(q, k, v, features)

    return shards.on_shards(call_on_part, inputs, axes, with_part=True)


def _decode_on_shards(q: Any, k: Any, v: Any, cache: Cache, features: Features) -> Any:
    (rows, _, _, *of_features), outputs, divisible, _ = _axes(features)
    pooled = cache.block_table is not None or cache.cache_batch_idx is not None
    of_cache = (rows, rows, "", "", "b", "b", "b", "b.", "", "")
    axes = shards.Axes(
        (rows, rows, rows, *of_cache, *of_features),
        outputs,
        "h" if pooled else divisible,
        () if cache.new_k is None else (1, 2),
    )
    return shards.on_shards(
        lambda q, k, v, *rest: call_decode(q, k, v, *_cache_and_features(rest)),
        (q, k, v, *cache, *features),
        axes,
    )


def call_attention(q: Any, k: Any, v: Any, features: Features) -> Pair:
    _refuse_learned_scalars(features)
    tensors = (q, k, v, *features[:_FEATURE_TENSORS])
    refuse_tangents("attention", *tensors)
    output: Pair
    if not is_plain(*tensors):
        if shards.any_distributed(tensors):
            output = _on_shards(call_attention, _axes(features), q, k, v, *features)
        else:
            output = attention(q, k, v, *features)
    elif needs_gradient(*tensors):
        output = _Attention.apply(q, k, v, *features)
    else:
        output = _passes.attention(q, k, v, features)
    return output


def call_dropout_mask(q: Any, k: Any, v: Any, features: Features) -> Any:
    if shards.any_distributed((q, k, v)):
        return _on_shards(call_dropout_mask, _axes(features, lse=False), q, k, v, *features)
    with torch.no_grad():
        return dropout_mask(q, k, v, *features)


def call_decode(q: Any, k: Any, v: Any, cache: Cache, features: Features) -> Pair:
    _refuse_learned_scalars(features)
    tensors = (q, k, v, *cache[:_CACHE_TENSORS], *features[:_FEATURE_TENSORS])
    refuse_tangents("attention", *tensors)
    output: Pair
    if is_plain(*tensors) and not needs_gradient(*tensors):
        output = _cache.attend(q, k, v, cache, features)
        if cache.new_k is not None:
            torch.autograd.graph.increment_version((k, v))
    elif shards.any_distributed(tensors):
        output = _decode_on_shards(q, k, v, cache, features)
    else:
        output = (decode if cache.new_k is None else append_and_decode)(q, k, v, *cache, *features)
    return output


def new_seed(q: Any) -> torch.Tensor:
    """From the generator of `q`'s device, which also moves on when a graph is replayed."""
    return torch.randint(2**62, (1,), device=q.device)
