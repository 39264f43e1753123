"""Cross-entropy, of given logits and fused with the product that makes them."""

import numpy as np

from ..tensors import Arguments, Array, Random, constant, output, updated
from ..workload import PIPELINED, Kind, Launch, Names, Results, Workload, cdiv

IGNORED = -100


def target_arguments(s: Names, random: Random) -> Arguments:
    targets = random.generator.integers(s.N, size=s.M)
    targets[::16] = IGNORED
    return {"targets": constant(targets, "i32"), "ignore_index": IGNORED}


def loss_arguments(s: Names, random: Random) -> Arguments:
    outputs = {name: output(s.M, element="f32") for name in ("loss", "lse")}
    return {**target_arguments(s, random), **outputs}


def gradient_arguments(s: Names, random: Random) -> Arguments:
    lse, dloss = random.normal(s.M, element="f32", mean=8), random.normal(s.M, element="f32")
    return {**target_arguments(s, random), "lse": lse, "dloss": dloss}


def losses(s: Names, logits: Array, chosen: Array) -> Results:
    lse = np.log(np.exp(logits).sum(1))
    return {"lse": lse, "loss": np.where(s.targets == IGNORED, 0, lse - chosen)}


def is_target(s: Names, columns: int, first: int = 0) -> Array:
    return np.asarray(first + np.arange(columns) == s.targets[:, None])


def gradients(s: Names, logits: Array, first: int = 0) -> Results:
    excess = np.exp(logits - s.lse[:, None]) - is_target(s, logits.shape[1], first)
    return {"dlogits": excess * (s.dloss * (s.targets != IGNORED))[:, None]}


CROSS_ENTROPY = Kind(
    "library/loss/cross_entropy.tile",
    "losses.cross_entropy",
    lambda s, random: {"logits": random.normal(s.M, s.N), **loss_arguments(s, random)},
    lambda s: losses(s, s.logits, (s.logits * is_target(s, s.N)).sum(1)),
    small={"M": 4},
    tile="BN num_warps",
    grid=lambda s: (s.M,),
)

GRADIENT = Kind(
    "library/loss/cross_entropy_backward.tile",
    "losses.cross_entropy_backward",
    lambda s, random: {
        "logits": random.normal(s.M, s.N),
        **gradient_arguments(s, random),
        "dlogits": output(s.M, s.N),
    },
    lambda s: gradients(s, s.logits),
    CROSS_ENTROPY.small,
    CROSS_ENTROPY.tile,
    grid=lambda s: (cdiv(s.N, s.BN), s.M),
)


def product_arguments(s: Names, random: Random) -> Arguments:
    return {"x": random.normal(s.M, s.K), "w": random.normal(s.N, s.K, scale=1 / 32)}


def parts_of_loss(s: Names) -> Results:
    logits = s.x @ s.w.T
    return {
        "part_lse": np.log(np.exp(logits).reshape(s.M, s.S, -1).sum(2)),
        "part_logit": (logits * is_target(s, s.N)).reshape(s.M, s.S, -1).sum(2),
    }


LINEAR = Kind(
    "library/loss/linear.tile",
    "losses.linear",
    lambda s, random: {
        **product_arguments(s, random),
        "targets": target_arguments(s, random)["targets"],
        "part_lse": output(s.M, s.S, element="f32"),
        "part_logit": output(s.M, s.S, element="f32"),
    },
    parts_of_loss,
    small={"M": 256, "N": 512, "K": 256, "S": 2},
    tile="BM BN BK num_warps",
    grid=lambda s: (s.M // s.BM * s.S,),
    options=PIPELINED,
)

JOIN = Kind(
    "library/loss/linear_join.tile",
    "losses.linear_join",
    lambda s, random: {
        "part_lse": random.normal(s.M, s.S, element="f32"),
        "part_logit": random.normal(s.M, s.S, element="f32"),
        "vocabulary": s.N,
        **loss_arguments(s, random),
    },
    lambda s: losses(s, s.part_lse, s.part_logit.sum(1)),
    small={"M": 32},
    tile="BM num_warps",
    grid=lambda s: (s.M // s.BM,),
)

DLOGITS = Kind(
    "library/loss/linear_dlogits.tile",
    "losses.linear_dlogits",
    lambda s, random: {
        **product_arguments(s, random),
        **gradient_arguments(s, random),
        "first": s.WIDTH,
        "dlogits": output(s.M, s.WIDTH),
    },
    lambda s: gradients(s, s.x @ s.w[s.first : s.first + s.WIDTH].T, s.first),
    small={"M": 256, "N": 512, "K": 256, "WIDTH": 256},
    tile=LINEAR.tile,
    grid=lambda s: (s.M // s.BM * (s.WIDTH // s.BN),),
    options=PIPELINED,
)


def first_dx(s: Names) -> Array:
    return updated(np.arange(-6.0, 7.0).repeat(999), s.M, s.K, element="f32")


DX = Kind(
    "library/loss/linear_dx.tile",
    "losses.linear_dx",
    lambda s, random: {
        "dlogits": random.normal(s.M, s.WIDTH),
        "w": random.normal(s.WIDTH, s.K),
        "dx": first_dx(s),
    },
    lambda s: {"dx": first_dx(s) + s.dlogits @ s.w},
    DLOGITS.small,
    LINEAR.tile,
    grid=lambda s: (s.M // s.BM * (s.K // s.BN),),
    options=PIPELINED,
    updated=["dx"],
)

LOGITS = {"M": 1024, "N": 128256}
HEAD = {"M": 2048, "N": 32768, "K": 2048, "S": 64, "WIDTH": 4096}
ROW_TILES = [(2048, 4), (4096, 8), (8192, 16)]
PRODUCT_TILES = [(128, 128, 32, 4), (128, 128, 64, 8), (256, 128, 32, 8)]

WORKLOADS = {
    "cross_entropy": Workload(
        "Cross-entropy, 1024×128256", [Launch(CROSS_ENTROPY, LOGITS, ROW_TILES)]
    ),
    "cross_entropy_backward": Workload(
        "Its gradient, 1024×128256", [Launch(GRADIENT, LOGITS, ROW_TILES)]
    ),
    "linear_loss": Workload(
        "Linear and cross-entropy, 2048×32768×2048",
        [Launch(LINEAR, HEAD, PRODUCT_TILES), Launch(JOIN, HEAD, [(4, 1), (8, 4)])],
        2 * 2048 * 32768 * 2048,
    ),
    "linear_loss_backward": Workload(
        "Its dx, for a slice of 4096",
        [Launch(DLOGITS, HEAD, PRODUCT_TILES), Launch(DX, HEAD, PRODUCT_TILES)],
        4 * 2048 * 4096 * 2048,
    ),
}
