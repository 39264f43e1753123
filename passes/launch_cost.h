// The cost of a whole launch, for choosing between tiles by its sizes.
#ifndef TILEC_PASSES_LAUNCH_COST_H
#define TILEC_PASSES_LAUNCH_COST_H

#include "ir/analysis/trip_counts.h"
#include "passes/costs.h"

typedef struct {
    double workgroups;
    double tensor_bytes; // each tensor's, once
    double bytes_again;  // that each workgroup reads in a second pass

    // Of an average workgroup.
    double cycles;     // of all its waves, padding included
    double bytes;      // that it moves to and from global memory, in whole segments
    double waits;      // for global memory, one after another
    double prefetches; // likewise, but each beside an iteration of a pipelined loop
} LaunchWork;

// Of a kernel as infer-layouts leaves it.
LaunchWork launch_work(const Kernel *kernel, const Sizes *sizes);
// As tile_cost, but the cycles are those that the launch takes.
TileCost launch_cost(const Kernel *kernel, const LaunchWork *work);

#endif
