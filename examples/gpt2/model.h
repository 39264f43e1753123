// GPT-2's forward pass for one sequence. All of its arithmetic is in the library's kernels.
#ifndef GPT2_MODEL_H
#define GPT2_MODEL_H

#include "weights.h"

typedef struct Model Model;

typedef struct {
    int32_t token;
    float logit;
} Prediction;

// `library` is the folder with gemm/ and layers/. The sequence may grow to `capacity` tokens.
Model *model_new(const Weights *weights, const char *library, int capacity);
void model_free(Model *model);

// Adds tokens to the sequence, and gives the likeliest next one.
Prediction model_extend(Model *model, const int32_t *tokens, int count);

#endif
