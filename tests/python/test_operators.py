import subprocess
import sys
from functools import partial

import pytest
import reference
import tilec
import torch
from reference import DEVICE, D, ints, qkv, randn
from tilec import ops
from tilec._cache import Cache
from tilec._passes import Features
from torch.utils.checkpoint import checkpoint

causal = partial(tilec.flash_attn_func, causal=True)
causal_reference = partial(reference.attention, causal=True)


def test_schemas_follow_the_tuples_that_read_them():
    for operator, fields in ((ops.dropout_mask, [Features]), (ops.decode, [Cache, Features])):
        declared = [(x.name, x.default_value) for x in operator._schema.arguments[3:]]
        assert declared == [item for each in fields for item in each._field_defaults.items()]


def varlen():
    offsets = {"cu_seqlens_q": ints([0, 5, 16]), "cu_seqlens_k": ints([0, 9, 24])}
    inputs = [x[0].detach().requires_grad_() for x in qkv(16, 24)]
    return inputs, {**offsets, "max_seqlen_q": 11, "max_seqlen_k": 15, "causal": True}


def backward():
    q, k, v = qkv(16, 24)
    o, lse = ops.attention(q, k, v, causal=True)
    return [torch.randn_like(o), o, lse, False, False, q, k, v], {"causal": True}


def dropout():
    return {"dropout_p": 0.25, "seed": ops.new_seed(randn(1))}


SAMPLES = {
    "attention": lambda: (qkv(16, 24, grad=True), {"causal": True}),
    "attention varlen": varlen,
    "attention bias": lambda: (qkv(16, 32, grad=True), {"bias": randn(16, 32, grad=True)}),
    "attention dropout": lambda: (qkv(16, 32, grad=True), dropout()),
    "attention_backward": backward,
    "dropout_mask": lambda: (qkv(16, 32), dropout()),
    "decode": lambda: (qkv(3, 48), {"cache_seqlens": ints([9, 48]), "causal": True}),
    "append_and_decode": lambda: (
        [*qkv(3, 48), *qkv(0, 3)[1:]],
        {"cache_seqlens": ints([9, 40]), "causal": True},
    ),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_opcheck(sample):
    arguments, named = SAMPLES[sample]()
    outcome = torch.library.opcheck(
        getattr(torch.ops.tilec, sample.split()[0]), tuple(arguments), named
    )
    assert set(outcome.values()) == {"SUCCESS"}


def test_backward_in_one_pass():
    inputs, dout = qkv(), randn(2, 40, 4, D)
    o, lse = ops.attention(*inputs, causal=True)
    gradients = ops.attention_backward(dout, o, lse, True, False, *inputs, causal=True)
    reference.assert_accurate([o, *gradients], causal_reference, inputs, dout)


@pytest.fixture
def whole():
    torch.compiler.reset()
    return partial(torch.compile, fullgraph=True, backend="aot_eager")


def test_compiles_with_inductor(whole):
    reference.check(whole(causal, backend="inductor"), causal_reference, qkv())


def test_new_lengths_need_no_new_graph(whole):
    compiled = whole(lambda q, kv: tilec.flash_attn_kvpacked_func(q, kv, causal=True), dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for queries, keys in ((24, 40), (40, 56)):
            inputs = [randn(3, queries, 4, D), randn(3, keys, 2, 2, D)]
            reference.check(compiled, lambda q, kv: causal_reference(q, *kv.unbind(2)), inputs)


def test_every_function_compiles_whole(whole):
    def everything(q, k, v, k_cache, v_cache, offsets, mask):
        packed = torch.stack([k, k, v], dim=2)
        rows = [x.transpose(1, 2) for x in (q, k, v)]
        return (
            tilec.flash_attn_qkvpacked_func(packed, causal=True),
            tilec.flash_attn_varlen_qkvpacked_func(packed[0], offsets, 11, causal=True),
            *tilec.flash_attn_func(q, k, v, 0.25, return_attn_probs=True),
            tilec.scaled_dot_product_attention(*rows, mask, enable_gqa=True),
            tilec.scaled_dot_product_attention(rows[1][0], *rows[1:], is_causal=True),
            tilec.flash_attn_with_kvcache(
                q[:, :3], k_cache, v_cache, k, v, cache_seqlens=5, causal=True
            ),
            k_cache,
        )

    inputs = (*qkv(16, 16), *qkv(0, 48)[1:], ints([0, 5, 16]), randn(16, 16) > 0)
    outputs = []
    for function in (everything, whole(everything)):
        torch.manual_seed(1)
        outputs.append(function(*(x.clone() for x in inputs)))
    torch.testing.assert_close(*outputs, atol=0, rtol=0)


def test_compiles_when_tilec_is_imported_first():
    program = f"""
import tilec, torch
q = torch.randn(1, 16, 2, {D}, device="{DEVICE}").half()
compiled = torch.compile(lambda q: tilec.flash_attn_func(q, q, q, causal=True), backend="eager", fullgraph=True)
assert torch.equal(compiled(q), tilec.flash_attn_func(q, q, q, causal=True))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_export_meta_tensors_and_the_profiler_see_the_operator():
    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return causal(q, k, v)

    inputs = qkv()
    exported = torch.export.export(Model(), tuple(inputs))
    assert ops.attention in [node.target for node in exported.graph.nodes]
    assert causal(*(x.to("meta") for x in inputs)).shape == inputs[0].shape
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        causal(*inputs)
    assert "tilec::attention" in [event.name for event in profile.events()]


def test_checkpointing_draws_the_same_dropout():
    inputs, dout = qkv(16, 32), randn(2, 16, 4, D)
    plain, outputs = partial(tilec.flash_attn_func, dropout_p=0.25), []
    for function in (plain, partial(checkpoint, plain, use_reentrant=False)):
        torch.manual_seed(1)
        outputs.append(reference.results(function, inputs, dout))
    torch.testing.assert_close(*outputs)


def test_vmap():
    inputs = [torch.stack(pair) for pair in zip(qkv(), qkv())]
    reference.check(torch.vmap(causal), torch.vmap(causal_reference), inputs, gradients=False)
