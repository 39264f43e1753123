// The numbers that come out where a pass takes a shortcut or a detour.
#include "support/basics.h"
#include "tests/kernels.h"

#include <math.h>

static const char *const chips[] = {"gfx1100", "gfx1201"};

enum { ROWS = 16, DEPTH = 16, COLUMNS = 80 };

// The log of the sum of exp(scale * a @ b) along each row, kept stable by a running maximum.
static const char log_sum_exp[] =
    "kernel k(a: f16[16, 16], b: f16[16, N], scale: f32, out y: f32[16]) grid(g: 1) {\n"
    "    var top: f32[16] = -inf;\n"
    "    var total: f32[16] = 0;\n"
    "    for n in 0 .. N step 32 {\n"
    "        let s = where((n + iota(32))[none, :] < N, (a @ b[:, n +: 32]) * scale, -inf);\n"
    "        let peak = max(top, max(s, axis = 1));\n"
    "        total = total * exp(top - peak) + sum(exp(s - peak[:, none]), axis = 1);\n"
    "        top = peak;\n"
    "    }\n"
    "    y = top + log(total);\n"
    "}";

static double plain_log_sum_exp(const double *row, const double *b, double scale) {
    double logits[COLUMNS] = {0}, top = -INFINITY, total = 0;
    for (int n = 0; n < COLUMNS; n++) {
        for (int k = 0; k < DEPTH; k++) logits[n] += scale * row[k] * b[k * COLUMNS + n];
        top = fmax(top, logits[n]);
    }
    for (int n = 0; n < COLUMNS; n++) total += exp(logits[n] - top);
    return top + log(total);
}

START_TEST(a_folded_scale_may_be_huge_or_negative) {
    static const float scales[] = {0.3F, -0.3F, 0, 7.7e4F, 3.3e12F, -3.3e12F};
    Tensor *a = tensor_fill_random(tensor_new(ELEM_F16, SHAPE(ROWS, DEPTH)), 1);
    Tensor *b = tensor_fill_random(tensor_new(ELEM_F16, SHAPE(DEPTH, COLUMNS)), 2);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(ROWS));
    Compiled *kernel = compile(chips[_i], log_sum_exp, "--fast-math");
    assert_contains(emit(kernel, "hip", NULL), "largest_quiet<");
    for (int i = 0; i < COUNT(scales); i++) {
        launch(kernel,
               ARGUMENTS(TENSOR(a), TENSOR(b), tilec_real_argument("scale", scales[i]), TENSOR(y)));
        double expected[ROWS];
        for (size_t row = 0; row < ROWS; row++)
            expected[row] =
                plain_log_sum_exp(tensor_values(a) + row * DEPTH, tensor_values(b), scales[i]);
        // Logits reach about 16 times the scale, and f32 keeps 24 bits of them.
        assert_close(y, expected, 16 * 0x1p-21 * fmax(fabsf(scales[i]), 1));
    }
}

// The same, but the base moves only for a logit well above it. `moves` counts how often.
static const char lazy_log_sum_exp[] =
    "kernel k(a: f16[16, 16], b: f16[16, N], scale: f32, out y: f32[16], out moves: i32[16])\n"
    "grid(g: 1) {\n"
    "    var top: f32[16] = -inf;\n"
    "    var total: f32[16] = 0;\n"
    "    var count: i32[16] = 0;\n"
    "    for n in 0 .. N step 16 {\n"
    "        let s = (a @ b[:, n +: 16]) * scale;\n"
    "        let peak = max(s, axis = 1);\n"
    "        let grows = peak > top + 2.5;\n"
    "        let keep = where(grows, exp(top - peak), 1);\n"
    "        top = where(grows, peak, top);\n"
    "        count = where(grows, count + 1, count);\n"
    "        total = total * keep + sum(exp(s - top[:, none]), axis = 1);\n"
    "    }\n"
    "    y = top + log(total);\n"
    "    moves = count;\n"
    "}";

