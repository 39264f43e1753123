// examples/llama on a tiny random model against float64, and what it says of bad input.
// `make test-models` runs it on SmolLM2.
#include "tests/library/stored_weights.h"
#include "tests/library/trials.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 48, WIDTH = 64, HIDDEN = 256, HEAD = 16, HEADS = 4, KEY_HEADS = 2, BLOCKS = 2 };
enum { KEYS = KEY_HEADS * HEAD, PROMPT = 5, STEPS = 3, LENGTH = PROMPT + STEPS };
static const int prompt[PROMPT] = {7, 41, 0, 7, 23};
static const float EPSILON = 1e-5F, ROPE_BASE = 100;

// ---- The file

enum { GGUF_U32 = 4, GGUF_F32 = 6, GGUF_TEXT = 8, GGUF_ARRAY = 9, ALIGNMENT = 32 };
enum { TENSOR_F32 = 0, TENSOR_Q8_0 = 8, TENSOR_Q2_K = 10, TENSOR_Q4_K = 12, MOST_BYTES = 1 << 18 };

typedef struct {
    char bytes[MOST_BYTES];
    size_t size;
    uint64_t count;
} Part;

typedef struct {
    Part values, entries, tensors;
} File;

static void put(Part *part, const void *bytes, size_t size) {
    ck_assert_uint_le(part->size + size + ALIGNMENT, MOST_BYTES);
    memcpy(part->bytes + part->size, bytes, size);
    part->size += size;
}

static void put_integer(Part *part, uint64_t value, size_t size) {
    put(part, &value, size);
}

static void put_text(Part *part, const char *text) {
    put_integer(part, strlen(text), 8), put(part, text, strlen(text));
}

static Part *put_key(File *file, const char *key, int type) {
    file->values.count++;
    put_text(&file->values, key), put_integer(&file->values, (uint64_t)type, 4);
    return &file->values;
}

static void put_tensor(File *file, const char *name, int type, const Tensor *tensor,
                       int64_t columns) {
    Part *entries = &file->entries;
    entries->count++;
    put_text(entries, test_format("%s.weight", name));
    put_integer(entries, tensor->rank > 1 ? 2 : 1, 4), put_integer(entries, (uint64_t)columns, 8);
    if (tensor->rank > 1) put_integer(entries, (uint64_t)tensor->shape[0], 8);
    put_integer(entries, (uint64_t)type, 4), put_integer(entries, file->tensors.size, 8);
    put(&file->tensors, tensor->data, (size_t)(tensor_elements(tensor) * elem_bytes(tensor->elem)));
    file->tensors.size = (size_t)round_up((int)file->tensors.size, ALIGNMENT);
}

// Without its last `missing` bytes.
static const char *write_file(const File *file, size_t missing) {
    Part *all = test_allocate(sizeof *all);
    put(all, "GGUF", 4), put_integer(all, 3, 4);
    put_integer(all, file->entries.count, 8), put_integer(all, file->values.count, 8);
    put(all, file->values.bytes, file->values.size),
        put(all, file->entries.bytes, file->entries.size);
    all->size = (size_t)round_up((int)all->size, ALIGNMENT);
    put(all, file->tensors.bytes, file->tensors.size);
    return test_write("model.gguf", all->bytes, all->size - missing);
}

// ---- The model

typedef struct {
    const double *attention_norm, *mlp_norm;
    StoredWeights q, k, v, out, gate, up, down;
} Layer;

typedef struct {
    File file;
    StoredWeights words;
    const double *final_norm;
    Layer layers[BLOCKS];
} Model;

// Small, since the random weights that follow are large.
static const double *add_norm(File *file, const char *name) {
    Tensor *norm = random_tensor((unsigned)file->entries.count, ELEM_F32, SHAPE(WIDTH));
    double *values = tensor_values(norm);
    for (int i = 0; i < WIDTH; i++) values[i] /= 16;
    put_tensor(file, name, TENSOR_F32, tensor_fill(norm, values), WIDTH);
    return values;
}

// The last of several that are drawn, so that no two matrices are alike.
static StoredWeights add_matrix(File *file, const char *name, int64_t rows, int64_t columns) {
    bool deep = columns == HIDDEN;
    int64_t skipped = (int64_t)file->entries.count;
    StoredWeights w =
        draw_weights(packings[packing_of(deep ? TILEC_FORMAT_Q4_K : TILEC_FORMAT_Q8_0)], ELEM_F16,
                     0, skipped + rows, columns);
    w.n = w.codes->shape[0] = rows;
    w.codes->data += skipped * w.codes->strides[0];
    w.values += skipped * columns, w.rounded += skipped * columns;
    put_tensor(file, name, deep ? TENSOR_Q4_K : TENSOR_Q8_0, w.codes, columns);
    return w;
}

