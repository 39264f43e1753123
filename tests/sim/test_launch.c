// Reading code objects, and what a launch gives a kernel or refuses.
#include "tests/sim/rig.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>

static const char numbering[] =
    "#define B(name) __builtin_amdgcn_##name()\n"
    "KERNEL(int *out) { extern SHARED int s[];\n"
    "  int t = (B(workitem_id_z) * B(workgroup_size_y) + B(workitem_id_y)) * B(workgroup_size_x) + "
    "tid;\n"
    "  int across = B(grid_size_x) / B(workgroup_size_x), down = ((int *)B(implicitarg_ptr))[1];\n"
    "  int g = (B(workgroup_id_z) * down + B(workgroup_id_y)) * across + bid;\n"
    "  s[t] = t; barrier(); out[g * 60 + t] += 1000 * g + s[59 - t]; }";

enum { GROUPS = 24, THREADS = 60 };

static Rig *numbering_rig(const char *target) {
    Rig *rig = rig_hip(target, numbering, "");
    rig_buffer(rig, "out", sizeof(int[GROUPS][THREADS]), true);
    memcpy(rig->launch.grid, (uint32_t[]){2, 3, 4}, sizeof rig->launch.grid);
    memcpy(rig->launch.block, (uint32_t[]){5, 4, 3}, sizeof rig->launch.block);
    rig->launch.dynamic_lds = sizeof(int[THREADS]);
    return rig;
}

static bool is_numbered(const int *out, int group) {
    for (int t = 0; t < THREADS; t++)
        if (out[group * THREADS + t] != 1000 * group + 59 - t) return false;
    return true;
}

static void note_progress(void *context, uint64_t done, uint64_t total) {
    uint64_t *latest = context;
    ck_assert(done >= *latest && done <= total && total == GROUPS);
    *latest = done;
}

START_TEST(every_thread_knows_its_place) {
    Rig *rig = numbering_rig((const char *[]){"gfx1100", "gfx1103", "gfx1150", "gfx1200"}[_i]);
    uint64_t done = 0;
    rig->launch.options.progress = note_progress;
    rig->launch.options.progress_context = &done;
    rig_run(rig);
    for (int group = 0; group < GROUPS; group++) ck_assert(is_numbered(rig->arguments[0], group));
    ck_assert_uint_eq(done, GROUPS);
    ck_assert_int_eq(rig->result.stats.waves, 2L * GROUPS);
}

START_TEST(only_the_chosen_workgroups_run) {
    Rig *rig = numbering_rig("gfx1201");
    rig->launch.options.workgroups = (uint64_t[]){17, 3, GROUPS};
    rig->launch.options.workgroup_count = 2;
    rig_run(rig);
    for (int group = 0; group < GROUPS; group++)
        ck_assert(is_numbered(rig->arguments[0], group) == (group == 3 || group == 17));
    rig->launch.options.workgroup_count = 3;
    assert_contains(rig_error(rig), "no workgroup 24");
}

static void *launch_repeatedly(void *context) {
    const Rig *rig = context;
    for (int round = 0; round < 20; round++) {
        int out[GROUPS * THREADS] = {0}, *argument = out;
        SimLaunch launch = rig->launch;
        launch.buffers = &(SimBuffer){"out", out, sizeof out, true};
        launch.arguments = &argument;
        SimResult result;
        if (!sim_launch(rig->module, &launch, &result) || !is_numbered(out, round)) return NULL;
    }
    return context;
}

START_TEST(threads_may_share_a_module) {
    Rig *rig = numbering_rig("gfx1100");
    pthread_t threads[4];
    for (int n = 0; n < COUNT(threads); n++)
        ck_assert(!pthread_create(&threads[n], NULL, launch_repeatedly, rig));
    for (int n = 0; n < COUNT(threads); n++) {
        void *passed;
        ck_assert(!pthread_join(threads[n], &passed) && passed);
    }
}

