// What the CUDA driver is given for a launch, as its double sees it.
#include "runtime/tilec_fmha.h"
#include "runtime/tilec_gemm.h"
#include "tests/doubles/cuda.h"
#include "tests/runtime/allocations.h"
#include "tests/runtime/fixture.h"

#include <dlfcn.h>

// 128 * 128 floats are more shared memory than a kernel gets without asking.
static const char turning[] =
    "kernel turn(x: f32[128, N], by: i32, out y: f32[128, 128]) grid(i: 3, j: 2) threads(256) {\n"
    "    shared t: f32[128, 128] pad(0) = x[:, 0 +: 128];\n"
    "    y[:, :] = t[by +: 128];\n"
    "}\n";
enum { TURNING_BYTES = 128 * 128 * 4 };

static const char product[] =
    "kernel k(a: f16[64, K], b: f16[64, K], out c: f16[64, 64]) grid(g: 1) threads(128) {\n"
    "    var sum: f32[64, 64] = 0;\n"
    "    for i in 0 .. K step 64 pipeline(3) { sum += a[:, i +: 64] @ b[:, i +: 64].T; }\n"
    "    c[:, :] = sum;\n"
    "}\n";

static CudaDouble *seen(void) {
    return dlsym(dlopen(getenv("TILEC_CUDA"), RTLD_LAZY), "cuda_double");
}

static tilec_kernel *compile_on(tilec_device *device, const char *source, const char *option) {
    tilec_kernel **kernel = test_allocate(sizeof *kernel);
    assert_ok(tilec_compile_string(device, source, OPTIONS(option), kernel));
    return *kernel;
}

static tilec_error *launch_axpy(tilec_kernel *kernel, tilec_stream stream, DLDevice place) {
    const int64_t shape[] = {2, 528};
    DLTensor x = tilec_tensor(NULL, (void *)0x10000, "f32", 2, shape), y = x;
    x.device = y.device = place;
    y.byte_offset = 0x10000;
    return tilec_launch(kernel, stream,
                        ARGUMENTS(tilec_tensor_argument("x", &x), tilec_real_argument("a", 2),
                                  tilec_tensor_argument("y", &y)));
}

// The double takes only a cubin for its own chip, and only as many bytes as that cubin declares.
START_TEST(a_launch_has_the_documented_layout) {
    if (!has_nvrtc()) return;
    use_cuda_double("86,120");
    tilec_device *device = open_device_named(_i ? "cuda:1" : "cuda:0", NULL);
    tilec_kernel *kernel = compile_on(device, AXPY_SOURCE, NULL);
    tilec_stream stream;
    assert_ok(tilec_stream_create(device, &stream));
    assert_ok(launch_axpy(kernel, stream, (DLDevice){kDLCUDA, _i}));
    const struct {
        uint64_t x, y;
        int32_t m, n;
        int64_t strides[4];
        float a;
    } expected = {0x10000, 0x20000, 2, 528, {528, 1, 528, 1}, 2};
    ck_assert_uint_eq(seen()->argument_bytes, 60);
    ck_assert_int_eq(memcmp(seen()->arguments, &expected, 60), 0);
    ck_assert(!memcmp(seen()->grid, ((unsigned[]){3, 2, 1}), sizeof seen()->grid));
    ck_assert(!memcmp(seen()->block, ((unsigned[]){32, 1, 1}), sizeof seen()->block));
    ck_assert(seen()->gpu == _i && seen()->stream == stream && seen()->dynamic_lds == 0);
#ifdef COUNTS_ALLOCATIONS
    long before = allocations;
    tilec_error *error = launch_axpy(kernel, stream, (DLDevice){kDLCUDA, _i});
    long after = allocations;
    assert_ok(error);
    ck_assert_int_eq(after, before);
#endif
    ck_assert_int_eq(seen()->allocations, 0);
    tilec_stream_free(device, stream);
    tilec_kernel_free(kernel);
}

