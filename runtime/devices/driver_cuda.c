// What is CUDA's own.
#include "ir/family.h"
#include "runtime/devices/driver.h"

#include "runtime/compile/locate.h"
#include "runtime/compile/worker/protocol.h"

#include <stdio.h>

#define ENUMERATE(name, value) name = (value),
enum { CUDA_CONSTANTS(ENUMERATE) };

#define CALL(name, ...) driver_checked(cuda, #name, cuda->name(__VA_ARGS__))

static bool may_have_gpu(void) {
    return variable_value("TILEC_CUDA") || path_exists("/dev/nvidiactl") || path_exists("/dev/dxg");
}

static tilec_error *start(Driver *cuda) {
    int status = cuda->cuInit(0);
    if (status == CUDA_ERROR_NO_DEVICE || status == CUDA_ERROR_STUB_LIBRARY) return NULL;
    TRY(driver_checked(cuda, "cuInit", status));
    return driver_checked(cuda, cuda->count_gpus_name, cuda->count_gpus(&cuda->gpu_count));
}

// A chip has the instructions of all earlier ones, but for those of groups, and not always as much
// shared memory.
static bool can_run(const Target *target, int capability, int lds_bytes) {
    int needed = chip_capability(target->name);
    return target_platform(target) == PLATFORM_CUDA &&
           (target->family->has_groups ? needed == capability : needed <= capability) &&
           target->lds_bytes <= lds_bytes;
}

// Of two for one chip, the later has more of its instructions.
static const Target *newest_that_runs(int capability, int lds_bytes) {
    const Target *best = NULL;
    for (int i = 0; i < target_count(); i++) {
        const Target *target = target_at(i);
        if (can_run(target, capability, lds_bytes) &&
            (!best || chip_capability(target->name) >= chip_capability(best->name)))
            best = target;
    }
    return best;
}

static tilec_error *attach(Driver *cuda, int index, tilec_device *device) {
    int gpu, major, minor, lds_bytes;
    TRY(CALL(cuDeviceGet, &gpu, index));
    TRY(CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu));
    TRY(CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu));
    TRY(CALL(cuDeviceGetAttribute, &lds_bytes,
             CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu));
    int capability = 10 * major + minor;
    const Target *target =
        device->target ? device->target : newest_that_runs(capability, lds_bytes);
    if (!target)
        return error_new(TILEC_ERROR_SYSTEM,
                         "GPU %d is an sm_%d, which runs none of `tilec targets`", index,
                         capability);
    if (!can_run(target, capability, lds_bytes))
        return error_new(TILEC_ERROR_SYSTEM, "GPU %d is an sm_%d, which cannot run code for %s",
                         index, capability, target->name);
    // The context that the CUDA runtime, and so PyTorch, uses too. It is slow to make, so it is
    // kept to the end of the process, as they keep it.
    TRY(CALL(cuDevicePrimaryCtxRetain, &cuda->context, gpu));
    TRY(CALL(cuCtxGetId, cuda->context, &cuda->context_id));
    device->target = target;
    snprintf(device->chip, sizeof device->chip, "sm_%d%s", capability,
             target->family->has_groups ? "a" : "");
    return NULL;
}

static const char *describe(const Driver *cuda, int status) {
    const char *text = NULL;
    return cuda->cuGetErrorString(status, &text) || !text ? "an unknown error" : text;
}

static int get_context(const Driver *cuda, void **context) {
    return cuda->cuCtxGetCurrent(context);
}

static int set_context(const Driver *cuda, void *context) {
    return cuda->cuCtxSetCurrent(context);
}

static int copy(const Driver *cuda, void *to, const void *from, size_t bytes, bool to_device,
                tilec_stream stream) {
    return to_device ? cuda->cuMemcpyHtoDAsync_v2(to, from, bytes, stream)
                     : cuda->cuMemcpyDtoHAsync_v2(to, from, bytes, stream);
}

static int stream_create(const Driver *cuda, tilec_stream *stream) {
    return cuda->cuStreamCreate(stream, CU_STREAM_DEFAULT);
}

static int event_create(const Driver *cuda, tilec_event *event) {
    return cuda->cuEventCreate(event, CU_EVENT_DEFAULT);
}

// The passes count on all the shared memory that a multiprocessor can have.
static int reserve_lds(const Driver *cuda, void *function, uint32_t bytes) {
    int status = cuda->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          (int)bytes);
    if (status) return status;
    return cuda->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                    CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
}

static int map_tensor(const Driver *cuda, const MappedTensor *tensor, void *map) {
    static const uint32_t every_element[] = {1, 1, 1, 1, 1};
    uint32_t row_bytes = tensor->box[0] * tensor->element_bytes;
    return cuda->cuTensorMapEncodeTiled(
        map,
        tensor->element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
        tensor->rank, tensor->data, tensor->sizes, tensor->strides + 1, tensor->box, every_element,
        CU_TENSOR_MAP_INTERLEAVE_NONE,
        row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
        : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                          : CU_TENSOR_MAP_SWIZZLE_32B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

const DriverKind cuda_driver = {
    .platform = PLATFORM_CUDA,
    .prefix = "cuda",
    .title = "the CUDA driver",
    .advice = "install NVIDIA's driver, or set TILEC_CUDA to libcuda.so.1",
    .oldest = "CUDA 12",
    .memory = kDLCUDA,
    .last_launch_parameter = NULL,
    .lists_fastest_first = true,
    .may_have_gpu = may_have_gpu,
    .locate = locate_cuda,
    .start = start,
    .attach = attach,
    .describe = describe,
    .get_context = get_context,
    .set_context = set_context,
    .copy = copy,
    .stream_create = stream_create,
    .event_create = event_create,
    .reserve_lds = reserve_lds,
    .map_tensor = map_tensor,
};
