// Conversions, mathematical functions and random numbers, at their edges.
#include "tests/language/machines.h"

#include <float.h>

enum { EDGES = 12 };

// Worked out by hand from each format's definition. Unlisted inputs are 0.
static const struct {
    const char *expression;
    double from[EDGES], to[EDGES];
} conversions[] = {
    {"f16(x)",
     {2049, 2051, 65519, 65520, 0x1p-25, 0x3p-25, -INFINITY, NAN},
     {2048, 2052, 65504, INFINITY, 0, 0x1p-23, -INFINITY, NAN}},
    {"bf16(x)", {257, 259, 257.5, FLT_MAX, -1e30, NAN}, {256, 260, 258, INFINITY, -0x1.94p99, NAN}},
    {"e4m3(x)",
     {17, 19, 464, -1e9, INFINITY, 0x1p-10, 0x3p-10, NAN},
     {16, 20, 448, -448, 448, 0, 0x1p-8, NAN}},
    {"e5m2(x)",
     {9, 11, 61440, -1e9, INFINITY, 0x1p-17, 0x3p-17, NAN},
     {8, 12, 57344, -57344, INFINITY, 0, 0x1p-15, NAN}},
    {"i8(x)", {0.5, 1.5, -2.5, 127.5, -1000, INFINITY, NAN}, {0, 2, -2, 127, -128, 127, 0}},
    {"u16(x)", {-1, 65535.5, 2.5, NAN}, {0, 65535, 2, 0}},
    {"i32(x) >> 8", {3e9, -3e9, 511.5, NAN}, {0x7FFFFF, -0x800000, 2, 0}},
    {"u32(x) >> 8", {3e9, 5e9, -1, NAN}, {11718750, 0xFFFFFF, 0, 0}},
    {"i64(x) >> 40", {0x1p50, 1e30, -INFINITY, -0.75, NAN}, {1024, 0x7FFFFF, -0x800000, -1, 0}},
    {"bool(x)", {0.25, -0.0, NAN}, {1, 0, 1}},
    {"i8(i32(x)) + u16(i32(x))", {200, -1}, {-56 + 200, -1 + 65535}},
    {"truncate(x, bf16)", {259.9, -259.9, FLT_MAX, NAN}, {258, -258, 0x1.fep127, NAN}},
    {"truncate(x, f16)", {2051.9, -1e9, INFINITY, 0x3p-25}, {2050, -65504, INFINITY, 0x1p-24}},
    {"truncate(x, i8)", {1.9, -1.9, 300, NAN}, {1, -1, 127, 0}},
    {"max(x, 0) + min(0, x)", {NAN, -2, INFINITY}, {0, -2, INFINITY}},
    {"(x != x) + 2 * (x < 0) + 4 * (x >= 1)", {NAN, -INFINITY, 1}, {1, 2, 4}},
    {"x * 0 + (x - x)", {INFINITY, NAN, 5}, {NAN, NAN, 0}},
    {"where(iota(12) < 1, max(x) + argmax(x), 0)", {NAN, -1, 7, NAN, 7}, {9}},
};

// One kernel has a row for each conversion.
START_TEST(conversions_round_and_saturate) {
    const char *body = "";
    double *from = doubles_new(COUNT(conversions) * EDGES);
    for (int row = 0; row < COUNT(conversions); row++) {
        body = test_format("%s{ let x = a[%d]; y[%d] = %s; }\n", body, row, row,
                           conversions[row].expression);
        for (int i = 0; i < EDGES; i++) from[row * EDGES + i] = conversions[row].from[i];
    }
    Tensor *a = tensor_fill(tensor_new(ELEM_F32, SHAPE(COUNT(conversions), EDGES)), from);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(COUNT(conversions), EDGES));
    run_on(_i % MACHINES,
           test_format("kernel k(a: f32[N, 12], out y: f32[N, 12]) grid(g: 1) {%s}", body),
           _i < MACHINES ? NULL : "--fast-math", ARGUMENTS(TENSOR(a), TENSOR(y)));
    const double *got = tensor_values(y);
    for (int at = 0; at < COUNT(conversions) * EDGES; at++) {
        double expected = conversions[at / EDGES].to[at % EDGES];
        ck_assert_msg(got[at] == expected || (isnan(got[at]) && isnan(expected)),
                      "%s of %g is %.9g, not %.9g", conversions[at / EDGES].expression, from[at],
                      got[at], expected);
    }
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double inverse_root(double x) {
    return 1 / sqrt(x);
}

static const struct {
    const char *name;
    double (*exact)(double);
    double ulps;
} functions[] = {{"exp", exp, 3},         {"exp2", exp2, 3},   {"log", log, 3},
                 {"log2", log2, 3},       {"sqrt", sqrt, 1},   {"rsqrt", inverse_root, 2},
                 {"tanh", tanh, 5},       {"erf", erf, 16},    {"sin", sin, 4},
                 {"cos", cos, 4},         {"log1p", log1p, 5}, {"expm1", expm1, 5},
                 {"sigmoid", sigmoid, 5}, {"round", rint, 0}};

enum { SAMPLES = 2048 };

