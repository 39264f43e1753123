// `make test-sanitized` runs this under LeakSanitizer, and `make test-threads` under
// ThreadSanitizer.
#include "tests/runtime/fixture.h"

#include <pthread.h>

enum { THREADS = 8, CYCLES = 1000, KERNELS = 3 };

typedef struct {
    tilec_device *device;
    tilec_kernel *kernel;
    atomic_int started, finished;
} Shared;

static tilec_error *refused_cycle(tilec_device *device) {
    tilec_kernel *kernel;
    tilec_error *error =
        tilec_compile_string(device, "kernel k() grid(i: 1) { oops; }", NULL, &kernel);
    if (tilec_error_get_kind(error) != TILEC_ERROR_PROGRAM)
        return error_new(TILEC_ERROR_INTERNAL, "it compiled");
    tilec_error_free(error);
    return NULL;
}

static void *work(void *context) {
    Shared *shared = context;
    for (int cycle; (cycle = shared->started++) < CYCLES; shared->finished++) {
        TRY(run_axpy(shared->device, shared->kernel, NULL, cycle % 2 ? 16 : 5, 1));
        TRY(cycle % 4 ? cycle_axpy(shared->device, cycle % KERNELS) : fresh_axpy(cycle % KERNELS));
        if (cycle % 10 == 0) TRY(refused_cycle(shared->device));
    }
    return NULL;
}

START_TEST(eight_threads_compile_launch_and_free) {
    use_empty_cache();
    Shared shared = {0};
    assert_ok(tilec_device_open("sim", OPTIONS("--sanitize"), &shared.device));
    assert_ok(tilec_compile_string(shared.device, AXPY_SOURCE, NULL, &shared.kernel));
    pthread_t threads[THREADS];
    void *errors[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &shared), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], &errors[i]);
    for (int i = 0; i < THREADS; i++) assert_ok(errors[i]);
    ck_assert_int_eq(shared.finished, CYCLES);
    tilec_kernel_free(shared.kernel);
    tilec_device_close(shared.device);
    ck_assert_int_lt(strtol(test_shell("ls /proc/$PPID/fd | wc -l").output, NULL, 10), 32);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: threads");
    TCase *cases = tcase_create("threads");
    tcase_add_test(cases, eight_threads_compile_launch_and_free);
    suite_add_tcase(suite, cases);
    return suite;
}