// Row r's logits are row r of b: all 0, but for one that is r, on an iteration and in a lane of its
// own.
START_TEST(a_new_maximum_in_any_lane_takes_the_branch) {
    double *identity = doubles_new((int64_t)ROWS * DEPTH),
           *logits = doubles_new((int64_t)DEPTH * COLUMNS);
    double expected[ROWS], expected_moves[ROWS];
    for (int row = 0; row < ROWS; row++) {
        identity[row * DEPTH + row] = 1;
        logits[row * COLUMNS + 16 * (row < 12 ? 1 : row - 11) + row * 5 % 16] = row;
        expected[row] = log(COLUMNS - 1 + exp(row));
        expected_moves[row] = row > 2.5 ? 2 : 1;
    }
    Tensor *a = tensor_fill(tensor_new(ELEM_F16, SHAPE(ROWS, DEPTH)), identity);
    Tensor *b = tensor_fill(tensor_new(ELEM_F16, SHAPE(DEPTH, COLUMNS)), logits);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(ROWS)), *moves = tensor_new(ELEM_I32, SHAPE(ROWS));
    launch(
        compile(chips[_i % 2], lazy_log_sum_exp, _i / 2 ? "" : "--fast-math"),
        ARGUMENTS(TENSOR(a), TENSOR(b), tilec_real_argument("scale", 1), TENSOR(y), TENSOR(moves)));
    assert_close(y, expected, 16 * 0x1p-21);
    assert_close(moves, expected_moves, 0);
}

START_TEST(rounding_to_bf16_in_a_loop_keeps_every_nan) {
    static const uint32_t cases[][2] = {
        {0x7FFFFFFF, 0x7FC0}, {0xFFFFFFFF, 0x7FC0}, {0x7F800001, 0x7FC0},
        {0xFF800000, 0xFF80}, {0x3F808000, 0x3F80}, {0x3F818000, 0x3F82},
        {0x3F808001, 0x3F81}, {0x7F7FFFFF, 0x7F80}, {0x00018000, 0x0002}};
    enum { WIDTH = 512 };
    const char *source = "kernel k(x: u32[N, 512], out y: u16[N, 512]) grid(g: 1) threads(32) {\n"
                         "    for i in 0 .. N { y[i] = bitcast(bf16(bitcast(x[i], f32)), u16); }\n"
                         "}";
    double *given = doubles_new(COUNT(cases) * WIDTH),
           *expected = doubles_new(COUNT(cases) * WIDTH);
    for (int i = 0; i < COUNT(cases); i++) {
        given[i * WIDTH + 51 * i] = cases[i][0];
        expected[i * WIDTH + 51 * i] = cases[i][1];
    }
    Tensor *x = tensor_fill(tensor_new(ELEM_U32, SHAPE(COUNT(cases), WIDTH)), given);
    Tensor *y = tensor_new(ELEM_U16, SHAPE(COUNT(cases), WIDTH));
    launch(compile(chips[_i], source, ""), ARGUMENTS(TENSOR(x), TENSOR(y)));
    assert_close(y, expected, 0);
}

// Multiplying by the identity shows what the operand became. Iteration 1 has the values that need
// care.
START_TEST(an_operand_is_rounded_to_nearest_even_under_fast_math) {
    static const float cases[][2] = {{0x1.01p0F, 1},
                                     {0x1.03p0F, 0x1.04p0F},
                                     {-0x1.010002p0F, -0x1.02p0F},
                                     {0x1.00fffep5F, 32},
                                     {0x1.fffffep3F, 16},
                                     {0x1.000002p-120F, 0x1p-120F},
                                     {0x1.fefffep0F, 0x1.fep0F},
                                     {0x1.03p110F, 0x1.04p110F},
                                     {0x1.03p120F, 0x1.04p120F}};
    enum { SIDE = 16, HEIGHT = 32, ITERATION = HEIGHT * SIDE };
    const char *source =
        "kernel k(x: f32[N, 32, 16], one: bf16[16, 16], out y: f32[N, 32, 16]) grid(g: 1)\n"
        "threads(32) {\n"
        "    for i in 0 .. N { y[i] = bf16(x[i]) @ one; }\n"
        "}";
    double *given = doubles_new(2 * ITERATION), *expected = doubles_new(2 * ITERATION);
    double *identity = doubles_new(SIDE * SIDE);
    for (int i = 0; i < SIDE; i++) identity[i * SIDE + i] = 1;
    for (int iteration = 0; iteration < 2; iteration++)
        for (int i = 0; i < COUNT(cases) - 1 + iteration; i++) {
            given[iteration * ITERATION + 51 * i] = cases[i][0];
            expected[iteration * ITERATION + 51 * i] = cases[i][1];
        }
    Tensor *x = tensor_fill(tensor_new(ELEM_F32, SHAPE(2, HEIGHT, SIDE)), given);
    Tensor *one = tensor_fill(tensor_new(ELEM_BF16, SHAPE(SIDE, SIDE)), identity);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(2, HEIGHT, SIDE));
    Compiled *kernel = compile(chips[_i], source, "--fast-math");
    assert_contains(emit(kernel, "hip", NULL), "65535.0f");
    launch(kernel, ARGUMENTS(TENSOR(x), TENSOR(one), TENSOR(y)));
    assert_close(y, expected, 0);
}

