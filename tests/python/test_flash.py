import inspect
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import reference
import tilec
import torch
from reference import DEVICE, D, assert_accurate, check, ints, qkv, randn, results

OFFSETS_Q, OFFSETS_K = [0, 17, 17, 50], [0, 30, 35, 60]
causal_reference = partial(reference.attention, causal=True)


def varlen_reference(q, k, v, offsets_q=OFFSETS_Q, offsets_k=OFFSETS_K, kept=None, **options):
    parts = []
    for s, ((a, b), (c, d)) in enumerate(zip(pairwise(offsets_q), pairwise(offsets_k))):
        own = None if kept is None else kept[s, :, : b - a, : d - c]
        parts.append(reference.attention(q[None, a:b], k[None, c:d], v[None, c:d], own, **options))
    return torch.cat(parts, dim=1)[0]


def test_signatures_are_those_of_flash_attention():
    shared = (
        "dropout_p=0.0 softmax_scale=None causal=False window_size=(-1,-1) softcap=0.0 "
        "alibi_slopes=None deterministic=False return_attn_probs=False"
    )
    varlen = "cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k"
    for name, expected in {
        "func": f"q k v {shared}",
        "qkvpacked_func": f"qkv {shared}",
        "kvpacked_func": f"q kv {shared}",
        "varlen_func": f"q k v {varlen} {shared} block_table=None",
        "varlen_qkvpacked_func": f"qkv cu_seqlens max_seqlen {shared}",
        "varlen_kvpacked_func": f"q kv {varlen} {shared}",
        "with_kvcache": "q k_cache v_cache k=None v=None rotary_cos=None rotary_sin=None "
        "cache_seqlens=None cache_batch_idx=None cache_leftpad=None block_table=None "
        "softmax_scale=None causal=False window_size=(-1,-1) softcap=0.0 rotary_interleaved=True "
        "alibi_slopes=None num_splits=0 return_softmax_lse=False",
    }.items():
        parameters = inspect.signature(getattr(tilec, f"flash_attn_{name}")).parameters.values()
        spelt = [str(p.replace(annotation=p.empty)).replace(" ", "") for p in parameters]
        assert spelt == expected.split()


@pytest.mark.parametrize(("queries", "keys"), [(40, 56), (56, 40), (144, 144), (1, 56)])
def test_causal(queries, keys):
    check(partial(tilec.flash_attn_func, causal=True), causal_reference, qkv(queries, keys))


@pytest.mark.parametrize(
    ("queries", "size"),
    [(40, D), (1, D), *(pytest.param(x, 512, marks=pytest.mark.wide) for x in (40, 1))],
)
def test_float32_is_computed_in_float32(queries, size):
    inputs = qkv(queries, batch=1, size=size, dtype=torch.float32)
    dout = torch.randn_like(inputs[0]) if queries > 1 else None
    actual = results(tilec.flash_attn_func, inputs, dout)
    exact = results(reference.attention, [x.double() for x in inputs], dout)
    torch.testing.assert_close(actual, [x.float() for x in exact], rtol=0, atol=1e-5)


def test_numbers_may_be_tensors_and_numpy_scalars():
    q, k, v = qkv()
    slopes = torch.rand(4, device=DEVICE)
    options = {"softcap": np.float32(3), "alibi_slopes": slopes, "causal": np.False_}
    wanted = partial(reference.attention, window_size=(9, 4), softcap=3.0, alibi_slopes=slopes)
    for window in (torch.tensor([9, 4]), np.array([9, 4]), [np.int32(9), torch.tensor(4)]):
        out = tilec.flash_attn_func(q, k, v, window_size=window, **options)
        assert_accurate([out], wanted, [q, k, v])


def test_window_softcap_alibi_and_scale():
    options = {"softmax_scale": 0.3, "window_size": (9, 4), "softcap": 3.0}
    options["alibi_slopes"] = torch.rand(2, 4, device=DEVICE) / 4
    ours = partial(tilec.flash_attn_func, deterministic=True, **options)
    check(ours, partial(reference.attention, **options), qkv())


@pytest.mark.wide
@pytest.mark.parametrize("size", [20, 64, 80, 128, 256, 512])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
def test_head_sizes(size, dtype):
    ours = partial(tilec.flash_attn_func, causal=True)
    check(ours, causal_reference, qkv(136, 200, size=size, dtype=dtype))


@pytest.mark.parametrize("keys", [128, 256, 512])
def test_cosine_of_bf16_to_float32(keys):
    inputs = qkv(128, keys, batch=1, heads=2, size=64, dtype=torch.float32)
    ours = tilec.flash_attn_func(*(x.bfloat16() for x in inputs)).float()
    wanted = reference.attention(*inputs)
    assert torch.cosine_similarity(ours.flatten(), wanted.flatten(), dim=0) >= 0.9999


def test_packed():
    check(
        partial(tilec.flash_attn_qkvpacked_func, causal=True),
        lambda packed: causal_reference(*packed.unbind(2)),
        [randn(2, 40, 3, 2, D)],
    )
    check(
        partial(tilec.flash_attn_kvpacked_func, causal=True),
        lambda q, kv: causal_reference(q, *kv.unbind(2)),
        [randn(2, 40, 4, D), randn(2, 56, 2, 2, D)],
    )


