"""Sends PyTorch's tensors through its operators, and all others straight to the passes."""

import random
from typing import Any

from tilec import _cache, _passes
from tilec._cache import Cache
from tilec._passes import Features
from tilec._tensors import is_torch, zeros


def new_seed(q: Any, dropout_p: float) -> Any:
    if dropout_p == 0:
        return None
    if not is_torch(q):
        return zeros(q, (1,), "i64") + random.getrandbits(62)
    from tilec import ops

    return ops.new_seed(q)


def attention(q: Any, k: Any, v: Any, features: Features) -> tuple[Any, Any]:
    if not is_torch(q):
        return _passes.attention(q, k, v, features)
    from tilec import ops

    return ops.call_attention(q, k, v, features)


def dropout_mask(q: Any, k: Any, v: Any, features: Features) -> Any:
    if not is_torch(q):
        return _passes.dropout_mask(q, k, v, features)
    from tilec import ops

    return ops.call_dropout_mask(q, k, v, features)


def attend_to_cache(q: Any, k: Any, v: Any, cache: Cache, features: Features) -> tuple[Any, Any]:
    if not is_torch(q):
        return _cache.attend(q, k, v, cache, features)
    from tilec import ops

    return ops.call_decode(q, k, v, cache, features)
