// The weights of a model with Llama's architecture, read from a GGUF file onto the device.
#ifndef LLAMA_WEIGHTS_H
#define LLAMA_WEIGHTS_H

#include "gguf.h"

typedef struct {
    Array attention_norm, mlp_norm;
    Linear q, k, v, attention_out, gate, up, down;
} Block;

typedef struct {
    int64_t width, hidden_width, heads, key_heads, head_size, positions;
    double epsilon;
    Linear words, logits; // one tensor, if the model ties them
    Array frequencies, final_norm;
    Block *blocks;
    int block_count;
} Weights;

// Matrices stay in the file's formats.
Weights weights_read(tilec_device *device, const char *path);
void weights_free(Weights *weights);

#endif
