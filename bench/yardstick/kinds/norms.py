"""GroupNorm with its channels last, and the gradients of the norms."""

from dataclasses import replace

import numpy as np

from ..tensors import Arguments, Array, Random, output
from ..workload import Kind, Launch, Names, Results, Workload


def outputs(names: str, *shape: int) -> Arguments:
    return {name: output(*shape, element="f32") for name in names.split()}


def inputs(names: str, random: Random, *shape: int) -> Arguments:
    return {name: random.normal(*shape, element="f32", mean=1, scale=0.1) for name in names.split()}


def row_arguments(s: Names, random: Random) -> Arguments:
    return {
        "x": random.normal(s.M, s.N, mean=0.5),
        "weight": random.normal(s.N, mean=1),
        "dy": random.normal(s.M, s.N, mean=0.5),
        "epsilon": 1e-5,
        "dx": output(s.M, s.N),
        **outputs("dweight_parts", s.S, s.N),
    }


def row_gradients(s: Names, centred: bool) -> Results:
    x, g = s.x - centred * s.x.mean(1, keepdims=True), s.dy * s.weight
    deviation = np.sqrt((x * x).mean(1, keepdims=True) + s.epsilon)
    z = x / deviation
    rest = g - centred * g.mean(1, keepdims=True) - z * (g * z).mean(1, keepdims=True)
    return {"dx": rest / deviation, "dweight_parts": (s.dy * z).reshape(s.S, -1, s.N).sum(1)}


RMS_BACKWARD = Kind(
    "library/layers/rms_norm_backward.tile",
    "norms.row_backward",
    row_arguments,
    lambda s: row_gradients(s, centred=False),
    small={"M": 16, "S": 4},
    tile="num_warps",
    grid=lambda s: (s.S,),
    options={"num_stages": (2, 1)},
)

LAYER_BACKWARD = replace(
    RMS_BACKWARD,
    program="library/layers/layer_norm_backward.tile",
    arguments=lambda s, random: row_arguments(s, random) | outputs("dbias_parts", s.S, s.N),
    expected=lambda s: {
        **row_gradients(s, centred=True),
        "dbias_parts": s.dy.reshape(s.S, -1, s.N).sum(1),
    },
)

