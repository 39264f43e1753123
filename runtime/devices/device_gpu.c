// A GPU as a device, through either driver.
#include "runtime/devices/driver.h"

#include "ir/family.h"
#include "support/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tilec_error *driver_checked(const Driver *driver, const char *call, int status) {
    if (!status) return NULL;
    return error_new(TILEC_ERROR_SYSTEM, "%s failed: %s (%d)", call,
                     driver->kind->describe(driver, status), status);
}

static void *entry_point(void *library, const char *name, const char **missing) {
    void *address = dynlib_symbol(library, name);
    if (!address) *missing = name;
    return address;
}

static tilec_error *load_driver(Driver *driver, const char *path) {
    const DriverKind *kind = driver->kind;
    void *library = dynlib_open(path);
    if (!library)
        return error_new(TILEC_ERROR_SYSTEM, "cannot load %s: %s", kind->title, dynlib_error());
    const char *missing = NULL;
    bool is_hip = kind->platform == PLATFORM_HIP;
#define BOTH(field, hip, cuda, ...)                                                                \
    driver->field##_name = is_hip ? #hip : #cuda;                                                  \
    driver->field = entry_point(library, driver->field##_name, &missing);
#define HIP(name, ...) driver->name = is_hip ? entry_point(library, #name, &missing) : NULL;
#define CUDA(name, ...) driver->name = is_hip ? NULL : entry_point(library, #name, &missing);
    HIP(hipGetErrorString, int)
#include "runtime/devices/driver.def"
    if (missing)
        return error_new(TILEC_ERROR_SYSTEM, "%s has no %s: tilec needs %s or later", path, missing,
                         kind->oldest);
    return kind->start(driver);
}

int driver_enter(const Driver *driver, void **previous) {
    int status = driver->kind->get_context(driver, previous);
    if (status) *previous = driver->context;
    return *previous == driver->context ? status
                                        : driver->kind->set_context(driver, driver->context);
}

void driver_leave(const Driver *driver, void *previous) {
    if (previous != driver->context) driver->kind->set_context(driver, previous);
}

// `call` may use `driver`.
#define RETURN_STATUS(what, call)                                                                  \
    do {                                                                                           \
        const Driver *driver = device->driver;                                                     \
        void *previous;                                                                            \
        int status = driver_enter(driver, &previous);                                              \
        if (!status) status = (call);                                                              \
        driver_leave(driver, previous);                                                            \
        return driver_checked(driver, what, status);                                               \
    } while (0)
#define RETURN_CALL(field, ...) RETURN_STATUS(driver->field##_name, driver->field(__VA_ARGS__))

static void destroy(const Driver *driver, int (*call)(void *), void *handle) {
    void *previous;
    if (!driver_enter(driver, &previous)) call(handle);
    driver_leave(driver, previous);
}

static void close_device(tilec_device *device) {
    free(device->driver);
}

static tilec_error *allocate(tilec_device *device, size_t bytes, void **memory) {
    RETURN_CALL(allocate, memory, bytes);
}

static void release(tilec_device *device, void *memory) {
    const Driver *driver = device->driver;
    destroy(driver, driver->release, memory);
}

// A stream that is being captured would only take note of the copy. Waiting makes that an error.
static int copy_and_wait(const Driver *driver, void *to, const void *from, size_t bytes,
                         bool to_device, tilec_stream stream) {
    int status = driver->kind->copy(driver, to, from, bytes, to_device, stream);
    return status ? status : driver->stream_wait(stream);
}

static tilec_error *copy(tilec_device *device, tilec_stream stream, void *to, const void *from,
                         size_t bytes, bool to_device) {
    RETURN_STATUS(to_device ? "a copy to the GPU" : "a copy from the GPU",
                  copy_and_wait(driver, to, from, bytes, to_device, stream));
}

static tilec_error *stream_create(tilec_device *device, tilec_stream *stream) {
    RETURN_STATUS("creating a stream", driver->kind->stream_create(driver, stream));
}

static tilec_error *stream_wait(tilec_device *device, tilec_stream stream) {
    RETURN_CALL(stream_wait, stream);
}

static void stream_free(tilec_device *device, tilec_stream stream) {
    const Driver *driver = device->driver;
    destroy(driver, driver->stream_free, stream);
}

static tilec_error *event_create(tilec_device *device, tilec_event *event) {
    RETURN_STATUS("creating an event", driver->kind->event_create(driver, event));
}

static tilec_error *event_record(tilec_device *device, tilec_event event, tilec_stream stream) {
    RETURN_CALL(event_record, event, stream);
}

static tilec_error *event_wait(tilec_device *device, tilec_event event) {
    RETURN_CALL(event_wait, event);
}

static tilec_error *time_between(tilec_device *device, tilec_event start, tilec_event end,
                                 float *milliseconds) {
    RETURN_CALL(event_elapsed, milliseconds, start, end);
}

static tilec_error *event_elapsed(tilec_device *device, tilec_event start, tilec_event end,
                                  double *seconds) {
    float milliseconds = 0;
    TRY(event_wait(device, end));
    TRY(time_between(device, start, end, &milliseconds));
    *seconds = milliseconds / 1e3;
    return NULL;
}

static void event_free(tilec_device *device, tilec_event event) {
    const Driver *driver = device->driver;
    destroy(driver, driver->event_free, event);
}

// Code stays on the GPU until the process ends. Neither driver counts a captured graph as a user of
// its modules, and unloading one can invalidate another thread's capture. So that a program may
// compile and free in a loop, all who load the same code on a GPU share one module.
typedef struct Module {
    struct Module *next;
    CacheKey key;
    void *handle, *function;
    uint32_t reserved_lds;
    _Alignas(max_align_t) char image[]; // HIP keeps a pointer to it
} Module;

static Module *modules;
static Lock modules_lock;

static tilec_error *load_image(tilec_device *device, Module *module) {
    RETURN_CALL(load_module, &module->handle, module->image);
}

static tilec_error *find_function(tilec_device *device, Module *module, const char *symbol) {
    RETURN_CALL(find_function, &module->function, module->handle, symbol);
}

static tilec_error *add_module(tilec_device *device, CacheKey key, Bytes object, const char *symbol,
                               Module **added) {
    const Driver *driver = device->driver;
    Module *module = calloc(1, sizeof *module + object.size + 1);
    if (!module) return error_out_of_memory();
    *module = (Module){.next = modules, .key = key};
    memcpy(module->image, object.data, object.size);
    tilec_error *error = load_image(device, module);
    if (error)
        error = error_append(error,
                             "note: the code must be for %s, from a compiler that is no "
                             "newer than the driver\n",
                             device->chip);
    else if ((error = find_function(device, module, symbol)))
        destroy(driver, driver->unload_module, module->handle);
    if (error)
        free(module);
    else
        modules = *added = module;
    return error;
}

static tilec_error *load(tilec_device *device, Arena *arena, Bytes object, const char *symbol,
                         DeviceCode *code) {
    (void)arena;
    const Driver *driver = device->driver;
    CacheKey key = {0};
    key_mix(&key, &driver->load_module, sizeof driver->load_module); // tells libraries apart
    key_mix(&key, &driver->context, sizeof driver->context);
    key_mix(&key, &driver->context_id, sizeof driver->context_id);
    key_mix_string(&key, symbol);
    key_mix(&key, object.data, object.size);
    lock_take(&modules_lock);
    Module *module = modules;
    while (module && (module->key.low != key.low || module->key.high != key.high))
        module = module->next;
    tilec_error *error = module ? NULL : add_module(device, key, object, symbol, &module);
    lock_release(&modules_lock);
    if (module) *code = (DeviceCode){module, module->function};
    return error;
}

static void unload(tilec_device *device, DeviceCode code) {
    (void)device, (void)code;
}

static tilec_error *set_lds_limit(tilec_device *device, void *function, uint32_t bytes) {
    RETURN_STATUS("reserving shared memory", driver->kind->reserve_lds(driver, function, bytes));
}

// Another user of the module may need more.
static tilec_error *reserve_lds(tilec_device *device, DeviceCode code, uint32_t bytes) {
    if (!((const Driver *)device->driver)->kind->reserve_lds) return NULL;
    Module *module = code.module;
    tilec_error *error = NULL;
    lock_take(&modules_lock);
    if (bytes > module->reserved_lds && !(error = set_lds_limit(device, code.function, bytes)))
        module->reserved_lds = bytes;
    lock_release(&modules_lock);
    return error;
}

static tilec_error *map_tensor(tilec_device *device, const MappedTensor *tensor, void *map) {
    RETURN_STATUS("mapping a tensor", driver->kind->map_tensor(driver, tensor, map));
}

static tilec_error *launch(tilec_device *device, DeviceCode code, const DeviceLaunch *request,
                           tilec_stream stream) {
    size_t bytes = request->argument_bytes;
    void *extra[] = {(void *)LAUNCH_BUFFER_POINTER, request->arguments, (void *)LAUNCH_BUFFER_SIZE,
                     &bytes, ((const Driver *)device->driver)->kind->last_launch_parameter};
    const uint32_t *grid = request->grid, *block = request->block;
    RETURN_CALL(launch, code.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                request->dynamic_lds, stream, request->fields,
                bytes && !request->fields ? extra : NULL);
}

static const DeviceOps gpu_ops = {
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
    .reserve_lds = reserve_lds,
    .map_tensor = map_tensor,
    .unload = unload,
    .launch = launch,
};

static tilec_error *find_gpus(Driver *driver) {
    const DriverKind *kind = driver->kind;
    char path[PATH_BYTES];
    if (!kind->locate(path))
        return error_new(TILEC_ERROR_SYSTEM, "cannot find %s, so there is no GPU: %s", kind->title,
                         kind->advice);
    TRY(load_driver(driver, path));
    return driver->gpu_count ? NULL : error_new(TILEC_ERROR_SYSTEM, "%s finds no GPU", kind->title);
}

static tilec_error *open_at(tilec_device *device, Driver *driver, int index) {
    TRY(driver->kind->attach(driver, index, device));
    if (!(device->driver = malloc(sizeof *driver))) return error_out_of_memory();
    memcpy(device->driver, driver, sizeof *driver);
    device->ops = &gpu_ops;
    device->place = (DLDevice){driver->kind->memory, index};
    snprintf(device->name, sizeof device->name, "%s:%d", driver->kind->prefix, index);
    return NULL;
}

tilec_error *device_open_gpu(tilec_device *device, const DriverKind *kind, int index) {
    Driver driver = {.kind = kind};
    TRY(find_gpus(&driver));
    if (index >= driver.gpu_count)
        return error_new(TILEC_ERROR_SYSTEM, "there is no GPU %d: %s finds %d", index, kind->title,
                         driver.gpu_count);
    return open_at(device, &driver, index);
}

typedef struct {
    int index;
    bool is_integrated;
    double speed; // of f16 matrix products at the peak, in no particular unit
} Rank;

static Rank rank_of(const Driver *attached, const Target *target, int index) {
    const MatrixInstruction *product =
        matrix_instruction(target, ELEM_F16, ELEM_F16, ELEM_F32, false, 16);
    return (Rank){index, attached->is_integrated,
                  attached->processors * target->gigahertz / product->cycles};
}

static bool beats(Rank a, Rank b) {
    return a.is_integrated == b.is_integrated ? a.speed > b.speed : b.is_integrated;
}

tilec_error *device_open_best_gpu(tilec_device *device, const DriverKind *kind) {
    Driver driver = {.kind = kind};
    TRY(find_gpus(&driver));
    tilec_error *refusals = error_from_lines(TILEC_ERROR_SYSTEM, "");
    Rank best = {.index = -1};
    for (int i = 0; i < driver.gpu_count && (best.index < 0 || !kind->lists_fastest_first); i++) {
        tilec_device candidate = {.target = device->target};
        tilec_error *error = kind->attach(&driver, i, &candidate);
        if (error) {
            refusals = error_append(refusals, "%s", tilec_error_message(error));
            tilec_error_free(error);
            continue;
        }
        Rank rank = rank_of(&driver, candidate.target, i);
        if (best.index < 0 || beats(rank, best)) best = rank;
    }
    if (best.index < 0) return refusals;
    tilec_error_free(refusals);
    return open_at(device, &driver, best.index);
}

tilec_error *device_count_gpus(const DriverKind *kind, int *count) {
    char path[PATH_BYTES];
    Driver driver = {.kind = kind};
    if (kind->locate(path)) TRY(load_driver(&driver, path));
    *count = driver.gpu_count;
    return NULL;
}
