// The kernels of library/gemm that tilec_gemm launches, and their parameters.
#ifndef TILEC_LIBRARY_GEMM_KERNELS_H
#define TILEC_LIBRARY_GEMM_KERNELS_H

#include "runtime/tilec.h"

typedef enum {
    GEMM_DENSE,
    GEMM_SPLIT_K,
    GEMM_SPLIT_K_SUM,
    GEMM_QUANTIZED,
    GEMM_VECTOR,
    GEMM_SORT_EXPERTS,
    GEMM_EXPERTS,
    GEMM_EXPERTS_VECTOR,
    GEMM_EXPERTS_SUM,
} GemmProgram;

// Types are not here, since a launch reads them from the tensors.
typedef enum {
    GEMM_FORMAT,
    GEMM_GROUP,
    GEMM_ZEROS,
    GEMM_ACT_ORDER,
    GEMM_WHOLE_ROWS,
    GEMM_SPLIT,
    GEMM_TA,
    GEMM_TB,
    GEMM_SCALES,
    GEMM_BIAS,
    GEMM_ACTIVATION,
    GEMM_RESIDUAL,
    GEMM_BM,
    GEMM_BN,
    GEMM_BK,
    GEMM_STAGES,
    GEMM_PARAMETERS
} GemmParameter;

// The values of GEMM_SCALES.
enum { GEMM_UNSCALED, GEMM_PER_TENSOR, GEMM_PER_CHANNEL };

typedef struct {
    int values[GEMM_PARAMETERS]; // for GROUP, BM, BK and STAGES, 0 is the kernel's default
    bool fast_math;
} GemmChoice;

// Leaves out what the program has no parameter for. The device owns the kernel.
tilec_error *gemm_kernel(tilec_device *device, GemmProgram program, const GemmChoice *choice,
                         tilec_kernel **kernel);

#endif