static Tensor *function_inputs(void) {
    static const double special[] = {0,   -0.0, 1,    INFINITY, -INFINITY, NAN,  1e-40, 88.5,
                                     -87, -100, -140, 1e4,      -1e9,      3e38, M_PI,  -M_PI / 2};
    double *x = doubles_new(SAMPLES);
    for (int i = 0; i < SAMPLES; i++)
        x[i] = i < COUNT(special) ? special[i] : (i % 2 ? -1 : 1) * exp2(i * 20.0 / SAMPLES - 14);
    return tensor_fill(tensor_new(ELEM_F32, SHAPE(SAMPLES)), x);
}

// The limits are those of docs/language.md. With --fast-math, only infinities, NaN and a loose
// bound on moderate arguments are promised here; the fuzzer holds it to the interpreter's slack.
START_TEST(functions_are_accurate) {
    bool fast_math = _i >= MACHINES;
    const char *body = "";
    for (int row = 0; row < COUNT(functions); row++)
        body = test_format("%sy[%d, g * 64 +: 64] = %s(a[g * 64 +: 64]);\n", body, row,
                           functions[row].name);
    Tensor *a = function_inputs(), *y = tensor_new(ELEM_F32, SHAPE(COUNT(functions), SAMPLES));
    run_on(_i % MACHINES,
           test_format("kernel k(a: f32[N], out y: f32[F, N]) grid(g: N / 64) {%s}", body),
           fast_math ? "--fast-math" : NULL, ARGUMENTS(TENSOR(a), TENSOR(y)));
    const double *inputs = tensor_values(a), *got = tensor_values(y);
    for (int at = 0; at < COUNT(functions) * SAMPLES; at++) {
        double x = inputs[at % SAMPLES], exact = functions[at / SAMPLES].exact(x);
        double allowed = functions[at / SAMPLES].ulps * 0x1p-23 * fabs(exact) + 4 * FLT_TRUE_MIN;
        if (fast_math && isfinite(x) && (fabs(x) > 100 || (x != 0 && fabs(x) < FLT_MIN))) continue;
        if (fast_math) allowed = 3e-5 * (fabs(exact) + 1);
        bool is_right = isnan(exact)          ? isnan(got[at])
                        : isinf((float)exact) ? got[at] == (float)exact
                                              : fabs(got[at] - exact) <= allowed;
        if (!is_right)
            ck_abort_msg("%s(%.9g) is %.9g, not %.9g", functions[at / SAMPLES].name, x, got[at],
                         exact);
    }
}

// Every pair of the special values, and then powers from the least denormal to the largest f32.
START_TEST(pow_is_as_in_c) {
    static const double special[] = {0,   -0.0, 1,     -1,   2,     -2,       3,         -3,
                                     0.5, -0.5, 1e-40, 1e30, -1e30, INFINITY, -INFINITY, NAN};
    enum { PAIRS = COUNT(special) * COUNT(special) };
    Tensor *a = tensor_new(ELEM_F32, SHAPE(2, SAMPLES)), *y = tensor_new(ELEM_F32, SHAPE(SAMPLES));
    double *given = doubles_new(2 * SAMPLES);
    for (int i = 0; i < SAMPLES; i++) {
        double magnitude = (i % 2 ? -1 : 1) * exp2(i * 26.0 / SAMPLES - 20);
        given[i] = i < PAIRS ? special[i / COUNT(special)] : (float)exp2(magnitude);
        given[SAMPLES + i] =
            i < PAIRS ? special[i % COUNT(special)] : (i * 37 % 280 - 150.3) / log2(given[i]);
    }
    run_on(_i,
           "kernel k(a: f32[2, N], out y: f32[N]) grid(g: N / 64) {"
           "y[g * 64 +: 64] = pow(a[0, g * 64 +: 64], a[1, g * 64 +: 64]); }",
           NULL, ARGUMENTS(tensor_argument("a", tensor_fill(a, given)), TENSOR(y)));
    const double *in = tensor_values(a), *got = tensor_values(y);
    for (int i = 0; i < SAMPLES; i++) {
        double exact = pow(in[i], in[SAMPLES + i]);
        bool is_near = got[i] == (float)exact ||
                       fabs(got[i] - exact) <= 5 * 0x1p-23 * fabs(exact) + FLT_TRUE_MIN;
        ck_assert_msg(isnan(exact) ? isnan(got[i]) : is_near && !signbit(got[i]) == !signbit(exact),
                      "pow(%.9g, %.9g) is %.9g, not %.9g", in[i], in[SAMPLES + i], got[i], exact);
    }
}

// Philox4x32-10 as its paper defines it.
static void philox(uint32_t counter[4], uint32_t key0, uint32_t key1) {
    for (int round = 0; round < 10; round++) {
        uint64_t low = (uint64_t)counter[0] * 0xD2511F53, high = (uint64_t)counter[2] * 0xCD9E8D57;
        uint32_t next[4] = {
            (uint32_t)(high >> 32) ^ counter[1] ^ (key0 + 0x9E3779B9U * round), (uint32_t)high,
            (uint32_t)(low >> 32) ^ counter[3] ^ (key1 + 0xBB67AE85U * round), (uint32_t)low};
        for (int i = 0; i < 4; i++) counter[i] = next[i];
    }
}