static void describe_model(File *file, const char *architecture) {
    put_text(put_key(file, "general.architecture", GGUF_TEXT), architecture);
    Part *array = put_key(file, "tokenizer.ggml.tokens", GGUF_ARRAY);
    put_integer(array, GGUF_TEXT, 4), put_integer(array, 2, 8), put_text(array, "a"),
        put_text(array, "bc");
    put_integer(put_key(file, "llama.block_count", GGUF_U32), BLOCKS, 4);
    put_integer(put_key(file, "llama.context_length", GGUF_U32), LENGTH, 4);
    put_integer(put_key(file, "llama.embedding_length", GGUF_U32), WIDTH, 4);
    put_integer(put_key(file, "llama.feed_forward_length", GGUF_U32), HIDDEN, 4);
    put_integer(put_key(file, "llama.attention.head_count", GGUF_U32), HEADS, 4);
    put_integer(put_key(file, "llama.attention.head_count_kv", GGUF_U32), KEY_HEADS, 4);
    put(put_key(file, "llama.attention.layer_norm_rms_epsilon", GGUF_F32), &EPSILON, 4);
    put(put_key(file, "llama.rope.freq_base", GGUF_F32), &ROPE_BASE, 4);
}

static Model *draw_model(const char *architecture) {
    Model *m = test_allocate(sizeof *m);
    File *file = &m->file;
    describe_model(file, architecture);
    m->words = add_matrix(file, "token_embd", WORDS, WIDTH);
    m->final_norm = add_norm(file, "output_norm");
    for (int i = 0; i < BLOCKS; i++) {
        Layer *l = &m->layers[i];
        l->attention_norm = add_norm(file, test_format("blk.%d.attn_norm", i));
        l->mlp_norm = add_norm(file, test_format("blk.%d.ffn_norm", i));
        l->q = add_matrix(file, test_format("blk.%d.attn_q", i), WIDTH, WIDTH);
        l->k = add_matrix(file, test_format("blk.%d.attn_k", i), KEYS, WIDTH);
        l->v = add_matrix(file, test_format("blk.%d.attn_v", i), KEYS, WIDTH);
        l->out = add_matrix(file, test_format("blk.%d.attn_output", i), WIDTH, WIDTH);
        l->gate = add_matrix(file, test_format("blk.%d.ffn_gate", i), HIDDEN, WIDTH);
        l->up = add_matrix(file, test_format("blk.%d.ffn_up", i), HIDDEN, WIDTH);
        l->down = add_matrix(file, test_format("blk.%d.ffn_down", i), WIDTH, HIDDEN);
    }
    return m;
}

// ---- The reference

typedef struct {
    Precision precision;
    const double *keys[BLOCKS][LENGTH], *values[BLOCKS][LENGTH];
} Run;

static double half(const Run *run, double value) {
    return keep(run->precision, ELEM_F16, value);
}

static double *normalised(const Run *run, const double *x, const double *weight) {
    double *y = doubles_new(WIDTH), mean = dot_product(run->precision, x, 1, x, 1, WIDTH) / WIDTH;
    for (int i = 0; i < WIDTH; i++) y[i] = half(run, x[i] / sqrt(mean + EPSILON) * weight[i]);
    return y;
}

static double *mapped(const Run *run, const StoredWeights *w, const double *x,
                      const double *residual) {
    double *y = doubles_new(w->n);
    for (int i = 0; i < w->n; i++)
        y[i] = half(run, half(run, weighted_sum(run->precision, w, x, i)) +
                             (residual ? residual[i] : 0));
    return y;
}

static double *rotated(const Run *run, double *x, int size, int position) {
    for (int i = 0; i < size; i += 2) {
        double angle = position * pow(ROPE_BASE, -(double)(i % HEAD) / HEAD), real = x[i];
        x[i] = half(run, real * cos(angle) - x[i + 1] * sin(angle));
        x[i + 1] = half(run, real * sin(angle) + x[i + 1] * cos(angle));
    }
    return x;
}

static double *attended(const Run *run, int block, const double *q, int position) {
    double *y = doubles_new(WIDTH);
    for (int64_t head = 0; head < HEADS; head++) {
        int64_t own = head * HEAD, shared = head / (HEADS / KEY_HEADS) * HEAD;
        double powers[LENGTH], total = 0;
        for (int j = 0; j <= position; j++) {
            double score =
                dot_product(run->precision, q + own, 1, run->keys[block][j] + shared, 1, HEAD);
            total += powers[j] = exp(half(run, score) / sqrt(HEAD));
        }
        for (int i = 0; i < HEAD; i++) {
            for (int j = 0; j <= position; j++)
                y[own + i] += half(run, powers[j] / total) * run->values[block][j][shared + i];
            y[own + i] = half(run, y[own + i]);
        }
    }
    return y;
}

