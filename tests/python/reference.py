"""Attention in plain PyTorch, and the standard to which the tests hold results."""

import os

import torch

DEVICE = torch.device(os.environ.get("TEST_DEVICE", "cpu"))
D = 32  # each head size costs a compilation, so most tests share this one


def randn(*shape, dtype=torch.float16, grad=False):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_(grad)


def ints(values):
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def qkv(queries=40, keys=56, *, batch=2, heads=4, key_heads=2, size=D, **options):
    shapes = ((queries, heads), (keys, key_heads), (keys, key_heads))
    return [randn(batch, *shape, size, **options) for shape in shapes]


def logits(
    q, k, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0, alibi_slopes=None
):
    """[batch, heads, queries, keys], as flash-attention's documentation defines them."""
    k = k.repeat_interleave(q.shape[2] // k.shape[2], dim=2)
    scale = q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
    scores = torch.einsum("bqhd,bkhd->bhqk", q * scale, k)
    queries, keys = (torch.arange(x.shape[1], device=q.device) for x in (q, k))
    ahead = keys - queries[:, None] - (len(keys) - len(queries))
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if alibi_slopes is not None:
        scores = scores - (alibi_slopes[..., None, None] * ahead.abs()).to(scores.dtype)
    left, right = window_size[0], 0 if causal else window_size[1]
    hidden = (ahead < -left) & (left >= 0) | (ahead > right) & (right >= 0)
    return scores.masked_fill(hidden, -torch.inf)


def attention(q, k, v, kept=None, dropout_p=0, **options):
    scores = logits(q, k, **options)
    blind = scores.isneginf().all(-1, keepdim=True)
    p = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    if kept is not None:
        p = p * kept / (1 - dropout_p)
    return torch.einsum("bhqk,bkhd->bqhd", p, v.repeat_interleave(q.shape[2] // v.shape[2], dim=2))


def results(function, inputs, dout=None):
    """The output, and with `dout` each input's gradient."""
    inputs = [x.detach().requires_grad_(dout is not None) for x in inputs]
    out = function(*inputs)
    if dout is None:
        return [out]
    return [out.detach(), *torch.autograd.grad(out, inputs, dout.to(out.dtype))]


def assert_accurate(actual, reference, inputs, dout=None):
    """Within twice the error of `reference` in the inputs' type, against itself in float64."""
    exact = results(reference, [x.double() for x in inputs], dout)
    plain = results(reference, inputs, dout)
    for index, (ours, wanted, rounded) in enumerate(zip(actual, exact, plain, strict=True)):
        assert (ours.shape, ours.dtype) == (rounded.shape, rounded.dtype)
        # A reference that widens inside errs only by its last rounding, so one more is allowed.
        rounding = torch.finfo(inputs[0].dtype).eps / 2 * wanted.abs().max()
        allowed = 2 * (rounded - wanted).abs().max() + rounding
        assert (ours - wanted).abs().max() <= allowed, f"result {index}"


def check(function, reference, inputs, gradients=True):
    dout = torch.randn_like(reference(*inputs)) if gradients else None
    assert_accurate(results(function, inputs, dout), reference, inputs, dout)
