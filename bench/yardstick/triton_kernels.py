"""The benchmark's kernels in Triton. As a program, it compiles the one that its argument gives.

Triton gets what its JIT would infer for well-aligned tensors: every pointer and size is a multiple
of 16, inner strides are 1, and tensors are under 2 GiB, which enables buffer loads. GEMM's K and,
unless RAGGED, attention's length must be whole blocks, so no hot loop checks bounds.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

LN2 = tl.constexpr(0.6931471805599453)
LOG2E = tl.constexpr(1.4426950408889634)
GROUP = tl.constexpr(8)
SIZES = ("size_m", "size_n", "size_k", "seq")
# Any other argument is a pointer to f16.
TYPES = dict.fromkeys(SIZES, "i32") | {"scale": "fp32", "lse": "*fp32", "delta": "*fp32"}


@triton.jit
def gemm(
    a: tl.tensor, b: tl.tensor, c: tl.tensor,
    size_m: tl.tensor, size_n: tl.tensor, size_k: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, NT: tl.constexpr,
) -> None:  # fmt: skip
    """C = A B, with B stored N x K if NT and K x N otherwise."""
    tl.assume(size_m > 0)
    tl.assume(size_n > 0)
    tl.assume(size_k > 0)
    row, col = tl.swizzle2d(
        tl.program_id(1), tl.program_id(0), tl.cdiv(size_m, BM), tl.cdiv(size_n, BN), GROUP
    )
    rows = row * BM + tl.arange(0, BM)
    cols = col * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    a_tile = a + ((rows % size_m)[:, None] * size_k + depth[None, :])
    if NT:
        b_tile = b + ((cols % size_n)[None, :] * size_k + depth[:, None])
    else:
        b_tile = b + (depth[:, None] * size_n + (cols % size_n)[None, :])
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(size_k // BK):
        acc = tl.dot(tl.load(a_tile), tl.load(b_tile), acc)
        a_tile += BK
        b_tile += BK if NT else BK * size_n
    inside = (rows[:, None] < size_m) & (cols[None, :] < size_n)
    tl.store(c + (rows[:, None] * size_n + cols[None, :]), acc.to(tl.float16), inside)


@triton.jit
def row_block(base: tl.tensor, first: tl.tensor, ROWS: tl.constexpr, D: tl.constexpr) -> tl.tensor:
    """Pointers to ROWS rows of a row-major matrix that is D wide."""
    return base + first * D + (tl.arange(0, ROWS)[:, None] * D + tl.arange(0, D)[None, :])


@triton.jit
def load_rows(
    base: tl.tensor, first: tl.tensor, seq: tl.tensor,
    ROWS: tl.constexpr, D: tl.constexpr, CLIP: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if CLIP:
        inside = (first + tl.arange(0, ROWS) < seq)[:, None]
        return tl.load(row_block(base, first, ROWS, D), inside, 0.0)
    else:
        return tl.load(row_block(base, first, ROWS, D))


@triton.jit
def attend(
    acc: tl.tensor, peak: tl.tensor, total: tl.tensor,
    query: tl.tensor, k: tl.tensor, v: tl.tensor,
    rows: tl.tensor, begin: tl.tensor, end: tl.tensor, scale: tl.tensor,
    BN: tl.constexpr, D: tl.constexpr, MASK: tl.constexpr, CLIP: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Fold keys begin..end into a running softmax."""
    for first in range(begin, end, BN):
        score = tl.dot(query, tl.trans(load_rows(k, first, end, BN, D, CLIP)))
        keys = first + tl.arange(0, BN)[None, :]
        if MASK:
            score = tl.where(rows[:, None] >= keys, score, float("-inf"))
        if CLIP:
            score = tl.where(keys < end, score, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1) * scale)
        weight = tl.exp2(score * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weight, 1)
        value = load_rows(v, first, end, BN, D, CLIP)
        acc = tl.dot(weight.to(tl.float16), value, acc * decay[:, None])
        peak = new_peak
    return acc, peak, total


