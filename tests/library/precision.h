// Each reference is written once and run twice: in float64, and as the plain computation, which
// rounds the result of each operation to the tensors' type and keeps sums in f32.
#ifndef TILEC_TESTS_LIBRARY_PRECISION_H
#define TILEC_TESTS_LIBRARY_PRECISION_H

#include "tests/kernels.h"

typedef enum { EXACT, PLAIN } Precision;

// To nearest even if PLAIN. It owes nothing to the library's conversions.
double keep(Precision precision, Elem elem, double value);

static inline double keep_f32(Precision precision, double value) {
    return precision == PLAIN ? (float)value : value;
}

// `count` products of values that lie `a_step` and `b_step` apart.
double dot_product(Precision precision, const double *a, int64_t a_step, const double *b,
                   int64_t b_step, int64_t count);

enum { IDENTITY, RELU, GELU, GELU_TANH, SILU, ACTIVATIONS };
extern const char *const activation_names[ACTIVATIONS];
double activate(Precision precision, int activation, double x);

// What follows a product. `bias` and `residual` are NULL if absent.
typedef struct {
    Elem elem;
    int activation;
    const double *bias, *residual;
} Epilogue;
double finish(Precision precision, const Epilogue *epilogue, double product, int64_t bias_index,
              int64_t index);
// "-DOT=f16 -DBIAS=1 ..."
const char *epilogue_options(const Epilogue *epilogue);

// Gives the output's values in C order, with NaN where the kernel is to leave the poison.
typedef void Reference(Precision precision, const void *problem, double *result);
// Fails the test unless the largest error of `got` is within twice that of the plain computation.
void assert_accurate(const Tensor *got, Reference *reference, const void *problem);

// NULL for NULL.
const double *values_if_any(const Tensor *tensor);

#endif
