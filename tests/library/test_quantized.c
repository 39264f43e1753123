// quantized.tile and gemv.tile against float64, with weights as their files hold them.
#include "tests/library/stored_weights.h"
#include "tests/library/trials.h"

#include <math.h>
#include <string.h>

enum { PACKING, BF16, EPILOGUE, ODD, TILES, SPLIT };
static const int levels[] = {PACKINGS, 2, 2, 2, 2, 2, 0};

typedef struct {
    StoredWeights weights;
    int64_t m;
    const double *a;
    Epilogue epilogue;
} Problem;

static void reference(Precision precision, const void *problem, double *c) {
    const Problem *p = problem;
    int64_t n = p->weights.n, k = p->weights.k;
    for (int64_t i = 0; i < p->m * n; i++) {
        double x = weighted_sum(precision, &p->weights, p->a + i / n * k, i % n);
        c[i] = finish(precision, &p->epilogue, x, i % n, i);
    }
}

static Problem draw_problem(const Trial *trial, int m, int n, int k) {
    Packing packing = packings[trial->level[PACKING]];
    Elem elem = trial->level[BF16] ? ELEM_BF16 : ELEM_F16;
    if (in_columns(packing.format)) n = round_up(n, 8);
    return (Problem){.weights = draw_weights(packing, elem, 0, n, depth_for(packing, k)), .m = m};
}

static void try_product(const Trial *trial, const char *name, const char *tiles, Problem p) {
    enum { SPLITS = 3 };
    bool fused = trial->level[EPILOGUE], split = trial->level[SPLIT];
    int64_t m = p.m, n = p.weights.n;
    Elem out = fused ? ELEM_F32 : p.weights.elem;
    Tensor *a = random_tensor(1, p.weights.elem, SHAPE(m, p.weights.k));
    Tensor *c = poisoned_tensor(out, SHAPE(m, n));
    Tensor *bias = fused ? random_tensor(4, out, SHAPE(n)) : NULL;
    Tensor *residual = fused ? random_tensor(5, out, SHAPE(m, n)) : NULL;
    p.a = tensor_values(a);
    p.epilogue =
        (Epilogue){out, fused ? SILU : IDENTITY, values_if_any(bias), values_if_any(residual)};
    const char *epilogue = epilogue_options(&p.epilogue);
    Compiled *kernel = compile_example(trial, name, "%s %s %s", packing_options(p.weights.packing),
                                       tiles, split ? "-DSPLIT=1" : epilogue);
    if (split) {
        Tensor *parts = poisoned_tensor(ELEM_F32, SHAPE(SPLITS, m, n));
        launch_present(kernel, ARGUMENTS(TENSOR(a), STORED(&p.weights), TENSOR(parts)));
        launch_present(compile_example(trial, "gemm/split_k_sum", "%s", epilogue),
                       ARGUMENTS(TENSOR(parts), OPTIONAL(bias), OPTIONAL(residual), TENSOR(c)));
    } else {
        launch_present(kernel, ARGUMENTS(TENSOR(a), STORED(&p.weights), OPTIONAL(bias),
                                         OPTIONAL(residual), TENSOR(c)));
    }
    assert_accurate(c, reference, &p);
}

START_TEST(gemm_matches_float64) {
    Trial trial = trial_at(levels, _i);
    const char *tiles = trial.level[TILES] ? "-DBM=32 -DBN=16 -DBK=32 -DSTAGES=1"
                                           : "-DBM=16 -DBN=16 -DBK=64 -DSTAGES=2";
    try_product(&trial, "gemm/quantized", tiles,
                draw_problem(&trial, 37, trial.level[ODD] ? 21 : 40, 288));
}
END_TEST

// On the other chip than the same format's GEMM.
START_TEST(gemv_matches_float64) {
    Trial trial = trial_at(levels, _i);
    trial.target = plain_trial(_i + 1).target;
    const char *tiles = trial.level[TILES] ? "-DBM=2 -DBN=8 -DBK=64" : "-DBM=1";
    bool odd = trial.level[ODD];
    try_product(&trial, "gemm/gemv", tiles,
                draw_problem(&trial, 3, odd ? 21 : 40, odd ? 413 : 1152));
}
END_TEST

