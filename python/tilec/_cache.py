"""Attention over a cache of keys and values, to which new ones may be added first."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

from tilec import _kernel, _passes
from tilec._errors import ArgumentError
from tilec._passes import Features
from tilec._tensors import empty, positions


class Cache(NamedTuple):
    """What flash_attn_with_kvcache takes besides the features. Tensors come first."""

    new_k: Any = None
    new_v: Any = None
    rotary_cos: Any = None
    rotary_sin: Any = None
    cache_seqlens: Any = None
    cache_batch_idx: Any = None
    cache_leftpad: Any = None
    block_table: Any = None
    rotary_interleaved: bool = True
    num_splits: int = 0


@functools.cache
def _compiled(name: str, **parameters: bool) -> _kernel.Kernel:
    path = Path(__file__).parent / "kernels" / "cache.tile"
    return _kernel.compile(path, kernel=name, parameters=parameters)


def _rotated(x: Any, cache: Cache, advance: bool) -> Any:
    rotate = _compiled("rotate", INTERLEAVED=cache.rotary_interleaved)
    y = empty(x, x.shape)
    return rotate(x, y, cache.rotary_cos, cache.rotary_sin, cache.cache_seqlens, advance)


def _without_padding(k: Any, v: Any, cache: Cache, lengths: Any) -> tuple[Any, Any, Any, Any]:
    """The cache as pages of one row, of which a sequence lists only those past its padding."""
    entries, rows = k.shape[:2]
    entry = cache.cache_batch_idx
    if entry is None:
        entry = positions(k, cache.cache_leftpad.shape[0])
    table = (entry * rows + cache.cache_leftpad)[:, None] + positions(k, rows)
    k, v = (x.reshape(entries * rows, 1, *x.shape[2:]) for x in (k, v))
    return k, v, (rows if lengths is None else lengths.clip(max=rows)) - cache.cache_leftpad, table


def attend(q: Any, k: Any, v: Any, cache: Cache, features: Features) -> tuple[Any, Any]:
    lengths, table, splits = cache.cache_seqlens, cache.block_table, cache.num_splits
    # An entry that is picked by its number is a page that holds the whole sequence.
    if cache.cache_batch_idx is not None:
        table = cache.cache_batch_idx[:, None]
    if cache.new_k is not None:
        if lengths is None:
            raise ArgumentError("new keys and values need 'cache_seqlens'")
        _passes.check_decode(q, k, v, features, lengths, table, splits)
        new_k = cache.new_k
        if cache.rotary_cos is not None:
            banded = features.causal or features.window_left >= 0 or features.window_right >= 0
            q, new_k = _rotated(q, cache, banded), _rotated(new_k, cache, True)
        _compiled("append", PAGED=table is not None)(new_k, cache.new_v, k, v, lengths, table)
        lengths = lengths + new_k.shape[1]
    if cache.cache_leftpad is not None:
        k, v, lengths, table = _without_padding(k, v, cache, lengths)
    return _passes.decode(q, k, v, features, lengths, table, splits)
