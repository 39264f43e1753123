"""tilec.flex_attention beside PyTorch's."""

import functools
import math
import types
from unittest import mock

import numpy as np
import pytest
import reference
import tilec
import torch
from reference import DEVICE, D, randn
from tilec._operators import mods, tracing
from torch._higher_order_ops.flex_attention import math_attention
from torch.nn.attention import flex_attention as theirs
from torch.nn.attention.flex_attention import and_masks, create_block_mask, or_masks

B, H, N, BLOCK = 2, 2, 80, 32
DOCUMENTS = (torch.arange(N, device=DEVICE) >= torch.tensor([[37], [64]], device=DEVICE)).long()
PREFIXES = torch.tensor([5, 50], device=DEVICE)


def causal(b, h, q, kv):
    return q >= kv


def alibi(score, b, h, q, kv):
    return score + torch.exp2(-((h + 1) * 8.0 / H)) * (kv - q)


FIVE = {
    "causal": (None, causal),
    "sliding window": (None, and_masks(causal, lambda b, h, q, kv: q - kv <= 20)),
    "document": (None, lambda b, h, q, kv: DOCUMENTS[b, q] == DOCUMENTS[b][kv]),
    "prefix": (None, or_masks(causal, lambda b, h, q, kv: kv < PREFIXES[b])),
    "ALiBi": (alibi, causal),
}


def qkv(queries=N, key_heads=H, **options):
    return [randn(B, h, n, D, **options) for h, n in ((H, queries), (key_heads, N), (key_heads, N))]


def block_mask_of(mask_mod, queries=N):
    return create_block_mask(mask_mod, B, None, queries, N, DEVICE, BLOCK_SIZE=BLOCK)


def pytorch(q, k, v, score_mod=None, block_mask=None):
    """What its flex_attention computes uncompiled. That refuses only to record it on the CPU."""
    mask_mod = theirs.noop_mask if block_mask is None else block_mask.mask_mod
    return math_attention(q, k, v, score_mod or theirs._identity, (mask_mod,), D**-0.5, {})[0]


def check(inputs, gradients=True, function=tilec.flex_attention, **options):
    ours = functools.partial(function, enable_gqa=True, **options)
    reference.check(ours, functools.partial(pytorch, **options), inputs, gradients)


@pytest.mark.parametrize("name", FIVE)
def test_matches_pytorch_in_both_directions(name):
    score_mod, mask_mod = FIVE[name]
    check(qkv(), score_mod=score_mod, block_mask=block_mask_of(mask_mod))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_the_reference_is_pytorchs_public_function():
    inputs, options = qkv(), {"score_mod": alibi, "block_mask": block_mask_of(causal)}
    assert torch.equal(theirs.flex_attention(*inputs, **options), pytorch(*inputs, **options))


def test_grouped_heads_a_captured_table_and_a_curved_score():
    table = randn(H, 2 * N, dtype=torch.float32)
    check(qkv(key_heads=1), score_mod=lambda s, b, h, q, kv: 3 * (s / 3).tanh() + table[h, q - kv])


def test_one_query_and_the_log_of_the_sum():
    (q, k, v), position = qkv(1), torch.tensor(40, device=DEVICE)
    mask = block_mask_of(lambda b, h, q, kv: q + position >= kv, 1)
    o, aux = tilec.flex_attention(q, k, v, block_mask=mask, return_aux=theirs.AuxRequest(lse=True))
    reference.assert_accurate([o], functools.partial(pytorch, block_mask=mask), [q, k, v])
    scores = q.float() @ k[:, :, :41].float().mT * D**-0.5
    torch.testing.assert_close(aux.lse, scores.logsumexp(-1))


# ---- Translation, in a kernel that only evaluates the function

BYTES = torch.arange(16, device=DEVICE).to(torch.uint8)
HALVES, FLAGS = randn(16), BYTES % 3 == 0


def in_place(s, q, k):
    total = s + k
    alias, shown = total, q > k
    total *= 2
    shown |= k == 9
    return alias.masked_fill_(shown, 3) + HALVES.to(s.device)[q]


EXPRESSIONS = [
    in_place,
    lambda s, q, k: (q - k) // 3 + (q - k) % 5 + 7 // (k + 1) + torch.fmod(q - k, 4),
    lambda s, q, k: torch.div(q - k, 3, rounding_mode="trunc") + q / (k + 1) - (2 - k) ** 2,
    lambda s, q, k: (q & 3 | k << 1) ^ (~q >> 1) + 2 ** (k % 4) + (q.long() * 2654435761) % 7,
    lambda s, q, k: torch.where((q > k) & ~FLAGS[k] | (q == 2), s, -1.5) * (q != k).to(s.dtype),
    lambda s, q, k: s.clamp(-0.5, 1) + torch.minimum(q, k) + s.abs().log1p() - s.sign() + 2.0**s,
    lambda s, q, k: (3 * s).long() + s.floor() + s.trunc() + s.round() + s.ceil() + s.half(),
    lambda s, q, k: torch.nn.functional.silu(s) + torch.relu(s) + (s * s + 1).rsqrt().log10(),
    lambda s, q, k: HALVES[-k] * s + BYTES[q].int() - HALVES[3] + np.float32(0.5) * q,
    lambda s, q, k: (
        s.masked_fill(torch.logical_and(q, k), 2) + torch.full_like(s, 1e-7) + torch.tensor(2.0)
    ),
    lambda s, q, k: (HALVES * 2)[q].float() + s * float(HALVES.max()) + len(HALVES),
]


