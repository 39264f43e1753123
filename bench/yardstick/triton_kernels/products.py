"""Dense products: GEMM, GEMV and convolution."""

import triton
import triton.language as tl

GROUP = tl.constexpr(8)


@triton.jit
def gemm(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, NT: tl.constexpr,
    a_scale: tl.tensor = None, b_scale: tl.tensor = None,
) -> None:  # fmt: skip
    """C = A B, with B stored N x K if NT and K x N otherwise. Integers come with scales."""
    tl.assume(M > 0)
    tl.assume(N > 0)
    tl.assume(K > 0)
    row, col = tl.swizzle2d(
        tl.program_id(1), tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), GROUP
    )
    rows = row * BM + tl.arange(0, BM)
    cols = col * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a_tile = a + ((rows % M)[:, None] * K + depth[None, :])
    if NT:
        b_tile = b + ((cols % N)[None, :] * K + depth[:, None])
    else:
        b_tile = b + (depth[:, None] * N + (cols % N)[None, :])
    acc = tl.zeros((BM, BN), tl.float32 if a_scale is None else tl.int32)
    for _ in range(K // BK):
        acc = tl.dot(tl.load(a_tile), tl.load(b_tile), acc, out_dtype=acc.dtype)
        a_tile += BK
        b_tile += BK if NT else BK * N
    if a_scale is not None:
        acc = acc * tl.load(a_scale + rows % M)[:, None] * tl.load(b_scale + cols % N)[None, :]
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + (rows[:, None] * N + cols[None, :]), acc.to(tl.float16), inside)


@triton.jit
def split_k(
    a: tl.tensor, b: tl.tensor, parts: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor, S: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """B is stored N x K, and each of the S parts is a whole number of steps."""
    tl.assume(K > 0)
    part, share = tl.program_id(2), K // (S * BK) * BK
    rows = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    cols = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    depth = part * share + tl.arange(0, BK)
    a_tile, b_tile = a + (rows * K + depth[None, :]), b + (cols * K + depth[:, None])
    acc = tl.zeros((BM, BN), tl.float32)
    for first in range(0, share, BK):
        acc = tl.dot(tl.load(a_tile + first), tl.load(b_tile + first), acc)
    tl.store(parts + ((part * M + rows) * N + cols), acc)


@triton.jit
def split_k_sum(
    parts: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, S: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    acc = tl.zeros((BLOCK,), tl.float32)
    for part in tl.static_range(S):
        acc += tl.load(parts + (part * M * N + places))
    tl.store(c + places, acc.to(tl.float16))


@triton.jit
def gemv(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, K: tl.tensor, BN: tl.constexpr, BK: tl.constexpr
) -> None:
    tl.assume(K > 0)
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    acc = tl.zeros((BN, BK), tl.float32)
    for first in range(0, K, BK):
        depth = first + tl.arange(0, BK)[None, :]
        weights = tl.load(b + (cols[:, None] * K + depth))
        acc += tl.load(a + depth).to(tl.float32) * weights.to(tl.float32)
    tl.store(c + cols, tl.sum(acc, 1).to(tl.float16))


@triton.jit
def conv2d(
    x: tl.tensor, w: tl.tensor, y: tl.tensor,
    H: tl.tensor, W: tl.tensor, C: tl.tensor, F: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """3 x 3 with a padding of 1, channels last, as an implicit GEMM."""
    tl.assume(H > 0)
    tl.assume(W > 0)
    tl.assume(C > 0)
    pixels = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    filters = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    row, column = pixels // W % H, pixels % W
    x_tile = x + (pixels * C + tl.arange(0, BK)[None, :])
    w_tile = w + (filters * 9 * C + tl.arange(0, BK)[:, None])
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(C // BK * 9):
        channel, down, across = i // 9 * BK, i // 3 % 3 - 1, i % 3 - 1
        inside = ((row + down).to(tl.uint32) < H) & ((column + across).to(tl.uint32) < W)
        patch = tl.load(x_tile + ((down * W + across) * C + channel), inside, 0)
        acc = tl.dot(patch, tl.load(w_tile + (i % 9 * C + channel)), acc)
    tl.store(y + (pixels * F + filters), acc.to(tl.float16))
