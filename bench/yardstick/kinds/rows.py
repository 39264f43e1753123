"""Kernels that stream rows through memory: norms, softmax, a running sum and a conversion."""

from dataclasses import replace

import numpy as np

from ..tensors import Arguments, Array, Random, e4m3_values, output
from ..workload import PROGRAMS, Kind, Launch, Names, Results, Workload, cdiv, part_length


def norm_arguments(s: Names, random: Random) -> Arguments:
    x, weight = random.normal(s.M, s.N, mean=0.5), random.normal(s.N)
    return {"x": x, "weight": weight, "epsilon": 1e-5, "y": output(s.M, s.N)}


def normalised(x: Array, s: Names) -> Array:
    return np.asarray(x / np.sqrt((x * x).mean(1, keepdims=True) + s.epsilon) * s.weight)


RMS_NORM = Kind(
    "library/layers/rms_norm.tile",
    "rows.rms_norm",
    norm_arguments,
    lambda s: {"y": normalised(s.x, s)},
    small={"M": 16},
    tile="BM num_warps",
    grid=lambda s: (s.M // s.BM,),
)

LAYER_NORM = Kind(
    "library/layers/layer_norm.tile",
    "rows.layer_norm",
    lambda s, random: norm_arguments(s, random) | {"bias": random.normal(s.N)},
    lambda s: {"y": normalised(s.x - s.x.mean(1, keepdims=True), s) + s.bias},
    RMS_NORM.small,
    RMS_NORM.tile,
    RMS_NORM.grid,
)

SOFTMAX = Kind(
    "library/layers/softmax.tile",
    "rows.softmax",
    lambda s, random: {"x": random.normal(s.M, s.N, scale=3), "scale": 1.0, "y": output(s.M, s.N)},
    lambda s: {"y": np.exp(s.x * s.scale) / np.exp(s.x * s.scale).sum(1, keepdims=True)},
    small={"M": 4},
    tile="BN num_warps",
    grid=lambda s: (s.M,),
    options={"num_stages": (2, 1)},
)

SHORT_SOFTMAX = replace(
    SOFTMAX, triton="rows.short_softmax", tile=RMS_NORM.tile, grid=RMS_NORM.grid, options={}
)


def peaks_and_totals(s: Names) -> Results:
    length = part_length(s.N, s.S)
    padded = np.pad(s.x * s.scale, ((0, 0), (0, s.S * length - s.N)), constant_values=-np.inf)
    parts = padded.reshape(s.M, s.S, length)
    return {"peaks": parts.max(2), "totals": np.exp(parts - parts.max(2, keepdims=True)).sum(2)}


SOFTMAX_SPLIT = Kind(
    "library/layers/softmax_split.tile",
    "rows.softmax_split",
    lambda s, random: {
        "x": random.normal(s.M, s.N, scale=3),
        "scale": 1.0,
        "peaks": output(s.M, s.S, element="f32"),
        "totals": output(s.M, s.S, element="f32"),
    },
    peaks_and_totals,
    small={"M": 2},
    tile="BN num_warps",
    grid=lambda s: (s.S, s.M),
    constants=lambda s: {"LENGTH": part_length(s.N, s.S)},
)

SOFTMAX_JOIN = Kind(
    "library/layers/softmax_join.tile",
    "rows.softmax_join",
    lambda s, random: {
        **SOFTMAX.arguments(s, random),
        "peaks": random.normal(s.M, s.S, element="f32", mean=12),
        "totals": random.normal(s.M, s.S, element="f32", mean=8),
    },
    lambda s: {"y": np.exp(s.x * s.scale) / (s.totals * np.exp(s.peaks)).sum(1, keepdims=True)},
    SOFTMAX_SPLIT.small,
    SOFTMAX_SPLIT.tile,
    grid=lambda s: (cdiv(s.N, s.BN), s.M),
)

PREFIX_SUM = Kind(
    f"{PROGRAMS}/prefix_sum.tile",
    "rows.prefix_sum",
    lambda s, random: {
        "x": random.normal(s.M, s.N, element="f32"),
        "y": output(s.M, s.N, element="f32"),
    },
    lambda s: {"y": s.x.cumsum(1)},
    SOFTMAX.small,
    SOFTMAX.tile,
    SOFTMAX.grid,
    tolerance=2.0**-18,
)


def nearest_e4m3(s: Names) -> Results:
    values = e4m3_values()[:127]
    return {"y": np.copysign(values[np.abs(np.abs(s.x)[:, None] - values).argmin(1)], s.x)}


TO_FP8 = Kind(
    f"{PROGRAMS}/to_fp8.tile",
    "rows.to_fp8",
    lambda s, random: {"x": random.normal(s.N, element="f32"), "y": output(s.N, element="e4m3")},
    nearest_e4m3,
    small={"N": 8192},
    tile="BN num_warps",
    grid=lambda s: (cdiv(s.N, s.BN),),
    tolerance=0,
)

TOKENS = {"M": 8192, "N": 4096}
FEW_ROWS = {"M": 8, "N": 151936, "S": 32}
SPLIT_TILES = [(1024, 4), (2048, 4), (2048, 8)]
NORM_TILES = [(1, 2), (1, 4), (1, 8), (1, 16), (2, 8), (4, 8)]
ROW_TILES = [(1024, 4), (2048, 4), (2048, 8), (4096, 8), (4096, 32), (8192, 16)]
FLAT_TILES = [(512, 4), (1024, 1), (1024, 4), (2048, 4), (2048, 8), (4096, 8)]

WORKLOADS = {
    "rms_norm": Workload("RMS norm, 8192×4096", [Launch(RMS_NORM, TOKENS, NORM_TILES)]),
    "layer_norm": Workload("Layer norm, 8192×4096", [Launch(LAYER_NORM, TOKENS, NORM_TILES)]),
    "softmax": Workload(
        "Softmax, 1024×50257", [Launch(SOFTMAX, {"M": 1024, "N": 50257}, ROW_TILES)]
    ),
    "softmax_short": Workload(
        "Softmax, 8192×4096", [Launch(SHORT_SOFTMAX, TOKENS, [(1, 4), (1, 8), (2, 8)])]
    ),
    "softmax_split": Workload(
        "Softmax, 8×151936 in 32 parts",
        [Launch(kind, FEW_ROWS, SPLIT_TILES) for kind in (SOFTMAX_SPLIT, SOFTMAX_JOIN)],
    ),
    "prefix_sum": Workload(
        "Prefix sum, f32, 512×32000", [Launch(PREFIX_SUM, {"M": 512, "N": 32000}, ROW_TILES)]
    ),
    "to_fp8": Workload(
        "Conversion of f32 to fp8, 8192×4096", [Launch(TO_FP8, {"N": 8192 * 4096}, FLAT_TILES)]
    ),
}
