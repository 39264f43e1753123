// The manual's rules under "Numbers": no pass gives an expression two values, or magnifies an error
// of its own. Each test runs on each chip, with and without fast math.
#include "tests/language/machines.h"

#include <float.h>

#define MODES (2 * CHIPS)

static void run_in_mode(int mode, const char *source, const char *options,
                        const tilec_argument *arguments, int count) {
    run_on(mode % CHIPS, source, test_format("%s %s", options, mode / CHIPS ? "--fast-math" : ""),
           arguments, count);
}

// Of logits that were rounded to f32.
static double *plain_softmax(const double *logits, int rows, int columns) {
    double *p = doubles_new(rows * columns);
    for (int at = 0; at < rows * columns; at += columns) {
        double top = -INFINITY, total = 0;
        for (int j = 0; j < columns; j++) top = fmax(top, (float)logits[at + j]);
        for (int j = 0; j < columns; j++) total += p[at + j] = exp((float)logits[at + j] - top);
        for (int j = 0; j < columns; j++) p[at + j] /= total;
    }
    return p;
}

START_TEST(softmax_of_masked_and_hot_rows) {
    enum { M = 3, N = 1500 };
    static const struct {
        double spread, offset;
        float scale;
    } rows[] = {{1, -1e9, 0.1118034F}, {6, 0, 1e6F}, {1e30, 0, 0.3F}, {100, 1e7, -0.7F}};
    for (int r = 0; r < COUNT(rows); r++) {
        Tensor *x = tensor_fill_random(tensor_new(ELEM_F32, SHAPE(M, N)), 1);
        Tensor *y = tensor_new(ELEM_F32, SHAPE(M, N));
        double *values = tensor_values(x);
        for (int i = 0; i < M * N; i++) values[i] = values[i] * rows[r].spread + rows[r].offset;
        values = tensor_values(tensor_fill(x, values));
        for (int i = 0; i < M * N; i++) values[i] *= rows[r].scale;
        run_in_mode(_i, "library/layers/softmax.tile", "",
                    ARGUMENTS(TENSOR(x), tilec_real_argument("scale", rows[r].scale), TENSOR(y)));
        assert_close(y, plain_softmax(values, M, N), 1e-5);
    }
}

START_TEST(a_row_masked_with_the_lowest_float_is_uniform) {
    Tensor *x = tensor_fill_with(tensor_new(ELEM_F32, SHAPE(16, 64)), 1);
    Tensor *keep = tensor_new(ELEM_BOOL, SHAPE(16, 64)), *p = tensor_new(ELEM_F32, SHAPE(16, 64));
    run_in_mode(_i,
                "kernel k(x: f32[16, 64], keep: bool[16, 64], t: f32, out p: f32[16, 64])"
                "grid(g: 1) { let s = where(keep[:, :], x[:, :] * t, -3.4028234e38);"
                "let e = exp(s - max(s, axis = 1)[:, none]); p = e / sum(e, axis = 1)[:, none]; }",
                "", ARGUMENTS(TENSOR(x), TENSOR(keep), tilec_real_argument("t", 0.5), TENSOR(p)));
    assert_close(p, tensor_values(tensor_fill_with(x, 1.0 / 64)), 1e-8);
}

// The form whose scale fast math folds into exp2. Row i keeps its first i * 4 columns, and `top`
// shows the variable's own value.
START_TEST(softmax_of_a_product_at_any_scale) {
    enum { M = 16, K = 16, N = 64 };
    static const float scales[] = {0.125F, 3e5F, 1e30F, -0.7F, 0, 1e-36F};
    const char *source =
        "kernel k(q: f16[16, 16], keys: f16[64, 16], scale: f32, out p: f16[16, 64],"
        "out top: f32[16]) grid(g: 1) {"
        "let s = where(iota(64) < iota(16)[:, none] * 4, (q @ keys.T) * scale, -3.4028234e38);"
        "let m = max(s, axis = 1); let e = exp(s - m[:, none]);"
        "p = f32(f16(e)) / sum(e, axis = 1)[:, none]; top = m; }";
    Tensor *q = tensor_fill_whole(tensor_new(ELEM_F16, SHAPE(M, K)), -3, 3, 1);
    Tensor *keys = tensor_fill_whole(tensor_new(ELEM_F16, SHAPE(N, K)), -3, 3, 2);
    const double *transposed = plain_transpose(tensor_values(keys), N, K);
    for (int i = 0; i < COUNT(scales); i++) {
        Tensor *p = tensor_new(ELEM_F16, SHAPE(M, N)), *top = tensor_new(ELEM_F32, SHAPE(M));
        run_in_mode(_i, source, "",
                    ARGUMENTS(TENSOR(q), TENSOR(keys), tilec_real_argument("scale", scales[i]),
                              TENSOR(p), TENSOR(top)));
        double *s = plain_product(tensor_values(q), transposed, M, K, N), *tops = doubles_new(M);
        for (int at = 0; at < M * N; at++) {
            s[at] = at % N < at / N * 4 ? (float)(s[at] * scales[i]) : -FLT_MAX;
            tops[at / N] = at % N ? fmax(tops[at / N], s[at]) : s[at];
        }
        assert_close(p, plain_softmax(s, M, N), 0x1p-10);
        assert_close(top, tops, 0);
    }
}