static double random_value(int64_t seed, int64_t counter) {
    uint64_t call = (uint64_t)counter >> 2;
    uint32_t words[4] = {(uint32_t)call, (uint32_t)(call >> 32), 0, 0};
    philox(words, (uint32_t)seed, (uint32_t)(seed >> 32));
    return (words[counter & 3] >> 8) * 0x1p-24;
}

START_TEST(random_is_philox) {
    // The known answer for the digits of pi, from the Random123 distribution, vouches for philox.
    uint32_t known[4] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    philox(known, 0xa4093822, 0x299f31d0);
    ck_assert(known[0] == 0xd16cfe09 && known[1] == 0x94fdcceb && known[2] == 0x5001e420 &&
              known[3] == 0x24126ea1);

    const int64_t seed = 0x299f31d0a4093822, first = (5LL << 34) - 50;
    double *expected = doubles_new(100);
    for (int i = 0; i < 100; i++) expected[i] = random_value(seed, first + i);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(100));
    run_on(_i,
           "kernel k(seed: i64, first: i64, out y: f32[100]) grid(g: 1) { y = random(seed, first + "
           "iota(100)); }",
           NULL,
           ARGUMENTS(tilec_integer_argument("seed", seed), tilec_integer_argument("first", first),
                     TENSOR(y)));
    assert_close(y, expected, 0);
}

// Four neighbours share a call: in one thread's registers or, beside a product, across lanes. A
// first counter or a pitch that is no multiple of four parts them.
START_TEST(random_values_do_not_depend_on_the_layout) {
    enum { SIDE = 32 };
    static const char *const uses[] = {"r", "r + z @ z", "(r.T + z @ z).T"};
    static const int64_t firsts[] = {(3LL << 32) - 40, -64, 6, 0},
                         pitches[] = {SIDE, 100, SIDE, 33};
    const int64_t seed = 0x1234567890ABCDEF;
    Tensor *zeros = tensor_new(ELEM_F16, SHAPE(SIDE, SIDE));
    for (int trial = 0; trial < COUNT(firsts); trial++) {
        double *expected = doubles_new(SIDE * SIDE);
        for (int i = 0; i < SIDE * SIDE; i++)
            expected[i] = random_value(seed, firsts[trial] + i / SIDE * pitches[trial] + i % SIDE);
        Tensor *y = tensor_new(ELEM_F32, SHAPE(SIDE, SIDE));
        run_on(
            _i / COUNT(uses),
            test_format("kernel k(seed: i64, first: i64, pitch: i32, zeros: f16[32, 32],\n"
                        "    out y: f32[32, 32]) grid(g: 1) {\n"
                        "    let z = zeros[:, :];\n"
                        "    let r = random(seed, first + iota(32)[:, none] * pitch + iota(32));\n"
                        "    y = %s;\n}",
                        uses[_i % COUNT(uses)]),
            NULL,
            ARGUMENTS(tilec_integer_argument("seed", seed),
                      tilec_integer_argument("first", firsts[trial]),
                      tilec_integer_argument("pitch", pitches[trial]), TENSOR(zeros), TENSOR(y)));
        assert_close(y, expected, 0);
    }
}

START_TEST(scalar_arguments_of_every_type) {
    tilec_argument arguments[ELEM_COUNT];
    double *expected = doubles_new(ELEM_COUNT);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(ELEM_COUNT));
    const char *head = "", *body = "";
    arguments[0] = TENSOR(y);
    for (Elem elem = ELEM_F16; elem < ELEM_COUNT; elem++) {
        const char *name = test_format("x%d", elem);
        head = test_format("%s, %s: %s", head, name, elem_name(elem));
        body = test_format("%s y[%d] = %s;", body, elem, name);
        expected[elem] = elem_is_float(elem)    ? -1.5
                         : elem == ELEM_BOOL    ? 1
                         : elem_is_signed(elem) ? -100
                                                : 200;
        arguments[elem] = elem_is_float(elem)
                              ? tilec_real_argument(name, expected[elem])
                              : tilec_integer_argument(name, (int64_t)expected[elem]);
    }
    run_on(_i, test_format("kernel k(out y: f32[N]%s) grid(g: 1) {%s}", head, body), NULL,
           arguments, ELEM_COUNT);
    assert_close(y, expected, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("language/numbers");
    TCase *tests = tcase_create("numbers");
    tcase_add_loop_test(tests, conversions_round_and_saturate, 0, MACHINES + CHIPS);
    tcase_add_loop_test(tests, functions_are_accurate, 0, MACHINES + CHIPS);
    tcase_add_loop_test(tests, pow_is_as_in_c, 0, MACHINES);
    tcase_add_loop_test(tests, random_is_philox, 0, MACHINES);
    tcase_add_loop_test(tests, random_values_do_not_depend_on_the_layout, 0, 3 * CHIPS);
    tcase_add_loop_test(tests, scalar_arguments_of_every_type, 0, MACHINES);
    suite_add_tcase(suite, tests);
    return suite;
}
