// tilec_gemm: each way that it may take against float64, how it chooses, and what it refuses.
#include "tests/library/stored_weights.h"
#include "tests/library/trials.h"
#include "tests/runtime/allocations.h"

#include <math.h>
#include <stdlib.h>

#define F(name) TILEC_FORMAT_##name

enum { EXPERTS = 8, SLOTS = 2 };

typedef struct {
    tilec_format format;
    int m, n, k;
    bool has_g_idx, one_group;
    bool flat;       // rows of bytes, with no axis for the blocks
    bool by_columns; // a and b are stored transposed
    bool int8;       // with a scale for each row and column
    bool fused;
    enum { NO_EXPERTS, BY_SLOTS, SUMMED } experts;
    int splits;
} Case;

static const Case cases[] = {
    {F(DENSE), 2, 40, 300, .fused = true},
    {F(DENSE), 9, 48, 1056, .fused = true, .by_columns = true},
    {F(Q4_0), 1, 24, 1280, .flat = true},
    {F(GPTQ), 1, 264, 288, .has_g_idx = true, .fused = true},
    {F(Q6_K), 9, 24, 1024, .flat = true},
    {F(Q8_0), 1, 24, 256, .flat = true, .fused = true, .experts = SUMMED},
    {F(INT4), 9, 24, 96, .one_group = true, .fused = true, .experts = SUMMED},
    // Only if is_wide(), and then each format too.
    {F(DENSE), 37, 40, 96, .fused = true},
    {F(DENSE), 3, 40, 96, .by_columns = true},
    {F(DENSE), 37, 40, 96, .int8 = true},
    {F(DENSE), 2, 48, 1024, .int8 = true, .fused = true},
    {F(DENSE), 2, 40, 300, .splits = 2},
    {F(Q4_K), 2, 24, 2560, .fused = true, .splits = 4},
    {F(Q4_0), 1, 24, 2560, .flat = true, .splits = 2},
    {F(MXFP4_GGUF), 1, 24, 512, .flat = true, .experts = BY_SLOTS},
    {F(DENSE), 21, 24, 96, .fused = true, .experts = BY_SLOTS},
    {F(AWQ), 21, 24, 96, .one_group = true, .experts = BY_SLOTS},
};
enum { USUAL_CASES = 7 };

typedef struct {
    Case c;
    StoredWeights weights;
    const double *a, *experts, *expert_weights, *a_scale, *b_scale;
    Epilogue epilogue;
    Tensor *result;
    tilec_gemm_options options;
} Problem;

static double product_at(Precision precision, const Problem *p, int64_t row, int64_t output) {
    double x = weighted_sum(precision, &p->weights, p->a + row * p->c.k, output);
    return p->c.int8 ? keep_f32(precision, x * p->a_scale[row]) * p->b_scale[output] : x;
}

static double summed_slots(Precision precision, const Problem *p, int64_t row, int64_t column) {
    Epilogue each = {p->epilogue.elem, p->epilogue.activation, p->epilogue.bias, NULL};
    double sum = 0;
    for (int64_t pair = row * SLOTS; pair < (row + 1) * SLOTS; pair++) {
        if (p->experts[pair] < 0) continue;
        int64_t output = (int64_t)p->experts[pair] * p->c.n + column;
        double x = finish(precision, &each, product_at(precision, p, row, output), output, 0);
        sum = keep_f32(precision, sum + p->expert_weights[pair] * x);
    }
    Epilogue last = {p->epilogue.elem, IDENTITY, NULL, p->epilogue.residual};
    return finish(precision, &last, sum, 0, row * p->c.n + column);
}

static void reference(Precision precision, const void *problem, double *c) {
    const Problem *p = problem;
    for (int64_t i = 0; i < tensor_elements(p->result); i++) {
        int64_t row = i / p->c.n, column = i % p->c.n;
        int64_t e = p->c.experts == BY_SLOTS ? (int64_t)p->experts[row] : 0;
        int64_t output = e * p->c.n + column;
        if (p->c.experts == SUMMED)
            c[i] = summed_slots(precision, p, row, column);
        else if (e < 0)
            c[i] = NAN;
        else
            c[i] =
                finish(precision, &p->epilogue, product_at(precision, p, row, output), output, i);
    }
}

static DLTensor *described(const Tensor *tensor) {
    return tensor ? (DLTensor *)tensor_argument("", tensor).tensor : NULL;
}