@triton.jit
def forward(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, o: tl.tensor, lse: tl.tensor,
    scale: tl.tensor, seq: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    """Flash attention over [heads, seq, D] tensors; either CAUSAL or RAGGED, not both."""
    tl.assume(seq > 0)
    head = tl.program_id(1) * seq
    first = tl.program_id(0) * BM
    rows = first + tl.arange(0, BM)
    query = load_rows(q + head * D, first, seq, BM, D, RAGGED)
    k += head * D
    v += head * D
    scale *= LOG2E
    acc = tl.zeros((BM, D), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    end = first if CAUSAL else (seq // BN * BN if RAGGED else seq)
    acc, peak, total = attend(
        acc, peak, total, query, k, v, rows, 0, end, scale, BN, D, False, False
    )
    if CAUSAL or RAGGED:
        last = first + BM if CAUSAL else seq
        acc, peak, total = attend(
            acc, peak, total, query, k, v, rows, end, last, scale, BN, D, CAUSAL, RAGGED
        )
    result = (acc * (1 / total)[:, None]).to(tl.float16)
    if RAGGED:
        tl.store(row_block(o, head + first, BM, D), result, (rows < seq)[:, None])
        tl.store(lse + head + rows, (peak + tl.log2(total)) * LN2, rows < seq)
    else:
        tl.store(row_block(o, head + first, BM, D), result)
        tl.store(lse + head + rows, (peak + tl.log2(total)) * LN2)


@triton.jit
def delta(
    o: tl.tensor, dout: tl.tensor, delta: tl.tensor, seq: tl.tensor,
    BM: tl.constexpr, D: tl.constexpr,
) -> None:  # fmt: skip
    own = tl.program_id(1) * seq + tl.program_id(0) * BM
    out = tl.load(row_block(o, own, BM, D)).to(tl.float32)
    grad = tl.load(row_block(dout, own, BM, D)).to(tl.float32)
    tl.store(delta + own + tl.arange(0, BM), tl.sum(out * grad, 1))


@triton.jit
def add_queries(
    dkey: tl.tensor, dvalue: tl.tensor, key: tl.tensor, value: tl.tensor,
    q: tl.tensor, dout: tl.tensor, lse: tl.tensor, delta: tl.tensor,
    own: tl.tensor, begin: tl.tensor, end: tl.tensor, scale: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, MASK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    for first in range(begin, end, BN):
        query = tl.load(row_block(q, first, BN, D))
        grad = tl.load(row_block(dout, first, BN, D))
        norm = tl.load(lse + first + tl.arange(0, BN)) * LOG2E
        shift = tl.load(delta + first + tl.arange(0, BN))
        weight = tl.exp2(tl.dot(key, tl.trans(query)) * scale - norm[None, :])
        if MASK:
            visible = own + tl.arange(0, BM)[:, None] <= first + tl.arange(0, BN)[None, :]
            weight = tl.where(visible, weight, 0.0)
        dvalue = tl.dot(weight.to(tl.float16), grad, dvalue)
        dscore = weight * (tl.dot(value, tl.trans(grad)) - shift[None, :])
        dkey = tl.dot(dscore.to(tl.float16), query, dkey)
    return dkey, dvalue


@triton.jit
def dkdv(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, dout: tl.tensor, lse: tl.tensor, delta: tl.tensor,
    dk: tl.tensor, dv: tl.tensor, scale: tl.tensor, seq: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr,
) -> None:  # fmt: skip
    """Gradients of BM keys and values, BN queries at a time."""
    tl.assume(seq > 0)
    head = tl.program_id(1) * seq
    own = head + tl.program_id(0) * BM
    key = tl.load(row_block(k, own, BM, D))
    value = tl.load(row_block(v, own, BM, D))
    dkey = tl.zeros((BM, D), tl.float32)
    dvalue = tl.zeros((BM, D), tl.float32)
    if CAUSAL:
        dkey, dvalue = add_queries(
            dkey, dvalue, key, value, q, dout, lse, delta,
            own, own, own + BM, scale * LOG2E, BM, BN, D, True,
        )  # fmt: skip
    dkey, dvalue = add_queries(
        dkey, dvalue, key, value, q, dout, lse, delta,
        own, own + BM if CAUSAL else head, head + seq, scale * LOG2E, BM, BN, D, False,
    )  # fmt: skip
    tl.store(row_block(dk, own, BM, D), (dkey * scale).to(tl.float16))
    tl.store(row_block(dv, own, BM, D), dvalue.to(tl.float16))


@triton.jit
def add_keys(
    dquery: tl.tensor, query: tl.tensor, grad: tl.tensor, norm: tl.tensor, shift: tl.tensor,
    k: tl.tensor, v: tl.tensor, own: tl.tensor, begin: tl.tensor, end: tl.tensor, scale: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, MASK: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    for first in range(begin, end, BN):
        key = tl.load(row_block(k, first, BN, D))
        value = tl.load(row_block(v, first, BN, D))
        weight = tl.exp2(tl.dot(query, tl.trans(key)) * scale - norm[:, None])
        if MASK:
            visible = own + tl.arange(0, BM)[:, None] >= first + tl.arange(0, BN)[None, :]
            weight = tl.where(visible, weight, 0.0)
        dscore = weight * (tl.dot(grad, tl.trans(value)) - shift[:, None])
        dquery = tl.dot(dscore.to(tl.float16), key, dquery)
    return dquery


@triton.jit
def dq(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, dout: tl.tensor, lse: tl.tensor, delta: tl.tensor,
    dq: tl.tensor, scale: tl.tensor, seq: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr,
) -> None:  # fmt: skip
    """Gradient of BM queries, BN keys at a time."""
    tl.assume(seq > 0)
    head = tl.program_id(1) * seq
    own = head + tl.program_id(0) * BM
    query = tl.load(row_block(q, own, BM, D))
    grad = tl.load(row_block(dout, own, BM, D))
    norm = tl.load(lse + own + tl.arange(0, BM)) * LOG2E
    shift = tl.load(delta + own + tl.arange(0, BM))
    dquery = add_keys(
        tl.zeros((BM, D), tl.float32), query, grad, norm, shift, k, v,
        own, head, own if CAUSAL else head + seq, scale * LOG2E, BM, BN, D, False,
    )  # fmt: skip
    if CAUSAL:
        dquery = add_keys(
            dquery, query, grad, norm, shift, k, v,
            own, own, own + BM, scale * LOG2E, BM, BN, D, True,
        )  # fmt: skip
    tl.store(row_block(dq, own, BM, D), (dquery * scale).to(tl.float16))


KERNELS = {"gemm": gemm, "forward": forward, "delta": delta, "dkdv": dkdv, "dq": dq}


def build(request: dict[str, Any], path: Path) -> dict[str, Any]:
    """Writes the code object, without Triton's cache, and returns what a launch needs."""
    kernel, constants = KERNELS[request["kernel"]], request["constants"]
    signature: dict[str, str] = {}
    attributes: dict[tuple[int], list[list[str | int]]] = {}
    for index, name in enumerate(kernel.arg_names):
        kind = signature[name] = "constexpr" if name in constants else TYPES.get(name, "*fp16")
        if kind == "i32" and not constants.get("RAGGED"):
            attributes[(index,)] = [["tt.divisibility", 16]]
        elif kind.startswith("*"):
            attributes[(index,)] = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    used = {name: constants[name] for name in kernel.arg_names if name in constants}
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
    os.environ["TRITON_HIP_USE_IN_THREAD_TRANSPOSE"] = str(request["transpose"])
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        try:
            compiled = triton.compile(
                ASTSource(kernel, signature, used, attributes),
                target=GPUTarget("hip", request["target"], 32),
                options=request["options"],
            )
        except (triton.CompilationError, RuntimeError) as error:
            return {"error": str(error)}
        path.write_bytes(compiled.asm["hsaco"])
        spills = int(compiled.asm["amdgcn"].split(".vgpr_spill_count:")[1].split()[0])
    return {"symbol": request["kernel"], "dynamic_lds": compiled.metadata.shared, "spills": spills}


if __name__ == "__main__":
    sys.exit(build(json.loads(sys.argv[1]), Path(sys.argv[2])).get("error"))
