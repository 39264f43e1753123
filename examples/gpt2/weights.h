// GPT-2's weights, read from a safetensors file onto the device.
#ifndef GPT2_WEIGHTS_H
#define GPT2_WEIGHTS_H

#include "../decoding/decoder.h"

// A layer norm has a weight and a bias too.
typedef struct {
    Linear attention_norm, qkv, attention_out, mlp_norm, mlp_in, mlp_out;
} Block;

typedef struct {
    Array words, positions; // `words` also projects the last state to logits
    Block *blocks;
    int block_count;
    Linear final_norm;
} Weights;

// Matrices become f16. The residual stream is f32, and so is all that is added to it or scales it.
Weights weights_read(tilec_device *device, const char *path);
void weights_free(Weights *weights);

#endif