static Tensor *stored_by_columns(const Tensor *matrix) {
    int64_t rows = matrix->shape[0], columns = matrix->shape[1];
    return tensor_fill(tensor_strided(matrix->elem, SHAPE(rows, columns), (int64_t[]){1, rows}),
                       tensor_values(matrix));
}

static void describe_weights(Problem *p, Elem elem) {
    Case c = p->c;
    Packing packing = packings[packing_of(c.format)];
    packing.has_g_idx = c.has_g_idx;
    if (c.one_group) packing.group = c.k;
    p->weights = draw_weights(packing, elem, c.experts ? EXPERTS : 0, c.n, c.k);
    DLTensor *b = described(c.by_columns ? stored_by_columns(p->weights.codes) : p->weights.codes);
    if (c.flat) b->ndim--, b->shape[b->ndim - 1] *= b->shape[b->ndim], b->strides = NULL;
    tilec_gemm_options *o = &p->options;
    o->format = c.format, o->group = c.one_group ? -1 : packing.group, o->b = b;
    o->scales = described(p->weights.scales), o->zeros = described(p->weights.zeros);
    o->g_idx = described(p->weights.g_idx);
}

// The second row's first slot has no expert.
static void describe_experts(Problem *p) {
    double *ids = doubles_new((int64_t)p->c.m * SLOTS);
    for (int i = 0; i < p->c.m * SLOTS; i++) ids[i] = i == SLOTS ? -1 : (5 * i + 3) % (EXPERTS - 1);
    p->experts = ids;
    p->options.experts = described(tensor_fill(tensor_new(ELEM_I32, SHAPE(p->c.m, SLOTS)), ids));
    Tensor *weights =
        p->c.experts == SUMMED ? random_tensor(8, ELEM_F32, SHAPE(p->c.m, SLOTS)) : NULL;
    p->expert_weights = values_if_any(weights);
    p->options.expert_weights = described(weights);
}

static Problem *new_problem(const char *target, Case c) {
    Problem *p = test_allocate(sizeof *p);
    tilec_gemm_options *o = &p->options;
    p->c = c;
    *o = tilec_gemm_defaults(open_test_device(target));
    Elem in = c.int8 ? ELEM_I8 : ELEM_F16;
    describe_weights(p, in);
    if (c.experts) describe_experts(p);
    bool by_slots = c.experts == BY_SLOTS;
    Tensor *a = by_slots ? random_tensor(1, in, SHAPE(c.m, SLOTS, c.k))
                         : random_tensor(1, in, SHAPE(c.m, c.k));
    p->result = by_slots ? poisoned_tensor(ELEM_F16, SHAPE(c.m, SLOTS, c.n))
                         : poisoned_tensor(ELEM_F16, SHAPE(c.m, c.n));
    Tensor *bias = !c.fused    ? NULL
                   : c.experts ? random_tensor(4, ELEM_F16, SHAPE(EXPERTS, c.n))
                               : random_tensor(4, ELEM_F16, SHAPE(c.n));
    Tensor *residual = c.fused && !by_slots ? random_tensor(5, ELEM_F16, SHAPE(c.m, c.n)) : NULL;
    Tensor *a_scale = c.int8 ? random_tensor(6, ELEM_F32, SHAPE(c.m)) : NULL;
    Tensor *b_scale = c.int8 ? random_tensor(7, ELEM_F32, SHAPE(c.n)) : NULL;
    p->a = tensor_values(a), p->a_scale = values_if_any(a_scale),
    p->b_scale = values_if_any(b_scale);
    p->epilogue = (Epilogue){ELEM_F16, c.fused ? SILU : IDENTITY, values_if_any(bias),
                             values_if_any(residual)};
    o->a = described(c.by_columns ? stored_by_columns(a) : a), o->c = described(p->result);
    o->a_scale = described(a_scale), o->b_scale = described(b_scale);
    o->bias = described(bias), o->residual = described(residual);
    o->activation = c.fused ? TILEC_ACTIVATION_SILU : TILEC_ACTIVATION_IDENTITY;
    o->splits = c.splits;
    return p;
}

static void give_workspace(tilec_gemm_options *o) {
    assert_ok(tilec_gemm_workspace(o, &o->workspace_bytes));
    o->workspace = poisoned_tensor(ELEM_F32, SHAPE((int64_t)(o->workspace_bytes / 4 + 1)))->data;
}

