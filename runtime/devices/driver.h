// The HIP runtime or the CUDA driver, loaded on demand, and the little in which the two differ.
#ifndef TILEC_RUNTIME_DRIVER_H
#define TILEC_RUNTIME_DRIVER_H

#include "runtime/devices/device.h"

typedef struct Driver Driver;

// Functions that return an int give the driver's status.
struct DriverKind {
    Platform platform;
    const char *prefix; // of its devices' names
    const char *title, *advice, *oldest;
    DLDeviceType memory;
    void *last_launch_parameter;
    bool lists_fastest_first;

    // Quick. If false, loading the library would be a waste of time.
    bool (*may_have_gpu)(void);
    bool (*locate)(char path[PATH_BYTES]);
    // Sets gpu_count.
    tilec_error *(*start)(Driver *);
    // Sets what the driver holds of one GPU, and the device's `chip` and `target`.
    tilec_error *(*attach)(Driver *, int index, tilec_device *);
    const char *(*describe)(const Driver *, int status);

    // The calling thread's GPU.
    int (*get_context)(const Driver *, void **context);
    int (*set_context)(const Driver *, void *context);
    int (*copy)(const Driver *, void *to, const void *from, size_t bytes, bool to_device,
                tilec_stream);
    int (*stream_create)(const Driver *, tilec_stream *);
    int (*event_create)(const Driver *, tilec_event *);
    int (*reserve_lds)(const Driver *, void *function, uint32_t bytes); // NULL if there is no need
    int (*map_tensor)(const Driver *, const MappedTensor *, void *map); // likewise
};

// Only its own kind's entry points are loaded.
struct Driver {
    const DriverKind *kind;
    int gpu_count;
    // Of one GPU:
    void *context;
    unsigned long long context_id; // changes when the host resets the GPU, if that unloads code
    int processors;                // these two only unless the kind lists the fastest first
    bool is_integrated;
#define BOTH(field, hip, cuda, ...)                                                                \
    int (*(field))(__VA_ARGS__);                                                                   \
    const char *field##_name;
#define HIP(name, ...) int (*(name))(__VA_ARGS__);
#define CUDA(name, ...) int (*(name))(__VA_ARGS__);
#include "runtime/devices/driver.def"
    const char *(*hipGetErrorString)(int);
};

extern const DriverKind hip_driver, cuda_driver;

// NULL for a status of 0.
tilec_error *driver_checked(const Driver *driver, const char *call, int status);
// The current GPU belongs to the calling thread, so each call selects ours and puts theirs back.
// Leave even if entering returned a status other than 0.
int driver_enter(const Driver *driver, void **previous);
void driver_leave(const Driver *driver, void *previous);

// From cuda.h, against which a test holds them.
#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                   \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                          \
    X(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)                                       \
    X(CU_SHAREDMEM_CARVEOUT_MAX_SHARED, 100)                                                       \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                            \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                                           \
    X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                                            \
    X(CU_TENSOR_MAP_SWIZZLE_32B, 1)                                                                \
    X(CU_TENSOR_MAP_SWIZZLE_64B, 2)                                                                \
    X(CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                               \
    X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                                       \
    X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                                                        \
    X(CU_STREAM_DEFAULT, 0)                                                                        \
    X(CU_EVENT_DEFAULT, 0)

// Both drivers number these alike.
enum { LAUNCH_BUFFER_POINTER = 1, LAUNCH_BUFFER_SIZE = 2 };

#endif
