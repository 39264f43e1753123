// The forward pass of Llama's architecture, which SmolLM2 has, with quantised weights. All of its
// arithmetic is in the library's kernels.
#include "../decoding/model.h"

#include "weights.h"

#include <stdio.h>
#include <stdlib.h>

const char model_name[] = "llama", model_file[] = "model.gguf";

struct Model {
    Weights weights;
    Decoder *decoder;
    tilec_kernel *embedding, *rms_norm, *rope, *glu;
    // These have a row for each token of one call.
    Array stream, halfway, normed, queries, attended, gate, up, hidden;
    // `capacity` rows for each block. The products write them here, where they stay.
    Array keys, values;
};

Model *model_read(tilec_device *device, const char *path) {
    Model *m = allocate(sizeof *m);
    m->weights = weights_read(device, path);
    return m;
}

Limits model_limits(const Model *m) {
    return (Limits){m->weights.words.weight.shape[0], m->weights.positions};
}

void model_start(Model *m, Decoder *d) {
    const Weights *w = &m->weights;
    int64_t rows = d->capacity;
    char format[32];
    snprintf(format, sizeof format, "-DFORMAT=%d", w->words.format);
    m->decoder = d;
    m->embedding = w->words.format == TILEC_FORMAT_DENSE
                       ? decoder_kernel(d, "layers/embedding", NULL)
                       : decoder_kernel(d, "gemm/lookup", format);
    m->rms_norm = decoder_kernel(d, "layers/rms_norm", NULL);
    // GGUF orders the rows of q and k so that each pair lies side by side.
    m->rope = decoder_kernel(d, "layers/rope", "-DINTERLEAVED=true");
    m->glu = decoder_kernel(d, "layers/glu", NULL);
    m->stream = decoder_matrix(d, F32, rows, w->width);
    m->halfway = decoder_matrix(d, F32, rows, w->width);
    m->normed = decoder_matrix(d, F16, rows, w->width);
    m->queries = decoder_matrix(d, F16, rows, w->heads * w->head_size);
    m->attended = decoder_matrix(d, F16, rows, w->heads * w->head_size);
    m->gate = decoder_matrix(d, F16, rows, w->hidden_width);
    m->up = decoder_matrix(d, F16, rows, w->hidden_width);
    m->hidden = decoder_matrix(d, F16, rows, w->hidden_width);
    m->keys = decoder_matrix(d, F16, w->block_count * rows, w->key_heads * w->head_size);
    m->values = decoder_matrix(d, F16, w->block_count * rows, w->key_heads * w->head_size);
}

void model_free(Model *m) {
    weights_free(&m->weights);
    free(m);
}

static void embed(Model *m, Array y) {
    Linear words = m->weights.words;
    Argument table = {"table", .array = words.weight};
    if (words.format != TILEC_FORMAT_DENSE)
        table = (Argument){"w", .array = split_rows(words.weight, gguf_block_bytes(words.format))};
    LAUNCH(m->embedding, {"tokens", .array = rows_of(m->decoder->tokens, 0, y.shape[0])}, table,
           {"y", .array = y});
}

static Array normalise(Model *m, Array weight, Array x) {
    Array y = rows_of(m->normed, 0, x.shape[0]);
    LAUNCH(m->rms_norm, {"x", .array = x}, {"weight", .array = weight},
           {"epsilon", .real = m->weights.epsilon}, {"y", .array = y});
    return y;
}

static Array linear(Model *m, Linear map, Array x, Array residual, Array y) {
    project(m->decoder, map, x, TILEC_ACTIVATION_IDENTITY, residual, y);
    return y;
}

static void rotate(Model *m, Array x) {
    LAUNCH(m->rope, {"x", .array = split_rows(x, m->weights.head_size)},
           {"positions", .array = rows_of(m->decoder->positions, 0, x.shape[0])},
           {"frequencies", .array = m->weights.frequencies});
}

static void run_block(Model *m, int number, Array x) {
    Decoder *d = m->decoder;
    const Block *block = &m->weights.blocks[number];
    int64_t count = x.shape[0], first = (int64_t)number * d->capacity;
    Array q = rows_of(m->queries, 0, count), attended = rows_of(m->attended, 0, count);
    Array k = rows_of(m->keys, first, d->length), v = rows_of(m->values, first, d->length);
    Array halfway = rows_of(m->halfway, 0, count), hidden = rows_of(m->hidden, 0, count),
          none = {0};

    Array normed = normalise(m, block->attention_norm, x);
    rotate(m, linear(m, block->q, normed, none, q));
    rotate(m, linear(m, block->k, normed, none, rows_of(k, d->length - count, count)));
    linear(m, block->v, normed, none, rows_of(v, d->length - count, count));
    attend(d, q, k, v, m->weights.head_size, attended);
    linear(m, block->attention_out, attended, x, halfway);

    normed = normalise(m, block->mlp_norm, halfway);
    Array gate = linear(m, block->gate, normed, none, rows_of(m->gate, 0, count));
    Array up = linear(m, block->up, normed, none, rows_of(m->up, 0, count));
    LAUNCH(m->glu, {"gate", .array = gate}, {"up", .array = up}, {"y", .array = hidden});
    linear(m, block->down, hidden, halfway, x);
}

Prediction model_extend(Model *m, const int32_t *tokens, int count) {
    decoder_append(m->decoder, tokens, count);
    Array x = rows_of(m->stream, 0, count);
    embed(m, x);
    for (int i = 0; i < m->weights.block_count; i++) run_block(m, i, x);
    Array last = normalise(m, m->weights.final_norm, rows_of(x, count - 1, 1));
    return predict(m->decoder, m->weights.logits, last);
}
