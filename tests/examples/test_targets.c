// The example kernels on every chip, and on the tuned path.
#include "tests/examples/coverage.h"

static const char *const targets[] = {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150",
                                      "gfx1151", "gfx1152", "gfx1200", "gfx1201"};
static const char *const kernels[] = {"matmul", "attention"};

// The fast variant each time, and the general one too for one type in turn.
START_TEST(compiles_in_both_types) {
    const char *target = targets[_i / 2], *name = kernels[_i % 2];
    for (int type = 0; type < 2; type++) {
        bool both = type == (_i / 2 + _i) % 2;
        const char *options = test_format("-DDT=%s --no-sanitize %s", type ? "bf16" : "f16",
                                          both ? "" : "--variant=fast");
        size_t size;
        const char *bytes =
            emit(compile(target, test_format("examples/%s.tile", name), options), "hsaco", &size);
        SimError why;
        SimObject *object = sim_object_read(bytes, size, &why);
        ck_assert_msg(object, "%s", why.text);
        ck_assert_str_eq(sim_object_target(object), target);
        ck_assert_int_eq(sim_object_kernel_count(object), 1 + both);
        ck_assert_str_eq(sim_object_kernel(object, 0)->name, name);
        if (both)
            ck_assert_str_eq(sim_object_kernel(object, 1)->name, test_format("%s_general", name));
        ck_assert_uint_eq(sim_object_kernel(object, 0)->wave_size, 32);
        sim_object_free(object);
    }
}
END_TEST

START_TEST(the_published_programs_compile_as_written) {
    const char *path = test_shared_path(test_format("programs/%s.tile", kernels[_i]));
    if (path)
        assert_contains(emit(compile("gfx1201", path, ""), "hip", NULL),
                        "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12");
}
END_TEST

START_TEST(hot_loops_are_on_the_tuned_path) {
    if (test_shell("command -v python3 && command -v llvm-objdump-22").status) {
        test_skip(tcase_name(), "python3 and llvm-22 are not installed");
        return;
    }
    Outcome outcome = test_shell("python3 -B bench/hot_loops.py " BUILD_DIR "/tilec");
    ck_assert_msg(outcome.status == 0, "%s", outcome.output);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("examples on every target");
    TCase *cases = tcase_create("targets");
    tcase_add_loop_test(cases, compiles_in_both_types, 0, 2 * COUNT(targets));
    tcase_add_loop_test(cases, the_published_programs_compile_as_written, 0, COUNT(kernels));
    tcase_add_test(cases, hot_loops_are_on_the_tuned_path);
    suite_add_tcase(suite, cases);
    return suite;
}
