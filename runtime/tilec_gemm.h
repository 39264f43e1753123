// Matrix products for inference engines. docs/products.md is its manual.
// A call chooses its kernels, compiles them if this is their first use, and queues them.
#ifndef TILEC_GEMM_H
#define TILEC_GEMM_H

#include "tilec.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// How `b` is stored. The kernels' FORMAT has the same names and numbers.
typedef enum {
    TILEC_FORMAT_DENSE = 0,
    TILEC_FORMAT_INT4 = 1,
    TILEC_FORMAT_Q4_0 = 2,
    TILEC_FORMAT_Q8_0 = 3,
    TILEC_FORMAT_MXFP4_GGUF = 4,
    TILEC_FORMAT_MXFP4 = 5,
    TILEC_FORMAT_Q5_0 = 6,
    TILEC_FORMAT_IQ4_NL = 7,
    TILEC_FORMAT_Q4_K = 8,
    TILEC_FORMAT_Q5_K = 9,
    TILEC_FORMAT_Q6_K = 10,
    TILEC_FORMAT_FP8_BLOCKS = 11,
    TILEC_FORMAT_AWQ = 12,
    TILEC_FORMAT_GPTQ = 13,
    TILEC_FORMAT_GPTQ_V2 = 14
} tilec_format;

typedef enum {
    TILEC_ACTIVATION_IDENTITY = 0,
    TILEC_ACTIVATION_RELU = 1,
    TILEC_ACTIVATION_GELU = 2,
    TILEC_ACTIVATION_GELU_TANH = 3,
    TILEC_ACTIVATION_SILU = 4
} tilec_activation;

typedef enum {
    TILEC_GEMM_CHOOSE = 0, // by the shapes
    TILEC_GEMM_VECTOR = 1, // multiply-adds, for a few rows
    TILEC_GEMM_TILES = 2   // matrix instructions
} tilec_gemm_method;

// c = activate(a @ b.T + bias) + residual, as in PyTorch's Linear.
// Start from tilec_gemm_defaults. A feature whose tensor is NULL is off.
typedef struct {
    size_t size; // of this struct, so that it can grow
    tilec_device *device;

    const DLTensor *a; // [M, K]
    const DLTensor *b; // dense: [N, K], of a's type. Strides can describe a stored [K, N]
    const DLTensor *c; // [M, N]

    // Quantised weights: b and these three are the tensors of the file, as they are.
    tilec_format format;
    int32_t group; // the inputs that share a scale, where the format leaves that open; -1: all
    const DLTensor *scales, *zeros, *g_idx;

    // Dense only: f32[1] both, or f32[M] and f32[N]. They multiply a @ b.T.
    const DLTensor *a_scale, *b_scale;

    const DLTensor *bias, *residual; // [N] and [M, N], of c's type
    tilec_activation activation;
    tilec_gemm_method method;

    // A mixture of experts: the weights' tensors and bias have a first axis for the experts, and
    // row m goes through those that experts[m] lists. `a` may be [M, slots, K].
    const DLTensor *experts;        // i32[M, slots]
    const DLTensor *expert_weights; // f32[M, slots], to sum the slots by; NULL: c is [M, slots, N]

    void *workspace; // device memory at a multiple of 16 bytes, in use until the kernels finish
    size_t workspace_bytes;
    int32_t splits; // of K; 0: chosen from the shapes, or none if `workspace` is NULL

    bool fast_math;
} tilec_gemm_options;

static inline tilec_gemm_options tilec_gemm_defaults(tilec_device *device) {
    tilec_gemm_options options;
    __builtin_memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.device = device;
    options.group = 128;
    options.fast_math = true;
    return options;
}

// Reads only the options and the inputs' shapes, strides and types.
TILEC_API tilec_error *tilec_gemm_workspace(const tilec_gemm_options *options, size_t *bytes);

// A call that is refused has written nothing.
TILEC_API tilec_error *tilec_gemm(const tilec_gemm_options *options, tilec_stream stream);

#ifdef __cplusplus
}
#endif

#endif
