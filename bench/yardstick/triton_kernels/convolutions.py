"""Convolutions with their channels last."""

import triton
import triton.language as tl


@triton.jit
def convolve(
    x: tl.tensor, w: tl.tensor, y: tl.tensor,
    H: tl.tensor, W: tl.tensor, C: tl.tensor, F: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    G: tl.constexpr = 1, D: tl.tensor = None,
) -> None:  # fmt: skip
    """Three taps and a padding of 1 on each axis, as an implicit GEMM. D is a video's depth."""
    tl.assume(H > 0)
    tl.assume(W > 0)
    tl.assume(C > 0)
    TAPS: tl.constexpr = 9 if D is None else 27
    group = tl.program_id(0) % G
    pixels = (tl.program_id(0) // G * BM + tl.arange(0, BM))[:, None]
    filters = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    row, column = pixels // W % H, pixels % W
    filters += group * F
    x_tile = x + ((pixels * G + group) * C + tl.arange(0, BK)[None, :])
    w_tile = w + (filters * TAPS * C + tl.arange(0, BK)[:, None])
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(C // BK * TAPS):
        channel, down, across = i // TAPS * BK, i // 3 % 3 - 1, i % 3 - 1
        inside = ((row + down).to(tl.uint32) < H) & ((column + across).to(tl.uint32) < W)
        if D is not None:
            deep = i // 9 % 3 - 1
            inside &= (pixels // (H * W) % D + deep).to(tl.uint32) < D
            down += deep * H
        patch = tl.load(x_tile + ((down * W + across) * G * C + channel), inside, 0)
        acc = tl.dot(patch, tl.load(w_tile + (i % TAPS * C + channel)), acc)
    tl.store(y + (pixels * G * F + filters), acc.to(tl.float16))


@triton.jit
def depthwise(
    x: tl.tensor, w: tl.tensor, y: tl.tensor, H: tl.tensor, W: tl.tensor, C: tl.tensor,
    BM: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    """3 x 3 with a padding of 1."""
    pixels = (tl.program_id(1) * BM + tl.arange(0, BM))[:, None]
    cols = (tl.program_id(0) * BC + tl.arange(0, BC))[None, :]
    row, column, at = pixels // W % H, pixels % W, pixels * C + cols
    acc = tl.zeros((BM, BC), tl.float32)
    for tap in tl.static_range(9):
        down, across = tap // 3 - 1, tap % 3 - 1
        inside = ((row + down).to(tl.uint32) < H) & ((column + across).to(tl.uint32) < W)
        patch = tl.load(x + at + (down * W + across) * C, inside, 0)
        acc += patch.to(tl.float32) * tl.load(w + cols * 9 + tap)
    tl.store(y + at, acc.to(tl.float16))


@triton.jit
def causal(
    x: tl.tensor, w: tl.tensor, y: tl.tensor, T: tl.tensor, C: tl.tensor,
    BT: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    """Four taps, and SiLU."""
    tokens = (tl.program_id(1) * BT + tl.arange(0, BT))[:, None]
    cols = (tl.program_id(0) * BC + tl.arange(0, BC))[None, :]
    at = (tl.program_id(2) * T + tokens) * C + cols
    acc = tl.zeros((BT, BC), tl.float32)
    for back in tl.static_range(4):
        earlier = tl.load(x + at - back * C, tokens >= back, 0)
        acc += earlier.to(tl.float32) * tl.load(w + cols * 4 + (3 - back))
    tl.store(y + at, (acc * tl.sigmoid(acc)).to(tl.float16))
