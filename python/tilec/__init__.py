"""Tile kernels and attention for Radeon GPUs, on any DLPack tensor."""

import sys

from tilec import _native
from tilec._cache import raise_pending_error
from tilec._diffusers import register_diffusers
from tilec._enabling import disable, enable
from tilec._errors import (
    ArgumentError,
    CompileError,
    Error,
    InternalError,
    KernelError,
    KernelWarning,
    SetupError,
    UnsupportedError,
    UsageError,
)
from tilec._flash import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    flash_attn_with_kvcache,
)
from tilec._flex import flex_attention
from tilec._kernel import LIBRARY_DIR, Kernel, compile, simulator
from tilec._layers import gated_delta_rule, group_norm, layer_norm, linear, rms_norm
from tilec._losses import cross_entropy, linear_cross_entropy
from tilec._report import report
from tilec._sdpa import scaled_dot_product_attention
from tilec._tensors import Tensor
from tilec._transformers import register_transformers
from tilec._warming import warm_up
from tilec._weights import QuantizedWeight, weight_from_gguf, weight_from_safetensors

__version__ = _native.version()

__all__ = [
    "LIBRARY_DIR",
    "ArgumentError",
    "CompileError",
    "Error",
    "InternalError",
    "Kernel",
    "KernelError",
    "KernelWarning",
    "QuantizedWeight",
    "SetupError",
    "Tensor",
    "UnsupportedError",
    "UsageError",
    "compile",
    "cross_entropy",
    "disable",
    "enable",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "flex_attention",
    "gated_delta_rule",
    "group_norm",
    "layer_norm",
    "linear",
    "linear_cross_entropy",
    "raise_pending_error",
    "register_diffusers",
    "register_transformers",
    "report",
    "rms_norm",
    "scaled_dot_product_attention",
    "simulator",
    "warm_up",
    "weight_from_gguf",
    "weight_from_safetensors",
]

# Otherwise the first call with a tensor of PyTorch's registers the operators.
if sys.modules.get("torch") is not None:
    from tilec import ops as ops
