// The choice from sets by a launch's sizes, and what follows a spill.
#include "sim/sim.h"
#include "support/basics.h"
#include "tests/kernels.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define TARGET "gfx1100"

// y[0] tells the choice, and the rest is x.
#define TELLING(more)                                                                              \
    "kernel k<BN in {4096, 512, 32}>(x: f32[M, N], out y: f32[M, N + 1]" more                      \
    "    for n in 0 .. N step BN { y[m, 1 + n +: BN] = exp(log(x[m, n +: BN])); }\n"               \
    "    y[m, 0] = BN;\n"                                                                          \
    "}"

static const char telling[] = TELLING(") grid(m: M) {\n");

static int instance_count(const Compiled *compiled) {
    int count = 0;
    for (const Instance *each = compiled->kernel->instances; each; each = each->next) count++;
    return count;
}

static int parameter_of(const Compiled *compiled, const Kernel *ir, const char *name) {
    for (int i = 0; i < ir->parameter_values.count; i++)
        if (strcmp(compiled->kernel->outline->parameters.items[i].name, name) == 0)
            return (int)strtol(ir->parameter_values.items[i], NULL, 10);
    ck_abort_msg("there is no parameter %s", name);
}

// What a launch with those sizes would take. Nothing is launched.
static int chosen(Compiled *compiled, const char *name, const tilec_argument *sizes, int count) {
    Given given;
    Instance *instance;
    assert_ok(kernel_sort_arguments(compiled->kernel, sizes, count, &given));
    assert_ok(kernel_instance(compiled->kernel, &given, &instance));
    return parameter_of(compiled, instance->ir, name);
}

#define SIZE(name, value) tilec_integer_argument(#name, value)
#define ROWS(m, n) ARGUMENTS(SIZE(M, m), SIZE(N, n))

static double launch_rows(Compiled *kernel, int rows, int columns) {
    Tensor *x = tensor_fill_with(tensor_new(ELEM_F32, SHAPE(rows, columns)), 3);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(rows, columns + 1));
    launch(kernel, ARGUMENTS(TENSOR(x), TENSOR(y)));
    const double *values = tensor_values(y);
    for (int i = 0; i < rows * (columns + 1); i++)
        if (i % (columns + 1)) ck_assert_double_eq_tol(values[i], 3, 1e-5);
    return values[0];
}

START_TEST(a_launch_takes_the_tile_for_its_sizes) {
    Compiled *kernel = compile(TARGET, telling, "--no-sanitize");
    ck_assert_double_eq(launch_rows(kernel, 512, 20), 32);
    ck_assert_double_eq(launch_rows(kernel, 1, 5000), 4096);
    ck_assert_int_eq(instance_count(kernel), 2);
    // Other buckets with the same choices compile nothing.
    ck_assert_double_eq(launch_rows(kernel, 1025, 3), 32);
    ck_assert_double_eq(launch_rows(kernel, 2, 9000), 4096);
    ck_assert_int_eq(instance_count(kernel), 2);
}

START_TEST(an_option_fixes_a_size) {
    Compiled *kernel = compile(TARGET, telling, "--size=M=1 --size=N=5000 --no-sanitize");
    ck_assert_double_eq(launch_rows(kernel, 512, 20), 4096);
    const char *narrow = emit(compile(TARGET, telling, "--size=N=20"), "hip", NULL);
    ck_assert(strcmp(narrow, emit(compile(TARGET, telling, "-DBN=32"), "hip", NULL)) == 0);
    assert_contains(try_compile(TARGET, telling, "--size=N=-1")->error, "NAME=NUMBER");
    char *bytes;
    assert_contains(
        message_of(tilec_emit(compile(TARGET, telling, "--size=Q=1")->kernel, "hip", &bytes, NULL)),
        "no size named 'Q'\nhelp: its sizes are M, N\n");
}

START_TEST(what_a_caller_sees_does_not_vary) {
    static const char *const sources[] = {
        TELLING(", out parts: f32[cdiv(N, BN)]) grid(m: M) {\n"),
        TELLING(") grid(m: M) {\n require N % BN == 0 || N < BN;\n"),
    };
    Compiled *kernel = compile(TARGET, sources[_i], "--no-sanitize");
    int usual = chosen(kernel, "BN", NULL, 0);
    ck_assert_int_eq(chosen(kernel, "BN", ROWS(512, 20)), usual);
    ck_assert_int_eq(chosen(kernel, "BN", ROWS(1, 8192)), usual);
}

