#include "runtime/devices/device.h"

#include "runtime/compile/locate.h"
#include "runtime/devices/driver.h"
#include "runtime/devices/states.h"
#include "runtime/tensor.h"
#include "support/basics.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *option_value(const char *option, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(option, prefix, length) == 0 ? option + length : NULL;
}

tilec_error *target_from_option(const char *name, const Target **target) {
    if ((*target = target_named(name))) return NULL;
    tilec_error *error = error_new(TILEC_ERROR_USAGE, "there is no target '%s'", name);
    for (int i = 0; i < target_count(); i++)
        error = error_append(error, i ? ", %s" : "help: the targets are %s", target_at(i)->name);
    return error_append(error, "\n");
}

bool parse_count(const char *text, uint64_t most, uint64_t *count) {
    char *end;
    errno = 0;
    *count = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno && *count <= most;
}

static tilec_error *apply_option(tilec_device *device, const char *option) {
    SimOptions *simulation = &device->simulation;
    const char *value;
    if ((value = option_value(option, "--target=")))
        return target_from_option(value, &device->target);
    if (strcmp(option, "--sanitize") == 0) {
        simulation->sanitize = true;
    } else if (strcmp(option, "--stats") == 0) {
        simulation->stats = true;
    } else if ((value = option_value(option, "--step-limit="))) {
        if (!parse_count(value, INT64_MAX, &simulation->step_limit) || !simulation->step_limit)
            return error_new(TILEC_ERROR_USAGE, "--step-limit takes a positive number, not '%s'",
                             value);
    } else {
        return error_new(TILEC_ERROR_USAGE, "a device has no option '%s'", option);
    }
    return NULL;
}

static const DriverKind *const drivers[] = {&hip_driver, &cuda_driver};

static bool needs_simulator(const tilec_device *device) {
    const SimOptions *simulation = &device->simulation;
    return simulation->sanitize || simulation->stats || simulation->step_limit;
}

static bool is_for_cuda(const tilec_device *device) {
    return device->target && target_platform(device->target) == PLATFORM_CUDA;
}

// Many have NVIDIA's driver for their screen alone. Without a compiler the simulator serves better.
static tilec_error *open_if_usable(tilec_device *device, const DriverKind *kind) {
    char path[PATH_BYTES];
    if (kind->platform == PLATFORM_CUDA && !locate_nvrtc(path))
        return error_new(TILEC_ERROR_SYSTEM, "an NVIDIA GPU needs NVRTC, which was not found");
    return device_open_best_gpu(device, kind);
}

// Falling back is no failure, so the errors that led to it become notes.
static void note_refusal(tilec_device *device, tilec_error *error) {
    if (!device->fallback) device->fallback = error_from_lines(TILEC_ERROR_SYSTEM, "");
    for (const char *line = tilec_error_message(error), *end; (end = strchr(line, '\n'));
         line = end + 1) {
        const char *cause = option_value(line, "error: "), *text = cause ? cause : line;
        device->fallback = error_append(device->fallback, "%s%.*s\n", cause ? "note: " : "",
                                        (int)(end - text), text);
    }
    tilec_error_free(error);
}

static tilec_error *open_automatically(tilec_device *device) {
    if (needs_simulator(device)) {
        device_open_simulator(device);
        return NULL;
    }
    if (is_for_cuda(device)) {
        tilec_error *error = device_open_best_gpu(device, &cuda_driver);
        return error ? error_append(error, "note: the simulator cannot run code for %s\n",
                                    device->target->name)
                     : NULL;
    }
    for (int i = 0; i < COUNT(drivers); i++) {
        if (device->target && target_platform(device->target) != drivers[i]->platform) continue;
        if (!drivers[i]->may_have_gpu()) continue;
        tilec_error *error = open_if_usable(device, drivers[i]);
        if (!error) return NULL;
        note_refusal(device, error);
    }
    if (device->fallback)
        device->fallback = error_append(device->fallback, "help: `tilec doctor` says more\n");
    else
        note_refusal(device, error_new(TILEC_ERROR_SYSTEM, "there is no /dev/kfd, so no Radeon "
                                                           "with its driver is within reach"));
    device_open_simulator(device);
    return NULL;
}

static tilec_error *open_named(tilec_device *device, const char *name) {
    if (strcmp(name, "auto") == 0) return open_automatically(device);
    if (strcmp(name, "sim") == 0) {
        device_open_simulator(device);
        return NULL;
    }
    for (int i = 0; i < COUNT(drivers); i++) {
        const char *rest = option_value(name, drivers[i]->prefix);
        uint64_t index = 0;
        if (!rest || (*rest && (*rest != ':' || !parse_count(rest + 1, INT32_MAX, &index))))
            continue;
        if (needs_simulator(device))
            return error_new(TILEC_ERROR_USAGE,
                             "--sanitize, --stats and --step-limit need the simulator, not '%s'",
                             name);
        return device_open_gpu(device, drivers[i], (int)index);
    }
    return error_new(TILEC_ERROR_USAGE,
                     "there is no device '%s': use auto, sim, hip, hip:N, cuda or cuda:N", name);
}

tilec_error *tilec_device_count(const char *kind, int *count) {
    if (!kind || !count) return error_null_argument(__func__);
    *count = 0;
    for (int i = 0; i < COUNT(drivers); i++)
        if (strcmp(kind, drivers[i]->prefix) == 0) return device_count_gpus(drivers[i], count);
    return error_new(TILEC_ERROR_USAGE, "there is no kind of GPU '%s': use hip or cuda", kind);
}

