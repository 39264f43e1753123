// Driving the compiler, through the cache. `arena` must be under a guard.
// Warnings and dumps go to the device's listener.
#ifndef TILEC_RUNTIME_TRANSLATE_H
#define TILEC_RUNTIME_TRANSLATE_H

#include "passes/launch_cost.h"
#include "passes/passes.h"
#include "runtime/kernel.h"

// What a launch needs to know of the passes' work.
typedef struct {
    int threads;
    uint32_t dynamic_lds[VARIANT_COUNT]; // 0 where the code object declares its own
    int spare_registers;                 // estimated, of the first variant
    TensorMaps maps;                     // that the fast variant takes
    FastFacts fast[MAX_ARGUMENTS];       // if the fast variant is among those translated
} Plan;

typedef struct {
    Plan plan;
    const char *warnings;
    Bytes source; // HIP or CUDA C++
} Translation;

// For what follows from a configuration and the kernel's options.
CacheKey config_key(const tilec_kernel *kernel, const char *kind, const Config *config);

// Runs the passes, and reports nothing. `observer` may be NULL.
tilec_error *translate_to_ir(const tilec_kernel *kernel, Arena *arena, const Config *config,
                             Variant variant, const PassObserver *observer, Kernel **ir);

// A compilation that stops once it has its estimates.
typedef struct {
    Kernel *ir;
    LaunchWork work; // if there are sizes
    HeldTile largest[LARGEST_TILES];
} PartialCompile;

// As far as IR_LAID_OUT. `sizes` may be NULL.
tilec_error *translate_to_layouts(const tilec_kernel *kernel, Arena *arena, const Config *config,
                                  Variant variant, const Sizes *sizes, PartialCompile *trial);
// On to IR_STAGED.
tilec_error *translate_to_buffers(Arena *arena, PartialCompile *trial);

// `variants` has a bit for each Variant wanted.
tilec_error *translate_to_hip(const tilec_kernel *kernel, Arena *arena, const Config *config,
                              unsigned variants, Translation *translation);
// The same without dumps.
tilec_error *translate_quietly(const tilec_kernel *kernel, Arena *arena, const Config *config,
                               unsigned variants, Translation *translation);
// The IR after the last pass, as text. It reports the warnings.
tilec_error *translate_to_text(const tilec_kernel *kernel, Arena *arena, const Config *config,
                               unsigned variants, Bytes *text);
tilec_error *translate_to_object(const tilec_kernel *kernel, Arena *arena, Bytes source,
                                 Bytes *object);
// Never from the cache.
tilec_error *translate_to_assembly(const tilec_kernel *kernel, Arena *arena, Bytes source,
                                   Bytes *object, Bytes *assembly);
// With --save-temps, writes every stage of those variants, whatever is in the cache.
tilec_error *translate_save_temps(const tilec_kernel *kernel, Arena *arena, const Config *config,
                                  unsigned variants);

#endif
