// The GPU that TEST_DEVICE names, made to take host memory as the simulator does: each launch
// copies its tensors there and back. TEST_TARGET, if set, is the device's --target.
#ifndef TILEC_TESTS_GPU_DEVICE_H
#define TILEC_TESTS_GPU_DEVICE_H

#include "runtime/tilec.h"

tilec_error *gpu_device_open(tilec_device **device);
// What tensors in host memory must call themselves.
DLDeviceType gpu_device_host_memory(void);

#endif
