// What the benchmarks share. They run from the repository root, and fail if they miss a target.
#ifndef TILEC_BENCH_BENCH_H
#define TILEC_BENCH_BENCH_H

#include "runtime/tilec.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(tilec_error *error) {
    if (!error) return;
    fputs(tilec_error_message(error), stderr);
    exit(EXIT_FAILURE);
}

static inline bool report(const char *what, double figure, double most, const char *unit) {
    printf("%s, measured on this CPU: %.3g %s (%s %.3g)\n", what, figure, unit,
           figure <= most ? "target" : "MISSED the target of", most);
    return figure <= most;
}

enum { ATTENTION_TENSORS = 5, ATTENTION_ARGUMENTS = 6 };

typedef struct {
    DLTensor tensors[ATTENTION_TENSORS];
    tilec_argument arguments[ATTENTION_ARGUMENTS];
    size_t head_elements, bytes;
} Attention;

// With B=1, H=24, N=4096 and D=64, in f16.
static inline void attention_allocate(tilec_device *device, Attention *attention) {
    static const int64_t shape[] = {1, 24, 4096, 64};
    const char *names[] = {"q", "k", "v", "o", "lse"};
    *attention = (Attention){.head_elements = (size_t)(shape[1] * shape[2] * shape[3])};
    for (int i = 0; i < ATTENTION_TENSORS; i++) {
        bool lse = i == ATTENTION_TENSORS - 1;
        size_t bytes = lse ? (size_t)(shape[1] * shape[2] * 4) : attention->head_elements * 2;
        attention->tensors[i] = tilec_tensor(device, NULL, lse ? "f32" : "f16", lse ? 3 : 4, shape);
        check(tilec_memory_allocate(device, bytes, &attention->tensors[i].data));
        attention->arguments[i] = tilec_tensor_argument(names[i], &attention->tensors[i]);
        attention->bytes += bytes;
    }
    attention->arguments[ATTENTION_TENSORS] = tilec_real_argument("scale", 0.125);
}

#endif
