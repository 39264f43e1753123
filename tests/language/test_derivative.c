// derivative(f), against central differences of the same function in C.
#include "tests/language/machines.h"
#include "tests/reference.h"

// The body of a function of x and of a tile w, in the language and in C.
#define CASES(CASE)                                                                                \
    CASE(sum, "return x + x * w - (w - x) + -x / 3;", x + x * w - (w - x) + -x / 3)                \
    CASE(quotient, "return (x * x + w) / (x + 5) + 2 / x;", (x * x + w) / (x + 5) + 2 / x)         \
    CASE(constant, "return w;", w)                                                                 \
    CASE(kinks, "return abs(x - 1) + max(x, w) * min(1.5, x);",                                    \
         fabs(x - 1) + fmax(x, w) * fmin(1.5, x))                                                  \
    CASE(steps, "return x * floor(x) + ceil(x) + f32(i32(x));", x *floor(x) + ceil(x) + (int)x)    \
    CASE(choice, "return where(x > w, x * x, 3) + (x < 1 ? w : x);",                               \
         (x > w ? x * x : 3) + (x < 1 ? w : x))                                                    \
    CASE(exponentials, "return exp(x * w) + exp2(-x);", exp(x *w) + exp2(-x))                      \
    CASE(logarithms, "return log(x) + log2(x * x + 1);", log(x) + log2(x * x + 1))                 \
    CASE(roots, "return sqrt(x) + rsqrt(x + 1);", sqrt(x) + 1 / sqrt(x + 1))                       \
    CASE(clamped_root, "return sqrt(max(x - 1, 0));", sqrt(fmax(x - 1, 0)))                        \
    CASE(sigmoids, "return 3 * tanh(x / 3) + erf(x);", 3 * tanh(x / 3) + erf(x))                   \
    CASE(gentle, "return sigmoid(x) + log1p(x) * expm1(x) + x * round(x);",                        \
         1 / (1 + exp(-x)) + log1p(x) * expm1(x) + x * rint(x))                                    \
    CASE(powers, "return pow(x, w) + pow(2, x) + pow(x, x) + pow(-x, 3);",                         \
         pow(x, w) + pow(2, x) + pow(x, x) + pow(-x, 3))                                           \
    CASE(waves, "return sin(x * w) * cos(x);", sin(x *w) * cos(x))                                 \
    CASE(loop, "var y = w; var z = w; for i in 0 .. 3 { z = y * 2; y = y * x; } return y + z;",    \
         w *x *x *x + 2 * w * x * x)                                                               \
    CASE(returns, "if all(w > 9) { return x; } if any(w < 9) { return x * x; } return 0;", x *x)   \
    CASE(second, "return derivative(cube)(x) + derivative(sin)(x);", 3 * x * x + cos(x))           \
    CASE(first_argument_only, "return derivative(squared_times)(x, x);", 2 * x * x)

#define IN_C(name, source, expression)                                                             \
    static double name(double x, double w) {                                                       \
        (void)x, (void)w;                                                                          \
        return expression;                                                                         \
    }
CASES(IN_C)

#define ROW(name, source, expression) {#name, source, name},
static const struct {
    const char *name, *source;
    double (*in_c)(double x, double w);
} cases[] = {CASES(ROW)};

enum { POINTS = 32 };

static const char *program_of_all_cases(void) {
    const char *functions = "fn cube(x) { return x * x * x; }\n"
                            "fn squared_times(x, y) { return x * x * y; }\n",
               *calls = "";
    for (int i = 0; i < COUNT(cases); i++) {
        functions = test_format("%sfn f%d(x, w) { %s }\n", functions, i, cases[i].source);
        calls = test_format("%sslopes[%d] = derivative(f%d)(x[:], w[:]);\n", calls, i, i);
    }
    return test_format("%skernel k(x: f32[32], w: f32[32], out slopes: f32[N, 32]) grid(1) {%s}",
                       functions, calls);
}

// No point is near a kink or a step.
START_TEST(slopes_match_central_differences) {
    const double step = 1e-5;
    Tensor *x = tensor_new(ELEM_F32, SHAPE(POINTS)), *w = tensor_new(ELEM_F32, SHAPE(POINTS));
    Tensor *slopes = tensor_new(ELEM_F32, SHAPE(COUNT(cases), POINTS));
    for (int i = 0; i < POINTS; i++) {
        tensor_set(x, i, (Scalar){.f = (2 * i + 5) / 32.0});
        tensor_set(w, i, (Scalar){.f = i % 5 * 0.5 - 0.75});
    }
    run_on(_i, program_of_all_cases(), "", ARGUMENTS(TENSOR(x), TENSOR(w), TENSOR(slopes)));
    const double *at = tensor_values(x), *with = tensor_values(w), *got = tensor_values(slopes);
    for (int c = 0; c < COUNT(cases); c++)
        for (int i = 0; i < POINTS; i++, got++) {
            double rise =
                cases[c].in_c(at[i] + step, with[i]) - cases[c].in_c(at[i] - step, with[i]);
            double slope = rise / (2 * step);
            ck_assert_msg(fabs(*got - slope) <= 1e-5 * (1 + fabs(slope)), "%s at %g: %g, not %g",
                          cases[c].name, at[i], *got, slope);
        }
}

START_TEST(it_has_the_type_and_shape_of_the_result) {
    must_build("fn f(x, w) { return f16(x * w); }\n"
               "kernel k(w: f32[4, 8]) grid(1) {\n"
               "    let slope = derivative(f)(2.0, w[:]);\n"
               "    require slope.type == f16 && slope.shape[0] == 4 && slope.shape[1] == 8;\n"
               "}",
               NULL);
}

static const struct {
    const char *body, *call, *message;
} refusals[] = {
    {"return x - max(x);", "derivative(f)(t, y)", "works element by element"},
    {"return x[:, none] * x;", "derivative(f)(t, y)", "works element by element"},
    {"return bitcast(bitcast(x, i32) & -2, f32);", "derivative(f)(t, y)", "through a bitcast"},
    {"y[:] = x; return x;", "derivative(f)(t, y)", "stores nothing"},
    {"y = x; return x;", "derivative(f)(t, v)", "stores nothing"},
    {"return x > 0;", "derivative(f)(t, y)", "a float for its function's result, not bool[8]"},
    {"return x;", "derivative(f)(iota(8), y)", "a float for its first argument, not i32[8]"},
    {"return x;", "derivative(f)(x = t, y = y)", "first argument, without a name"},
    {"return x;", "derivative(t)", "takes a function, not f32[8]"},
};

START_TEST(what_has_no_derivative_is_refused) {
    Built built = try_build(test_format("fn f(x, y) { %s }\n"
                                        "kernel k(inout y: f32[8]) grid(1) {\n"
                                        "    let t = y[:]; var v = t; let slope = %s;\n"
                                        "}",
                                        refusals[_i].body, refusals[_i].call),
                            NULL);
    ck_assert_int_eq(built.errors, 1);
    assert_contains(built.messages, refusals[_i].message);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language: derivative");
    TCase *tests = tcase_create("derivative");
    tcase_add_loop_test(tests, slopes_match_central_differences, 0, MACHINES);
    tcase_add_test(tests, it_has_the_type_and_shape_of_the_result);
    tcase_add_loop_test(tests, what_has_no_derivative_is_refused, 0, COUNT(refusals));
    suite_add_tcase(suite, tests);
    return suite;
}