// 96 KiB has to change its layout, and be indexed, through 64 KiB of LDS.
START_TEST(a_tile_larger_than_lds_goes_through_in_slabs) {
    enum { HEIGHT = 192, WIDTH = 128, SHIFT = 37 };
    const char *source =
        "kernel k(x: i32[192, 128], shift: i32, out y: i32[128, 192]) grid(g: 1) threads(512) {\n"
        "    var t: i32[192, 128] = x;\n"
        "    y = t.T + t[shift +: 192, :].T;\n"
        "}";
    double *values = doubles_new((int64_t)HEIGHT * WIDTH),
           *expected = doubles_new((int64_t)HEIGHT * WIDTH);
    for (int i = 0; i < HEIGHT * WIDTH; i++) {
        values[i] = i;
        expected[i % WIDTH * HEIGHT + i / WIDTH] =
            i + (i / WIDTH + SHIFT < HEIGHT ? i + SHIFT * WIDTH : 0);
    }
    Tensor *x = tensor_fill(tensor_new(ELEM_I32, SHAPE(HEIGHT, WIDTH)), values);
    Tensor *y = tensor_new(ELEM_I32, SHAPE(WIDTH, HEIGHT));
    launch(compile(chips[_i], source, ""),
           ARGUMENTS(TENSOR(x), tilec_integer_argument("shift", SHIFT), TENSOR(y)));
    assert_close(y, expected, 0);
}

START_TEST(staged_operands_meet_no_bank_conflicts) {
    Tensor *a = tensor_new(ELEM_F16, SHAPE(128, 128)), *b = tensor_new(ELEM_F16, SHAPE(128, 128));
    Tensor *c = tensor_new(ELEM_F16, SHAPE(128, 128));
    Compiled *kernel = compile(chips[_i % 2], "examples/matmul.tile",
                               _i / 2 ? "--stats -DTRANS_B=true" : "--stats");
    launch(kernel, ARGUMENTS(TENSOR(a), TENSOR(b), TENSOR(c)));
    ck_assert_uint_gt(kernel->stats.mix.lds_cycles, 0);
    ck_assert_uint_eq(kernel->stats.mix.lds_conflict_cycles, 0);
    ck_assert_uint_eq(kernel->stats.mix.lds_narrow_accesses, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("passes/results");
    TCase *tests = tcase_create("results");
    tcase_add_loop_test(tests, a_folded_scale_may_be_huge_or_negative, 0, COUNT(chips));
    tcase_add_loop_test(tests, a_new_maximum_in_any_lane_takes_the_branch, 0, 3);
    tcase_add_loop_test(tests, rounding_to_bf16_in_a_loop_keeps_every_nan, 0, COUNT(chips));
    tcase_add_loop_test(tests, an_operand_is_rounded_to_nearest_even_under_fast_math, 0,
                        COUNT(chips));
    tcase_add_loop_test(tests, a_tile_larger_than_lds_goes_through_in_slabs, 0, COUNT(chips));
    tcase_add_loop_test(tests, staged_operands_meet_no_bank_conflicts, 0, 2 * COUNT(chips));
    suite_add_tcase(suite, tests);
    return suite;
}
