"""Attention with int8 scores over [batch * H, NQ, D] tensors, where NQ is whole groups."""

import triton
import triton.language as tl

LN2 = tl.constexpr(0.6931471805599453)
LOG2E = tl.constexpr(1.4426950408889634)
LAZY_SLACK = tl.constexpr(4 * 1.4426950408889634)
Q_GROUP, K_GROUP = tl.constexpr(128), tl.constexpr(64)


@triton.jit
def key_means(
    k: tl.tensor, key_means: tl.tensor, NQ: tl.tensor,
    D: tl.constexpr, BN: tl.constexpr, BD: tl.constexpr,
) -> None:  # fmt: skip
    head, columns = tl.program_id(1), tl.program_id(0) * BD + tl.arange(0, BD)
    tile = tl.arange(0, BN)[:, None] * D + columns[None, :]
    total = tl.zeros((BN, BD), tl.float32)
    for first in range(0, NQ, BN):
        total += tl.load(k + (head * NQ + first) * D + tile)
    tl.store(key_means + head * D + columns, tl.sum(total, 0) / NQ)


@triton.jit
def store_quantized(results: tl.tensor, scale_at: tl.tensor, x: tl.tensor) -> None:
    scale = tl.max(tl.abs(x)) / 127
    tl.store(results, tl.floor(x * (1 / scale) + 0.5).to(tl.int8))
    tl.store(scale_at, scale)


@triton.jit
def quantize(
    q: tl.tensor, k: tl.tensor, key_means: tl.tensor, q_int8: tl.tensor, k_int8: tl.tensor,
    q_scales: tl.tensor, k_scales: tl.tensor, q_shifts: tl.tensor, NQ: tl.tensor, D: tl.constexpr,
) -> None:  # fmt: skip
    """The first programs of a head each take a group of queries, and the others one of keys."""
    group, head, columns = tl.program_id(0), tl.program_id(1), tl.arange(0, D)[None, :]
    mean = tl.load(key_means + head * D + columns)
    if group < NQ // Q_GROUP:
        group += head * (NQ // Q_GROUP)
        queries = group * Q_GROUP + tl.arange(0, Q_GROUP)
        query = tl.load(q + (queries[:, None] * D + columns)).to(tl.float32)
        store_quantized(q_int8 + (queries[:, None] * D + columns), q_scales + group, query)
        tl.store(q_shifts + queries, tl.sum(query * mean, 1))
    else:
        group += head * (NQ // K_GROUP) - NQ // Q_GROUP
        keys = (group * K_GROUP + tl.arange(0, K_GROUP)[:, None]) * D + columns
        store_quantized(k_int8 + keys, k_scales + group, tl.load(k + keys).to(tl.float32) - mean)


@triton.jit
def forward(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, o: tl.tensor, lse: tl.tensor,
    q_scales: tl.tensor, k_scales: tl.tensor, q_shifts: tl.tensor, scale: tl.tensor, NQ: tl.tensor,
    D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, LAZY: tl.constexpr,
) -> None:  # fmt: skip
    tl.assume(NQ > 0)
    head = tl.program_id(1) * NQ
    own = head + tl.program_id(0) * BM
    rows, columns = own + tl.arange(0, BM), tl.arange(0, D)[None, :]
    tile = tl.arange(0, BN)[:, None] * D + columns
    query = tl.load(q + (rows[:, None] * D + columns))
    q_factor = tl.load(q_scales + own // Q_GROUP) * (scale * LOG2E)
    acc = tl.zeros((BM, D), tl.float32)
    base = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    for first in range(head, head + NQ, BN):
        factor = q_factor * tl.load(k_scales + first // K_GROUP)
        score = tl.dot(query, tl.trans(tl.load(k + first * D + tile))).to(tl.float32)
        peak = tl.maximum(base, tl.max(score, 1) * factor)
        if tl.max(peak - base) > LAZY_SLACK if LAZY else True:
            decay = tl.exp2(base - peak)
            acc, total, base = acc * decay[:, None], total * decay, peak
        weight = tl.exp2(score * factor - base[:, None])
        total += tl.sum(weight, 1)
        acc = tl.dot(weight.to(tl.float16), tl.load(v + first * D + tile), acc)
    tl.store(o + (rows[:, None] * D + columns), (acc * (1 / total)[:, None]).to(tl.float16))
    tl.store(lse + rows, (base + tl.log2(total)) * LN2 + tl.load(q_shifts + rows) * scale)
