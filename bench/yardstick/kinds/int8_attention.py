"""Attention with int8 scores, as in SageAttention: the keys' mean, quantising, and attention."""

from dataclasses import replace

import numpy as np

from ..tensors import Arguments, Array, Random, constant, output
from ..workload import UNPIPELINED, Kind, Launch, Names, Results, Workload

Q_GROUP, K_GROUP = 128, 64


def means_arguments(s: Names, random: Random) -> Arguments:
    return {
        "k": random.normal(s.B, s.H, s.NQ, s.D, mean=1),
        "key_means": output(s.B, s.H, s.D, element="f32"),
    }


def quantize_arguments(s: Names, random: Random) -> Arguments:
    rows = (s.B, s.H, s.NQ)
    return {
        "q": random.normal(*rows, s.D),
        "k": random.normal(*rows, s.D, mean=1),
        "key_means": random.normal(s.B, s.H, s.D, element="f32", mean=1, scale=0.1),
        "q_int8": output(*rows, s.D, element="i8"),
        "k_int8": output(*rows, s.D, element="i8"),
        "q_scales": output(s.B, s.H, s.NQ // Q_GROUP, element="f32"),
        "k_scales": output(s.B, s.H, s.NQ // K_GROUP, element="f32"),
        "q_shifts": output(*rows, element="f32"),
    }


def by_row(scales: Array, group: int) -> Array:
    return np.repeat(scales, group, 2)[..., None]


def quantized(s: Names) -> Results:
    """The integers are held to the unrounded quotients."""
    results = {"q_shifts": (s.q * s.key_means[:, :, None]).sum(3)}
    for name, x, group in (("q", s.q, Q_GROUP), ("k", s.k - s.key_means[:, :, None], K_GROUP)):
        scales = np.abs(x).reshape(s.B, s.H, -1, group * s.D).max(3) / 127
        results |= {f"{name}_scales": scales, f"{name}_int8": x / by_row(scales, group)}
    return results


def attention_arguments(s: Names, random: Random) -> Arguments:
    rows = (s.B, s.H, s.NQ)
    given: Arguments = {"scale": s.D**-0.5}
    for name, group in (("q", Q_GROUP), ("k", K_GROUP)):
        given[name] = random.normal(*rows, s.D, element="i8", scale=20)
        scales = random.generator.uniform(0.04, 0.06, (s.B, s.H, s.NQ // group))
        given[f"{name}_scales"] = constant(scales, "f32")
    return given | {
        "v": random.normal(*rows, s.D),
        "q_shifts": random.normal(*rows, element="f32"),
        "o": output(*rows, s.D),
        "lse": output(*rows, element="f32"),
    }


def attended(s: Names) -> Results:
    q, k = s.q * by_row(s.q_scales, Q_GROUP), s.k * by_row(s.k_scales, K_GROUP)
    weights = np.exp((q @ k.mT + s.q_shifts[..., None]) * s.scale)
    return {"o": weights @ s.v / weights.sum(3)[..., None], "lse": np.log(weights.sum(3))}


MEANS = Kind(
    "library/fmha/key_means.tile",
    "int8_attention.key_means",
    means_arguments,
    lambda s: {"key_means": s.k.mean(2)},
    small={"B": 1, "H": 2, "NQ": 256},
    tile="BN BD num_warps",
    grid=lambda s: (s.D // s.BD, s.B * s.H),
)
QUANTIZE = replace(
    MEANS,
    program="library/fmha/quantize.tile",
    triton="int8_attention.quantize",
    arguments=quantize_arguments,
    expected=quantized,
    tile="num_warps",
    grid=lambda s: (s.NQ // Q_GROUP + s.NQ // K_GROUP, s.B * s.H),
    tolerance=0.501 / 127,  # rounding to an integer
)
ATTENTION = replace(
    MEANS,
    program="library/fmha/forward.tile",
    triton="int8_attention.forward",
    arguments=attention_arguments,
    expected=attended,
    tile="BM BN num_warps",
    grid=lambda s: (s.NQ // s.BM, s.B * s.H),
    options={"LAZY": (True, False), **UNPIPELINED},
)

SIZES, HEAD = {"B": 1, "H": 24, "NQ": 4096}, {"D": 128}
WORKLOADS = {
    "attention_int8": Workload(
        "Attention, D=128, int8 scores, 1×24×4096",
        [
            Launch(MEANS, SIZES, [(256, 32, 8), (128, 64, 8)], HEAD),
            Launch(QUANTIZE, SIZES, [(8,), (4,)], HEAD),
            Launch(ATTENTION, SIZES, [(128, 32, 8), (128, 64, 8), (64, 32, 4)], HEAD),
        ],
        4 * 24 * 4096**2 * 128,
    ),
}
