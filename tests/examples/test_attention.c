// examples/attention.tile against float64.
#include "tests/examples/coverage.h"

typedef struct {
    const char *target;
    Elem elem;
    int d, bm, bn, stages;
    bool causal, fast_math;
} Setting;

// Each target meets both types and both masks, and each family every tile size and depth.
static const Setting settings[] = {
    {"gfx1100", ELEM_F16, 64, 128, 32, 2, false, true},
    {"gfx1100", ELEM_BF16, 32, 16, 16, 1, true, false},
    {"gfx1103", ELEM_F16, 32, 32, 64, 3, true, false},
    {"gfx1103", ELEM_BF16, 64, 64, 16, 4, false, false},
    {"gfx1150", ELEM_F16, 16, 16, 128, 2, false, false},
    {"gfx1150", ELEM_BF16, 64, 128, 32, 2, true, true},
    {"gfx1151", ELEM_F16, 128, 64, 32, 1, true, false},
    {"gfx1151", ELEM_BF16, 32, 32, 32, 3, false, false},
    {"gfx1201", ELEM_F16, 64, 128, 32, 2, true, true},
    {"gfx1201", ELEM_BF16, 32, 16, 128, 1, false, false},
    {"gfx1201", ELEM_F16, 128, 32, 16, 4, false, false},
    {"gfx1201", ELEM_BF16, 32, 64, 64, 3, true, false},
};

typedef enum { BHND, BNHD, ODD_ROWS } Order; // odd rows need the general variant

typedef struct {
    int batch, heads, key_heads, queries, keys;
    Order order;
} Problem;

typedef struct {
    const double *q, *k, *v; // one query's row; one head's keys and values
    int keys, d;             // only the keys that the query sees
    double scale;
} Row;

// With ELEM_NONE in float64; else as PyTorch does it in that type, rounding each step's result.
static double attend(Row row, Elem elem, double *weights, double *out) {
#define ROUNDED(value) (elem == ELEM_NONE ? (value) : round_to(elem, value))
    double top = -INFINITY, total = 0;
    for (int key = 0; key < row.keys; key++) {
        double score = 0;
        for (int i = 0; i < row.d; i++) score += row.q[i] * row.k[key * row.d + i];
        weights[key] = ROUNDED(ROUNDED(score) * row.scale);
        top = fmax(top, weights[key]);
    }
    for (int key = 0; key < row.keys; key++) total += weights[key] = exp(weights[key] - top);
    for (int key = 0; key < row.keys; key++) weights[key] = ROUNDED(weights[key] / total);
    for (int i = 0; i < row.d; i++) {
        double sum = 0;
        for (int key = 0; key < row.keys; key++) sum += weights[key] * row.v[key * row.d + i];
        out[i] = ROUNDED(sum);
    }
    return top + log(total);
#undef ROUNDED
}

static Tensor *heads_of(const Setting *setting, const Problem *problem, int heads, int length) {
    int64_t row = setting->d + (problem->order == ODD_ROWS);
    int64_t by_head[] = {heads * length * row, length * row, row, 1};
    int64_t by_position[] = {heads * length * row, row, heads * row, 1};
    return tensor_strided(setting->elem, SHAPE(problem->batch, heads, length, setting->d),
                          problem->order == BNHD ? by_position : by_head);
}

static void expect_attention(Compiled *kernel, const Setting *setting, const Problem *problem) {
    int d = setting->d, queries = problem->queries, keys = problem->keys;
    Tensor *q = tensor_fill_random(heads_of(setting, problem, problem->heads, queries), 1);
    Tensor *k = tensor_fill_random(heads_of(setting, problem, problem->key_heads, keys), 2);
    Tensor *v = tensor_fill_random(heads_of(setting, problem, problem->key_heads, keys), 3);
    Tensor *o = tensor_fill_with(heads_of(setting, problem, problem->heads, queries), NAN);
    Tensor *lse =
        tensor_fill_with(tensor_new(ELEM_F32, SHAPE(problem->batch, problem->heads, queries)), NAN);
    double scale = (float)(1 / sqrt(d));
    launch(kernel, ARGUMENTS(TENSOR(q), TENSOR(k), TENSOR(v), tilec_real_argument("scale", scale),
                             TENSOR(o), TENSOR(lse)));

    int rows = problem->batch * problem->heads * queries;
    const double *all_q = tensor_values(q), *all_k = tensor_values(k), *all_v = tensor_values(v);
    double *exact = doubles_new(rows * d), *exact_lse = doubles_new(rows);
    double *plain = doubles_new(d), *weights = doubles_new(keys), plain_error = 0;
    for (int r = 0; r < rows; r++) {
        int key_head = r / queries / (problem->heads / problem->key_heads);
        int seen = setting->causal ? max_int(0, r % queries + 1 + keys - queries) : keys;
        Row row = {all_q + r * d, all_k + key_head * keys * d, all_v + key_head * keys * d, seen, d,
                   scale};
        exact_lse[r] = attend(row, ELEM_NONE, weights, exact + r * d);
        attend(row, setting->elem, weights, plain);
        for (int i = 0; i < d; i++)
            plain_error = fmax(plain_error, fabs(plain[i] - exact[r * d + i]));
    }
    assert_close(o, exact, 2 * plain_error);
    assert_close(lse, exact_lse, 2e-5); // it is computed in f32, and is below 16
}

static void cover_problems(const Setting *setting) {
    int bm = setting->bm, bn = setting->bn;
    Compiled *kernel = compile(setting->target, "examples/attention.tile",
                               test_format("-DBM=%d -DBN=%d -DSTAGES=%d -DCAUSAL=%s %s", bm, bn,
                                           setting->stages, setting->causal ? "true" : "false",
                                           setting->fast_math ? "--fast-math" : ""));
    const Problem problems[] = {
        {0, 2, 2, 5, 5, BHND},
        {1, 2, 1, 0, 5, BHND},
        {1, 1, 1, 3, 0, BHND},
        {1, 1, 1, 1, 1, BHND},
        {1, 1, 1, bm - 1, bn + 1, BHND},
        {1, 1, 1, bm + 1, bn - 1, BHND},
        {1, 1, 1, bm, bm, BHND},
        {2, 4, 2, 9, 2 * bn + 3, BNHD},
        {1, 3, 1, 1, 5 * bn + 1, BNHD},
        {1, 2, 2, bm + 1, bm + bn + 1, BNHD},
        {2, 2, 1, 7, 4 * bn + 1, ODD_ROWS},
        {1, 1, 1, bm + 1, bn - 1, ODD_ROWS},
    };
    for (int i = 0; i < COUNT(problems); i++) expect_attention(kernel, setting, &problems[i]);
}

START_TEST(matches_float64) {
    cover_problems(&settings[_i]);
}
END_TEST

START_TEST(matches_float64_through_clang_22) {
    static const Setting newer[] = {{"gfx1100", ELEM_BF16, 64, 128, 32, 2, true, false},
                                    {"gfx1201", ELEM_F16, 64, 128, 32, 2, false, true}};
    if (use_clang_22()) cover_problems(&newer[_i]);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("attention.tile");
    TCase *cases = tcase_create("attention");
    tcase_add_loop_test(cases, matches_float64, 0, COUNT(settings));
    suite_add_tcase(suite, cases);
    TCase *newer = tcase_create("clang-22");
    if (!test_gpu()) tcase_add_loop_test(newer, matches_float64_through_clang_22, 0, 2);
    suite_add_tcase(suite, newer);
    return suite;
}
