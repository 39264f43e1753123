#include "weights.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_SIZE = 1 << 24, MOST_BLOCKS = 4096 };

typedef struct {
    Gguf *file;
    tilec_device *device;
    char block[20]; // what the names of its tensors start with
} Reader;

static int64_t read_size(const Reader *r, const char *key, double otherwise, int64_t most) {
    double size = gguf_number(r->file, key, otherwise);
    if (size < 1 || size > (double)most || size != floor(size))
        fail("'%s' cannot be %g", key, size);
    return (int64_t)size;
}

static Array read_norm(const Reader *r, const char *part, int64_t size) {
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", r->block, part);
    const float *values = gguf_vector(r->file, name, size);
    Array norm = vector_new(r->device, F32, size);
    array_write(norm, values);
    return norm;
}

static Linear read_linear(const Reader *r, const char *part, int64_t outputs, int64_t inputs) {
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", r->block, part);
    return gguf_matrix(r->file, r->device, name, outputs, inputs);
}

static void read_sizes(const Reader *r, Weights *w) {
    if (!gguf_text_is(r->file, "general.architecture", "llama"))
        fail("the model's 'general.architecture' is not 'llama'");
    w->block_count = (int)read_size(r, "llama.block_count", NAN, MOST_BLOCKS);
    w->width = read_size(r, "llama.embedding_length", NAN, LARGEST_SIZE);
    w->hidden_width = read_size(r, "llama.feed_forward_length", NAN, LARGEST_SIZE);
    w->positions = read_size(r, "llama.context_length", NAN, INT32_MAX);
    w->heads = read_size(r, "llama.attention.head_count", NAN, w->width);
    w->key_heads = read_size(r, "llama.attention.head_count_kv", (double)w->heads, w->heads);
    w->head_size =
        read_size(r, "llama.attention.key_length", (double)w->width / (double)w->heads, w->width);
    w->epsilon = gguf_number(r->file, "llama.attention.layer_norm_rms_epsilon", NAN);
    if (w->epsilon <= 0) fail("the norms' epsilon cannot be %g", w->epsilon);
}

// Llama 3 slows some pairs down, by factors in a tensor.
static Array read_frequencies(const Reader *r, int64_t head_size) {
    int64_t rotated = read_size(r, "llama.rope.dimension_count", (double)head_size, head_size);
    if (rotated % 2) fail("an odd number of a head's elements cannot rotate in pairs");
    if (gguf_number(r->file, "llama.rope.scaling.factor", 1) != 1)
        fail("'llama.rope.scaling.factor' is not supported");
    double base = gguf_number(r->file, "llama.rope.freq_base", 10000);
    const char *name = "rope_freqs.weight";
    const float *factors =
        gguf_rows(r->file, name) ? gguf_vector(r->file, name, rotated / 2) : NULL;
    Array frequencies = vector_new(r->device, F32, rotated / 2);
    float *values = allocate(array_bytes(frequencies));
    for (int64_t i = 0; i < rotated / 2; i++)
        values[i] =
            (float)(pow(base, -2.0 * (double)i / (double)rotated) / (factors ? factors[i] : 1));
    array_write(frequencies, values);
    free(values);
    return frequencies;
}

static Block read_block(Reader r, const Weights *w, int number) {
    snprintf(r.block, sizeof r.block, "blk.%d.", number);
    int64_t queries = w->heads * w->head_size, keys = w->key_heads * w->head_size;
    return (Block){.attention_norm = read_norm(&r, "attn_norm", w->width),
                   .q = read_linear(&r, "attn_q", queries, w->width),
                   .k = read_linear(&r, "attn_k", keys, w->width),
                   .v = read_linear(&r, "attn_v", keys, w->width),
                   .attention_out = read_linear(&r, "attn_output", w->width, queries),
                   .mlp_norm = read_norm(&r, "ffn_norm", w->width),
                   .gate = read_linear(&r, "ffn_gate", w->hidden_width, w->width),
                   .up = read_linear(&r, "ffn_up", w->hidden_width, w->width),
                   .down = read_linear(&r, "ffn_down", w->width, w->hidden_width)};
}

Weights weights_read(tilec_device *device, const char *path) {
    Reader r = {.file = gguf_open(path), .device = device};
    Weights w = {0};
    read_sizes(&r, &w);
    int64_t words = gguf_rows(r.file, "token_embd.weight");
    w.words = read_linear(&r, "token_embd", words, w.width);
    w.logits =
        gguf_rows(r.file, "output.weight") ? read_linear(&r, "output", words, w.width) : w.words;
    w.frequencies = read_frequencies(&r, w.head_size);
    w.final_norm = read_norm(&r, "output_norm", w.width);
    w.blocks = allocate((size_t)w.block_count * sizeof(Block));
    for (int i = 0; i < w.block_count; i++) w.blocks[i] = read_block(r, &w, i);
    gguf_close(r.file);
    return w;
}

void weights_free(Weights *w) {
    for (Block *block = w->blocks; block < w->blocks + w->block_count; block++) {
        array_free(block->attention_norm), array_free(block->mlp_norm);
        linear_free(block->q), linear_free(block->k), linear_free(block->v);
        linear_free(block->attention_out);
        linear_free(block->gate), linear_free(block->up), linear_free(block->down);
    }
    free(w->blocks);
    if (w->logits.weight.data != w->words.weight.data) linear_free(w->logits);
    linear_free(w->words), array_free(w->frequencies), array_free(w->final_norm);
}