SUM_PARTS = Kind(
    "library/layers/sum_parts.tile",
    "norms.sum_parts",
    lambda s, random: {**inputs("parts", random, s.S, s.N), "y": output(s.N)},
    lambda s: {"y": s.parts.sum(0)},
    small={"N": 256},
    tile="BS BN num_warps",
    grid=lambda s: (s.N // s.BN,),
)


def images(names: str, s: Names, random: Random) -> Arguments:
    return {name: random.normal(s.B, s.P, s.C, mean=0.5) for name in names.split()}


def in_parts(x: Array, s: Names) -> Array:
    return x.reshape(s.B, s.S, -1, s.C)


def in_groups(x: Array, s: Names) -> Array:
    return x.reshape(s.B, s.S, s.G, -1)


def by_channel(x: Array, s: Names) -> Array:
    return x.repeat(s.C // s.G, 1)[:, None]


def normalised(s: Names) -> Array:
    return np.asarray((s.x - by_channel(s.mean, s)) * by_channel(s.rstd, s))


MOMENTS = Kind(
    "library/group_norm/moments.tile",
    "norms.moments",
    lambda s, random: images("x", s, random) | outputs("means squares", s.B, s.S, s.C),
    lambda s: {
        "means": in_parts(s.x, s).mean(2),
        "squares": in_parts(s.x, s).var(2) * s.P / s.S,
    },
    small={"B": 1, "P": 2048},
    tile="BP BC num_warps",
    grid=lambda s: (s.C // s.BC, s.S, s.B),
)


def statistics(s: Names) -> Results:
    means = in_groups(s.means, s)
    variance = means.var((1, 3)) + in_groups(s.squares, s).mean((1, 3)) * s.S / s.P
    return {"mean": means.mean((1, 3)), "rstd": 1 / np.sqrt(variance + s.epsilon)}


STATISTICS = Kind(
    "library/group_norm/statistics.tile",
    "norms.statistics",
    lambda s, random: {
        **inputs("means squares", random, s.B, s.S, s.C),
        "pixels": s.P,
        "epsilon": 1e-5,
        **outputs("mean rstd", s.B, s.G),
    },
    statistics,
    MOMENTS.small,
    tile="num_warps",
    grid=lambda s: (s.G, s.B),
)

APPLY = Kind(
    "library/group_norm/apply.tile",
    "norms.apply",
    lambda s, random: {
        **images("x", s, random),
        **inputs("mean rstd", random, s.B, s.G),
        "weight": random.normal(s.C),
        "bias": random.normal(s.C),
        "y": output(s.B, s.P, s.C),
    },
    lambda s: {"y": normalised(s) * s.weight + s.bias},
    MOMENTS.small,
    MOMENTS.tile,
    grid=lambda s: (s.C // s.BC, s.P // s.BP, s.B),
)

BACKWARD_SUMS = Kind(
    "library/group_norm/backward_sums.tile",
    "norms.backward_sums",
    lambda s, random: {
        **images("x dy", s, random),
        **inputs("mean rstd", random, s.B, s.G),
        **outputs("dweight_parts dbias_parts", s.B, s.S, s.C),
    },
    lambda s: {
        "dweight_parts": in_parts(s.dy * normalised(s), s).sum(2),
        "dbias_parts": in_parts(s.dy, s).sum(2),
    },
    MOMENTS.small,
    MOMENTS.tile,
    MOMENTS.grid,
)

BACKWARD_GROUPS = Kind(
    "library/group_norm/backward_groups.tile",
    "norms.backward_groups",
    lambda s, random: {
        **inputs("dweight_parts dbias_parts", random, s.B, s.S, s.C),
        "weight": random.normal(s.C),
        **outputs("drift stretch", s.B, s.G),
    },
    lambda s: {
        "drift": in_groups(s.dbias_parts * s.weight, s).sum((1, 3)),
        "stretch": in_groups(s.dweight_parts * s.weight, s).sum((1, 3)),
    },
    MOMENTS.small,
    STATISTICS.tile,
    STATISTICS.grid,
)


def image_gradient(s: Names) -> Results:
    pull = by_channel(s.drift, s) + normalised(s) * by_channel(s.stretch, s)
    return {"dx": (s.dy * s.weight - pull * s.G / (s.P * s.C)) * by_channel(s.rstd, s)}


BACKWARD_DX = Kind(
    "library/group_norm/backward_dx.tile",
    "norms.backward_dx",
    lambda s, random: {
        **images("x dy", s, random),
        **inputs("mean rstd", random, s.B, s.G),
        "weight": random.normal(s.C),
        "drift": random.normal(s.B, s.G, element="f32", scale=s.P),
        "stretch": random.normal(s.B, s.G, element="f32", scale=s.P),
        "dx": output(s.B, s.P, s.C),
    },
    image_gradient,
    MOMENTS.small,
    MOMENTS.tile,
    APPLY.grid,
)

TOKENS, IMAGES = {"M": 8192, "N": 4096, "S": 256}, {"B": 16, "P": 16384, "C": 256, "G": 32, "S": 32}
ROW_TILES, SUM_TILES = [(8,), (16,)], [(64, 32, 4), (32, 64, 8)]
IMAGE_TILES, GROUP_TILES = [(32, 64, 4), (64, 128, 8)], [(1,), (4,)]
SUMS = Launch(SUM_PARTS, TOKENS, SUM_TILES)


def on_images(first: Kind, second: Kind, third: Kind) -> list[Launch]:
    steps = (first, IMAGE_TILES), (second, GROUP_TILES), (third, IMAGE_TILES)
    return [Launch(kind, IMAGES, tiles) for kind, tiles in steps]


WORKLOADS = {
    "rms_norm_backward": Workload(
        "RMS norm's gradients, 8192×4096", [Launch(RMS_BACKWARD, TOKENS, ROW_TILES), SUMS]
    ),
    "layer_norm_backward": Workload(
        "Layer norm's gradients, 8192×4096", [Launch(LAYER_BACKWARD, TOKENS, ROW_TILES), SUMS, SUMS]
    ),
    "group_norm": Workload("Group norm, 16×128×128×256", on_images(MOMENTS, STATISTICS, APPLY)),
    "group_norm_backward": Workload(
        "Its gradients", on_images(BACKWARD_SUMS, BACKWARD_GROUPS, BACKWARD_DX)
    ),
}
