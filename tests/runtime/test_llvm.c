// Whole kernels are right for the hardware, through comgr's LLVM and through clang-22.
#include "runtime/compile/code_object.h"
#include "runtime/compile/hazard_fixes.h"
#include "tests/runtime/fixture.h"

static const char *const families[] = {"gfx1100", "gfx1201"};

// Each iteration starts at a barrier that must wait for the last iteration's stores.
static const char barrier_at_loop_head[] =
    "kernel k(first: i64[G], last: u32[G], inout y: i32[G, 1, N]) grid(g: G) threads(256) {\n"
    "    for j in i32(first[g]) % 3 - 1 .. min(i32(last[g]), 6) {\n"
    "        y[g][0 +: 1, 0 +: 5] += u8(reshape(iota(5), 1, 5) % 5);\n"
    "    }\n"
    "}\n";

START_TEST(a_barrier_at_a_loops_head_waits_for_stores) {
    if (_i / 2 && !use_clang_22()) return;
    Tensor *first = tensor_new(ELEM_I64, SHAPE(1)), *y = tensor_new(ELEM_I32, SHAPE(1, 1, 8));
    Tensor *last = tensor_fill_with(tensor_new(ELEM_U32, SHAPE(1)), 3);
    launch(compile(families[_i % 2], barrier_at_loop_head, ""),
           ARGUMENTS(TENSOR(first), TENSOR(last), TENSOR(y)));
    assert_close(y, (double[]){0, 4, 8, 12, 16, 0, 0, 0}, 0);
}

// The sanitizer reports workgroups that meet at an atomic of a narrower scope.
START_TEST(every_atomic_has_the_scope_of_the_device) {
    static const Elem elems[] = {ELEM_F32, ELEM_F16, ELEM_BF16, ELEM_I32, ELEM_U32, ELEM_I64};
    if (_i && !use_clang_22()) return;
    const char *parameters = "", *body = "";
    tilec_argument arguments[COUNT(elems)];
    Tensor *sums[COUNT(elems)];
    for (int i = 0; i < COUNT(elems); i++) {
        const char *type = elem_name(elems[i]);
        parameters = test_format("%s%sinout y%d: %s[2]", parameters, i ? ", " : "", i, type);
        body = test_format("%satomic_add(y%d[0 +: 2], %s(iota(2) + g));\n", body, i, type);
        sums[i] = tensor_new(elems[i], SHAPE(2));
        arguments[i] = tensor_argument(test_format("y%d", i), sums[i]);
    }
    const char *source =
        test_format("kernel k(%s) grid(g: 3) {\n%sprint(\"g\", g);\n}", parameters, body);
    Compiled *kernel = compile("gfx1201", source, "");
    launch(kernel, arguments, COUNT(arguments));
    for (int i = 0; i < COUNT(elems); i++) assert_close(sums[i], (double[]){3, 6}, 0);

    const char *assembly = emit(kernel, "asm", NULL);
    assert_contains(assembly, "global_atomic_add_f32");
    assert_contains(assembly, "global_atomic_cmpswap_b32");
    for (const char *at = assembly; (at = strstr(at, "\tglobal_atomic_")); at++)
        assert_contains(test_format("%.*s", (int)strcspn(at, "\n"), at), "scope:SCOPE_DEV");
}

typedef struct {
    const char *target, *source;
    bool needs_fixes;
} Scanning;

static tilec_error *scan(Arena *arena, void *context) {
    Scanning *job = context;
    Bytes text, source = {job->source, strlen(job->source)};
    tilec_device *device = open_test_device(job->target);
    TRY(toolchain_run(&device->toolchain, arena, "asm", job->target, NULL, source, &text));
    tilec_device_close(device);
    assert_contains(text.data, "v_wmma_");
    job->needs_fixes = strcmp(fix_waits_and_scopes(arena, job->target, text.data), text.data) != 0;
    return NULL;
}

START_TEST(the_scan_finds_nothing_in_llvm_22s_code) {
    if (!use_clang_22()) return;
    Compiled *kernel = compile(families[_i], "examples/attention.tile", "--variant=fast");
    Scanning job = {families[_i], emit(kernel, "hip", NULL), true};
    assert_ok(error_guard_briefly(scan, &job));
    ck_assert(!job.needs_fixes);
}

static tilec_error *compile_hip(Arena *arena, void *context) {
    const char **text = context;
    HipUnit unit = {.target = "gfx1201", .source = {*text, strlen(*text)}};
    Bytes code, assembly;
    tilec_device *device = open_test_device(unit.target);
    TRY(code_object_compile(&device->toolchain, arena, &unit, &code, &assembly));
    tilec_device_close(device);
    *text = test_format("%s", assembly.data);
    return NULL;
}

// A branch reaches 128 KiB. LLVM counts the .space but not the .fill, which stands in for waits.
START_TEST(waits_do_not_put_a_branch_out_of_reach) {
    const char *text = "extern \"C\" __attribute__((global)) void k(int x) {"
                       "if (x) asm volatile(\".space 124000\\n.fill 2000, 4, 0xbf800000\"); }";
    assert_ok(error_guard_briefly(compile_hip, &text));
    assert_contains(text, "s_setpc_b64");
}

START_TEST(fp8_is_converted_from_the_register_that_llvm_meant) {
    const char *text =
        "extern \"C\" __attribute__((global)) void k() { asm volatile("
        "\"v_cvt_pk_f32_fp8_e32 v[0:1], v127\\n\\tv_cvt_pk_f32_bf8_e32 v[0:1], v128\"); }";
    assert_ok(error_guard_briefly(compile_hip, &text));
    assert_contains(text, "v_cvt_pk_f32_fp8_e32 v[0:1], v127");
    assert_contains(text, "v_cvt_pk_f32_bf8_e64 v[0:1], v128");
}

START_TEST(a_newer_chip_needs_a_newer_llvm) {
    const char *source = "examples/matmul.tile";
    Compiled *old = try_compile("gfx1153", source, "");
    assert_contains(old->error ? old->error : try_check(old, "M=32 N=32 K=32"),
                    "gfx1153 needs a comgr with LLVM 20 or later");
    if (use_clang_22()) ck_assert_pstr_eq(try_check(compile("gfx1153", source, ""), ""), NULL);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("runtime: LLVM's gaps");
    TCase *cases = tcase_create("llvm");
    tcase_add_loop_test(cases, a_barrier_at_a_loops_head_waits_for_stores, 0, 4);
    tcase_add_loop_test(cases, every_atomic_has_the_scope_of_the_device, 0, 2);
    tcase_add_loop_test(cases, the_scan_finds_nothing_in_llvm_22s_code, 0, 2);
    tcase_add_test(cases, waits_do_not_put_a_branch_out_of_reach);
    tcase_add_test(cases, fp8_is_converted_from_the_register_that_llvm_meant);
    tcase_add_test(cases, a_newer_chip_needs_a_newer_llvm);
    suite_add_tcase(suite, cases);
    return suite;
}
