// Random weights in each FORMAT, packed here as their files hold them, with their exact values.
#ifndef TILEC_TESTS_LIBRARY_STORED_WEIGHTS_H
#define TILEC_TESTS_LIBRARY_STORED_WEIGHTS_H

#include "tests/library/precision.h"

typedef struct {
    tilec_format format;
    int group;
    bool has_zeros, has_g_idx; // where the format leaves that open
} Packing;

// Every format, and each of its variations.
enum { PACKINGS = 18 };
extern const Packing packings[PACKINGS];
int packing_of(tilec_format format);

// With experts, each tensor has a first axis for them. What the format lacks is NULL.
typedef struct {
    Packing packing;
    Elem elem;
    int64_t experts, n, k; // 0 experts: no axis for them
    Tensor *codes, *scales, *zeros, *g_idx;
    double *values, *rounded; // [expert, n, k]: exact, and rounded to `elem`
} StoredWeights;

// The least multiple of the format's unit that is at least k.
int64_t depth_for(Packing packing, int64_t k);
bool is_gguf(tilec_format format);
bool in_columns(tilec_format format);

StoredWeights draw_weights(Packing packing, Elem elem, int64_t experts, int64_t n, int64_t k);
// The same bytes as gemv.tile takes them with WHOLE_ROWS.
Tensor *whole_rows(const StoredWeights *weights);

// "-DFORMAT=Q4_0 ..."
const char *packing_options(Packing packing);
// The four tensors under the kernels' names for them, for launch_present.
#define STORED(weights)                                                                            \
    stored_argument(weights, 0), stored_argument(weights, 1), stored_argument(weights, 2),         \
        stored_argument(weights, 3)
tilec_argument stored_argument(const StoredWeights *weights, int which);

// Row `row` of all the experts' weights times `a`.
double weighted_sum(Precision precision, const StoredWeights *weights, const double *a,
                    int64_t row);

#endif
