"""tilec as an attention implementation of Hugging Face transformers."""

import functools
import warnings
from typing import Any

from tilec import _sdpa
from tilec._errors import UnsupportedError, UsageError

# Models hand their own keywords on to attention, so not every unknown one can be refused. These
# would change the result. Windows and packed sequences arrive as part of the mask.
_UNSUPPORTED = ("output_attentions", "head_mask", "indices", "block_indices", "cache")


def _attention(
    rounded: Any,
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    position_bias: Any = None,
    s_aux: Any = None,
    sinks: Any = None,
    **others: Any,
) -> tuple[Any, None]:
    import torch

    for name in _UNSUPPORTED:
        if others.get(name) is not None and others[name] is not False:
            raise UnsupportedError(f"tilec's attention does not support '{name}'")
    offsets = others.get("cu_seq_lens_q")
    if attention_mask is None and offsets is not None and len(offsets) > 2:
        raise UnsupportedError("packed sequences need 'position_ids', not only 'cu_seq_lens_q'")
    q, k, v = _sdpa.autocast(query, key, value)
    dtype = q.dtype
    if dtype == torch.float32:
        if rounded is None and not torch.compiler.is_compiling():
            warnings.warn(
                "tilec rounds the queries, keys and values of this float32 model to bfloat16; "
                "choose the type with tilec.register_transformers(float32_as=...)",
                stacklevel=1,
            )
        q, k, v = (x.to(rounded or torch.bfloat16) for x in (q, k, v))

    # transformers leaves the mask out where it is only causal, or where one query sees every key.
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = bool(causal and attention_mask is None and q.shape[2] > 1)
    additive = attention_mask is not None and attention_mask.dtype != torch.bool
    if additive and position_bias is not None:
        position_bias, attention_mask = None, position_bias + attention_mask
    sinks = sinks if s_aux is None else s_aux
    o = _sdpa.attend(
        q,
        k,
        v,
        attention_mask,
        bias=position_bias,
        sinks=None if sinks is None else sinks.float(),
        scale=scaling,
        causal=causal,
        top_left=causal,
        softcap=softcap or 0.0,
        dropout_p=dropout,
    )
    return o.transpose(1, 2).to(dtype).contiguous(), None


def register_transformers(name: str = "tilec", *, float32_as: Any = None) -> str:
    """Lets models be loaded with `attn_implementation=name`, and returns the name.

    The kernels take 16-bit floats. Outside autocast, a float32 model's queries, keys and values are
    rounded to `float32_as`: torch.float16 or torch.bfloat16. By default it is the latter, with a
    warning.
    """
    import torch
    from transformers import AttentionInterface, AttentionMaskInterface

    if float32_as not in (None, torch.float16, torch.bfloat16):
        raise UsageError(
            f"'float32_as' must be torch.float16 or torch.bfloat16, not {float32_as!r}"
        )
    AttentionInterface.register(name, functools.partial(_attention, float32_as))
    AttentionMaskInterface.register(name, AttentionMaskInterface()["sdpa"])
    return name
