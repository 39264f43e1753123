"""The kernels that tilec.enable() registers with PyTorch's dispatcher."""

import contextlib
import functools
import itertools
import sys
import warnings
from typing import Any

import torch
from torch.nn.functional import linear

from tilec import (
    _flash,
    _gate,
    _inference,
    _kernel,
    _native,
    _policy,
    _report,
    _sdpa,
    ops,  # noqa: F401 (a trace must not be the first to register them)
)
from tilec._errors import ArgumentError

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default
_MULTI_HEAD = torch.ops.aten._native_multi_head_attention.default
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_KEYS = ("AutogradCPU", "AutogradCUDA", "CPU", "CUDA")  # inference mode skips the first two
_KEY_PADDING = 1  # a `mask_type`
_CACHE_TAG = "+tilec:"

_undo = contextlib.ExitStack()  # the registrations with PyTorch
_declined_under = ""  # the settings for which the gate knows what is declined


def _serve(call: tuple[Any, ...], scale: float | None) -> tuple[Any, str | None]:
    """The result, or else why tilec has none."""
    q, k, v, mask, dropout_p, causal, _ = call
    if _inference.takes(*call):
        try:
            return _inference.attend(q, k, v, mask, causal, scale), None
        except ArgumentError:
            if reason := _policy.why_not_these(*call):
                return None, reason
            raise
    if reason := _policy.why_not(*call):
        return None, reason
    features = {"scale": scale, "causal": causal, "top_left": causal, "dropout_p": dropout_p}
    return _sdpa.attend(q, k, v, mask, **features), None


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    arguments = (query, key, value, attn_mask, dropout_p, is_causal)
    call = (*arguments, enable_gqa)
    if reason := _policy.why_never(*call):
        _native.decline_alike(_report.note(_gate.OPERATOR, query, reason))
    else:
        o, reason = _serve(call, scale)
        _report.note(_gate.OPERATOR, query, reason)
        if not reason:
            return o
    return _ATTENTION._op_dk(_COMPOSITE, *arguments, scale=scale, enable_gqa=enable_gqa)


# ---- The fast path of nn.MultiheadAttention and nn.TransformerEncoderLayer


def _heads_first(x: Any, heads: int) -> Any:
    return x.unflatten(-1, (heads, -1)).transpose(-2, -3)


def _attend_to_nested(x: Any, heads: int, weight: Any, bias: Any) -> tuple[Any, list[int]]:
    """nn.TransformerEncoder nests a padded batch."""
    lengths = [len(part) for part in x.unbind()]
    offsets = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=x.device)
    qkv = linear(torch.cat(x.unbind()), weight, bias).unflatten(-1, (3, heads, -1))
    return _flash.flash_attn_varlen_qkvpacked_func(qkv, offsets, max(lengths)).flatten(-2), lengths


def _multi_head(original: Any, keys: Any, *arguments: Any) -> tuple[Any, Any]:
    given: Any = (*arguments, *(None, True, True, None)[len(arguments) - 9 :])  # with defaults
    x, key, value, _, heads, weight, bias, *projection, mask, need_weights, _, mask_type = given
    if need_weights:
        reason: str | None = "need_weights asks for the probabilities"
    elif not (x is key is value) or (x.is_nested and mask is not None):
        reason = "it is not self-attention, or is nested and masked"
    else:
        reason = None if x.is_nested else _policy.why_not_at_a_glance(x, x)
    if not reason:
        visible = None if mask is None else ~mask.bool()
        if visible is not None and mask_type == _KEY_PADDING:
            visible = visible[:, None, None]
        like = _heads_first(max(x.unbind(), key=len)[None] if x.is_nested else x, heads)
        call = (like, like, like, visible, 0.0, False, False)
        reason = _policy.why_never(*call) or _policy.why_not(*call)
    _report.note("MultiheadAttention's fast path", x, reason)
    if reason:
        result: tuple[Any, Any] = original.call_boxed(keys, *arguments)
        return result
    if x.is_nested:
        o, lengths = _attend_to_nested(x, heads, weight, bias)
        return torch.nested.as_nested_tensor(list(linear(o, *projection).split(lengths))), None
    q, k, v = (_heads_first(part, heads) for part in linear(x, weight, bias).chunk(3, -1))
    o = _sdpa.attend(q, k, v, visible, causal=False, dropout_p=0.0)
    return linear(o.transpose(1, 2).flatten(2), *projection), None


# ---- Switching


def _forget_compiled_graphs(tag: str) -> None:
    """They hold the kernels that were chosen then, and their keys on disk do not say which."""
    config = torch.compiler.config
    config.cache_key_tag = config.cache_key_tag.partition(_CACHE_TAG)[0] + tag
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def _follow_settings() -> None:
    global _declined_under
    settings = f"{_kernel.simulating},{_policy.even_if_slower}"
    if settings != _declined_under:  # a `with` block around each step need not learn again
        _native.forget_declines()
        _declined_under = settings
    _forget_compiled_graphs(_CACHE_TAG + settings)


def _register_for_tracing(undo: contextlib.ExitStack) -> None:
    """The gate cannot read symbolic sizes, and torch.compile takes the first in inference mode."""
    undo.callback(_ATTENTION._dispatch_cache.clear)
    for key in (_COMPOSITE, *(getattr(torch.DispatchKey, key) for key in _KEYS)):
        _ATTENTION.py_impl(key)(_attention)
        undo.callback(_ATTENTION.py_kernels.pop, key)


def register(even_if_slower: bool) -> None:
    _policy.even_if_slower = even_if_slower
    with contextlib.ExitStack() as undo:
        library = torch.library.Library("aten", "IMPL")
        undo.callback(library._destroy)
        _gate.register(library, _attention, _KEYS, undo)
        _register_for_tracing(undo)
        for key in ("CPU", "CUDA", "NestedTensorCPU", "NestedTensorCUDA"):
            kernel = functools.partial(_multi_head, torch.library.get_kernel(_MULTI_HEAD, key))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that this overrides a kernel
                library.impl(_MULTI_HEAD, kernel, key, with_keyset=True)
        _undo.push(undo.pop_all())
    _kernel.simulator_watchers.append(_follow_settings)
    _follow_settings()


def unregister() -> None:
    _undo.close()
    _kernel.simulator_watchers.remove(_follow_settings)
    _forget_compiled_graphs("")
