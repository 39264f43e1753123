// Each check on a kernel that is broken for it, and on the same kernel put right.
#include "tests/sim/rig.h"

typedef struct {
    const char *body; // of k(int *x, int *y), from line 2, with `s` in LDS; GAP is where it breaks
    const char *broken, *right;
    SimFindingKind kind;
    const char *text;
} Case;

static const Case cases[] = {
    {"s[tid] = x[tid];\nGAP;\ny[at] = s[63 - tid];", "", "barrier()", SIM_FINDING_LDS_RACE,
     "of LDS"},
    {"s[tid] = x[tid]; lds_barrier();\ny[at] = s[63 - tid]; GAP;\ns[tid] = 1; barrier(); y[128 + "
     "at] = s[3];",
     "", "lds_barrier()", SIM_FINDING_LDS_RACE, "k.hip:4"},
    // A write that is not waited for may land after the barrier.
    {"s[tid] = x[tid];\nGAP;\ny[at] = s[63 - tid];", "asm volatile(BARRIER ::: \"memory\")",
     "lds_barrier()", SIM_FINDING_LDS_RACE, "k.hip:2"},
    // Bytes of one word may belong to different waves.
    {"((char *)s)[GAP] = 1; barrier();\ny[at] = s[1];", "tid % 32", "tid % 32 * 2 + tid / 32",
     SIM_FINDING_LDS_RACE, "k.hip:2: race: wave"},
    {"s[tid] = 0; barrier();\n__atomic_fetch_add(s + tid % 8, 1, 0); GAP;\ny[at] = s[1];", "",
     "barrier()", SIM_FINDING_LDS_RACE, "atomically update"},
    {"y[at] = x[tid];\nGAP;\ny[128 + at] = y[at ^ 63];", "lds_barrier()", "barrier()",
     SIM_FINDING_GLOBAL_RACE, "of 'y'"},
    {"int old = y[at ^ 63];\nGAP;\ny[at] = old + 1;", "", "barrier()", SIM_FINDING_GLOBAL_RACE,
     "k.hip:4"},
    {"if (!tid)\nGAP;", "*y = bid", "__atomic_fetch_add(y, 1, 0)", SIM_FINDING_WORKGROUP_RACE,
     "k.hip:3: race between workgroups"},
    {"if (!tid)\n((short *)y)[GAP] = 1;", "0", "bid", SIM_FINDING_WORKGROUP_RACE, "byte 0 of 'y'"},
    {"y[at] = 1;\ny[128 + at] = y[GAP];", "at ^ 64", "at ^ 1", SIM_FINDING_WORKGROUP_RACE, "read"},
    {"if (tid < GAP) s[tid] = x[tid]; barrier();\ny[at] = s[63 - tid];", "63", "64",
     SIM_FINDING_UNWRITTEN_LDS, "k.hip:3: wave 0 reads byte 252 of LDS"},
    // What one workgroup leaves in LDS is not there for the next.
    {"if (GAP) s[tid] = x[tid]; barrier();\ny[at] = s[63 - tid];", "bid == 0", "bid < 2",
     SIM_FINDING_UNWRITTEN_LDS, "k.hip:3"},
    {"y[at] =\nx[tid + GAP];", "1", "0", SIM_FINDING_OUT_OF_RANGE,
     "k.hip:3: out of range: the kernel reads 4 bytes at byte 256 of 'x', which has 256"},
    {"s[tid + x[0] + GAP] = tid; barrier();\ny[at] = s[2];", "1", "0", SIM_FINDING_OUT_OF_RANGE,
     "writes 4 bytes at byte 256 of LDS"},
    {"if (__builtin_amdgcn_readfirstlane(tid) < GAP)\nbarrier();", "32", "64", SIM_FINDING_BARRIER,
     "k.hip:3: wave 0 waits at a barrier that wave 1 never reaches"},
    {"int v; asm volatile(\"global_load_b32 %0, %1, off\\n\" GAP : \"=v\"(v) : \"v\"(x + "
     "tid));\ny[at] = v;",
     "\"\"", "\"s_waitcnt 0\"", SIM_FINDING_MISSING_WAIT,
     "is used before its load has finished, from k.hip:2"},
    {"s[tid] = 1; barrier(); int u, v;\nasm volatile(\"ds_load_b32 %0, %2\\nds_load_b32 %1, "
     "%2\\n\" WAIT_ONE : \"=&v\"(u), \"=&v\"(v) : \"v\"(0));\n"
     "y[at] = GAP; asm volatile(WAIT_LDS :: \"v\"(u), \"v\"(v) : \"memory\"); y[128 + at] = s[tid "
     "^ 1];",
     "v", "u", SIM_FINDING_MISSING_WAIT, "k.hip:4: missing wait"},
};

