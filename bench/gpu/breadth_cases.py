"""The workloads of breadth.py. Each call launches, and returns its results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tilec
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .timing import DEVICE

Call = Callable[[], Sequence[Any]]
BACKENDS = {
    "FlashAttention-2": SDPBackend.FLASH_ATTENTION,
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "memory-efficient": SDPBackend.EFFICIENT_ATTENTION,
}
VOCABULARY = 151936
WEIGHTS = (28672, 8192)


@dataclass
class Case:
    ours: Call
    rivals: dict[str, Call]
    comparable: bool = True  # the rivals compute the same
    captured: bool = True  # timed as a graph, so that launches cost nothing


def _random(*shape: int, dtype: Any = torch.float16) -> Any:
    return torch.randn(shape, device=DEVICE).to(dtype)


def _kernel(file: str, written: str, parameters: dict[str, object], **arguments: Any) -> Call:
    kernel = tilec.compile(tilec.LIBRARY_DIR / file, fast_math=True, parameters=parameters)

    def call() -> list[Any]:
        kernel(**arguments)
        return [arguments[written]]

    return call


def _pytorch_attention(backend: Any, tensors: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    with sdpa_kernel(backend):
        return [functional.scaled_dot_product_attention(*tensors, **options)]


def _backends(tensors: Sequence[Any], options: dict[str, Any]) -> dict[str, Call]:
    return {n: partial(_pytorch_attention, b, tensors, options) for n, b in BACKENDS.items()}


def _attention(sizes: Sequence[int], training: Any = None, **options: Any) -> Case:
    """Batch, heads, key heads, queries, keys and head size. `training` is the tensors' type."""
    batch, heads, key_heads, queries, keys, size = sizes
    shapes = (heads, queries), (key_heads, keys), (key_heads, keys)
    tensors = [_random(batch, *shape, size, dtype=training or torch.float16) for shape in shapes]
    options["enable_gqa"] = heads != key_heads

    def ours() -> list[Any]:
        return [tilec.scaled_dot_product_attention(*tensors, **options)]

    rivals = _backends(tensors, options)
    if training is None:
        return Case(ours, rivals)
    upstream = torch.randn_like(tensors[0])
    for tensor in tensors:
        tensor.requires_grad_()

    def with_gradients(forward: Call) -> Call:
        return lambda: torch.autograd.grad(forward(), tensors, upstream)

    rivals = {name: with_gradients(call) for name, call in rivals.items()}
    return Case(with_gradients(ours), rivals, "dropout_p" not in options, captured=False)


def _masked(length: int, boolean: bool) -> Case:
    mask = _random(4, 1, length, length)
    return _attention((4, 16, 16, length, length, 64), attn_mask=mask > -1 if boolean else mask)


def _cached(batch: int, keys: int) -> Case:
    q, k, v = _random(batch, 1, 32, 128), *(_random(batch, keys, 8, 128) for _ in range(2))
    rivals = _backends([x.transpose(1, 2) for x in (q, k, v)], {"enable_gqa": True})
    return Case(lambda: [tilec.flash_attn_with_kvcache(q, k, v).transpose(1, 2)], rivals)


def _gemm(m: int, n: int, k: int, dtype: Any = torch.float16) -> Case:
    a, b, c = (_random(*shape, dtype=dtype) for shape in ((m, k), (n, k), (m, n)))
    ours = _kernel("gemm/gemm.tile", "c", {"TB": True}, a=a, b=b, c=c)
    return Case(ours, {"cuBLAS": lambda: [functional.linear(a, b)]})


