"""The functions of flash-attention 2, with its arguments. docs/python.md lists the differences."""

import operator
from collections.abc import Sequence
from typing import Any

from tilec import _backend
from tilec._cache import Cache
from tilec._errors import ArgumentError, UnsupportedError
from tilec._passes import Features
from tilec._tensors import Tensor, empty, expect_axes, expect_type, library_of, positions, zeros

_BATCHED = ("batch", "rows", "heads", "head size")
_END_TO_END = ("rows", "heads", "head size")


def _sides(window_size: Sequence[int]) -> Sequence[int]:
    """From any pair of whole numbers, such as a tensor. A symbolic int stays one."""
    try:
        left, right = window_size
        return [x if isinstance(x, int) else operator.index(x) for x in (left, right)]
    except (TypeError, ValueError) as cause:
        raise ArgumentError(
            f"'window_size' must be (left, right), two whole numbers, not {window_size!r}"
        ) from cause


def _unpack(name: str, packed: Any, parts: int, axes: tuple[str, ...]) -> Any:
    expect_axes(name, packed, *axes[:-2], parts, *axes[-2:])
    # The gradient of `unbind` is one copy, where that of indexing is a sum of padded ones.
    if hasattr(packed, "unbind"):
        return packed.unbind(-3)
    return [packed[..., part, :, :] for part in range(parts)]


def _dropout_signs(q: Any, k: Any, v: Any, features: Features) -> Any:
    """[batch, heads, queries, keys]: 1 where a probability was kept, and -1 where it was dropped."""
    if features.dropout_p == 0:
        return empty(q, (0,))
    kept = _backend.dropout_mask(q, k, v, features)
    if features.cu_seqlens_q is not None:
        rows = features.cu_seqlens_q[:-1, None] + positions(q, features.max_seqlen_q)
        kept = kept[:, rows.clip(max=q.shape[0] - 1)].swapaxes(0, 1)
    one = zeros(q, ()) + 1
    return library_of(q).where(kept, one, -one)


def _attend(q: Any, k: Any, v: Any, features: Features, return_attn_probs: bool) -> Any:
    o, lse = _backend.attention(q, k, v, features)
    return (o, lse, _dropout_signs(q, k, v, features)) if return_attn_probs else o


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention on [batch, rows, heads, head size]. `k` and `v` may have fewer heads than `q`.

    The causal mask and the window line up the last query with the last key. Returns the output;
    with `return_attn_probs`, also the log of each row's sum of exponentials, and dropout's signs.
    The backward pass is deterministic whether or not that is asked for.
    """
    expect_axes("q", q, *_BATCHED)
    expect_axes("v", v, *_BATCHED)
    left, right = _sides(window_size)
    features = Features(
        alibi_slopes=alibi_slopes,
        seed=_backend.new_seed(q, dropout_p),
        scale=softmax_scale,
        causal=causal,
        window_left=left,
        window_right=right,
        softcap=softcap,
        dropout_p=dropout_p,
    )
    return _attend(q, k, v, features, return_attn_probs)


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` on [batch, rows, 3, heads, head size]."""
    q, k, v = _unpack("qkv", qkv, 3, _BATCHED)
    return flash_attn_func(
        q,
        k,
        v,
        dropout_p,
        softmax_scale,
        causal,
        window_size,
        softcap,
        alibi_slopes,
        deterministic,
        return_attn_probs,
    )


def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` with keys and values as [batch, rows, 2, heads, head size]."""
    k, v = _unpack("kv", kv, 2, _BATCHED)
    return flash_attn_func(
        q,
        k,
        v,
        dropout_p,
        softmax_scale,
        causal,
        window_size,
        softcap,
        alibi_slopes,
        deterministic,
        return_attn_probs,
    )


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """`flash_attn_func` on sequences that lie end to end in [rows, heads, head size].

    The `cu_seqlens` are int32 offsets, one more than the sequences. With `block_table`, `k` and `v`
    are [pages, rows, heads, head size], and there is neither dropout nor a gradient.
    """
    expect_axes("q", q, *_END_TO_END)
    expect_axes("v", v, *(_END_TO_END if block_table is None else ("pages", *_END_TO_END)))
    expect_axes("cu_seqlens_q", cu_seqlens_q, "sequences + 1")
    expect_axes("cu_seqlens_k", cu_seqlens_k, "sequences + 1")
    left, right = _sides(window_size)
    features = Features(
        alibi_slopes=alibi_slopes,
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k if block_table is None else None,
        seed=_backend.new_seed(q, dropout_p),
        max_seqlen_q=int(max_seqlen_q),
        max_seqlen_k=int(max_seqlen_k) if block_table is None else 0,
        scale=softmax_scale,
        causal=causal,
        window_left=left,
        window_right=right,
        softcap=softcap,
        dropout_p=dropout_p,
    )
    if block_table is None:
        return _attend(q, k, v, features, return_attn_probs)
    if dropout_p != 0:
        raise UnsupportedError("'dropout_p' is not supported with 'block_table'")
    cache = Cache(cache_seqlens=cu_seqlens_k[1:] - cu_seqlens_k[:-1], block_table=block_table)
    o, lse = _backend.attend_to_cache(q, k, v, cache, features)
    return (o, lse, empty(q, (0,))) if return_attn_probs else o


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` on [rows, 3, heads, head size]."""
    q, k, v = _unpack("qkv", qkv, 3, _END_TO_END)
    return flash_attn_varlen_func(
        q,
        k,
        v,
        cu_seqlens,
        cu_seqlens,
        max_seqlen,
        max_seqlen,
        dropout_p,
        softmax_scale,
        causal,
        window_size,
        softcap,
        alibi_slopes,
        deterministic,
        return_attn_probs,
    )


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` with keys and values as [rows, 2, heads, head size]."""
    k, v = _unpack("kv", kv, 2, _END_TO_END)
    return flash_attn_varlen_func(
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        max_seqlen_q,
        max_seqlen_k,
        dropout_p,
        softmax_scale,
        causal,
        window_size,
        softcap,
        alibi_slopes,
        deterministic,
        return_attn_probs,
    )


