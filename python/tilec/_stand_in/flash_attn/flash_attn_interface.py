"""tilec's functions, counted for `tilec.report()`, and the two passes that diffusers imports."""

import functools
from collections.abc import Callable
from typing import Any

import tilec
import torch
from tilec import _report, ops
from tilec._passes import Features

USE_TRITON_ROCM = False


def _counted(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def counted(*arguments: Any, **named: Any) -> Any:
        result = function(*arguments, **named)
        out = result[0] if isinstance(result, tuple) else result
        if not torch.compiler.is_compiling() and isinstance(out, torch.Tensor):
            _report.note(function.__name__, out)
        return result

    return counted


flash_attn_func = _counted(tilec.flash_attn_func)
flash_attn_kvpacked_func = _counted(tilec.flash_attn_kvpacked_func)
flash_attn_qkvpacked_func = _counted(tilec.flash_attn_qkvpacked_func)
flash_attn_varlen_func = _counted(tilec.flash_attn_varlen_func)
flash_attn_varlen_kvpacked_func = _counted(tilec.flash_attn_varlen_kvpacked_func)
flash_attn_varlen_qkvpacked_func = _counted(tilec.flash_attn_varlen_qkvpacked_func)
flash_attn_with_kvcache = _counted(tilec.flash_attn_with_kvcache)

_SHARED = ("dropout_p", "scale", "causal", "window_left", "window_right", "softcap", "alibi_slopes")


def _features(seed: Any, *shared: Any) -> Features:
    return Features(seed=seed if shared[0] else None, **dict(zip(_SHARED, shared, strict=True)))


def _wrapped_flash_attn_forward(
    q: Any,
    k: Any,
    v: Any,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Any,
    return_softmax: bool,
) -> tuple[Any, Any, Any, Any]:
    """The output, `lse`, an empty tensor, and the `rng_state` for the backward pass."""
    if return_softmax:
        raise tilec.UnsupportedError("'return_softmax' is not supported: use flash_attn_func")
    seed = ops.new_seed(q) if dropout_p else q.new_zeros(1, dtype=torch.int64)
    band = (causal, window_size_left, window_size_right)
    features = _features(seed, dropout_p, softmax_scale, *band, softcap, alibi_slopes)
    return *ops.call_attention(q, k, v, features), q.new_empty(0), seed


def _wrapped_flash_attn_backward(
    dout: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    softmax_lse: Any,
    dq: Any,
    dk: Any,
    dv: Any,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Any,
    deterministic: bool,
    rng_state: Any = None,
) -> Any:
    """Writes `dq`, `dk` and `dv`, and returns each row's product of `dout` and `out`."""
    if dropout_p and rng_state is None:
        raise tilec.ArgumentError("dropout needs the forward pass's 'rng_state'")
    band = (causal, window_size_left, window_size_right)
    features = _features(rng_state, dropout_p, softmax_scale, *band, softcap, alibi_slopes)
    gradients = ops.attention_backward(dout, out, softmax_lse, False, False, q, k, v, *features)
    for given, gradient in zip((dq, dk, dv), gradients, strict=True):
        if given is not None:
            given.copy_(gradient)
    return (dout.float() * out.float()).sum(-1).transpose(1, 2)
