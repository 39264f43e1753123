"""The masks of transformers that a band, padding and packed documents describe.

Models slice, combine and convert their masks. So a `LazyMask` passes for the dense boolean one, and
becomes it when anything but tilec's attention reads it.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tilec import _documents


@dataclass
class Pattern:
    """A query sees the keys in its band, of its own document, that are not padding."""

    causal: bool = False
    window_left: int = -1
    window_right: int = -1
    documents: Any = None  # [batch, keys], numbered in order
    real: Any = None  # [batch, keys], false for padding

    @functools.cached_property
    def band(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("causal", "window_left", "window_right")}

    @functools.cached_property
    def key_mask(self) -> Any:
        """`real` with the axes of the scores. All layers share the view."""
        return None if self.real is None else self.real[:, None, None]

    @property
    def is_banded(self) -> bool:
        return self.causal or self.window_left >= 0

    def add(self, function: Any) -> bool:
        """Narrows the pattern by a mask function. False if that is not one of the known kinds."""
        if getattr(function, "__module__", None) != "transformers.masking_utils":
            return False
        maker: str = function.__qualname__.partition(".")[0]
        held = inspect.getclosurevars(function).nonlocals
        if maker == "and_masks":
            return all(self.add(part) for part in held["mask_functions"])
        if maker == "remap_positions_for_packed_sequence":  # a shift within each document
            return self.add(held["mask_function"])
        if maker == "causal_mask_function":
            self.causal = True
        elif maker == "packed_sequence_mask_function" and self.documents is None:
            self.documents = held["packed_sequence_mask"]
        elif maker == "sliding_window_overlay" and self.window_left < 0 < held["sliding_window"]:
            self.window_left = held["sliding_window"] - 1
        elif maker == "sliding_window_bidirectional_overlay" and self.window_left < 0:
            self.window_left = self.window_right = held["sliding_window"]
        else:
            return maker == "bidirectional_mask_function"
        return True

    @functools.cached_property
    def offsets(self) -> dict[str, Any] | None:
        """The features for the batch's rows end to end, with as many queries as keys."""
        if self.documents is not None:
            before = torch.nn.functional.pad(self.documents, (1, -1), value=-1)
            return _documents.offsets_from_starts(self.documents != before)
        if self.real is None or (self.window_left >= 0 and not self.causal):
            return None
        return _offsets_around_padding(self.real, self.causal)


def _offsets_around_padding(real: Any, causal: bool) -> dict[str, Any] | None:
    """Offsets that pass over the padding, so that nothing is gathered.

    A row is four sequences: keys that are padding, the causal queries that see only those, the real
    keys with all other queries, and padding again. Every query gets what the dense mask gives it.
    """
    batch, rows = real.shape
    first, count = real.int().argmax(-1), real.sum(-1)
    place = torch.arange(rows, device=real.device)
    if not torch.equal(real, (place >= first[:, None]) & (place < (first + count)[:, None])):
        return None
    start = rows * torch.arange(batch, device=real.device)
    end = start + rows
    blind = first if causal else 0
    of_keys = [start, start + first, start + first, start + first + count]
    of_queries = [start, start, start + blind, end]
    q, k = (torch.cat([torch.stack(x, 1).flatten(), end[-1:]]).int() for x in (of_queries, of_keys))
    return {"cu_seqlens_q": q, "cu_seqlens_k": k, "max_seqlen_q": rows, "max_seqlen_k": rows}


def pattern_of(named: dict[str, Any]) -> Pattern | None:
    """From the keywords of a mask's interface. None if only the dense mask will do."""
    pattern, padding = Pattern(), named.get("attention_mask")
    queries, keys = named.get("q_length"), named.get("kv_length")
    first_query, first_key = named.get("q_offset", 0), named.get("kv_offset", 0)
    if not (
        isinstance(queries, int) and isinstance(keys, int)
        and isinstance(first_query, int) and isinstance(first_key, int)
        and not named.get("use_vmap")  # as it is for a model's own functions
        and _documents.may_read_values(torch.empty(0, device=named.get("device")))
        and pattern.add(named.get("mask_function"))
    ):  # fmt: skip
        return None
    if pattern.is_banded and first_query + queries != first_key + keys:  # as in a static cache
        return None
    if pattern.documents is not None and (queries != keys or padding is not None):
        return None
    if max(queries, keys) - 1 <= pattern.window_left:
        pattern.window_left = pattern.window_right = -1
    if padding is not None:
        real = padding[:, first_key : first_key + keys].bool()
        if real.shape != (named["batch_size"], keys):
            return None
        pattern.real = None if real.all() else real
    return pattern


_DESCRIBING = {
    *(getattr(torch.Tensor, x).__get__ for x in ("shape", "ndim", "dtype", "device", "is_cuda")),
    *(getattr(torch.Tensor, x).__get__ for x in ("requires_grad", "is_nested", "is_meta")),
    torch.Tensor.requires_grad.__set__,
    torch.Tensor.size,
    torch.Tensor.dim,
}


class LazyMask(torch.Tensor):  # type: ignore[misc, unused-ignore]
    sizes: tuple[int, ...]  # as `shape`, which has to pass through __torch_function__
    _pattern: Pattern
    _make: Callable[[], Any]
    _dense: Any

    def __new__(cls, pattern: Pattern, make: Callable[[], Any], shape: Any, device: Any) -> Any:
        mask = cls._make_wrapper_subclass(cls, shape, dtype=torch.bool, device=device)
        mask.sizes, mask._pattern, mask._make, mask._dense = shape, pattern, make, None
        return mask

    def dense(self) -> Any:
        if self._dense is None and torch.compiler.is_compiling():
            return self._make()
        if self._dense is None:
            with torch.inference_mode(False):  # so that it counts its versions
                self._dense = self._make().clone()
        return self._dense

    def pattern(self) -> Pattern | None:
        """None once the model has written into the mask, and in a layer that is compiled alone."""
        if torch.compiler.is_compiling():
            return None
        return None if self._dense is not None and self._dense._version else self._pattern

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DESCRIBING:
            return super().__torch_function__(func, types, args, kwargs)
        if func is torch.Tensor.detach:  # a checkpoint must take the same path both times
            return args[0]
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, cls.dense, (args, kwargs or {}))
        return func(*args, **kwargs)
