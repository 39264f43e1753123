// tilec's C interface: compile tile programs and launch them. docs/c-interface.md is its manual.
//
// A function that can fail returns NULL, or an error that the caller frees. The library never
// exits, aborts or prints. Several threads may use one handle at once, except to free it.
#ifndef TILEC_H
#define TILEC_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TILEC_API __attribute__((visibility("default")))

// "0.1.0"
TILEC_API const char *tilec_version(void);
// The kernel library's folder, the last place where imports are looked for. NULL if it is missing.
TILEC_API const char *tilec_library_dir(void);

// ---- Errors

typedef struct tilec_error tilec_error;

typedef enum {
    TILEC_ERROR_USAGE = 1,    // an unknown option, target or device name
    TILEC_ERROR_PROGRAM = 2,  // the source was refused
    TILEC_ERROR_ARGUMENT = 3, // a launch's arguments or an input file were refused
    TILEC_ERROR_KERNEL = 4,   // the kernel faulted, or the sanitizer found something
    TILEC_ERROR_SYSTEM = 5,   // the compiler, the driver, a file or memory failed
    TILEC_ERROR_INTERNAL = 6  // a bug in tilec
} tilec_error_kind;

TILEC_API tilec_error_kind tilec_error_get_kind(const tilec_error *error);
// Whole lines, ready to print.
TILEC_API const char *tilec_error_message(const tilec_error *error);
TILEC_API void tilec_error_free(tilec_error *error);

// ---- Devices

typedef struct tilec_device tilec_device;

// `name` is "auto", "sim", "hip", "hip:N", "cuda" or "cuda:N". `options` is NULL or ends with NULL:
//   --target=CHIP                        the chip to simulate, or that the GPU must be
//   --sanitize --stats --step-limit=N    for the simulator
TILEC_API tilec_error *tilec_device_open(const char *name, const char *const *options,
                                         tilec_device **device);
// Free the device's kernels, memory, streams and events first.
TILEC_API void tilec_device_close(tilec_device *device);
// "sim" or "hip:0"
TILEC_API const char *tilec_device_name(const tilec_device *device);
// "gfx1100"
TILEC_API const char *tilec_device_target(const tilec_device *device);
// Why "auto" took the simulator and not a GPU, in whole lines. "" if it did not, or if an option
// asked for the simulator.
TILEC_API const char *tilec_device_fallback_reason(const tilec_device *device);
// Counts the GPUs of the kind "hip" or "cuda". It is no error to have no GPU, or no driver.
TILEC_API tilec_error *tilec_device_count(const char *kind, int *count);
// The same for "hip".
TILEC_API tilec_error *tilec_gpu_count(int *count);

typedef enum {
    TILEC_REPORT_WARNING = 1,  // the compiler's warnings and notes
    TILEC_REPORT_PRINT = 2,    // what a launch's print statements wrote
    TILEC_REPORT_STATS = 3,    // --stats
    TILEC_REPORT_PROGRESS = 4, // "DONE/TOTAL" workgroups of a simulated launch
    TILEC_REPORT_DUMP = 5      // --dump-after
} tilec_report_kind;

// Called on the thread that compiles or launches. It must not call tilec on the same kernel.
typedef void tilec_listener(void *context, tilec_report_kind kind, const char *text);
// Set it before other threads use the device. Without a listener, reports are dropped.
TILEC_API void tilec_device_listen(tilec_device *device, tilec_listener *listener, void *context);

// Called as a thread starts to compile or load a kernel's code, and when it has finished, so that a
// program can explain the wait. Such spans nest and overlap. It must not call tilec.
typedef void tilec_compile_watcher(void *context, bool finished);
// Set it before other threads use the device.
TILEC_API void tilec_device_watch_compiles(tilec_device *device, tilec_compile_watcher *watcher,
                                           void *context);

// ---- Memory, streams and events
// On a GPU a stream is a hipStream_t or cudaStream_t, and an event likewise, so you may pass your
// own. NULL is the default stream. The simulator's memory is the host's, and its launches finish at
// once.

typedef void *tilec_stream;
typedef void *tilec_event;

