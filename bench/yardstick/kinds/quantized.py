"""Products with quantised weights: int4 in groups, AWQ, and GGUF's Q4_0, Q4_K and Q6_K."""

import numpy as np

from ..tensors import Arguments, Array, Random, constant, output, repeated
from ..workload import PIPELINED, Kind, Launch, Names, Results, Workload
from .products import parts_of, split_workload

Q4_K_BYTES, Q6_K_BYTES = 144, 210
K_QUANT_BYTES = {"Q4_K": Q4_K_BYTES, "Q6_K": Q6_K_BYTES}
SCALE_BYTES = {18: slice(0, 2), Q4_K_BYTES: slice(0, 4), Q6_K_BYTES: slice(208, 210)}
DISTINCT_BLOCKS = 65521


def gguf_blocks(random: Random, rows: int, count: int, size: int) -> Array:
    """Random bytes, but for the f16 scales."""
    blocks = random.bytes(DISTINCT_BLOCKS, size).copy()
    scales = blocks[:, SCALE_BYTES[size]].view(np.float16)
    scales[...] = random.normal(*scales.shape, mean=0.002, scale=0.0003)
    return repeated(blocks, rows, count, size, element="u8")


def scales_of(blocks: Array) -> Array:
    return blocks[..., SCALE_BYTES[blocks.shape[-1]]].view(np.float16).astype(np.float64)


def fields(packed: Array, bits: int, run: int) -> Array:
    """Each `run` of bytes gives all its lowest fields, then all the next."""
    runs = packed.reshape(*packed.shape[:-1], -1, 1, run).astype(np.int32)
    codes = runs >> np.arange(0, 8, bits)[:, None] & 2**bits - 1
    return np.asarray(codes.reshape(*packed.shape[:-1], -1))


def q4_k_weights(blocks: Array) -> Array:
    low, top = blocks[..., 4:12] & 63, blocks[..., 4:12] >> 6
    high = fields(blocks[..., 12:16], 4, 4) + 16 * top
    scale, least = (
        np.concatenate([low[..., part], high[..., part]], -1).repeat(32, -1)
        for part in (slice(0, 4), slice(4, 8))
    )
    d, dmin = np.split(scales_of(blocks), 2, -1)
    return np.asarray(d * scale * fields(blocks[..., 16:], 4, 32) - dmin * least)


def q6_k_weights(blocks: Array) -> Array:
    codes = fields(blocks[..., :128], 4, 64) + 16 * fields(blocks[..., 128:192], 2, 32) - 32
    return np.asarray(scales_of(blocks) * blocks[..., 192:208].view(np.int8).repeat(16, -1) * codes)


def k_quant_product(s: Names) -> Results:
    weights = q4_k_weights(s.w) if s.FORMAT == "Q4_K" else q6_k_weights(s.w)
    return {"c": s.a @ weights.reshape(s.N, s.K).T}


