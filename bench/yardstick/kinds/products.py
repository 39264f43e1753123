"""Dense products: GEMM in f16 and int8, GEMV and convolution."""

import numpy as np

from ..tensors import Arguments, Array, Random, output
from ..workload import PIPELINED, Kind, Launch, Names, Results, Workload, cdiv

GEMM = Kind(
    "examples/matmul.tile",
    "products.gemm",
    lambda s, random: {
        "a": random.normal(s.M, s.K),
        "b": random.normal(s.N, s.K) if s.TRANS_B else random.normal(s.K, s.N),
        "c": output(s.M, s.N),
    },
    lambda s: {"c": s.a @ (s.b.T if s.TRANS_B else s.b)},
    small={"M": 272, "N": 288, "K": 1024},
    tile="BM BN BK num_warps",
    grid=lambda s: (cdiv(s.N, s.BN), cdiv(s.M, s.BM)),
    options=PIPELINED,
    constants=lambda s: {"NT": s.TRANS_B},
)

# The example's tile is fixed at 128 rows; the library's follows the sizes.
SKINNY_GEMM = Kind(
    "library/gemm/gemm.tile",
    "products.gemm",
    lambda s, random: {
        "a": random.normal(s.M, s.K),
        "b": random.normal(s.N, s.K),
        "c": output(s.M, s.N),
    },
    lambda s: {"c": s.a @ s.b.T},
    GEMM.small,
    GEMM.tile,
    GEMM.grid,
    PIPELINED,
    constants=lambda s: {"NT": s.TB},
)


def parts_of(a: Array, b: Array, count: int, step: int) -> Array:
    """a @ b over each of `count` parts of the depth, which divide at multiples of `step`."""
    share = cdiv(cdiv(len(b), step), count) * step
    return np.stack(
        [a[:, i : i + share] @ b[i : i + share] for i in range(0, count * share, share)]
    )