static Rig *rig_for(const char *target, const char *body, const char *gap, const char *options) {
    const char *wait_one = target == rig_targets[1] ? "s_wait_dscnt 1" : "s_waitcnt lgkmcnt(1)";
    Rig *rig = rig_hip(
        target,
        test_format(
            "#define GAP %s\n#define WAIT_ONE \"%s\"\n#line 1\n"
            "KERNEL(int *x, int *y) { SHARED int s[64]; unsigned at = bid * 64 + tid;\n%s }",
            gap, wait_one, body),
        options);
    rig_buffer(rig, "x", sizeof(int[64]), false);
    rig_buffer(rig, "y", sizeof(int[256]), true);
    rig->launch.grid[0] = 2;
    rig->launch.block[0] = 64;
    return rig;
}

START_TEST(finds_the_fault_in_any_order_of_waves) {
    const Case *c = &cases[_i / 2];
    Rig *broken = rig_for(rig_targets[_i % 2], c->body, c->broken, "-gline-tables-only");
    Rig *right = rig_for(rig_targets[_i % 2], c->body, c->right, "-gline-tables-only");
    for (int seed = 0; seed < 6; seed++) {
        broken->launch.options.seed = right->launch.options.seed = (uint64_t)seed;
        broken->launch.options.threads = right->launch.options.threads = 1 + seed % 2;
        assert_contains(rig_finding(broken, c->kind), c->text);
        rig_run(right);
    }
}

START_TEST(without_lines_a_finding_gives_the_instruction) {
    const char *text = rig_finding(rig_for("gfx1100", cases[0].body, "", ""), SIM_FINDING_LDS_RACE);
    ck_assert_int_eq(strncmp(text, "0x", 2), 0);
    assert_contains(text, "(ds_store_b32 ");
    assert_contains(text, "(ds_load_b32 ");
}

START_TEST(a_finding_in_a_helper_names_its_caller) {
    Rig *rig = rig_hip("gfx1201",
                       "DEVICE inline int get(int *p) { return *p; }\nKERNEL(int *x) {\n#line 70 "
                       "\"lib/a.tile\"\nint v = get(x + tid);\n*x = v; }",
                       "-gline-tables-only");
    rig_buffer(rig, "x", 8, true);
    ck_assert_int_eq(strncmp(rig_finding(rig, SIM_FINDING_OUT_OF_RANGE), "lib/a.tile:70: ", 15), 0);
}

START_TEST(on_one_cu_any_barrier_orders_global_memory) {
    rig_run(rig_for(rig_targets[_i], cases[5].body, "barrier()", "-mcumode"));
}

START_TEST(a_split_barrier_orders_only_what_precedes_its_signal) {
    const char *store = "v_lshlrev_b32 v1, 2, v0\nds_store_b32 v1, v0\ns_wait_dscnt 0\n",
               *signal = "s_barrier_signal -1\n";
    Rig *rig = rig_assembly(
        "gfx1201", test_format("%s%ss_barrier_wait -1\nv_xor_b32 v1, 128, v1\nds_load_b32 v2, v1",
                               _i ? signal : store, _i ? store : signal));
    rig->launch.block[0] = 64;
    if (_i) rig_finding(rig, SIM_FINDING_LDS_RACE);
    if (!_i) rig_run(rig);
}

START_TEST(only_a_count_of_zero_covers_a_scalar_load) {
    Rig *rig = rig_assembly("gfx1100", "s_load_b32 s4, s[0:1], 0\ns_load_b32 s5, s[0:1], "
                                       "4\ns_waitcnt lgkmcnt(1)\nv_mov_b32 v1, s4");
    assert_contains(rig_finding(rig, SIM_FINDING_MISSING_WAIT), "s4 is used");
}

START_TEST(the_step_limit_ends_an_endless_kernel) {
    Rig *rig = rig_for(rig_targets[_i], "while (!*(volatile int *)x)\nbarrier();", "",
                       "-gline-tables-only");
    rig->launch.options.step_limit = 100000;
    assert_contains(rig_error(rig), "not finished after the step limit of 100000 instructions");
    assert_contains(rig->result.error.text, "k.hip:");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("sanitizer");
    TCase *tests = tcase_create("sanitizer");
    tcase_add_loop_test(tests, finds_the_fault_in_any_order_of_waves, 0, 2 * COUNT(cases));
    tcase_add_test(tests, without_lines_a_finding_gives_the_instruction);
    tcase_add_test(tests, a_finding_in_a_helper_names_its_caller);
    tcase_add_loop_test(tests, on_one_cu_any_barrier_orders_global_memory, 0, 2);
    tcase_add_loop_test(tests, a_split_barrier_orders_only_what_precedes_its_signal, 0, 2);
    tcase_add_test(tests, only_a_count_of_zero_covers_a_scalar_load);
    tcase_add_loop_test(tests, the_step_limit_ends_an_endless_kernel, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
