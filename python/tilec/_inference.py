"""The shortest way from PyTorch's attention to the kernels, for inference that needs no preparing.

Such calls, as in generation, often wait for the host. This way launches what the general one would.
"""

from typing import Any

import torch
from torch.autograd import forward_ad

from tilec import _native, _policy
from tilec._operators.base import PLAIN_TYPES, needs_gradient
from tilec._passes import BHND, FORWARD
from tilec._tensors import is_traced, workspace

_OPTIONS = ("q", "k", "v", "mask", "bias", "o", "lse", "scale", "causal", "top_left", "layout")


def takes(q: Any, k: Any, v: Any, mask: Any, dropout_p: float, causal: bool, grouped: bool) -> bool:
    """It leaves to `attend` what the extension refuses anyway, such as a mask that does not fit."""
    if not PLAIN_TYPES.issuperset((type(q), type(k), type(v), type(mask))) or dropout_p:
        return False
    if needs_gradient(q, k, v, mask) or forward_ad._current_level >= 0:
        return False
    if is_traced(torch) or _policy.asks_for_math():
        return False
    queries, keys, dtype = q.shape, k.shape, q.dtype
    return bool(
        len(queries) == len(keys) == 4
        and keys == v.shape
        and queries[0] == keys[0]
        and (queries[1] >= keys[1] if grouped else queries[1] == keys[1])
        and 0 not in queries
        and 0 not in keys
        and queries[3] <= _policy.LARGEST_HEAD  # while warming up, the extension refuses too late
        and dtype is k.dtype is v.dtype
        and dtype in _policy.FLOATS
        and (mask is None or (not causal and mask.dtype in (torch.bool, dtype)))
    )


def attend(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None) -> Any:
    """For a call that it `takes`. Without `lse`, it would need kernels of its own compiled."""
    batch, heads, rows, _ = q.shape
    o, lse = torch.empty_like(q), q.new_empty((batch, heads, rows), dtype=torch.float32)
    mask, bias = (mask, None) if mask is None or mask.dtype is torch.bool else (None, mask)
    values = (q, k, v, mask, bias, o, lse, scale, causal, causal, BHND)
    _native.attention(FORWARD, _OPTIONS, values, workspace)
    return o
