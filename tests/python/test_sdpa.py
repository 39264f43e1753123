from functools import partial

import pytest
import reference
import tilec
import torch
from reference import DEVICE, D, check, randn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


def stock(*inputs, **options):
    with sdpa_kernel(SDPBackend.MATH):
        return scaled_dot_product_attention(*inputs, **options)


def check_against_pytorch(inputs, gradients=True, **options):
    ours = partial(tilec.scaled_dot_product_attention, **options)
    check(ours, partial(stock, **options), inputs, gradients)


def bhnd(queries=40, keys=64, heads=2, key_heads=2):
    return [randn(2, heads, queries, D), randn(2, key_heads, keys, D), randn(2, key_heads, keys, D)]


@pytest.mark.parametrize(("queries", "keys"), [(40, 64), (64, 40), (1, 64)])
def test_the_causal_mask_starts_at_the_top_left(queries, keys):
    # One query sees one key, so that its gradients are 0 and have no scale for an error.
    check_against_pytorch(
        bhnd(queries, keys, heads=4), queries > 1, is_causal=True, scale=0.1, enable_gqa=True
    )


@pytest.mark.parametrize("shape", [(40, 64), (2, 1, 1, 64)])
def test_boolean_mask(shape):
    mask = torch.rand(shape, device=DEVICE) > 0.3
    mask[0] = False
    check_against_pytorch(bhnd(), attn_mask=mask)


@pytest.mark.parametrize("shape", [(2, 2, 40, 64), (2, 1, 64)])
def test_additive_mask_and_its_gradient(shape):
    mask = randn(*shape)
    mask[..., 7] = -torch.inf
    check_against_pytorch([*bhnd(), mask])


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ((), ()),
        ((3,), (3,)),
        ((2, 3, 2), (2, 3, 2)),
        ((2, 2), (1, 1)),
        ((1, 1), (2, 2)),
        ((2, 1, 2), (3, 2)),
    ],
)
def test_leading_axes_broadcast(query, key):
    inputs = [randn(*query, 16, D), randn(*key, 24, D), randn(*key, 24, D)]
    check_against_pytorch(inputs, is_causal=True)


def test_a_mask_with_five_axes():
    inputs = [randn(2, 3, 2, 16, D) for _ in range(3)]
    check_against_pytorch(inputs, attn_mask=torch.rand(2, 1, 1, 16, 16, device=DEVICE) > 0.3)


@pytest.mark.wide
def test_values_of_another_size():
    check_against_pytorch([*bhnd()[:2], randn(2, 2, 64, 48)])


def test_the_output_is_laid_out_like_the_query():
    q, k, v = bhnd()
    assert tilec.scaled_dot_product_attention(q, k, v, is_causal=True).is_contiguous()
    q = q.transpose(1, 2).contiguous().transpose(1, 2)
    assert tilec.scaled_dot_product_attention(q, k, v, is_causal=True).stride() == q.stride()


def test_autocast():
    inputs = bhnd()
    with torch.autocast(DEVICE.type, torch.float16):
        out = tilec.scaled_dot_product_attention(*(x.float() for x in inputs), is_causal=True)
    reference.assert_accurate([out], partial(stock, is_causal=True), inputs)


@pytest.mark.simulator
def test_numpy_arrays():
    inputs, mask = [x[0].cpu() for x in bhnd()], torch.rand(40, 64) > 0.3
    out = tilec.scaled_dot_product_attention(*(x.numpy() for x in (*inputs, mask)))
    reference.assert_accurate([torch.from_numpy(out)], partial(stock, attn_mask=mask), inputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: bhnd(heads=4), "enable_gqa"),
        (lambda: [x.int() for x in bhnd()], "must be f16, bf16"),
        (lambda: [randn(D)] * 3, "at least two axes"),
        (lambda: [randn(3, 2, 8, D), *bhnd()[1:]], "do not broadcast"),
        (lambda: [*bhnd(), randn(40, 63)], "size 63"),
        (lambda: [*bhnd(), randn(40, 64).long()], "must have a float type"),
        (lambda: [torch.nested.nested_tensor([randn(2, D)], layout=torch.jagged)] * 3, "nested"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(tilec.ArgumentError, match=message):
        tilec.scaled_dot_product_attention(*arguments())
