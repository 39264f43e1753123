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
from tilec._kernel import LIBRARY_DIR, Kernel, compile, simulator
from tilec._report import report
from tilec._sdpa import scaled_dot_product_attention
from tilec._tensors import Tensor
from tilec._transformers import register_transformers
from tilec._warming import warm_up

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
    "SetupError",
    "Tensor",
    "UnsupportedError",
    "UsageError",
    "compile",
    "disable",
    "enable",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "raise_pending_error",
    "register_diffusers",
    "register_transformers",
    "report",
    "scaled_dot_product_attention",
    "simulator",
    "warm_up",
]

# Otherwise the first call with a tensor of PyTorch's registers the operators.
if sys.modules.get("torch") is not None:
    from tilec import ops as ops