TILEC_API tilec_error *tilec_memory_allocate(tilec_device *device, size_t bytes, void **memory);
TILEC_API void tilec_memory_free(tilec_device *device, void *memory);
// Both follow the stream's earlier work, and return once the bytes have arrived.
TILEC_API tilec_error *tilec_copy_to_device(tilec_device *device, tilec_stream stream, void *to,
                                            const void *from, size_t bytes);
TILEC_API tilec_error *tilec_copy_to_host(tilec_device *device, tilec_stream stream, void *to,
                                          const void *from, size_t bytes);

TILEC_API tilec_error *tilec_stream_create(tilec_device *device, tilec_stream *stream);
TILEC_API tilec_error *tilec_stream_wait(tilec_device *device, tilec_stream stream);
TILEC_API void tilec_stream_free(tilec_device *device, tilec_stream stream);

TILEC_API tilec_error *tilec_event_create(tilec_device *device, tilec_event *event);
TILEC_API tilec_error *tilec_event_record(tilec_device *device, tilec_event event,
                                          tilec_stream stream);
// Waits for `end`. On the simulator this is the host's time, which says nothing of a GPU's.
TILEC_API tilec_error *tilec_event_elapsed(tilec_device *device, tilec_event start, tilec_event end,
                                           double *seconds);
TILEC_API void tilec_event_free(tilec_device *device, tilec_event event);

// Describes `data` on `device` as a tensor in C order. `type` is an element type of the language,
// such as "f16"; a launch refuses any other. `shape` must outlive the result.
TILEC_API DLTensor tilec_tensor(const tilec_device *device, void *data, const char *type, int rank,
                                const int64_t *shape);

// ---- Kernels

typedef struct tilec_kernel tilec_kernel;

// Parses and checks a program. Machine code is made when a launch first needs it.
// `options` is NULL or ends with NULL:
//   -DNAME=VALUE  --kernel=NAME  --fast-math  --import-dir=DIR  --functions=FILE
//   --variant=fast|general  --dump-after=PASS  --record=DIR
//   --cu-mode  --wgp-mode  -g  --save-temps[=DIR]  --tuning=FILE  --size=NAME=N
TILEC_API tilec_error *tilec_compile_file(tilec_device *device, const char *path,
                                          const char *const *options, tilec_kernel **kernel);
TILEC_API tilec_error *tilec_compile_string(tilec_device *device, const char *source,
                                            const char *const *options, tilec_kernel **kernel);
// The same program and options for another device, without reading any file of the program again.
// `kernel` must stay while the copy is in use.
TILEC_API tilec_error *tilec_kernel_copy(const tilec_kernel *kernel, tilec_device *device,
                                         tilec_kernel **copy);
// Its launches that are queued, or captured in a graph, stay valid.
TILEC_API void tilec_kernel_free(tilec_kernel *kernel);

// `format` is "hsaco", "hip", "asm" or "ir". A NUL follows the bytes; release them with free().
TILEC_API tilec_error *tilec_emit(tilec_kernel *kernel, const char *format, char **bytes,
                                  size_t *size);

typedef enum {
    TILEC_ARGUMENT_TENSOR = 1,
    TILEC_ARGUMENT_INTEGER = 2, // also a bool, or a run-time size that no tensor gives
    TILEC_ARGUMENT_REAL = 3
} tilec_argument_kind;

typedef struct {
    const char *name;
    tilec_argument_kind kind;
    const DLTensor *tensor;
    int64_t integer;
    double real;
} tilec_argument;

static inline tilec_argument tilec_tensor_argument(const char *name, const DLTensor *tensor) {
    tilec_argument argument = {name, TILEC_ARGUMENT_TENSOR, tensor, 0, 0};
    return argument;
}

static inline tilec_argument tilec_integer_argument(const char *name, int64_t value) {
    tilec_argument argument = {name, TILEC_ARGUMENT_INTEGER, NULL, value, 0};
    return argument;
}

static inline tilec_argument tilec_real_argument(const char *name, double value) {
    tilec_argument argument = {name, TILEC_ARGUMENT_REAL, NULL, 0, value};
    return argument;
}

// Checks the arguments, which may come in any order, and queues the kernel on the stream.
TILEC_API tilec_error *tilec_launch(tilec_kernel *kernel, tilec_stream stream,
                                    const tilec_argument *arguments, int count);
