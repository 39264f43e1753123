// From the front end's IR to what each thread does.
#ifndef TILEC_PASSES_PASSES_H
#define TILEC_PASSES_PASSES_H

#include "ir/ir.h"

typedef struct {
    const Target *target;
    bool fast_variant; // may assume Argument.fast, which the passes fill in
    bool fast_math;
    const char *dump_after; // a pass's name, "frontend", "all" or NULL
    Text *dump;
} PassOptions;

// Rewrites the kernel's body, so each variant needs its own Kernel. Both variants get the same
// number of threads. False after an error.
bool passes_run(Kernel *kernel, const PassOptions *options, Diagnostics *diags);

int pass_count(void);
const char *pass_name(int index);

#endif
