// The tiles that the estimate picks, chiefly for the kernels of docs/performance.md. Some
// decisions are close, and the runners-up spill or are slower in the timing model.
#include "support/basics.h"
#include "tests/kernels.h"

#include <string.h>

static const struct {
    const char *chip, *program, *options, *tiles;
} picks[] = {
    {"gfx1100", "attention", "-DD=64", "-DBM=64 -DBN=64"},
    {"gfx1100", "attention", "-DD=128", "-DBM=128 -DBN=32"},
    {"gfx1201", "attention", "-DD=128", "-DBM=64 -DBN=32"},
    {"gfx1201", "fmha/forward", "-DD=256", "-DBM=64 -DBN=32 -DSTAGES=2"},
    {"gfx1201", "fmha/backward_dq", "-DD=128", "-DBM=64 -DBN=16"},
    {"gfx1100", "fmha/backward_dkdv", "-DD=128", "-DBM=32 -DBN=64"},
    {"gfx1201", "fmha/backward_dkdv", "-DD=128", "-DBM=16 -DBN=128"},
};

static const char *ir_of(int pick, const char *tiles) {
    const char *options =
        test_format("--fast-math --variant=fast %s %s", picks[pick].options, tiles);
    const char *path = test_format(BUILD_DIR "/kernels/%s.tile", picks[pick].program);
    return emit(compile(picks[pick].chip, path, options), "ir", NULL);
}

START_TEST(the_estimate_picks_the_known_best) {
    const char *chosen = ir_of(_i, "");
    ck_assert_msg(strcmp(chosen, ir_of(_i, picks[_i].tiles)) == 0, "%s %s on %s no longer takes %s",
                  picks[_i].program, picks[_i].options, picks[_i].chip, picks[_i].tiles);
}

START_TEST(rows_that_are_read_twice_are_kept_within_the_cache) {
    static const char source[] =
        "kernel k<BM in {16, 1}, BN = (4096 / BM)>(x: f16[M, N], out y: f16[M, N])"
        "grid(m: cdiv(M, BM)) { var t: f32[BM, BN] = 0;"
        "for n in 0 .. N step BN { t += x[m * BM +: BM, n +: BN]; }"
        "let total = sum(t, axis = 1)[:, none];"
        "for n in 0 .. N step BN { y[m * BM +: BM, n +: BN] = x[m * BM +: BM, n +: BN] * total; } "
        "}";
    const char *options = test_format("--variant=fast --size=M=4096 --size=N=%d", _i ? 32768 : 256);
    assert_contains(emit(compile("gfx1201", source, options), "ir", NULL),
                    _i ? "%N, 4096 remainder" : "%N, 256 remainder");
}
END_TEST

START_TEST(shipped_results_shorten_the_causal_tile) {
    const char *options = "--fast-math --variant=fast -DCAUSAL=true";
    const char *file = "examples/attention.tile";
    const char *shorter = test_format("%s -DBM=64 -DBN=64", options);
    const char *chosen = emit(compile("gfx1100", file, options), "ir", NULL);
    ck_assert(strcmp(chosen, emit(compile("gfx1100", file, shorter), "ir", NULL)) == 0);
}

static bool is_in_cu_mode(const char *program, const char *options) {
    const char *path = test_format(BUILD_DIR "/kernels/%s.tile", program);
    options = test_format("--fast-math --variant=fast --no-sanitize %s", options);
    return strstr(emit(compile("gfx1100", path, options), "asm", NULL),
                  ".amdhsa_workgroup_processor_mode 0");
}

// For each WMMA, the backward pass at this size reads more from LDS than a WGP can deliver.
START_TEST(cu_mode_is_chosen_where_lds_is_the_limit) {
    ck_assert(is_in_cu_mode("fmha/backward_dkdv", "-DD=128"));
    ck_assert(!is_in_cu_mode("fmha/backward_dkdv", "-DD=128 --wgp-mode"));
    ck_assert(!is_in_cu_mode("layers/softmax", ""));
}

// With the scores the other way round, which costs about the same, each would be written alone.
START_TEST(waves_exchange_their_products_in_vectors) {
    Compiled *kernel = compile("gfx1100", "library/fmha/backward_dkdv.tile",
                               "--fast-math --variant=fast --no-sanitize -DD=128");
    const char *assembly = emit(kernel, "asm", NULL);
    assert_contains(assembly, "ds_store_b128");
    ck_assert_ptr_null(strstr(assembly, "ds_store_b16"));
}

// The plan with two waves looks cheapest, but loads the 40 columns of `v` two bytes at a time.
START_TEST(narrow_accesses_are_not_left_to_spill) {
    Compiled *kernel =
        compile("gfx1201",
                "kernel k(q: f16[N, 48], k: f16[N, 48], v: f16[N, 40], g: f32, out o: f32[N, 40])\n"
                "grid(h: 1) {\n"
                "    var state: f32[48, 40] = 0;\n"
                "    let i = iota(32);\n"
                "    let decay = where(i[:, none] >= i, exp2(g * (i[:, none] - i)), 0);\n"
                "    for n in 0 .. N step 32 pipeline(3) {\n"
                "        let a, b, c = q[n +: 32], k[n +: 32], v[n +: 32];\n"
                "        let within = f16((a @ b.T) * decay) @ c;\n"
                "        o[n +: 32] = within + (a @ f16(state)) * exp2(g * (i + 1))[:, none];\n"
                "        state = state * g + f16(b * exp2(g * (31 - i))[:, none]).T @ c;\n"
                "    }\n"
                "}\n",
                "--variant=fast --no-sanitize");
    assert_contains(emit(kernel, "asm", NULL), ".vgpr_spill_count: 0\n");
}

// Among 4,096 and then a million combinations.
START_TEST(a_requirement_on_the_first_set_is_met) {
    const char *sets = "";
    for (int i = 0; i < (_i / 2 ? 10 : 6); i++)
        sets = test_format("%s%sP%d in {1, 2, 3, 4}", sets, i ? ", " : "", i);
    const char *source = test_format("kernel k<%s>(out y: i32[2]) grid(g: 1) {"
                                     "require P0 == 4; require P1 * P2 == 9; y = [P0, P1]; }",
                                     sets);
    Tensor *y = tensor_new(ELEM_I32, SHAPE(2));
    launch(compile(_i % 2 ? "gfx1201" : "gfx1100", source, ""), ARGUMENTS(TENSOR(y)));
    assert_close(y, (double[]){4, 3}, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("passes/choices");
    TCase *tests = tcase_create("choices");
    tcase_add_loop_test(tests, the_estimate_picks_the_known_best, 0, COUNT(picks));
    tcase_add_test(tests, shipped_results_shorten_the_causal_tile);
    tcase_add_test(tests, cu_mode_is_chosen_where_lds_is_the_limit);
    tcase_add_test(tests, waves_exchange_their_products_in_vectors);
    tcase_add_test(tests, narrow_accesses_are_not_left_to_spill);
    tcase_add_loop_test(tests, a_requirement_on_the_first_set_is_met, 0, 4);
    tcase_add_loop_test(tests, rows_that_are_read_twice_are_kept_within_the_cache, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
