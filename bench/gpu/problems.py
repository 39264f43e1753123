"""The sizes, and the results that float32 gives for them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Shape(NamedTuple):
    batch: int
    heads: int
    length: int
    head_size: int
    causal: bool

    def __str__(self) -> str:
        return ", ".join(map(str, self[:4])) + (", causal" if self.causal else "")

    @property
    def operations(self) -> float:
        """Of the forward pass."""
        full = 4 * self.batch * self.heads * self.length**2 * self.head_size
        return full / 2 if self.causal else full


SHAPES = (
    Shape(1, 24, 4096, 64, False),
    Shape(4, 32, 4096, 64, True),
    Shape(4, 16, 4096, 128, False),
    Shape(4, 16, 4096, 128, True),
)
BACKWARD_WORK = 2.5  # times the forward pass's
GEMM_SIZE = 4096
WARMING_SIZE = 256  # needs the same machine code as the full sizes


def plain_attention(q: Any, k: Any, v: Any, dout: Any, causal: bool) -> list[Any]:
    length = q.shape[-2]
    hidden = torch.ones(length, length, dtype=torch.bool, device=q.device).triu(1) & causal
    return modified_attention(q, k, v, dout, lambda x, b, h: x.masked_fill(hidden, -torch.inf))


def modified_attention(
    q: Any, k: Any, v: Any, dout: Any, modify: Callable[[Any, int, int], Any]
) -> list[Any]:
    """o, dq, dk and dv, a head at a time. `modify` takes its scores, its sequence and its number."""
    heads = []
    by_head = zip(*(x.detach().flatten(0, 1) for x in (q, k, v, dout)), strict=True)
    for place, (*inputs, gradient) in enumerate(by_head):
        queries, keys, values = leaves = [x.float().requires_grad_() for x in inputs]
        scores = modify(queries @ keys.T * q.shape[-1] ** -0.5, *divmod(place, q.shape[1]))
        o = scores.softmax(-1) @ values
        heads.append((o.detach(), *torch.autograd.grad(o, leaves, gradient.float())))
    return [torch.stack(parts).view(q.shape) for parts in zip(*heads, strict=True)]
