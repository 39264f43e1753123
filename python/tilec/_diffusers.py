"""tilec as an attention back end of Hugging Face diffusers."""

from typing import Any

from tilec import _backend, _sdpa
from tilec._passes import Features
from tilec._tensors import has_type

_NAME = "tilec"


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    window_size: tuple[int, int] = (-1, -1),
    return_lse: bool = False,
) -> Any:
    """On [batch, rows, heads, head size]. diffusers passes only the arguments that this names."""
    q, k, v = _sdpa.autocast(query, key, value)
    if attn_mask is not None and attn_mask.shape == (q.shape[0], k.shape[1]):
        attn_mask = attn_mask[:, None, None]  # as the native back end reads it
    boolean = attn_mask is not None and has_type(attn_mask, "bool")
    features = Features(
        bias=None if boolean else attn_mask,
        mask=attn_mask if boolean else None,
        seed=_backend.new_seed(q, dropout_p),
        scale=scale,
        causal=is_causal,
        top_left=is_causal,
        window_left=window_size[0],
        window_right=window_size[1],
        dropout_p=dropout_p,
    )
    o, lse = _backend.attention(q, k, v, features)
    return (o, lse.transpose(1, 2)) if return_lse else o


def register_diffusers() -> str:
    """Lets models take `set_attention_backend("tilec")`, and returns that name."""
    from diffusers.models.attention_dispatch import AttentionBackendName, _AttentionBackendRegistry

    # diffusers takes only the members of this enumeration, and has no call that adds one.
    if _NAME not in AttentionBackendName._value2member_map_:
        member = str.__new__(AttentionBackendName, _NAME)
        member._name_, member._value_ = _NAME.upper(), _NAME
        AttentionBackendName._member_map_[member._name_] = member
        AttentionBackendName._value2member_map_[_NAME] = member
    _AttentionBackendRegistry.register(AttentionBackendName(_NAME))(_attention)
    return _NAME
