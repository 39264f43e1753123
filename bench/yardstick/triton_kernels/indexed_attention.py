"""Attention whose keys are found through a table: paged MLA decoding, and lists of blocks."""

import triton
import triton.language as tl

LN2 = tl.constexpr(0.6931471805599453)
LOG2E = tl.constexpr(1.4426950408889634)
LATENT, ROTARY, PAGE = tl.constexpr(512), tl.constexpr(64), tl.constexpr(64)
D, GROUP, BLOCK = tl.constexpr(128), tl.constexpr(16), tl.constexpr(64)
MASK_BLOCK = tl.constexpr(128)
LAZY_SLACK = tl.constexpr(4 * 1.4426950408889634)


@triton.jit
def softmax_step(
    acc: tl.tensor, top: tl.tensor, total: tl.tensor, logits: tl.tensor, values: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    peak = tl.maximum(top, tl.max(logits, 1))
    weight, decay = tl.exp2(logits - peak[:, None]), tl.exp2(top - peak)
    acc = tl.dot(weight.to(tl.float16), values, acc * decay[:, None])
    return acc, peak, total * decay + tl.sum(weight, 1)


@triton.jit
def mla_decode(
    q: tl.tensor, k: tl.tensor, block_table: tl.tensor, cache_seqlens: tl.tensor, scale: tl.tensor,
    o: tl.tensor, lse: tl.tensor,
    BLOCKS: tl.tensor, B: tl.tensor, H: tl.constexpr, SPLITS: tl.constexpr,
    BH: tl.constexpr, BN: tl.constexpr, DEPTH: tl.constexpr, HALVES: tl.constexpr,
) -> None:  # fmt: skip
    """Each split takes its share of a sequence's keys. DEPTH is as in attention.py.

    With HALVES, the product with the values is cut too, so that half as many are held at once.
    """
    heads = tl.program_id(0) * BH + tl.arange(0, BH)
    split, b = tl.program_id(1), tl.program_id(2)
    latent = tl.arange(0, LATENT)[None, :]
    q += (b * H + heads[:, None]) * (LATENT + ROTARY)
    length = tl.load(cache_seqlens + b)
    share = tl.cdiv(tl.cdiv(length, SPLITS), BN) * BN
    end = tl.minimum(length, (split + 1) * share)
    acc = tl.zeros((BH, LATENT), tl.float32)
    top = tl.full((BH,), float("-inf"), tl.float32)
    total = tl.zeros((BH,), tl.float32)
    for first in range(split * share, end, BN):
        slot = tl.load(block_table + b * BLOCKS + first // PAGE) * PAGE + first % PAGE
        rows = (slot + tl.arange(0, BN)[:, None]) * (LATENT + ROTARY)
        score = tl.zeros((BH, BN), tl.float32)
        for channel in range(0, LATENT + ROTARY, DEPTH):
            depth = channel + tl.arange(0, DEPTH)[None, :]
            score = tl.dot(tl.load(q + depth), tl.trans(tl.load(k + (rows + depth))), score)
        score *= scale * LOG2E
        score = tl.where(first + tl.arange(0, BN)[None, :] < end, score, float("-inf"))
        if HALVES:
            peak = tl.maximum(top, tl.max(score, 1))
            weight, decay = tl.exp2(score - peak[:, None]), tl.exp2(top - peak)
            top, total = peak, total * decay + tl.sum(weight, 1)
            halves = tl.reshape(weight.to(tl.float16), (BH, 2, BN // 2))
            early, late = tl.split(tl.permute(halves, (0, 2, 1)))
            at = (slot + tl.arange(0, BN // 2)[:, None]) * (LATENT + ROTARY) + latent
            acc = tl.dot(early, tl.load(k + at), acc * decay[:, None])
            acc = tl.dot(late, tl.load(k + (at + BN // 2 * (LATENT + ROTARY))), acc)
        else:
            acc, top, total = softmax_step(acc, top, total, score, tl.load(k + (rows + latent)))
    own = (split * B + b) * H + heads
    tl.store(o + (own[:, None] * LATENT + latent), acc * (1 / total)[:, None])
    tl.store(lse + own, (top + tl.log2(total)) * LN2)


@triton.jit
def attend_to_blocks(
    acc: tl.tensor, base: tl.tensor, total: tl.tensor, query: tl.tensor, k: tl.tensor, v: tl.tensor,
    rows: tl.tensor, count: tl.tensor, indices: tl.tensor, document_of: tl.tensor, scale: tl.tensor,
    BN: tl.constexpr, LAZY: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Folds a list's blocks into an online softmax. Without `document_of` they are full."""
    tile = tl.arange(0, BN)[:, None] * D + tl.arange(0, D)[None, :]
    if document_of is not None:
        own = tl.load(document_of + rows)[:, None]
    for i in range(0, count * MASK_BLOCK, BN):
        first = tl.load(indices + i // MASK_BLOCK) * MASK_BLOCK + i % MASK_BLOCK
        score = tl.dot(query, tl.trans(tl.load(k + first * D + tile)))
        if document_of is not None:
            keys = first + tl.arange(0, BN)[None, :]
            shown = (keys <= rows[:, None]) & (own == tl.load(document_of + keys))
            score = tl.where(shown, score, float("-inf"))
        peak = tl.maximum(base, tl.max(score, 1) * (scale * LOG2E))
        if tl.max(peak - base) > LAZY_SLACK if LAZY else True:
            decay = tl.exp2(base - peak)
            acc, total, base = acc * decay[:, None], total * decay, peak
        weight = tl.exp2(score * (scale * LOG2E) - base[:, None])
        total += tl.sum(weight, 1)
        acc = tl.dot(weight.to(tl.float16), tl.load(v + first * D + tile), acc)
    return acc, base, total


@triton.jit
def documents(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, o: tl.tensor, lse: tl.tensor, scale: tl.tensor,
    kv_num_blocks: tl.tensor, kv_indices: tl.tensor,
    full_kv_num_blocks: tl.tensor, full_kv_indices: tl.tensor, document_of: tl.tensor,
    NQ: tl.tensor, H: tl.tensor, BM: tl.constexpr, BN: tl.constexpr, LAZY: tl.constexpr,
) -> None:  # fmt: skip
    """Causal within documents, by a block mask that all heads share, as FlexAttention does it."""
    head, first = tl.program_id(1) * NQ, tl.program_id(0) * BM
    rows, block = first + tl.arange(0, BM), first // MASK_BLOCK
    own = (head + rows[:, None]) * D + tl.arange(0, D)[None, :]
    query, lists = tl.load(q + own), block * (NQ // MASK_BLOCK)
    k, v = k + head * D, v + head * D
    acc = tl.zeros((BM, D), tl.float32)
    base = tl.full((BM,), -1e30, tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc, base, total = attend_to_blocks(
        acc, base, total, query, k, v, rows, tl.load(kv_num_blocks + block), kv_indices + lists,
        document_of + tl.program_id(1) // H * NQ, scale, BN, LAZY,
    )  # fmt: skip
    acc, base, total = attend_to_blocks(
        acc, base, total, query, k, v, rows, tl.load(full_kv_num_blocks + block),
        full_kv_indices + lists, None, scale, BN, LAZY,
    )  # fmt: skip
    tl.store(o + own, (acc * (1 / total)[:, None]).to(tl.float16))
    tl.store(lse + head + rows, (base + tl.log2(total)) * LN2)


@triton.jit
def block_list(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, idx: tl.tensor, scale: tl.tensor, o: tl.tensor,
    NS: tl.tensor, HK: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    """A token's GROUP of heads attends to NS blocks of keys, BN keys at a time."""
    token, head = tl.program_id(0), tl.program_id(1)
    channels = tl.arange(0, D)[None, :]
    own = ((token * HK + head) * GROUP + tl.arange(0, GROUP)[:, None]) * D + channels
    query = tl.load(q + own)
    acc = tl.zeros((GROUP, D), tl.float32)
    top = tl.full((GROUP,), -1e30, tl.float32)
    total = tl.zeros((GROUP,), tl.float32)
    for i in range(0, NS * BLOCK, BN):
        block = tl.load(idx + (token * HK + head) * NS + i // BLOCK)
        keys = tl.maximum(block, 0) * BLOCK + i % BLOCK + tl.arange(0, BN)
        at = (keys[:, None] * HK + head) * D + channels
        score = tl.dot(query, tl.trans(tl.load(k + at))) * (scale * LOG2E)
        score = tl.where((block >= 0) & (keys <= token)[None, :], score, float("-inf"))
        acc, top, total = softmax_step(acc, top, total, score, tl.load(v + at))
    tl.store(o + own, (acc * (1 / total)[:, None]).to(tl.float16))
