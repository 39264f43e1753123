// quantized.tile and gemv.tile against float64, with weights packed here as their files hold them.
#include "tests/library/precision.h"
#include "tests/library/trials.h"

#include <math.h>
#include <stdlib.h>

enum { DENSE, INT4, Q4_0, Q8_0, MXFP4_GGUF, MXFP4, BLOCK = 32 };
static const char *const format_names[] = {"DENSE", "INT4", "Q4_0", "Q8_0", "MXFP4_GGUF", "MXFP4"};
static const int block_bytes[] = {0, 16, 18, 34, 17, 16};
static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};

typedef struct {
    int format, group;
    bool has_zeros;
} Packing;

// Only gemv.tile takes the last.
static const Packing packings[] = {
    {INT4, 128, false}, {INT4, 32, true},    {INT4, 96, true},         {Q4_0, 128, false},
    {Q8_0, 128, false}, {MXFP4, 128, false}, {MXFP4_GGUF, 128, false}, {DENSE, 128, false}};

enum { PACKING, BF16, EPILOGUE, ODD, TILES };
static const int gemm_levels[] = {COUNT(packings) - 1, 2, 2, 2, 2, 0};
static const int gemv_levels[] = {COUNT(packings), 2, 2, 2, 2, 0};

typedef struct {
    Packing packing;
    Elem elem;
    int64_t m, n, k;
    Tensor *w, *scales, *zeros, *exponents;
    const double *a;
    double *weights;
    Epilogue epilogue;
    unsigned short seed[3];
} Problem;

static int draw(Problem *p, int limit) {
    return (int)(erand48(p->seed) * limit);
}

// Writes a little-endian f16 of either sign and of about 2^-6, and returns its value.
static double draw_scale(Problem *p, uint8_t *bytes) {
    int negative = draw(p, 2), exponent = 8 + draw(p, 3), fraction = draw(p, 1024);
    int bits = negative << 15 | exponent << 10 | fraction;
    bytes[0] = (uint8_t)bits, bytes[1] = (uint8_t)(bits >> 8);
    return ldexp(1024 + fraction, exponent - 25) * (negative ? -1 : 1);
}

static double draw_exponent(Problem *p, uint8_t *byte) {
    *byte = (uint8_t)(121 + draw(p, 6));
    return ldexp(1, *byte - 127);
}

static void draw_block(Problem *p, int64_t index, double scale, double zero) {
    int format = p->packing.format;
    uint8_t *bytes = (uint8_t *)p->w->data + index * block_bytes[format];
    if (format == Q4_0 || format == Q8_0) scale = draw_scale(p, bytes), bytes += 2;
    if (format == MXFP4_GGUF) scale = draw_exponent(p, bytes++);
    if (p->exponents) scale = draw_exponent(p, (uint8_t *)p->exponents->data + index);
    for (int i = 0; i < BLOCK; i++) {
        int code = draw(p, format == Q8_0 ? 256 : 16);
        double value = format == MXFP4 || format == MXFP4_GGUF ? e2m1[code] : code - zero;
        if (format == Q8_0)
            bytes[i] = (uint8_t)code, value = code < 128 ? code : code - 256;
        else if (format == Q4_0 || format == MXFP4_GGUF)
            bytes[i % 16] |= code << 4 * (i / 16);
        else
            bytes[i / 2] |= code << 4 * (i % 2);
        p->weights[index * BLOCK + i] = value * scale;
    }
}

static void draw_weights(Problem *p) {
    int format = p->packing.format, group = p->packing.group;
    if (format == DENSE) {
        p->w = random_tensor(2, p->elem, SHAPE(p->n, p->k));
        p->weights = tensor_values(p->w);
        return;
    }
    int64_t blocks = p->k / BLOCK, groups = (p->k + group - 1) / group;
    p->w = tensor_new(ELEM_U8, SHAPE(p->n, blocks, block_bytes[format]));
    p->weights = doubles_new(p->n * p->k);
    if (format == INT4) p->scales = random_tensor(3, p->elem, SHAPE(p->n, groups));
    if (format == MXFP4) p->exponents = tensor_new(ELEM_U8, SHAPE(p->n, blocks));
    if (p->packing.has_zeros) p->zeros = tensor_new(ELEM_U8, SHAPE(p->n, groups));
    for (int64_t i = 0; p->zeros && i < p->n * groups; i++) p->zeros->data[i] = (char)draw(p, 16);
    const double *scales = values_if_any(p->scales), *zeros = values_if_any(p->zeros);
    for (int64_t i = 0; i < p->n * blocks; i++) {
        int64_t at = i / blocks * groups + i % blocks * BLOCK / group;
        draw_block(p, i, scales ? scales[at] : 0, zeros ? zeros[at] : 8);
    }
}

