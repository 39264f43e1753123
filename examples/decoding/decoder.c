#include "decoder.h"

#include <stdio.h>
#include <stdlib.h>

tilec_kernel *decoder_kernel(Decoder *d, const char *name, const char *option) {
    char path[4096];
    if (snprintf(path, sizeof path, "%s/%s.tile", d->library, name) >= (int)sizeof path)
        fail("the path of the kernels is too long");
    if (d->kernel_count == MOST_OWNED) fail("a model has over %d kernels", MOST_OWNED);
    tilec_kernel **kernel = &d->kernels[d->kernel_count++];
    check(tilec_compile_file(d->device, path, (const char *[]){option, NULL}, kernel));
    return *kernel;
}

Array decoder_matrix(Decoder *d, Type type, int64_t rows, int64_t columns) {
    if (d->array_count == MOST_OWNED) fail("a model has over %d arrays", MOST_OWNED);
    return d->arrays[d->array_count++] = matrix_new(d->device, type, rows, columns);
}

Decoder decoder_new(tilec_device *device, const char *library, int capacity, int64_t words) {
    Decoder d = {.device = device, .library = library, .capacity = capacity};
    d.top_k = decoder_kernel(&d, "layers/top_k", NULL);
    d.logits = decoder_matrix(&d, F32, 1, words);
    d.best_logit = decoder_matrix(&d, F32, 1, 1);
    d.best_token = decoder_matrix(&d, I32, 1, 1);
    d.tokens = vector_new(device, I32, capacity);
    d.positions = vector_new(device, I32, capacity);
    d.workspace = vector_new(device, U8, 1);
    return d;
}

void decoder_free(Decoder *d) {
    for (int i = 0; i < d->kernel_count; i++) tilec_kernel_free(d->kernels[i]);
    for (int i = 0; i < d->array_count; i++) array_free(d->arrays[i]);
    array_free(d->tokens), array_free(d->positions), array_free(d->workspace);
}

void decoder_append(Decoder *d, const int32_t *tokens, int count) {
    if (count < 1 || count > d->capacity - d->length) fail("no room for %d more tokens", count);
    int32_t *places = allocate((size_t)count * sizeof *places);
    for (int i = 0; i < count; i++) places[i] = d->length++;
    array_write(rows_of(d->tokens, 0, count), tokens);
    array_write(rows_of(d->positions, 0, count), places);
    free(places);
}

void linear_free(Linear map) {
    array_free(map.weight);
    if (map.bias.data) array_free(map.bias);
}

// One workspace serves all calls, since they run one after the other.
static void *workspace_of(Decoder *d, size_t bytes) {
    if (bytes > array_bytes(d->workspace)) {
        check(tilec_stream_wait(d->device, NULL));
        array_free(d->workspace);
        d->workspace = vector_new(d->device, U8, (int64_t)bytes);
    }
    return d->workspace.data;
}

void project(Decoder *d, Linear map, Array x, tilec_activation activation, Array residual,
             Array y) {
    DLTensor a = describe(&x), b = describe(&map.weight), c = describe(&y);
    DLTensor bias = describe(&map.bias), added = describe(&residual);
    tilec_gemm_options options = tilec_gemm_defaults(d->device);
    options.a = &a, options.b = &b, options.c = &c;
    options.format = map.format;
    options.bias = bias.data ? &bias : NULL;
    options.activation = activation;
    options.residual = added.data ? &added : NULL;
    check(tilec_gemm_workspace(&options, &options.workspace_bytes));
    options.workspace = workspace_of(d, options.workspace_bytes);
    check(tilec_gemm(&options, NULL));
}

void attend(Decoder *d, Array q, Array k, Array v, int64_t head_size, Array y) {
    enum { TENSORS = 4 };
    const Array arrays[TENSORS] = {q, k, v, y};
    int64_t shapes[TENSORS][4];
    DLTensor tensors[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        int64_t *shape = shapes[i];
        shape[0] = 1, shape[1] = arrays[i].shape[0];
        shape[2] = arrays[i].shape[1] / head_size, shape[3] = head_size;
        tensors[i] = tilec_tensor(d->device, arrays[i].data, "f16", 4, shape);
    }
    tilec_fmha_options options = tilec_fmha_defaults(d->device);
    options.q = &tensors[0], options.k = &tensors[1], options.v = &tensors[2],
    options.o = &tensors[3];
    options.causal = options.split_forward = true;
    check(tilec_fmha_workspace(&options, TILEC_FMHA_FORWARD, &options.workspace_bytes));
    options.workspace = workspace_of(d, options.workspace_bytes);
    check(tilec_fmha_forward(&options, NULL));
}

Prediction predict(Decoder *d, Linear map, Array row) {
    project(d, map, row, TILEC_ACTIVATION_IDENTITY, (Array){0}, d->logits);
    LAUNCH(d->top_k, {"x", .array = d->logits}, {"values", .array = d->best_logit},
           {"indices", .array = d->best_token});
    Prediction best;
    array_read(d->best_token, &best.token), array_read(d->best_logit, &best.logit);
    return best;
}
