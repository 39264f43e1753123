"""Linear layers, norms and gated DeltaNet for PyTorch's tensors: what they take and refuse."""

import math
from collections.abc import Sequence
from typing import Any

from tilec._errors import ArgumentError, UnsupportedError
from tilec._sdpa import autocast
from tilec._tensors import Tensor, expect_axes, expect_floats
from tilec._weights import FORMATS, QuantizedWeight, output_count, weight_from_gguf

_F32_EPSILON = 2.0**-23


def linear(input: Tensor, weight: Any, bias: Tensor | None = None) -> Any:
    """As torch.nn.functional's. `weight` may also be a QuantizedWeight or a GGUFReader's tensor."""
    x: Any = input
    expect_floats("input", x, least_axes=1)
    from tilec._operators import linear as operators

    if not isinstance(weight, QuantizedWeight) and hasattr(weight, "tensor_type"):
        weight = weight_from_gguf(weight, x.device)
        weight = weight if isinstance(weight, QuantizedWeight) else weight.to(x.dtype)
    if isinstance(weight, QuantizedWeight):
        if weight.format not in FORMATS:
            raise UnsupportedError(f"the format '{weight.format}' is none of {', '.join(FORMATS)}")
        if len(getattr(weight.codes, "shape", ())) < 2:
            raise ArgumentError("the codes of 'weight' must be a tensor with at least two axes")
        (x,) = autocast(x)
    else:
        expect_floats("weight", weight)
        expect_axes("weight", weight, "outputs", x.shape[-1])
        x, dense = autocast(x, weight)
        if dense.dtype != x.dtype:
            raise ArgumentError(f"'input' is {x.dtype}, but 'weight' is {dense.dtype}")
        weight = QuantizedWeight("DENSE", dense)
    format, codes, scales, zeros, g_idx, group_size = weight
    bias = _like(x, "bias", bias, (output_count(format, codes),))
    return operators.linear(x, codes, bias, scales, zeros, g_idx, format, group_size)


def _like(x: Any, name: str, parameter: Any, shape: Sequence[int]) -> Any:
    """The kernels take parameters in the input's type."""
    if parameter is None:
        return None
    expect_floats(name, parameter)
    expect_axes(name, parameter, *shape)
    return parameter if parameter.dtype == x.dtype else parameter.to(x.dtype)


def _row_norm(x: Any, shape: Any, weight: Any, bias: Any, eps: float, centred: bool) -> Any:
    expect_floats("input", x)
    from tilec._operators import norms

    shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not shape or tuple(x.shape[-len(shape) :]) != shape:
        raise ArgumentError(
            f"'normalized_shape' is {list(shape)}, but must be the last axes of {list(x.shape)}"
        )
    weight, bias = _like(x, "weight", weight, shape), _like(x, "bias", bias, shape)
    return norms.row_norm(x, weight, bias, len(shape), eps, centred)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Any:
    """As torch.nn.functional's."""
    eps = _F32_EPSILON if eps is None else eps
    return _row_norm(input, normalized_shape, weight, None, eps, centred=False)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    """As torch.nn.functional's."""
    return _row_norm(input, normalized_shape, weight, bias, eps, centred=True)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    """As torch.nn.functional's, on [batch, channels, ...]. A channels-last input stays so."""
    expect_floats("input", input, least_axes=2)
    from tilec._operators import norms

    channels = input.shape[1]
    if num_groups < 1 or channels % num_groups:
        raise ArgumentError(f"'num_groups' is {num_groups}, but must divide {channels} channels")
    weight = _like(input, "weight", weight, (channels,))
    bias = _like(input, "bias", bias, (channels,))
    return norms.group_norm(input, weight, bias, num_groups, eps)[0]


def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
) -> tuple[Any, Any]:
    """As flash-linear-attention's chunk_gated_delta_rule, on [..., tokens, heads, head size].

    `g`, the log of the decay, and `beta` are [..., tokens, value heads]. Returns the output, and
    the final state in float32 or None. It has no gradient.
    """
    expect_floats("q", q, least_axes=3)
    for name, tensor in (("k", k), ("v", v), ("g", g)):
        expect_floats(name, tensor)
    from tilec._operators import delta_rule

    *batch, tokens, heads, size = q.shape
    expect_axes("k", k, *q.shape)
    expect_axes("v", v, *batch, tokens, "value heads", "value head size")
    expect_axes("g", g, *v.shape[:-1])
    if heads == 0 or v.shape[-2] % heads:
        raise ArgumentError(f"'v' has {v.shape[-2]} heads, no multiple of the {heads} of 'q'")
    if initial_state is not None:
        expect_floats("initial_state", initial_state)
        expect_axes("initial_state", initial_state, *batch, v.shape[-2], size, v.shape[-1])
    beta = _like(q, "beta", beta, v.shape[:-1])
    scale = 1 / math.sqrt(size) if scale is None else scale
    o, state = delta_rule.gated_delta_rule(
        q, k, v, g, beta, initial_state, scale, use_qk_l2norm_in_kernel
    )
    return o, state if output_final_state else None
