// The launch that `bench` and `tune` time.
#ifndef TILEC_CLI_BENCH_H
#define TILEC_CLI_BENCH_H

#include "cli/cli.h"
#include "runtime/measure.h"

typedef struct {
    Inputs inputs;     // what the command line gives
    Given given;       // with the other tensors made up
    const char *sizes; // "M=16 N=64"
    double bytes;      // of all tensors
} Workload;

tilec_error *read_workload(const Invocation *invocation, Workload *workload);
// "1.25 ms"
const char *describe_time(Arena *arena, double seconds);

#endif
