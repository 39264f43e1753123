#include "runtime/device.h"

#include "runtime/fmha_kernels.h"
#include "runtime/locate.h"
#include "runtime/tensor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

// Loading the HIP runtime takes a while, and without the kernel's driver it can find nothing.
static bool may_have_gpu(void) {
    return variable_value("TILEC_HIP") || access("/dev/kfd", F_OK) == 0 ||
           access("/dev/dxg", F_OK) == 0;
}

static tilec_error *open_named(tilec_device *device, const char *name) {
    const SimOptions *simulation = &device->simulation;
    bool needs_simulator = simulation->sanitize || simulation->stats || simulation->step_limit;
    bool automatic = strcmp(name, "auto") == 0;
    if (automatic && !needs_simulator && may_have_gpu()) {
        tilec_error *error = device_open_hip(device, 0);
        if (!error) return NULL;
        tilec_error_free(error);
    }
    if (automatic || strcmp(name, "sim") == 0) {
        device_open_simulator(device);
        return NULL;
    }
    if (strcmp(name, "cuda") == 0)
        return error_new(TILEC_ERROR_SYSTEM, "this version of tilec cannot use CUDA devices");
    const char *number = strcmp(name, "hip") == 0 ? "0" : option_value(name, "hip:");
    uint64_t index;
    if (!number || !parse_count(number, INT32_MAX, &index))
        return error_new(TILEC_ERROR_USAGE, "there is no device '%s': use auto, sim, hip or hip:N",
                         name);
    if (needs_simulator)
        return error_new(TILEC_ERROR_USAGE,
                         "--sanitize, --stats and --step-limit need the simulator, not '%s'", name);
    return device_open_hip(device, (int)index);
}

tilec_error *tilec_device_open(const char *name, const char *const *options, tilec_device **out) {
    if (!out) return error_null_argument(__func__);
    *out = NULL;
    tilec_device *device = calloc(1, sizeof *device);
    if (!device) return error_out_of_memory();
    tilec_error *error = toolchain_open(&device->toolchain);
    for (; !error && options && *options; options++) error = apply_option(device, *options);
    if (!error) error = open_named(device, name ? name : "auto");
    if (error)
        tilec_device_close(device);
    else
        *out = device;
    return error;
}

void tilec_device_close(tilec_device *device) {
    if (!device) return;
    fmha_kernels_free(device);
    if (device->ops) device->ops->close(device);
    toolchain_close(&device->toolchain);
    free(device);
}

const char *tilec_device_name(const tilec_device *device) {
    return device ? device->name : "";
}

const char *tilec_device_target(const tilec_device *device) {
    return device ? device->target->name : "";
}

void tilec_device_listen(tilec_device *device, tilec_listener *listener, void *context) {
    if (!device) return;
    device->listener = listener;
    device->listener_context = context;
}

void device_report(const tilec_device *device, tilec_report_kind kind, const char *text) {
    if (device->listener && *text) device->listener(device->listener_context, kind, text);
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
    return device ? device->ops->stream_wait(device, stream) : error_null_argument(__func__);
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