def _check_cache(q: Any, k_cache: Any, v_cache: Any, cache: Cache) -> None:
    expect_axes("q", q, *_BATCHED)
    expect_axes("k_cache", k_cache, *_BATCHED)
    expect_axes("v_cache", v_cache, *_BATCHED)
    if (cache.new_k is None) != (cache.new_v is None):
        raise ArgumentError("'k' and 'v' go together")
    if (cache.rotary_cos is None) != (cache.rotary_sin is None):
        raise ArgumentError("'rotary_cos' and 'rotary_sin' go together")
    for name, numbers in (
        ("cache_batch_idx", cache.cache_batch_idx),
        ("cache_leftpad", cache.cache_leftpad),
    ):
        if numbers is None:
            continue
        if cache.block_table is not None:
            raise UnsupportedError(f"'{name}' is not supported with 'block_table'")
        expect_axes(name, numbers, q.shape[0])
        expect_type(name, numbers, "i32")
    if hasattr(cache.cache_seqlens, "__dlpack__"):
        expect_type("cache_seqlens", cache.cache_seqlens, "i32")
    if cache.new_k is not None:
        expect_axes("k", cache.new_k, q.shape[0], "rows", *k_cache.shape[2:])
    if cache.rotary_cos is not None:
        if cache.new_k is None:
            raise ArgumentError("'rotary_cos' needs new keys and values, 'k' and 'v'")
        expect_axes("rotary_cos", cache.rotary_cos, "positions", "pairs")
        if cache.rotary_cos.shape[0] < _capacity(k_cache, cache):
            raise ArgumentError(
                f"'rotary_cos' has {cache.rotary_cos.shape[0]} positions, but a sequence's cache "
                f"can hold {_capacity(k_cache, cache)}"
            )


def _capacity(k_cache: Any, cache: Cache) -> int:
    return int(k_cache.shape[1] * (1 if cache.block_table is None else cache.block_table.shape[-1]))


def _same_length(q: Any, k_cache: Any, cache: Cache) -> Any:
    if isinstance(cache.cache_seqlens, (list, tuple, float)):
        raise ArgumentError(
            f"'cache_seqlens' must be an int or a tensor, not {cache.cache_seqlens}"
        )
    added = 0 if cache.new_k is None else cache.new_k.shape[1]
    if not 0 <= cache.cache_seqlens <= _capacity(k_cache, cache) - added:
        raise ArgumentError(
            f"'cache_seqlens' is {cache.cache_seqlens} and there are {added} new keys, but a "
            f"sequence's cache can hold {_capacity(k_cache, cache)}"
        )
    return zeros(q, q.shape[:1], "i32") + cache.cache_seqlens


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Attention over the first `cache_seqlens` rows of a cache, with no gradient.

    `k` and `v` are first written into the cache behind those rows, and attended to as well. With
    the rotary tables, `q` and `k` are rotated to their positions before that.
    """
    cache = Cache(
        k,
        v,
        rotary_cos,
        rotary_sin,
        cache_seqlens,
        cache_batch_idx,
        cache_leftpad,
        block_table,
        rotary_interleaved,
        num_splits,
    )
    _check_cache(q, k_cache, v_cache, cache)
    if alibi_slopes is not None:
        expect_type("alibi_slopes", alibi_slopes, "f32")
    if cache_seqlens is not None and not hasattr(cache_seqlens, "__dlpack__"):
        # Older versions of torch.compile cannot follow `_replace`.
        cache = Cache(*cache[:4], _same_length(q, k_cache, cache), *cache[5:])
    left, right = _sides(window_size)
    features = Features(
        alibi_slopes=alibi_slopes,
        scale=softmax_scale,
        causal=causal,
        window_left=left,
        window_right=right,
        softcap=softcap,
    )
    o, lse = _backend.attend_to_cache(q, k_cache, v_cache, cache, features)
    return (o, lse) if return_softmax_lse else o
