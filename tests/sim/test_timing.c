// The timing model, on kernels whose cycles can be worked out by hand.
#include "tests/sim/rig.h"

enum { LATENCY = 300 };

static SimTiming timing_of(Rig *rig, int latency) {
    SimTiming timing;
    SimError error = {""};
    bool modelled = sim_model_time(rig->module, &rig->launch, latency, &timing, &error);
    ck_assert_msg(modelled, "%s", error.text);
    return timing;
}

// v1 is 0, v2 is 16 times the lane, v3 is 128 times the lane, and s[2:3] is a buffer.
static Rig *repeating(const char *target, const char *code, int times, int waves) {
    Rig *rig = rig_assembly(
        target, test_format("s_load_b64 s[2:3], s[0:1], 0\nv_mov_b32 v1, 0\nv_and_b32 v4, 31, v0\n"
                            "v_lshlrev_b32 v2, 4, v4\nv_lshlrev_b32 v3, 7, v4\ns_waitcnt 0\n.rept "
                            "%d\n%s\n.endr\ns_waitcnt 0",
                            times, code));
    rig_buffer(rig, "x", 4, false);
    rig->launch.block[0] = 32 * (uint32_t)waves;
    return rig;
}

#define WMMA11 "v_wmma_f32_16x16x16_f16 v[8:15], v[16:23], v[24:31], v[8:15]\n"
#define LOAD "global_load_b32 v5, v1, s[2:3]\n"

static const struct {
    const char *target, *code;
    int waves, cycles; // for each repetition
} cases[] = {
    {"gfx1100", "v_add_f32 v5, v6, v6", 1, 1},
    {"gfx1100", "v_dual_add_f32 v5, v6, v6 :: v_dual_add_f32 v8, v7, v7", 1, 1},
    {"gfx1100", "v_add_f32 v5, v5, v5", 1, 5},
    {"gfx1100", "v_add_f32 v5, v5, v5", 16, 5}, // four waves on a SIMD hide in the latency
    {"gfx1100", "v_add_f32 v5, v6, v6", 16, 4},
    {"gfx1100", "v_add_f32 v5, v6, v6\ns_add_u32 s4, s5, 1\ns_delay_alu 0", 1, 2},
    {"gfx1100", "v_exp_f32 v5, v6", 1, 4},
    {"gfx1100", "v_exp_f32 v5, v6\nv_nop\nv_nop\nv_nop", 1, 4},
    {"gfx1100", "v_exp_f32 v5, v5", 1, 9},
    {"gfx1100", WMMA11, 1, 32},
    {"gfx1100", WMMA11, 8, 64},
    {"gfx1100", WMMA11 "v_nop\nv_nop", 1, 34},
    {"gfx1100", WMMA11 "ds_load_b128 v[32:35], v2\ns_add_u32 s4, s5, 1", 1, 32},
    {"gfx1201", "v_wmma_f32_16x16x16_f16 v[8:15], v[16:19], v[24:27], v[8:15]", 1, 16},
    {"gfx1100", "ds_load_b32 v5, v1\ns_waitcnt lgkmcnt(0)", 1, 32},
    {"gfx1100", "ds_load_b128 v[8:11], v2", 1, 4},
    {"gfx1100", "ds_load_b128 v[8:11], v2", 4, 8}, // two SIMDs share a CU's LDS
    {"gfx1100", "ds_load_b32 v5, v3", 1, 32},      // every lane in one bank
    {"gfx1100", LOAD "s_waitcnt vmcnt(0)", 1, LATENCY},
    {"gfx1100", LOAD WMMA11 WMMA11 "s_waitcnt vmcnt(0)", 1, LATENCY},
    {"gfx1201", LOAD "s_wait_loadcnt 1", 1, LATENCY / 2},
};

START_TEST(each_repetition_costs_what_it_should) {
    uint64_t cycles[2];
    for (int n = 0; n < 2; n++)
        cycles[n] =
            timing_of(repeating(cases[_i].target, cases[_i].code, 20 + 20 * n, cases[_i].waves),
                      LATENCY)
                .sample_cycles;
    ck_assert_int_eq(cycles[1] - cycles[0], 20L * cases[_i].cycles);
}

// One wave loads, then the other does. Without a barrier between, the two overlap.
START_TEST(a_barrier_waits_for_the_slowest_wave) {
    const char *barrier = _i ? "s_barrier_signal -1\ns_barrier_wait -1" : "s_barrier";
    for (int parted = 0; parted < 2; parted++) {
        Rig *rig = repeating(rig_targets[_i],
                             test_format("v_readfirstlane_b32 s4, v0\ns_cmp_eq_u32 s4, 0\n"
                                         "s_cbranch_scc0 1f\n" LOAD
                                         "s_waitcnt 0\n1: %s\ns_cbranch_scc1 2f\n" LOAD "2:",
                                         parted ? barrier : ""),
                             1, 2);
        ck_assert_int_eq(timing_of(rig, 1000).sample_cycles - timing_of(rig, 300).sample_cycles,
                         700L * (1 + parted));
    }
}

// gfx1100 peaks at 96 CUs x 2 SIMDs x 2.5 GHz / 32 cycles = 15e9 WMMAs a second.
START_TEST(a_launch_of_wmmas_runs_at_the_peak) {
    Rig *rig = repeating("gfx1100", WMMA11, 50, 4);
    rig->launch.grid[0] = 480;
    rig->launch.grid[1] = 100;
    rig->launch.dynamic_lds = 28672;
    SimTiming timing = timing_of(rig, LATENCY);
    ck_assert_int_eq(timing.resident_workgroups, 4);
    ck_assert_double_eq_tol(timing.seconds / (48000.0 * 4 * 50 / 15e9), 1, 0.01);
    rig->launch.grid[0] = 0;
    ck_assert_double_eq(timing_of(rig, LATENCY).seconds, 0);
}

// Each workgroup reads the same 4 KiB and its own 4 KiB, and writes 4 KiB, at 90 GB/s.
START_TEST(bytes_that_workgroups_share_are_fetched_once) {
    Rig *rig = rig_hip("gfx1103",
                       "typedef int Four __attribute__((ext_vector_type(4)));\n"
                       "KERNEL(Four *all, Four *x, Four *y) { y[bid * 256 + tid] = x[bid * 256 + "
                       "tid] + all[tid]; }",
                       "");
    rig_buffer(rig, "all", 4096, false);
    rig_buffer(rig, "x", sizeof(char[1000][4096]), false);
    rig_buffer(rig, "y", sizeof(char[1000][4096]), true);
    rig->launch.grid[0] = 1000;
    rig->launch.block[0] = 256;
    SimTiming timing = timing_of(rig, LATENCY);
    ck_assert_double_eq(timing.memory_bytes, 2001 * 4096.0);
    ck_assert_double_eq_tol(timing.seconds, 2001 * 4096 / 90e9, 1e-12);
    ck_assert_double_lt(timing.compute_seconds, timing.seconds);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("timing model");
    TCase *tests = tcase_create("timing");
    tcase_add_loop_test(tests, each_repetition_costs_what_it_should, 0, COUNT(cases));
    tcase_add_loop_test(tests, a_barrier_waits_for_the_slowest_wave, 0, 2);
    tcase_add_test(tests, a_launch_of_wmmas_runs_at_the_peak);
    tcase_add_test(tests, bytes_that_workgroups_share_are_fetched_once);
    suite_add_tcase(suite, tests);
    return suite;
}
