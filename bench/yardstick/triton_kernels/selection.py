"""Top-k by a threshold, and sampling by rejection, as the library's kernels do them."""

import triton
import triton.language as tl

GROUPS, RUN, KEPT = tl.constexpr(256), tl.constexpr(8), tl.constexpr(64)
LAST, NOTHING = tl.constexpr(0x7FFFFFFF), tl.constexpr(-(2**63))


@triton.jit
def is_nan(x: tl.tensor) -> tl.tensor:
    return x != x  # noqa: PLR0124


@triton.jit
def key(value: tl.tensor, column: tl.tensor, N: tl.tensor) -> tl.tensor:
    bits = tl.abs(value).to(tl.int32, bitcast=True)
    order = tl.where(is_nan(value), LAST, tl.where(value < 0, -bits, bits))
    return tl.where(column < N, order, -LAST).to(tl.int64) << 32 | (LAST - column).to(tl.int64)


@triton.jit
def keys_at(x: tl.tensor, cols: tl.tensor, N: tl.tensor) -> tl.tensor:
    return key(tl.load(x + cols, cols < N).to(tl.float32), cols, N)


@triton.jit
def admit(best: tl.tensor, keys: tl.tensor) -> tl.tensor:
    newcomer, weakest = tl.max(keys), tl.min(best)
    while newcomer > weakest:
        best = tl.where(best == weakest, newcomer, best)
        keys = tl.where(keys == newcomer, NOTHING, keys)
        newcomer, weakest = tl.max(keys), tl.min(best)
    return best


