"""The flash_attn that tilec.enable() makes importable."""

import importlib.metadata
import importlib.util
import sys

import pytest
import reference
import tilec
import torch
from reference import DEVICE, assert_accurate, ints, qkv, randn

pytestmark = pytest.mark.skipif(importlib.util.find_spec("flash_attn"), reason="it is installed")


@pytest.fixture
def enabled():
    with tilec.enable():
        yield


def test_it_comes_and_goes():
    with tilec.enable():
        import flash_attn

        assert importlib.metadata.version("flash_attn") == flash_attn.__version__
    assert importlib.util.find_spec("flash_attn") is None
    with tilec.enable(flash_attn=False):
        assert importlib.util.find_spec("flash_attn") is None


def test_the_real_package_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "flash_attn.py").write_text("REAL = True")
    monkeypatch.syspath_prepend(tmp_path)
    with tilec.enable():
        import flash_attn
    assert flash_attn.REAL and sys.modules.pop("flash_attn") is flash_attn


def test_the_passes_that_diffusers_imports(enabled):
    from flash_attn import flash_attn_interface as interface

    inputs, options = qkv(), (0.0, None, False, -1, -1, 0.0, None)
    out, lse, _, state = interface._wrapped_flash_attn_forward(*inputs, *options, False)
    dout, gradients = torch.randn_like(out), [torch.empty_like(x) for x in inputs]
    interface._wrapped_flash_attn_backward(
        dout, *inputs, out, lse, *gradients, *options, False, state
    )
    assert_accurate([out, *gradients], reference.attention, inputs, dout)


def test_padding(enabled):
    from flash_attn import bert_padding

    x, mask = randn(2, 4, 3), ints([[0, 1, 1, 0], [1, 1, 1, 0]])
    rows, places, offsets, longest, used = bert_padding.unpad_input(x, mask)
    assert torch.equal(rows, x[mask.bool()]) and offsets.dtype == torch.int32
    assert (offsets.tolist(), longest, used.tolist()) == ([0, 2, 5], 3, [2, 3])
    assert torch.equal(bert_padding.pad_input(rows, places, 2, 4), x * mask[..., None])
    lengths = ints([[1, 2, 0, 0], [4, 0, 0, 0]])
    _, places, offsets, longest = bert_padding.unpad_input_for_concatenated_sequences(x, lengths)
    assert (places.tolist(), offsets.tolist(), longest) == ([0, 1, 2, 4, 5, 6, 7], [0, 1, 3, 7], 4)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding_multiplies_complex_numbers(enabled, interleaved):
    from flash_attn.layers import rotary

    x, starts = randn(2, 5, 3, 2, 10, dtype=torch.float32, grad=True), ints([0, 3])
    positions = starts[:, None] + torch.arange(5, device=DEVICE)
    angles = positions[..., None, None, None] * 100 ** (-torch.arange(4, device=DEVICE) / 4)
    real, imaginary = (slice(0, 8, 2), slice(1, 8, 2)) if interleaved else (slice(4), slice(4, 8))
    turned = torch.complex(x[:, :, :2, :, real], x[:, :, :2, :, imaginary]) * (1j * angles).exp()
    wanted = x.clone()
    wanted[:, :, :2, :, real], wanted[:, :, :2, :, imaginary] = turned.real, turned.imag

    layer = rotary.RotaryEmbedding(8, base=100, interleaved=interleaved, device=DEVICE)
    actual, dout = layer(x.clone(), seqlen_offset=starts, max_seqlen=8), torch.randn_like(x)
    torch.testing.assert_close(*([y, *torch.autograd.grad(y, x, dout)] for y in (actual, wanted)))
    tables, queries = (layer._cos_cached, layer._sin_cached), x[:, :, 0].flatten(0, 1)
    end_to_end = rotary.apply_rotary_emb(
        queries, *tables, interleaved, False, starts, ints([0, 5, 10])
    )
    torch.testing.assert_close(end_to_end, wanted[:, :, 0].flatten(0, 1))
    with pytest.raises(tilec.ArgumentError, match="8 positions, but 9"):
        rotary.apply_rotary_emb(x[:, :, 0], *tables, seqlen_offsets=4)
