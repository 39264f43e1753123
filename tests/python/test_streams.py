"""What only a GPU has."""

from functools import partial

import pytest
import reference
import tilec
import torch
from reference import D, ints, qkv, randn
from test_kernel import AXPY

pytestmark = pytest.mark.gpu
causal = partial(tilec.flash_attn_func, causal=True)
causal_reference = partial(reference.attention, causal=True)


def late(tensors):
    """Copies that hold NaN until the current stream has waited for a while."""
    copies = [torch.full_like(x, torch.nan) for x in tensors]
    torch.cuda.synchronize()
    torch.cuda._sleep(200_000_000)
    return [copy.copy_(x) for copy, x in zip(copies, tensors, strict=True)]


def test_attention_waits_its_turn_on_a_side_stream():
    inputs, dout = qkv(), randn(2, 40, 4, D)
    reference.results(causal, inputs, dout)  # so that compiling does not use up the wait
    with torch.cuda.stream(torch.cuda.Stream()):
        *delayed, delayed_dout = late([*inputs, dout])
        ours = reference.results(causal, delayed, delayed_dout)
    torch.cuda.synchronize()
    reference.assert_accurate(ours, causal_reference, inputs, dout)


def test_a_kernel_waits_its_turn_on_a_side_stream():
    axpy, x = tilec.compile(AXPY), randn(128, dtype=torch.float32)
    axpy(x, x, 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        z = axpy(*late([x, x]), 1)
    torch.cuda.synchronize()
    assert torch.equal(z, 2 * x)


def captured(function):
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = function()
    return graph, outputs


def test_both_passes_in_a_graph():
    inputs, dout = qkv(), randn(2, 40, 4, D)
    graph, ours = captured(lambda: reference.results(causal, inputs, dout))
    for _ in range(2):
        for x in (*inputs, dout):
            x.normal_()
        graph.replay()
        reference.assert_accurate(ours, causal_reference, inputs, dout)


def test_each_replay_draws_new_dropout():
    inputs = qkv(48, 64)
    graph, (out, _, signs) = captured(
        lambda: tilec.flash_attn_func(*inputs, 0.25, return_attn_probs=True)
    )
    graph.replay()
    first = signs.clone()
    graph.replay()
    assert not torch.equal(first, signs)
    wanted = partial(reference.attention, kept=signs > 0, dropout_p=0.25)
    reference.assert_accurate([out], wanted, inputs)


def test_decoding_in_a_graph():
    (q, k, v), (_, k_cache, v_cache), lengths = qkv(1, 1), qkv(0, 48), ints([9, 9])
    step = partial(tilec.flash_attn_with_kvcache, cache_seqlens=lengths, causal=True, num_splits=2)
    graph, out = captured(lambda: step(q, k_cache, v_cache, k, v))
    lengths += 5
    graph.replay()
    assert torch.equal(k_cache[:, 14:15], k)
    reference.assert_accurate([out], causal_reference, [q, k_cache[:, :15], v_cache[:, :15]])


def test_a_graph_outlives_its_kernel_and_needs_no_warming_up():
    x, graph = randn(128, dtype=torch.float32), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        z = tilec.compile(AXPY, BLOCK=32)(x, x, 1)
    x.normal_()
    graph.replay()
    assert torch.equal(z, 2 * x)


def test_tensors_on_two_devices_are_refused():
    x = randn(128, dtype=torch.float32)
    with pytest.raises(tilec.ArgumentError, match="'x' is in host memory"):
        tilec.compile(AXPY)(x.cpu(), x, 1)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_tensors_gpu_and_keeps_the_current_one():
    reference.check(causal, causal_reference, [x.to("cuda:1") for x in qkv()])
    assert torch.cuda.current_device() == 0


def test_cupy_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(128, dtype=cupy.float32)
        assert (tilec.compile(AXPY)(x, x, 2) == 3 * x).all()
