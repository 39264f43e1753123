// tilec doctor, on the simulator and on the doubles of both drivers.
#include "cli/doctor.h"
#include "runtime/launch/bind.h"
#include "tests/cli/command.h"
#include "tests/kernels.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define WITH_CUDA "TILEC_CUDA=$(dirname $TILEC_HIP)/cuda.so "

// The survey reads the real /dev and /sys, and on a real card it would miss the doubles' GPU.
static bool machine_has_radeon(void) {
    bool has_card = test_shell("grep -qs 0x1002 /sys/bus/pci/devices/*/vendor").status == 0;
    if (has_card) test_skip(tcase_name(), "it needs a machine without an AMD card");
    return has_card;
}

static const char *doctor(int status, const char *variables, const char *options) {
    return expect_status(status, test_format(WITH_CUDA "%s tilec doctor %s", variables, options));
}

// ---- The survey

START_TEST(a_sound_machine_is_described) {
    const char *text = doctor(0, "HIP_DOUBLE_GPUS=gfx1201:xnack-,gfx1036 CUDA_DOUBLE_GPUS=90", "");
    static const char *const lines[] = {"\nHIP       6.3, /",
                                        "hip.so: 2 GPUs\n",
                                        "\nhip:0     gfx1201 (RDNA 4)\n",
                                        "\nhip:1     GPU 1 is a gfx1036",
                                        "\nCUDA      12.8, /",
                                        "\ncuda:0    sm_90a (Hopper), Stand-in\n",
                                        "libamd_comgr.so.",
                                        "\nNVRTC     ",
                                        "/kernels\n",
                                        "\nno problem found\n"};
    for (int i = 0; i < COUNT(lines); i++) assert_contains(text, lines[i]);
    if (!machine_has_radeon()) assert_contains(doctor(0, "", ""), "kernels run in the simulator");
    assert_contains(doctor(0, "HIP_DOUBLE_GPUS=gfx1036,gfx1100", ""), "\nno problem found\n");
}
END_TEST

