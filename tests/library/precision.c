#include "tests/library/precision.h"

#include <math.h>

const char *const activation_names[ACTIVATIONS] = {"IDENTITY", "RELU", "GELU", "GELU_TANH", "SILU"};

double keep(Precision precision, Elem elem, double value) {
    static const struct {
        int digits, least_exponent;
    } formats[ELEM_COUNT] = {[ELEM_F16] = {11, -24},
                             [ELEM_BF16] = {8, -133},
                             [ELEM_F32] = {24, -149},
                             [ELEM_E4M3] = {4, -9},
                             [ELEM_E5M2] = {3, -16}};
    if (precision == EXACT || !isfinite(value)) return value;
    if (!formats[elem].digits) return nearbyint(value);
    int exponent;
    frexp(value, &exponent);
    int last_place = (int)fmax(exponent - formats[elem].digits, formats[elem].least_exponent);
    return ldexp(nearbyint(ldexp(value, -last_place)), last_place);
}

double dot_product(Precision precision, const double *a, int64_t a_step, const double *b,
                   int64_t b_step, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum = keep_f32(precision, sum + a[i * a_step] * b[i * b_step]);
    return sum;
}

double activate(Precision precision, int activation, double x) {
    double inner = keep_f32(precision, sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    switch (activation) {
    case RELU: return fmax(x, 0);
    case GELU: return x / 2 * keep_f32(precision, 1 + erf(keep_f32(precision, x / sqrt(2))));
    case GELU_TANH: return x / 2 * keep_f32(precision, 1 + tanh(inner));
    case SILU: return x / keep_f32(precision, 1 + exp(-x));
    default: return x;
    }
}

double finish(Precision precision, const Epilogue *epilogue, double product, int64_t bias_index,
              int64_t index) {
    Elem elem = epilogue->elem;
    double x = keep(precision, elem, product);
    if (epilogue->bias) x = keep(precision, elem, x + epilogue->bias[bias_index]);
    x = keep(precision, elem, activate(precision, epilogue->activation, x));
    return epilogue->residual ? keep(precision, elem, x + epilogue->residual[index]) : x;
}

const char *epilogue_options(const Epilogue *epilogue) {
    return test_format("-DOT=%s -DBIAS=%d -DACTIVATION=%s -DRESIDUAL=%d", elem_name(epilogue->elem),
                       !!epilogue->bias, activation_names[epilogue->activation],
                       !!epilogue->residual);
}

void assert_accurate(const Tensor *got, Reference *reference, const void *problem) {
    int64_t count = tensor_elements(got);
    double *exact = doubles_new(count), *plain = doubles_new(count), plain_error = 0;
    reference(EXACT, problem, exact);
    reference(PLAIN, problem, plain);
    for (int64_t i = 0; i < count; i++) plain_error = fmax(plain_error, fabs(plain[i] - exact[i]));
    ck_assert(isfinite(plain_error));
    assert_close(got, exact, 2 * plain_error);
}

const double *values_if_any(const Tensor *tensor) {
    return tensor ? tensor_values(tensor) : NULL;
}
