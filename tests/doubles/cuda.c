// A stand-in for libcuda.so.1. It is strict where the real one is, about contexts above all, but it
// only takes note of a launch. A copy to the host arrives only when someone waits for it.
//
// CUDA_DOUBLE_GPUS lists the compute capabilities, with commas: "90,86".
#include "tests/doubles/cuda.h"

#include "runtime/compile/cubin.h"
#include "runtime/error.h"
#include "support/basics.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT(name, ...)                                                                          \
    TILEC_API int name(__VA_ARGS__);                                                               \
    int name(__VA_ARGS__)

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED };
enum { NO_DEVICE = 100, INVALID_DEVICE, INVALID_CONTEXT = 201, NO_BINARY = 209 };
enum { INVALID_HANDLE = 400, NOT_FOUND = 500 };
enum { MOST_GPUS = 8, MOST_ARGUMENTS = 256, LDS_WITHOUT_ASKING = 48 << 10 };

typedef struct {
    int capability;
} Context;

// A stream, an event, or a module with its one function.
typedef struct {
    const Context *context;
    bool recorded;
    Bytes image;
    const char *symbol;
    size_t argument_bytes;
    int argument_count, sizes[MOST_ARGUMENTS];
    int most_lds, carveout;
} Handle;

TILEC_API CudaDouble cuda_double;
static Context contexts[MOST_GPUS];
static int gpu_count;
static _Thread_local Context *current;
static _Thread_local struct {
    void *to;
    Bytes from;
} pending;

// The programming guide's table of technical specifications, in KiB.
static int most_lds(int capability) {
    int kib = capability == 75                        ? 64
              : capability == 80 || capability == 87  ? 163
              : capability == 90 || capability == 100 ? 227
                                                      : 99;
    return kib << 10;
}

static int check(const Handle *handle) {
    return !current ? INVALID_CONTEXT : handle && handle->context != current ? INVALID_HANDLE : OK;
}

#define REQUIRE(handle)                                                                            \
    if (check(handle)) return check(handle)

static int create(Handle **handle, size_t extra_bytes) {
    REQUIRE(NULL);
    if (!(*handle = calloc(1, sizeof(Handle) + extra_bytes))) return OUT_OF_MEMORY;
    (*handle)->context = current;
    return OK;
}

static int destroy(Handle *handle) {
    REQUIRE(handle);
    free(handle);
    return OK;
}

EXPORT(cuGetErrorString, int status, const char **text) {
    *text = status == OUT_OF_MEMORY ? "out of memory" : NULL;
    return *text ? OK : INVALID_VALUE;
}

// ---- Devices

EXPORT(cuInit, unsigned flags) {
    char *list = getenv("CUDA_DOUBLE_GPUS");
    for (gpu_count = 0; list && *list && gpu_count < MOST_GPUS; list += *list == ',')
        contexts[gpu_count++].capability = (int)strtol(list, &list, 10);
    return flags ? INVALID_VALUE : gpu_count ? OK : NO_DEVICE;
}

EXPORT(cuDriverGetVersion, int *version) {
    *version = 12080;
    return OK;
}

EXPORT(cuDeviceGetName, char *name, int room, int gpu) {
    if (gpu >= 0) return INVALID_DEVICE;
    strncpy(name, "Stand-in", (size_t)room);
    return OK;
}

EXPORT(cuDeviceGetCount, int *count) {
    *count = gpu_count;
    return gpu_count ? OK : NOT_INITIALIZED;
}

// A CUdevice is not the ordinal.
EXPORT(cuDeviceGet, int *gpu, int ordinal) {
    *gpu = ~ordinal;
    return ordinal < gpu_count ? OK : INVALID_DEVICE;
}

EXPORT(cuDeviceGetAttribute, int *value, int attribute, int gpu) {
    if (gpu >= 0) return INVALID_DEVICE;
    int capability = contexts[~gpu].capability;
    *value = attribute == 75   ? capability / 10
             : attribute == 76 ? capability % 10
             : attribute == 97 ? most_lds(capability)
                               : -1;
    return *value < 0 ? INVALID_VALUE : OK;
}

