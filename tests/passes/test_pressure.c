// Kernels whose tiles fit neither in registers nor in LDS all at once.
#include "support/basics.h"
#include "tests/kernels.h"

#include <stdlib.h>
#include <string.h>

static const char *const chips[] = {"gfx1100", "gfx1201"};

static const char *const programs[] = {
    // A chunked scan, with five products on ten tiles.
    "kernel k(q: f16[T, 128], k: f16[T, 128], w: f16[T, 128], u: f16[T, 64], out o: f32[T, 64])\n"
    "grid(g: 1) {\n"
    "    var s: f32[128, 64] = 0;\n"
    "    for t in 0 .. T step 64 pipeline(2) {\n"
    "        let queries, keys = q[t +: 64], k[t +: 64];\n"
    "        let fresh = f16(u[t +: 64] - w[t +: 64] @ f16(s) * 0.01);\n"
    "        o[t +: 64] = queries @ f16(s) + f16(queries @ keys.T) @ fresh;\n"
    "        s = s * 0.5 + keys.T @ fresh;\n"
    "    }\n"
    "}\n",
    // One tile of 32 KiB serves two products, each along its own axis, and comes through a list.
    "kernel k(q: f16[16, 512], c: f16[P, 32, 512], pages: i32[N], out o: f32[16, 512]) grid(g: 1) "
    "{\n"
    "    let queries = q[:, :];\n"
    "    var acc: f32[16, 512] = 0;\n"
    "    for i in 0 .. N pipeline(2) {\n"
    "        let page = c[pages[i]];\n"
    "        acc += f16(queries @ page.T) @ page;\n"
    "    }\n"
    "    o = acc;\n"
    "}\n",
    // The operands would take 96 KiB, and one is decoded from 4-bit codes with a scale for 32.
    "kernel k(a: f16[128, K], w: u8[64, K / 2], s: f16[64, K / 32], out o: f32[128, 64]) grid(g: "
    "1) {\n"
    "    require K % 32 == 0;\n"
    "    var acc: f32[128, 64] = 0;\n"
    "    for k in 0 .. K step 256 pipeline(2) {\n"
    "        let codes = w[:, k / 2 +: 128][:, :, none] >> (iota(2) * 4) & 15;\n"
    "        let weights = f16(reshape(codes, 64, 8, 32)) * s[:, k / 32 +: 8][:, :, none];\n"
    "        acc += a[:, k +: 256] @ reshape(weights, 64, 256).T;\n"
    "    }\n"
    "    o = acc;\n"
    "}\n",
    // Only some iterations have work.
    "kernel k(a: f16[N, 64, 64], b: f16[N, 64, 64], wanted: i32[N], out o: f32[64, 64]) grid(g: 1) "
    "{\n"
    "    var acc: f32[64, 64] = 0;\n"
    "    for i in 0 .. N pipeline(2) {\n"
    "        if wanted[i] % 2 == 0 { acc += a[i] @ b[wanted[i]].T; }\n"
    "    }\n"
    "    o = acc;\n"
    "}\n",
};

START_TEST(it_is_pipelined_and_right_without_spills) {
    Compiled *kernel = compile(chips[_i % 2], programs[_i / 2], "--variant=fast");
    assert_contains(emit(kernel, "asm", NULL), ".vgpr_spill_count: 0\n");
    assert_contains(emit(kernel, "ir", NULL), " pipeline=");
    ck_assert_pstr_eq(try_check(kernel, ""), NULL);
}

START_TEST(a_recurrence_without_products_takes_few_waves) {
    Compiled *kernel = compile(chips[_i],
                               "kernel k(a: f32[B, 64, 64], out o: f32[B, 64, 64]) grid(b: B) {"
                               "var t = a[b] / 64; for i in 1 .. 64 { t[i, :] += sum(t[i, :][:, "
                               "none] * t, axis = 0); } o[b] = t; }",
                               "--variant=fast");
    const char *ir = emit(kernel, "ir", NULL);
    ck_assert(strstr(ir, " threads=32 ") || strstr(ir, " threads=64 "));
    ck_assert_pstr_eq(try_check(kernel, "B=2"), NULL);
}

