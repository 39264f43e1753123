// A GPU, through a HIP runtime that is loaded on demand.
#include "runtime/device.h"

#include "runtime/locate.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HIP_NO_DEVICE = 100, HIP_INVALID_DEVICE = 101 };
enum { HIP_HOST_TO_DEVICE = 1, HIP_DEVICE_TO_HOST = 2 };
enum { HIP_BUFFER_POINTER = 1, HIP_BUFFER_SIZE = 2, HIP_PARAMETERS_END = 3 };
// Within hipDeviceProp_t as hipGetDevicePropertiesR0600 fills it, with room to spare.
enum { PROPERTIES_BYTES = 4096, ARCHITECTURE_OFFSET = 1160, ARCHITECTURE_BYTES = 256 };

#define ENTRY_POINTS(X)                                                                            \
    X(hipGetDeviceCount, int *)                                                                    \
    X(hipGetDevicePropertiesR0600, void *, int)                                                    \
    X(hipGetDevice, int *)                                                                         \
    X(hipSetDevice, int)                                                                           \
    X(hipMalloc, void **, size_t)                                                                  \
    X(hipFree, void *)                                                                             \
    X(hipMemcpyWithStream, void *, const void *, size_t, int, void *)                              \
    X(hipStreamCreate, void **)                                                                    \
    X(hipStreamSynchronize, void *)                                                                \
    X(hipStreamDestroy, void *)                                                                    \
    X(hipEventCreate, void **)                                                                     \
    X(hipEventRecord, void *, void *)                                                              \
    X(hipEventSynchronize, void *)                                                                 \
    X(hipEventElapsedTime, float *, void *, void *)                                                \
    X(hipEventDestroy, void *)                                                                     \
    X(hipModuleLoadData, void **, const void *)                                                    \
    X(hipModuleGetFunction, void **, void *, const char *)                                         \
    X(hipModuleUnload, void *)                                                                     \
    X(hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,   \
      unsigned, void *, void **, void **)

typedef struct {
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
    ENTRY_POINTS(DECLARE)
#undef DECLARE
    const char *(*hipGetErrorString)(int);
    int gpu_count;
} Hip;

static tilec_error *checked(const Hip *hip, const char *call, int status) {
    if (!status) return NULL;
    return error_new(TILEC_ERROR_SYSTEM, "%s failed: %s (%d)", call, hip->hipGetErrorString(status),
                     status);
}

