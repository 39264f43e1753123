// What the double of the CUDA driver has seen. A test finds it as the symbol `cuda_double`.
#ifndef TILEC_TESTS_DOUBLES_CUDA_H
#define TILEC_TESTS_DOUBLES_CUDA_H

#include <stddef.h>

typedef struct {
    int launches, modules, allocations; // the last two go down again
    int resets;                         // a test adds one for a host that resets its GPUs
    int maps;                           // of tensors, for bulk copies
    // Of the last launch:
    int gpu, carveout;
    unsigned grid[3], block[3], dynamic_lds;
    void *stream;
    char arguments[4096];
    size_t argument_bytes;
} CudaDouble;

#endif