SPLIT_K = Kind(
    "library/gemm/split_k.tile",
    "products.split_k",
    lambda s, random: {
        "a": random.normal(s.M, s.K),
        "b": random.normal(s.N, s.K),
        "parts": output(s.S, s.M, s.N, element="f32"),
    },
    lambda s: {"parts": parts_of(s.a, s.b.T, s.S, 32)},
    small={"N": 256, "K": 2048},
    tile=GEMM.tile,
    grid=lambda s: (s.M // s.BM, s.N // s.BN, s.S),
    options=PIPELINED,
)

SPLIT_K_SUM = Kind(
    "library/gemm/split_k_sum.tile",
    "products.split_k_sum",
    lambda s, random: {"parts": random.normal(s.S, s.M, s.N, element="f32"), "c": output(s.M, s.N)},
    lambda s: {"c": s.parts.sum(0)},
    small={"N": 1024},
    tile="BLOCK num_warps",
    grid=lambda s: (s.M * s.N // s.BLOCK,),
)

INT8_GEMM = Kind(
    "library/gemm/gemm.tile",
    "products.gemm",
    lambda s, random: {
        "a": random.bytes(s.M, s.K, element="i8"),
        "b": random.bytes(s.N, s.K, element="i8"),
        "a_scale": random.normal(s.M, element="f32", scale=0.01),
        "b_scale": random.normal(s.N, element="f32", scale=0.01),
        "c": output(s.M, s.N),
    },
    lambda s: {"c": (s.a * s.a_scale[:, None]) @ (s.b.T * s.b_scale)},
    GEMM.small,
    GEMM.tile,
    GEMM.grid,
    PIPELINED,
    constants=lambda s: {"NT": s.TB},
)

GEMV = Kind(
    "library/gemm/gemv.tile",
    "products.gemv",
    lambda s, random: {
        "a": random.normal(s.M, s.K),
        "b": random.normal(s.N, s.K),
        "c": output(s.M, s.N),
    },
    lambda s: {"c": s.a @ s.b.T},
    small={"N": 64},
    tile="BN BK num_warps",
    grid=lambda s: (s.N // s.BN,),
)


def convolution_arguments(s: Names, random: Random) -> Arguments:
    x, w = random.normal(s.B, s.H, s.W, s.C), random.normal(s.F, 3, 3, s.C)
    return {"x": x, "w": w, "y": output(s.B, s.H, s.W, s.F)}


def convolved(s: Names) -> Results:
    padded = np.pad(s.x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return {"y": np.einsum("bhwcij,fijc->bhwf", windows, s.w, optimize=True)}


CONVOLUTION = Kind(
    "library/layers/conv2d.tile",
    "products.conv2d",
    convolution_arguments,
    convolved,
    small={"H": 16, "W": 16, "C": 128, "F": 128},
    tile="BM BN BK num_warps",
    grid=lambda s: (s.B * s.H * s.W // s.BM, s.F // s.BN),
    options=PIPELINED,
)

SQUARE_TILES = [
    (128, 128, 32, 4), (128, 128, 32, 8), (128, 128, 64, 4), (128, 128, 64, 8), (128, 256, 32, 8),
    (256, 128, 32, 8),
]  # fmt: skip
TILES_OF_16_ROWS = [(16, 16, 256, 1), (16, 32, 256, 2), (16, 64, 64, 4), (16, 64, 128, 4)]
TILES_OF_64_ROWS = [(64, 32, 128, 4), (64, 64, 64, 4), (64, 128, 64, 4), (64, 128, 32, 4)]
INT8_TILES = [(128, 128, 64, 4), (128, 128, 128, 4), (128, 128, 128, 8), (128, 256, 64, 8)]
GEMV_TILES = [(1, 2048, 4), (2, 1024, 2), (4, 512, 4), (8, 256, 4), (8, 1024, 8), (16, 256, 4)]
CONVOLUTION_TILES = [(128, 128, 32, 4), (128, 128, 64, 8), (128, 64, 64, 4), (256, 128, 32, 8)]


def gemm(m: int, n: int, k: int, layout: str, tiles: list[tuple[int, int, int, int]]) -> Workload:
    launch = Launch(GEMM, {"M": m, "N": n, "K": k}, tiles, {"TRANS_B": layout == "NT"})
    return Workload(f"GEMM, {layout}, {m}×{n}×{k}", [launch], 2 * m * n * k)


def skinny_gemm(m: int, n: int, k: int, tiles: list[tuple[int, int, int, int]]) -> Workload:
    launch = Launch(SKINNY_GEMM, {"M": m, "N": n, "K": k}, tiles, {"TB": True})
    return Workload(f"GEMM, NT, {m}×{n}×{k}", [launch], 0)


def split_workload(title: str, first: Launch) -> Workload:
    """In two launches, as tilec_gemm runs it."""
    sizes = {name: first.sizes[name] for name in "SMN"}
    return Workload(title, [first, Launch(SPLIT_K_SUM, sizes, [(256, 2), (1024, 4)])], 0, ["parts"])


WORKLOADS = {
    "gemm_nt": gemm(4096, 4096, 4096, "NT", SQUARE_TILES),
    "gemm_nn": gemm(4096, 4096, 4096, "NN", SQUARE_TILES),
    "gemm_16": skinny_gemm(16, 28672, 4096, TILES_OF_16_ROWS),
    "gemm_64": split_workload(
        "GEMM, NT, 64×4096×14336, K split in 4",
        Launch(SPLIT_K, {"M": 64, "N": 4096, "K": 14336, "S": 4}, TILES_OF_64_ROWS, {"TB": True}),
    ),
    "gemm_int8": Workload(
        "GEMM, int8, 2048×4096×4096",
        [
            Launch(
                INT8_GEMM,
                {"M": 2048, "N": 4096, "K": 4096},
                INT8_TILES,
                {"DT": "i8", "TB": True, "SCALES": "PER_CHANNEL"},
            )
        ],
        2 * 2048 * 4096 * 4096,
    ),
    "gemv": Workload(
        "GEMV, 28672×4096", [Launch(GEMV, {"M": 1, "N": 28672, "K": 4096}, GEMV_TILES)]
    ),
    "conv": Workload(
        "Convolution, 3×3, 2×64×64, 640 channels",
        [
            Launch(
                CONVOLUTION,
                {"B": 2, "H": 64, "W": 64, "C": 640, "F": 640},
                CONVOLUTION_TILES,
                {"PAD_H": 1},
            )
        ],
        2 * (2 * 64 * 64) * 640 * (9 * 640),
    ),
}
