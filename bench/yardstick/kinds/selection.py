"""Choosing from a vocabulary: top-k, and sampling with top-p."""

from dataclasses import replace

import numpy as np

from ..tensors import Arguments, Array, Random, output
from ..workload import Kind, Launch, Names, Results, Workload, part_length
from .attention import philox

GROUPS, RUN = 256, 8


def top_k_arguments(s: Names, random: Random) -> Arguments:
    x = random.normal(s.M, s.N, scale=3)
    return {"x": x, "values": output(s.M, s.K), "indices": output(s.M, s.K, element="i32")}


def largest(x: Array, count: int) -> tuple[Array, Array]:
    order = np.argsort(-x, kind="stable")[..., :count]
    return np.take_along_axis(x, order, -1), order


TOP_K = Kind(
    "library/layers/top_k.tile",
    "selection.top_k",
    top_k_arguments,
    lambda s: dict(zip(("values", "indices"), largest(s.x, s.K), strict=True)),
    small={"M": 2},
    tile="BN num_warps",
    grid=lambda s: (s.M,),
    options={"num_stages": (2, 1)},
    tolerance=0,
)

SHORT_TOP_K = replace(TOP_K, triton="selection.short_top_k", options={})


def largest_of_parts(s: Names) -> Results:
    length = part_length(s.N, s.S)
    padded = np.pad(s.x, ((0, 0), (0, s.S * length - s.N)), constant_values=-np.inf)
    values, order = largest(padded.reshape(s.M, s.S, length), s.K)
    return {"values": values, "columns": order + np.arange(s.S)[:, None] * length}


TOP_K_SPLIT = Kind(
    "library/layers/top_k_split.tile",
    "selection.top_k_split",
    lambda s, random: {
        "x": random.normal(s.M, s.N, scale=3),
        "values": output(s.M, s.S, s.K),
        "columns": output(s.M, s.S, s.K, element="i32"),
    },
    largest_of_parts,
    TOP_K.small,
    TOP_K.tile,
    grid=lambda s: (s.S, s.M),
    constants=lambda s: {"LENGTH": part_length(s.N, s.S)},
    tolerance=0,
)


def passing(weights: Array, chance: float) -> int:
    return int(np.searchsorted(weights.cumsum(), chance * weights.sum(), "right"))


def sample_row(s: Names, m: int) -> int:
    """The library's draws, in its order: first a group of columns, and then one of those."""
    row, columns = s.x[m], np.arange(s.N)
    groups, chances = columns // RUN % GROUPS, np.exp((row - row.max()) / s.temperature)
    words = philox(s.seed, (m << 30) + np.arange(64, dtype=np.uint64))
    weights = chances
    for for_group, for_member in (words.reshape(-1, 2) >> 8) / 2**24:
        members = columns[groups == passing(np.bincount(groups, weights), for_group)]
        token = members[passing(weights[members], for_member)]
        weights = chances * ((row > row[token]) | (row == row[token]) & (columns < token))
        if weights.sum() < s.top_p * chances.sum():
            break
    return int(token)


SAMPLE = Kind(
    "library/layers/sample.tile",
    "selection.sample",
    lambda s, random: {
        "x": random.normal(s.M, s.N, scale=3),
        "temperature": 0.75,
        "top_p": 0.875,
        "seed": 1234,
        "tokens": output(s.M, element="i32"),
    },
    lambda s: {"tokens": np.array([sample_row(s, m) for m in range(s.M)])},
    small={"M": 8},
    tile=TOP_K.tile,
    grid=TOP_K.grid,
    options=TOP_K.options,
    tolerance=0,
)

BATCH, TOP_40 = {"M": 512, "N": 151936}, {"K": 40}
TILES = [(2048, 4), (4096, 8), (8192, 16)]

WORKLOADS = {
    "top_k": Workload("Top 40, 512×151936", [Launch(TOP_K, BATCH, TILES, TOP_40)]),
    "top_k_split": Workload(
        "Top 40, 8×151936 in 8 parts",
        [
            Launch(TOP_K_SPLIT, {"M": 8, "N": 151936, "S": 8}, TILES, TOP_40),
            Launch(SHORT_TOP_K, {"M": 8, "N": 8 * 40}, [(512, 4), (512, 8)], TOP_40),
        ],
    ),
    "sample": Workload("Sampling with top-p, 512×151936", [Launch(SAMPLE, BATCH, TILES)]),
}
