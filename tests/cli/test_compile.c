#include "tests/cli/command.h"

static const char *const misuses[][2] = {
    {"", "give a .tile file"},
    {"frobnicate", "no command 'frobnicate'"},
    {"axpy.tile -o k", "--target"},
    {"axpy.tile --target gfx1100", "-o"},
    {"axpy.tile --target gfx906 -o k", "gfx1100, gfx1101"},
    {"axpy.tile --target", "--target needs a value"},
    {"axpy.tile --target gfx1100 --frob -o k", "no option '--frob'"},
    {"axpy.tile --target gfx1100 --emit ptx -o k", "cannot emit 'ptx'"},
    {"axpy.tile --target gfx1100 --variant slow -o k", "fast or general"},
    {"axpy.tile --target gfx1100 --dump-after lunch -o k", "no pass 'lunch'"},
    {"axpy.tile --target gfx1100 -D BIAS -o k", "NAME=VALUE"},
    {"axpy.tile --target gfx1100 --sanitize -o k", "does not go with"},
    {"axpy.tile axpy.tile --target gfx1100 -o k", "no use for"},
    {"axpy.tile --target gfx1100 -o ./axpy.tile", "the program's source"},
    {"run axpy.tile x.npy", "NAME=VALUE"},
    {"run axpy.tile --device tpu", "no device 'tpu'"},
    {"check axpy.tile --seed x", "--seed"},
    {"replay", "folder"},
};

START_TEST(wrong_usage_ends_with_2) {
    for (int i = 0; i < COUNT(misuses); i++)
        assert_contains(expect_status(2, test_format("tilec %s", misuses[i][0])), misuses[i][1]);
    ck_assert(!file_exists("k"));
    ck_assert_str_eq(test_read(test_path("axpy.tile"), NULL), AXPY_SOURCE);
}
END_TEST

START_TEST(help_and_targets_go_to_standard_output) {
    assert_contains(expect_status(0, "tilec --help 2>&-"), "tilec run FILE.tile");
    assert_contains(expect_status(0, "tilec run -h 2>&-"), "--sanitize");
    assert_contains(expect_status(0, "tilec --version"), "tilec 0.");
    ck_assert_str_eq(expect_status(0, "tilec targets | cut -c -7 | xargs"),
                     "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1170 "
                     "gfx1171 gfx1172 gfx1200 gfx1201 sm_80 sm_86 sm_89 sm_90 sm_90a\n");
    assert_contains(expect_status(1, "tilec targets > /dev/full"), "No space left");
}
END_TEST

START_TEST(the_manual_has_every_option) {
    ck_assert_str_eq(
        expect_status(0, "for option in $(tilec --help | grep -o -e '--[a-z-]*'); do "
                         "(cd $ROOT/docs; grep -q -e $option command.md check.md doctor.md) || "
                         "echo $option; done"),
        "");
}
END_TEST

START_TEST(each_format_is_written) {
    ck_assert_str_eq(
        expect_status(
            0,
            "env -i TILEC_COMGR=$TILEC_COMGR ROCM_PATH=$ROCM_PATH CONDA_PREFIX=$CONDA_PREFIX "
            "LD_LIBRARY_PATH=$LD_LIBRARY_PATH $(command -v tilec) axpy.tile --target gfx1100 -o k"),
        "");
    assert_contains(expect_status(0, "readelf -Ws k"), "axpy_general.kd");
    ck_assert(!strstr(
        expect_status(0, "tilec axpy.tile --target gfx1100 --variant fast -o k; readelf -Ws k"),
        "general"));
    assert_contains(expect_status(0, "tilec axpy.tile --target gfx1201 --emit asm -o k; cat k"),
                    "s_endpgm");
    assert_contains(expect_status(0, "tilec axpy.tile --target gfx1201 --emit hip"),
                    "extern \"C\"");
    assert_contains(expect_status(0, "tilec axpy.tile --target gfx1201 --emit ir -o /dev/stdout"),
                    "axpy");
    for (int cached = 0; cached < 2; cached++)
        assert_contains(
            expect_status(0,
                          "tilec axpy.tile --target gfx1201 --emit hip --dump-after frontend -o k"),
            "axpy");
}
END_TEST

START_TEST(every_spelling_of_a_target_gives_the_same_bytes) {
    expect_status(0, "export TILEC_CACHE_MAX_MB=0; for t in gfx1100 GFX1100 gfx1100:xnack-; do "
                     "tilec axpy.tile --target $t -o $t || exit; "
                     "cmp $t gfx1100 || exit; done");
}
END_TEST

START_TEST(a_failure_leaves_the_old_output) {
    write_text("k", "old");
    write_text("bad.tile", "kernel k() grid(i: 1) {\n    let x = oops;\n}\n");
    assert_contains(expect_status(1, "tilec bad.tile --target gfx1100 -o k"),
                    "bad.tile:2:13: error:");
    assert_contains(expect_status(1, "tilec none.tile --target gfx1100 -o k"), "none.tile");
    assert_contains(expect_status(1, "tilec axpy.tile --target gfx1100 --emit hip -o no/k"),
                    "cannot write 'no/k'");
    assert_contains(
        expect_status(1, "ulimit -f 1; tilec axpy.tile --target gfx1100 --emit hip -o k"),
        "cannot write 'k'");
    ck_assert_str_eq(expect_status(0, "cat k; ls -A | xargs"), "oldaxpy.tile bad.tile k\n");
}
END_TEST

START_TEST(an_output_keeps_its_link_and_its_mode) {
    ck_assert_str_eq(expect_status(0, ": > real; chmod 640 real; ln -s real link; "
                                      "tilec axpy.tile --target gfx1100 --emit hip -o link && test "
                                      "-L link -a -s real && stat -c %a real"),
                     "640\n");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("cli: compile");
    TCase *cases = tcase_create("compile");
    tcase_add_test(cases, wrong_usage_ends_with_2);
    tcase_add_test(cases, help_and_targets_go_to_standard_output);
    tcase_add_test(cases, the_manual_has_every_option);
    tcase_add_test(cases, each_format_is_written);
    tcase_add_test(cases, every_spelling_of_a_target_gives_the_same_bytes);
    tcase_add_test(cases, a_failure_leaves_the_old_output);
    tcase_add_test(cases, an_output_keeps_its_link_and_its_mode);
    suite_add_tcase(suite, cases);
    return suite;
}