static double *logits_after(Run *run, const Model *m, int64_t token, int position) {
    const double *x = m->words.values + token * WIDTH;
    for (int block = 0; block < BLOCKS; block++) {
        const Layer *l = &m->layers[block];
        double *normed = normalised(run, x, l->attention_norm);
        double *q = rotated(run, mapped(run, &l->q, normed, NULL), WIDTH, position);
        run->keys[block][position] = rotated(run, mapped(run, &l->k, normed, NULL), KEYS, position);
        run->values[block][position] = mapped(run, &l->v, normed, NULL);
        x = mapped(run, &l->out, attended(run, block, q, position), x);
        normed = normalised(run, x, l->mlp_norm);
        double *gate = mapped(run, &l->gate, normed, NULL), *up = mapped(run, &l->up, normed, NULL);
        for (int i = 0; i < HIDDEN; i++)
            up[i] = half(run, half(run, activate(run->precision, SILU, gate[i])) * up[i]);
        x = mapped(run, &l->down, up, x);
    }
    return mapped(run, &m->words, normalised(run, x, m->final_norm), NULL);
}

// ---- The program

static Outcome run_program(const char *path, const char *rest) {
    return test_shell(BUILD_DIR "/examples/llama/llama --device=%s %s %s",
                      test_gpu() ? test_gpu() : "sim", path, rest);
}

START_TEST(gives_the_greedy_tokens_of_float64) {
    const Model *m = draw_model("llama");
    const char *arguments = test_format("--steps=%d %s", STEPS,
                                        test_gpu() ? ""
                                        : _i       ? "--target=gfx1100"
                                                   : "--target=gfx1201");
    for (int i = 0; i < PROMPT; i++) arguments = test_format("%s %d", arguments, prompt[i]);
    Outcome outcome = run_program(write_file(&m->file, 0), arguments);
    ck_assert_msg(outcome.status == 0, "%s", outcome.output);

    Run exact = {.precision = EXACT}, plain = {.precision = PLAIN};
    const char *line = outcome.output;
    for (int position = 0, best = 0; position < LENGTH - 1; position++) {
        int token = position < PROMPT ? prompt[position] : best;
        const double *logits = logits_after(&exact, m, token, position);
        const double *rough = logits_after(&plain, m, token, position);
        if (position < PROMPT - 1) continue;
        double plain_error = 0;
        for (int i = 0; i < WORDS; i++) {
            if (logits[i] > logits[best]) best = i;
            plain_error = fmax(plain_error, fabs(rough[i] - logits[i]));
        }
        char *logit;
        ck_assert_ptr_nonnull(line = strchr(line, '\n'));
        ck_assert_msg(strtol(++line, &logit, 10) == best, "not token %d in %s", best,
                      outcome.output);
        ck_assert_double_eq_tol(strtod(logit, NULL), logits[best], 2 * plain_error);
    }
}
END_TEST

static void expect_refusal(const char *path, const char *rest, const char *reason) {
    Outcome outcome = run_program(path, rest);
    assert_contains(outcome.output, reason);
    ck_assert_int_eq(outcome.status, 1);
}

START_TEST(bad_input_is_refused_with_its_cause) {
    Model *m = draw_model("llama");
    File *file = &m->file;
    expect_refusal(test_path("absent"), "1", "No such file");
    expect_refusal("Makefile", "1", "not a GGUF file");
    expect_refusal(test_write("short", "GGUF\3\0\0\0\1", 9), "1", "cut short");
    expect_refusal(write_file(&draw_model("qwen2")->file, 0), "1", "is not 'llama'");
    expect_refusal(write_file(file, 40), "1", "'blk.1.ffn_down.weight' in");
    expect_refusal(write_file(file, 0), "48", "token 48 is not among the model's 48");
    expect_refusal(write_file(file, 0), "--steps=8 1", "exceed the model's 8 positions");
    put_tensor(file, "blk.0.extra", TENSOR_F32, tensor_new(ELEM_F32, SHAPE(8)), 8);
    expect_refusal(write_file(file, 0), "1", "'blk.0.extra.weight', which this program does not");
    put_tensor(file, "output", TENSOR_Q2_K, m->words.codes, WIDTH);
    expect_refusal(write_file(file, 0), "1", "has GGUF's type 10, but only F16");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: the Llama example");
    TCase *cases = tcase_create("llama");
    tcase_add_loop_test(cases, gives_the_greedy_tokens_of_float64, 0,
                        is_wide() ? test_family_count() : 1);
    tcase_add_test(cases, bad_input_is_refused_with_its_cause);
    suite_add_tcase(suite, cases);
    return suite;
}
