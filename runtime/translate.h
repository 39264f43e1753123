// Driving the compiler, through the cache. `arena` must be under a guard.
// Warnings and dumps go to the device's listener.
#ifndef TILEC_RUNTIME_TRANSLATE_H
#define TILEC_RUNTIME_TRANSLATE_H

#include "runtime/kernel.h"

enum { MAX_SETS = 32 };

// What a launch needs to know of the passes' work.
typedef struct {
    int threads;
    int choices[MAX_SETS];         // for each `PARAM in {...}` that no define sets
    FastFacts fast[MAX_ARGUMENTS]; // if the fast variant is among those translated
} Plan;

typedef struct {
    Plan plan;
    const char *warnings;
    Bytes source; // HIP
} Translation;

bool is_defined(const Defines *defines, const char *name);
// `defines`, then the plan's choices.
Defines defines_with_choices(Arena *arena, const KernelOutline *outline, const Defines *defines,
                             const Plan *plan);

// `variants` has a bit for each Variant wanted.
tilec_error *translate_to_hip(const tilec_kernel *kernel, Arena *arena, const Defines *defines,
                              unsigned variants, Translation *translation);
// Warns of spills.
tilec_error *translate_to_object(const tilec_kernel *kernel, Arena *arena, Bytes source,
                                 Bytes *object);

#endif
