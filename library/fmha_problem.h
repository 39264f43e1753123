// From a caller's attention options to the arguments of the kernels in library/fmha.
#ifndef TILEC_LIBRARY_FMHA_PROBLEM_H
#define TILEC_LIBRARY_FMHA_PROBLEM_H

#include "library/fmha_kernels.h"

enum { FMHA_MOST_ARGUMENTS = 64, FMHA_MOST_TENSORS = 40, FMHA_MOST_AXES = 5 };

typedef enum {
    AXIS_END,
    AXIS_BATCH, // 1 where sequences lie end to end
    AXIS_SEQUENCES,
    AXIS_OFFSETS,
    AXIS_HEADS,
    AXIS_KEY_HEADS,
    AXIS_QUERIES,
    AXIS_KEY_ROWS, // of k and v
    AXIS_KEYS,     // the most that a sequence has
    AXIS_HEAD_SIZE,
    AXIS_VALUE_SIZE,
    AXIS_PAGES,
    AXIS_BLOCKS,
    AXIS_SPLITS,
    AXIS_QUERY_BLOCKS, // of a block mask, or the groups that share a scale
    AXIS_KEY_BLOCKS,
    AXIS_LISTED,
    AXIS_ROLES
} AxisRole;

#define AXES(...) ((const AxisRole[]){__VA_ARGS__, AXIS_END})

typedef struct {
    DLTensor tensor;
    int64_t shape[FMHA_MOST_AXES], strides[FMHA_MOST_AXES];
} FmhaTensor;

typedef struct {
    tilec_fmha_options whole_options; // with zeros for what the caller's header does not have
    const tilec_fmha_options *options;
    tilec_fmha_pass pass;
    bool builds_block_mask;    // for that pass, and does no more
    bool decodes;              // whether it runs the decoding kernel, as a forward pass may
    int64_t sizes[AXIS_ROLES]; // -1 until a tensor gives it
    int64_t longest_query;
    FmhaChoice choice;

    // For all of the pass's kernels, under their names. A later one hides an earlier one.
    tilec_argument arguments[FMHA_MOST_ARGUMENTS];
    FmhaTensor tensors[FMHA_MOST_TENSORS];
    int argument_count, tensor_count;
} FmhaProblem;

// The options and the inputs, which determine the sizes.
tilec_error *fmha_read_inputs(FmhaProblem *problem, const tilec_fmha_options *options,
                              tilec_fmha_pass pass);
// The same for tilec_fmha_build_block_mask.
tilec_error *fmha_read_block_mask(FmhaProblem *problem, const tilec_fmha_options *options);
// The forward pass's results and, for the backward pass, the gradients.
tilec_error *fmha_read_results(FmhaProblem *problem);

bool fmha_has_column_major_values(const FmhaProblem *problem);

// NULL if there is none of that name.
const tilec_argument *fmha_argument(const FmhaProblem *problem, const char *name);
// Adds a tensor that has `like`'s data and type, and no axes yet.
FmhaTensor *fmha_add_tensor(FmhaProblem *problem, const char *name, const DLTensor *like);
void fmha_add_axis(FmhaTensor *tensor, int64_t size, int64_t stride);
// The probability, the seed and the offset. They are there already if the probability is not 0.
void fmha_add_dropout(FmhaProblem *problem);

#endif
