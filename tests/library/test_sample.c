// library/layers/sample.tile: how often it draws each token, against the chances in float64.
#include "tests/library/trials.h"

#include <math.h>

enum { ROWS = 600, LIKELY = 12 };
static const double TEMPERATURE = 0.8;

// In order of rank, with a tie that top_p divides. Some share a run, and some a group of runs.
static const struct {
    int column;
    double logit;
} likely[LIKELY] = {{2050, 2}, {3, 1.75}, {1, 1.5},  {900, 1.25}, {77, 1},    {2099, 1},
                    {0, 0.75}, {8, 0.5},  {5, 0.25}, {1500, 0},   {2048, -1}, {640, -2}};

static const struct {
    const char *target;
    Elem elem;
    int columns, k;
    double top_p;
} cases[] = {
    {"gfx1100", ELEM_F16, 2104, 0, 0.75}, {"gfx1201", ELEM_BF16, 2101, 8, 0.75},
    {"gfx1201", ELEM_F32, 2101, 0, 0.75}, {"gfx1100", ELEM_F16, 2104, 5, 1},
    {"gfx1201", ELEM_F16, 2104, 0, 1},    {"gfx1100", ELEM_F16, 2104, 0, 0.01},
    {"gfx1201", ELEM_F16, 2104, 1, 1},
};

static void chances_of(int k, double top_p, double *chances) {
    double total = 0, kept = 0;
    for (int i = 0; i < LIKELY; i++)
        total += chances[i] = k && i >= k ? 0 : exp(likely[i].logit / TEMPERATURE);
    for (int i = 0; i < LIKELY; i++) kept += chances[i] = kept < top_p * total ? chances[i] : 0;
    for (int i = 0; i < LIKELY; i++) chances[i] /= kept;
}

// One row, that many times. Half of the unlikely tokens are masked.
static Tensor *logits_of(Elem elem, int64_t rows, int64_t columns) {
    double *values = doubles_new(rows * columns);
    for (int64_t i = 0; i < rows * columns; i++) values[i] = i % columns % 2 ? -INFINITY : -40;
    for (int64_t i = 0; i < rows * LIKELY; i++)
        values[i / LIKELY * columns + likely[i % LIKELY].column] = likely[i % LIKELY].logit;
    return tensor_fill(tensor_new(elem, SHAPE(rows, columns)), values);
}

static const double *draw(Compiled *kernel, Tensor *x, Tensor *columns, int64_t rows, double top_p,
                          int64_t seed) {
    Tensor *tokens = tensor_fill_with(tensor_new(ELEM_I32, SHAPE(rows)), -7);
    launch_present(kernel, ARGUMENTS(TENSOR(x), OPTIONAL(columns),
                                     tilec_real_argument("temperature", TEMPERATURE),
                                     tilec_real_argument("top_p", top_p),
                                     tilec_integer_argument("seed", seed), TENSOR(tokens)));
    return tensor_values(tokens);
}

// Each count lies within four standard deviations, which for a token that is not kept is 0.
START_TEST(tokens_come_as_often_as_they_should) {
    Trial trial = {.target = cases[_i].target};
    const double *tokens =
        draw(compile_example(&trial, "layers/sample", "-DK=%d -DBN=2048", cases[_i].k),
             logits_of(cases[_i].elem, ROWS, cases[_i].columns), NULL, ROWS, cases[_i].top_p, 1);
    double chances[LIKELY];
    chances_of(cases[_i].k, cases[_i].top_p, chances);
    int all = 0;
    for (int i = 0; i < LIKELY; i++) {
        int count = 0;
        for (int row = 0; row < ROWS; row++) count += tokens[row] == likely[i].column;
        double wanted = ROWS * chances[i];
        ck_assert_msg(fabs(count - wanted) <= 4 * sqrt(wanted * (1 - chances[i])),
                      "token %d came %d times, not about %.0f", likely[i].column, count, wanted);
        all += count;
    }
    ck_assert_int_eq(all, ROWS);
}
END_TEST

enum { FEW_ROWS = 16, COLUMNS = 2104 };

