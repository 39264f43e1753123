"""Cross-entropy, of given logits and fused with the product that makes them."""

import triton
import triton.language as tl

SWIZZLE = tl.constexpr(8)


@triton.jit
def cross_entropy(
    logits: tl.tensor, targets: tl.tensor, ignore_index: tl.tensor, loss: tl.tensor, lse: tl.tensor,
    N: tl.tensor, BN: tl.constexpr,
) -> None:  # fmt: skip
    tl.assume(N > 0)
    row = tl.program_id(0)
    logits += row * N
    top, total = float("-inf"), 0.0
    for first in range(0, N, BN):
        cols = first + tl.arange(0, BN)
        z = tl.load(logits + cols, cols < N, float("-inf")).to(tl.float32)
        peak = tl.maximum(top, tl.max(z))
        total = total * tl.exp(top - peak) + tl.sum(tl.exp(z - peak))
        top = peak
    target = tl.load(targets + row)
    chosen = tl.load(logits + target, target != ignore_index)
    tl.store(loss + row, tl.where(target == ignore_index, 0.0, top - chosen + tl.log(total)))
    tl.store(lse + row, top + tl.log(total))


@triton.jit
def logit_gradients(
    z: tl.tensor, rows: tl.tensor, cols: tl.tensor, targets: tl.tensor, ignore_index: tl.tensor,
    lse: tl.tensor, dloss: tl.tensor,
) -> tl.tensor:  # fmt: skip
    target = tl.load(targets + rows)
    excess = tl.exp(z - tl.load(lse + rows)) - (cols == target).to(tl.float32)
    return tl.where(target == ignore_index, 0.0, excess * tl.load(dloss + rows)).to(tl.float16)


@triton.jit
def cross_entropy_backward(
    logits: tl.tensor, targets: tl.tensor, ignore_index: tl.tensor, lse: tl.tensor,
    dloss: tl.tensor, dlogits: tl.tensor, N: tl.tensor, BN: tl.constexpr,
) -> None:  # fmt: skip
    row, cols = tl.program_id(1), tl.program_id(0) * BN + tl.arange(0, BN)
    z = tl.load(logits + row * N + cols, cols < N).to(tl.float32)
    result = logit_gradients(z, row, cols, targets, ignore_index, lse, dloss)
    tl.store(dlogits + row * N + cols, result, cols < N)


@triton.jit
def place(rows: tl.tensor, columns: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """This workgroup's row and column of tiles, taken SWIZZLE rows at a time."""
    band, within = tl.program_id(0) // (SWIZZLE * columns), tl.program_id(0) % (SWIZZLE * columns)
    height = tl.minimum(rows - band * SWIZZLE, SWIZZLE)
    return band * SWIZZLE + within % height, within // height


@triton.jit
def logits_of(
    x: tl.tensor, w: tl.tensor, rows: tl.tensor, cols: tl.tensor, K: tl.tensor, BK: tl.constexpr
) -> tl.tensor:
    tl.assume(K > 0)
    x += rows[:, None] * K + tl.arange(0, BK)[None, :]
    w += cols[None, :] * K + tl.arange(0, BK)[:, None]
    acc = tl.zeros((rows.shape[0], cols.shape[0]), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(tl.load(x + k), tl.load(w + k), acc)
    return acc


@triton.jit
def linear(
    x: tl.tensor, w: tl.tensor, targets: tl.tensor, part_lse: tl.tensor, part_logit: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor, S: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    m, part = place(M // BM, S)
    rows, length = m * BM + tl.arange(0, BM), N // S
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    chosen = tl.zeros((BM,), tl.float32)
    for first in range(part * length, (part + 1) * length, BN):
        cols = first + tl.arange(0, BN)
        z = logits_of(x, w, rows, cols, K, BK)
        peak = tl.maximum(top, tl.max(z, 1))
        total = total * tl.exp(top - peak) + tl.sum(tl.exp(z - peak[:, None]), 1)
        top = peak
        chosen += tl.sum(tl.where(cols[None, :] == tl.load(targets + rows)[:, None], z, 0.0), 1)
    tl.store(part_lse + rows * S + part, top + tl.log(total))
    tl.store(part_logit + rows * S + part, chosen)


@triton.jit
def linear_join(
    part_lse: tl.tensor, part_logit: tl.tensor, targets: tl.tensor, ignore_index: tl.tensor,
    loss: tl.tensor, lse: tl.tensor, S: tl.constexpr, BM: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    at = rows[:, None] * S + tl.arange(0, S)[None, :]
    parts = tl.load(part_lse + at)
    top = tl.max(parts, 1)
    whole = top + tl.log(tl.sum(tl.exp(parts - top[:, None]), 1))
    own = whole - tl.sum(tl.load(part_logit + at), 1)
    tl.store(loss + rows, tl.where(tl.load(targets + rows) == ignore_index, 0.0, own))
    tl.store(lse + rows, whole)


@triton.jit
def linear_dlogits(
    x: tl.tensor, w: tl.tensor, targets: tl.tensor, ignore_index: tl.tensor, lse: tl.tensor,
    dloss: tl.tensor, first: tl.tensor, dlogits: tl.tensor,
    M: tl.tensor, K: tl.tensor, WIDTH: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    m, n = place(M // BM, WIDTH // BN)
    rows, cols = m * BM + tl.arange(0, BM), n * BN + tl.arange(0, BN)
    z = logits_of(x, w, rows, first + cols, K, BK)
    rows, cols = rows[:, None], cols[None, :]
    result = logit_gradients(z, rows, first + cols, targets, ignore_index, lse, dloss)
    tl.store(dlogits + (rows * WIDTH + cols), result)


@triton.jit
def linear_dx(
    dlogits: tl.tensor, w: tl.tensor, dx: tl.tensor, M: tl.tensor, K: tl.tensor, WIDTH: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    tl.assume(WIDTH > 0)
    m, n = place(M // BM, K // BN)
    rows, cols = (m * BM + tl.arange(0, BM))[:, None], (n * BN + tl.arange(0, BN))[None, :]
    dlogits += rows * WIDTH + tl.arange(0, BK)[None, :]
    w += tl.arange(0, BK)[:, None] * K + cols
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, WIDTH, BK):
        acc = tl.dot(tl.load(dlogits + k), tl.load(w + k * K), acc)
    tl.store(dx + (rows * K + cols), tl.load(dx + (rows * K + cols)) + acc)
