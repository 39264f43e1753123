// The same expressions, compiled for the GPU and for the host, must give the same bits. Inputs that
// differ between lanes bring out the vector instructions, and uniform ones the scalar.
#include "tests/sim/rig.h"

#include <math.h>

enum { SAMPLES = 2048 };

static const char *const expressions[] = {
#define E(...) #__VA_ARGS__,
#include "tests/sim/expressions.def"
#undef E
};

#define TEXT_OF(...) #__VA_ARGS__
#define EXPANDED_TEXT_OF(...) TEXT_OF(__VA_ARGS__)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define IN(x, limit) ((x) > -(limit) && (x) < (limit) ? (x) : 0)
#define INPUTS                                                                                     \
    uint64_t p = in[0], q = in[1], r = in[2];                                                      \
    uint32_t a = (uint32_t)p, b = (uint32_t)q, c = (uint32_t)r;                                    \
    int32_t i = (int32_t)a, j = (int32_t)b, k = (int32_t)c;                                        \
    float x = f32_from_bits(a), y = f32_from_bits(b), z = f32_from_bits(c);                        \
    double d = f64_from_bits(p), e = f64_from_bits(q), f = f64_from_bits(r)

static const char device_helpers[] =
    "#define MIN(a, b) ((a) < (b) ? (a) : (b))\n"
    "#define MAX(a, b) ((a) > (b) ? (a) : (b))\n"
    "#define IN(x, limit) ((x) > -(limit) && (x) < (limit) ? (x) : 0)\n"
    "#define f32_from_bits(x) __builtin_bit_cast(float, x)\n"
    "#define f64_from_bits(x) __builtin_bit_cast(double, x)\n"
    "#define H(x) ((_Float16)(x))\n"
    "#define HALF(x) __builtin_bit_cast(_Float16, (uint16_t)(x))\n"
    "DEVICE uint32_t FB(float x) { return x != x ? 1 : __builtin_bit_cast(uint32_t, x); }\n"
    "DEVICE uint64_t DB(double x) { return x != x ? 1 : __builtin_bit_cast(uint64_t, x); }\n"
    "DEVICE uint32_t HALF_BITS(_Float16 x) { return x != x ? 1 : __builtin_bit_cast(uint16_t, x); "
    "}\n";

#define H(x) f16_to_f32(f16_from_f32(x))
#define HALF(x) f16_to_f32((uint16_t)(x))

static double f64_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t FB(float x) {
    return isnan(x) ? 1 : f32_to_bits(x);
}

static uint64_t DB(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return isnan(x) ? 1 : bits;
}

static uint32_t HALF_BITS(float x) {
    return isnan(x) ? 1 : f16_from_f32(x);
}

static void evaluate(const uint64_t *in, uint64_t *out) {
    INPUTS;
    // NOLINTBEGIN
#define E(...) *out++ = (uint64_t)(__VA_ARGS__);
#include "tests/sim/expressions.def"
#undef E
    // NOLINTEND
}

// Edge cases, ordinary floats or any bits. NaNs are quiet, since C leaves the others open.
static uint64_t make_input(uint64_t *state) {
    static const uint32_t edges[] = {0,          1,          2,          0x80000000, 0xFFFFFFFF,
                                     0x7FFFFFFF, 0x7F800000, 0xFF800000, 0x7F7FFFFF, 0x00800000,
                                     0x007FFFFF, 0x3F800000, 0x3F000000, 0x40200000, 0x7FF00000,
                                     0x7FEFFFFF, 0x00100000, 0x3FF00000, 0x477FF000, 0x33000000,
                                     0x7C00FC00, 0x00018000};
    uint32_t halves[2];
    for (int n = 0; n < 2; n++) {
        uint64_t bits = rig_random(state);
        uint32_t word = (uint32_t)bits, style = (uint32_t)(bits >> 32) % 4;
        halves[n] = style == 0   ? edges[word % COUNT(edges)]
                    : style == 1 ? (word & 0x87FFFFFF) + 0x3C000000
                                 : word;
    }
    if (isnan(f32_from_bits(halves[0]))) halves[0] |= 0x400000;
    uint64_t bits = halves[0] | (uint64_t)halves[1] << 32;
    return isnan(f64_from_bits(bits)) ? bits | UINT64_C(1) << 51 : bits;
}

static const char *kernel_source(bool uniform) {
    const char *body = "";
    for (int n = 0; n < COUNT(expressions); n++)
        body = test_format("%s out[%d] = (uint64_t)(%s);\n", body, n, expressions[n]);
    return test_format("%sKERNEL(const uint64_t *__restrict in, uint64_t *__restrict out) {\n"
                       "uint32_t at = %s; in += 3 * at; out += %d * at;\n%s;\n%s}",
                       device_helpers, uniform ? "bid" : "bid * 32 + tid", COUNT(expressions),
                       EXPANDED_TEXT_OF(INPUTS), body);
}