def test_operations_mean_what_they_do_in_pytorch():
    def score_mod(score, b, h, q, kv):
        return sum(torch.where(h == i, f(score, q, kv), 0) for i, f in enumerate(EXPRESSIONS))

    traced = mods.tile_function(score_mod, "score", DEVICE)
    kernel = tilec.compile(
        traced.source
        + """kernel evaluate<F = traced_score>(s: f32[H, 16, 16], out y: f32[H, 16, 16]) grid(h: H) {
            y[h] = F(s[h], 0, h, iota(16)[:, none], iota(16)[none, :]);
        }"""
    )
    scores, at = randn(len(EXPRESSIONS), 16, 16, dtype=torch.float32), BYTES.long()
    found = kernel(scores, **{f"score_tensor{i}": x for i, x in enumerate(traced.tensors)})
    for place, function in enumerate(EXPRESSIONS):
        wanted = function(scores[place], at[:, None], at[None, :]).float().expand(16, 16)
        torch.testing.assert_close(found[place], wanted, msg=lambda x, i=place: f"{i}: {x}")


@pytest.mark.parametrize(
    ("score_mod", "message"),
    [
        (lambda s, b, h, q, k: torch.lgamma(s), "score_mod uses 'lgamma'"),
        (lambda s, b, h, q, k: s.data, "such as .data"),
        (lambda s, b, h, q, k: s.detach(), "'detach'"),
        (lambda s, b, h, q, k: torch.add(s, q, alpha=2), "'add' with these arguments"),
        (lambda s, b, h, q, k: s % 2, "'%' on floats"),
        (lambda s, b, h, q, k: s if q > k else -s, "`if`"),
        (lambda s, b, h, q, k: s + math.sqrt(q), "as a Python number"),
        (lambda s, b, h, q, k: s + DOCUMENTS[:, q], "a slice"),
        (lambda s, b, h, q, k: s + DOCUMENTS[b].sum(), "'sum'"),
        (lambda s, b, h, q, k: s + PREFIXES, "a tensor that has axes"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(score_mod, message):
    with pytest.raises(tilec.UnsupportedError, match=message):
        tilec.flex_attention(*qkv(), score_mod)


def test_bad_arguments_are_refused():
    inputs, mask = qkv(), block_mask_of(causal)
    with pytest.raises(tilec.ArgumentError, match="for 80 queries and 80 keys, but there are 8"):
        tilec.flex_attention(*qkv(8), block_mask=mask)
    with pytest.raises(tilec.ArgumentError, match="enable_gqa"):
        tilec.flex_attention(*qkv(key_heads=1))
    with pytest.raises(tilec.UnsupportedError, match="max_scores"):
        tilec.flex_attention(*inputs, return_aux=theirs.AuxRequest(max_scores=True))
    mask.mask_mod = lambda b, h, q, kv: q - kv
    with pytest.raises(tilec.ArgumentError, match="must return a bool"):
        tilec.flex_attention(*inputs, block_mask=mask)


class Slopes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.slopes = torch.nn.Parameter(randn(H, dtype=torch.float32) / 8, requires_grad=False)

    def forward(self, score, b, h, q, kv):
        return score - self.slopes[h] * (q - kv).abs()


def test_a_captured_tensors_gradient_is_refused_by_name():
    out = tilec.flex_attention(*qkv(), Slopes().requires_grad_())
    with pytest.raises(tilec.UnsupportedError, match="no gradient for 'self.slopes'"):
        out.sum().backward()


# ---- Tracing once


@pytest.fixture
def traces():
    mods._remembered.cache_clear()
    with mock.patch.object(tracing, "trace", wraps=tracing.trace) as spy:
        yield spy


def test_new_tensors_and_closures_are_not_traced_again(traces):
    for _ in range(2):
        check(qkv(), gradients=False, score_mod=Slopes())
    assert traces.call_count == 1


def test_a_number_that_changes_becomes_an_argument(traces):
    settings, sources = types.SimpleNamespace(), []

    def window(score, b, h, q, kv):
        return torch.where((q - kv).abs() <= settings.width, score, -math.inf)

    for settings.width in (3, 3, 9, 20):
        sources.append(mods.tile_function(window, "score", DEVICE).source)
    assert traces.call_count == 3 and sources[0] != sources[2] == sources[3]
    check(qkv(), gradients=False, score_mod=window)


def test_what_a_function_reads_from_a_tensor_or_an_array_is_not_remembered():
    tensor, array = torch.ones(2), np.ones(1)
    for score_mod in (lambda s, *_: s * tensor.sum().item(), lambda s, *_: s * array[0]):
        before = mods.tile_function(score_mod, "score", DEVICE)
        tensor[0] = array[0] = tensor[0] + 6
        assert mods.tile_function(score_mod, "score", DEVICE) != before


@pytest.mark.parametrize(
    "name", [x if x == "document" else pytest.param(x, marks=pytest.mark.wide) for x in FIVE]
)
def test_compiles_whole(name):
    torch.compiler.reset()
    whole = torch.compile(tilec.flex_attention, fullgraph=True, backend="aot_eager")
    score_mod, mask_mod = FIVE[name]
    check(qkv(), function=whole, score_mod=score_mod, block_mask=block_mask_of(mask_mod))


def test_a_compiled_function_compares_with_a_symbolic_size():
    def attend(q, k, v):
        last = q.shape[2] - 1
        return tilec.flex_attention(
            q, k, v, lambda s, b, h, i, j: torch.where((j == last) | (last // 2 >= j), s, -math.inf)
        )

    torch.compiler.reset()
    whole = torch.compile(attend, fullgraph=True, dynamic=True, backend="eager")
    for inputs in (qkv(48), qkv(64)):
        last = inputs[0].shape[2] - 1
        seen = [*range(last // 2 + 1), last]
        wanted = lambda q, k, v, seen=seen: pytorch(q, k[:, :, seen], v[:, :, seen])
        reference.assert_accurate([whole(*inputs)], wanted, inputs)
