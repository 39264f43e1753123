// A compiled program: one kernel, with an instance for each way that launches have it compiled.
#ifndef TILEC_RUNTIME_KERNEL_H
#define TILEC_RUNTIME_KERNEL_H

#include "codegen/launcher/launcher.h"
#include "frontend/frontend.h"
#include "ir/analysis/trip_counts.h"
#include "ir/tensor_maps.h"
#include "runtime/devices/device.h"
#include "runtime/tensor.h"
#include "support/os.h"

#include <stdatomic.h>

enum { MAX_OPEN_PARAMETERS = 32 };

enum { BOTH_VARIANTS = 1 << VARIANT_FAST | 1 << VARIANT_GENERAL };

typedef VEC(Define) Defines;

// What overrides the program and the passes, where they would spill or leave SIMDs idle.
typedef struct {
    int withheld_registers;
    int unpipelined;    // a flag; an int leaves no padding in a cache key
    int threads;        // 0 for the author's
    int few_workgroups; // a flag: see Kernel
    int wgp_mode;       // a flag
} Restraint;

// All that an instance is compiled from, besides the kernel's options.
typedef struct {
    Defines defines; // with the open parameters and the choices from sets
    Restraint restraint;
} Config;

typedef struct LoadedVariant {
    const struct LoadedVariant *next;
    uint64_t unaligned; // a bit for each of the instance's arguments
    Arena *arena;
    const char *symbol;
    Bytes object;
    uint32_t dynamic_lds;
    TensorMaps maps;
    DeviceCode code;
} LoadedVariant;

typedef struct Instance {
    struct Instance *next;
    Arena *arena;
    Config config;
    Kernel *ir; // as the front end built it, but for `threads` and each argument's `fast`
    Signature signature;
    int outline_index[MAX_ARGUMENTS]; // for each of ir->arguments
    uint64_t present;                 // the outline's arguments that it has
    Bytes fast_source;
    TensorMaps fast_maps;
    uint32_t fast_dynamic_lds;

    Lock loading[VARIANT_COUNT];
    _Atomic(LoadedVariant *) variants[VARIANT_COUNT];
    _Atomic(LoadedVariant *) unaligned_variants; // a list, under the fast variant's lock
} Instance;

// A parameter that no -D sets stands alone as this tensor's type, or as one of its sizes.
typedef struct {
    int open;      // its place among those that tensors give
    int parameter; // in the outline
    int argument;  // likewise
    int axis;      // -1 for the type
} ParameterSource;

struct tilec_kernel {
    tilec_device *device;
    Arena *arena;
    const Program *program;
    const KernelOutline *outline;

    Defines defines;
    Sizes sizes;        // from --size
    unsigned variants;  // a bit for each that may be used
    uint64_t unaligned; // see PassOptions; only in the copy that compiles such a variant
    bool fast_math, cu_mode, wgp_mode, debug;
    const char *dump_after, *record_folder, *temps_folder;
    const char *tuning_path;   // or NULL
    bool tuning_named;         // by an option, so it should exist
    const char *defaults_path; // or NULL
    Bytes defaults;            // that file's text, if it is bundled

    int open_count;
    VEC(ParameterSource) sources;

    // tilec_kernel_copy shares all that is above.
    Lock adding; // readers walk the lists without it
    _Atomic(struct Specialisation *) specialisations;
    _Atomic(Instance *) instances;
};

// What a launch names, by the outline's numbering.
typedef struct {
    uint64_t named; // a bit for each argument
    Tensor tensors[MAX_ARGUMENTS];
    tilec_argument scalars[MAX_ARGUMENTS];
    tilec_argument others[MAX_SIZES]; // no argument has these names, so they should be sizes
    int other_count;
} Given;

static inline bool is_given(const Given *given, int argument) {
    return given->named >> argument & 1;
}

// The argument's place in the outline, or -1.
int kernel_find_argument(const tilec_kernel *kernel, const char *name);
// Checks each argument's kind, rank and device.
tilec_error *kernel_sort_arguments(const tilec_kernel *kernel, const tilec_argument *arguments,
                                   int count, Given *given);

// Each makes its result if this is the first call for it. Some tensors may be missing from `given`.
tilec_error *kernel_instance(tilec_kernel *kernel, const Given *given, Instance **instance);
tilec_error *instance_load(tilec_kernel *kernel, Instance *instance, Variant variant,
                           const LoadedVariant **loaded);
// The fast variant for a launch in which those arguments are not aligned.
tilec_error *instance_load_unaligned(tilec_kernel *kernel, Instance *instance, uint64_t unaligned,
                                     const LoadedVariant **loaded);
// NULL where those would compile.
Instance *kernel_find_instance(tilec_kernel *kernel, const Given *given);
const LoadedVariant *instance_find_variant(Instance *instance, Variant variant, uint64_t unaligned);

// The configuration's names and values must last as long as the kernel.
tilec_error *instance_create(tilec_kernel *kernel, const Config *config, Instance **instance);
void instance_free(tilec_device *device, Instance *instance);
void kernel_free_instances(tilec_kernel *kernel);

// Queues a launch on the default stream.
tilec_error *instance_launch(tilec_kernel *kernel, Instance *instance, const Given *given);
// Launches on the default stream with tensors in host memory, and waits. On a GPU each tensor
// travels by itself, so written ones must not interleave.
tilec_error *instance_launch_from_host(tilec_kernel *kernel, Instance *instance,
                                       const Given *given);

#endif
