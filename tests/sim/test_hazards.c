#include "tests/sim/rig.h"

#define WMMA(d, a, b, c) "v_wmma_f32_16x16x16_f16 v[" d "], v[" a "], v[" b "], v[" c "]\n"
#define PRODUCER WMMA("0:7", "8:15", "16:23", "0:7")
#define WRITE_V2 "v_add_f32 v2, v9, v9\n"
#define EVEN_PAIR "v_dual_add_f32 v20, v2, v4 :: v_dual_mul_f32 v21, v8, v5\n"

static const struct {
    const char *target, *code;
    unsigned expected;
} cases[] = {
    {"gfx1100", PRODUCER WMMA("24:31", "0:7", "16:23", "24:31"), SIM_HAZARD_WMMA_CHAIN},
    {"gfx1100", PRODUCER "s_nop 7\nds_load_b32 v40, v41\n" WMMA("24:31", "8:15", "7:14", "24:31"),
     SIM_HAZARD_WMMA_CHAIN},
    {"gfx1100", "1:" WMMA("24:31", "0:7", "16:23", "24:31") PRODUCER "s_cbranch_scc0 1b",
     SIM_HAZARD_WMMA_CHAIN},
    {"gfx1201", WMMA("0:7", "8:11", "16:19", "0:7") WMMA("24:31", "4:7", "16:19", "24:31"),
     SIM_HAZARD_WMMA_CHAIN},
    {"gfx1100", PRODUCER "v_nop\n" WMMA("24:31", "0:7", "16:23", "24:31"), 0},
    {"gfx1100", PRODUCER PRODUCER, 0},

    {"gfx1100", WRITE_V2 EVEN_PAIR, SIM_HAZARD_DUAL_ISSUE},
    {"gfx1150", WRITE_V2 "v_nop\nv_nop\nv_nop\n" EVEN_PAIR, SIM_HAZARD_DUAL_ISSUE},
    {"gfx1100", "1:" EVEN_PAIR WRITE_V2 "s_cbranch_scc0 1b", SIM_HAZARD_DUAL_ISSUE},
    {"gfx1100", WRITE_V2 "v_dual_add_f32 v20, v5, v2 :: v_dual_mul_f32 v21, s0, v4",
     SIM_HAZARD_DUAL_ISSUE},
    {"gfx1100", WRITE_V2 "v_dual_add_f32 v20, v2, v4 :: v_dual_mul_f32 v21, v7, v5", 0},
    {"gfx1100", WRITE_V2 "v_dual_add_f32 v20, v2, v4 :: v_dual_mul_f32 v21, s0, v5", 0},
    {"gfx1100", WRITE_V2 ".rept 26\nv_mov_b32 v30, 0\n.endr\n" EVEN_PAIR, 0},
    {"gfx1100", WRITE_V2 "s_waitcnt_depctr 0xfff\n" EVEN_PAIR, 0},
    {"gfx1201", WRITE_V2 EVEN_PAIR, 0},
};

START_TEST(the_scan_finds_each_hazard_and_no_more) {
    SimError first = {""};
    ck_assert_uint_eq(
        sim_scan_hazards(rig_assembly(cases[_i].target, cases[_i].code)->module, &first),
        cases[_i].expected);
    if (cases[_i].expected)
        assert_contains(first.text,
                        cases[_i].expected == SIM_HAZARD_DUAL_ISSUE ? "v_dual_" : "v_wmma_");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("hardware hazards");
    TCase *tests = tcase_create("hazards");
    tcase_add_loop_test(tests, the_scan_finds_each_hazard_and_no_more, 0, COUNT(cases));
    suite_add_tcase(suite, tests);
    return suite;
}
