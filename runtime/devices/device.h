// What the simulator and the GPU drivers have in common.
#ifndef TILEC_RUNTIME_DEVICE_H
#define TILEC_RUNTIME_DEVICE_H

#include "ir/target.h"
#include "ir/type.h"
#include "runtime/compile/code_object.h"

// One kernel of a loaded code object.
typedef struct {
    void *module, *function;
} DeviceCode;

typedef struct {
    uint32_t grid[3], block[3], dynamic_lds;
    void *arguments; // the explicit ones, each at its natural alignment
    size_t argument_bytes;
    void **fields; // NULL, or where each argument is, for a driver to lay them out itself
    const SimBuffer *buffers; // all that the kernel may touch
    int buffer_count;
} DeviceLaunch;

// Its axes come innermost first.
typedef struct {
    void *data;
    uint32_t rank, element_bytes, box[MAX_RANK];
    uint64_t sizes[MAX_RANK], strides[MAX_RANK]; // the latter in bytes
} MappedTensor;

typedef struct {
    void (*close)(tilec_device *);
    tilec_error *(*allocate)(tilec_device *, size_t bytes, void **memory);
    void (*release)(tilec_device *, void *memory);
    tilec_error *(*copy)(tilec_device *, tilec_stream, void *to, const void *from, size_t bytes,
                         bool to_device);
    tilec_error *(*stream_create)(tilec_device *, tilec_stream *);
    tilec_error *(*stream_wait)(tilec_device *, tilec_stream);
    void (*stream_free)(tilec_device *, tilec_stream);
    tilec_error *(*event_create)(tilec_device *, tilec_event *);
    tilec_error *(*event_record)(tilec_device *, tilec_event, tilec_stream);
    tilec_error *(*event_elapsed)(tilec_device *, tilec_event, tilec_event, double *seconds);
    void (*event_free)(tilec_device *, tilec_event);
    // `arena` is under a guard, and is needed only during the call.
    tilec_error *(*load)(tilec_device *, Arena *arena, Bytes object, const char *symbol,
                         DeviceCode *);
    // Before any launch with dynamic LDS. NULL if there is no need.
    tilec_error *(*reserve_lds)(tilec_device *, DeviceCode, uint32_t bytes);
    // Only for a chip that copies in bulk. It neither allocates nor waits.
    tilec_error *(*map_tensor)(tilec_device *, const MappedTensor *, void *map);
    // Launches of the code that are queued or captured stay valid.
    void (*unload)(tilec_device *, DeviceCode);
    tilec_error *(*launch)(tilec_device *, DeviceCode, const DeviceLaunch *, tilec_stream);
} DeviceOps;

typedef struct DriverKind DriverKind;
typedef struct DeviceState DeviceState;

struct tilec_device {
    const DeviceOps *ops;
    void *driver; // the ops' own
    char name[32];
    DLDevice place;
    const Target *target;
    char chip[32]; // what code objects are made for: the target, or a later chip that runs its
                   // source
    tilec_error *fallback; // notes on why "auto" passed GPUs over, or NULL
    Toolchain toolchain;
    tilec_listener *listener;
    void *listener_context;
    tilec_compile_watcher *watcher;
    void *watcher_context;
    _Atomic(DeviceState *) states;

    SimOptions simulation;
    SimStats *last_stats; // if not NULL, each simulated launch leaves its figures here
    SimTiming *modelling; // if not NULL, simulated launches are modelled into it and not run
};

static inline void device_tell_watcher(const tilec_device *device, bool finished) {
    if (device->watcher) device->watcher(device->watcher_context, finished);
}

// Each fills in `ops`, `driver`, `name`, `place`, `chip` and, if it is NULL, `target`.
void device_open_simulator(tilec_device *device);
tilec_error *device_open_gpu(tilec_device *device, const DriverKind *kind, int index);
// The fastest GPU that suits, and an integrated one last. If none does, the error tells of each.
tilec_error *device_open_best_gpu(tilec_device *device, const DriverKind *kind);
tilec_error *device_count_gpus(const DriverKind *kind, int *count);

// The simulator takes any target, so that it can be compiled for, but runs only Radeon code.
tilec_error *device_check_runnable(const tilec_device *device);
// Loads a kernel for launches with that much dynamic LDS. `arena` is as for DeviceOps.load.
tilec_error *device_load(tilec_device *device, Arena *arena, Bytes object, const char *symbol,
                         uint32_t dynamic_lds, DeviceCode *code);

void device_report(const tilec_device *device, tilec_report_kind kind, const char *text);
// From now on this thread's reports join that list, for another thread to pass on. NULL ends it.
typedef struct HeldReport HeldReport;
void reports_hold(HeldReport **list);
void reports_release(HeldReport *list);

// Lists the targets in its error.
tilec_error *target_from_option(const char *name, const Target **target);
bool parse_count(const char *text, uint64_t most, uint64_t *count);
// What follows `prefix` in `option`, or NULL.
const char *option_value(const char *option, const char *prefix);

#endif