START_TEST(the_hosts_rounding_mode_does_not_matter) {
    Rig *rig = rig_registers("gfx1100", "v_add_f32 v1, 0x30000000, 1.0", 1);
    fesetround(FE_UPWARD);
    rig_run(rig);
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    ck_assert_uint_eq(*(uint32_t *)rig->arguments[0], 0x3F800000);
}

START_TEST(wrong_launches_are_refused) {
    Rig *rig = numbering_rig("gfx1100");
    const SimLaunch right = rig->launch;
#define REFUSED(change, part)                                                                      \
    (rig->launch = right, rig->launch.change, assert_contains(rig_error(rig), part))
    REFUSED(kernel = "other", "no kernel 'other'");
    REFUSED(argument_bytes = 4, "takes 8 bytes of arguments");
    REFUSED(block[1] = 0, "1 to 1024 threads");
    REFUSED(block[2] = UINT32_MAX, "1 to 1024 threads");
    REFUSED(grid[1] = 70000, "70000 workgroups along y");
    REFUSED(dynamic_lds = 65537, "65537 bytes of LDS");
    assert_contains(rig_error(rig_hip("gfx1100", "KERNEL() {}", "-mwavefrontsize64")), "wave32");
    rig->launch = right;
    rig->launch.grid[0] = 0;
    rig_run(rig);
    ck_assert_uint_eq(rig->result.stats.workgroups, 0);
}

START_TEST(the_metadata_is_read) {
    Rig *rig = rig_hip(
        "gfx1151",
        "__attribute__((amdgpu_flat_work_group_size(1, 96))) KERNEL(char a, int *b, short c) {\n"
        "SHARED int s[10]; s[tid] = a; barrier(); *b = s[c] + __builtin_amdgcn_workgroup_size_x(); "
        "}",
        "");
    ck_assert_str_eq(sim_object_target(rig->object), "gfx1151");
    ck_assert_int_eq(sim_object_kernel_count(rig->object), 1);
    const SimKernel *kernel = sim_object_find_kernel(rig->object, "k");
    ck_assert(kernel == sim_object_kernel(rig->object, 0) && !sim_object_kernel(rig->object, 1));
    ck_assert(kernel->max_threads == 96 && kernel->lds_bytes == 40 && kernel->wave_size == 32);
    ck_assert(kernel->explicit_count == 3 && kernel->explicit_bytes == 18 &&
              kernel->arguments[3].hidden);
    ck_assert_str_eq(kernel->arguments[1].kind, "global_buffer");
    ck_assert_uint_eq(kernel->arguments[1].offset, 8);
}

START_TEST(damaged_objects_are_read_or_refused) {
    Rig *rig = numbering_rig("gfx1100");
    SimError error;
    ck_assert(!sim_object_read("", 0, &error));
    assert_contains(error.text, "not a code object");
    ck_assert(!sim_object_read(rig->code, rig->code_bytes - 1, &error));
    assert_contains(error.text, "cut off");
    uint8_t *copy = malloc(rig->code_bytes);
    uint64_t state = 3;
    int refused = 0;
    for (int round = 0; round < 20000; round++) {
        memcpy(copy, rig->code, rig->code_bytes);
        for (int n = 0; n < 3; n++) {
            uint64_t bits = rig_random(&state);
            copy[bits % rig->code_bytes] = (uint8_t)(bits >> 56);
        }
        *error.text = '\0';
        SimObject *object = sim_object_read(copy, rig->code_bytes, &error);
        if (!object && !*error.text) ck_abort_msg("no reason in round %d", round);
        refused += !object;
        sim_object_free(object);
    }
    free(copy);
    ck_assert_int_gt(refused, 1000);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("simulated launches");
    TCase *tests = tcase_create("launch");
    tcase_add_loop_test(tests, every_thread_knows_its_place, 0, 4);
    tcase_add_test(tests, only_the_chosen_workgroups_run);
    tcase_add_test(tests, threads_may_share_a_module);
    tcase_add_test(tests, the_hosts_rounding_mode_does_not_matter);
    tcase_add_test(tests, wrong_launches_are_refused);
    tcase_add_test(tests, the_metadata_is_read);
    tcase_add_test(tests, damaged_objects_are_read_or_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