static void try_case(int index, Case c) {
    Problem *p = new_problem(plain_trial(index).target, c);
    give_workspace(&p->options);
    assert_ok(tilec_gemm(&p->options, NULL));
    assert_accurate(p->result, reference, p);
    tilec_device_close(p->options.device);
}

START_TEST(matches_float64) {
    try_case(_i % COUNT(cases) + _i / COUNT(cases), cases[_i % COUNT(cases)]);
}

START_TEST(takes_every_format) {
    try_case(_i / 2, (Case){_i / 2, _i % 2 ? 9 : 1, 40, 512, .flat = is_gguf(_i / 2)});
}

// ---- Choosing

static size_t splits_for(tilec_format format, int64_t m, int64_t n, int64_t k) {
    tilec_device *device = open_test_device("gfx1100");
    DLTensor a = tilec_tensor(device, NULL, "f16", 2, (int64_t[]){m, k});
    DLTensor dense = tilec_tensor(device, NULL, "f16", 2, (int64_t[]){n, k});
    DLTensor words = tilec_tensor(device, NULL, "i32", 2, (int64_t[]){k, n / 8});
    DLTensor scales = tilec_tensor(device, NULL, "f16", 2, (int64_t[]){k / 128, n});
    DLTensor zeros = tilec_tensor(device, NULL, "i32", 2, (int64_t[]){k / 128, n / 8});
    tilec_gemm_options o = tilec_gemm_defaults(device);
    o.format = format, o.a = &a, o.b = &dense;
    if (format == F(AWQ)) o.b = &words, o.scales = &scales, o.zeros = &zeros;
    size_t bytes;
    assert_ok(tilec_gemm_workspace(&o, &bytes));
    tilec_device_close(device);
    return bytes / sizeof(float) / (size_t)(m * n);
}

START_TEST(only_few_tiles_with_a_long_depth_are_split) {
    ck_assert_uint_gt(splits_for(F(DENSE), 64, 4096, 14336), 1);
    ck_assert_uint_gt(splits_for(F(AWQ), 1, 4096, 4096), 1);
    ck_assert_uint_eq(splits_for(F(DENSE), 4096, 4096, 4096), 0);
    ck_assert_uint_eq(splits_for(F(DENSE), 64, 4096, 512), 0);
    ck_assert_uint_eq(splits_for(F(DENSE), 1, 28672, 8192), 0);
}

START_TEST(without_a_workspace_nothing_is_split) {
    Problem *p = new_problem("gfx1201", (Case){F(AWQ), 1, 64, 512, .splits = 0});
    size_t bytes;
    assert_ok(tilec_gemm_workspace(&p->options, &bytes));
    ck_assert_uint_gt(bytes, 0);
    assert_ok(tilec_gemm(&p->options, NULL));
    assert_accurate(p->result, reference, p);
    tilec_device_close(p->options.device);
}

START_TEST(empty_products_are_fine) {
    Problem *p =
        new_problem("gfx1100", (Case){F(DENSE), _i ? 2 : 0, 40, _i ? 0 : 304, .fused = true});
    assert_ok(tilec_gemm(&p->options, NULL));
    assert_accurate(p->result, reference, p);
    tilec_device_close(p->options.device);
}

// ---- Refusals

static void expect_refusal(tilec_error *error, const char *cause) {
    ck_assert_msg(error, "no refusal says \"%s\"", cause);
    ck_assert_int_eq(tilec_error_get_kind(error), TILEC_ERROR_ARGUMENT);
    assert_contains(message_of(error), cause);
}

// Makes a change to a copy of `p`'s options, which is called `o`.
#define REFUSED(change, cause)                                                                     \
    do {                                                                                           \
        tilec_gemm_options o = p->options;                                                         \
        change;                                                                                    \
        expect_refusal(tilec_gemm(&o, NULL), cause);                                               \
    } while (0)
#define NEW_TENSOR(elem, ...) described(tensor_new(ELEM_##elem, SHAPE(__VA_ARGS__)))