// The rows are an argument, and the columns follow only from solving a shape.
START_TEST(sizes_need_not_stand_alone) {
    Compiled *kernel = compile(TARGET,
                               "kernel k<BN in {4096, 32}>(inout x: f32[2 * N], rows: i32)\n"
                               "grid(m: rows) {\n"
                               "    for n in 0 .. N step BN { atomic_add(x[n +: BN], 1); }\n"
                               "}",
                               "--no-sanitize");
    Tensor *x = tensor_new(ELEM_F32, SHAPE(40));
    ck_assert_int_eq(chosen(kernel, "BN", ARGUMENTS(TENSOR(x), SIZE(rows, 4096))), 32);
    ck_assert_int_eq(chosen(kernel, "BN", ARGUMENTS(TENSOR(x), SIZE(rows, 4000))), 32);
    ck_assert_int_eq(instance_count(kernel), 1);
}

START_TEST(the_librarys_products_fit_their_rows) {
    static const char *const targets[] = {"gfx1100", "gfx1151", "gfx1201", "sm_90"};
    static const int rows[] = {16, 64, 4096};
    const char *path = _i % 2 ? "library/gemm/quantized.tile" : "library/gemm/gemm.tile";
    for (int i = 0; i < COUNT(rows); i++) {
        const char *options =
            test_format("--variant=fast --size=M=%d --size=N=4096 --size=K=4096", rows[i]);
        const char *ir = emit(compile(targets[_i / 2], path, options), "ir", NULL);
        bool fits = false;
        for (int tile = rows[i] > 128 ? 128 : 16; tile <= min_int(rows[i], 128); tile *= 2)
            for (int columns = 32; columns <= 128; columns *= 2)
                fits |= strstr(ir, test_format("\"false\", \"%d\", \"%d\", ", tile, columns)) != 0;
        ck_assert_msg(fits, "%d rows on %s: %.400s", rows[i], targets[_i / 2], ir);
    }
}

// From the first tile, no change to one set comes closer to fitting.
START_TEST(the_search_reaches_a_tile_that_fits) {
    Compiled *kernel = compile(TARGET, "library/fmha/backward_dkdv.tile",
                               "-DD=256 -DCAUSAL=1 --fast-math --variant=fast --no-sanitize");
    ck_assert_ptr_null(strstr(emit(kernel, "ir", NULL), "missing_words"));
}

// ---- Spills

static unsigned spills_of(Compiled *compiled) {
    size_t size;
    const char *bytes = emit(compiled, "hsaco", &size);
    SimObject *object = sim_object_read(bytes, size, &(SimError){0});
    unsigned spills = sim_object_kernel(object, 0)->vgpr_spills;
    sim_object_free(object);
    return spills;
}

static const char *product_with(const char *parameters) {
    return test_format("kernel p<%s>(a: f16[M, K], b: f16[N, K], out c: f32[M, N])\n"
                       "grid(m: cdiv(M, BM), n: cdiv(N, 128)) threads(128) {\n"
                       "    var sums: f32[BM, 128] = 0;\n"
                       "    for k in 0 .. K step 16 {\n"
                       "        sums += a[m * BM +: BM, k +: 16] @ b[n * 128 +: 128, k +: 16].T;\n"
                       "    }\n"
                       "    c[m * BM +: BM, n * 128 +: 128] = sums;\n"
                       "}",
                       parameters);
}

// Has the compiler report a spill for each source that holds `mark`, and count its runs.
static void spill_where(const char *mark) {
    const char *script =
        test_format("#!/bin/sh\n"
                    "[ $2 = asm ] || exec " BUILD_DIR "/tilec-worker \"$@\"\n"
                    "source=$(cat); [ $# = 3 ] && echo >>%s\n"
                    "spills=0; case $source in *'%s'*) spills=50; esac\n"
                    "printf '%%s\\n' \"$source\" | " BUILD_DIR "/tilec-worker \"$@\" 3>&1 |\n"
                    "    sed \"s/vgpr_spill_count: .*/vgpr_spill_count: $spills/\" >&3\n",
                    test_path("runs"), mark);
    const char *path = test_write("worker", script, strlen(script));
    ck_assert_int_eq(chmod(path, 0700), 0);
    setenv("TILEC_WORKER", path, 1);
    setenv("TILEC_CACHE_DIR", test_path("cache"), 1);
}

static size_t compiler_runs(void) {
    return strlen(test_read(test_path("runs"), NULL));
}

START_TEST(after_a_spill_the_next_choice_is_taken) {
    const char *source = product_with("BM in {128, 64}"), *options = "--no-sanitize";
    ck_assert_int_eq(chosen(compile(TARGET, source, options), "BM", NULL, 0), 128);
    spill_where("sums[128]");
    Compiled *kernel = compile(TARGET, source, options);
    ck_assert_int_eq(chosen(kernel, "BM", NULL, 0), 64);
    size_t runs = compiler_runs();
    ck_assert_int_eq(chosen(compile(TARGET, source, options), "BM", NULL, 0), 64);
    ck_assert_uint_eq(compiler_runs(), runs);
    ck_assert_pstr_eq(try_check(kernel, "M=70 N=16 K=16"), NULL);
    ck_assert_str_eq(kernel->warnings, "");
}

