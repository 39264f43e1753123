"""Kernels that stream rows through memory. A norm holds its whole row in registers."""

import triton
import triton.language as tl


@triton.jit
def rms_norm(
    x: tl.tensor, weight: tl.tensor, epsilon: tl.tensor, y: tl.tensor,
    N: tl.constexpr, BM: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, N)[None, :]
    at = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * N + cols
    values = tl.load(x + at).to(tl.float32)
    gain = tl.rsqrt(tl.sum(values * values, 1) / N + epsilon)[:, None]
    tl.store(y + at, (values * gain * tl.load(weight + cols)).to(tl.float16))


@triton.jit
def layer_norm(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, epsilon: tl.tensor, y: tl.tensor,
    N: tl.constexpr, BM: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, N)[None, :]
    at = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * N + cols
    values = tl.load(x + at).to(tl.float32)
    values -= (tl.sum(values, 1) / N)[:, None]
    gain = tl.rsqrt(tl.sum(values * values, 1) / N + epsilon)[:, None]
    result = values * gain * tl.load(weight + cols) + tl.load(bias + cols)
    tl.store(y + at, result.to(tl.float16))


@triton.jit
def softmax(x: tl.tensor, scale: tl.tensor, y: tl.tensor, N: tl.tensor, BN: tl.constexpr) -> None:
    """Online, in two passes over a row of any length. The scale is positive."""
    tl.assume(N > 0)
    x += tl.program_id(0) * N
    y += tl.program_id(0) * N
    top, total = float("-inf"), 0.0
    for first in range(0, N, BN):
        cols = first + tl.arange(0, BN)
        logits = tl.load(x + cols, cols < N, float("-inf")).to(tl.float32) * scale
        peak = tl.maximum(top, tl.max(logits))
        total = total * tl.exp(top - peak) + tl.sum(tl.exp(logits - peak))
        top = peak
    share = 1 / total
    for first in range(0, N, BN):
        cols = first + tl.arange(0, BN)
        logits = tl.load(x + cols, cols < N).to(tl.float32) * scale
        tl.store(y + cols, (tl.exp(logits - top) * share).to(tl.float16), cols < N)


@triton.jit
def short_softmax(
    x: tl.tensor, scale: tl.tensor, y: tl.tensor, N: tl.constexpr, BM: tl.constexpr
) -> None:
    at = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * N + tl.arange(0, N)[None, :]
    logits = tl.load(x + at).to(tl.float32) * scale
    weights = tl.exp(logits - tl.max(logits, 1)[:, None])
    tl.store(y + at, (weights * (1 / tl.sum(weights, 1))[:, None]).to(tl.float16))


@triton.jit
def softmax_split(
    x: tl.tensor, scale: tl.tensor, peaks: tl.tensor, totals: tl.tensor, N: tl.tensor,
    S: tl.constexpr, LENGTH: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    part, row = tl.program_id(0), tl.program_id(1)
    end = tl.minimum((part + 1) * LENGTH, N)
    top, total = float("-inf"), 0.0
    for first in range(part * LENGTH, end, BN):
        cols = first + tl.arange(0, BN)
        logits = tl.load(x + row * N + cols, cols < end, float("-inf")).to(tl.float32) * scale
        peak = tl.maximum(top, tl.max(logits))
        total = total * tl.exp(top - peak) + tl.sum(tl.exp(logits - peak))
        top = peak
    tl.store(peaks + row * S + part, top)
    tl.store(totals + row * S + part, total)


@triton.jit
def softmax_join(
    x: tl.tensor, scale: tl.tensor, peaks: tl.tensor, totals: tl.tensor, y: tl.tensor,
    N: tl.tensor, S: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    row, cols = tl.program_id(1), tl.program_id(0) * BN + tl.arange(0, BN)
    logits = tl.load(x + row * N + cols, cols < N).to(tl.float32) * scale
    parts = row * S + tl.arange(0, S)
    tops = tl.load(peaks + parts)
    top = tl.max(tops)
    share = 1 / tl.sum(tl.load(totals + parts) * tl.exp(tops - top))
    tl.store(y + row * N + cols, (tl.exp(logits - top) * share).to(tl.float16), cols < N)


@triton.jit
def prefix_sum(x: tl.tensor, y: tl.tensor, N: tl.tensor, BN: tl.constexpr) -> None:
    """Along a row of any length."""
    tl.assume(N > 0)
    x += tl.program_id(0) * N
    y += tl.program_id(0) * N
    carry = 0.0
    for first in range(0, N, BN):
        cols = first + tl.arange(0, BN)
        values = tl.load(x + cols, cols < N, 0)
        tl.store(y + cols, carry + tl.cumsum(values), cols < N)
        carry += tl.sum(values)


@triton.jit
def to_fp8(x: tl.tensor, y: tl.tensor, N: tl.tensor, BN: tl.constexpr) -> None:
    at = tl.program_id(0) * BN + tl.arange(0, BN)
    tl.store(y + at, tl.load(x + at, at < N).to(tl.float8e4nv), at < N)
