// The default tiles, which follow from the head size and the shapes.
#include "tests/library/fmha/scenario.h"

// `make test` takes the first two. At 40, gfx1100 spills enough scalar registers for LLVM 19 to
// misplace a copy if it may sink them.
static const int head_sizes[] = {64, 40, 128, 256, 80, 512, 96, 160, 72, 192, 384, 16, 32};

static Scenario of_size(int size, Run run, int queries) {
    return (Scenario){test_format("head size %d", size),
                      run,
                      .batch = 1,
                      .key_heads = 1,
                      .queries = queries,
                      .keys = 152,
                      .head_size = size,
                      .causal = true};
}

START_TEST(a_head_size_matches_float64) {
    int size = head_sizes[_i];
    check_scenario(family_target(), of_size(size, RUN_BOTH_WAYS, 136));
    check_scenario(family_target(), of_size(size, RUN_DECODE, 2));
    // So few queries get a short tile, and a large launch a tall one.
    Scenario tall = of_size(size, RUN_FORWARD, 136);
    tall.tile_queries = size <= 128 ? 128 : 64;
    if (size <= 256) check_scenario(family_target(), tall);
}

START_TEST(decoding_many_queries_matches_float64) {
    Scenario scenario = of_size(head_sizes[_i], RUN_DECODE, 45);
    scenario.page_size = 16;
    check_scenario(family_target(), scenario);
}

#define LATENT .head_size = 576, .value_size = 512, .key_heads = 1, .latent = true
#define INT8 .int8_scores = true, .queries = 150, .keys = 200

static const Scenario others[] = {
    {"MLA", RUN_DECODE, LATENT, .heads = 20, .queries = 2, .page_size = 16, .causal = true,
     .cache_lengths = true, .key_lengths = {70, 9}},
    {"slices", RUN_BOTH_WAYS, .batch = 1, .heads = 1, .head_size = 512, .tile_queries = 32,
     .tile_keys = 32},
    // Only in a wide run.
    {"MLA, an fp8 cache in splits", RUN_DECODE, LATENT, .heads = 16, .queries = 1, .keys = 600,
     .type = ELEM_BF16, .cache_type = ELEM_E4M3},
    {"MLA, pages of 64", RUN_DECODE, LATENT, .heads = 64, .queries = 1, .keys = 192,
     .page_size = 64, .window = true, .left = 100, .splits = 2},
    {"MLA in a forward pass", LATENT, .heads = 4, .queries = 1},
    {"ragged slices", RUN_BOTH_WAYS, .batch = 1, .key_heads = 1, .head_size = 300, .value_size = 72,
     .window = true, .left = 5, .right = 3, .bias = SPREAD_FULL, .dropout_p = 0.2, .unseen = NAN},
    {"fp8 in slices", .type = ELEM_E4M3, .head_size = 256, .v_columns = true},
    {"int8", INT8, .head_size = 128, .causal = true, .type = ELEM_BF16},
    {"int8 in slices", INT8, .batch = 1, .head_size = 264},
    {"int8 with functions", INT8, .head_size = 64, .score_mod = true, .mask_mod = true,
     .softcap = 9, .blocks = BLOCKS_BUILT, .block_queries = 64, .block_keys = 64},
    {"int8 of varying lengths", .int8_scores = true, .head_size = 40, .batch = 4, .varlen = true,
     .query_lengths = {137, 0, 1, 20}, .key_lengths = {70, 7, 133, 0}, .bias = SPREAD_FULL},
};

START_TEST(another_form_matches_float64) {
    check_scenario(family_target(), others[_i]);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fmha/head_sizes");
    for (int family = 0; family < test_family_count(); family++) {
        TCase *tests = family_case(suite, family);
        tcase_add_loop_test(tests, another_form_matches_float64, is_wide_run() ? 0 : family,
                            is_wide_run() ? COUNT(others) : family + 1);
        if (is_wide_run() || family)
            tcase_add_loop_test(tests, decoding_many_queries_matches_float64, 0, 1 + is_wide_run());
        if (is_wide_run() || !family)
            tcase_add_loop_test(tests, a_head_size_matches_float64, 0,
                                is_wide_run() ? COUNT(head_sizes) : 2);
    }
    return suite;
}
