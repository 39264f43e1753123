// From a caller's options for a product to the arguments of the kernels in library/gemm.
#ifndef TILEC_LIBRARY_GEMM_PROBLEM_H
#define TILEC_LIBRARY_GEMM_PROBLEM_H

#include "library/gemm_kernels.h"

enum { GEMM_MOST_ARGUMENTS = 20, GEMM_MOST_AXES = 4 };

typedef struct {
    int rank;
    int64_t sizes[GEMM_MOST_AXES];
} GemmShape;

#define GEMM_SHAPE(...)                                                                            \
    ((GemmShape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

// Its strides are always there.
typedef struct {
    DLTensor tensor;
    int64_t shape[GEMM_MOST_AXES], strides[GEMM_MOST_AXES];
} GemmTensor;

typedef enum { STORED_MATRIX, STORED_BLOCKS, STORED_COLUMNS } GemmStorage;

typedef struct {
    const tilec_gemm_options *options;
    GemmStorage storage;
    int64_t m, n, k, experts, slots;
    GemmChoice choice;
    GemmTensor *a, *weights;

    // For all of the call's kernels, under their names. A later one hides an earlier one.
    tilec_argument arguments[GEMM_MOST_ARGUMENTS];
    GemmTensor tensors[GEMM_MOST_ARGUMENTS];
    int count;
} GemmProblem;

// What the product itself needs. `function` is the caller's name.
tilec_error *gemm_read_inputs(GemmProblem *problem, const tilec_gemm_options *options,
                              const char *function);
// c, and what is added to it.
tilec_error *gemm_read_result(GemmProblem *problem);

// Adds a tensor that has `like`'s data and type, and no strides yet.
GemmTensor *gemm_add_tensor(GemmProblem *problem, const char *name, const DLTensor *like,
                            GemmShape shape);
// Whether a is f16, bf16 or f32.
bool gemm_has_wide_floats(const GemmProblem *problem);
// Gives GGUF's blocks to the kernels as WHOLE_ROWS, if they are not aligned but their rows are.
void gemm_use_whole_rows(GemmProblem *problem);

#endif