@triton.jit
def largest_columns(x: tl.tensor, N: tl.tensor, K: tl.constexpr, BN: tl.constexpr) -> tl.tensor:
    """The first K of KEPT, in order."""
    firsts = tl.full((BN // RUN,), NOTHING, tl.int64)
    seconds = firsts
    for first in range(0, N, BN):
        cols = first + tl.arange(0, BN)
        values = tl.load(x + cols, cols < N, float("-inf")).to(tl.float32).reshape(BN // RUN, RUN)
        has_nan = tl.max(is_nan(values).to(tl.int32), 1) > 0
        peak = tl.where(has_nan, float("nan"), tl.max(values, 1))
        found = key(peak, first + tl.arange(0, BN // RUN) * RUN, N)
        firsts, seconds = tl.maximum(firsts, found), tl.maximum(seconds, tl.minimum(firsts, found))
    rivals = firsts.reshape(BN // RUN // GROUPS, GROUPS)
    tops = tl.max(rivals, 0)
    pending = tl.max(tl.where(rivals == tops[None, :], seconds.reshape(rivals.shape), rivals), 0)
    starts, wanted = LAST - tl.topk(tops, KEPT).to(tl.int32), tl.arange(0, KEPT) < K
    keys = keys_at(x, tl.multiple_of(starts, RUN)[:, None] + tl.arange(0, RUN)[None, :], N)
    leaders = tl.max(keys, 1)
    others = tl.where(keys < leaders[:, None], keys, NOTHING)
    best = admit(tl.where(wanted, leaders, -(NOTHING + 1)), others)
    second = tl.max(pending)
    while second > tl.min(best):
        group, known = (LAST - second.to(tl.int32)) // RUN % GROUPS, pending == second
        known_run = (LAST - tl.max(tl.where(known, tops, NOTHING)).to(tl.int32)) // RUN
        for first in range(0, tl.cdiv(N, GROUPS * RUN) * RUN, BN // 4):
            members = first + tl.arange(0, BN // 4)
            runs = members // RUN * GROUPS + group
            more = keys_at(x, runs * RUN + members % RUN, N)
            best = admit(best, tl.where(runs != known_run, more, NOTHING))
        pending = tl.where(known, NOTHING, pending)
        second = tl.max(pending)
    return LAST - tl.sort(tl.where(wanted, best, NOTHING), descending=True).to(tl.int32)


@triton.jit
def top_k(
    x: tl.tensor, values: tl.tensor, indices: tl.tensor, N: tl.tensor,
    K: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    tl.assume(N > 0)
    x += tl.program_id(0) * N
    cols, ranks = largest_columns(x, N, K, BN), tl.arange(0, KEPT)
    tl.store(indices + tl.program_id(0) * K + ranks, cols, ranks < K)
    tl.store(values + tl.program_id(0) * K + ranks, tl.load(x + cols, ranks < K), ranks < K)


@triton.jit
def short_top_k(
    x: tl.tensor, values: tl.tensor, indices: tl.tensor, N: tl.tensor,
    K: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    x += tl.program_id(0) * N
    cols = LAST - tl.topk(keys_at(x, tl.arange(0, BN), N), KEPT).to(tl.int32)
    ranks = tl.arange(0, KEPT)
    tl.store(indices + tl.program_id(0) * K + ranks, cols, ranks < K)
    tl.store(values + tl.program_id(0) * K + ranks, tl.load(x + cols, ranks < K), ranks < K)


@triton.jit
def top_k_split(
    x: tl.tensor, values: tl.tensor, columns: tl.tensor, N: tl.tensor,
    S: tl.constexpr, LENGTH: tl.constexpr, K: tl.constexpr, BN: tl.constexpr,
) -> None:  # fmt: skip
    first, ranks = tl.program_id(0) * LENGTH, tl.arange(0, KEPT)
    x += tl.program_id(1) * N + first
    cols = largest_columns(x, tl.minimum(LENGTH, N - first), K, BN)
    at = (tl.program_id(1) * S + tl.program_id(0)) * K + ranks
    tl.store(columns + at, first + cols, ranks < K)
    tl.store(values + at, tl.load(x + cols, ranks < K), ranks < K)


@triton.jit
def pick(weights: tl.tensor, chance: tl.tensor) -> tl.tensor:
    at = tl.arange(0, weights.shape[0])
    passed = (weights > 0) & (tl.cumsum(weights) > chance * tl.sum(weights))
    return tl.min(tl.where(passed, at, tl.max(tl.where(weights > 0, at, 0))))


@triton.jit
def weights_above(
    values: tl.tensor, cols: tl.tensor, bar: tl.tensor, token: tl.tensor,
    scale: tl.tensor, peak: tl.tensor,
) -> tl.tensor:  # fmt: skip
    above = (values > bar) | (values == bar) & (cols < token)
    return tl.where(above, tl.exp(values * scale - peak), 0.0)


@triton.jit
def sample(
    x: tl.tensor, temperature: tl.tensor, top_p: tl.tensor, seed: tl.tensor, tokens: tl.tensor,
    N: tl.tensor, BN: tl.constexpr,
) -> None:  # fmt: skip
    """For rows of at most 262,144 columns."""
    tl.assume(N > 0)
    row, scale = tl.program_id(0), 1 / temperature
    x += row * N
    peaks, totals = tl.full((BN // RUN,), -1e30, tl.float32), tl.zeros((BN // RUN,), tl.float32)
    for first in range(0, N, BN):
        cols = first + tl.arange(0, BN)
        logits = tl.load(x + cols, cols < N, float("-inf")).to(tl.float32) * scale
        runs = logits.reshape(BN // RUN, RUN)
        grown = tl.maximum(peaks, tl.max(runs, 1))
        totals = totals * tl.exp(peaks - grown) + tl.sum(tl.exp(runs - grown[:, None]), 1)
        peaks = grown
    peak = tl.max(peaks)
    masses = tl.sum((totals * tl.exp(peaks - peak)).reshape(BN // RUN // GROUPS, GROUPS), 0)
    mass = tl.sum(masses)
    enough, token, bar, draw = top_p * mass, 0, float("-inf"), 0
    while mass >= enough:
        zero = tl.zeros((), tl.uint32)
        a, b, c, d = tl.philox(seed, zero + (row << 30) + draw // 2, zero + (row >> 2), zero, zero)
        group = pick(masses, (tl.where(draw % 2 == 0, a, c) >> 8).to(tl.float32) / 2**24)
        members = tl.arange(0, 1024)
        own = (members // RUN * GROUPS + group) * RUN + members % RUN
        chance = (tl.where(draw % 2 == 0, b, d) >> 8).to(tl.float32) / 2**24
        values = tl.load(x + own, own < N, float("-inf")).to(tl.float32)
        member = pick(weights_above(values, own, bar, token, scale, peak), chance)
        token = (member // RUN * GROUPS + group) * RUN + member % RUN
        bar, draw = tl.sum(tl.where(members == member, values, 0.0)), draw + 1
        sums = tl.zeros((BN // RUN,), tl.float32)
        for first in range(0, N, BN):
            cols = first + tl.arange(0, BN)
            tile = tl.load(x + cols, cols < N, float("-inf")).to(tl.float32)
            weights = weights_above(tile, cols, bar, token, scale, peak)
            sums += tl.sum(weights.reshape(BN // RUN, RUN), 1)
        masses = tl.sum(sums.reshape(BN // RUN // GROUPS, GROUPS), 0)
        mass = tl.sum(masses)
    tl.store(tokens + row, token)
