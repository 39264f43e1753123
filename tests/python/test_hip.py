"""The way to a Radeon, against the stand-in for the HIP runtime that TEST_HIP names.

The tensors describe themselves as those of PyTorch's ROCm build do.
"""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
    pythonapi,
)

import numpy as np
import pytest
import tilec
from test_kernel import AXPY

pytestmark = [pytest.mark.hip, pytest.mark.simulator]
ROCM, FLOAT, TO_DEVICE, TO_HOST = 10, 2, 1, 2
CAPSULE_NAME = b"dlpack_exchange_api"
current_streams = {}


class DLTensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


@CFUNCTYPE(c_int, py_object, POINTER(DLTensor))
def describe(tensor, out):
    out[0] = DLTensor(tensor.memory, (ROCM, tensor.gpu), 1, FLOAT, 32, 1, tensor.shape)
    return 0


@CFUNCTYPE(c_int, c_int, c_int32, POINTER(c_void_p))
def current_stream(kind, gpu, out):
    out[0] = current_streams.get(gpu)
    return 0


class ExchangeTable(Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("unused", c_void_p * 4),
        ("describe", type(describe)),
        ("current_stream", type(current_stream)),
    )


TABLE = ExchangeTable((1, 2), describe=describe, current_stream=current_stream)
pythonapi.PyCapsule_New.restype = py_object


class Vector:
    __dlpack_c_exchange_api__ = pythonapi.PyCapsule_New(
        c_void_p(addressof(TABLE)), c_char_p(CAPSULE_NAME), None
    )

    def __init__(self, hip, gpu, values):
        self.hip, self.gpu, self.values = hip, gpu, values.astype(np.float32)
        self.memory, self.shape = c_void_p(), (c_int64 * 1)(len(values))
        self.size, self.host = c_size_t(self.values.nbytes), c_void_p(self.values.ctypes.data)
        assert hip.hipMalloc(byref(self.memory), self.size) == 0
        assert hip.hipMemcpyWithStream(self.memory, self.host, self.size, TO_DEVICE, None) == 0

    def fetch(self):
        assert self.hip.hipMemcpyWithStream(self.host, self.memory, self.size, TO_HOST, None) == 0
        return self.values


@pytest.fixture
def hip(monkeypatch):
    monkeypatch.setenv("TILEC_HIP", os.environ["TEST_HIP"])
    monkeypatch.setenv("HIP_DOUBLE_GPUS", "gfx1100,gfx1201")
    library = CDLL(os.environ["TEST_HIP"])
    for gpu in (1, 0):
        current_streams[gpu] = c_void_p()
        assert (
            library.hipSetDevice(gpu) == library.hipStreamCreate(byref(current_streams[gpu])) == 0
        )
    return library


def test_one_kernel_runs_on_each_tensors_gpu_and_outlives_its_object(hip):
    axpy, values = tilec.compile(AXPY), np.arange(128)
    results = [
        axpy(Vector(hip, gpu, values), Vector(hip, gpu, values), gpu + 1, Vector(hip, gpu, values))
        for gpu in (0, 1)
    ]
    del axpy
    np.testing.assert_array_equal([z.fetch() for z in results], [2 * values, 3 * values])


def test_the_current_stream_reaches_the_launch(hip):
    """The stand-in refuses a stream of another GPU, which is how this can tell."""
    current_streams[1] = current_streams[0]
    x, z = (Vector(hip, 1, np.ones(128)) for _ in range(2))
    with pytest.raises(tilec.Error, match="hipModuleLaunchKernel"):
        tilec.compile(AXPY)(x, x, 1, z)


def test_tensors_on_two_devices_are_refused(hip):
    x, y, z = (Vector(hip, gpu, np.ones(128)) for gpu in (1, 0, 1))
    with pytest.raises(tilec.ArgumentError, match="'y' is on device hip:0"):
        tilec.compile(AXPY)(x, y, 1, z)
    with pytest.raises(tilec.ArgumentError, match="'x' is in host memory"):
        tilec.compile(AXPY)(x.values, x, 1, z)