// Rows of 100 halves are not 16 bytes apart, and an empty tensor has no map.
START_TEST(maps_of_tensors_are_made_at_each_launch) {
    if (!has_nvrtc()) return;
    static const struct {
        int64_t depth;
        int maps;
    } cases[] = {{256, 2}, {100, 0}, {0, 0}};
    use_cuda_double("90");
    tilec_kernel *kernel =
        compile_on(open_device_named("cuda", OPTIONS("--target=sm_90a")), product, NULL);
    DLTensor a = tilec_tensor(NULL, (void *)0x10000, "f16", 2, (int64_t[]){64, cases[_i].depth});
    DLTensor c = tilec_tensor(NULL, (void *)0x90000, "f16", 2, (int64_t[]){64, 64});
    a.device = c.device = (DLDevice){kDLCUDA, 0};
    DLTensor b = a;
    b.data = (void *)0x50000;
    const tilec_argument arguments[] = {tilec_tensor_argument("a", &a),
                                        tilec_tensor_argument("b", &b),
                                        tilec_tensor_argument("c", &c)};
    assert_ok(tilec_launch(kernel, NULL, arguments, COUNT(arguments)));
    ck_assert_int_eq(seen()->maps, cases[_i].maps);
    for (int i = 0; i < cases[_i].maps; i++) {
        const char *map = seen()->arguments + seen()->argument_bytes - (size_t)128 * (2 - i);
        ck_assert_int_eq(memcmp(map, (const void *)(i ? &b.data : &a.data), sizeof a.data), 0);
    }
#ifdef COUNTS_ALLOCATIONS
    long before = allocations;
    tilec_error *error = tilec_launch(kernel, NULL, arguments, COUNT(arguments));
    long after = allocations;
    assert_ok(error);
    ck_assert_int_eq(after, before);
#endif
    tilec_kernel_free(kernel);
}

// A graph may hold the module. After a reset the driver no longer knows it.
START_TEST(code_stays_loaded_and_is_shared_until_a_reset) {
    if (!has_nvrtc()) return;
    use_cuda_double("90");
    const int modules[] = {1, 1, 2};
    for (int i = 0; i < COUNT(modules); i++) {
        tilec_device *device;
        if (i == 2) seen()->resets++;
        assert_ok(tilec_device_open("cuda", NULL, &device));
        tilec_kernel *kernel = compile_on(device, AXPY_SOURCE, NULL);
        assert_ok(launch_axpy(kernel, NULL, (DLDevice){kDLCUDA, 0}));
        tilec_kernel_free(kernel);
        tilec_device_close(device);
        ck_assert_int_eq(seen()->modules, modules[i]);
    }
}

START_TEST(tensors_must_be_within_the_gpus_reach) {
    if (!has_nvrtc()) return;
    use_cuda_double("86,86");
    tilec_kernel *kernel = compile_on(open_device_named("cuda", NULL), AXPY_SOURCE, NULL);
    assert_contains(message_of(launch_axpy(kernel, NULL, (DLDevice){kDLCPU, 0})), "host memory");
    assert_contains(message_of(launch_axpy(kernel, NULL, (DLDevice){kDLCUDA, 1})), "cuda:1");
    assert_contains(message_of(launch_axpy(kernel, NULL, (DLDevice){kDLROCM, 0})), "hip:0");
    ck_assert_int_eq(seen()->launches, 0);
    assert_ok(launch_axpy(kernel, NULL, (DLDevice){kDLCUDAHost, 0}));
    assert_ok(launch_axpy(kernel, NULL, (DLDevice){kDLCUDAManaged, 0}));
    ck_assert_int_eq(seen()->launches, 2);
}

START_TEST(the_simulator_compiles_for_nvidia_but_runs_nothing) {
    tilec_device *device = open_device_named("sim", OPTIONS("--target=sm_86"));
    assert_contains(
        message_of(launch_axpy(compile_on(device, AXPY_SOURCE, NULL), NULL, (DLDevice){kDLCPU, 0})),
        "sm_86 needs the device cuda");
    assert_contains(message_of(tilec_compile_string(device, AXPY_SOURCE, OPTIONS("--cu-mode"),
                                                    &(tilec_kernel *){0})),
                    "sm_86 has no --cu-mode");
}

static const char *replay(const char *gpus, const char *options, int status) {
    Outcome outcome = test_shell("CUDA_DOUBLE_GPUS=%s " BUILD_DIR "/tilec replay %s %s", gpus,
                                 test_path("saved"), options);
    ck_assert_msg(outcome.status == status, "%s", outcome.output);
    return outcome.output;
}

