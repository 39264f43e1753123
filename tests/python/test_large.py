"""Sizes from which the library takes other tiles, and which only a GPU runs in time."""

from functools import partial

import pytest
import reference
import tilec
import torch
from reference import DEVICE, check, qkv, randn
from torch.nn import functional

pytestmark = pytest.mark.gpu


def units():
    return torch.cuda.get_device_properties(DEVICE).multi_processor_count


@pytest.mark.parametrize(("causal", "dtype"), [(False, torch.float16), (True, torch.bfloat16)])
def test_attention_with_a_tall_tile_for_each_unit(causal, dtype):
    inputs = qkv(2100, 4133, batch=1, heads=units() // 11, key_heads=1, size=128, dtype=dtype)
    ours, plain = (partial(x, causal=causal) for x in (tilec.flash_attn_func, reference.attention))
    check(ours, plain, inputs, gradients=False)


def test_linear_with_a_wide_tile_for_each_unit():
    inputs = [randn(250, 4104), randn(units() // 2 * 256 - 8, 4104), randn(units() // 2 * 256 - 8)]
    check(tilec.linear, functional.linear, inputs, gradients=False)


def test_a_large_call_with_a_boolean_mask_is_right_wherever_it_goes():
    inputs = [randn(2, 16, 1024, 64) for _ in range(3)]
    mask = (randn(2, 1, 1024, 1024) > -1).tril() | torch.eye(1024, device=DEVICE).bool()
    attend = partial(functional.scaled_dot_product_attention, attn_mask=mask)
    dout = torch.randn_like(inputs[0])
    with tilec.enable():
        ours = reference.results(attend, inputs, dout)
    reference.assert_accurate(ours, attend, inputs, dout)
