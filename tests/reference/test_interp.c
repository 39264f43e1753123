// The interpreter's launches and its slack. tests/language/ checks each operation's values.
#include "support/basics.h"
#include "tests/reference.h"

#include <math.h>

enum { WIDTH = 64 };

typedef struct {
    float x[WIDTH], y[WIDTH], slack[WIDTH];
    bool fast_math, truncates_sums;
    InterpResult result;
} Run;

static const char *try_run(Run *run, const char *body) {
    const Kernel *kernel = must_build(
        test_format("kernel k(x: f32[64], out y: f32[64]) grid(g: 1) { %s }", body), NULL);
    InterpArgument arguments[] = {{.data = run->x, .strides = {1}},
                                  {.data = run->y, .strides = {1}, .slack = run->slack}};
    InterpLaunch launch = {.arguments = arguments,
                           .fast_math = run->fast_math,
                           .truncates_sums = run->truncates_sums,
                           .step_limit = 1000};
    return interpret(kernel, launch, &run->result);
}

static Run run_on(const char *body, bool whole_numbers, bool fast_math) {
    Run run = {.fast_math = fast_math};
    for (int i = 0; i < WIDTH; i++) run.x[i] = whole_numbers ? (float)(i % 7 - 3) : sinf(i + 1.0F);
    ck_assert_ptr_null(try_run(&run, body));
    return run;
}

static bool agrees(const Run *run, int i, double got) {
    return interp_agrees(ELEM_F32, (Scalar){.f = run->y[i]}, run->slack[i], (Scalar){.f = got});
}