static const tilec_format gguf_formats[] = {
    TILEC_FORMAT_Q4_0, TILEC_FORMAT_Q6_K,   TILEC_FORMAT_MXFP4_GGUF, TILEC_FORMAT_Q5_0,
    TILEC_FORMAT_Q8_0, TILEC_FORMAT_IQ4_NL, TILEC_FORMAT_Q4_K,       TILEC_FORMAT_Q5_K};

START_TEST(whole_rows_match_float64) {
    Trial trial = plain_trial(_i + _i / COUNT(gguf_formats));
    trial.level[PACKING] = packing_of(gguf_formats[_i % COUNT(gguf_formats)]);
    Problem p = draw_problem(&trial, 1, 21, 1536);
    p.weights.codes = whole_rows(&p.weights);
    try_product(&trial, "gemm/gemv", "-DBM=1 -DWHOLE_ROWS=1", p);
}
END_TEST

static const int steps[] = {128, 256};

START_TEST(any_part_of_a_super_block_is_a_step) {
    Trial trial = plain_trial(_i);
    trial.level[PACKING] = packing_of(TILEC_FORMAT_Q4_K + _i % 3);
    try_product(&trial, "gemm/quantized", test_format("-DBM=16 -DBN=16 -DBK=%d", steps[_i / 3]),
                draw_problem(&trial, 16, 16, 512));
}
END_TEST

START_TEST(q4_0_with_a_partial_tile) {
    Trial trial = plain_trial(_i);
    trial.level[PACKING] = packing_of(TILEC_FORMAT_Q4_0);
    try_product(&trial, "gemm/quantized", "-DBM=128 -DBN=128", draw_problem(&trial, 576, 512, 576));
}
END_TEST

// A row for each exponent, whose first weight is 1 and whose others are 0.
START_TEST(every_mxfp4_exponent_is_exact) {
    Trial trial = plain_trial(_i);
    Tensor *a = tensor_fill_with(tensor_new(ELEM_F32, SHAPE(1, 32)), 1);
    Tensor *w = tensor_new(ELEM_U8, SHAPE(256, 1, 17)), *c = tensor_new(ELEM_F32, SHAPE(1, 256));
    double expected[256];
    for (int64_t i = 0; i < 256; i++) {
        w->data[17 * i] = (char)i, w->data[17 * i + 1] = 2;
        expected[i] = i == 255 ? NAN : ldexp(1, (int)i - 127);
    }
    launch(compile_example(&trial, "gemm/gemv", "-DFORMAT=MXFP4_GGUF -DBK=32"),
           ARGUMENTS(TENSOR(a), TENSOR(w), TENSOR(c)));
    assert_close(c, expected, 0);
}
END_TEST

static const char *const kernels[] = {"gemm/gemv", "gemm/quantized", "gemm/experts_gemv",
                                      "gemm/experts"};

// The chips take turns. gfx1102 and gfx1150 have a third fewer registers.
START_TEST(no_format_spills_or_loses_its_pipeline) {
    static const char *const chips[] = {"gfx1100", "gfx1102", "gfx1150", "gfx1151", "gfx1201"};
    Trial trial = {.target = chips[_i % COUNT(chips)]};
    Compiled *kernel = compile_example(&trial, kernels[_i % COUNT(kernels)], "%s --variant=fast",
                                       packing_options(packings[_i / COUNT(kernels)]));
    bool spills = !strstr(emit(kernel, "asm", NULL), ".vgpr_spill_count: 0\n");
    ck_assert_msg(!spills && !*kernel->warnings, "on %s: %.600s", trial.target, kernel->warnings);
}
END_TEST

START_TEST(lookup_gives_whole_rows) {
    enum { N = 5, K = 1280 };
    Trial trial = plain_trial(_i);
    Packing packing = packings[packing_of(gguf_formats[_i])];
    StoredWeights weights = draw_weights(packing, ELEM_F16, 0, N, K);
    static const double rows[] = {3, N, 0, -1, 3};
    Tensor *tokens = tensor_fill(tensor_new(ELEM_I32, SHAPE(COUNT(rows))), rows);
    Tensor *y = poisoned_tensor(ELEM_F16, SHAPE(COUNT(rows), K)), *w = weights.codes;
    double *expected = doubles_new(tensor_elements(y));
    for (int i = 0; i < COUNT(rows) * K; i++) {
        int row = (int)rows[i / K];
        if (0 <= row && row < N) expected[i] = weights.rounded[row * K + i % K];
    }
    launch(compile_example(&trial, "gemm/lookup", "-DFORMAT=%d", packing.format),
           ARGUMENTS(TENSOR(tokens), TENSOR(w), TENSOR(y)));
    assert_close(y, expected, 0);
}
END_TEST