START_TEST(shared_memory_is_reserved_passed_and_recorded) {
    if (!has_nvrtc()) return;
    use_cuda_double("90");
    tilec_device *device = open_device_named("cuda", NULL);
    tilec_kernel *kernel =
        compile_on(device, turning, test_format("--record=%s", test_path("saved")));
    char *memory;
    assert_ok(tilec_memory_allocate(device, (size_t)2 * TURNING_BYTES, (void **)&memory));
    DLTensor x = tilec_tensor(device, memory, "f32", 2, (int64_t[]){128, 128});
    int64_t by_columns[] = {1, 128};
    if (_i) x.strides = by_columns;
    DLTensor y = tilec_tensor(device, memory + TURNING_BYTES, "f32", 2, (int64_t[]){128, 128});
    assert_ok(
        tilec_launch(kernel, NULL,
                     ARGUMENTS(tilec_tensor_argument("x", &x), tilec_integer_argument("by", 1),
                               tilec_tensor_argument("y", &y))));
    tilec_memory_free(device, memory);
    ck_assert_uint_ge(seen()->dynamic_lds, TURNING_BYTES);
    ck_assert_int_eq(seen()->carveout, 100);
    const char *json = test_read(test_path("saved/launch.json"), NULL);
    assert_contains(json, test_format("\"dynamic_lds\": %u", seen()->dynamic_lds));
    ck_assert_int_eq(strstr(json, "_general") != NULL, _i);

    assert_contains(replay("90", "", 0), "running on the GPU cuda:0");
    assert_contains(replay("90", "--device sim", 1), "for sm_90, which the device sim cannot run");
    assert_contains(replay("86", "", 1), "cannot run code for sm_90");
    ck_assert_int_eq(
        test_shell("sed -i '0,/\"i32\"/s//\"i64\"/' %s", test_path("saved/launch.json")).status, 0);
    assert_contains(replay("90", "", 1), "argument 2 has 8 bytes");
    ck_assert_int_eq(test_shell("truncate -s -9 %s", test_path("saved/kernel.hsaco")).status, 0);
    assert_contains(replay("90", "", 1), "the cubin is damaged");
}

static DLTensor on_gpu(uintptr_t place, int rank, int64_t *shape) {
    DLTensor tensor = tilec_tensor(NULL, (char *)0x10000 + (place << 32), "f16", rank, shape);
    tensor.device = (DLDevice){kDLCUDA, 0};
    return tensor;
}

START_TEST(the_library_fills_hopper_with_larger_tiles) {
    if (!has_nvrtc()) return;
    use_cuda_double("90");
    tilec_device *device = open_device_named("cuda", NULL);
    int64_t heads[] = {4, 4096, 16, 128}, square[] = {4096, 4096};
    DLTensor q = on_gpu(1, 4, heads), o = on_gpu(2, 4, heads);
    tilec_fmha_options attention = tilec_fmha_defaults(device);
    attention.q = attention.k = attention.v = &q, attention.o = &o;
    attention.fast_dropout = true; // as Python has it, with dropout or without
    assert_ok(tilec_fmha_forward(&attention, NULL));
    ck_assert_uint_eq(seen()->block[0], 384);
    ck_assert_uint_eq(seen()->grid[1], 22);

    DLTensor a = on_gpu(3, 2, square), c = on_gpu(4, 2, square);
    tilec_gemm_options gemm = tilec_gemm_defaults(device);
    gemm.a = gemm.b = &a, gemm.c = &c;
    assert_ok(tilec_gemm(&gemm, NULL));
    ck_assert_uint_eq(seen()->grid[1], 16);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: launching on cuda");
    TCase *cases = tcase_create("launches");
    tcase_add_loop_test(cases, a_launch_has_the_documented_layout, 0, 2);
    tcase_add_loop_test(cases, maps_of_tensors_are_made_at_each_launch, 0, 3);
    tcase_add_test(cases, code_stays_loaded_and_is_shared_until_a_reset);
    tcase_add_test(cases, tensors_must_be_within_the_gpus_reach);
    tcase_add_test(cases, the_simulator_compiles_for_nvidia_but_runs_nothing);
    tcase_add_loop_test(cases, shared_memory_is_reserved_passed_and_recorded, 0, 2);
    tcase_add_test(cases, the_library_fills_hopper_with_larger_tiles);
    suite_add_tcase(suite, cases);
    return suite;
}
