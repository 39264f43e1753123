"""Registers python/native/gate.c, so that most calls that stay with PyTorch never enter Python.

Passing through a kernel in Python would cost a model that waits for the host about 5%.
"""

import ctypes
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch

from tilec import _native, _policy

OPERATOR = "scaled_dot_product_attention"
_BEHIND_THE_GATE = torch.DispatchKey.PrivateUse3  # no tensor has it
_FUNCTIONS = (
    "aoti_torch_get_dim",
    "aoti_torch_get_sizes",
    "aoti_torch_get_dtype",
    "aoti_torch_get_device_type",
    "aoti_torch_get_device_index",
    "aoti_torch_new_uninitialized_tensor",
    "aoti_torch_delete_tensor_object",
    "_ZdlPv",  # operator delete
    # at::_ops::scaled_dot_product_attention::redispatch
    "_ZN2at4_ops28scaled_dot_product_attention10redispatchEN3c1014DispatchKeySetERKNS_6TensorES6_S6_RKSt8optionalIS4_EdbS7_IdEb",
)

_libtorch = ctypes.PyDLL(torch._C.__file__)


def _call(name: str, *arguments: object) -> None:
    if _libtorch[f"aoti_torch_{name}"](*arguments):
        raise RuntimeError(f"PyTorch's aoti_torch_{name} failed")


def _link() -> ctypes.c_void_p:
    addresses = b"".join(bytes(_libtorch[name]) for name in _FUNCTIONS)
    keys = torch.DispatchKeySet(_BEHIND_THE_GATE).raw_repr()
    return ctypes.c_void_p(_native.link_gate(addresses, keys, _policy.LEAST_WORK_ON_NVIDIA))


def register(
    library: Any, kernel: Callable[..., Any], keys: Iterable[str], undo: ExitStack
) -> None:
    """`kernel` takes the operator's calls at `keys`, until it declines their kind."""
    if not all(hasattr(_libtorch, name) for name in _FUNCTIONS):  # the operator has changed
        for key in keys:
            library.impl(OPERATOR, kernel, key)
        return
    library.impl(OPERATOR, kernel, _BEHIND_THE_GATE.name)
    gate = _link()
    for key in keys:
        handle = ctypes.c_void_p()
        _call("library_init_impl", b"aten", key.encode(), b"tilec", 0, ctypes.byref(handle))
        undo.callback(_call, "delete_library_object", handle)
        _call("library_impl", handle, OPERATOR.encode(), gate)
