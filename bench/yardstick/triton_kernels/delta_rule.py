"""Gated DeltaNet, as the library's kernels and the first drafts compute it."""

import triton
import triton.language as tl

D, CHUNK = tl.constexpr(128), tl.constexpr(64)
C = tl.constexpr(32)  # the chunk of the library's kernels


@triton.jit
def gdn_scan(
    q: tl.tensor, k: tl.tensor, w: tl.tensor, u: tl.tensor, gc: tl.tensor, scale: tl.tensor,
    o: tl.tensor, state: tl.tensor, T: tl.tensor,
    H: tl.constexpr, BV: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """The state is kept in slices of DEPTH rows, so that each product needs few registers."""
    tl.assume(T > 0)
    head, b = tl.program_id(1), tl.program_id(2)
    steps, channels = tl.arange(0, CHUNK), tl.arange(0, DEPTH)
    cols = (tl.program_id(0) * BV + tl.arange(0, BV))[None, :]
    slices = (tl.zeros((DEPTH, BV), tl.float32),) * (D // DEPTH)
    for first in range(0, T, CHUNK):
        start = (b * T + first) * H + head
        g, last = tl.load(gc + start + steps * H), tl.load(gc + start + (CHUNK - 1) * H)
        key_at = start * D + (steps[:, None] * H * D + channels[None, :])
        value_at = start * D + (steps[:, None] * H * D + cols)
        known, out = tl.zeros((CHUNK, BV), tl.float32), tl.zeros((CHUNK, BV), tl.float32)
        weight = tl.zeros((CHUNK, CHUNK), tl.float32)
        for i in tl.static_range(D // DEPTH):
            query, narrow = tl.load(q + key_at + i * DEPTH), slices[i].to(tl.float16)
            known = tl.dot(tl.load(w + key_at + i * DEPTH), narrow, known)
            out = tl.dot(query, narrow, out)
            weight = tl.dot(query, tl.trans(tl.load(k + key_at + i * DEPTH)), weight)
        fresh = tl.load(u + value_at) - known
        weight *= tl.exp(g[:, None] - g[None, :])
        weight = tl.where(steps[:, None] >= steps[None, :], weight, 0.0)
        out = tl.dot(weight.to(tl.float16), fresh.to(tl.float16), out * tl.exp(g)[:, None])
        tl.store(o + value_at, (out * scale).to(tl.float16))
        decayed = (fresh * tl.exp(last - g)[:, None]).to(tl.float16)
        updated = slices[:0]
        for i in tl.static_range(D // DEPTH):
            key = tl.load(k + key_at + i * DEPTH)
            updated += (tl.dot(tl.trans(key), decayed, slices[i] * tl.exp(last)),)
        slices = updated
    for i in tl.static_range(D // DEPTH):
        rows = (b * H + head) * D + i * DEPTH + channels[:, None]
        tl.store(state + (rows * D + cols), slices[i])


@triton.jit
def row_update(a: tl.tensor, o: tl.tensor, RELOAD: tl.constexpr) -> None:
    """Row i is still as it was loaded, so RELOAD reads it from memory and not from the tile."""
    start, steps = tl.program_id(0) * CHUNK * CHUNK, tl.arange(0, CHUNK)
    at = start + (steps[:, None] * CHUNK + steps[None, :])
    tile = tl.load(a + at)
    for i in range(1, CHUNK):
        chosen = steps[:, None] == i
        if RELOAD:
            row = tl.load(a + (start + i * CHUNK + steps))
        else:
            row = tl.sum(tl.where(chosen, tile, 0.0), 0)
        tile = tl.where(chosen, (row + tl.sum(row[:, None] * tile, 0))[None, :], tile)
    tl.store(o + at, tile)


@triton.jit
def prepare(
    q: tl.tensor, k: tl.tensor, g: tl.tensor, beta: tl.tensor, scale: tl.tensor,
    solver: tl.tensor, scores: tl.tensor, factors: tl.tensor, T: tl.tensor,
    H: tl.constexpr, HV: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    head, first, b = tl.program_id(0), tl.program_id(1) * C, tl.program_id(2)
    steps = tl.arange(0, C)
    row, column, tokens = steps[:, None], steps[None, :], b * T + first + steps
    at = (tokens[:, None] * H + head // (HV // H)) * D + tl.arange(0, DEPTH)[None, :]
    weight, overlap = tl.zeros((C, C), tl.float32), tl.zeros((C, C), tl.float32)
    query_squares, key_squares = tl.zeros((C,), tl.float32), tl.zeros((C,), tl.float32)
    for i in tl.static_range(D // DEPTH):
        query, key = tl.load(q + at + i * DEPTH), tl.load(k + at + i * DEPTH)
        weight, overlap = tl.dot(query, tl.trans(key), weight), tl.dot(key, tl.trans(key), overlap)
        query_squares += tl.sum(query.to(tl.float32) * query.to(tl.float32), 1)
        key_squares += tl.sum(key.to(tl.float32) * key.to(tl.float32), 1)
    query_gain, key_gain = tl.rsqrt(query_squares + 1e-6) * scale, tl.rsqrt(key_squares + 1e-6)
    strength, logs = (
        tl.load(beta + tokens * HV + head).to(tl.float32),
        tl.load(g + tokens * HV + head),
    )
    log_decay = tl.cumsum(logs)
    factors += (b * HV + head) * 4 * T + first + steps
    tl.store(factors, tl.exp(log_decay))
    tl.store(factors + T, tl.exp(log_decay) * key_gain)
    tl.store(factors + 2 * T, tl.exp(log_decay) * query_gain)
    tl.store(factors + 3 * T, tl.exp(tl.sum(logs) - log_decay) * key_gain)
    reach = tl.exp(log_decay[:, None] - log_decay[None, :]) * key_gain[None, :]
    out = ((b * HV + head) * T + first) * C + (row * C + column)
    weight = tl.where(row >= column, weight * query_gain[:, None] * reach, 0.0)
    tl.store(scores + out, weight.to(tl.float16))
    minus = tl.where(row > column, -overlap * (strength * key_gain)[:, None] * reach, 0.0)
    inverse = tl.where(row == column, 1.0, tl.where((row ^ column) == 1, minus, 0.0)).to(tl.float16)
    for level in tl.static_range(1, 5):
        between = tl.dot(tl.dot(inverse, minus.to(tl.float16)).to(tl.float16), inverse)
        inverse = tl.where((row ^ column) >> level == 1, between.to(tl.float16), inverse)
    tl.store(solver + out, (inverse * strength[None, :]).to(tl.float16))


@triton.jit
def scan(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, solver: tl.tensor, scores: tl.tensor,
    factors: tl.tensor, state: tl.tensor, o: tl.tensor, T: tl.tensor,
    H: tl.constexpr, HV: tl.constexpr, BV: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """The state is kept in slices, as in gdn_scan."""
    tl.assume(T > 0)
    head, b = tl.program_id(1), tl.program_id(2)
    steps, channels = tl.arange(0, C), tl.arange(0, DEPTH)
    cols = (tl.program_id(0) * BV + tl.arange(0, BV))[None, :]
    slices = (tl.zeros((DEPTH, BV), tl.float32),) * (D // DEPTH)
    factors += (b * HV + head) * 4 * T
    for first in range(0, T, C):
        start = b * T + first
        key_at = (start * H + head // (HV // H)) * D + (steps[:, None] * H * D + channels[None, :])
        value_at = (start * HV + head) * D + (steps[:, None] * HV * D + cols)
        chunk_at = ((b * HV + head) * T + first) * C + (steps[:, None] * C + steps[None, :])
        known, out = tl.zeros((C, BV), tl.float32), tl.zeros((C, BV), tl.float32)
        for i in tl.static_range(D // DEPTH):
            narrow = slices[i].to(tl.float16)
            known = tl.dot(tl.load(k + key_at + i * DEPTH), narrow, known)
            out = tl.dot(tl.load(q + key_at + i * DEPTH), narrow, out)
        surprise = tl.load(v + value_at) - known * tl.load(factors + T + first + steps)[:, None]
        written = tl.dot(tl.load(solver + chunk_at), surprise.to(tl.float16))
        out *= tl.load(factors + 2 * T + first + steps)[:, None]
        out = tl.dot(tl.load(scores + chunk_at), written.to(tl.float16), out)
        tl.store(o + value_at, out.to(tl.float16))
        decayed = (written * tl.load(factors + 3 * T + first + steps)[:, None]).to(tl.float16)
        decay, updated = tl.load(factors + first + C - 1), slices[:0]
        for i in tl.static_range(D // DEPTH):
            key = tl.load(k + key_at + i * DEPTH)
            updated += (tl.dot(tl.trans(key), decayed, slices[i] * decay),)
        slices = updated
    for i in tl.static_range(D // DEPTH):
        rows = (b * HV + head) * D + i * DEPTH + channels[:, None]
        tl.store(state + (rows * D + cols), slices[i])


@triton.jit
def step(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, g: tl.tensor, beta: tl.tensor, scale: tl.tensor,
    state: tl.tensor, o: tl.tensor, H: tl.constexpr, HV: tl.constexpr, BV: tl.constexpr,
) -> None:  # fmt: skip
    head, channels = tl.program_id(2) * HV + tl.program_id(1), tl.arange(0, D)
    cols, key_at = tl.program_id(0) * BV + tl.arange(0, BV), head // (HV // H) * D + channels
    at = state + (head * D + channels[:, None]) * D + cols[None, :]
    query, key = tl.load(q + key_at).to(tl.float32), tl.load(k + key_at).to(tl.float32)
    key = (key * tl.rsqrt(tl.sum(key * key) + 1e-6))[:, None]
    tile = tl.load(at) * tl.exp(tl.load(g + head))
    surprise = tl.load(v + head * D + cols) - tl.sum(key * tile, 0)
    tile += key * (surprise * tl.load(beta + head))[None, :]
    out = tl.sum(query[:, None] * tile, 0) * (tl.rsqrt(tl.sum(query * query) + 1e-6) * scale)
    tl.store(o + head * D + cols, out.to(tl.float16))
    tl.store(at, tile)
