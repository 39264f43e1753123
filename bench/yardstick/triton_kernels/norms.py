"""GroupNorm with its channels last, and the gradients of the norms."""

import triton
import triton.language as tl


@triton.jit
def row_backward(
    x: tl.tensor, weight: tl.tensor, dy: tl.tensor, epsilon: tl.tensor, dx: tl.tensor,
    dweight_parts: tl.tensor, M: tl.tensor, S: tl.tensor, N: tl.constexpr,
    dbias_parts: tl.tensor = None,
) -> None:  # fmt: skip
    """A row stays in registers. With a bias it is LayerNorm."""
    part, cols = tl.program_id(0), tl.arange(0, N)
    gains = tl.load(weight + cols)
    dweight, dbias = tl.zeros((N,), tl.float32), tl.zeros((N,), tl.float32)
    for row in range(part * (M // S), (part + 1) * (M // S)):
        z = tl.load(x + row * N + cols).to(tl.float32)
        upstream = tl.load(dy + row * N + cols).to(tl.float32)
        g = upstream * gains
        rest = g
        if dbias_parts is not None:
            z -= tl.sum(z) / N
            rest -= tl.sum(g) / N
        gain = tl.rsqrt(tl.sum(z * z) / N + epsilon)
        z *= gain
        tl.store(dx + row * N + cols, ((rest - z * (tl.sum(g * z) / N)) * gain).to(tl.float16))
        dweight += upstream * z
        dbias += upstream
    tl.store(dweight_parts + part * N + cols, dweight)
    if dbias_parts is not None:
        tl.store(dbias_parts + part * N + cols, dbias)


@triton.jit
def sum_parts(
    parts: tl.tensor, y: tl.tensor, S: tl.tensor, N: tl.tensor, BS: tl.constexpr, BN: tl.constexpr
) -> None:
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BS, BN), tl.float32)
    for first in range(0, S, BS):
        total += tl.load(parts + ((first + tl.arange(0, BS))[:, None] * N + cols[None, :]))
    tl.store(y + cols, tl.sum(total, 0).to(tl.float16))


