// The GPU path: against the real library without a GPU, and against the double.
#include "runtime/locate.h"
#include "tests/runtime/allocations.h"
#include "tests/runtime/fixture.h"

#include <unistd.h>

START_TEST(the_real_library_loads_and_finds_no_gpu) {
    char path[PATH_MAX];
    if (!locate_hip(path) || access("/dev/kfd", F_OK) == 0) {
        test_skip(tcase_name(), "it needs the HIP runtime and no GPU");
        return;
    }
#ifdef __SANITIZE_ADDRESS__
    test_skip("the real HIP runtime", "the sanitizer loads a libstdc++ that may be too old for it");
#else
    Outcome outcome = test_shell(BUILD_DIR "/tilec check examples/matmul.tile --device hip");
    ck_assert_str_eq(outcome.output, "error: the HIP runtime finds no GPU\n");
    ck_assert_int_eq(outcome.status, 1);
#endif
}
END_TEST

START_TEST(a_missing_or_wrong_library_is_named) {
    setenv("TILEC_HIP", test_path("none.so"), 1);
    assert_contains(device_refusal("hip", NULL), "none.so");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", NULL)), "sim");
    setenv("TILEC_HIP", "libm.so.6", 1);
    assert_contains(device_refusal("hip", NULL), "tilec needs HIP 6 or later");
}
END_TEST

START_TEST(auto_takes_a_gpu_that_suits) {
    int count = -1;
    use_hip_double("");
    assert_ok(tilec_gpu_count(&count));
    ck_assert_int_eq(count, 0);
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", NULL)), "sim");

    use_hip_double("gfx1151:xnack-,gfx942:sramecc+");
    assert_ok(tilec_gpu_count(&count));
    ck_assert_int_eq(count, 2);
    tilec_device *device = open_device_named("auto", NULL);
    ck_assert_str_eq(tilec_device_name(device), "hip:0");
    ck_assert_str_eq(tilec_device_target(device), "gfx1151");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", OPTIONS("--target=gfx1201"))),
                     "sim");
    ck_assert_str_eq(tilec_device_name(open_device_named("auto", OPTIONS("--sanitize"))), "sim");
    assert_contains(device_refusal("hip", OPTIONS("--target=gfx1201")),
                    "GPU 0 is a gfx1151, not a gfx1201");
    assert_contains(device_refusal("hip", OPTIONS("--sanitize")), "need the simulator");
    assert_contains(device_refusal("hip:1", NULL), "gfx942");
    assert_contains(device_refusal("hip:2", NULL), "there is no GPU 2");
    assert_contains(device_refusal("hip:-1", NULL), "there is no device");
}
END_TEST

// The double refuses any handle that belongs to another GPU than the current one.
START_TEST(each_gpu_launches_on_its_own_stream) {
    use_hip_double("gfx1100,gfx1201");
    tilec_device *devices[] = {open_device_named("hip:0", NULL), open_device_named("hip:1", NULL),
                               open_device_named("sim", NULL)};
    for (int i = COUNT(devices) - 1; i >= 0; i--) {
        tilec_device *device = devices[i];
        tilec_kernel *kernel;
        tilec_stream stream;
        tilec_event start, end;
        double seconds = 0;
        assert_ok(tilec_compile_string(device, AXPY_SOURCE, NULL, &kernel));
        assert_ok(tilec_stream_create(device, &stream));
        assert_ok(tilec_event_create(device, &start));
        assert_ok(tilec_event_create(device, &end));
        assert_ok(tilec_event_record(device, start, stream));
        ck_assert_ptr_nonnull(message_of(tilec_event_elapsed(device, start, end, &seconds)));
        const int columns[] = {16, 5, 0};
        for (int c = 0; c < COUNT(columns); c++)
            assert_ok(run_axpy(device, kernel, stream, columns[c], 1));
        assert_ok(tilec_event_record(device, end, stream));
        assert_ok(tilec_event_elapsed(device, start, end, &seconds));
        ck_assert(i < 2 ? seconds == 0.25 : seconds > 0);
        assert_ok(tilec_stream_wait(device, stream));
        tilec_event_free(device, start);
        tilec_event_free(device, end);
        tilec_stream_free(device, stream);
        tilec_kernel_free(kernel);
    }
}
END_TEST

START_TEST(tensors_must_be_on_the_kernels_gpu) {
    use_hip_double("gfx1100,gfx1201");
    tilec_device *device = open_device_named("hip:0", NULL);
    tilec_kernel *kernel;
    assert_ok(tilec_compile_string(device, AXPY_SOURCE, NULL, &kernel));
    assert_contains(message_of(run_axpy(open_device_named("sim", NULL), kernel, NULL, 16, 1)),
                    "'x' is in host memory");
    assert_contains(message_of(run_axpy(open_device_named("hip:1", NULL), kernel, NULL, 16, 1)),
                    "'x' is on device hip:1");
    assert_contains(message_of(tilec_memory_allocate(device, SIZE_MAX, &(void *){0})),
                    "hipMalloc failed: out of memory");
    tilec_kernel_free(kernel);
}
END_TEST

START_TEST(a_launch_allocates_nothing) {
#ifdef COUNTS_ALLOCATIONS
    use_hip_double("gfx1100");
    setenv("HIP_DOUBLE_IDLE", "1", 1);
    tilec_device *device = open_device_named("hip", NULL);
    tilec_kernel *kernel;
    assert_ok(tilec_compile_string(device, AXPY_SOURCE, NULL, &kernel));
    const int64_t shape[] = {2, 16};
    DLTensor x = tilec_tensor(device, (void *)4096, "f32", 2, shape),
             y = tilec_tensor(device, (void *)8192, "f32", 2, shape);
    tilec_argument arguments[] = {tilec_tensor_argument("x", &x), tilec_real_argument("a", 2),
                                  tilec_tensor_argument("y", &y)};
    long at_first = allocations;
    tilec_error *unprepared = tilec_prepare(kernel, arguments, 3);
    long prepared = allocations;
    tilec_error *error = tilec_launch(kernel, NULL, arguments, 3);
    long launched = allocations;
    assert_ok(unprepared);
    assert_ok(error);
    ck_assert_int_gt(prepared, at_first);
    ck_assert_int_eq(launched, prepared);
    tilec_kernel_free(kernel);
#else
    test_skip("a_launch_allocates_nothing", "a sanitizer owns malloc");
#endif
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: hip");
    TCase *cases = tcase_create("hip");
    tcase_add_test(cases, the_real_library_loads_and_finds_no_gpu);
    tcase_add_test(cases, a_missing_or_wrong_library_is_named);
    tcase_add_test(cases, auto_takes_a_gpu_that_suits);
    tcase_add_test(cases, each_gpu_launches_on_its_own_stream);
    tcase_add_test(cases, tensors_must_be_on_the_kernels_gpu);
    tcase_add_test(cases, a_launch_allocates_nothing);
    suite_add_tcase(suite, cases);
    return suite;
}
