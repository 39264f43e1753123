// A GPU as a device, through either driver.
#include "runtime/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tilec_error *driver_checked(const Driver *driver, const char *call, int status) {
    if (!status) return NULL;
    return error_new(TILEC_ERROR_SYSTEM, "%s failed: %s (%d)", call,
                     driver->kind->describe(driver, status), status);
}

static void *entry_point(void *library, const char *name, const char **missing) {
    void *address = dlsym(library, name);
    if (!address) *missing = name;
    return address;
}

// A driver starts threads of its own, so it is never unloaded.
static tilec_error *load_driver(Driver *driver, const char *path) {
    const DriverKind *kind = driver->kind;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return error_new(TILEC_ERROR_SYSTEM, "cannot load %s: %s", kind->title, dlerror());
    const char *missing = NULL;
    bool is_hip = kind->platform == PLATFORM_HIP;
#define BOTH(field, hip, cuda, ...)                                                                \
    driver->field##_name = is_hip ? #hip : #cuda;                                                  \
    driver->field = entry_point(library, driver->field##_name, &missing);
#define HIP(name, ...) driver->name = is_hip ? entry_point(library, #name, &missing) : NULL;
#define CUDA(name, ...) driver->name = is_hip ? NULL : entry_point(library, #name, &missing);
    HIP(hipGetErrorString, int)
#include "runtime/driver.def"
    dlclose(library);
    if (missing)
        return error_new(TILEC_ERROR_SYSTEM, "%s has no %s: tilec needs %s or later", path, missing,
                         kind->oldest);
    return kind->start(driver);
}

// The current GPU belongs to the calling thread, so each call selects ours and puts theirs back.
static int enter(const Driver *driver, void **previous) {
    int status = driver->kind->get_context(driver, previous);
    if (status) *previous = driver->context;
    return *previous == driver->context ? status
                                        : driver->kind->set_context(driver, driver->context);
}

static void leave(const Driver *driver, void *previous) {
    if (previous != driver->context) driver->kind->set_context(driver, previous);
}

// `call` may use `driver`.
#define RETURN_STATUS(what, call)                                                                  \
    do {                                                                                           \
        const Driver *driver = device->driver;                                                     \
        void *previous;                                                                            \
        int status = enter(driver, &previous);                                                     \
        if (!status) status = (call);                                                              \
        leave(driver, previous);                                                                   \
        return driver_checked(driver, what, status);                                               \
    } while (0)
#define RETURN_CALL(field, ...) RETURN_STATUS(driver->field##_name, driver->field(__VA_ARGS__))

static void destroy(const Driver *driver, int (*call)(void *), void *handle) {
    void *previous;
    if (!enter(driver, &previous)) call(handle);
    leave(driver, previous);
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

static tilec_error *copy(tilec_device *device, tilec_stream stream, void *to, const void *from,
                         size_t bytes, bool to_device) {
    RETURN_STATUS(to_device ? "a copy to the GPU" : "a copy from the GPU",
                  driver->kind->copy(driver, to, from, bytes, to_device, stream));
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

static tilec_error *load_module(tilec_device *device, Bytes object, DeviceCode *code) {
    RETURN_CALL(load_module, &code->module, object.data);
}

static tilec_error *find_function(tilec_device *device, const char *symbol, DeviceCode *code) {
    RETURN_CALL(find_function, &code->function, code->module, symbol);
}

static void unload(tilec_device *device, DeviceCode code) {
    const Driver *driver = device->driver;
    destroy(driver, driver->unload_module, code.module);
}

static tilec_error *load(tilec_device *device, Arena *arena, Bytes object, const char *symbol,
                         DeviceCode *code) {
    (void)arena;
    tilec_error *error = load_module(device, object, code);
    if (error)
        return error_append(error,
                            "note: the code must be for %s, from a compiler that is no "
                            "newer than the driver\n",
                            device->chip);
    error = find_function(device, symbol, code);
    if (error) unload(device, *code);
    return error;
}

static tilec_error *reserve_lds(tilec_device *device, DeviceCode code, uint32_t bytes) {
    if (!((const Driver *)device->driver)->kind->reserve_lds) return NULL;
    RETURN_STATUS("reserving shared memory",
                  driver->kind->reserve_lds(driver, code.function, bytes));
}

static tilec_error *launch(tilec_device *device, DeviceCode code, const DeviceLaunch *request,
                           tilec_stream stream) {
    size_t bytes = request->argument_bytes;
    void *extra[] = {(void *)LAUNCH_BUFFER_POINTER, request->arguments, (void *)LAUNCH_BUFFER_SIZE,
                     &bytes, ((const Driver *)device->driver)->kind->last_launch_parameter};
    const uint32_t *grid = request->grid, *block = request->block;
    RETURN_CALL(launch, code.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                request->dynamic_lds, stream, NULL, bytes ? extra : NULL);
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
    .unload = unload,
    .launch = launch,
};

tilec_error *device_open_gpu(tilec_device *device, const DriverKind *kind, int index) {
    char path[PATH_MAX];
    if (!kind->locate(path))
        return error_new(TILEC_ERROR_SYSTEM, "cannot find %s, so there is no GPU: %s", kind->title,
                         kind->advice);
    Driver driver = {.kind = kind};
    TRY(load_driver(&driver, path));
    if (driver.gpu_count == 0) return error_new(TILEC_ERROR_SYSTEM, "%s finds no GPU", kind->title);
    if (index >= driver.gpu_count)
        return error_new(TILEC_ERROR_SYSTEM, "there is no GPU %d: %s finds %d", index, kind->title,
                         driver.gpu_count);
    TRY(kind->attach(&driver, index, device));
    if (!(device->driver = malloc(sizeof driver))) return error_out_of_memory();
    memcpy(device->driver, &driver, sizeof driver);
    device->ops = &gpu_ops;
    device->place = (DLDevice){kind->memory, index};
    snprintf(device->name, sizeof device->name, "%s:%d", kind->prefix, index);
    return NULL;
}

tilec_error *device_count_gpus(const DriverKind *kind, int *count) {
    char path[PATH_MAX];
    Driver driver = {.kind = kind};
    if (kind->locate(path)) TRY(load_driver(&driver, path));
    *count = driver.gpu_count;
    return NULL;
}
