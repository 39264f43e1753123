"""Rotary position embeddings, in PyTorch's operations."""

from typing import Any

import torch
from tilec import ArgumentError


def _pairs(x: Any, interleaved: bool) -> Any:
    return (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)


def _joined(first: Any, second: Any, interleaved: bool) -> Any:
    return torch.stack((first, second), -1 if interleaved else -2).flatten(-2)


def rotate_half(x: Any, interleaved: bool = False) -> Any:
    first, second = _pairs(x, interleaved)
    return _joined(-second, first, interleaved)


def apply_rotary_emb_torch(x: Any, cos: Any, sin: Any, interleaved: bool = False) -> Any:
    """`x` is [..., rows, heads, head size], and the tables are [..., rows, pairs]."""
    width = 2 * cos.shape[-1]
    if width > x.shape[-1]:
        raise ArgumentError(f"the tables rotate {width} columns, but a head has {x.shape[-1]}")
    (a, b), cos, sin = _pairs(x[..., :width], interleaved), cos.unsqueeze(-2), sin.unsqueeze(-2)
    return torch.cat(
        [_joined(a * cos - b * sin, a * sin + b * cos, interleaved), x[..., width:]], -1
    )


def _positions(x: Any, starts: Any, cu_seqlens: Any) -> Any:
    rows = torch.arange(x.shape[-3], device=x.device)
    if cu_seqlens is None:
        return rows + (starts[:, None] if torch.is_tensor(starts) else starts)
    sequence = torch.bucketize(rows, cu_seqlens[1:-1], right=True)
    return rows - cu_seqlens[sequence] + (starts[sequence] if torch.is_tensor(starts) else starts)


def apply_rotary_emb(
    x: Any,
    cos: Any,
    sin: Any,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: Any = 0,
    cu_seqlens: Any = None,
    max_seqlen: int | None = None,
) -> Any:
    """Rotates [batch, rows, heads, head size], which has no batch with `cu_seqlens`, in float32.

    A sequence starts at position `seqlen_offsets`: one int, or a tensor with one for each.
    """
    longest = x.shape[-3] if cu_seqlens is None else max_seqlen or 0
    needed = longest + (0 if torch.is_tensor(seqlen_offsets) else seqlen_offsets)
    if needed > cos.shape[0]:
        raise ArgumentError(f"the tables have {cos.shape[0]} positions, but {needed} are needed")
    positions = _positions(x, seqlen_offsets, cu_seqlens)
    # Offsets on a GPU cannot be checked without waiting. Rows past the tables stay as they are.
    known, rows = (positions < cos.shape[0])[..., None], positions.clamp(max=cos.shape[0] - 1)
    cos, sin = cos[rows].float().where(known, 1), sin[rows].float().where(known, 0)
    rotated = apply_rotary_emb_torch(x.float(), cos, sin, interleaved).to(x.dtype)
    return x.copy_(rotated) if inplace else rotated


apply_rotary_emb_func = apply_rotary_emb


def apply_rotary_emb_qkv_(
    qkv: Any,
    cos: Any,
    sin: Any,
    cos_k: Any = None,
    sin_k: Any = None,
    interleaved: bool = False,
    seqlen_offsets: Any = 0,
    num_heads_q: int | None = None,
) -> Any:
    """In place, on [batch, rows, 3, heads, head size], or with all heads on one axis."""
    if qkv.dim() == 5:
        queries, keys = qkv[:, :, 0], qkv[:, :, 1]
    elif num_heads_q is None:
        raise ArgumentError("'qkv' with all heads on one axis needs 'num_heads_q'")
    else:
        queries = qkv[:, :, :num_heads_q]
        keys = qkv[:, :, num_heads_q : (qkv.shape[2] + num_heads_q) // 2]
    tables_k = (cos if cos_k is None else cos_k, sin if sin_k is None else sin_k)
    apply_rotary_emb(queries, cos, sin, interleaved, True, seqlen_offsets)
    apply_rotary_emb(keys, *tables_k, interleaved, True, seqlen_offsets)
    return qkv


def apply_rotary_emb_kv_(
    kv: Any, cos: Any, sin: Any, interleaved: bool = False, seqlen_offsets: Any = 0
) -> Any:
    """In place, on the keys of [batch, rows, 2, heads, head size]."""
    apply_rotary_emb(kv[:, :, 0], cos, sin, interleaved, True, seqlen_offsets)
    return kv


class RotaryEmbedding(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Keeps the tables, and with `scale_base` applies XPos. Subclasses use its private names."""

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: float | None = None,
        device: Any = None,
    ) -> None:
        super().__init__()
        self.dim, self.base, self.interleaved = dim, float(base), interleaved
        self.scale_base = scale_base
        self.register_buffer("inv_freq", self._compute_inv_freq(device), persistent=False)
        decay = (self._even_columns(device) / dim + 0.4) / 1.4
        self.register_buffer("scale", None if scale_base is None else decay, persistent=False)
        self._seq_len_cached = 0
        self._cos_cached: Any = None
        self._sin_cached = self._cos_k_cached = self._sin_k_cached = self._cos_cached

    def _even_columns(self, device: Any) -> Any:
        return torch.arange(0, self.dim, 2, dtype=torch.float32, device=device)

    def _compute_inv_freq(self, device: Any = None) -> Any:
        return self.base ** (-self._even_columns(device) / self.dim)

    def _update_cos_sin_cache(self, seqlen: int, device: Any = None, dtype: Any = None) -> None:
        old = self._cos_cached
        fits = old is not None and (old.device, old.dtype) == (device, dtype)
        if fits and seqlen <= self._seq_len_cached and not (self.training and old.is_inference()):
            return
        self._seq_len_cached = seqlen
        # A model that was converted to 16 bits has rounded the buffer.
        exact = self.inv_freq.dtype == torch.float32
        positions = torch.arange(seqlen, dtype=torch.float32, device=device)[:, None]
        angles = positions * (self.inv_freq if exact else self._compute_inv_freq(device))
        tables, gain = (angles.cos(), angles.sin()), 1
        if self.scale_base is not None:
            gain = self.scale.to(positions) ** ((positions - seqlen // 2) / self.scale_base)
            self._cos_k_cached, self._sin_k_cached = ((x / gain).to(dtype) for x in tables)
        self._cos_cached, self._sin_cached = ((x * gain).to(dtype) for x in tables)

    def forward(
        self,
        qkv: Any,
        kv: Any = None,
        seqlen_offset: Any = 0,
        max_seqlen: int | None = None,
        num_heads_q: int | None = None,
    ) -> Any:
        """Rotates in place. With `kv`, `qkv` is the queries alone, and both are returned."""
        if max_seqlen is None and not torch.is_tensor(seqlen_offset):
            max_seqlen = qkv.shape[1] + seqlen_offset
        if max_seqlen is not None:
            self._update_cos_sin_cache(max_seqlen, qkv.device, qkv.dtype)
        if self._cos_cached is None:
            raise ArgumentError("offsets in a tensor need 'max_seqlen' in the first call")
        cos, sin, interleaved = self._cos_cached, self._sin_cached, self.interleaved
        scaled = self.scale_base is not None
        cos_k, sin_k = (self._cos_k_cached, self._sin_k_cached) if scaled else (cos, sin)
        if kv is None:
            return apply_rotary_emb_qkv_(
                qkv, cos, sin, cos_k, sin_k, interleaved, seqlen_offset, num_heads_q
            )
        q = apply_rotary_emb(qkv, cos, sin, interleaved, True, seqlen_offset)
        return q, apply_rotary_emb_kv_(kv, cos_k, sin_k, interleaved, seqlen_offset)