// Compiles and loads what that launch would need, and launches nothing.
TILEC_API tilec_error *tilec_prepare(tilec_kernel *kernel, const tilec_argument *arguments,
                                     int count);
// Whether tilec_prepare would succeed with nothing left to do.
TILEC_API bool tilec_is_prepared(tilec_kernel *kernel, const tilec_argument *arguments, int count);

typedef struct {
    tilec_kernel *kernel;
    const tilec_argument *arguments;
    int count;
} tilec_call;

// tilec_prepare for each, side by side on the host's cores. The error is that of the first to have
// one. Listeners are called on the calling thread, once all are done.
TILEC_API tilec_error *tilec_prepare_all(const tilec_call *calls, int count);
// While this is on, the calling thread's launches act as tilec_prepare, those of the library too.
TILEC_API void tilec_thread_only_prepare(bool on);

// ---- What a kernel takes, for bindings to other languages. The strings live as long as it does.

typedef enum {
    TILEC_ROLE_SCALAR = 1,
    TILEC_ROLE_IN = 2,
    TILEC_ROLE_OUT = 3,
    TILEC_ROLE_INOUT = 4
} tilec_role;

TILEC_API const char *tilec_kernel_name(const tilec_kernel *kernel);
// The name of a declared argument, whether or not its `if` holds, or NULL past the last one.
TILEC_API const char *tilec_kernel_argument(const tilec_kernel *kernel, int index,
                                            tilec_role *role);
// The name that stands alone as the size of that argument's axis, "" for any other expression, or
// NULL past its last axis.
TILEC_API const char *tilec_kernel_axis_name(const tilec_kernel *kernel, int index, int axis);

typedef struct {
    const char *name, *type;
    int rank;
    int64_t shape[8];
} tilec_output;

// Describes the `out` tensors that a launch would need besides these arguments. `outputs` needs
// room for all that the kernel declares.
TILEC_API tilec_error *tilec_missing_outputs(tilec_kernel *kernel, const tilec_argument *arguments,
                                             int count, tilec_output *outputs, int *output_count);

// ---- For libraries of kernels. The attention and product calls are built on this header alone.

// The message is "error: ", the formatted text and a line end. Never NULL.
TILEC_API tilec_error *tilec_error_create(tilec_error_kind kind, const char *format, ...)
    __attribute__((format(__printf__, 2, 3), returns_nonnull));
// Adds the formatted text as it is, and returns the error that replaces `error`. NULL stays NULL.
TILEC_API tilec_error *tilec_error_append(tilec_error *error, const char *format, ...)
    __attribute__((format(__printf__, 2, 3)));

typedef struct {
    const char *path;
    const void *bytes;
    size_t size;
} tilec_file;

// tilec_compile_file for files in memory: the program, its imports and its defaults file all come
// from `files`, which ends with a NULL path and is needed only during the call.
TILEC_API tilec_error *tilec_compile_bundle(tilec_device *device, const tilec_file *files,
                                            const char *path, const char *const *options,
                                            tilec_kernel **kernel);

// Of the device's target, as `tilec targets` lists them. On NVIDIA's chips they are SMs.
TILEC_API int tilec_device_compute_units(const tilec_device *device);

// Zeroed host memory that kernels reach at the same address, so the host sees what they write with
// no copy and no wait. Neither call disturbs a graph's capture.
TILEC_API tilec_error *tilec_mapped_memory_allocate(tilec_device *device, size_t bytes,
                                                    void **memory);
TILEC_API void tilec_mapped_memory_free(tilec_device *device, void *memory);

// What a library keeps for each device. Its address identifies it, so make it static.
typedef struct {
    size_t bytes;
    // Called by tilec_device_close while the device still works. May be NULL.
    void (*release)(tilec_device *device, void *state);
    // Called by tilec_stream_wait once it has waited, for an error that kernels found. May be NULL.
    tilec_error *(*pending_error)(tilec_device *device, void *state);
} tilec_state_type;

// The device's one state of that type, which starts as zeros. Only the first call allocates.
TILEC_API tilec_error *tilec_device_state(tilec_device *device, const tilec_state_type *type,
                                          void **state);

#ifdef __cplusplus
}
#endif

#include "tilec_fmha.h"
#include "tilec_gemm.h"

#endif