EXPORT(cuDevicePrimaryCtxRetain, Context **context, int gpu) {
    if (gpu >= 0) return INVALID_DEVICE;
    *context = &contexts[~gpu];
    return OK;
}

EXPORT(cuCtxGetId, Context *context, unsigned long long *id) {
    *id = (unsigned long long)(context - contexts) + MOST_GPUS * (unsigned)cuda_double.resets;
    return OK;
}

EXPORT(cuCtxGetCurrent, Context **context) {
    *context = current;
    return OK;
}

EXPORT(cuCtxSetCurrent, Context *context) {
    current = context;
    return OK;
}

// ---- Streams and events

EXPORT(cuStreamCreate, Handle **stream, unsigned flags) {
    return flags ? INVALID_VALUE : create(stream, 0);
}

EXPORT(cuStreamSynchronize, Handle *stream) {
    REQUIRE(stream);
    if (pending.to) memcpy(pending.to, pending.from.data, pending.from.size);
    pending.to = NULL;
    return OK;
}

EXPORT(cuStreamDestroy_v2, Handle *stream) {
    return destroy(stream);
}

EXPORT(cuEventCreate, Handle **event, unsigned flags) {
    return flags ? INVALID_VALUE : create(event, 0);
}

EXPORT(cuEventRecord, Handle *event, Handle *stream) {
    REQUIRE(stream);
    event->recorded = true;
    return check(event);
}

EXPORT(cuEventSynchronize, Handle *event) {
    return check(event);
}

EXPORT(cuEventElapsedTime, float *milliseconds, Handle *start, Handle *end) {
    *milliseconds = 250;
    return start->recorded && end->recorded ? check(end) : INVALID_HANDLE;
}

EXPORT(cuEventDestroy_v2, Handle *event) {
    return destroy(event);
}

// ---- Memory

EXPORT(cuMemAlloc_v2, void **memory, size_t bytes) {
    REQUIRE(NULL);
    if (!bytes) return INVALID_VALUE;
    if (bytes > (size_t)1 << 32 || posix_memalign(memory, 256, bytes)) return OUT_OF_MEMORY;
    cuda_double.allocations++;
    return OK;
}

EXPORT(cuMemFree_v2, void *memory) {
    REQUIRE(NULL);
    free(memory);
    cuda_double.allocations--;
    return OK;
}

EXPORT(cuMemHostAlloc, void **memory, size_t bytes, unsigned flags) {
    return flags == 3 ? cuMemAlloc_v2(memory, bytes) : INVALID_VALUE; // portable and mapped
}

EXPORT(cuMemFreeHost, void *memory) {
    return cuMemFree_v2(memory);
}

EXPORT(cuThreadExchangeStreamCaptureMode, int *mode) {
    return mode ? OK : INVALID_VALUE;
}

EXPORT(cuMemcpyHtoDAsync_v2, void *to, const void *from, size_t bytes, Handle *stream) {
    REQUIRE(stream);
    memcpy(to, from, bytes);
    return OK;
}

EXPORT(cuMemcpyDtoHAsync_v2, void *to, const void *from, size_t bytes, Handle *stream) {
    REQUIRE(stream);
    pending.to = to;
    pending.from = (Bytes){from, bytes};
    return OK;
}

// ---- Modules

EXPORT(cuModuleLoadData, Handle **module, const char *image) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    if (header.e_machine != EM_CUDA) return NO_BINARY;
    size_t size = (size_t)max_int((int)header.e_shoff + header.e_shnum * header.e_shentsize,
                                  (int)header.e_phoff + header.e_phnum * header.e_phentsize);
    int status = create(module, size);
    if (status) return status;
    (*module)->image = (Bytes){memcpy(*module + 1, image, size), size};
    (*module)->most_lds = LDS_WITHOUT_ASKING;
    cuda_double.modules++;
    return OK;
}

