// NVRTC in its worker, and the cubins that it makes.
#include "runtime/compile/cubin.h"
#include "runtime/compile/locate.h"
#include "tests/runtime/fixture.h"

// 1024 threads leave each 64 registers, which 100 live floats cannot fit.
static const char two_kernels[] =
    "extern \"C\" __global__ __launch_bounds__(1024) void big(float *a, int n, long long s) {\n"
    "    float r[100];\n"
    "    _Pragma(\"unroll\") for (int i = 0; i < 100; i++) r[i] = a[i * s + threadIdx.x];\n"
    "    _Pragma(\"unroll 1\") while (n--)\n"
    "        _Pragma(\"unroll\") for (int i = 0; i < 100; i++) r[i] *= r[(i + 7) % 100];\n"
    "    _Pragma(\"unroll\") for (int i = 0; i < 100; i++) a[i * s + threadIdx.x] = r[i];\n"
    "}\n"
    "extern \"C\" __global__ void small(float *a, float b) { *a = *a * b + b; }\n";
static const char one_kernel[] = "extern \"C\" __global__ void k(float *a) { *a = *a * *a + 1; }";

typedef struct {
    HipUnit unit;
    Bytes code, ptx;
} Job;

static Bytes kept(Bytes bytes) {
    return (Bytes){memcpy(test_allocate(bytes.size), bytes.data, bytes.size), bytes.size};
}

static tilec_error *run_job(Arena *arena, void *context) {
    Job *job = context;
    tilec_device *device = open_device_named("sim", OPTIONS("--target=sm_80"));
    TRY(code_object_compile(&device->toolchain, arena, &job->unit, &job->code, &job->ptx));
    job->code = kept(job->code), job->ptx = kept(job->ptx);
    return NULL;
}

static const char *try_job(Job *job, const char *chip, const char *source, bool line_tables) {
    *job = (Job){.unit = {chip, {source, strlen(source)}, line_tables}};
    return message_of(error_guard_briefly(run_job, job));
}

static const char *failure_of(const char *chip, const char *source) {
    return try_job(&(Job){0}, chip, source, false);
}

static tilec_error *read_two_kernels(Arena *arena, void *context) {
    const Job *job = context;
    Cubin cubin;
    ck_assert(cubin_read(arena, job->code, &cubin));
    ck_assert_str_eq(cubin.chip, job->unit.target);
    ck_assert_int_eq(cubin.kernels.count, 2);
    const CubinKernel *big = cubin_find_kernel(&cubin, "big");
    const CubinKernel *small = cubin_find_kernel(&cubin, "small");
    ck_assert(big && small && !cubin_find_kernel(&cubin, "other"));
    ck_assert_uint_le(big->registers, 64);
    ck_assert_uint_gt(big->registers, small->registers);
    ck_assert_uint_ge(big->stack_bytes, (100 - 64) * sizeof(float));
    ck_assert_uint_eq(small->stack_bytes, 0);
    ck_assert_int_eq(big->argument_count, 3);
    for (int i = 0; i < 3; i++) ck_assert_uint_eq(big->argument_bytes[i], i == 1 ? 4 : 8);

    for (size_t size = 0; size < job->code.size; size += 61)
        ck_assert(!cubin_read(arena, (Bytes){job->code.data, size}, &cubin));
    for (size_t at = 0; at < job->code.size; at += 7) { // for the sanitized build to watch
        Arena *scratch = arena_child(arena);
        char *damaged = arena_copy(scratch, job->code.data, job->code.size);
        damaged[at] ^= (char)0xFF;
        cubin_read(scratch, (Bytes){damaged, job->code.size}, &cubin);
        arena_free(scratch);
    }
    return NULL;
}

START_TEST(a_cubin_tells_of_its_kernels) {
    if (!has_nvrtc()) return;
    Job job;
    ck_assert_pstr_eq(try_job(&job, _i ? "sm_90" : "sm_80", two_kernels, false), NULL);
    assert_ok(error_guard_briefly(read_two_kernels, &job));
}

