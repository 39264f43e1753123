// No simulator runs the products of groups, so the verifier has to find a missing await.
#include "support/basics.h"
#include "tests/ir_text.h"

#define KERNEL(lines)                                                                              \
    "kernel @k stage=threads target=sm_90a threads=128 lds_bytes=2048\n"                           \
    "  in @a : f16[64, 16]\n"                                                                      \
    "  buffer @m : f16[64, 16] layout(1*1=2 0*1=32) inner=1 bytes=2048 swizzle=[0, 0, 0, 16]\n"    \
    "body {\n"                                                                                     \
    "%steps = broadcast 0 : i32[1]\n"                                                              \
    "%m = matrix @m, 0, %steps : i64[1]\n" lines "}\n"
#define PRODUCT(name) name " = group_mma %m, %m, _ instruction=f32_16x16x16_f16 : f32[8]\n"
#define AWAIT "%x = await %p : f32[8]\n"
#define REFILL "bulk_copy @m, @a, _, 0, 0, 0 axis=0\n"

static const char *const flawed[][2] = {
    {KERNEL(PRODUCT("%p")), "a product is never awaited"},
    {KERNEL(PRODUCT("%p") "%y = neg %p : f32[8]\n" AWAIT), "uses sums that were not awaited"},
    {KERNEL(PRODUCT("%p") "%x = await %p pending=1 : f32[8]\n"), "leaves its own product running"},
    {KERNEL(PRODUCT("%p") "barrier\n" REFILL AWAIT), "refills a buffer"},
    // Other waves have passed the barrier, but their products may still run.
    {KERNEL(PRODUCT("%p") "barrier\n" AWAIT REFILL), "refills a buffer"},
    {KERNEL("%i = for 0, 8, 1 {\nbarrier\n" REFILL PRODUCT("%p") "}\nawait _\n"),
     "refills a buffer"},
    {KERNEL("if true {\n" PRODUCT("%p") "}\nawait _\n"), "a product runs into or out of it"},
};

static const char *const sound[] = {
    KERNEL(PRODUCT("%p") AWAIT "barrier\n" REFILL),
    KERNEL(PRODUCT("%p") PRODUCT("%q") "%x = await %p pending=1 : f32[8]\n"
                                       "%y = await %q : f32[8]\n"),
};

START_TEST(a_missing_await_is_found) {
    assert_contains(ir_errors(flawed[_i][0]), flawed[_i][1]);
}

START_TEST(awaited_products_pass) {
    ck_assert_str_eq(ir_errors(sound[_i]), "");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("ir/awaits");
    TCase *cases = tcase_create("awaits");
    tcase_add_loop_test(cases, a_missing_await_is_found, 0, COUNT(flawed));
    tcase_add_loop_test(cases, awaited_products_pass, 0, COUNT(sound));
    suite_add_tcase(suite, cases);
    return suite;
}
