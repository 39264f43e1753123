"""Defining an operator, and calling it by the shortest way that nobody can tell apart."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilec import _kernel, _native
from tilec._errors import ArgumentError, UnsupportedError
from tilec._operators import shards
from tilec._tensors import TYPE_NAMES, is_watched

ELEMENTS = {getattr(torch, name): element for element, name in TYPE_NAMES.items()}


def new_operator(
    name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    mutates: Sequence[str] = (),
) -> Any:
    """The dispatcher leaves out trailing arguments that have their default values."""
    operator = torch.library.custom_op(f"tilec::{name}", run, mutates_args=mutates, schema=schema)

    # One argument on the meta device sends the whole call here, where no result is written.
    def checked_fake(*inputs: Any) -> Any:
        if len({x.is_meta for x in _tensors_in(inputs)}) > 1:
            raise ArgumentError(f"only some tensors of tilec::{name} are on the meta device")
        return fake(*inputs)

    operator.register_fake(checked_fake)
    return getattr(torch.ops.tilec, name).default


def _listed(inputs: Sequence[Any]) -> list[Any]:
    return [x for each in inputs if isinstance(each, list) for x in each if torch.is_tensor(x)]


def _tensors_in(inputs: Sequence[Any]) -> list[Any]:
    return [x for x in inputs if isinstance(x, torch.Tensor)] + _listed(inputs)


# An operator that is written in Python takes longer to dispatch than a small kernel takes to run.
# So when nothing could see the operator, the package's functions do its work directly.

PLAIN_TYPES = frozenset((torch.Tensor, torch.nn.Parameter, type(None)))


def is_plain(*tensors: Any) -> bool:
    return (
        not is_watched(torch)
        and PLAIN_TYPES.issuperset(map(type, tensors))
        and not tensors[0].is_meta
    )


def needs_gradient(*tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def refuse_tangents(name: str, *tensors: Any) -> None:
    """PyTorch would take an operator's missing forward-mode derivative to be 0."""
    forward_ad = torch.autograd.forward_ad
    if forward_ad._current_level >= 0 and any(
        x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors
    ):
        raise UnsupportedError(f"{name} has no forward-mode derivative (jvp)")


def refuse_learned_scalar(name: str, value: Any) -> None:
    """It would be read as a plain number."""
    if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
        raise UnsupportedError(f"'{name}' has no gradient: detach it")


def define(
    name: str,
    schema: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    save: Callable[..., None] | None = None,
    gradients: Callable[..., Any] | None = None,
    axes: Callable[..., shards.Axes] | None = None,
) -> Callable[..., Any]:
    """Registers an operator, and returns the function by which the package calls it."""
    operator = new_operator(name, schema, run, fake)
    if gradients is not None:
        torch.library.register_autograd(f"tilec::{name}", gradients, setup_context=save)

    def forward(ctx: Any, *inputs: Any) -> Any:
        output = run(*inputs)
        if save is not None:
            save(ctx, inputs, output)
        return output

    methods = {"forward": forward, "backward": gradients}
    direct: Any = type(f"tilec_{name}", (torch.autograd.Function,), methods)

    def call(*inputs: Any) -> Any:
        tensors = _tensors_in(inputs)
        refuse_tangents(name, *tensors)
        if not is_plain(*tensors):
            if axes is not None and shards.any_distributed(tensors):
                return shards.on_shards(call, inputs, axes(*inputs))
            return operator(*inputs)
        if not needs_gradient(*tensors):
            return run(*inputs)
        # Only the dispatcher's autograd looks into lists.
        if gradients is None or needs_gradient(*_listed(inputs)):
            return operator(*inputs)
        return direct.apply(*inputs)

    return call


def _refuse_gradient(upstream: Any, like: Any, reason: str) -> Any:
    raise UnsupportedError(reason)


# It raises when the backward pass runs, and not already when torch.compile traces that pass.
_no_gradient = new_operator(
    "no_gradient",
    "(Tensor upstream, SymInt[] shape, str reason) -> Tensor",
    _refuse_gradient,
    lambda upstream, shape, reason: upstream.new_empty(shape),
)


def no_gradient(upstream: Any, like: Any, reason: str) -> Any:
    """Stands for a gradient that tilec lacks. `like` is a tensor, or its shape."""
    return _no_gradient(upstream, getattr(like, "shape", like), reason)


def along_rows(gradient: Any) -> Any:
    """The gradient of a sum has strides of 0, for which the kernels have only a slow variant."""
    return gradient if gradient.stride(-1) == 1 else gradient.contiguous()


def new_f32(like: Any, *shape: int) -> Any:
    return like.new_empty(shape, dtype=torch.float32)


@functools.cache
def library_kernel(path: str, **parameters: object) -> Callable[..., Any]:
    """Its launch alone, since it runs inside an operator."""
    kernel = _kernel.compile(_kernel.LIBRARY_DIR / f"{path}.tile", parameters=parameters)
    return lambda *arguments, **named: _native.Kernel.__call__(kernel, *arguments, **named)