START_TEST(only_the_source_forms_multiply_adds) {
    if (!has_nvrtc()) return;
    Job job;
    ck_assert_pstr_eq(try_job(&job, "sm_86", one_kernel, _i), NULL);
    assert_contains(job.ptx.data, ".target sm_86");
    assert_contains(job.ptx.data, "mul.rn.f32");
    ck_assert(!strstr(job.ptx.data, "fma") && !strstr(job.ptx.data, "ftz"));
    ck_assert_int_eq(strstr(job.ptx.data, ".loc") != NULL, _i);
}

START_TEST(a_failure_names_its_cause) {
    if (has_nvrtc()) {
        assert_contains(failure_of("sm_80", "int x = y;"), "NVRTC failed");
        assert_contains(failure_of("sm_80", "int x = y;"), "\"y\" is undefined");
        assert_contains(failure_of("sm_999", one_kernel), "cannot compile for sm_999");
    }
    setenv("TILEC_NVRTC", test_path("none.so"), 1);
    assert_contains(failure_of("sm_80", one_kernel), "none.so");
    assert_contains(failure_of("sm_80", one_kernel), "set TILEC_NVRTC");
}

START_TEST(neither_compiler_needs_the_other) {
    if (!has_nvrtc()) return;
    use_empty_cache();
    setenv("TILEC_NVRTC", test_path("none.so"), 1);
    assert_ok(fresh_axpy(1));
    unsetenv("TILEC_NVRTC");
    setenv("TILEC_COMGR", test_path("none.so"), 1);
    ck_assert_pstr_eq(failure_of("sm_80", one_kernel), NULL);
}

START_TEST(the_toolkit_in_cuda_home_comes_first) {
    ck_assert_int_eq(
        test_shell("cd %s && mkdir lib64 && touch lib64/libnvrtc.so.12", test_path("")).status, 0);
    unsetenv("TILEC_NVRTC");
    setenv("CUDA_HOME", test_path("."), 1);
    char path[PATH_BYTES];
    ck_assert(locate_nvrtc(path));
    ck_assert_str_eq(path, test_path("./lib64/libnvrtc.so.12"));
}

// No library kernel has all of these.
START_TEST(atomics_functions_and_networks_compile) {
    if (!has_nvrtc()) return;
    Compiled *compiled =
        compile("sm_80",
                "fn all_atomics(p, x) {"
                "    return atomic_add(p, x) + atomic_min(p, x) + atomic_max(p, x) + "
                "atomic_exchange(p, x) + atomic_cas(p, 1, x);"
                "}"
                "kernel k(inout a: f32[32], inout h: f16[32], inout b: bf16[32], inout i: u32[32], "
                "inout w: i64[32]) grid(1) {"
                "    let x = all_atomics(a, 2) + all_atomics(h, 2) + all_atomics(b, 2);"
                "    a = sort(cumsum(pow(sigmoid(x), log1p(x)) + expm1(x) + round(x)));"
                "    w = argsort(all_atomics(i, 2)) + popcount(all_atomics(w, 2));"
                "}",
                "--variant=general");
    size_t size = 0;
    emit(compiled, "hsaco", &size);
    ck_assert_uint_gt(size, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: nvrtc");
    TCase *cases = tcase_create("nvrtc");
    tcase_add_loop_test(cases, a_cubin_tells_of_its_kernels, 0, 2);
    tcase_add_loop_test(cases, only_the_source_forms_multiply_adds, 0, 2);
    tcase_add_test(cases, atomics_functions_and_networks_compile);
    tcase_add_test(cases, a_failure_names_its_cause);
    tcase_add_test(cases, neither_compiler_needs_the_other);
    tcase_add_test(cases, the_toolkit_in_cuda_home_comes_first);
    suite_add_tcase(suite, cases);
    return suite;
}
