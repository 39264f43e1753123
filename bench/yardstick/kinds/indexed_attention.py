"""Attention whose keys are found through a table: paged MLA decoding, and lists of blocks."""

import numpy as np

from ..tensors import Arguments, Array, Random, constant, output
from ..workload import PROGRAMS, UNPIPELINED, Kind, Launch, Names, Results, Workload

LATENT, ROTARY, PAGE = 512, 64, 64
D, GROUP, BLOCK, MASK_BLOCK = 128, 16, 64, 128


def attend(q: Array, k: Array, v: Array, scale: float) -> tuple[Array, Array]:
    weights = np.exp(q @ k.T * scale)
    return weights @ v / weights.sum(1)[:, None], np.log(weights.sum(1))


def mla_arguments(s: Names, random: Random) -> Arguments:
    """The pages are shuffled, and each sequence ends within its last."""
    cache = random.normal(s.PAGES, 1, PAGE, LATENT + ROTARY)
    pages = random.generator.permutation(s.PAGES).reshape(s.B, s.BLOCKS)
    return {
        "q": random.normal(s.B, s.H, 1, LATENT + ROTARY),
        "k": cache,
        "v": cache[..., :LATENT],
        "block_table": constant(pages, "i32"),
        "cache_seqlens": constant(s.BLOCKS * PAGE - random.generator.integers(1, 16, s.B), "i32"),
        "scale": (LATENT + ROTARY) ** -0.5,
        "o": output(s.SPLITS, s.B, s.H, 1, LATENT, element="f32"),
        "lse": output(s.SPLITS, s.B, s.H, 1, element="f32"),
    }


def mla_decoded(s: Names) -> Results:
    o, lse, share = np.empty_like(s.o), np.empty_like(s.lse), s.BLOCKS * PAGE // s.SPLITS
    for split, b in np.ndindex(s.SPLITS, s.B):
        keys = np.concatenate(s.k[s.block_table[b], 0])[: s.cache_seqlens[b]]
        keys = keys[split * share :][:share]
        o[split, b, :, 0], lse[split, b, :, 0] = attend(
            s.q[b, :, 0], keys, keys[:, :LATENT], s.scale
        )
    return {"o": o, "lse": lse}


