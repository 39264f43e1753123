// Comparing a kernel's code object with the reference interpreter. `arena` must be under a guard.
//
// The kind of error tells the outcome: TILEC_ERROR_PROGRAM is a refusal to compile, and
// TILEC_ERROR_KERNEL a mismatch, a fault or a finding of the sanitizer (if the device has it on).
#ifndef TILEC_RUNTIME_CHECK_H
#define TILEC_RUNTIME_CHECK_H

#include "runtime/kernel.h"

// Start one as `CheckReport report = {.text.arena = arena};`.
typedef struct {
    Text text; // a line for each launch that agreed
    int launches;
    int64_t elements;
    bool unsure; // a branch or a position hung on rounding, so a mismatch may be no fault
} CheckReport;

// One launch. `given` has every argument, in host memory, and its tensors get the kernel's results.
// kernel_sort_arguments makes one from what tilec_launch takes, and kernel_instance the instance.
tilec_error *check_launch(tilec_kernel *kernel, Instance *instance, Arena *arena,
                          const Given *given, CheckReport *report);

typedef struct {
    uint64_t seed;
    bool exact; // inputs are small whole numbers that every type holds
} CheckOptions;

// Makes up what `given` lacks, which may be everything: one launch if it settles every size, and
// otherwise several, with awkward sizes that meet the kernel's requirements.
tilec_error *check_kernel(tilec_kernel *kernel, Arena *arena, const Given *given,
                          const CheckOptions *options, CheckReport *report);

// Adds the tensors that `given` lacks, as a check would make them. It must settle every size.
tilec_error *check_make_tensors(Instance *instance, Arena *arena, Given *given);

#endif