static tilec_error *find_function(Arena *arena, void *context) {
    Handle *module = context;
    Cubin cubin;
    const CubinKernel *kernel =
        cubin_read(arena, module->image, &cubin) ? cubin_find_kernel(&cubin, module->symbol) : NULL;
    if (!kernel || strcmp(cubin.chip, arena_printf(arena, "sm_%d", current->capability)) != 0)
        return error_new(TILEC_ERROR_SYSTEM, "none");
    module->argument_count = min_int(kernel->argument_count, MOST_ARGUMENTS);
    for (int i = 0; i < module->argument_count; i++) {
        int size = module->sizes[i] = (int)kernel->argument_bytes[i];
        module->argument_bytes = (size_t)round_up((int)module->argument_bytes, size) + (size_t)size;
    }
    return NULL;
}

EXPORT(cuModuleGetFunction, Handle **function, Handle *module, const char *symbol) {
    REQUIRE(module);
    *function = module;
    module->symbol = symbol;
    tilec_error *error = error_guard_briefly(find_function, module);
    tilec_error_free(error);
    return error ? NOT_FOUND : OK;
}

EXPORT(cuModuleUnload, Handle *module) {
    REQUIRE(module);
    cuda_double.modules--;
    return destroy(module);
}

EXPORT(cuFuncSetAttribute, Handle *function, int attribute, int value) {
    REQUIRE(function);
    if (attribute == 8 && value <= most_lds(current->capability))
        function->most_lds = value;
    else if (attribute == 9 && value <= 100)
        function->carveout = value;
    else
        return INVALID_VALUE;
    return OK;
}

// With the limits of the driver's manual. The map it gives holds the tensor's address.
EXPORT(cuTensorMapEncodeTiled, void *map, int type, uint32_t rank, void *data,
       const uint64_t *sizes, const uint64_t *strides, const uint32_t *box, const uint32_t *steps,
       int interleave, int swizzle, int promotion, int fill) {
    bool valid = (uintptr_t)map % 64 == 0 && (uintptr_t)data % 16 == 0 && type <= 1 && rank >= 1 &&
                 rank <= 5 && !interleave && promotion <= 3 && !fill && swizzle >= 1 &&
                 swizzle <= 3 && box[0] << type <= 16U << swizzle && (box[0] << type) % 16 == 0;
    for (uint32_t i = 0; valid && i < rank; i++)
        valid = sizes[i] && box[i] && box[i] <= 256 && steps[i] == 1 &&
                (i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] >> 40 == 0));
    if (!valid) return INVALID_VALUE;
    memset(map, 0, 128);
    memcpy(map, (const void *)&data, sizeof data);
    cuda_double.maps++;
    return OK;
}

static void pack_parameters(const Handle *function, void **parameters) {
    int at = 0;
    for (int i = 0; i < function->argument_count; at += function->sizes[i++]) {
        at = round_up(at, function->sizes[i]);
        memcpy(cuda_double.arguments + at, parameters[i], (size_t)function->sizes[i]);
    }
}

EXPORT(cuLaunchKernel, Handle *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
       unsigned by, unsigned bz, unsigned lds, Handle *stream, void **parameters, void **extra) {
    REQUIRE(function);
    REQUIRE(stream);
    if (!gx || !gy || !gz || gy > 65535 || gz > 65535 || lds > (unsigned)function->most_lds ||
        !parameters == !extra)
        return INVALID_VALUE;
    if (extra && (extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] ||
                  *(size_t *)extra[3] != function->argument_bytes))
        return INVALID_VALUE;
    CudaDouble *seen = &cuda_double;
    seen->launches++;
    seen->gpu = (int)(current - contexts), seen->carveout = function->carveout;
    memcpy(seen->grid, (unsigned[]){gx, gy, gz}, sizeof seen->grid);
    memcpy(seen->block, (unsigned[]){bx, by, bz}, sizeof seen->block);
    seen->dynamic_lds = lds, seen->stream = stream;
    seen->argument_bytes = function->argument_bytes;
    if (extra)
        memcpy(seen->arguments, extra[1], seen->argument_bytes);
    else
        pack_parameters(function, parameters);
    return OK;
}