MLA_DECODE = Kind(
    "library/fmha/decode.tile",
    "indexed_attention.mla_decode",
    mla_arguments,
    mla_decoded,
    small={"B": 2, "BLOCKS": 4, "PAGES": 8},
    tile="BH BN num_warps DEPTH",
    grid=lambda s: (s.H // s.BH, s.SPLITS, s.B),
    options={"HALVES": (False, True), **UNPIPELINED},
)


def document_of(length: int) -> Array:
    """Four documents of unequal lengths, none of which starts with a block."""
    return np.searchsorted(np.array([0.244, 0.383, 0.757]) * length, np.arange(length))


def documents_mask(length: int) -> Array:
    ids = document_of(length)
    return np.asarray(np.tri(length, dtype=bool) & (ids[:, None] == ids))


def documents_arguments(s: Names, random: Random) -> Arguments:
    """The batch and the heads share the block mask."""
    rows, blocks = (s.B, s.H, s.NQ), s.NQ // MASK_BLOCK
    given: Arguments = {name: random.normal(*rows, D) for name in "qkv"}
    shown = documents_mask(s.NQ).reshape(blocks, MASK_BLOCK, blocks, MASK_BLOCK).mean((1, 3))
    for prefix, listed in (("kv", (shown > 0) & (shown < 1)), ("full_kv", shown == 1)):
        counts, indices = listed.sum(1), np.argsort(~listed, 1, kind="stable")
        for name, values in (("num_blocks", counts), ("indices", indices)):
            shape = (s.B, s.H, *values.shape)
            given[f"{prefix}_{name}"] = np.broadcast_to(constant(values, "i32"), shape)
    return given | {
        "document_of": constant(np.tile(document_of(s.NQ), (s.B, 1)), "i32"),
        "scale": D**-0.5,
        "o": output(*rows, D),
        "lse": output(*rows, element="f32"),
    }


def documents_attended(s: Names) -> Results:
    weights = np.exp(s.q @ s.k.mT * s.scale) * documents_mask(s.NQ)
    return {"o": weights @ s.v / weights.sum(3)[..., None], "lse": np.log(weights.sum(3))}


DOCUMENTS = Kind(
    f"{PROGRAMS}/documents.tile",
    "indexed_attention.documents",
    documents_arguments,
    documents_attended,
    small={"B": 1, "H": 2, "NQ": 1024},
    tile="BM BN num_warps",
    grid=lambda s: (s.NQ // s.BM, s.B * s.H),
    options={"LAZY": (True, False), **UNPIPELINED},
)


def block_list_arguments(s: Names, random: Random) -> Arguments:
    """A token takes its own block and random earlier ones, in order; -1 fills a short list."""
    blocks, own = np.arange(max(s.NS, s.T // BLOCK)), (np.arange(s.T) // BLOCK)[:, None, None]
    rank = random.generator.random((s.T, s.HK, blocks.size)) + (blocks > own) - (blocks == own)
    chosen = np.sort(rank.argsort(2)[..., : s.NS], 2)
    return {
        "q": random.normal(s.T, s.HK, GROUP, D),
        "k": random.normal(s.T, s.HK, D),
        "v": random.normal(s.T, s.HK, D),
        "idx": constant(np.where(chosen <= own, chosen, -1), "i32"),
        "scale": D**-0.5,
        "o": output(s.T, s.HK, GROUP, D),
    }


def block_list_attended(s: Names) -> Results:
    o = np.empty_like(s.o)
    for t, h in np.ndindex(s.T, s.HK):
        keys = np.flatnonzero(np.isin(np.arange(t + 1) // BLOCK, s.idx[t, h]))
        o[t, h], _ = attend(s.q[t, h], s.k[keys, h], s.v[keys, h], s.scale)
    return {"o": o}


BLOCK_LIST = Kind(
    f"{PROGRAMS}/block_list.tile",
    "indexed_attention.block_list",
    block_list_arguments,
    block_list_attended,
    small={"T": 320, "NS": 4},
    tile="BN num_warps",
    grid=lambda s: (s.T, s.HK),
    options=UNPIPELINED,
)

MLA_SIZES = {"B": 32, "H": 128, "SPLITS": 2, "BLOCKS": 16, "PAGES": 32 * 16}
MLA_DEFINES = {"PAGED": True, "LENGTHS": True, "BM": 64}  # as tilec_fmha_decode sets them
MLA_TILES = [(16, 64, 4, 64), (32, 32, 8, 64), (32, 64, 8, 64)]
DOCUMENTS_TILES = [(128, 32, 8), (128, 64, 8), (64, 32, 4)]
BLOCK_LIST_TILES = [(64, 4), (32, 2), (32, 1), (16, 1)]

WORKLOADS = {
    "mla_decode": Workload(
        "MLA decoding, 32×128 heads, 1024 keys",
        [Launch(MLA_DECODE, MLA_SIZES, MLA_TILES, MLA_DEFINES)],
        2 * 32 * 128 * 1024 * (2 * LATENT + ROTARY),
    ),
    "attention_documents": Workload(
        "Attention, D=128, block mask of documents, 1×32×4096",
        [Launch(DOCUMENTS, {"B": 1, "H": 32, "NQ": 4096}, DOCUMENTS_TILES)],
        4 * 32 * int(documents_mask(4096).sum()) * D,
    ),
    "block_list": Workload(
        "Block-list attention, 8192 tokens, 16 blocks",
        [Launch(BLOCK_LIST, {"T": 8192, "HK": 2, "NS": 16}, BLOCK_LIST_TILES)],
        4 * 8192 * 2 * GROUP * 16 * BLOCK * D,
    ),
}
