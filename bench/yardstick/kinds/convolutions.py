"""Convolutions that are grouped, three-dimensional, depthwise or causal. All have a padding."""

from dataclasses import replace

import numpy as np

from ..tensors import Array, output
from ..workload import PIPELINED, Kind, Launch, Names, Results, Workload


def windows(x: Array, directions: int) -> Array:
    """Of three taps on that many axes after the first, as further axes."""
    axes = tuple(range(1, 1 + directions))
    padded = np.pad(x, [(1, 1) if axis in axes else (0, 0) for axis in range(x.ndim)])
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, (3,) * len(axes), axes))


GROUPED = Kind(
    "library/layers/grouped_conv2d.tile",
    "convolutions.convolve",
    lambda s, random: {
        "x": random.normal(s.B, s.H, s.W, s.G, s.C),
        "w": random.normal(s.G, s.F, 3, 3, s.C),
        "y": output(s.B, s.H, s.W, s.G, s.F),
    },
    lambda s: {"y": np.einsum("bhwgcij,gfijc->bhwgf", windows(s.x, 2), s.w, optimize=True)},
    small={"B": 1, "H": 16, "W": 16},
    tile="BM BN BK num_warps",
    grid=lambda s: (s.B * s.H * s.W // s.BM * s.G, s.F // s.BN),
    options=PIPELINED,
)

DEEP = replace(
    GROUPED,
    program="library/layers/conv3d.tile",
    arguments=lambda s, random: {
        "x": random.normal(s.B, s.D, s.H, s.W, s.C),
        "w": random.normal(s.F, 3, 3, 3, s.C),
        "y": output(s.B, s.D, s.H, s.W, s.F),
    },
    expected=lambda s: {
        "y": np.einsum("bdhwcijk,fijkc->bdhwf", windows(s.x, 3), s.w, optimize=True)
    },
    small={"D": 2, "H": 16, "W": 16, "C": 64, "F": 128},
    grid=lambda s: (s.B * s.D * s.H * s.W // s.BM, s.F // s.BN),
)

DEPTHWISE = Kind(
    "library/layers/depthwise_conv2d.tile",
    "convolutions.depthwise",
    lambda s, random: {
        "x": random.normal(s.B, s.H, s.W, s.C),
        "w": random.normal(s.C, 3, 3),
        "y": output(s.B, s.H, s.W, s.C),
    },
    lambda s: {"y": (windows(s.x, 2) * s.w).sum((4, 5))},
    GROUPED.small,
    tile="BM BC num_warps",
    grid=lambda s: (s.C // s.BC, s.B * s.H * s.W // s.BM),
)


def causal(s: Names) -> Results:
    padded = np.pad(s.x, ((0, 0), (3, 0), (0, 0)))
    y = (np.lib.stride_tricks.sliding_window_view(padded, 4, 1) * s.w).sum(3)
    return {"y": y / (1 + np.exp(-y))}


CAUSAL = Kind(
    "library/layers/causal_conv1d.tile",
    "convolutions.causal",
    lambda s, random: {
        "x": random.normal(s.B, s.T, s.C),
        "w": random.normal(s.C, 4),
        "y": output(s.B, s.T, s.C),
    },
    causal,
    small={"B": 1, "T": 128, "C": 512},
    tile="BT BC num_warps",
    grid=lambda s: (s.C // s.BC, s.T // s.BT, s.B),
)

IMAGES, VIDEO = {"B": 8, "H": 32, "W": 32, "C": 1024}, {"B": 1, "D": 8, "H": 64, "W": 64, "C": 256}
GROUPED_TILES = [(128, 64, 32, 4), (128, 64, 64, 4), (256, 64, 32, 8)]
DEEP_TILES = [(128, 128, 32, 4), (128, 128, 64, 8), (256, 128, 32, 8)]

WORKLOADS = {
    "conv_grouped": Workload(
        "Convolution, 3×3, 8×32×32, 16 groups of 64",
        [Launch(GROUPED, {**IMAGES, "G": 16, "C": 64, "F": 64}, GROUPED_TILES, {"PAD_H": 1})],
        2 * (8 * 32 * 32) * 1024 * (9 * 64),
    ),
    "conv3d": Workload(
        "Convolution, 3×3×3, 8×64×64, 256 channels",
        [Launch(DEEP, {**VIDEO, "F": 256}, DEEP_TILES, {"PAD_D": 1, "PAD_H": 1})],
        2 * (8 * 64 * 64) * 256 * (27 * 256),
    ),
    "conv_depthwise": Workload(
        "Depthwise convolution, 3×3, 64×32×32×1024",
        [Launch(DEPTHWISE, {**IMAGES, "B": 64}, [(32, 64, 4), (64, 128, 8)], {"PAD_H": 1})],
    ),
    "conv_causal": Workload(
        "Causal convolution with SiLU, 4×2048×8192",
        [
            Launch(
                CAUSAL,
                {"B": 4, "T": 2048, "C": 8192},
                [(8, 256, 4), (32, 128, 4), (32, 256, 8)],
                {"ACTIVATION": "SILU"},
            )
        ],
    ),
}
