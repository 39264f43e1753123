"""tilec as an attention implementation of Hugging Face transformers."""

import functools
import sys
import warnings
from typing import Any

from tilec import _backend, _sdpa
from tilec._errors import UnsupportedError, UsageError
from tilec._passes import Features

# Models hand their own keywords on to attention, so not every unknown one can be refused. These
# would change the result. Windows arrive as part of the mask.
_UNSUPPORTED = ("output_attentions", "head_mask", "indices", "block_indices", "cache")

_names: set[str] = set()  # under which tilec is registered

# What holds for all the models that were set up with a type of configuration.
# Those that do not cope with boolean or missing masks get the masks of "eager", so any code of
# their own that reads them computes what it did before.
_takes_boolean_masks: dict[type, bool] = {}
# A mask is left out only where the layers' `is_causal` says what it was.
_has_causal_layers: dict[type, bool] = {}

# ---- Setting a model up


def _globals_of(model: Any) -> set[str]:
    modules = {kind.__module__ for kind in type(model).__mro__} - {"transformers.modeling_utils"}
    return {name for each in modules for name in getattr(sys.modules.get(each), "__dict__", ())}


def _calls_interface(model: Any) -> bool:
    return bool(_globals_of(model) & {"ALL_ATTENTION_FUNCTIONS", "AttentionInterface"})


def _keeps_own_attention(model: Any, being_built: bool) -> bool:
    # Such a table has a class of layer for each name that the model knows.
    if being_built and any(name.endswith("_ATTENTION_CLASSES") for name in _globals_of(model)):
        return True
    # A model with no attention layers of its own only hands the name on to its parts.
    return not (_calls_interface(model) or model._can_set_attn_implementation())


def _take_note(model: Any) -> None:
    kind = type(model.config)
    boolean = _calls_interface(model) and (model._supports_sdpa or model._supports_flash_attn)
    causal = any(getattr(layer, "is_causal", False) for layer in model.modules())
    _takes_boolean_masks[kind] = _takes_boolean_masks.get(kind, True) and boolean
    _has_causal_layers[kind] = _has_causal_layers.get(kind, True) and causal


@functools.cache
def _patch_model_setup() -> None:
    """transformers lets any model take a registered name, and has no hook for declining one."""
    from transformers import PreTrainedModel

    finish, choose = PreTrainedModel.post_init, PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(finish)
    def post_init(model: Any) -> None:
        finish(model)
        _take_note(model)

    @functools.wraps(choose)
    def get_correct_attn_implementation(
        model: Any, requested_attention: str | None, is_init_check: bool = False
    ) -> Any:
        if not is_init_check:
            _take_note(model)
        if requested_attention in _names and _keeps_own_attention(model, is_init_check):
            warnings.warn(
                f"{type(model).__name__} keeps its own attention, since it cannot call a "
                f"registered one such as '{requested_attention}'",
                stacklevel=1,
            )
            requested_attention = None
        return choose(model, requested_attention, is_init_check)

    for method in (post_init, get_correct_attn_implementation):
        setattr(PreTrainedModel, method.__name__, method)


# ---- Running it


def _mask(*arguments: Any, **named: Any) -> Any:
    from transformers.masking_utils import eager_mask, sdpa_mask

    from tilec import _masks

    if named.get("config") is None:
        return sdpa_mask(*arguments, **named)
    kind = type(named["config"])
    causal = _has_causal_layers.get(kind, True)
    named["allow_is_bidirectional_skip" if causal else "allow_is_causal_skip"] = False
    if not _takes_boolean_masks.get(kind):
        return eager_mask(*arguments, **named)
    pattern = None if arguments else _masks.pattern_of(named)
    if pattern is None:
        return sdpa_mask(*arguments, **named)
    shape = (named["batch_size"], 1, named["q_length"], named["kv_length"])
    plain = pattern.window_left < 0 and pattern.documents is None and pattern.real is None
    if pattern.causal:
        may_skip = named.get("allow_is_causal_skip", True) and shape[2] in (1, shape[3])
    else:
        may_skip = named.get("allow_is_bidirectional_skip", False)
    if plain and may_skip:
        return None
    named |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    return _masks.LazyMask(
        pattern, functools.partial(sdpa_mask, **named), shape, named.get("device")
    )


