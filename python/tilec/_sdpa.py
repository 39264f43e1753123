"""PyTorch's scaled_dot_product_attention."""

import math
import sys
from typing import Any

from tilec import _backend
from tilec._errors import ArgumentError, UnsupportedError
from tilec._passes import BHND, Features
from tilec._tensors import Tensor, check_type, has_type, is_torch, library_of


def autocast(*tensors: Any) -> Any:
    """Converts float tensors as PyTorch's autocast would, if it is on."""
    torch, kind = library_of(tensors[0]), tensors[0].device.type
    if kind not in ("cpu", "cuda") or not torch.is_autocast_enabled(kind):
        return tensors
    dtype = torch.get_autocast_dtype(kind)
    return [x.to(dtype) if x.is_floating_point() else x for x in tensors]


def _with_four_axes(
    name: str, tensor: Any, batch: tuple[int, ...], heads: int | None = None
) -> Any:
    """Broadcasts the axes before the heads, and merges them. This copies only if it must."""
    if not is_torch(tensor):  # NumPy would drop a subclass without a word
        check_type(name, tensor.__class__)
    last = ((1, 1, 1) + tuple(tensor.shape))[-3:]
    last = (last[0] if heads is None else heads, *last[1:])
    spread = library_of(tensor).broadcast_to(tensor, (*batch, *last))
    return spread.reshape(math.prod(batch), *last)


def _heads(tensor: Any) -> Any:
    return tensor.shape[-3] if len(tensor.shape) > 2 else 1


def _broadcast(q: Any, k: Any, v: Any, mask: Any) -> tuple[Any, Any, Any, Any, tuple[int, ...]]:
    """Each as [batch, heads, rows, columns], and the axes that the result has before its rows."""
    try:
        batch = tuple(library_of(q).broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3]))
        key_heads = max(_heads(k), _heads(v))
        heads = key_heads if _heads(q) == 1 else _heads(q)
        leading = (*batch, heads) if max(len(x.shape) for x in (q, k, v)) > 2 else ()
        if mask is not None and len(mask.shape) > 3:
            mask = _with_four_axes("attn_mask", mask, batch)
        keys = _with_four_axes("key", k, batch, key_heads)
        values = _with_four_axes("value", v, batch, key_heads)
        return _with_four_axes("query", q, batch, heads), keys, values, mask, leading
    except UnsupportedError:
        raise
    except (RuntimeError, ValueError) as cause:
        shapes = ", ".join(str(list(x.shape)) for x in (q, k, v, mask) if x is not None)
        raise ArgumentError(f"the axes before the last two do not broadcast: {shapes}") from cause


def _lazy_causal_mask(q: Any, k: Any, mask: Any) -> dict[str, bool] | None:
    """The features that stand for a CausalBias of PyTorch's, whose storage means nothing."""
    module = sys.modules.get("torch.nn.attention.bias")
    if module is None or type(mask) is not module.CausalBias:
        return None
    if (mask.seq_len_q, mask.seq_len_kv) != (q.shape[-2], k.shape[-2]):
        raise ArgumentError(
            f"'attn_mask' is for {mask.seq_len_q} queries and {mask.seq_len_kv} keys, but there "
            f"are {q.shape[-2]} and {k.shape[-2]}"
        )
    return {"causal": True, "top_left": mask.variant == module.CausalVariant.UPPER_LEFT}


def attend(q: Any, k: Any, v: Any, attn_mask: Any, **features: Any) -> Any:
    """`attn_mask` is added to the scores, or, if it is boolean, true for those that take part."""
    leading, lazy = None, _lazy_causal_mask(q, k, attn_mask)
    if lazy is not None:
        if features["causal"]:
            raise ArgumentError("'is_causal' cannot be combined with a CausalBias")
        attn_mask, features = None, features | lazy
    if not (
        len(q.shape) == len(k.shape) == 4 and k.shape[:-1] == v.shape[:-1]
        and q.shape[0] == k.shape[0] and q.shape[1] >= k.shape[1]
    ):  # fmt: skip
        q, k, v, attn_mask, leading = _broadcast(q, k, v, attn_mask)
    if attn_mask is not None:
        features["mask" if has_type(attn_mask, "bool") else "bias"] = attn_mask
    seed = _backend.new_seed(q, features["dropout_p"])
    o, _ = _backend.attention(q, k, v, Features(seed=seed, layout=BHND, **features))
    return o if leading is None else o.reshape(*leading, *o.shape[-2:])


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """As torch.nn.functional's, in a float of 16 or 32 bits, on [..., heads, rows, head size].

    The causal mask lines up the first query with the first key.
    """
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        if getattr(tensor, "is_nested", False):
            raise UnsupportedError(f"'{name}' is a nested tensor: use flash_attn_varlen_func")
        if len(getattr(tensor, "shape", ())) < 2:
            raise ArgumentError(f"'{name}' must be a tensor with at least two axes")
    if getattr(attn_mask, "is_nested", False):
        raise UnsupportedError("'attn_mask' is a nested tensor")
    if attn_mask is not None and not hasattr(attn_mask, "dtype"):
        raise UnsupportedError(f"'attn_mask' must be a tensor, not {type(attn_mask)}")
    heads, key_heads = _heads(query), max(_heads(key), _heads(value))
    if not enable_gqa and heads != key_heads and heads != 1 and key_heads != 1:
        raise ArgumentError(
            f"'query' has {heads} heads, and 'key' or 'value' has {key_heads}\n"
            "help: pass enable_gqa=True to share them"
        )
    if is_torch(query):
        query, key, value = autocast(query, key, value)
    return attend(
        query,
        key,
        value,
        attn_mask,
        scale=scale,
        causal=is_causal,
        top_left=is_causal,
        dropout_p=dropout_p,
    )
