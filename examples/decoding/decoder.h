// The steps that any transformer takes to extend one sequence.
#ifndef DECODING_DECODER_H
#define DECODING_DECODER_H

#include "arrays.h"

enum { MOST_OWNED = 32 };

typedef struct {
    tilec_device *device;
    const char *library; // the folder with gemm/ and layers/
    int capacity, length;
    tilec_kernel *top_k;
    Array tokens, positions, logits, best_logit, best_token, workspace;

    // What decoder_free frees.
    tilec_kernel *kernels[MOST_OWNED];
    Array arrays[MOST_OWNED];
    int kernel_count, array_count;
} Decoder;

// The sequence may grow to `capacity` tokens.
Decoder decoder_new(tilec_device *device, const char *library, int capacity, int64_t words);
void decoder_free(Decoder *decoder);

// The decoder owns both. `option` may be NULL.
tilec_kernel *decoder_kernel(Decoder *decoder, const char *name, const char *option);
Array decoder_matrix(Decoder *decoder, Type type, int64_t rows, int64_t columns);

// Lengthens the sequence, and fills the first rows of `tokens` and `positions` for the new part.
void decoder_append(Decoder *decoder, const int32_t *tokens, int count);

// `weight` has a row for each output: of numbers, or if it is quantised, of bytes.
typedef struct {
    Array weight, bias;
    tilec_format format;
} Linear;

void linear_free(Linear map);

// y = activate(x @ weight.T + bias) + residual. The bias and the residual may have no data.
void project(Decoder *decoder, Linear map, Array x, tilec_activation activation, Array residual,
             Array y);
// Causal attention. Each is [rows, heads * head_size], and q's rows are the last of k's.
void attend(Decoder *decoder, Array q, Array k, Array v, int64_t head_size, Array y);

typedef struct {
    int32_t token;
    float logit;
} Prediction;

// The likeliest token, by the logits that `map` gives one row.
Prediction predict(Decoder *decoder, Linear map, Array row);

#endif
