// Each feature of attention by itself.
#include "tests/library/fmha/scenario.h"

#define BOTH_WAYS .run = RUN_BOTH_WAYS
#define DECODE .run = RUN_DECODE
#define RAGGED .batch = 5, .query_lengths = {37, 0, 1, 20, 9}, .key_lengths = {50, 7, 33, 0, 9}

static const Scenario features[] = {
    {"plain", BOTH_WAYS},
    {"odd lengths", BOTH_WAYS, .queries = 37, .keys = 51},
    {"one query", BOTH_WAYS, .queries = 1},
    {"one key", .keys = 1},
    {"no keys", BOTH_WAYS, .varlen = true, .query_lengths = {8, 24}},
    {"no queries", BOTH_WAYS, .varlen = true, .key_lengths = {8, 24}},
    {"BHND", BOTH_WAYS, .storage = STORED_BHND},
    {"packed QKV", BOTH_WAYS, .storage = STORED_PACKED},
    {"odd strides", BOTH_WAYS, .storage = STORED_ODD},
    {"column-major V", BOTH_WAYS, .v_columns = true},
    {"grouped heads", BOTH_WAYS, .heads = 6, .key_heads = 2},
    {"multi-query", BOTH_WAYS, .heads = 3, .key_heads = 1},
    {"bf16", BOTH_WAYS, .type = ELEM_BF16},
    {"value size", BOTH_WAYS, .head_size = 24, .value_size = 16},
    {"causal", BOTH_WAYS, .causal = true},
    {"causal top-left", BOTH_WAYS, .causal = true, .top_left = true},
    {"left window", BOTH_WAYS, .window = true, .left = 20, .right = -1},
    {"right window", BOTH_WAYS, .window = true, .left = -1, .right = 5},
    {"narrow window", BOTH_WAYS, .window = true, .left = 1, .right = 0},
    {"huge window", BOTH_WAYS, .window = true, .left = INT32_MAX, .right = INT32_MAX},
    {"bias", BOTH_WAYS, .bias = SPREAD_FULL},
    {"broadcast bias", BOTH_WAYS, .bias = SPREAD_BROADCAST},
    {"mask", BOTH_WAYS, .mask = SPREAD_FULL},
    {"broadcast mask", BOTH_WAYS, .mask = SPREAD_BROADCAST},
    {"ALiBi", BOTH_WAYS, .alibi = SPREAD_FULL},
    {"ALiBi by head", BOTH_WAYS, .alibi = SPREAD_BROADCAST},
    {"soft cap", BOTH_WAYS, .softcap = 1.5},
    {"high soft cap", BOTH_WAYS, .softcap = 50},
    {"sinks", BOTH_WAYS, .sinks = true},
    {"variable lengths", BOTH_WAYS, .varlen = true, RAGGED},
    {"dropout", BOTH_WAYS, .dropout_p = 0.3},
    {"atomic dQ", BOTH_WAYS, .atomic = true},
    {"without LSE", .without_lse = true},
    {"without fast math", .precise = true},
    {"e4m3", .type = ELEM_E4M3},
    {"e5m2 in and out", .type = ELEM_E5M2, .out_type = ELEM_E5M2},
    {"fast dropout", BOTH_WAYS, .dropout_p = 0.3, .fast_dropout = true},
    {"int8 scores", .int8_scores = true, .key_heads = 1, .queries = 140, .sinks = true},

    {"decode", DECODE},
    {"decode, grouped heads", DECODE, .heads = 14, .key_heads = 2},
    {"decode, splits", DECODE, .splits = 3},
    {"decode, more splits than tiles", DECODE, .splits = 11},
    {"decode, splits of its own", DECODE, .queries = 1, .keys = 1100},
    {"decode, cache lengths", DECODE, .cache_lengths = true, RAGGED},
    {"decode, pages of 1", DECODE, .page_size = 1},
    {"decode, pages of 7", DECODE, .page_size = 7},
    {"decode, pages of 48", DECODE, .page_size = 48},
    {"decode, causal", DECODE, .causal = true},
    {"decode, window", DECODE, .window = true, .left = 21, .right = 1},
    {"decode, bias", DECODE, .bias = SPREAD_FULL},
    {"decode, mask", DECODE, .mask = SPREAD_FULL},
    {"decode, ALiBi", DECODE, .alibi = SPREAD_FULL},
    {"decode, soft cap", DECODE, .softcap = 1.5},
    {"decode, sinks", DECODE, .sinks = true, .splits = 2},
    {"decode, variable queries", DECODE, .varlen = true, RAGGED},
    {"decode, fp8 cache", DECODE, .cache_type = ELEM_E4M3},
    {"decode, fp8", DECODE, .type = ELEM_E4M3},
};

// Small tiles compile quickly, and make many iterations of short sequences.
START_TEST(a_feature_matches_float64) {
    Scenario scenario = features[_i];
    scenario.tile_queries = scenario.tile_keys = 16;
    check_scenario(family_target(), scenario);
}

// Cases that share kernels are neighbours, and stay on one family in a short run.
Suite *test_suite(void) {
    static const int group_starts[] = {0, 12, 20, 29, 38, 47, COUNT(features)};
    Suite *suite = suite_create("fmha/features");
    for (int family = 0; family < test_family_count(); family++) {
        TCase *tests = family_case(suite, family);
        for (int group = 0; group + 1 < COUNT(group_starts); group++)
            if (is_wide_run() || group % 2 == family)
                tcase_add_loop_test(tests, a_feature_matches_float64, group_starts[group],
                                    group_starts[group + 1]);
    }
    return suite;
}