static const char *refusal(const char *name, const char *options, const char *sizes) {
    return try_check(try_compile("gfx1100", test_format("library/gemm/%s.tile", name), options),
                     sizes);
}

START_TEST(what_a_format_lacks_is_refused) {
    assert_contains(refusal("gemv", "-DFORMAT=15", ""), "Q4_K, Q5_K");
    assert_contains(refusal("gemv", "-DFORMAT=AWQ -DACT_ORDER=1", ""), "only GPTQ has ACT_ORDER");
    assert_contains(refusal("gemv", "-DFORMAT=INT4 -DWHOLE_ROWS=1", ""), "only GGUF's");
    assert_contains(refusal("gemv", "-DFORMAT=Q4_K -DBK=96", ""), "BK divides 256");
    assert_contains(refusal("quantized", "-DGROUP=48", ""), "GROUP is a multiple of 32");
    assert_contains(refusal("quantized", "-DSPLIT=1 -DBIAS=1", ""), "split_k_sum.tile takes BIAS");

    Tensor *a = tensor_new(ELEM_F16, SHAPE(1, 288)), *c = tensor_new(ELEM_F16, SHAPE(1, 8));
    Tensor *w = tensor_new(ELEM_U8, SHAPE(8, 1, 144));
    Compiled *kernel = compile("gfx1100", "library/gemm/gemv.tile", "-DFORMAT=Q4_K -DBM=1");
    assert_contains(try_launch(kernel, ARGUMENTS(TENSOR(a), TENSOR(w), TENSOR(c))),
                    "K to be a multiple of 256");
}
END_TEST

START_TEST(the_functions_serve_other_kernels) {
    const char *source =
        "import \"gemm/weights.tile\";\n"
        "kernel k(w: u8[N, 2, block_bytes(Q4_0)], out whole: f32[8, 64], out parts: f32[8, 64])\n"
        "    grid(i: 1) {\n"
        "    whole[:] = dequantize(w, none, none, none, 0, 0, Q4_0, 128, 8, 2 * BLOCK);\n"
        "    let values, scale = read_blocks(w, none, none, none, 0, 0, Q4_0, 128, 8, 2 * BLOCK);\n"
        "    parts[:] = reshape(values * scale, 8, 64);\n"
        "}";
    StoredWeights weights =
        draw_weights(packings[packing_of(TILEC_FORMAT_Q4_0)], ELEM_F16, 0, 8, 64);
    Tensor *whole = poisoned_tensor(ELEM_F32, SHAPE(8, 64)), *w = weights.codes;
    Tensor *parts = poisoned_tensor(ELEM_F32, SHAPE(8, 64));
    launch(compile("gfx1201", source, ""), ARGUMENTS(TENSOR(w), TENSOR(whole), TENSOR(parts)));
    assert_close(whole, weights.values, 0);
    assert_close(parts, weights.values, 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("library: quantised weights");
    TCase *cases = tcase_create("quantized");
    tcase_add_loop_test(cases, gemm_matches_float64, 0, trial_count(levels));
    tcase_add_loop_test(cases, gemv_matches_float64, 0, trial_count(levels));
    tcase_add_loop_test(cases, q4_0_with_a_partial_tile, 0, test_family_count());
    tcase_add_loop_test(cases, every_mxfp4_exponent_is_exact, 0, test_family_count());
    tcase_add_loop_test(cases, whole_rows_match_float64, 0,
                        is_wide() ? COUNT(gguf_formats) * test_family_count() : 2);
    tcase_add_loop_test(cases, any_part_of_a_super_block_is_a_step, 0,
                        is_wide() ? 3 * COUNT(steps) : 0);
    tcase_add_loop_test(cases, lookup_gives_whole_rows, 0, is_wide() ? COUNT(gguf_formats) : 2);
    tcase_add_test(cases, what_a_format_lacks_is_refused);
    tcase_add_test(cases, the_functions_serve_other_kernels);
    suite_add_tcase(suite, cases);
    if (is_wide() && !test_gpu()) {
        TCase *sizes = tcase_create("spills");
        tcase_add_loop_test(sizes, no_format_spills_or_loses_its_pipeline, 0,
                            PACKINGS * COUNT(kernels));
        suite_add_tcase(suite, sizes);
    }
    return suite;
}
