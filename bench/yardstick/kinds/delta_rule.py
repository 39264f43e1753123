"""Gated DeltaNet: the library's kernels, and first drafts of a scan and a triangular inverse."""

import numpy as np

from ..tensors import Arguments, Array, Random, constant, output, repeated, updated
from ..workload import MODES, PROGRAMS, UNPIPELINED, Kind, Launch, Names, Results, Workload

D, CHUNK = 128, 64
C = 32  # the chunk of the library's kernels


def scan_arguments(s: Names, random: Random) -> Arguments:
    """Keys have about unit length, as in the model, so the state stays bounded."""
    shape = (s.B, s.T, s.H, D)
    decays = -0.05 * random.generator.random((s.B, s.T // CHUNK, CHUNK, s.H))
    return {
        "q": random.normal(*shape),
        "k": random.normal(*shape, scale=D**-0.5),
        "w": random.normal(*shape, scale=0.5 * D**-0.5),
        "u": random.normal(*shape),
        "gc": constant(decays.cumsum(2).reshape(s.B, s.T, s.H), "f32"),
        "scale": D**-0.5,
        "o": output(*shape),
        "state": output(s.B, s.H, D, D, element="f32"),
    }


def scanned(s: Names) -> Results:
    """A token at a time."""
    o, state = np.empty_like(s.o), np.zeros_like(s.state)
    for t in range(s.T):
        if t % CHUNK == 0:
            at_start, before = state, 0
        fresh = s.u[:, t, :, None] - s.w[:, t, :, None] @ at_start
        state = state * np.exp(s.gc[:, t] - before)[..., None, None] + s.k[:, t, ..., None] * fresh
        o[:, t], before = (s.q[:, t, :, None] @ state)[:, :, 0] * s.scale, s.gc[:, t]
    return {"o": o, "state": state}


GDN_SCAN = Kind(
    f"{PROGRAMS}/gdn_scan.tile",
    "delta_rule.gdn_scan",
    scan_arguments,
    scanned,
    small={"B": 1, "T": 192},
    tile="BV num_warps DEPTH",
    grid=lambda s: (D // s.BV, s.H, s.B),
    options=UNPIPELINED,
)


def triangle_arguments(s: Names, random: Random) -> Arguments:
    lower = np.tril(random.normal(16, CHUNK, CHUNK, element="f32", scale=0.1), -1)
    a = repeated(lower, s.B, CHUNK, CHUNK, element="f32")
    return {"a": a, "o": output(*a.shape, element="f32")}


ROW_UPDATE = Kind(
    f"{PROGRAMS}/row_update.tile",
    "delta_rule.row_update",
    triangle_arguments,
    lambda s: {"o": np.linalg.inv(np.eye(CHUNK) - s.a) - np.eye(CHUNK)},
    small={"B": 2},
    tile="num_warps",
    grid=lambda s: (s.B,),
    options={"RELOAD": (True, False), **MODES},
    tolerance=2.0**-18,
)


def token_arguments(s: Names, random: Random) -> Arguments:
    gates = random.generator.random((2, s.B, s.T, s.HV))
    return {
        "q": random.normal(s.B, s.T, s.H, D),
        "k": random.normal(s.B, s.T, s.H, D),
        "g": constant(-0.05 * gates[0], "f32"),
        "beta": constant(gates[1], "f16"),
        "scale": D**-0.5,
    }


def chunked(x: Array, s: Names) -> Array:
    """From [B, T, heads, ...] to [B, HV, chunks, C, ...]."""
    x = np.moveaxis(x.repeat(s.HV // x.shape[2], 2), 2, 1)
    return x.reshape(s.B, s.HV, -1, C, *x.shape[3:])


def gains(x: Array) -> Array:
    return np.asarray(1 / np.sqrt((x * x).sum(-1) + 1e-6))


def prepared(s: Names) -> Results:
    q, k, beta = chunked(s.q, s), chunked(s.k, s), chunked(s.beta, s)
    decay = np.exp(chunked(s.g, s).cumsum(3))
    factors = [
        decay,
        decay * gains(k),
        decay * gains(q) * s.scale,
        decay[..., -1:] / decay * gains(k),
    ]
    q, k = q * gains(q)[..., None], k * gains(k)[..., None]
    reach = decay[..., None] / decay[..., None, :]
    overlap = np.tril(k @ k.mT * reach * beta[..., None], -1)
    solver = np.linalg.inv(np.eye(C) + overlap) * beta[..., None, :]
    return {
        "solver": solver.reshape(s.solver.shape),
        "scores": np.tril(q @ k.mT * reach * s.scale).reshape(s.scores.shape),
        "factors": np.stack(factors, 2).reshape(s.factors.shape),
    }


PREPARE = Kind(
    "library/delta_rule/prepare.tile",
    "delta_rule.prepare",
    lambda s, random: {
        **token_arguments(s, random),
        "solver": output(s.B, s.HV, s.T, C),
        "scores": output(s.B, s.HV, s.T, C),
        "factors": output(s.B, s.HV, 4, s.T, element="f32"),
    },
    prepared,
    small={"B": 1, "T": C},
    tile="num_warps DEPTH",
    grid=lambda s: (s.HV, s.T // C, s.B),
    options=MODES,
)


def carried_arguments(s: Names, random: Random) -> Arguments:
    return {
        "q": random.normal(s.B, s.T, s.H, D, scale=D**-0.5),
        "k": random.normal(s.B, s.T, s.H, D, scale=D**-0.5),
        "v": random.normal(s.B, s.T, s.HV, D),
        "solver": random.normal(s.B, s.HV, s.T, C, scale=0.05),
        "scores": random.normal(s.B, s.HV, s.T, C, scale=0.05),
        "factors": random.normal(s.B, s.HV, 4, s.T, element="f32", mean=0.6, scale=0.1),
        "state": output(s.B, s.HV, D, D, element="f32"),
        "o": output(s.B, s.T, s.HV, D),
    }


def carried(s: Names) -> Results:
    q, k, v, state = chunked(s.q, s), chunked(s.k, s), chunked(s.v, s), np.zeros_like(s.state)
    o = np.empty_like(s.o)
    for i in range(s.T // C):
        tokens = slice(i * C, (i + 1) * C)
        decay, key_read, query_read, key_write = np.moveaxis(s.factors[..., tokens, None], 2, 0)
        written = s.solver[:, :, tokens] @ (v[:, :, i] - k[:, :, i] @ state * key_read)
        read = q[:, :, i] @ state * query_read + s.scores[:, :, tokens] @ written
        o[:, tokens] = read.swapaxes(1, 2)
        state = state * decay[:, :, -1:] + k[:, :, i].mT @ (written * key_write)
    return {"o": o, "state": state}


SCAN = Kind(
    "library/delta_rule/scan.tile",
    "delta_rule.scan",
    carried_arguments,
    carried,
    small={"B": 1, "T": 4 * C},
    tile=GDN_SCAN.tile,
    grid=lambda s: (D // s.BV, s.HV, s.B),
    options=UNPIPELINED,
)


def first_state(s: Names) -> Array:
    return updated(Random().normal(7, D, D, element="f32"), s.B, s.HV, D, D, element="f32")


def stepped(s: Names) -> Results:
    q, k = ((x * gains(x)[..., None])[:, 0, :, None].repeat(s.HV // s.H, 1) for x in (s.q, s.k))
    state = first_state(s) * np.exp(s.g[:, 0, :, None, None])
    state += k.mT * s.beta[:, 0, :, None, None] * (s.v[:, 0, :, None] - k @ state)
    return {"o": (q @ state * s.scale).swapaxes(1, 2), "state": state}


STEP = Kind(
    "library/delta_rule/step.tile",
    "delta_rule.step",
    lambda s, random: {
        **token_arguments(s, random),
        "v": random.normal(s.B, s.T, s.HV, D),
        "state": first_state(s),
        "o": output(s.B, s.T, s.HV, D),
    },
    stepped,
    small={"B": 1},
    tile="BV num_warps",
    grid=SCAN.grid,
    updated=["state"],
)

# Qwen3-Next's heads.
PROMPTS, DECODING = {"B": 4, "T": 1024, "H": 16, "HV": 32}, {"B": 64, "T": 1, "H": 16, "HV": 32}
SCAN_TILES = [(16, 4, 32), (32, 4, 32), (32, 4, 64), (64, 4, 32), (64, 8, 32)]

WORKLOADS = {
    "gdn_scan": Workload(
        "Gated DeltaNet's scan, 4×32×1024",
        [Launch(GDN_SCAN, {"B": 4, "T": 1024, "H": 32}, SCAN_TILES)],
        2 * 4 * 32 * 1024 * (3 * D * D + 2 * CHUNK * D),
    ),
    "delta_rule": Workload(
        "Gated DeltaNet, 4×32×1024",
        [
            Launch(PREPARE, PROMPTS, [(1, 32), (2, 32), (2, 128), (4, 64)], {"NORMALISE": True}),
            Launch(SCAN, PROMPTS, [(32, 2, 32), (64, 4, 32), (64, 4, 128), (128, 8, 32)]),
        ],
        2 * 4 * 32 * 1024 * (3 * D * D + 4 * C * D),
    ),
    "delta_rule_step": Workload(
        "Gated DeltaNet, one token, 64×32",
        [Launch(STEP, DECODING, [(32, 4), (32, 8), (64, 8)], {"NORMALISE": True})],
    ),
    "row_update": Workload(
        "Row update, f32, 2048×64×64",
        [Launch(ROW_UPDATE, {"B": 2048}, [(1,), (2,), (4,), (8,)])],
        2 * 2048 * (CHUNK - 1) * CHUNK * CHUNK,
    ),
}