@triton.jit
def moments(
    x: tl.tensor, means: tl.tensor, squares: tl.tensor, P: tl.tensor,
    C: tl.constexpr, S: tl.constexpr, BP: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    part, cols = tl.program_id(2) * S + tl.program_id(1), tl.program_id(0) * BC + tl.arange(0, BC)
    count = P // S
    x += part * count * C
    origin = tl.load(x + cols).to(tl.float32)
    total, squared = tl.zeros((BP, BC), tl.float32), tl.zeros((BP, BC), tl.float32)
    for first in range(0, count, BP):
        at = (first + tl.arange(0, BP))[:, None] * C + cols[None, :]
        distance = tl.load(x + at) - origin[None, :]
        total += distance
        squared += distance * distance
    offset = tl.sum(total, 0) / count
    tl.store(means + part * C + cols, origin + offset)
    tl.store(squares + part * C + cols, tl.sum(squared, 0) - offset * offset * count)


@triton.jit
def parts_of_group(C: tl.constexpr, G: tl.constexpr, S: tl.constexpr) -> tl.tensor:
    parts = tl.program_id(1) * S + tl.arange(0, S)
    return parts[:, None] * C + (tl.program_id(0) * (C // G) + tl.arange(0, C // G))[None, :]


@triton.jit
def statistics(
    means: tl.tensor, squares: tl.tensor, pixels: tl.tensor, epsilon: tl.tensor, mean: tl.tensor,
    rstd: tl.tensor, C: tl.constexpr, G: tl.constexpr, S: tl.constexpr,
) -> None:  # fmt: skip
    at, group = parts_of_group(C, G, S), tl.program_id(1) * G + tl.program_id(0)
    own, within = tl.load(means + at), tl.load(squares + at) * S / pixels
    centre = tl.sum(own) / (S * C // G)
    variance = tl.sum((own - centre) * (own - centre) + within) / (S * C // G)
    tl.store(mean + group, centre)
    tl.store(rstd + group, tl.rsqrt(variance + epsilon))


@triton.jit
def by_group(values: tl.tensor, cols: tl.tensor, C: tl.constexpr, G: tl.constexpr) -> tl.tensor:
    return tl.load(values + tl.program_id(2) * G + cols // (C // G))


@triton.jit
def apply(
    x: tl.tensor, mean: tl.tensor, rstd: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    y: tl.tensor, P: tl.tensor,
    C: tl.constexpr, G: tl.constexpr, BP: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    cols = (tl.program_id(0) * BC + tl.arange(0, BC))[None, :]
    at = (tl.program_id(2) * P + tl.program_id(1) * BP + tl.arange(0, BP))[:, None] * C + cols
    gain = by_group(rstd, cols, C, G) * tl.load(weight + cols)
    result = (tl.load(x + at) - by_group(mean, cols, C, G)) * gain + tl.load(bias + cols)
    tl.store(y + at, result.to(tl.float16))


@triton.jit
def backward_sums(
    x: tl.tensor, dy: tl.tensor, mean: tl.tensor, rstd: tl.tensor, dweight_parts: tl.tensor,
    dbias_parts: tl.tensor, P: tl.tensor,
    C: tl.constexpr, G: tl.constexpr, S: tl.constexpr, BP: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    part, cols = tl.program_id(2) * S + tl.program_id(1), tl.program_id(0) * BC + tl.arange(0, BC)
    centre = by_group(mean, cols, C, G)[None, :]
    dweight, dbias = tl.zeros((BP, BC), tl.float32), tl.zeros((BP, BC), tl.float32)
    for first in range(part * (P // S), (part + 1) * (P // S), BP):
        at = (first + tl.arange(0, BP))[:, None] * C + cols[None, :]
        g = tl.load(dy + at).to(tl.float32)
        dweight += g * (tl.load(x + at) - centre)
        dbias += g
    tl.store(dweight_parts + part * C + cols, tl.sum(dweight, 0) * by_group(rstd, cols, C, G))
    tl.store(dbias_parts + part * C + cols, tl.sum(dbias, 0))


@triton.jit
def backward_groups(
    dweight_parts: tl.tensor, dbias_parts: tl.tensor, weight: tl.tensor, drift: tl.tensor,
    stretch: tl.tensor, C: tl.constexpr, G: tl.constexpr, S: tl.constexpr,
) -> None:  # fmt: skip
    at, group = parts_of_group(C, G, S), tl.program_id(1) * G + tl.program_id(0)
    gains = tl.load(weight + tl.program_id(0) * (C // G) + tl.arange(0, C // G))[None, :]
    tl.store(drift + group, tl.sum(tl.load(dbias_parts + at) * gains))
    tl.store(stretch + group, tl.sum(tl.load(dweight_parts + at) * gains))


@triton.jit
def backward_dx(
    x: tl.tensor, dy: tl.tensor, mean: tl.tensor, rstd: tl.tensor, weight: tl.tensor,
    drift: tl.tensor, stretch: tl.tensor, dx: tl.tensor, P: tl.tensor,
    C: tl.constexpr, G: tl.constexpr, BP: tl.constexpr, BC: tl.constexpr,
) -> None:  # fmt: skip
    cols = (tl.program_id(0) * BC + tl.arange(0, BC))[None, :]
    at = (tl.program_id(2) * P + tl.program_id(1) * BP + tl.arange(0, BP))[:, None] * C + cols
    gain, share = by_group(rstd, cols, C, G), 1.0 / (P * (C // G))
    z = (tl.load(x + at) - by_group(mean, cols, C, G)) * gain
    pull = (by_group(drift, cols, C, G) + z * by_group(stretch, cols, C, G)) * share
    result = (tl.load(dy + at).to(tl.float32) * tl.load(weight + cols) - pull) * gain
    tl.store(dx + at, result.to(tl.float16))