// The runtime starts threads of its own, so it is never unloaded.
static tilec_error *load_runtime(Hip *hip, const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return error_new(TILEC_ERROR_SYSTEM, "cannot load the HIP runtime: %s", dlerror());
    const char *missing = NULL;
#define LOAD(name, ...)                                                                            \
    if (!(hip->name = dlsym(library, #name))) missing = #name;
    ENTRY_POINTS(LOAD)
    LOAD(hipGetErrorString, int)
#undef LOAD
    dlclose(library);
    if (missing)
        return error_new(TILEC_ERROR_SYSTEM, "%s has no %s: tilec needs HIP 6 or later", path,
                         missing);
    int status = hip->hipGetDeviceCount(&hip->gpu_count);
    if (status != HIP_NO_DEVICE && status != HIP_INVALID_DEVICE)
        return checked(hip, "hipGetDeviceCount", status);
    hip->gpu_count = 0;
    return NULL;
}

// The current GPU belongs to the calling thread, so each call selects ours and puts theirs back.
static int enter(const tilec_device *device, int *previous) {
    const Hip *hip = device->driver;
    *previous = device->place.device_id;
    int status = hip->gpu_count > 1 ? hip->hipGetDevice(previous) : 0;
    if (status || *previous == device->place.device_id) return status;
    return hip->hipSetDevice(device->place.device_id);
}

static tilec_error *leave(const tilec_device *device, int previous, const char *call, int status) {
    const Hip *hip = device->driver;
    if (previous != device->place.device_id) hip->hipSetDevice(previous);
    return checked(hip, call, status);
}

#define RETURN_CALL(name, ...)                                                                     \
    do {                                                                                           \
        int previous, status = enter(device, &previous);                                           \
        if (!status) status = ((const Hip *)device->driver)->name(__VA_ARGS__);                    \
        return leave(device, previous, #name, status);                                             \
    } while (0)

static void destroy(tilec_device *device, int (*call)(void *), void *handle) {
    int previous, status = enter(device, &previous);
    if (!status) call(handle);
    leave(device, previous, NULL, 0);
}

static void close_device(tilec_device *device) {
    free(device->driver);
}

static tilec_error *allocate(tilec_device *device, size_t bytes, void **memory) {
    RETURN_CALL(hipMalloc, memory, bytes);
}

static void release(tilec_device *device, void *memory) {
    destroy(device, ((const Hip *)device->driver)->hipFree, memory);
}

static tilec_error *copy(tilec_device *device, tilec_stream stream, void *to, const void *from,
                         size_t bytes, bool to_device) {
    int direction = to_device ? HIP_HOST_TO_DEVICE : HIP_DEVICE_TO_HOST;
    RETURN_CALL(hipMemcpyWithStream, to, from, bytes, direction, stream);
}

static tilec_error *stream_create(tilec_device *device, tilec_stream *stream) {
    RETURN_CALL(hipStreamCreate, stream);
}

static tilec_error *stream_wait(tilec_device *device, tilec_stream stream) {
    RETURN_CALL(hipStreamSynchronize, stream);
}

static void stream_free(tilec_device *device, tilec_stream stream) {
    destroy(device, ((const Hip *)device->driver)->hipStreamDestroy, stream);
}

static tilec_error *event_create(tilec_device *device, tilec_event *event) {
    RETURN_CALL(hipEventCreate, event);
}

static tilec_error *event_record(tilec_device *device, tilec_event event, tilec_stream stream) {
    RETURN_CALL(hipEventRecord, event, stream);
}

static tilec_error *event_elapsed(tilec_device *device, tilec_event start, tilec_event end,
                                  double *seconds) {
    const Hip *hip = device->driver;
    float milliseconds = 0;
    TRY(checked(hip, "hipEventSynchronize", hip->hipEventSynchronize(end)));
    TRY(checked(hip, "hipEventElapsedTime", hip->hipEventElapsedTime(&milliseconds, start, end)));
    *seconds = milliseconds / 1e3;
    return NULL;
}

static void event_free(tilec_device *device, tilec_event event) {
    destroy(device, ((const Hip *)device->driver)->hipEventDestroy, event);
}

static tilec_error *load_module(tilec_device *device, Bytes object, DeviceCode *code) {
    RETURN_CALL(hipModuleLoadData, &code->module, object.data);
}

static tilec_error *find_function(tilec_device *device, const char *symbol, DeviceCode *code) {
    RETURN_CALL(hipModuleGetFunction, &code->function, code->module, symbol);
}

static void unload(tilec_device *device, DeviceCode code) {
    destroy(device, ((const Hip *)device->driver)->hipModuleUnload, code.module);
}

static tilec_error *load(tilec_device *device, Arena *arena, Bytes object, const char *symbol,
                         DeviceCode *code) {
    (void)arena;
    TRY(load_module(device, object, code));
    tilec_error *error = find_function(device, symbol, code);
    if (error) unload(device, *code);
    return error;
}

static tilec_error *launch(tilec_device *device, DeviceCode code, const DeviceLaunch *request,
                           tilec_stream stream) {
    size_t bytes = request->argument_bytes;
    void *extra[] = {(void *)HIP_BUFFER_POINTER, request->arguments, (void *)HIP_BUFFER_SIZE,
                     &bytes, (void *)HIP_PARAMETERS_END};
    const uint32_t *grid = request->grid, *block = request->block;
    RETURN_CALL(hipModuleLaunchKernel, code.function, grid[0], grid[1], grid[2], block[0], block[1],
                block[2], request->dynamic_lds, stream, NULL, extra);
}

static const DeviceOps hip_ops = {
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .stream_create = stream_create,
    .stream_wait = stream_wait,
    .stream_free = stream_free,
    .event_create = event_create,
    .event_record = event_record,
    .event_elapsed = event_elapsed,
    .event_free = event_free,
    .load = load,
    .unload = unload,
    .launch = launch,
};

static tilec_error *identify(const Hip *hip, int index, const Target **target) {
    if (hip->gpu_count == 0) return error_new(TILEC_ERROR_SYSTEM, "the HIP runtime finds no GPU");
    if (index >= hip->gpu_count)
        return error_new(TILEC_ERROR_SYSTEM, "there is no GPU %d: the HIP runtime finds %d", index,
                         hip->gpu_count);
    alignas(max_align_t) char properties[PROPERTIES_BYTES] = {0};
    TRY(checked(hip, "hipGetDeviceProperties",
                hip->hipGetDevicePropertiesR0600(properties, index)));
    char *architecture = properties + ARCHITECTURE_OFFSET;
    architecture[ARCHITECTURE_BYTES - 1] = 0;
    const Target *found = target_named(architecture);
    if (!found)
        return error_new(TILEC_ERROR_SYSTEM, "GPU %d is a %s, which is not among `tilec targets`",
                         index, architecture);
    if (*target && *target != found)
        return error_new(TILEC_ERROR_SYSTEM, "GPU %d is a %s, not a %s", index, found->name,
                         (*target)->name);
    *target = found;
    return NULL;
}

tilec_error *device_open_hip(tilec_device *device, int index) {
    char path[PATH_MAX];
    if (!locate_hip(path))
        return error_new(TILEC_ERROR_SYSTEM, "cannot find the HIP runtime, so there is no GPU: "
                                             "install ROCm, or set TILEC_HIP to libamdhip64.so");
    Hip hip = {0};
    TRY(load_runtime(&hip, path));
    TRY(identify(&hip, index, &device->target));
    if (!(device->driver = malloc(sizeof hip))) return error_out_of_memory();
    memcpy(device->driver, &hip, sizeof hip);
    device->ops = &hip_ops;
    device->place = (DLDevice){kDLROCM, index};
    snprintf(device->name, sizeof device->name, "hip:%d", index);
    return NULL;
}

tilec_error *tilec_gpu_count(int *count) {
    if (!count) return error_null_argument(__func__);
    *count = 0;
    char path[PATH_MAX];
    Hip hip = {0};
    if (locate_hip(path)) TRY(load_runtime(&hip, path));
    *count = hip.gpu_count;
    return NULL;
}