def test_varlen_and_its_packed_forms():
    lengths = (ints(OFFSETS_Q), ints(OFFSETS_K), 33, torch.tensor(30))
    check(
        lambda q, k, v: tilec.flash_attn_varlen_func(q, k, v, *lengths, causal=True),
        partial(varlen_reference, causal=True),
        [randn(50, 4, D), randn(60, 2, D), randn(60, 2, D)],
    )
    check(
        lambda q, kv: tilec.flash_attn_varlen_kvpacked_func(q, kv, *lengths, causal=True),
        lambda q, kv: varlen_reference(q, *kv.unbind(1), causal=True),
        [randn(50, 4, D), randn(60, 2, 2, D)],
    )
    check(
        lambda x: tilec.flash_attn_varlen_qkvpacked_func(x, ints(OFFSETS_Q), 33, causal=True),
        lambda x: varlen_reference(*x.unbind(1), OFFSETS_Q, OFFSETS_Q, causal=True),
        [randn(50, 3, 2, D)],
    )


def test_returns_the_log_of_the_sum():
    q, k, v = qkv(56, 40, grad=True)
    _, lse, signs = tilec.flash_attn_func(q, k, v, causal=True, return_attn_probs=True)
    wanted = reference.logits(q.double(), k.double(), causal=True).logsumexp(-1)
    torch.testing.assert_close(lse, wanted.float(), atol=1e-4, rtol=1e-4)
    assert signs.numel() == 0


def test_dropout_follows_the_generator_in_both_passes():
    inputs, dout = qkv(48, 64), randn(2, 48, 4, D)
    torch.manual_seed(1)
    out, _, signs = tilec.flash_attn_func(*inputs, 0.25, return_attn_probs=True)
    assert not torch.equal(out, tilec.flash_attn_func(*inputs, 0.25))
    assert (signs < 0).float().mean().item() == pytest.approx(0.25, abs=0.015)
    torch.manual_seed(1)
    ours = reference.results(partial(tilec.flash_attn_func, dropout_p=0.25), inputs, dout)
    wanted = partial(reference.attention, kept=signs > 0, dropout_p=0.25)
    reference.assert_accurate(ours, wanted, inputs, dout)


@pytest.mark.wide
def test_dropout_with_varying_lengths():
    inputs = [randn(50, 4, D), randn(60, 2, D), randn(60, 2, D)]
    out, _, signs = tilec.flash_attn_varlen_func(
        *inputs, ints(OFFSETS_Q), ints(OFFSETS_K), 33, 30, 0.25, return_attn_probs=True
    )
    wanted = partial(varlen_reference, kept=signs > 0, dropout_p=0.25)
    reference.assert_accurate([out], wanted, inputs)


@pytest.mark.wide
def test_fp8_gives_bfloat16():
    inputs = qkv(dtype=torch.float8_e4m3fn)
    ours, wanted = tilec.flash_attn_func(*inputs), reference.attention(*(x.float() for x in inputs))
    assert ours.dtype == torch.bfloat16
    # Probabilities are rounded to 4 bits, which is an error of up to 1/16 in each.
    assert (ours - wanted).norm() <= wanted.norm() / 16


@pytest.mark.simulator
def test_numpy_arrays():
    inputs = [x.cpu() for x in qkv()]
    kv = np.stack([inputs[1].numpy(), inputs[2].numpy()], axis=2)
    out = tilec.flash_attn_kvpacked_func(inputs[0].numpy(), kv, causal=True)
    reference.assert_accurate([torch.from_numpy(out)], causal_reference, inputs)


@pytest.mark.parametrize("shape", [(0, 8, 8), (2, 0, 8), (2, 8, 0)])
def test_empty_axes(shape):
    batch, queries, keys = shape
    inputs, dout = qkv(queries, keys, batch=batch), randn(batch, queries, 4, D)
    ours = reference.results(partial(tilec.flash_attn_func, causal=True), inputs, dout)
    assert [x.shape for x in ours] == [x.shape for x in (dout, *inputs)]
    assert not any(x.any() for x in ours)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"q": randn(2, 8, 4, D).int()}, "'q' must be f16, bf16"),
        (lambda: {"q": randn(8, 4, D)}, r"'q' must be \[batch, rows, heads, head size\]"),
        (lambda: {"q": [1.0]}, "'q' must be a tensor"),
        (lambda: {"k": None}, "needs 'k'"),
        (lambda: {"k": randn(2, 56, 2, D).bfloat16()}, "'k' must have the type of 'q'"),
        (lambda: {"v": randn(2, 55, 2, D)}, "'v' has size 55"),
        (lambda: {"q": randn(2, 8, 3, D)}, "multiple of the heads"),
        (lambda: {"dropout_p": 1.0}, "'dropout_p' must be"),
        (lambda: {"softcap": -1.0}, "'softcap' must be"),
        (lambda: {"softmax_scale": "1"}, "'scale' must be a number"),
        (lambda: {"softmax_scale": float("nan")}, "'scale' must be a number"),
        (lambda: {"window_size": 4}, "'window_size' must be"),
        (lambda: {"window_size": (2**32, 0)}, "'window_left' must be"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(tilec.ArgumentError, match=message):
        tilec.flash_attn_func(**dict(zip("qkv", qkv())) | change())


def test_gradients_that_do_not_exist_raise():
    q, k, v = qkv(grad=True)
    slopes = torch.ones(2, 4, device=DEVICE, requires_grad=True)
    out = tilec.flash_attn_func(q, k, v, window_size=(9, 4), softcap=3.0, alibi_slopes=slopes)
    with pytest.raises(NotImplementedError, match="alibi_slopes"):
        out.sum().backward()
    out = tilec.flash_attn_func(q, k, v, causal=True)
    (dq,) = torch.autograd.grad(out.sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="attention_backward"):
        dq.sum().backward()
    for function in (tilec.flash_attn_func, tilec.flash_attn_with_kvcache):
        with pytest.raises(NotImplementedError, match="jvp"):
            torch.func.jvp(function, (q, k, v), (q, k, v))