// The known answer for a zero key and counter, from the Random123 distribution.
START_TEST(philox_known_answer) {
    static const uint32_t words[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    Run run = run_on("y[:] = random(0, iota(64));", true, false);
    for (int i = 0; i < 4; i++) ck_assert(run.y[i] == (words[i] >> 8) * 0x1p-24);
}

START_TEST(exact_work_has_no_slack) {
    Run run = run_on("let m = f16(reshape(x, 8, 8)); var acc: f32[8, 8] = 1; acc += m @ m.T;"
                     "y[:] = cumsum(reshape(acc, 64)) * 0.5 + sum(x) - max(x);"
                     "atomic_add(y[iota(64) / 4], x);",
                     true, _i);
    for (int i = 0; i < WIDTH; i++) ck_assert(run.slack[i] == 0);
    ck_assert(!agrees(&run, 0, nextafterf(run.y[0], INFINITY)));
}

START_TEST(slack_covers_any_order_and_no_lost_term) {
    Run run = run_on("y[0] = sum(x * x); y[1] = x[none, :] @ x[:, none]; atomic_add(y[2 + 0 * "
                     "iota(64)], x * x);",
                     false, false);
    for (int first = 0; first < WIDTH; first++) {
        float plain = 0, fused = 0;
        for (int i = 0; i < WIDTH; i++) {
            float x = run.x[(first + 5 * i) % WIDTH];
            plain += x * x;
            fused = fmaf(x, x, fused);
        }
        for (int i = 0; i < 3; i++) ck_assert(agrees(&run, i, plain) && agrees(&run, i, fused));
    }
    for (int i = 0; i < 3; i++) ck_assert(run.slack[i] < 2e-5 * run.y[i]);
}

// Starting the sum from 0.1 loses bits that adding 0.1 to the finished, exact product keeps.
START_TEST(slack_covers_a_fused_accumulator) {
    Run run = run_on("y[0] = f32[1, 2]([4096, -4096]) @ f32[2, 1](1) + 0.1;", true, false);
    ck_assert(agrees(&run, 0, 0.1F) && agrees(&run, 0, (0.1F + 4096) - 4096));
}

// Tensor cores keep 24 bits below the largest exponent among the terms, and a denormal's is -14.
START_TEST(slack_covers_denormal_factors_where_sums_truncate) {
    Run run = {.x = {0x1p-24F, 0x1p-24F, 1, 0x1p-20F}, .truncates_sums = _i};
    ck_assert_ptr_null(try_run(&run, "y[0] = f16(x[none, 0 +: 2]) @ f16(x[2 +: 2, none]);"));
    ck_assert(run.y[0] == 0x1p-24F + 0x1p-44F);
    ck_assert(agrees(&run, 0, 0x1p-24) == run.truncates_sums);
    ck_assert(!agrees(&run, 0, 0x1p-24 * 1.001));
}

START_TEST(narrowing_is_exact_away_from_a_tie) {
    Run run = run_on("y[:] = f16(x * 1.1);", false, false);
    int loose = 0;
    for (int i = 0; i < WIDTH; i++) loose += run.slack[i] > 0;
    ck_assert_int_le(loose, 1);
}

START_TEST(fast_math_widens_functions) {
    Run plain = run_on("y[:] = exp(x * 20);", true, false);
    Run fast = run_on("y[:] = exp(x * 20);", true, true);
    ck_assert(agrees(&plain, 6, exp(60)) && !agrees(&plain, 6, exp(60) * (1 + 1e-6)));
    ck_assert(agrees(&fast, 6, exp2f(60 * 1.44269504F)) && !agrees(&fast, 6, exp(60) * 1.0001));
}

START_TEST(close_calls_are_flagged) {
    const char *close = "let third = x[4] / 3; let close = third * 3 < 1;";
    Run chosen = run_on(test_format("%s y[0] = where(close, 5, 7);", close), true, false);
    ck_assert(agrees(&chosen, 0, 5) && agrees(&chosen, 0, 7) && !chosen.result.unsure.source);
    Run branched = run_on(test_format("%s if close { y[0] = 1; }", close), true, false);
    ck_assert(branched.result.unsure.source);
    Run clear = run_on("if x[4] / 3 < 1 { y[0] = 1; }", true, false);
    ck_assert(clear.y[0] == 1 && !clear.result.unsure.source);
}

START_TEST(any_repeated_scatter_may_win) {
    Run run = run_on("y[iota(4) / 2] = [1.0, 2.0, 5.0, 5.0];", true, false);
    ck_assert(agrees(&run, 0, 1) && agrees(&run, 0, 2) && run.y[1] == 5 && run.slack[1] == 0);
}

START_TEST(only_what_hangs_on_the_order_of_atomics_is_excused) {
    Run tickets = run_on("var count: i32[2]; y = atomic_add(count[iota(64) % 2], 1);", true, false);
    ck_assert(agrees(&tickets, 0, 31));
    Run largest = run_on("atomic_max(y[iota(64) / 8], x);", true, false);
    ck_assert(agrees(&largest, 0, 3) && !agrees(&largest, 0, 2));
}

START_TEST(close_elements_may_sort_either_way) {
    Run run = run_on("let t = exp(x[0 +: 2]); y[0 +: 4] = argsort(concat(t * 3 * 7, t * 21));"
                     "y[4 +: 4] = argsort(concat(t, t * 2));",
                     false, false);
    ck_assert(agrees(&run, 0, 0) && agrees(&run, 0, 2));
    ck_assert(agrees(&run, 4, 0) && !agrees(&run, 4, 1));
}

START_TEST(nan_and_infinity_must_match) {
    Run run = run_on("y[0] = x[3] / x[3]; y[1] = log(x[3]); y[2] = exp(-inf * x[4]);", true, false);
    ck_assert(agrees(&run, 0, NAN) && !agrees(&run, 0, 0));
    ck_assert(agrees(&run, 1, -INFINITY) && !agrees(&run, 1, -1e38) && !agrees(&run, 2, NAN));
}

// The second product is written out again, as a later loop would compute it.
START_TEST(one_expression_has_one_value) {
    Run run = run_on(
        "let top = max(x * 1.1e9); y[:] = exp(x * 1.1e9 - top) + f32(x * 1.1e9 == top);", true, _i);
    for (int i = 0; i < WIDTH; i++) {
        double expected = run.x[i] == 3 ? 2 : 0;
        ck_assert(agrees(&run, i, expected) && !agrees(&run, i, expected + 1e-5));
    }
}

START_TEST(equal_values_of_other_expressions_may_differ) {
    Run run = run_on("y[0] = x[6] * 0.1 - (x[5] + 1) * 0.1;", true, false);
    ck_assert(agrees(&run, 0, 0) && agrees(&run, 0, fmaf(3, 0.1F, -(3 * 0.1F))));
}

START_TEST(a_row_under_a_finite_mask_is_uniform) {
    Run run = run_on("let s = x * 0.3 + -3.4028234e38; let e = exp(s - max(s)); y[:] = e / sum(e);",
                     false, _i);
    ck_assert(agrees(&run, 5, 1.0 / WIDTH) && !agrees(&run, 5, 1.001 / WIDTH));
    ck_assert(!agrees(&run, 5, NAN));
}

START_TEST(a_fused_product_need_not_overflow) {
    Run run = run_on("y[0] = x[6] * 1.5e38 - 3e38; y[1] = exp(x[6] * 50.1);", true, false);
    ck_assert(agrees(&run, 0, INFINITY) && agrees(&run, 0, fmaf(3, 1.5e38F, -3e38F)));
    ck_assert(agrees(&run, 1, INFINITY) && !agrees(&run, 1, 1e38));
}

START_TEST(endless_loop) {
    assert_contains(try_run(&(Run){0}, "while x[0] == 0 {}"), "step limit of 1000 iterations");
}

static void keep_print(void *context, const Print *print, const int grid[3], const Scalar *values) {
    text_printf(context, "%s(%d,%d)", print->text, grid[0], grid[1]);
    if (values) text_printf(context, "%d,%d ", (int)values[0].i, (int)values[1].i);
}

START_TEST(grid_strides_requirements_and_prints) {
    const Kernel *kernel = must_build("kernel k(x: i16[M, N], n: i8) grid(i: M, j: N - 1) {"
                                      "require n > 0; print(\"x\", x[i, j +: 2] * n); }",
                                      NULL);
    int16_t data[] = {1, 2, 3, 4, 5, 6};
    InterpArgument arguments[] = {{.data = data + 4, .strides = {1, -2}}, {.scalar.i = 10}};
    Text printed = {.arena = kernel->arena};
    InterpLaunch launch = {arguments, (int[]){2, 3}, .print = keep_print,
                           .print_context = &printed};
    ck_assert_ptr_null(interpret(kernel, launch, NULL));
    ck_assert_str_eq(text_string(&printed), "x(0,0)50,30 x(1,0)60,40 x(0,1)30,10 x(1,1)40,20 ");
    arguments[1].scalar.i = 0;
    assert_contains(interpret(kernel, launch, NULL), "requirement not met");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("interp");
    TCase *tests = tcase_create("interp");
    tcase_add_test(tests, philox_known_answer);
    tcase_add_loop_test(tests, exact_work_has_no_slack, 0, 2);
    tcase_add_test(tests, slack_covers_any_order_and_no_lost_term);
    tcase_add_test(tests, slack_covers_a_fused_accumulator);
    tcase_add_loop_test(tests, slack_covers_denormal_factors_where_sums_truncate, 0, 2);
    tcase_add_test(tests, narrowing_is_exact_away_from_a_tie);
    tcase_add_test(tests, fast_math_widens_functions);
    tcase_add_test(tests, close_calls_are_flagged);
    tcase_add_test(tests, any_repeated_scatter_may_win);
    tcase_add_test(tests, only_what_hangs_on_the_order_of_atomics_is_excused);
    tcase_add_test(tests, close_elements_may_sort_either_way);
    tcase_add_test(tests, nan_and_infinity_must_match);
    tcase_add_loop_test(tests, one_expression_has_one_value, 0, 2);
    tcase_add_test(tests, equal_values_of_other_expressions_may_differ);
    tcase_add_loop_test(tests, a_row_under_a_finite_mask_is_uniform, 0, 2);
    tcase_add_test(tests, a_fused_product_need_not_overflow);
    tcase_add_test(tests, endless_loop);
    tcase_add_test(tests, grid_strides_requirements_and_prints);
    suite_add_tcase(suite, tests);
    return suite;
}