// The first tile, the last, and runs of one or more in between are skipped.
START_TEST(a_branch_on_a_reduction_is_pipelined_in_runs) {
    enum { TILES = 9, SIDE = 64 };
    static const bool patterns[][TILES] = {
        {0, 1, 1, 0, 1, 0, 0, 1, 0}, {1, 0, 1, 1, 1, 1, 0, 0, 1}, {0}};
    Compiled *kernel = compile(
        chips[_i],
        "kernel k(flags: i32[N, 1024], x: f32[N, 64], out y: f32[64]) grid(g: 1) threads(128) {"
        "var sum: f32[64] = 0;"
        "for i in 0 .. N pipeline(2) { if any(flags[i] > 0) { sum = sum * 2 + x[i]; } } y = sum; }",
        "--variant=fast");
    assert_contains(emit(kernel, "ir", NULL), "loop carries");
    Tensor *x = tensor_fill_random(tensor_new(ELEM_F32, SHAPE(TILES, SIDE)), 1);
    Tensor *flags = tensor_new(ELEM_I32, SHAPE(TILES, 1024)),
           *y = tensor_new(ELEM_F32, SHAPE(SIDE));
    for (int p = 0; p < COUNT(patterns); p++) {
        double expected[SIDE] = {0};
        for (int i = 0; i < TILES; i++) {
            ((int32_t *)flags->data)[i * 1024 + i * 113] = patterns[p][i];
            for (int j = 0; j < SIDE && patterns[p][i]; j++)
                expected[j] = 2 * expected[j] + tensor_values(x)[i * SIDE + j];
        }
        launch(kernel, ARGUMENTS(TENSOR(flags), TENSOR(x), TENSOR(y)));
        assert_close(y, expected, 1e-4);
    }
}

START_TEST(a_pipeline_costs_no_workgroup) {
    const char *program = "bench/yardstick/programs/block_list.tile";
    int bytes[2];
    for (int i = 0; i < 2; i++) {
        const char *options = test_format("--variant=fast -DSTAGES=%d", i + 1);
        const char *field =
            strstr(emit(compile(chips[_i], program, options), "ir", NULL), "lds_bytes=");
        bytes[i] = (int)strtol(field + strlen("lds_bytes="), NULL, 10);
    }
    ck_assert_int_eq(65536 / bytes[1], 65536 / bytes[0]);
}

// As i32, a thread's 128 low and 128 high fields would leave no registers to fetch ahead into.
START_TEST(bit_fields_count_as_bytes) {
    Compiled *kernel =
        compile(chips[_i],
                "kernel k(low: u8[32, K], high: u8[32, K], out o: f32[32]) grid(g: 1)"
                "threads(32) { var acc: f32[32] = 0; for k in 0 .. K step 64 pipeline(2) {"
                "let codes = low[:, k +: 64, none] >> 4 * iota(2) & 15 |"
                "    (high[:, k +: 64, none] >> iota(2) & 1) << 4;"
                "acc += sum(reshape(codes, 32, 128), axis = 1); } o = acc; }",
                "--variant=fast");
    assert_contains(emit(kernel, "ir", NULL), " pipeline=");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("passes/pressure");
    TCase *tests = tcase_create("pressure");
    tcase_add_loop_test(tests, it_is_pipelined_and_right_without_spills, 0, 2 * COUNT(programs));
    tcase_add_loop_test(tests, a_recurrence_without_products_takes_few_waves, 0, 2);
    tcase_add_loop_test(tests, a_branch_on_a_reduction_is_pipelined_in_runs, 0, 2);
    tcase_add_loop_test(tests, a_pipeline_costs_no_workgroup, 0, 2);
    tcase_add_loop_test(tests, bit_fields_count_as_bytes, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