START_TEST(the_retries_are_bounded) {
    spill_where("sums[");
    const char *source = product_with("BM in {128, 112, 96, 80, 64, 48, 32}");
    Compiled *kernel = compile(TARGET, source, "--variant=fast --no-sanitize");
    ck_assert_uint_eq(spills_of(kernel), 50);
    ck_assert_uint_gt(compiler_runs(), 1);
    // The first, three retries, and two changes that the warning might have suggested
    ck_assert_uint_le(compiler_runs(), 6);
    assert_contains(kernel->warnings, "help: use smaller tiles");
}

START_TEST(a_warning_names_the_tile_and_a_change_that_fits) {
    Compiled *kernel = compile(TARGET, product_with("BM = 256"), "--variant=fast --no-sanitize");
    ck_assert_uint_gt(spills_of(kernel), 0);
    // 256 x 128 sums, over 128 threads
    assert_contains(kernel->warnings, "'sums', of type f32[256, 128], takes 256 registers");
    const char *help = "help: it spills nothing with ";
    assert_contains(kernel->warnings, help);
    const char *change = strstr(kernel->warnings, help) + strlen(help);
    const char *source = product_with("BM = 256"), *threads = strstr(source, "128) {");
    if (strcmp(change, "threads(256)\n") == 0)
        source = test_format("%.*s256%s", (int)(threads - source), source, threads + strlen("128"));
    else if (strcmp(change, "-D BM=128\n") == 0)
        source = product_with("BM = 128");
    ck_assert_uint_eq(spills_of(compile(TARGET, source, "--variant=fast --no-sanitize")), 0);
}

// ---- Side by side

static void note_report(void *context, tilec_report_kind kind, const char *text) {
    static _Thread_local int on_this_thread;
    (void)text;
    *(int *)context = on_this_thread += kind == TILEC_REPORT_DUMP;
}

START_TEST(several_launches_are_prepared_together) {
    enum { KERNELS = 3 };
    tilec_device *device = open_test_device(TARGET);
    int reports = 0;
    tilec_device_listen(device, note_report, &reports);
    Tensor *y = tensor_new(ELEM_F32, SHAPE(1));
    tilec_argument arguments[] = {TENSOR(y), SIZE(wrong, 1)};
    tilec_call calls[KERNELS];
    for (int i = 0; i < KERNELS; i++) {
        calls[i] = (tilec_call){NULL, arguments, 1};
        assert_ok(tilec_compile_string(
            device, test_format("kernel k(out y: f32[1]) grid(i: 1) { y[0] = %d; }", i + 1),
            (const char *[]){"--dump-after=frontend", NULL}, &calls[i].kernel));
        ck_assert(!tilec_is_prepared(calls[i].kernel, arguments, 1));
    }
    assert_ok(tilec_prepare_all(calls, KERNELS));
    ck_assert_int_eq(reports, KERNELS);
    assert_close(y, (double[]){0}, 0);
    calls[1].count = 2;
    assert_contains(message_of(tilec_prepare_all(calls, KERNELS)), "'wrong'");
    for (int i = 0; i < KERNELS; i++) {
        ck_assert(tilec_is_prepared(calls[i].kernel, arguments, calls[i].count) == (i != 1));
        assert_ok(tilec_launch(calls[i].kernel, NULL, arguments, 1));
        assert_close(y, (double[]){i + 1}, 0);
        tilec_kernel_free(calls[i].kernel);
    }
    tilec_device_close(device);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: choosing");
    TCase *tests = tcase_create("choosing");
    tcase_add_test(tests, a_launch_takes_the_tile_for_its_sizes);
    tcase_add_test(tests, an_option_fixes_a_size);
    tcase_add_loop_test(tests, what_a_caller_sees_does_not_vary, 0, 2);
    tcase_add_test(tests, sizes_need_not_stand_alone);
    tcase_add_loop_test(tests, the_librarys_products_fit_their_rows, 0, 8);
    tcase_add_test(tests, the_search_reaches_a_tile_that_fits);
    tcase_add_test(tests, after_a_spill_the_next_choice_is_taken);
    tcase_add_test(tests, the_retries_are_bounded);
    tcase_add_test(tests, a_warning_names_the_tile_and_a_change_that_fits);
    tcase_add_test(tests, several_launches_are_prepared_together);
    suite_add_tcase(suite, tests);
    return suite;
}