def _is_causal(module: Any, is_causal: bool | None) -> bool:
    """What a missing mask stands for."""
    kind = type(getattr(module, "config", None))
    if not _takes_boolean_masks.get(kind, True):
        return False
    if is_causal is None:
        is_causal = getattr(module, "is_causal", _has_causal_layers.get(kind, True))
    return bool(is_causal)


def _attend_end_to_end(q: Any, k: Any, v: Any, **features: Any) -> Any:
    batch, seed = q.shape[0], _backend.new_seed(q, features["dropout_p"])
    q, k, v = (x.transpose(1, 2).flatten(0, 1) for x in (q, k, v))
    o, _ = _backend.attention(q, k, v, Features(seed=seed, **features))
    return o.unflatten(0, (batch, -1))


def _attend_by_pattern(
    q: Any, k: Any, v: Any, mask: Any, bias: Any, keywords: dict[str, Any], features: dict[str, Any]
) -> Any:
    """[batch, rows, heads, head size], or None if this call needs the dense mask."""
    from tilec import _documents

    pattern, (batch, _, queries, _), keys = mask.pattern(), q.shape, k.shape[2]
    if pattern is None or mask.sizes != (batch, 1, queries, keys):
        return None
    marked = pattern.documents is None and _documents.are_marked(pattern.real, q, keywords)
    offsets = None
    if bias is None and queries == keys:
        if not marked:
            offsets = pattern.offsets
        elif pattern.real is None:
            offsets = _documents.offsets_of(q, k, keywords)
    features = features | pattern.band | {"top_left": offsets is not None and pattern.is_banded}
    if offsets is not None:
        return _attend_end_to_end(q, k, v, **features, **offsets)
    if marked or pattern.documents is not None:
        return None
    return _sdpa.attend(q, k, v, pattern.key_mask, bias=bias, **features).transpose(1, 2)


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

    from tilec import _documents, _masks

    for name in _UNSUPPORTED:
        if others.get(name) is not None and others[name] is not False:
            raise UnsupportedError(f"tilec's attention does not support '{name}'")
    if attention_mask is not None and not isinstance(attention_mask, torch.Tensor):
        raise UnsupportedError(f"the mask must be a tensor, not {type(attention_mask)}")
    q, k, v = _sdpa.autocast(query, key, value)
    dtype = q.dtype
    if dtype == torch.float32 and rounded is not None:
        q, k, v = (x.to(rounded) for x in (q, k, v))

    # transformers leaves the mask out where it is only causal, or where one query sees every key.
    causal = attention_mask is None and q.shape[2] > 1 and _is_causal(module, is_causal)
    sinks = sinks if s_aux is None else s_aux
    features = {
        "sinks": None if sinks is None else sinks.float(),
        "scale": scaling,
        "causal": causal,
        "top_left": causal,
        "softcap": softcap or 0.0,
        "dropout_p": dropout,
    }
    if isinstance(attention_mask, _masks.LazyMask):
        o = _attend_by_pattern(q, k, v, attention_mask, position_bias, others, features)
        if o is not None:
            return o.to(dtype).contiguous(), None
        attention_mask = attention_mask.dense()
    if attention_mask is None and position_bias is None:
        offsets = _documents.offsets_of(q, k, others)
        if offsets is not None:
            return _attend_end_to_end(q, k, v, **features, **offsets).to(dtype).contiguous(), None
    attention_mask = _documents.separated(attention_mask, causal, q, k, others)
    additive = attention_mask is not None and attention_mask.dtype != torch.bool
    if additive and position_bias is not None:
        position_bias, attention_mask = None, position_bias + attention_mask
    o = _sdpa.attend(q, k, v, attention_mask, bias=position_bias, **features)
    return o.transpose(1, 2).to(dtype).contiguous(), None


def register_transformers(name: str = "tilec", *, float32_as: Any = None) -> str:
    """Lets models be loaded with `attn_implementation=name`, and returns the name.

    Outside autocast, a float32 model's attention is in float32. It is faster with the queries, keys
    and values rounded to `float32_as`: torch.float16 or torch.bfloat16.
    """
    import torch
    from transformers import AttentionInterface, AttentionMaskInterface

    if float32_as not in (None, torch.float16, torch.bfloat16):
        raise UsageError(
            f"'float32_as' must be torch.float16 or torch.bfloat16, not {float32_as!r}"
        )
    AttentionInterface.register(name, functools.partial(_attention, float32_as))
    AttentionMaskInterface.register(name, _mask)
    _names.add(name)
    _patch_model_setup()
    return name
