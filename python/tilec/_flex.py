"""PyTorch's flex_attention."""

from collections.abc import Callable, Mapping
from typing import Any

from tilec._errors import ArgumentError, UnsupportedError
from tilec._sdpa import autocast
from tilec._tensors import Tensor, expect_axes, is_torch

_BLOCK_UNIT = 16
_ONE_BLOCK = 1 << 30  # the block size of PyTorch's mask that hides nothing


def _block_sizes(block_mask: Any, query: Any, key: Any) -> tuple[int, int]:
    """0 if it has no blocks."""
    if not hasattr(block_mask, "kv_indices"):
        raise ArgumentError(f"'block_mask' must be a BlockMask, not {type(block_mask)}")
    queries, keys = block_mask.BLOCK_SIZE
    if queries == keys == _ONE_BLOCK:
        return 0, 0
    if queries % _BLOCK_UNIT or keys % _BLOCK_UNIT:
        raise UnsupportedError(
            f"'block_mask' has a BLOCK_SIZE of {queries} by {keys}, not multiples of {_BLOCK_UNIT}"
        )
    *_, rows, columns = block_mask.shape
    if rows != query.shape[2] or columns != key.shape[2]:
        raise ArgumentError(
            f"'block_mask' is for {rows} queries and {columns} keys, but there are "
            f"{query.shape[2]} and {key.shape[2]}"
        )
    return queries, keys


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Any] | None = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Mapping[str, object] | None = None,
    *,
    return_aux: Any = None,
) -> Any:
    """As torch.nn.attention.flex_attention's, on [batch, heads, rows, head size].

    It needs no torch.compile. `kernel_options` tune PyTorch's kernels, and have no effect here.
    """
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        if not is_torch(tensor):
            raise ArgumentError(f"'{name}' must be a tensor of PyTorch's, not {type(tensor)}")
        expect_axes(name, tensor, "batch", "heads", "rows", "head size")
    from tilec._operators import base, flex

    if not enable_gqa and query.shape[1] != key.shape[1]:
        raise ArgumentError(
            f"'query' has {query.shape[1]} heads, and 'key' has {key.shape[1]}\n"
            "help: pass enable_gqa=True to share them"
        )
    if return_lse and return_aux is not None:
        raise ArgumentError("'return_lse' cannot be combined with 'return_aux'")
    if return_aux is not None and return_aux.max_scores:
        raise UnsupportedError("'max_scores' is not supported")
    if score_mod is not None and not callable(score_mod):
        raise ArgumentError(f"'score_mod' must be a function, not {type(score_mod)}")
    base.refuse_learned_scalar("scale", scale)
    q, k, v = autocast(query, key, value)
    if k.shape[0] == v.shape[0] == 1 and q.shape[0] != 1:
        k, v = k.expand(q.shape[0], -1, -1, -1), v.expand(q.shape[0], -1, -1, -1)
    sizes = (0, 0) if block_mask is None else _block_sizes(block_mask, q, k)
    lists = [getattr(block_mask, name) if sizes[0] else None for name in flex.LISTS]
    mask_mod = None if block_mask is None else block_mask.mask_mod
    o, lse = flex.attend((q, k, v, *lists), (*sizes, scale), score_mod, mask_mod)
    if return_aux is None:
        return (o, lse) if return_lse else o
    from torch.nn.attention.flex_attention import AuxOutput

    return o, AuxOutput(lse=lse if return_aux.lse else None)