START_TEST(each_problem_has_its_remedy) {
    static const struct {
        const char *variables, *problem, *remedy;
    } cases[] = {
        {"HIP_DOUBLE_GPUS=gfx1159", "GPU 0 is a gfx1159", "HSA_OVERRIDE_GFX_VERSION=11.5.3 "},
        {"HIP_DOUBLE_GPUS=gfx1030", "GPU 0 is a gfx1030", "RDNA 3, 3.5 or 4"},
        {"TILEC_HIP=libm.so.6", "libm.so.6 has no hip", "tilec needs HIP 6 or later"},
        {"TILEC_COMGR=libm.so.6", "libm.so.6 cannot compile", "while TILEC_COMGR is set"},
        {"TILEC_WORKER=none", "cannot use 'none'", "set TILEC_WORKER"},
        {"CUDA_DOUBLE_GPUS=75", "GPU 0 is an sm_75", "`tilec targets`"},
        {"CUDA_DOUBLE_GPUS=90 TILEC_NVRTC=libm.so.6", "libm.so.6 cannot compile for sm_90",
         "set TILEC_NVRTC"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        const char *text = doctor(1, cases[i].variables, "");
        assert_contains(text, test_format("PROBLEM: %s", cases[i].problem));
        assert_contains(text, cases[i].remedy);
    }
}
END_TEST

START_TEST(each_candidate_has_its_verdict) {
    expect_status(0, "doubles=$(dirname $TILEC_HIP); mkdir -p old/lib new/lib later/lib; "
                     "echo junk > old/lib/libamd_comgr.so.3; echo junk > old/lib/libamdhip64.so.7; "
                     "cp $doubles/comgr.so later/lib/libamd_comgr.so.3; "
                     "cp $doubles/hip.so new/lib/libamdhip64.so.6; "
                     "cp $doubles/hip.so later/lib/libamdhip64.so.6");
    tilec_device *device;
    assert_ok(tilec_device_open("sim", NULL, &device));
    setenv("COMGR_DOUBLE_REAL", device->toolchain.compiler, 1);
    bool is_comgr_2 = strstr(device->toolchain.compiler, ".so.2");
    tilec_device_close(device);
    if (!is_comgr_2) {
        test_skip(tcase_name(), "the double for comgr 3 needs a comgr 2");
        return;
    }
    const char *text = doctor(0,
                              "TILEC_HIP= TILEC_COMGR= HIP_DOUBLE_GPUS=gfx1100 ROCM_PATH=old "
                              "ROCM_HOME=new CONDA_PREFIX=later",
                              "");
    static const char *const lines[] = {
        "\nHIP       passed over: old/lib/libamdhip64.so.7: file too short\n",
        "short\nHIP       6.3, new/lib/libamdhip64.so.6: 1 GPU\n",
        "\nHIP       not needed: 6.3, later/lib/libamdhip64.so.6\n",
        "\ncomgr     passed over: old/lib/libamd_comgr.so.3: ",
        "\ncomgr     3.0 (LLVM 19.",
        "), later/lib/libamd_comgr.so.3\n",
        "\ncomgr     not needed: 2."};
    for (int i = 0; i < COUNT(lines); i++) assert_contains(text, lines[i]);
}
END_TEST

// The double claims to be HIP 6.3.
START_TEST(a_runtime_that_is_too_old_for_the_chip_is_a_warning) {
    const char *text = doctor(0, "HIP_DOUBLE_GPUS=gfx1151,gfx1150", "");
    assert_contains(text, "WARNING: 6.3 is too old for gfx1151: a runtime before 7.2 ");
    ck_assert(!strstr(text, "too old for gfx1150"));
}
END_TEST

static tilec_error *list_chips(Arena *arena, void *root) {
    Strings chips = radeon_driver_chips(arena, root);
    ck_assert_int_eq(chips.count, 2);
    ck_assert_str_eq(chips.items[0], "gfx90c");
    ck_assert_str_eq(chips.items[1], "gfx1152");
    return NULL;
}

START_TEST(the_driver_names_chips_that_no_runtime_knows) {
    expect_status(0, "n=0; for version in 0 90012 110502; do n=$((n + 1)); "
                     "node=sys/class/kfd/kfd/topology/nodes/$n; mkdir -p $node; "
                     "printf 'simd_count 8\\ngfx_target_version %s\\nvendor_id 4098\\n' $version "
                     "> $node/properties; done");
    assert_ok(error_guard_briefly(list_chips, (void *)test_path(".")));
}
END_TEST

static tilec_error *survey_here(Arena *arena, void *problems) {
    *(int *)problems = survey_radeon_driver(arena, ".", &(bool){false});
    return NULL;
}

// Changes the test's folder with `command`, and surveys it as the root of a machine.
static const char *survey_after(const char *command, int problems) {
    enum { NOBODY = 65534 };
    ck_assert_int_eq(test_shell("umask 022; %s", command).status, 0);
    int found = -1, kept = dup(STDOUT_FILENO);
    int log = open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    fflush(stdout);
    dup2(log, STDOUT_FILENO);
    // Root may open anything. access() goes by the real user, so that alone need change.
    bool is_root = getuid() == 0;
    ck_assert(!is_root || setresuid(NOBODY, 0, 0) == 0);
    assert_ok(error_guard_briefly(survey_here, &found));
    ck_assert(!is_root || setresuid(0, 0, 0) == 0);
    fflush(stdout);
    dup2(kept, STDOUT_FILENO);
    close(log);
    close(kept);
    ck_assert_int_eq(found, problems);
    return test_read("log", NULL);
}

START_TEST(the_device_files_are_examined) {
    ck_assert_int_eq(chdir(test_path("")), 0);
    assert_contains(survey_after("chmod 755 .; mkdir -p dev/dri sys/bus/pci/devices/a && cd "
                                 "sys/bus/pci/devices/a && echo 0x1002 >vendor && "
                                 "echo 0x040300 >class",
                                 0),
                    "no AMD card");
    assert_contains(survey_after("touch dev/dxg", 0), "WARNING: this is WSL");
    assert_contains(survey_after("rm dev/dxg; mkdir -p proc/sys/kernel; "
                                 "echo 6.6.87.2-microsoft-standard-WSL2 >proc/sys/kernel/osrelease",
                                 0),
                    "WARNING: this is WSL");
    assert_contains(survey_after("echo 0x030000 > sys/bus/pci/devices/a/class", 1),
                    "modprobe amdgpu");
    assert_contains(survey_after("touch dev/kfd; chmod 666 dev/kfd", 1), "has a render node");
    const char *text = survey_after(
        "cd sys; mkdir -p class/drm/renderD128/device class/drm/renderD129/device; "
        "echo 0x8086 >class/drm/renderD128/device/vendor; "
        "echo 0x1002 >class/drm/renderD129/device/vendor; "
        "cd ../dev/dri; touch renderD128 renderD129; chmod 0 renderD128; chmod 666 renderD129",
        0);
    assert_contains(text, "./dev/dri/renderD129 is usable");
    text = survey_after("chmod 0 dev/kfd", 1);
    assert_contains(text, "PROBLEM: cannot use ./dev/kfd: Permission denied");
    assert_contains(text, "udev rule");
    assert_contains(survey_after("chmod 060 dev/kfd; [ $(id -u) != 0 ] || chgrp 1 dev/kfd", 1),
                    "sudo usermod -aG ");
}
END_TEST

// ---- The test

START_TEST(the_simulator_is_tested_too_and_earlier_reports_stay) {
    expect_status(0, "mkdir tilec-report && touch tilec-report/report.txt");
    const char *text =
        doctor(0, "HIP_DOUBLE_GPUS=gfx1201", "--test --device sim --target gfx1201 split_k_sum");
    assert_contains(text, "Nothing runs on a GPU");
    assert_contains(text, "timed   modelled ");
    assert_contains(text, "S=16 M=128 N=1024");
    assert_contains(text, "The report is tilec-report-2/report.txt");
}
END_TEST

START_TEST(a_wrong_result_leaves_its_launch) {
    const char *text = doctor(1, "HIP_DOUBLE_GPUS=gfx1201", "--test -o out split_k_sum");
    assert_contains(text, "fast    FAILED (gemm/split_k_sum.tile)\nerror: mismatch: c[0, 0]");
    assert_contains(text, "note: the simulator agrees with the reference");
    assert_contains(test_read(test_path("out/report.txt"), NULL),
                    "recorded: tilec replay out/split_k_sum-general\n\n0 of 1 passed");
    assert_contains(test_read(test_path("out/split_k_sum-general/launch.json"), NULL),
                    "split_k_sum_general");
    expect_status(0,
                  "tilec replay out/split_k_sum-fast && cd out/split_k_sum-fast && "
                  "tilec run $(tilec --library-dir)/gemm/split_k_sum.tile --target gfx1201 "
                  "parts=parts.npy c=anew.npy && cmp anew.npy c.out.npy && ! cmp anew.npy c.npy");
}
END_TEST

START_TEST(a_crash_leaves_its_launch_and_the_rest_goes_on) {
    const char *text = expect_status(1, "ulimit -c 0; HIP_DOUBLE_GPUS=gfx1201 HIP_DOUBLE_ABORT=1 "
                                        "tilec doctor --test split_k_sum glu");
    assert_contains(text, "split_k_sum       FAILED: it was ended by signal 6");
    assert_contains(text, "recorded: tilec replay tilec-report/glu-fast\n");
    assert_contains(text, "2 of 2 tests failed");
    expect_status(0, "tilec replay tilec-report/glu-fast");
}
END_TEST

// The CUDA double runs nothing, so its results are wrong.
START_TEST(a_cuda_device_is_held_to_the_reference) {
    if (!has_nvrtc()) return;
    const char *text = doctor(1, "CUDA_DOUBLE_GPUS=86", "--test --device cuda glu");
    assert_contains(text, "Testing on cuda:0 (sm_86)");
    assert_contains(text, "mismatch: y[0, 0]");
    ck_assert(file_exists("tilec-report/glu-general/launch.json") &&
              !strstr(text, "simulator agrees"));
}
END_TEST

START_TEST(misuse_touches_nothing) {
    assert_contains(doctor(2, "", "--test gem"), "the tests are matmul, ");
    assert_contains(doctor(2, "", "--quick"), "only with --test");
    assert_contains(doctor(2, "", "--test --target gfx9"), "no target 'gfx9'");
    ck_assert(!file_exists("tilec-report"));
    assert_contains(doctor(1, "", "--test -o ."), "cannot create '.': File exists");
    assert_contains(doctor(1, "", "--test --device hip:3"), "nothing was tested");
}
END_TEST

// ---- The table of trials

START_TEST(every_library_kernel_has_a_test) {
    char *files =
        (char *)test_shell("cd " BUILD_DIR "/kernels && grep -Rl --include=*.tile '^kernel '")
            .output;
    assert_contains(files, "matmul.tile");
    for (const char *file; *(file = strsep(&files, "\n"));) {
        const TestCase *test = doctor_cases;
        while (test->name && strcmp(test->file, file) != 0) test++;
        ck_assert_msg(test->name, "cli/doctor_cases.c lacks %s", file);
    }
}
END_TEST

static tilec_error *bind_operands(const Invocation *invocation) {
    Inputs *inputs = NEW(invocation->arena, Inputs);
    TRY(read_inputs(invocation, inputs));
    const Kernel *ir = inputs->instance->ir;
    uint64_t tensors = 0;
    for (int i = 0; i < ir->arguments.count; i++)
        tensors |= (uint64_t)ir->arguments.items[i].is_tensor << inputs->instance->outline_index[i];
    TRY(bind_names(invocation->kernel, inputs->instance, &inputs->given, tensors));
    return bind_values(inputs->instance, &inputs->given, NEW(invocation->arena, Binding));
}

static tilec_error *bind_test(Arena *arena, void *test) {
    Invocation checked = test_invocation(&(Invocation){.arena = arena}, test, false);
    tilec_error *error = open_kernel(&checked, "sim");
    Invocation timed = test_invocation(&checked, test, true);
    if (!error) error = bind_operands(&checked);
    if (!error) error = bind_operands(&timed);
    close_device(&checked);
    return error;
}

START_TEST(each_test_suits_its_kernel) {
    for (const TestCase *test = doctor_cases; test->name; test++) {
        const char *message = message_of(error_guard_briefly(bind_test, (void *)test));
        ck_assert_msg(!message, "%s: %s", test->name, message);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("cli: doctor");
    TCase *cases = tcase_create("doctor");
    tcase_add_test(cases, a_sound_machine_is_described);
    tcase_add_test(cases, each_problem_has_its_remedy);
    tcase_add_test(cases, each_candidate_has_its_verdict);
    tcase_add_test(cases, a_runtime_that_is_too_old_for_the_chip_is_a_warning);
    tcase_add_test(cases, the_driver_names_chips_that_no_runtime_knows);
    tcase_add_test(cases, the_device_files_are_examined);
    tcase_add_test(cases, the_simulator_is_tested_too_and_earlier_reports_stay);
    tcase_add_test(cases, a_wrong_result_leaves_its_launch);
    tcase_add_test(cases, a_crash_leaves_its_launch_and_the_rest_goes_on);
    tcase_add_test(cases, a_cuda_device_is_held_to_the_reference);
    tcase_add_test(cases, misuse_touches_nothing);
    tcase_add_test(cases, every_library_kernel_has_a_test);
    tcase_add_test(cases, each_test_suits_its_kernel);
    suite_add_tcase(suite, cases);
    return suite;
}