START_TEST(the_seed_decides_and_hopeless_rows_give_no_token) {
    Trial trial = plain_trial(_i + 1);
    Compiled *kernel = compile_example(&trial, "layers/sample", "-DK=%d -DBN=2048", _i * 8);
    Tensor *x = logits_of(ELEM_F16, FEW_ROWS, COLUMNS);
    double *values = tensor_values(x);
    for (int i = 0; i < COLUMNS; i++) values[i] = -INFINITY;
    values[COLUMNS + 9] = NAN, values[2 * COLUMNS + 9] = INFINITY;
    tensor_fill(x, values);
    const double *first = draw(kernel, x, NULL, FEW_ROWS, 0.9, 5);
    const double *same = draw(kernel, x, NULL, FEW_ROWS, 0.9, 5);
    const double *other = draw(kernel, x, NULL, FEW_ROWS, 0.9, 5 + (INT64_C(1) << 32));
    int changed = 0;
    for (int row = 0; row < FEW_ROWS; row++) {
        ck_assert_int_eq(first[row] == -1, row < 3);
        ck_assert_double_eq(first[row], same[row]);
        changed += first[row] != other[row];
    }
    ck_assert_int_gt(changed, 0);
}
END_TEST

START_TEST(splitting_the_rows_changes_no_token) {
    enum { S = 3, K = 8 };
    Trial trial = plain_trial(0);
    Tensor *x = logits_of(ELEM_F16, FEW_ROWS, COLUMNS);
    Tensor *values = tensor_new(ELEM_F16, SHAPE(FEW_ROWS, S, K));
    Tensor *columns = tensor_new(ELEM_I32, SHAPE(FEW_ROWS, S, K));
    launch(compile_example(&trial, "layers/top_k_split", "-DBN=256"),
           ARGUMENTS(TENSOR(x), TENSOR(values), TENSOR(columns)));
    const double *split = draw(
        compile_example(&trial, "layers/sample", "-DK=%d -DCOLUMNS=1 -DBN=256", K),
        tensor_fill(tensor_new(ELEM_F16, SHAPE(FEW_ROWS, (int64_t)S * K)), tensor_values(values)),
        tensor_fill(tensor_new(ELEM_I32, SHAPE(FEW_ROWS, (int64_t)S * K)), tensor_values(columns)),
        FEW_ROWS, 0.9, 3);
    const double *whole = draw(compile_example(&trial, "layers/sample", "-DK=%d -DBN=256", K), x,
                               NULL, FEW_ROWS, 0.9, 3);
    for (int row = 0; row < FEW_ROWS; row++) ck_assert_double_eq(split[row], whole[row]);
}
END_TEST

START_TEST(what_is_lacking_is_named) {
    assert_contains(refusal_of("layers/sample", "-DBN=256", ""), "a multiple of 2048");
    Compiled *kernel = compile_example(&(Trial){.target = "gfx1201"}, "layers/sample", "-DBN=2048");
    Tensor *x = tensor_new(ELEM_F16, SHAPE(1, 8)), *tokens = tensor_new(ELEM_I32, SHAPE(1));
    for (int cold = 0; cold < 2; cold++)
        assert_contains(
            try_launch(kernel, ARGUMENTS(TENSOR(x), tilec_real_argument("temperature", !cold),
                                         tilec_real_argument("top_p", cold ? 1 : 1.5),
                                         tilec_integer_argument("seed", 0), TENSOR(tokens))),
            cold ? "temperature must be above 0" : "top_p must be above 0, and at most 1");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: sampling");
    TCase *tests = tcase_create("sample");
    tcase_add_loop_test(tests, tokens_come_as_often_as_they_should, 0,
                        is_wide() ? COUNT(cases) : 2);
    tcase_add_loop_test(tests, the_seed_decides_and_hopeless_rows_give_no_token, 0, 1 + is_wide());
    if (is_wide()) tcase_add_test(tests, splitting_the_rows_changes_no_token);
    tcase_add_test(tests, what_is_lacking_is_named);
    suite_add_tcase(suite, tests);
    return suite;
}
