// GPT-2's forward pass. All of its arithmetic is in the library's kernels.
#include "../decoding/model.h"

#include "weights.h"

#include <stdlib.h>

const char model_name[] = "gpt2", model_file[] = "model.safetensors";

enum { HEAD_SIZE = 64 }; // in every size of GPT-2
static const double EPSILON = 1e-5;

struct Model {
    Weights weights;
    Decoder *decoder;
    tilec_kernel *embedding, *layer_norm;
    // These have a row for each token of one call.
    Array stream, halfway, normed, queries, attended, hidden;
    // `capacity` rows for each block. The products write them here, where they stay.
    Array keys, values;
};

Model *model_read(tilec_device *device, const char *path) {
    Model *m = allocate(sizeof *m);
    m->weights = weights_read(device, path);
    int64_t width = m->weights.words.shape[1];
    if (width % HEAD_SIZE) fail("the model's width is no multiple of %d", HEAD_SIZE);
    for (int i = 0; i < m->weights.block_count; i++) {
        Linear qkv = m->weights.blocks[i].qkv;
        if (qkv.weight.shape[0] != 3 * width || qkv.bias.shape[0] != 3 * width)
            fail("'h.%d.attn.c_attn' does not have three outputs for each input", i);
    }
    return m;
}

Limits model_limits(const Model *m) {
    return (Limits){m->weights.words.shape[0], m->weights.positions.shape[0]};
}

void model_start(Model *m, Decoder *d) {
    int64_t width = m->weights.words.shape[1], rows = d->capacity;
    m->decoder = d;
    m->embedding = decoder_kernel(d, "layers/embedding", "-DPOSITIONS=true");
    m->layer_norm = decoder_kernel(d, "layers/layer_norm", NULL);
    m->stream = decoder_matrix(d, F32, rows, width);
    m->halfway = decoder_matrix(d, F32, rows, width);
    m->normed = decoder_matrix(d, F16, rows, width);
    m->queries = decoder_matrix(d, F16, rows, width);
    m->attended = decoder_matrix(d, F16, rows, width);
    m->hidden = decoder_matrix(d, F16, rows, 4 * width);
    m->keys = decoder_matrix(d, F16, m->weights.block_count * rows, width);
    m->values = decoder_matrix(d, F16, m->weights.block_count * rows, width);
}

void model_free(Model *m) {
    weights_free(&m->weights);
    free(m);
}

static Array normalise(Model *m, Linear norm, Array x) {
    Array y = rows_of(m->normed, 0, x.shape[0]);
    LAUNCH(m->layer_norm, {"x", .array = x}, {"weight", .array = norm.weight},
           {"bias", .array = norm.bias}, {"epsilon", .real = EPSILON}, {"y", .array = y});
    return y;
}

static void run_block(Model *m, int number, Array x) {
    Decoder *d = m->decoder;
    const Block *block = &m->weights.blocks[number];
    int64_t count = x.shape[0], width = x.shape[1], first = (int64_t)number * d->capacity;
    Array q = rows_of(m->queries, 0, count), attended = rows_of(m->attended, 0, count);
    Array k = rows_of(m->keys, first, d->length), v = rows_of(m->values, first, d->length);
    Array halfway = rows_of(m->halfway, 0, count), hidden = rows_of(m->hidden, 0, count),
          none = {0};

    Array normed = normalise(m, block->attention_norm, x);
    Array fresh[] = {q, rows_of(k, d->length - count, count), rows_of(v, d->length - count, count)};
    for (int i = 0; i < 3; i++) {
        Linear third = {.weight = rows_of(block->qkv.weight, i * width, width),
                        .bias = rows_of(block->qkv.bias, i * width, width)};
        project(d, third, normed, TILEC_ACTIVATION_IDENTITY, none, fresh[i]);
    }
    attend(d, q, k, v, HEAD_SIZE, attended);
    project(d, block->attention_out, attended, TILEC_ACTIVATION_IDENTITY, x, halfway);

    normed = normalise(m, block->mlp_norm, halfway);
    project(d, block->mlp_in, normed, TILEC_ACTIVATION_GELU_TANH, none, hidden);
    project(d, block->mlp_out, hidden, TILEC_ACTIVATION_IDENTITY, halfway, x);
}

Prediction model_extend(Model *m, const int32_t *tokens, int count) {
    Decoder *d = m->decoder;
    decoder_append(d, tokens, count);
    Array x = rows_of(m->stream, 0, count);
    LAUNCH(m->embedding, {"tokens", .array = rows_of(d->tokens, 0, count)},
           {"table", .array = m->weights.words},
           {"positions", .array = rows_of(d->positions, 0, count)},
           {"position_table", .array = m->weights.positions}, {"y", .array = x});
    for (int i = 0; i < m->weights.block_count; i++) run_block(m, i, x);
    Array last = normalise(m, m->weights.final_norm, rows_of(x, count - 1, 1));
    return predict(d, (Linear){.weight = m->weights.words}, last);
}