tilec_error *tilec_gpu_count(int *count) {
    return count ? tilec_device_count("hip", count) : error_null_argument(__func__);
}

tilec_error *device_check_runnable(const tilec_device *device) {
    if (device->place.device_type != kDLCPU || !is_for_cuda(device)) return NULL;
    return error_new(TILEC_ERROR_USAGE,
                     "the simulator runs only Radeon code, so %s needs the device cuda",
                     device->target->name);
}

tilec_error *device_load(tilec_device *device, Arena *arena, Bytes object, const char *symbol,
                         uint32_t dynamic_lds, DeviceCode *code) {
    const DeviceOps *ops = device->ops;
    TRY(ops->load(device, arena, object, symbol, code));
    if (!dynamic_lds || !ops->reserve_lds) return NULL;
    tilec_error *error = ops->reserve_lds(device, *code, dynamic_lds);
    if (error) ops->unload(device, *code);
    return error;
}

tilec_error *tilec_device_open(const char *name, const char *const *options, tilec_device **out) {
    if (!out) return error_null_argument(__func__);
    *out = NULL;
    tilec_device *device = calloc(1, sizeof *device);
    if (!device) return error_out_of_memory();
    tilec_error *error = NULL;
    for (; !error && options && *options; options++) error = apply_option(device, *options);
    if (!error) error = open_named(device, name ? name : "auto");
    if (!error) error = toolchain_open(&device->toolchain, device->chip);
    if (error)
        tilec_device_close(device);
    else
        *out = device;
    return error;
}

void tilec_device_close(tilec_device *device) {
    if (!device) return;
    states_release(device);
    if (device->ops) device->ops->close(device);
    toolchain_close(&device->toolchain);
    tilec_error_free(device->fallback);
    free(device);
}

const char *tilec_device_name(const tilec_device *device) {
    return device ? device->name : "";
}

const char *tilec_device_target(const tilec_device *device) {
    return device ? device->target->name : "";
}

int tilec_device_compute_units(const tilec_device *device) {
    return device ? device->target->compute_units : 0;
}

const char *tilec_device_fallback_reason(const tilec_device *device) {
    return device && device->place.device_type == kDLCPU ? tilec_error_message(device->fallback)
                                                         : "";
}

void tilec_device_listen(tilec_device *device, tilec_listener *listener, void *context) {
    if (!device) return;
    device->listener = listener;
    device->listener_context = context;
}

void tilec_device_watch_compiles(tilec_device *device, tilec_compile_watcher *watcher,
                                 void *context) {
    if (!device) return;
    device->watcher = watcher;
    device->watcher_context = context;
}

DLTensor tilec_tensor(const tilec_device *device, void *data, const char *type, int rank,
                      const int64_t *shape) {
    return (DLTensor){.data = data,
                      .device = device ? device->place : (DLDevice){kDLCPU, 0},
                      .ndim = rank,
                      .dtype = elem_to_dlpack(type ? elem_named(type) : ELEM_NONE),
                      .shape = (int64_t *)shape};
}

tilec_error *tilec_memory_allocate(tilec_device *device, size_t bytes, void **memory) {
    if (!device || !memory) return error_null_argument(__func__);
    *memory = NULL;
    return bytes ? device->ops->allocate(device, bytes, memory) : NULL;
}

void tilec_memory_free(tilec_device *device, void *memory) {
    if (device && memory) device->ops->release(device, memory);
}

tilec_error *tilec_copy_to_device(tilec_device *device, tilec_stream stream, void *to,
                                  const void *from, size_t bytes) {
    if (!device || (bytes && (!to || !from))) return error_null_argument(__func__);
    return bytes ? device->ops->copy(device, stream, to, from, bytes, true) : NULL;
}

tilec_error *tilec_copy_to_host(tilec_device *device, tilec_stream stream, void *to,
                                const void *from, size_t bytes) {
    if (!device || (bytes && (!to || !from))) return error_null_argument(__func__);
    return bytes ? device->ops->copy(device, stream, to, from, bytes, false) : NULL;
}

tilec_error *tilec_stream_create(tilec_device *device, tilec_stream *stream) {
    return device && stream ? device->ops->stream_create(device, stream)
                            : error_null_argument(__func__);
}

tilec_error *tilec_stream_wait(tilec_device *device, tilec_stream stream) {
    if (!device) return error_null_argument(__func__);
    TRY(device->ops->stream_wait(device, stream));
    return states_pending_error(device);
}

void tilec_stream_free(tilec_device *device, tilec_stream stream) {
    if (device && stream) device->ops->stream_free(device, stream);
}

tilec_error *tilec_event_create(tilec_device *device, tilec_event *event) {
    return device && event ? device->ops->event_create(device, event)
                           : error_null_argument(__func__);
}

tilec_error *tilec_event_record(tilec_device *device, tilec_event event, tilec_stream stream) {
    if (!device || !event) return error_null_argument(__func__);
    return device->ops->event_record(device, event, stream);
}

tilec_error *tilec_event_elapsed(tilec_device *device, tilec_event start, tilec_event end,
                                 double *seconds) {
    if (!device || !start || !end || !seconds) return error_null_argument(__func__);
    return device->ops->event_elapsed(device, start, end, seconds);
}

void tilec_event_free(tilec_device *device, tilec_event event) {
    if (device && event) device->ops->event_free(device, event);
}
