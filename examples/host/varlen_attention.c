// Causal attention over sequences of different lengths, with Q, K and V packed in one array, as a
// fused projection leaves them. Prints the error against a plain reference.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tilec.h>

enum { SEQUENCES = 4, TOKENS = 200, LONGEST = 130, HEADS = 2, HEAD_SIZE = 64 };
enum { Q, K, V };
#define ALLOWED_ERROR 2e-3 // two steps of f16, for results below 2

static const int32_t starts[SEQUENCES + 1] = {0, 130, 130, 131, TOKENS};
static _Float16 qkv[TOKENS][3][HEADS][HEAD_SIZE], result[TOKENS][HEADS][HEAD_SIZE];

static void check(tilec_error *error) {
    if (!error) return;
    fputs(tilec_error_message(error), stderr);
    exit(1);
}

static void *upload(tilec_device *device, const void *host, size_t bytes) {
    void *memory;
    check(tilec_memory_allocate(device, bytes, &memory));
    check(tilec_copy_to_device(device, NULL, memory, host, bytes));
    return memory;
}

static void attend(tilec_device *device) {
    const int64_t shape[] = {TOKENS, HEADS, HEAD_SIZE}, offset_count = SEQUENCES + 1;
    int64_t packed_strides[] = {3 * HEADS * HEAD_SIZE, HEAD_SIZE, 1};
    DLTensor q = tilec_tensor(device, upload(device, qkv, sizeof qkv), "f16", 3, shape);
    q.strides = packed_strides;
    DLTensor k = q, v = q;
    k.byte_offset = K * sizeof qkv[0][0];
    v.byte_offset = V * sizeof qkv[0][0];
    DLTensor o = tilec_tensor(device, upload(device, result, sizeof result), "f16", 3, shape);
    DLTensor offsets =
        tilec_tensor(device, upload(device, starts, sizeof starts), "i32", 1, &offset_count);

    tilec_fmha_options options = tilec_fmha_defaults(device);
    options.q = &q, options.k = &k, options.v = &v, options.o = &o;
    options.cu_seqlens_q = options.cu_seqlens_k = &offsets;
    options.max_seqlen_q = options.max_seqlen_k = LONGEST;
    options.causal = true;
    check(tilec_fmha_forward(&options, NULL));

    check(tilec_copy_to_host(device, NULL, result, o.data, sizeof result));
    tilec_memory_free(device, q.data);
    tilec_memory_free(device, o.data);
    tilec_memory_free(device, offsets.data);
}

// Against float64. A NaN counts as infinite.
static double token_error(int first, int token, int head) {
    double sums[HEAD_SIZE] = {0}, total = 0, worst = 0;
    for (int key = first; key <= token; key++) {
        double score = 0;
        for (int d = 0; d < HEAD_SIZE; d++)
            score += (double)qkv[token][Q][head][d] * (double)qkv[key][K][head][d];
        double weight = exp(score / sqrt(HEAD_SIZE));
        total += weight;
        for (int d = 0; d < HEAD_SIZE; d++) sums[d] += weight * (double)qkv[key][V][head][d];
    }
    for (int d = 0; d < HEAD_SIZE; d++) {
        double error = fabs((double)result[token][head][d] - sums[d] / total);
        worst = isnan(error) ? INFINITY : fmax(worst, error);
    }
    return worst;
}

int main(void) {
    for (size_t i = 0; i < sizeof qkv / sizeof(_Float16); i++)
        ((_Float16 *)qkv)[i] = (_Float16)(4 * drand48() - 2);
    tilec_device *device;
    check(tilec_device_open("auto", NULL, &device));
    attend(device);

    double worst = 0;
    for (int s = 0; s < SEQUENCES; s++)
        for (int token = starts[s]; token < starts[s + 1]; token++)
            for (int h = 0; h < HEADS; h++) worst = fmax(worst, token_error(starts[s], token, h));
    printf("%d sequences of %d tokens in all, on %s; largest error against float64: %.2e\n",
           SEQUENCES, TOKENS, tilec_device_name(device), worst);
    tilec_device_close(device);
    return worst <= ALLOWED_ERROR ? 0 : 1;
}
