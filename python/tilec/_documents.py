"""Documents that are packed into one row of a transformers batch, which must not see each other.

As in transformers' flash_attention_2, offsets mark them, or else positions that start again.
"""

from typing import Any

import torch


def may_read_values(tensor: Any) -> bool:
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or tensor.is_meta
        or (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
    )


def _might_restart(positions: Any, batch: int, queries: int) -> bool:
    if queries == 1 or getattr(positions, "shape", None) not in ((1, queries), (batch, queries)):
        return False
    return not may_read_values(positions) or bool((positions.diff() <= 0).any())


def _starts(positions: Any, real: Any) -> Any:
    """The tokens, after a row's first, that have its lowest position. Padding's do not count."""
    lowest = torch.where(real, positions, positions.max()).amin(-1, keepdim=True)
    return real & (positions == lowest) & (real.cumsum(-1) > 1)


def _numbers_by_offsets(offsets: Any, batch: int, rows: int) -> Any:
    tokens = torch.arange(batch * rows, device=offsets.device).view(batch, rows)
    return torch.bucketize(tokens, offsets[1:], right=True)


def _numbers_by_positions(positions: Any, visible: Any) -> tuple[Any, Any]:
    batch, queries, keys = visible.shape
    key = torch.arange(keys, dtype=torch.int32, device=visible.device)
    if queries == keys:
        own, real = key.expand(batch, -1), visible.diagonal(dim1=1, dim2=2)
    else:  # with a cache, a token's own key is the last that it sees, and no earlier one sees it
        own = torch.where(visible, key, -1).amax(-1)
        real = own > torch.nn.functional.pad(own.cummax(-1).values[:, :-1], (1, 0), value=-1)
    # A mask that already hides all that is before such a token is the caller's own design.
    starts = _starts(positions, real) & (visible & (key < own[..., None])).any(-1)
    own = own.clamp(min=0).long()
    of_keys = own.new_zeros(batch, keys).scatter_add(1, own, starts.long()).cumsum(-1)
    return of_keys.gather(1, own), of_keys


def offsets_from_starts(starts: Any) -> dict[str, Any]:
    """The features for documents that begin where [batch, rows] is true, as each row does."""
    offsets = torch.cat([starts.flatten(), starts[0, :1]]).nonzero()[:, 0].int()
    longest = int(offsets.diff().max())
    return {
        "cu_seqlens_q": offsets,
        "cu_seqlens_k": offsets,
        "max_seqlen_q": longest,
        "max_seqlen_k": longest,
    }


def offsets_of(q: Any, k: Any, keywords: dict[str, Any]) -> dict[str, Any] | None:
    """For a call with no mask: the features that keep its documents apart, if offsets can."""
    batch, _, queries, _ = q.shape
    offsets, positions = keywords.get("cu_seq_lens_q"), keywords.get("position_ids")
    if queries != k.shape[2]:
        return None
    if offsets is not None:
        of_keys = keywords.get("cu_seq_lens_k")
        return {
            "cu_seqlens_q": offsets.int(),
            "cu_seqlens_k": (offsets if of_keys is None else of_keys).int(),
            "max_seqlen_q": int(keywords.get("max_length_q") or 0),
            "max_seqlen_k": int(keywords.get("max_length_k") or 0),
        }
    if not (_might_restart(positions, batch, queries) and may_read_values(positions)):
        return None
    starts = _starts(positions, q.new_ones((batch, queries), dtype=torch.bool))
    starts[:, 0] = True
    return offsets_from_starts(starts)


def are_marked(real: Any, q: Any, keywords: dict[str, Any]) -> bool:
    """Whether the keywords divide a row. `real` is None, or false for the keys that are padding."""
    (batch, _, queries, _), positions = q.shape, keywords.get("position_ids")
    if keywords.get("cu_seq_lens_q") is not None:
        return True
    return _might_restart(positions, batch, queries) and (
        real is None or bool(_starts(positions, real[:, -queries:]).any())
    )


def separated(mask: Any, causal: bool, q: Any, k: Any, keywords: dict[str, Any]) -> Any:
    """`mask`, which may be None, with each query's other documents hidden."""
    (batch, _, queries, _), keys = q.shape, k.shape[2]
    offsets, positions = keywords.get("cu_seq_lens_q"), keywords.get("position_ids")
    if offsets is not None:
        of_keys = keywords.get("cu_seq_lens_k")
        of_queries = _numbers_by_offsets(offsets, batch, queries)
        of_keys = _numbers_by_offsets(offsets if of_keys is None else of_keys, batch, keys)
        if mask is not None:  # offsets that leave tokens out count a batch without its padding
            of_queries, of_keys = (
                x * (offsets[-1] == batch * queries) for x in (of_queries, of_keys)
            )
    elif _might_restart(positions, batch, queries):
        if mask is None:
            visible = q.new_ones((queries, keys), dtype=torch.bool)
            visible = visible.tril() if causal else visible
        else:
            visible = mask if mask.dtype == torch.bool else mask > torch.finfo(mask.dtype).min
        visible = visible[(None,) * (4 - visible.ndim)][:, 0].expand(batch, queries, keys)
        of_queries, of_keys = _numbers_by_positions(positions, visible)
    else:
        return mask
    together = of_queries[:, None, :, None] == of_keys[:, None, None, :]
    if mask is None:
        return together
    return mask & together if mask.dtype == torch.bool else mask.where(together, -torch.inf)
