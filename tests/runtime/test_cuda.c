// The CUDA driver: its declarations against the toolkit's, and its devices against the double.
#include "runtime/compile/locate.h"
#include "runtime/devices/driver.h"
#include "tests/runtime/fixture.h"

#include <unistd.h>

// NULL, after saying that the test is skipped, if there is none.
static const char *toolkit_file(const char *name) {
    const char *home = variable_value("CUDA_HOME");
    const char *path = test_format("%s/%s", home ? home : "/usr/local/cuda", name);
    if (access(path, R_OK) == 0) return path;
    test_skip(tcase_name(), test_format("%s is absent", path));
    return NULL;
}

START_TEST(the_declarations_agree_with_cuda_h) {
    if (!toolkit_file("include/cuda.h")) return;
#define LISTED(name, value) "CONSTANT(" #name ", " #value ") "
    Outcome outcome =
        test_shell("c++ -std=c++17 -fsyntax-only -I. -I%s '-DCONSTANTS=%s"
                   "CONSTANT(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, %d) "
                   "CONSTANT(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, %d) "
                   "CONSTANT(CU_LAUNCH_PARAM_END_AS_INT, %d)' "
                   "tests/doubles/cuda_declarations.cpp",
                   toolkit_file("include"), CUDA_CONSTANTS(LISTED), LAUNCH_BUFFER_POINTER,
                   LAUNCH_BUFFER_SIZE, (int)(intptr_t)cuda_driver.last_launch_parameter);
    ck_assert_msg(outcome.status == 0, "%.3000s", outcome.output);
}

START_TEST(the_toolkits_stub_has_every_entry_point_and_no_gpu) {
    const char *stub = toolkit_file("lib64/stubs/libcuda.so");
    if (!stub) return;
    setenv("TILEC_CUDA", stub, 1);
    ck_assert_str_eq(device_refusal("cuda", NULL), "error: the CUDA driver finds no GPU\n");
}

START_TEST(a_missing_or_wrong_library_is_named) {
    setenv("TILEC_CUDA", test_path("none.so"), 1);
    assert_contains(device_refusal("cuda", NULL), "none.so");
    assert_contains(device_refusal("auto", OPTIONS("--target=sm_90")), "the simulator cannot run");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", NULL)), "sim");
    setenv("TILEC_CUDA", "libm.so.6", 1);
    assert_contains(device_refusal("cuda", NULL), "tilec needs CUDA 12 or later");
    assert_contains(device_refusal("cuda:", NULL), "there is no device");
    assert_contains(device_refusal("cuda0", NULL), "there is no device");
}

START_TEST(auto_takes_a_gpu_that_suits) {
    int count = -1;
    use_hip_double("");
    use_cuda_double("");
    setenv("TILEC_NVRTC", "not needed yet", 1);
    assert_ok(tilec_device_count("cuda", &count));
    ck_assert_int_eq(count, 0);
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", NULL)), "sim");
    use_cuda_double("90,86");
    assert_ok(tilec_device_count("cuda", &count));
    ck_assert_int_eq(count, 2);
    assert_contains(message_of(tilec_device_count("metal", &count)), "use hip or cuda");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", NULL)), "cuda:0");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", OPTIONS("--target=gfx1201"))),
                     "sim");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", OPTIONS("--sanitize"))), "sim");
    assert_contains(device_refusal("cuda:2", NULL), "there is no GPU 2");
    use_hip_double("gfx1100");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", NULL)), "hip:0");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", OPTIONS("--target=sm_90"))),
                     "cuda:0");
}

START_TEST(a_chip_takes_the_newest_target_that_it_can_run) {
    static const char *const chips[][2] = {{"80", "sm_80"},  {"86", "sm_86"},  {"89", "sm_89"},
                                           {"90", "sm_90a"}, {"100", "sm_90"}, {"120", "sm_89"}};
    for (int i = 0; i < COUNT(chips); i++) {
        use_cuda_double(chips[i][0]);
        ck_assert_str_eq(tilec_device_target(open_device_named("cuda", NULL)), chips[i][1]);
    }
    use_cuda_double("100");
    assert_contains(device_refusal("cuda", OPTIONS("--target=sm_90a")), "code for sm_90a");
    use_cuda_double("75,86,90");
    assert_contains(device_refusal("cuda", NULL), "is an sm_75, which runs none");
    assert_contains(device_refusal("cuda:1", OPTIONS("--target=sm_90")),
                    "cannot run code for sm_90");
    assert_contains(device_refusal("cuda:1", OPTIONS("--target=sm_80")),
                    "cannot run code for sm_80");
    assert_contains(device_refusal("cuda:2", OPTIONS("--target=gfx1100")), "code for gfx1100");
    ck_assert_str_eq(tilec_device_target(open_device_named("cuda:2", OPTIONS("--target=sm_80"))),
                     "sm_80");
}

START_TEST(calls_leave_the_threads_context_as_it_was) {
    use_cuda_double("90,86");
    tilec_device *device = open_device_named("cuda:1", NULL);
    const Driver *driver = open_device_named("cuda:0", NULL)->driver;
    void *before = _i ? driver->context : NULL, *after, *memory;
    driver->cuCtxSetCurrent(before);
    tilec_stream stream;
    tilec_event start, end;
    char text[4] = "";
    double seconds;
    assert_ok(tilec_stream_create(device, &stream));
    assert_ok(tilec_event_create(device, &start));
    assert_ok(tilec_event_create(device, &end));
    assert_ok(tilec_memory_allocate(device, sizeof text, &memory));
    assert_ok(tilec_event_record(device, start, stream));
    assert_ok(tilec_copy_to_device(device, stream, memory, "abc", sizeof text));
    assert_ok(tilec_copy_to_host(device, stream, text, memory, sizeof text));
    ck_assert_str_eq(text, "abc");
    assert_contains(message_of(tilec_event_elapsed(device, start, end, &seconds)),
                    "cuEventElapsedTime failed: an unknown error (400)");
    assert_ok(tilec_event_record(device, end, stream));
    assert_ok(tilec_event_elapsed(device, start, end, &seconds));
    ck_assert(seconds == 0.25);
    assert_contains(message_of(tilec_memory_allocate(device, SIZE_MAX, &after)), "out of memory");
    tilec_memory_free(device, memory);
    tilec_event_free(device, start);
    tilec_event_free(device, end);
    tilec_stream_free(device, stream);
    driver->cuCtxGetCurrent(&after);
    ck_assert_ptr_eq(after, before);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: cuda");
    TCase *cases = tcase_create("cuda");
    tcase_add_test(cases, the_declarations_agree_with_cuda_h);
    tcase_add_test(cases, the_toolkits_stub_has_every_entry_point_and_no_gpu);
    tcase_add_test(cases, a_missing_or_wrong_library_is_named);
    tcase_add_test(cases, auto_takes_a_gpu_that_suits);
    tcase_add_test(cases, a_chip_takes_the_newest_target_that_it_can_run);
    tcase_add_loop_test(cases, calls_leave_the_threads_context_as_it_was, 0, 2);
    suite_add_tcase(suite, cases);
    return suite;
}