def _fp8_gemm(size: int) -> Case:
    a, b = (_random(size, size, dtype=torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device=DEVICE)
    ours = _kernel("gemm/gemm.tile", "c", {"TB": True}, a=a, b=b, c=_random(size, size))
    scaled = partial(torch._scaled_mm, a, b.T, one, one, out_dtype=torch.float16)
    return Case(ours, {"cuBLAS": lambda: [scaled()]})


def _gemv() -> Case:
    a, b = _random(1, WEIGHTS[1]), _random(*WEIGHTS)
    ours = _kernel("gemm/gemv.tile", "c", {}, a=a, b=b, c=_random(1, WEIGHTS[0]))
    return Case(ours, {"cuBLAS": lambda: [functional.linear(a, b)]})


def _q4_0(file: str, rows: int, dense_outputs: int) -> Case:
    n, k = WEIGHTS
    a, dense = _random(rows, k), _random(dense_outputs, k)
    w = torch.randint(0, 60, (n, k // 32, 18), device=DEVICE, dtype=torch.uint8)
    ours = _kernel(file, "c", {"FORMAT": "Q4_0"}, a=a, w=w, c=_random(rows, n))
    return Case(ours, {"cuBLAS": lambda: [functional.linear(a, dense)]}, comparable=False)


def _rms_norm(rows: int, columns: int) -> Case:
    x, weight, y = _random(rows, columns), _random(columns), _random(rows, columns)
    ours = _kernel("layers/rms_norm.tile", "y", {}, x=x, weight=weight, epsilon=1e-6, y=y)
    return Case(ours, {"PyTorch": lambda: [functional.rms_norm(x, (columns,), weight)]})


def _softmax(rows: int, columns: int) -> Case:
    x, y = _random(rows, columns), _random(rows, columns)
    ours = _kernel("layers/softmax.tile", "y", {}, x=x, scale=1.0, y=y)
    return Case(ours, {"PyTorch": lambda: [x.softmax(-1)]})


def _top_k(rows: int, count: int) -> Case:
    x, values = _random(rows, VOCABULARY), _random(rows, count)
    indices = torch.zeros_like(values, dtype=torch.int32)
    ours = _kernel("layers/top_k.tile", "values", {"K": count}, x=x, values=values, indices=indices)
    return Case(ours, {"PyTorch": lambda: [x.topk(count).values]})


def _convolution(channels: int) -> Case:
    x, y = (_random(2, 128, 128, channels) for _ in range(2))
    w = _random(channels, 3, 3, channels)
    theirs = partial(functional.conv2d, x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1)
    ours = _kernel("layers/conv2d.tile", "y", {"PAD_H": 1}, x=x, w=w, y=y)
    return Case(ours, {"cuDNN": lambda: [theirs().permute(0, 2, 3, 1)]})


_causal = partial(_attention, is_causal=True)
CASES: dict[str, Callable[[], Case]] = {
    "forward, 1×24×4096×64": partial(_attention, (1, 24, 24, 4096, 4096, 64)),
    "forward, 4×16×4096×128, causal": partial(_causal, (4, 16, 16, 4096, 4096, 128)),
    "forward, D=256, causal": partial(_causal, (2, 16, 16, 4096, 4096, 256)),
    "forward, D=512": partial(_attention, (1, 1, 1, 16384, 16384, 512)),
    "forward, D=40": partial(_attention, (2, 8, 8, 4096, 4096, 40)),
    "forward, 77 keys": partial(_attention, (2, 10, 10, 4096, 77, 64)),
    "forward, 197 tokens": partial(_attention, (64, 12, 12, 197, 197, 64)),
    "forward, boolean mask, 2048": partial(_masked, 2048, boolean=True),
    "forward, bias, 2047": partial(_masked, 2047, boolean=False),
    "training, 4×16×4096×128": partial(_causal, (4, 16, 16, 4096, 4096, 128), torch.float16),
    "training, grouped bf16": partial(_causal, (1, 32, 8, 4096, 4096, 128), torch.bfloat16),
    "training, D=256": partial(_causal, (2, 8, 8, 2048, 2048, 256), torch.float16),
    "training, dropout": partial(
        _attention, (8, 12, 12, 1024, 1024, 64), torch.float16, dropout_p=0.1
    ),
    "decoding, 1×8192": partial(_attention, (1, 32, 8, 1, 8192, 128)),
    "decoding, 32×4096": partial(_attention, (32, 32, 8, 1, 4096, 128)),
    "decoding with a cache, 1×8192": partial(_cached, 1, 8192),
    "decoding with a cache, 32×4096": partial(_cached, 32, 4096),
    "GEMM, 4096×4096×4096": partial(_gemm, 4096, 4096, 4096),
    "GEMM, 512×14336×4096": partial(_gemm, 512, 14336, 4096),
    "GEMM, 64×4096×4096": partial(_gemm, 64, 4096, 4096),
    "GEMM, 1024×1024×1024": partial(_gemm, 1024, 1024, 1024),
    "GEMM, 1024×50257×768": partial(_gemm, 1024, 50257, 768),
    "GEMM, f32": partial(_gemm, 4096, 4096, 4096, torch.float32),
    "GEMM, fp8": partial(_fp8_gemm, 4096),
    "GEMM, Q4_0, 512 rows, beside f16": partial(_q4_0, "gemm/quantized.tile", 512, WEIGHTS[0]),
    "GEMV": _gemv,
    "GEMV, Q4_0, beside as many bytes": partial(_q4_0, "gemm/gemv.tile", 1, WEIGHTS[0] * 18 // 64),
    "RMS norm": partial(_rms_norm, 16384, 4096),
    "softmax": partial(_softmax, 16384, 4096),
    "softmax of a vocabulary": partial(_softmax, 8, VOCABULARY),
    "top 40 of a vocabulary": partial(_top_k, 8, 40),
    "convolution, 3×3, 512 channels": partial(_convolution, 512),
}
