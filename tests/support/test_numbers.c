// The narrow float formats, against their definitions.
#include "support/basics.h"
#include "support/numbers.h"
#include "tests/harness.h"

#include <math.h>

typedef struct {
    int mantissa, bias;
    unsigned largest, sign; // bits
    float (*widen)(unsigned);
    unsigned (*narrow)(float);
} Format;

#define ADAPT(name, Bits)                                                                          \
    static float widen_##name(unsigned bits) {                                                     \
        return name##_to_f32((Bits)bits);                                                          \
    }                                                                                              \
    static unsigned narrow_##name(float value) {                                                   \
        return name##_from_f32(value);                                                             \
    }
ADAPT(f16, uint16_t)
ADAPT(bf16, uint16_t)
ADAPT(e4m3, uint8_t)
ADAPT(e5m2, uint8_t)

static const Format formats[] = {
    {10, 15, 0x7BFF, 0x8000, widen_f16, narrow_f16},
    {7, 127, 0x7F7F, 0x8000, widen_bf16, narrow_bf16},
    {3, 7, 0x7E, 0x80, widen_e4m3, narrow_e4m3},
    {2, 15, 0x7B, 0x80, widen_e5m2, narrow_e5m2},
};

static double defined_value(const Format *format, unsigned bits) {
    int exponent = (int)(bits >> format->mantissa);
    double fraction = ldexp(bits & ((1U << format->mantissa) - 1), -format->mantissa);
    return exponent ? ldexp(1 + fraction, exponent - format->bias)
                    : ldexp(fraction, 1 - format->bias);
}

START_TEST(every_value_and_every_tie) {
    const Format *format = &formats[_i];
    for (unsigned bits = 0; bits <= format->largest; bits++) {
        float value = (float)defined_value(format, bits);
        bool right = format->widen(bits) == value && format->widen(bits | format->sign) == -value &&
                     format->narrow(value) == bits &&
                     format->narrow(-value) == (bits | format->sign);
        if (bits < format->largest) {
            float tie = (float)((value + defined_value(format, bits + 1)) / 2);
            right &= format->narrow(tie) == bits + bits % 2 &&
                     format->narrow(nextafterf(tie, 0)) == bits &&
                     format->narrow(nextafterf(tie, INFINITY)) == bits + 1;
        }
        if (!right) ck_abort_msg("wrong at %#x", bits);
    }
    ck_assert(isnan(format->widen(format->narrow(NAN))));
}

START_TEST(overflow) {
    ck_assert_uint_eq(f16_from_f32(65519), 0x7BFF);
    ck_assert_uint_eq(f16_from_f32(65520), 0x7C00);
    ck_assert_uint_eq(e4m3_from_f32(-INFINITY), 0xFE);
    ck_assert_uint_eq(e5m2_from_f32(1e9F), 0x7B);
    ck_assert_uint_eq(e5m2_from_f32(INFINITY), 0x7C);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("support/numbers");
    TCase *tests = tcase_create("numbers");
    tcase_add_loop_test(tests, every_value_and_every_tie, 0, COUNT(formats));
    tcase_add_test(tests, overflow);
    suite_add_tcase(suite, tests);
    return suite;
}
