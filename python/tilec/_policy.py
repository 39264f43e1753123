"""Whether tilec or PyTorch serves a call of scaled_dot_product_attention."""

import functools
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.backends import cuda

from tilec import _kernel, _native
from tilec._errors import Error
from tilec._tensors import CUDA, ROCM

LARGEST_HEAD = 512
_FASTEST_HEADS = (64, 128)
FLOATS = (torch.float16, torch.bfloat16, torch.float32)
# The last two stand for plain tensors while torch.compile traces.
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)
# Of multiply-adds in Q K^T. An H100 does so many, and as many again for V, in the 30 µs or so that
# a call from Python holds the host.
LEAST_WORK_ON_NVIDIA = 2 * 10**9

even_if_slower = False  # as given to tilec.enable()


@functools.cache
def _target(index: int) -> str | Error:
    try:
        return _native.target_of(ROCM if torch.version.hip else CUDA, index)
    except Error as error:
        return error


def _why_not_here(q: Any) -> str | None:
    if q.is_cuda:
        target = _target(q.get_device())
        return None if isinstance(target, str) else str(target).partition("\n")[0]
    if q.is_cpu:
        return None if _kernel.simulating else "CPU tensors stay there outside tilec.simulator"
    return f"tilec does not run on {q.device.type}"


def asks_for_math() -> bool:
    return not (
        cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled() or cuda.cudnn_sdp_enabled()
    )


def _why_not_now() -> str | None:
    if torch.compiler.is_exporting() or torch._C._get_tracing_state():
        return "an exported or traced program should not depend on tilec"
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return "tilec has no torch.func transforms or forward-mode derivatives"
    return "the program asked for the math back end" if asks_for_math() else None


def _why_not_their_kinds(
    q: Any, k: Any, v: Any, mask: Any, dropout_p: float, causal: bool
) -> str | None:
    for x in (q, k, v) if mask is None else (q, k, v, mask):
        if type(x) not in _PLAIN_TYPES:
            return f"an argument is a {type(x).__name__}"
        if x.is_nested or x.is_neg():
            return "an argument is a nested tensor or a negated view"
        if x.device != q.device or x.dim() < 2 or x.numel() == 0:
            return "an argument is empty, has fewer than two axes, or is on another device"
    if not (q.dtype in FLOATS and q.dtype == k.dtype == v.dtype):
        return "tilec takes query, key and value all in float16, bfloat16 or float32"
    if mask is not None and (causal or mask.dtype not in (torch.bool, torch.float32, q.dtype)):
        return "the mask comes with is_causal, or has another type than PyTorch takes"
    if q.shape[-1] > LARGEST_HEAD or v.shape[-1] > LARGEST_HEAD:
        return f"a head is larger than {LARGEST_HEAD}"
    return None if 0 <= dropout_p < 1 else "dropout_p is not from 0 to below 1"


def _shapes_fit(q: Any, k: Any, v: Any, mask: Any, enable_gqa: bool) -> bool:
    if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        return False
    leading = q.shape[:-2]
    if not leading == k.shape[:-2] == v.shape[:-2]:
        grouped = enable_gqa and min(q.dim(), k.dim(), v.dim()) > 2
        if grouped and (k.shape[-3] != v.shape[-3] or q.shape[-3] % k.shape[-3]):
            return False
        others = [(*x.shape[:-3], 1) if grouped else x.shape[:-2] for x in (k, v)]
        try:
            leading = torch.broadcast_shapes(leading, *others)
        except RuntimeError:
            return False
    scores = (*leading, q.shape[-2], k.shape[-2])
    return mask is None or (
        mask.dim() <= len(scores)
        and all(x == 1 or x == y for x, y in zip(mask.shape[::-1], scores[::-1], strict=False))
    )


def _why_slower_on_nvidia(q: Any, k: Any, v: Any, mask: Any, *options: Any) -> str | None:
    """docs/hopper.md has the measurements."""
    target, call = _target(q.get_device()), cuda.SDPAParams(q, k, v, mask, *options)
    if target in ("sm_90", "sm_90a") and cuda.can_use_cudnn_attention(call):
        # cuDNN would get a boolean mask as a bias, and skip no tile.
        skips = target == "sm_90a" and mask is not None and mask.dtype == torch.bool
        return None if skips and q.size(-1) in _FASTEST_HEADS else "cuDNN is as fast"
    if cuda.can_use_flash_attention(call):
        return "its FlashAttention is as fast"
    if q.dtype == torch.float32 and cuda.can_use_efficient_attention(call):
        return "its float32 kernel uses tensor cores"
    return None


def _weighs_speed(q: Any) -> bool:
    # While PyTorch exports, a look at a size would limit its range.
    return q.is_cuda and not (torch.version.hip or even_if_slower or torch.compiler.is_exporting())


def why_not_at_a_glance(q: Any, k: Any) -> str | None:
    """From the device and the amount of work, so the heads need not have been divided yet."""
    if _weighs_speed(q) and k.dim() > 1 and q.numel() * k.size(-2) < LEAST_WORK_ON_NVIDIA:
        return "it launches so small a call sooner"
    return _why_not_here(q)


def why_never(q: Any, k: Any, *rest: Any) -> str | None:
    """A reason that holds for all calls that `signature_of` in gate.c does not tell apart."""
    return why_not_at_a_glance(q, k) or (
        _why_slower_on_nvidia(q, k, *rest) if _weighs_speed(q) else None
    )


def why_not_these(
    q: Any, k: Any, v: Any, mask: Any, dropout_p: float, causal: bool, enable_gqa: bool
) -> str | None:
    """Invalid calls go to PyTorch too, which raises its own error."""
    return _why_not_their_kinds(q, k, v, mask, dropout_p, causal) or (
        None if _shapes_fit(q, k, v, mask, enable_gqa) else "the shapes do not fit together"
    )


def why_not(*call: Any) -> str | None:
    """None if tilec should serve a call that `why_never` lets through."""
    return _why_not_now() or why_not_these(*call)