START_TEST(bad_input_is_refused_by_name) {
    Problem *p = new_problem("gfx1100", (Case){F(Q4_K), 2, 24, 256, .flat = true});
    REFUSED(o.device = NULL, "needs 'device'");
    REFUSED(o.c = NULL, "needs 'c'");
    REFUSED(o.format = 15, "no 'format' 15");
    REFUSED(o.activation = 9, "no 'activation' 9");
    REFUSED(o.method = 3, "no 'method' 3");
    REFUSED(o.group = 48, "'group' is 48");
    REFUSED(o.splits = -1, "'splits' is -1");
    REFUSED(o.splits = 2, "'workspace' has 0 bytes");
    REFUSED(o.scales = o.a, "Q4_K has no 'scales'");
    REFUSED(o.g_idx = o.a, "Q4_K has no 'g_idx'");
    REFUSED(o.a_scale = o.b_scale = NEW_TENSOR(F32, 1), "only for DENSE");
    REFUSED(o.a = NEW_TENSOR(F16, 2, 288), "Q4_K needs K to be a multiple of 256");
    REFUSED(o.a = NEW_TENSOR(I8, 2, 256), "'a' must be f16, bf16 or f32");
    REFUSED(o.format = F(Q6_K), "for Q6_K with M = 2, N = 24 and K = 256, 'b' is [24, 210]");
    REFUSED(o.b = NEW_TENSOR(I8, 24, 144), "'b' must be u8");
    REFUSED(o.c = NEW_TENSOR(F16, 2, 25), "'c' has size 25 on axis 1");
    REFUSED(o.bias = NEW_TENSOR(F32, 24), "'bias' must have the type of 'c'");
    REFUSED(o.format = F(DENSE), "'b' must have the type of 'a'");
    REFUSED(o.format = F(AWQ); o.b = NEW_TENSOR(I32, 256, 3), "needs 'scales'");
    REFUSED(o.format = F(GPTQ); o.b = NEW_TENSOR(I32, 32, 20), "N to be a multiple of 8");
    REFUSED(o.experts = NEW_TENSOR(I32, 2, 2), "'b' has 2 axes, not 3");
    REFUSED(o.expert_weights = o.a, "'expert_weights' needs 'experts'");
    REFUSED(o.experts = o.residual = o.a, "'residual' needs 'expert_weights'");
    REFUSED(o.format = F(DENSE); o.a = o.b = NEW_TENSOR(I8, 2, 8);
            o.method = TILEC_GEMM_VECTOR, "TILEC_GEMM_VECTOR needs");
    p->options.size--;
    assert_contains(message_of(tilec_gemm(&p->options, NULL)), "tilec_gemm_defaults");
    assert_contains(message_of(tilec_gemm(NULL, NULL)), "tilec_gemm");
    assert_close(p->result, tensor_values(poisoned_tensor(ELEM_F16, SHAPE(2, 24))), 0);
    tilec_device_close(p->options.device);
}

START_TEST(only_a_first_call_allocates) {
#ifdef COUNTS_ALLOCATIONS
    setenv("TILEC_HIP", BUILD_DIR "/tests/doubles/hip.so", 1);
    setenv("HIP_DOUBLE_GPUS", "gfx1100", 1);
    tilec_device *device;
    assert_ok(tilec_device_open("hip", NULL, &device));
    const int64_t row[] = {1, 16}, square[] = {16, 16};
    DLTensor a = tilec_tensor(device, (void *)4096, "f16", 2, row),
             b = tilec_tensor(device, (void *)8192, "f16", 2, square),
             c = tilec_tensor(device, (void *)12288, "f16", 2, row);
    tilec_gemm_options options = tilec_gemm_defaults(device);
    options.a = &a, options.b = &b, options.c = &c;
    assert_ok(tilec_gemm(&options, NULL));
    long warm = allocations;
    tilec_error *error = tilec_gemm(&options, NULL);
    long at_last = allocations;
    assert_ok(error);
    ck_assert_int_eq(at_last, warm);
    tilec_device_close(device);
#else
    test_skip(tcase_name(), "a sanitizer owns malloc");
#endif
}

Suite *test_suite(void) {
    Suite *suite = suite_create("library: tilec_gemm");
    TCase *tests = tcase_create("call");
    tcase_add_loop_test(tests, matches_float64, 0,
                        is_wide() ? COUNT(cases) * test_family_count() : USUAL_CASES);
    if (is_wide()) tcase_add_loop_test(tests, takes_every_format, 0, 2 * (F(GPTQ_V2) + 1));
    tcase_add_test(tests, only_few_tiles_with_a_long_depth_are_split);
    tcase_add_test(tests, without_a_workspace_nothing_is_split);
    tcase_add_loop_test(tests, empty_products_are_fine, 0, 2);
    tcase_add_test(tests, bad_input_is_refused_by_name);
    if (!test_gpu()) tcase_add_test(tests, only_a_first_call_allocates);
    suite_add_tcase(suite, tests);
    return suite;
}