def k_quant_arguments(s: Names, random: Random) -> Arguments:
    w = gguf_blocks(random, s.N, s.K // 256, K_QUANT_BYTES[s.FORMAT])
    return {"w": w, "a": random.normal(s.M, s.K), "c": output(s.M, s.N)}


K_QUANT_GEMM = Kind(
    "library/gemm/quantized.tile",
    "quantized.k_quant_gemm",
    k_quant_arguments,
    k_quant_product,
    small={"M": 256, "N": 128, "K": 1024},
    tile="BM BN BK num_warps",
    grid=lambda s: (s.M // s.BM, s.N // s.BN),
    options=PIPELINED,
    constants=lambda s: {"BYTES": K_QUANT_BYTES[s.FORMAT]},
)

INT4_GEMM = Kind(
    "library/gemm/quantized.tile",
    "quantized.int4_gemm",
    lambda s, random: {
        "a": random.normal(s.M, s.K),
        "w": random.bytes(s.N, s.K // 32, 16),
        "scales": random.normal(s.N, s.K // 128, scale=0.01),
        "c": output(s.M, s.N),
    },
    lambda s: {"c": s.a @ ((fields(s.w, 4, 1).reshape(s.N, s.K) - 8) * s.scales.repeat(128, 1)).T},
    small={"M": 256, "N": 128, "K": 1024},
    tile="BM BN BK num_warps",
    grid=K_QUANT_GEMM.grid,
    options=PIPELINED,
)

Q4_0_GEMV = Kind(
    "library/gemm/gemv.tile",
    "quantized.q4_0_gemv",
    lambda s, random: {
        "a": random.normal(s.M, s.K),
        "w": gguf_blocks(random, s.N, s.K // 32, 18),
        "c": output(s.M, s.N),
    },
    lambda s: {"c": s.a @ ((fields(s.w[..., 2:], 4, 16) - 8) * scales_of(s.w)).reshape(s.N, -1).T},
    small={"N": 64},
    tile="BN BK num_warps",
    grid=lambda s: (s.N // s.BN,),
)

Q4_K_GEMV = Kind(
    "library/gemm/gemv.tile",
    "quantized.q4_k_gemv",
    k_quant_arguments,
    k_quant_product,
    Q4_0_GEMV.small,
    Q4_0_GEMV.tile,
    Q4_0_GEMV.grid,
)


def awq_arguments(s: Names, random: Random) -> Arguments:
    return {
        "a": random.normal(s.M, s.K),
        "qweight": random.bytes(s.K, s.N // 2).view(np.int32),
        "qzeros": random.bytes(s.K // 128, s.N // 2).view(np.int32),
        "scales": random.normal(s.K // 128, s.N, scale=0.01),
        "parts": output(s.S, s.M, s.N, element="f32"),
    }


def awq_codes(words: Array) -> Array:
    """The fields of a word are outputs 0, 2, 4, 6, 1, 3, 5 and 7."""
    codes = fields(words.view(np.uint8), 4, 1).reshape(len(words), -1, 2, 4)
    return codes.swapaxes(2, 3).reshape(len(words), -1)


def awq_parts(s: Names) -> Results:
    codes = awq_codes(s.qweight) - awq_codes(s.qzeros).repeat(128, 0)
    return {"parts": parts_of(s.a, codes * s.scales.repeat(128, 0), s.S, 64)}


AWQ_GEMV = Kind(
    "library/gemm/gemv.tile",
    "quantized.awq_gemv",
    awq_arguments,
    awq_parts,
    small={"N": 1024, "K": 1024},
    tile="BN BK num_warps",
    grid=lambda s: (s.N // s.BN, s.S),
)


def routed(s: Names) -> Array:
    """Each token's experts. All get equally many rows."""
    tokens = np.random.default_rng(2).permutation(s.M)[:, None]
    return np.asarray((tokens * s.TOP + np.arange(s.TOP)) % s.E)


def experts_arguments(s: Names, random: Random) -> Arguments:
    experts = routed(s).ravel()
    blocks = gguf_blocks(random, s.E * s.N, s.K // 256, Q4_K_BYTES)
    return {
        "a": np.broadcast_to(random.normal(s.M, 1, s.K), (s.M, s.TOP, s.K)),
        "offsets": constant(np.searchsorted(np.sort(experts), np.arange(s.E + 1)), "i32"),
        "order": constant(experts.argsort(kind="stable"), "i32"),
        "w": blocks.reshape(s.E, s.N, -1, Q4_K_BYTES),
        "c": output(s.M, s.TOP, s.N),
    }


def experts_product(s: Names) -> Results:
    every = np.einsum("mk,enk->men", s.a[:, 0], q4_k_weights(s.w).reshape(s.E, s.N, s.K))
    return {"c": np.take_along_axis(every, routed(s)[..., None], 1)}


Q4_K_EXPERTS = Kind(
    "library/gemm/experts.tile",
    "quantized.q4_k_experts",
    experts_arguments,
    experts_product,
    small={"M": 276, "N": 128, "K": 512},
    tile="BM BN BK num_warps",
    grid=lambda s: (s.N // s.BN, s.M * s.TOP // s.BM + s.E),
    options=PIPELINED,
)

PREFILL_TILES = [
    (128, 64, 64, 8),
    (128, 128, 64, 8),
    (256, 64, 64, 8),
    (128, 32, 64, 8),
    (256, 32, 64, 8),
]
DECODE_TILES = [(16, 32, 64, 2), (16, 64, 64, 4), (16, 64, 128, 4), (16, 128, 64, 8)]
GEMV_TILES = [(1, 1024, 1), (2, 2048, 4), (4, 256, 1), (4, 1024, 4), (8, 512, 4), (16, 256, 4)]
K_QUANT_GEMV_TILES = [(2, 1024, 2), (4, 256, 1), (4, 1024, 4), (8, 512, 4)]
AWQ_TILES = [(128, 32, 2), (256, 32, 4), (256, 64, 8), (512, 16, 4)]
EXPERT_TILES = [(64, 64, 64, 4), (128, 64, 64, 8), (128, 128, 64, 8), (256, 64, 64, 8)]
# With 513 rows for each expert no workgroup is idle, which the model's sample could not weigh.
MIXTURE = {"M": 2052, "TOP": 2, "E": 8, "N": 4096, "K": 2048}
PREFILL = {"M": 512, "N": 4096, "K": 4096}
PREFILL_OPERATIONS = 2 * 512 * 4096 * 4096
DECODE = {"N": 28672, "K": 8192}


def k_quant_gemm(name: str) -> Workload:
    launch = Launch(K_QUANT_GEMM, PREFILL, PREFILL_TILES, {"FORMAT": name})
    return Workload(f"GEMM, {name}, 512×4096×4096", [launch], PREFILL_OPERATIONS)


WORKLOADS = {
    "gemm_q4_k": k_quant_gemm("Q4_K"),
    "gemm_q6_k": k_quant_gemm("Q6_K"),
    "experts_q4_k": Workload(
        "8 experts, Q4_K, sorted, 2052×2×4096×2048",
        [Launch(Q4_K_EXPERTS, MIXTURE, EXPERT_TILES, {"FORMAT": "Q4_K"})],
        2 * 2052 * 2 * 4096 * 2048,
    ),
    "gemm_int4_16": Workload(
        "GEMM, int4, 16×28672×8192", [Launch(INT4_GEMM, {"M": 16} | DECODE, DECODE_TILES)]
    ),
    "gemv_q4_0": Workload(
        "GEMV, Q4_0, 28672×8192",
        [Launch(Q4_0_GEMV, {"M": 1} | DECODE, GEMV_TILES, {"FORMAT": "Q4_0"})],
    ),
    "gemv_q4_k": Workload(
        "GEMV, Q4_K, 28672×8192",
        [Launch(Q4_K_GEMV, {"M": 1} | DECODE, K_QUANT_GEMV_TILES, {"FORMAT": "Q4_K"})],
    ),
    "gemv_awq": split_workload(
        "GEMV, AWQ, 28672×8192, K split in 2",
        Launch(AWQ_GEMV, {"M": 1, "S": 2} | DECODE, AWQ_TILES, {"FORMAT": "AWQ", "SPLIT": True}),
    ),
}
