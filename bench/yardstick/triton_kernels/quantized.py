"""Products with quantised weights, which but for AWQ's have a row for each output."""

import triton
import triton.language as tl

GROUP = tl.constexpr(128)


@triton.jit
def int4_gemm(
    a: tl.tensor, w_i32: tl.tensor, scales: tl.tensor, c: tl.tensor, N: tl.tensor, K: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """BK is at most a GROUP."""
    tl.assume(K > 0)
    rows = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    words = tl.multiple_of(K // 8, 16)
    a_tile = a + (rows * K + tl.arange(0, BK)[None, :])
    w_tile = w_i32 + (cols[:, None] * words + tl.arange(0, BK // 8)[None, :])
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(K // BK):
        packed = tl.load(w_tile + i * (BK // 8))
        codes = tl.reshape(packed[:, :, None] >> 4 * tl.arange(0, 8)[None, None, :], (BN, BK)) & 15
        scale = tl.load(scales + cols * (K // GROUP) + i * BK // GROUP)
        weights = (codes - 8).to(tl.float16) * scale[:, None]
        acc = tl.dot(tl.load(a_tile + i * BK), tl.trans(weights), acc)
    tl.store(c + (rows * N + cols[None, :]), acc.to(tl.float16))


@triton.jit
def q4_0_gemv(
    a: tl.tensor, w: tl.tensor, w_f16: tl.tensor, c: tl.tensor, K: tl.tensor,
    BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    tl.assume(K > 0)
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    byte = tl.arange(0, 16)[None, None, :]
    acc = tl.zeros((BN, BK // 32, 16), tl.float32)
    for first in range(0, K // 32, BK // 32):
        block = first + tl.arange(0, BK // 32)[None, :, None]
        start = cols[:, None, None] * (K // 32) + block
        codes = tl.load(w + (start * 18 + 2 + byte)).to(tl.int32)
        low = ((codes & 15) - 8) * tl.load(a + (block * 32 + byte)).to(tl.float32)
        high = ((codes >> 4) - 8) * tl.load(a + (block * 32 + 16 + byte)).to(tl.float32)
        acc += (low + high) * tl.load(w_f16 + start * 9).to(tl.float32)
    tl.store(c + cols, tl.sum(tl.sum(acc, 2), 1).to(tl.float16))


@triton.jit
def decode_q4_k(
    w: tl.tensor, w_f16: tl.tensor, block: tl.tensor, part: tl.tensor,
    BN: tl.constexpr, BK: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Weights part * BK +: BK of each row's block."""
    sub = part * (BK // 32) + tl.arange(0, BK // 32)[None, :]
    packed = w + (block * 144 + 4 + sub % 4)
    a, b, c = tl.load(packed), tl.load(packed + 4), tl.load(packed + 8)
    scale = tl.where(sub < 4, a & 63, (c & 15) | (a >> 6 << 4)).to(tl.float16)
    least = tl.where(sub < 4, b & 63, (c >> 4) | (b >> 6 << 4)).to(tl.float16)
    scale *= tl.load(w_f16 + block * 72)
    least *= tl.load(w_f16 + block * 72 + 1)
    pairs = tl.load(w + (block * 144 + 16 + part * (BK // 2) + tl.arange(0, BK // 2)[None, :]))
    shifts = (4 * tl.arange(0, 2)).to(tl.uint8)[None, None, :, None]
    codes = tl.reshape(tl.reshape(pairs, (BN, BK // 64, 1, 32)) >> shifts & 15, (BN, BK // 32, 32))
    return tl.reshape(codes.to(tl.float16) * scale[:, :, None] - least[:, :, None], (BN, BK))


@triton.jit
def decode_q6_k(
    w: tl.tensor, w_f16: tl.tensor, block: tl.tensor, part: tl.tensor,
    BN: tl.constexpr, BK: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The same; BK is 64 or 128."""
    half, byte = part * BK // 128, tl.arange(0, 32)[None, None, :]
    quarter = part * BK % 128 // 32 + tl.arange(0, BK // 32)[None, :, None]
    start = block[:, :, None] * 210
    low = tl.load(w + (start + half * 64 + quarter % 2 * 32 + byte)) >> quarter // 2 * 4 & 15
    high = tl.load(w + (start + 128 + half * 32 + byte)) >> quarter * 2 & 3
    codes = tl.reshape((low | high << 4) - 32, (BN, BK // 16, 16))
    scale = tl.load(w + (block * 210 + 192 + part * (BK // 16) + tl.arange(0, BK // 16)[None, :]))
    scale = scale.to(tl.int8, bitcast=True).to(tl.float16) * tl.load(w_f16 + block * 105 + 104)
    return tl.reshape(codes.to(tl.float16) * scale[:, :, None], (BN, BK))


@triton.jit
def k_quant_gemm(
    w: tl.tensor, w_f16: tl.tensor, a: tl.tensor, c: tl.tensor, N: tl.tensor, K: tl.tensor,
    BYTES: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    tl.assume(K > 0)
    rows = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    a_tile = a + (rows * K + tl.arange(0, BK)[None, :])
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(K // BK):
        block, part = cols[:, None] * (K // 256) + i // (256 // BK), i % (256 // BK)
        if BYTES == 144:
            weights = decode_q4_k(w, w_f16, block, part, BN, BK)
        else:
            weights = decode_q6_k(w, w_f16, block, part, BN, BK)
        acc = tl.dot(tl.load(a_tile + i * BK), tl.trans(weights), acc)
    tl.store(c + (rows * N + cols[None, :]), acc.to(tl.float16))


@triton.jit
def q4_k_experts(
    a: tl.tensor, offsets: tl.tensor, order: tl.tensor, w: tl.tensor, w_f16: tl.tensor,
    c: tl.tensor, E: tl.tensor, N: tl.tensor, K: tl.tensor,
    TOP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """Expert e's tiles are numbered from offsets[e] // BM + e on."""
    tl.assume(K > 0)
    tile, expert, high = tl.program_id(1), 0, E
    while high - expert > 1:
        middle = (expert + high) // 2
        reached = tl.load(offsets + middle) // BM + middle <= tile
        expert, high = tl.where(reached, middle, expert), tl.where(reached, high, middle)
    begin, end = tl.load(offsets + expert), tl.load(offsets + expert + 1)
    row = begin + (tile - begin // BM - expert) * BM
    if row >= end:
        return
    places = row + tl.arange(0, BM)
    pairs = tl.load(order + tl.minimum(places, end - 1))[:, None]
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    a_tile = a + (pairs // TOP * K + tl.arange(0, BK)[None, :])
    first_block = (expert * N + cols[:, None]) * (K // 256)
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(K // BK):
        weights = decode_q4_k(w, w_f16, first_block + i // (256 // BK), i % (256 // BK), BN, BK)
        acc = tl.dot(tl.load(a_tile + i * BK), tl.trans(weights), acc)
    tl.store(c + (pairs * N + cols[None, :]), acc.to(tl.float16), places[:, None] < end)


@triton.jit
def six_bits(own: tl.tensor, rest: tl.tensor, run: tl.tensor) -> tl.tensor:
    word = tl.where(run < 4, own, rest & 0x0F0F0F0F | own >> 2 & 0x30303030)
    return (word >> 8 * (run % 4) & 63).to(tl.float32)


@triton.jit
def q4_k_gemv(
    a: tl.tensor, w: tl.tensor, w_f16: tl.tensor, w_i32: tl.tensor, c: tl.tensor, K: tl.tensor,
    BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """Each 32 bytes hold two runs of weights, which are summed and then scaled."""
    tl.assume(K > 0)
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    pair, byte = tl.arange(0, BK // 64)[None, :], tl.arange(0, 32)[None, None, :]
    acc = tl.zeros((BN, BK // 64), tl.float32)
    for first in range(0, K, BK):
        block = cols[:, None] * (K // 256) + first // 256 + pair // 4
        codes = tl.load(w + ((block * 144 + 16 + pair % 4 * 32)[:, :, None] + byte))
        d, dmin = tl.load(w_f16 + block * 72), tl.load(w_f16 + block * 72 + 1)
        scales, least = tl.load(w_i32 + block * 36 + 1), tl.load(w_i32 + block * 36 + 2)
        rest = tl.load(w_i32 + block * 36 + 3)
        for half in tl.static_range(2):
            x = tl.load(a + (first + pair[:, :, None] * 64 + half * 32 + byte)).to(tl.float32)
            run = pair % 4 * 2 + half
            acc += tl.sum(x * (codes >> 4 * half & 15), 2) * (d * six_bits(scales, rest, run))
            acc -= tl.sum(x, 2) * (dmin * six_bits(least, rest >> 4, run))
    tl.store(c + cols, tl.sum(acc, 1).to(tl.float16))


@triton.jit
def awq_gemv(
    a: tl.tensor, qweight: tl.tensor, qzeros: tl.tensor, scales: tl.tensor, parts: tl.tensor,
    N: tl.tensor, K: tl.tensor, S: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    """BK is at most a GROUP. Runs of eight inputs are summed and then scaled."""
    tl.assume(K > 0)
    part, share = tl.program_id(1), K // (S * BK) * BK
    words = (tl.program_id(0) * (BN // 8) + tl.arange(0, BN // 8))[None, :, None]
    output = tl.arange(0, 8)[None, None, :]
    shifts, pitch = (output // 2 + output % 2 * 4) * 4, tl.multiple_of(N // 8, 16)
    acc = tl.zeros((BK // 8, BN // 8, 8), tl.float32)
    for first in range(part * share, (part + 1) * share, BK):
        zeros = tl.load(qzeros + (first // GROUP * pitch + words)) >> shifts & 15
        sums = tl.zeros((BK // 8, BN // 8, 8), tl.float32)
        for step in tl.static_range(8):
            depth = (first + tl.arange(0, BK // 8) * 8 + step)[:, None, None]
            codes = tl.load(qweight + (depth * pitch + words)) >> shifts & 15
            sums += tl.load(a + depth).to(tl.float32) * (codes - zeros)
        acc += sums * tl.load(scales + (first // GROUP * N + words * 8 + output))
    total = tl.sum(acc, 0, keep_dims=True)
    tl.store(parts + (part * N + words * 8 + output), total)