static void reference(Precision precision, const void *problem, double *c) {
    const Problem *p = problem;
    double *weights = doubles_new(p->n * p->k);
    for (int64_t i = 0; i < p->n * p->k; i++) weights[i] = keep(precision, p->elem, p->weights[i]);
    for (int64_t i = 0; i < p->m * p->n; i++) {
        double x =
            dot_product(precision, p->a + i / p->n * p->k, 1, weights + i % p->n * p->k, 1, p->k);
        c[i] = finish(precision, &p->epilogue, x, i % p->n, i);
    }
}

static void try_product(const Trial *trial, const char *name, const char *tiles, int m, int n,
                        int k) {
    Problem p = {.packing = packings[trial->level[PACKING]], .m = m, .n = n, .k = k, .seed = {7}};
    p.elem = trial->level[BF16] ? ELEM_BF16 : ELEM_F16;
    draw_weights(&p);
    bool fused = trial->level[EPILOGUE];
    Elem out = fused ? ELEM_F32 : p.elem;
    Tensor *a = random_tensor(1, p.elem, SHAPE(m, k)), *c = poisoned_tensor(out, SHAPE(m, n));
    Tensor *bias = fused ? random_tensor(4, out, SHAPE(n)) : NULL;
    Tensor *residual = fused ? random_tensor(5, out, SHAPE(m, n)) : NULL;
    Tensor *b = p.packing.format == DENSE ? p.w : NULL, *w = b ? NULL : p.w;
    Tensor *scales = p.scales, *zeros = p.zeros, *exponents = p.exponents;
    p.a = tensor_values(a);
    p.epilogue =
        (Epilogue){out, fused ? SILU : IDENTITY, values_if_any(bias), values_if_any(residual)};
    launch_present(compile_example(trial, name, "-DFORMAT=%s -DGROUP=%d -DZEROS=%d %s %s",
                                   format_names[p.packing.format], p.packing.group, !!zeros,
                                   epilogue_options(&p.epilogue), tiles),
                   ARGUMENTS(TENSOR(a), OPTIONAL(b), OPTIONAL(w), OPTIONAL(scales), OPTIONAL(zeros),
                             OPTIONAL(exponents), OPTIONAL(bias), OPTIONAL(residual), TENSOR(c)));
    assert_accurate(c, reference, &p);
}

START_TEST(gemm_matches_float64) {
    Trial trial = trial_at(gemm_levels, _i);
    const char *tiles = trial.level[TILES] ? "-DBM=32 -DBN=16 -DBK=64 -DSTAGES=1"
                                           : "-DBM=16 -DBN=16 -DBK=32 -DSTAGES=2";
    try_product(&trial, "gemm/quantized", tiles, 37, trial.level[ODD] ? 21 : 40, 288);
}
END_TEST

START_TEST(gemv_matches_float64) {
    Trial trial = trial_at(gemv_levels, _i);
    const char *tiles = trial.level[TILES] ? "-DBM=2 -DBN=2 -DBK=64" : "-DBM=1 -DBN=4 -DBK=128";
    bool odd = trial.level[ODD], any_depth = packings[trial.level[PACKING]].format == DENSE;
    try_product(&trial, "gemm/gemv", tiles, 3, odd ? 21 : 40, odd && any_depth ? 301 : 416);
}
END_TEST

START_TEST(q4_0_with_a_partial_tile) {
    Trial trial = plain_trial(_i);
    while (packings[trial.level[PACKING]].format != Q4_0) trial.level[PACKING]++;
    try_product(&trial, "gemm/quantized", "-DBM=128 -DBN=128", 576, 512, 576);
}
END_TEST

// A row for each exponent, whose first weight is 1 and whose others are 0.
START_TEST(every_mxfp4_exponent_is_exact) {
    Trial trial = plain_trial(_i);
    Tensor *a = tensor_fill_with(tensor_new(ELEM_F32, SHAPE(1, BLOCK)), 1);
    Tensor *w = tensor_new(ELEM_U8, SHAPE(256, 1, 17)), *c = tensor_new(ELEM_F32, SHAPE(1, 256));
    double expected[256];
    for (int64_t i = 0; i < 256; i++) {
        w->data[17 * i] = (char)i, w->data[17 * i + 1] = 2;
        expected[i] = i == 255 ? NAN : ldexp(1, (int)i - 127);
    }
    launch(compile_example(&trial, "gemm/gemv", "-DFORMAT=MXFP4_GGUF -DBK=32"),
           ARGUMENTS(TENSOR(a), TENSOR(w), TENSOR(c)));
    assert_close(c, expected, 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: quantised weights");
    TCase *cases = tcase_create("quantized");
    tcase_add_loop_test(cases, gemm_matches_float64, 0, trial_count(gemm_levels));
    tcase_add_loop_test(cases, gemv_matches_float64, 0, trial_count(gemv_levels));
    tcase_add_loop_test(cases, q4_0_with_a_partial_tile, 0, test_family_count());
    tcase_add_loop_test(cases, every_mxfp4_exponent_is_exact, 0, test_family_count());
    suite_add_tcase(suite, cases);
    return suite;
}
