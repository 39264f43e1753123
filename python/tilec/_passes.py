"""Attention's passes on the tensors of any library. tilec.ops makes PyTorch operators of them."""

import math
from typing import Any, NamedTuple

from tilec import _native
from tilec._tensors import empty, empty_like, full, workspace, zeros, zeros_like

BNHD, BHND = 0, 1  # tilec_fmha_layout
FORWARD, BACKWARD, DECODE = 1, 2, 3  # tilec_fmha_pass


class Features(NamedTuple):
    """The options of tilec_fmha_options that all passes share. Tensors come first."""

    bias: Any = None
    sinks: Any = None
    mask: Any = None
    alibi_slopes: Any = None
    cu_seqlens_q: Any = None
    cu_seqlens_k: Any = None
    seed: Any = None
    max_seqlen_q: int = 0
    max_seqlen_k: int = 0
    scale: float | None = None
    causal: bool = False
    top_left: bool = False
    window_left: int = -1
    window_right: int = -1
    softcap: float = 0.0
    dropout_p: float = 0.0
    layout: int = BNHD


_INPUTS = ("q", "k", "v", *Features._fields)
_FORWARD = (*_INPUTS, "o", "lse")
_DROPOUT_MASK = (*_FORWARD, "dropout_mask")
_DECODE = (*_FORWARD, "cache_seqlens", "block_table", "splits")
_BACKWARD = (*_FORWARD, "dout", "dlse", "atomic", "dq", "dk", "dv", "dbias", "dsinks")


def _rows_of_heads(q: Any, features: Features) -> tuple[int, ...]:
    """The shape of `lse`."""
    *batch, rows, heads, _ = q.shape
    return (*batch, rows, heads) if features.layout == BHND else (*batch, heads, rows)


def _scores_shape(q: Any, k: Any, features: Features) -> tuple[int, ...]:
    keys = features.max_seqlen_k or k.shape[-2 if features.layout == BHND else -3]
    return (*_rows_of_heads(q, features), keys)


def new_results(q: Any, v: Any, features: Features) -> tuple[Any, Any]:
    """`o`, laid out like `q` if it can be, and `lse`."""
    # The kernels leave alone the rows that no sequence covers, so they start as if they saw no key.
    covered, rows = features.cu_seqlens_q is None, _rows_of_heads(q, features)
    if q.dtype.itemsize > 1 and q.shape[-1] == v.shape[-1]:
        o = empty_like(q) if covered else zeros_like(q)
    else:
        element = "bf16" if q.dtype.itemsize == 1 else None
        o = (empty if covered else zeros)(q, (*q.shape[:-1], v.shape[-1]), element)
    return o, empty(q, rows, "f32") if covered else full(q, rows, -math.inf, "f32")


def attention(q: Any, k: Any, v: Any, features: Features) -> tuple[Any, Any]:
    results = new_results(q, v, features)
    _native.attention(FORWARD, _FORWARD, (q, k, v, *features, *results), workspace)
    return results


def new_dropout_mask(q: Any, k: Any, features: Features) -> Any:
    return zeros(q, _scores_shape(q, k, features), "bool")


def dropout_mask(q: Any, k: Any, v: Any, features: Features) -> Any:
    """True where `attention` keeps a probability."""
    mask = new_dropout_mask(q, k, features)
    values = (q, k, v, *features, *new_results(q, v, features), mask)
    _native.attention(FORWARD, _DROPOUT_MASK, values, workspace)
    return mask


def check_decode(
    q: Any, k: Any, v: Any, features: Features, lengths: Any, table: Any, splits: int
) -> None:
    """Refuses what `decode` would refuse."""
    _native.attention(
        DECODE, _DECODE, (q, k, v, *features, None, None, lengths, table, splits), None
    )


def decode(
    q: Any, k: Any, v: Any, features: Features, lengths: Any, table: Any, splits: int
) -> tuple[Any, Any]:
    results = new_results(q, v, features)
    values = (q, k, v, *features, *results, lengths, table, splits)
    _native.attention(DECODE, _DECODE, values, workspace)
    return results


def new_gradients(
    q: Any, k: Any, v: Any, features: Features, with_dbias: bool
) -> tuple[Any, Any, Any, Any, Any]:
    """Those of q, k, v, the bias with every axis in full, and the sinks; None if not wanted."""
    dbias = zeros(q, _scores_shape(q, k, features), "f32") if with_dbias else None
    dsinks = None if features.sinks is None else empty(q, features.sinks.shape, "f32")
    like = empty_like if features.cu_seqlens_q is None else zeros_like
    return like(q), like(k), like(v), dbias, dsinks


def backward(
    dout: Any,
    dlse: Any,
    o: Any,
    lse: Any,
    q: Any,
    k: Any,
    v: Any,
    features: Features,
    atomic: bool,
    with_dbias: bool,
) -> tuple[Any, Any, Any, Any, Any]:
    gradients = new_gradients(q, k, v, features, with_dbias)
    values = (q, k, v, *features, o, lse, dout, dlse, atomic, *gradients)
    _native.attention(BACKWARD, _BACKWARD, values, workspace)
    return gradients
