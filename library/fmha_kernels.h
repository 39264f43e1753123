// The kernels of library/fmha, and their parameters.
#ifndef TILEC_LIBRARY_FMHA_KERNELS_H
#define TILEC_LIBRARY_FMHA_KERNELS_H

#include "runtime/tilec.h"

typedef enum {
    FMHA_FORWARD,
    FMHA_DROPOUT_MASK,
    FMHA_DECODE,
    FMHA_COMBINE,
    FMHA_BACKWARD_PREPARE,
    FMHA_BACKWARD_DQ,
    FMHA_BACKWARD_DKDV,
    FMHA_BACKWARD_FINISH,
    FMHA_BACKWARD_SINKS,
    FMHA_BACKWARD_RESIDUAL,
    FMHA_CHECK_LENGTHS,
    FMHA_BUILD_BLOCK_MASK,
    FMHA_KEY_MEANS,
    FMHA_QUANTIZE,
} FmhaProgram;

// The kernels' boolean parameters.
typedef enum {
    FMHA_CAUSAL = 1 << 0,
    FMHA_WINDOW = 1 << 1,
    FMHA_TOP_LEFT = 1 << 2,
    FMHA_BIAS = 1 << 3,
    FMHA_MASK = 1 << 4,
    FMHA_ALIBI = 1 << 5,
    FMHA_SOFTCAP = 1 << 6,
    FMHA_SINKS = 1 << 7,
    FMHA_DROPOUT = 1 << 8,
    FMHA_VARLEN = 1 << 9,
    FMHA_V_COLUMNS = 1 << 10,
    FMHA_LSE = 1 << 11,
    FMHA_PAGED = 1 << 12,
    FMHA_LENGTHS = 1 << 13,
    FMHA_DBIAS = 1 << 14,
    FMHA_ATOMIC = 1 << 15,
    FMHA_SEED_TENSOR = 1 << 16,
    FMHA_RESIDUAL = 1 << 17,
    FMHA_DLSE = 1 << 18,
    FMHA_VARLEN_KEYS = 1 << 19,
    FMHA_FAST_DROPOUT = 1 << 20,
    FMHA_BLOCK_MASK = 1 << 21,
    FMHA_FULL_BLOCKS = 1 << 22,
    FMHA_PACKED = 1 << 23,
    FMHA_BACKWARD = 1 << 24,
} FmhaFeature;

enum { FMHA_LONGEST_NAME = 255 }; // of a function

// Types and head sizes are not here, since a launch reads them from the tensors.
typedef struct {
    unsigned features;
    int tile_queries, tile_keys, decode_stages; // 0 for the kernel's default
    bool fast_math;
    int block_queries, block_keys;                // 0 without a block mask
    const char *score_mod, *mask_mod, *functions; // as in the options
} FmhaChoice;

// Whether the program has a parameter for the mask function, and so may take functions' arguments.
bool fmha_takes_functions(FmhaProgram program);

// Leaves out what the program has no parameter for. The device owns the kernel.
tilec_error *fmha_kernel(tilec_device *device, FmhaProgram program, FmhaChoice choice,
                         tilec_kernel **kernel);

#endif