// A later loop, with its steady and ragged copies, meets the values that an earlier one reduced.
START_TEST(a_later_loop_finds_the_maximum) {
    enum { N = 64 * 5 + 9 };
    static const char *const terms[] = {"v * a", "v * a + b", "v * a - v * v", "v / a + b",
                                        "f32(f16(v * a))"};
    Tensor *x = tensor_fill_random(tensor_new(ELEM_F32, SHAPE(8, N)), 1);
    for (int i = 0; i < COUNT(terms); i++) {
        Tensor *y = tensor_new(ELEM_BOOL, SHAPE(2, 8));
        const char *source = test_format(
            "fn s(x, n, a, b) { let v = x[:, n +: 64];"
            "return where(n + iota(64) < x.shape[1], %s, -inf); }"
            "kernel k(x: f32[8, N], a: f32, b: f32, out y: bool[2, 8]) grid(g: 1) {"
            "var top: f32[8] = -inf; var found: bool[8]; var above: bool[8];"
            "for n in 0 .. N step 64 pipeline(2) { top = max(top, max(s(x, n, a, b), axis = 1)); }"
            "for n in 0 .. N step 64 {"
            "found = found || any(s(x, n, a, b) - top[:, none] == 0, axis = 1);"
            "above = above || any(s(x, n, a, b) - top[:, none] > 0, axis = 1); }"
            "y[0] = found; y[1] = !above; }",
            terms[i]);
        run_in_mode(_i, source, "",
                    ARGUMENTS(TENSOR(x), tilec_real_argument("a", 1234.567),
                              tilec_real_argument("b", 0.3), TENSOR(y)));
        assert_close(y, tensor_values(tensor_fill_with(tensor_new(ELEM_BOOL, SHAPE(2, 8)), 1)), 0);
    }
}

// The inverse of a huge divisor is a denormal, which the hardware's instruction flushes.
START_TEST(a_quotient_of_extremes_stays_finite) {
    Tensor *x = tensor_fill(tensor_new(ELEM_F32, SHAPE(4)), (double[]){3e38, 2e-38, 1e38, -3});
    Tensor *d = tensor_fill(tensor_new(ELEM_F32, SHAPE(4)), (double[]){3e38, 2e-38, 2e38, 4});
    Tensor *y = tensor_new(ELEM_F32, SHAPE(4));
    run_in_mode(_i, "kernel k(x: f32[4], d: f32[4], out y: f32[4]) grid(g: 1) { y = x / d; }", "",
                ARGUMENTS(TENSOR(x), TENSOR(d), TENSOR(y)));
    assert_close(y, (double[]){1, 1, 0.5, -0.75}, 1e-6);
}

// Each iteration's sum is 0, but a lane that kept a sum of its own would overflow.
START_TEST(a_running_sum_of_both_signs_stays_finite) {
    enum { N = 32 * 8 };
    double *values = doubles_new(N);
    for (int n = 0; n < N; n += 32) values[n] = 3e38, values[n + 17] = -3e38;
    Tensor *x = tensor_fill(tensor_new(ELEM_F32, SHAPE(N)), values);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(1));
    run_in_mode(_i,
                "kernel k(x: f32[N], out y: f32[1]) grid(g: 1) threads(32) { var total = 1.0;"
                "for n in 0 .. N step 32 { total += sum(x[n +: 32]); } y[0] = total; }",
                "", ARGUMENTS(TENSOR(x), TENSOR(y)));
    assert_close(y, (double[]){1}, 0);
}

START_TEST(masks_mean_what_they_do_in_c) {
    const int32_t a = -3;
    Tensor *y = tensor_new(ELEM_I64, SHAPE(5));
    run_on(_i,
           "kernel k(a: i32, out y: i64[5]) grid(g: 1) { y[0] = (a & 0x80000000) == 0x80000000;"
           "y[1] = (i64(7) << 32) | (a & 0xFFFFFFFF); y[2] = (a & 0xFFFF0000) >> 16;"
           "y[3] = a & ~0xFF; y[4] = (a ^ 0x80000000) > 5; }",
           "", ARGUMENTS(tilec_integer_argument("a", a), TENSOR(y)));
    assert_close(y,
                 (double[]){(a & 0x80000000) == 0x80000000,
                            (double)(INT64_C(7) << 32 | (a & 0xFFFFFFFF)), (a & 0xFFFF0000) >> 16,
                            a & ~0xFF, (a ^ 0x80000000) > 5},
                 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language/one_value");
    TCase *tests = tcase_create("one_value");
    tcase_add_loop_test(tests, softmax_of_masked_and_hot_rows, 0, MODES);
    tcase_add_loop_test(tests, a_row_masked_with_the_lowest_float_is_uniform, 0, MODES);
    tcase_add_loop_test(tests, softmax_of_a_product_at_any_scale, 0, MODES);
    tcase_add_loop_test(tests, a_later_loop_finds_the_maximum, 0, MODES);
    tcase_add_loop_test(tests, a_quotient_of_extremes_stays_finite, 0, MODES);
    tcase_add_loop_test(tests, a_running_sum_of_both_signs_stays_finite, 0, MODES);
    tcase_add_loop_test(tests, masks_mean_what_they_do_in_c, 0, MACHINES);
    suite_add_tcase(suite, tests);
    return suite;
}
