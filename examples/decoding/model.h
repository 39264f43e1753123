// What main.c needs of a model. examples/gpt2 and examples/llama each implement it.
#ifndef DECODING_MODEL_H
#define DECODING_MODEL_H

#include "decoder.h"

typedef struct Model Model;

typedef struct {
    int64_t words, positions;
} Limits;

// For the line of usage.
extern const char model_name[], model_file[];

Model *model_read(tilec_device *device, const char *path);
Limits model_limits(const Model *model);
// Opens the kernels, and makes room for the decoder's capacity.
void model_start(Model *model, Decoder *decoder);
// Adds tokens to the sequence, and gives the likeliest next one.
Prediction model_extend(Model *model, const int32_t *tokens, int count);
void model_free(Model *model);

#endif
