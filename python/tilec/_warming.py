"""Compiling ahead what a model will launch."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tilec import _native
from tilec._kernel import OUT
from tilec._tensors import is_torch

_FORWARD_RESULTS = ("o", "lse", "c", "dropout_mask")
_GRADIENTS = ("dq", "dk", "dv", "dbias", "dsinks")


def _signature(value: Any) -> Any:
    """All that decides which code a call needs."""
    if isinstance(value, dict):
        return _signature(tuple(value.items()))
    if isinstance(value, tuple):
        return tuple(map(_signature, value))
    if is_torch(value):
        return value.shape, value.stride(), value.dtype, value.device, value.data_ptr() % 16
    if hasattr(value, "__dlpack__"):
        return tuple(str(getattr(value, x, None)) for x in ("shape", "strides", "dtype", "device"))
    return value


def _prepare(function: Callable[..., Any], arguments: Any, named: Any) -> Any:
    _native.only_prepare(True)
    try:
        return function(*arguments, **named)
    finally:
        _native.only_prepare(False)


def _clear(tensor: Any) -> None:
    (tensor.data if is_torch(tensor) else tensor)[...] = 0


class _Rehearsal:
    """Stands in for the extension's calls: each is compiled on another thread, and gives zeros."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self.jobs: dict[Any, Future[Any]] = {}

    def _submit(self, function: Callable[..., Any], arguments: Any, named: Any) -> None:
        key = (function, _signature(arguments), _signature(named))
        if key not in self.jobs:  # a model's layers would take all the threads to wait for one
            self.jobs[key] = self._pool.submit(_prepare, function, arguments, named)

    def library_call(self, function: Callable[..., None]) -> Callable[..., None]:
        def rehearse(*arguments: Any) -> None:
            names, values = [x for x in arguments if isinstance(x, tuple)]
            options = dict(zip(names, values, strict=True))
            for name in _GRADIENTS if "dout" in options else _FORWARD_RESULTS:
                if options.get(name) is not None:
                    _clear(options[name])
            self._submit(function, arguments, {})

        return rehearse

    def kernel_call(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def rehearse(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
            given = dict(zip(kernel.arguments, arguments, strict=False)) | named
            outputs = [given.get(name) for name, role in kernel._roles.items() if role == OUT]
            for tensor in outputs:
                if tensor is not None:
                    _clear(tensor)
            if any(tensor is None for tensor in outputs):  # only the compiler knows its shape
                return _prepare(function, (kernel, *arguments), named)
            self._submit(function, (kernel, *arguments), named)
            return tuple(outputs) if len(outputs) > 1 else next(iter(outputs), None)

        return rehearse


@contextlib.contextmanager
def _rehearsing() -> Iterator[None]:
    """Replacing the calls for a while keeps every test for it off a launch's path."""
    from unittest import mock

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rehearsal = _Rehearsal(pool)
        with (
            mock.patch.object(_native, "attention", rehearsal.library_call(_native.attention)),
            mock.patch.object(_native, "gemm", rehearsal.library_call(_native.gemm)),
            mock.patch.object(
                _native.Kernel, "__call__", rehearsal.kernel_call(_native.Kernel.__call__)
            ),
        ):
            yield
    for job in rehearsal.jobs.values():
        job.result()


def _tensors_in(value: Any) -> list[Any]:
    import torch

    return [x for x in torch.utils._pytree.tree_leaves(value) if isinstance(x, torch.Tensor)]


@contextlib.contextmanager
def _state_kept(model: Any, inputs: list[Any]) -> Iterator[None]:
    """Gradients, buffers such as a batch norm's, and the random generators."""
    import torch

    module = getattr(model, "__self__", model)
    module = module if isinstance(module, torch.nn.Module) else torch.nn.Module()
    leaves = [(x, x.grad) for x in (*module.parameters(), *inputs) if x.is_leaf]
    buffers = [(x, x.clone()) for x in module.buffers()]
    for leaf, _ in leaves:
        leaf.grad = None
    try:
        with torch.random.fork_rng({x.device.index for x, _ in leaves if x.is_cuda}):
            yield
    finally:
        for leaf, gradient in leaves:
            leaf.grad = gradient
        for buffer, values in buffers:
            buffer.data.copy_(values)


def warm_up(model: Callable[..., Any], example: Any, *, backward: bool | None = None) -> None:
    """Compiles, on all cores, the kernels that `model` launches for `example`, and launches none.

    `model` is a module or any function. `example` is its argument, a tuple of them, or a mapping of
    keywords. `backward` adds the backward pass; by default a module in training mode gets it.
    """
    import torch

    named = dict(example) if isinstance(example, Mapping) else {}
    arguments = () if isinstance(example, Mapping) else example
    arguments = arguments if isinstance(arguments, tuple) else (arguments,)
    if backward is None:
        backward = getattr(model, "training", False) and torch.is_grad_enabled()
    with (
        _state_kept(model, _tensors_in((arguments, named))),
        _rehearsing(),
        torch.set_grad_enabled(backward),
    ):
        results = [x for x in _tensors_in(model(*arguments, **named)) if x.requires_grad]
        if backward and results:
            torch.autograd.backward(results, [torch.zeros_like(x) for x in results])