static void compare_with_host(Rig *rig, bool uniform) {
    uint64_t *in = rig_buffer(rig, "in", sizeof(uint64_t[SAMPLES][3]), false), state = 1;
    uint64_t(*out)[COUNT(expressions)] = rig_buffer(rig, "out", SAMPLES * sizeof *out, true);
    for (int n = 0; n < 3 * SAMPLES; n++) in[n] = make_input(&state);
    rig->launch.block[0] = uniform ? 1 : 32;
    rig->launch.grid[0] = SAMPLES / rig->launch.block[0];
    for (int portable = 0; portable < 2; portable++) {
        memset(out, 0, SAMPLES * sizeof *out);
        rig->launch.options.portable = portable;
        rig_run(rig);
        for (int sample = 0; sample < SAMPLES; sample++) {
            const uint64_t *given = in + 3 * sample;
            uint64_t expected[COUNT(expressions)];
            evaluate(given, expected);
            for (int n = 0; n < COUNT(expressions); n++)
                if (out[sample][n] != expected[n])
                    ck_abort_msg("%s gives %lx, not %lx, for %lx %lx %lx", expressions[n],
                                 out[sample][n], expected[n], given[0], given[1], given[2]);
        }
    }
}

START_TEST(expressions_match_the_host) {
    bool uniform = _i & 2, newer = _i & 4;
    Rig *rig = (newer ? rig_clang : rig_hip)(rig_targets[_i & 1], kernel_source(uniform),
                                             "-ffp-contract=off");
    if (rig) compare_with_host(rig, uniform);
}

START_TEST(gfx1151_has_scalar_floats_too) {
    compare_with_host(rig_hip("gfx1151", kernel_source(true), "-ffp-contract=off"), true);
}

static double sine_of_turns(double turns) {
    return sin(2 * M_PI * turns);
}

static double cosine_of_turns(double turns) {
    return cos(2 * M_PI * turns);
}

static double reciprocal(double x) {
    return 1 / x;
}

static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

START_TEST(transcendentals_are_within_one_unit) {
    static const struct {
        const char *builtin;
        double (*reference)(double);
        double low, high;
    } cases[] = {{"exp2f", exp2, -126, 127.9},   {"exp2f", exp2, -1, 1},
                 {"logf", log2, 1e-3, 50},       {"rcpf", reciprocal, 0.1, 9},
                 {"sqrtf", sqrt, 0, 1e6},        {"rsqf", reciprocal_root, 0.1, 9},
                 {"sinf", sine_of_turns, -3, 3}, {"cosf", cosine_of_turns, -3, 3}};
    Rig *rig = rig_hip("gfx1100",
                       test_format("KERNEL(float *x, float *y) { y[bid * 32 + tid] = "
                                   "__builtin_amdgcn_%s(x[bid * 32 + tid]); }",
                                   cases[_i].builtin),
                       "");
    enum { POINTS = 1 << 16 };
    float *x = rig_buffer(rig, "x", sizeof(float[POINTS]), false),
          *y = rig_buffer(rig, "y", sizeof(float[POINTS]), true);
    for (int n = 0; n < POINTS; n++)
        x[n] = (float)(cases[_i].low + (cases[_i].high - cases[_i].low) * (n + 0.37) / POINTS);
    rig->launch.grid[0] = POINTS / 32;
    rig_run(rig);
    for (int n = 0; n < POINTS; n++) {
        double exact = cases[_i].reference(x[n]);
        if (!(fabs(y[n] - exact) <= ldexp(1, ilogb(exact) - 23)))
            ck_abort_msg("%s(%a) gives %a, not %a", cases[_i].builtin, x[n], y[n], exact);
    }
}

START_TEST(the_descriptor_says_whether_denormals_are_flushed) {
    Rig *rig = rig_hip("gfx1100", "KERNEL(float *x) { x[tid] *= x[2]; }",
                       _i ? "-fgpu-flush-denormals-to-zero" : "");
    float *x = rig_buffer(rig, "x", sizeof(float[3]), true);
    x[0] = -0x1p-126F, x[1] = 0x1p-140F, x[2] = 0.5F;
    rig->launch.block[0] = 2;
    rig_run(rig);
    ck_assert_uint_eq(f32_to_bits(x[0]), f32_to_bits(_i ? -0.0F : -0x1p-127F));
    ck_assert_uint_eq(f32_to_bits(x[1]), f32_to_bits(_i ? 0.0F : 0x1p-141F));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("simulated arithmetic");
    TCase *tests = tcase_create("arithmetic");
    tcase_add_loop_test(tests, expressions_match_the_host, 0, 8);
    tcase_add_test(tests, gfx1151_has_scalar_floats_too);
    tcase_add_loop_test(tests, transcendentals_are_within_one_unit, 0, 8);
    tcase_add_loop_test(tests, the_descriptor_says_whether_denormals_are_flushed, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
