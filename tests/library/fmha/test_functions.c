// Score functions, mask functions and block masks.
#include "tests/library/fmha/scenario.h"

#define MODS .score_mod = true, .mask_mod = true
#define SMALL_TILES .tile_queries = 16, .tile_keys = 16
#define RAGGED                                                                                     \
    .batch = 4, .varlen = true, .query_lengths = {37, 0, 1, 60}, .key_lengths = {70, 7, 33, 50}
#define GROUPED .heads = 4, .key_heads = 2

static const Scenario scenarios[] = {
    {"both functions and drawn blocks", RUN_BOTH_WAYS, MODS, GROUPED, .blocks = BLOCKS_DRAWN},
    {"both functions in decoding", RUN_DECODE, MODS, GROUPED, .queries = 19, .blocks = BLOCKS_DRAWN,
     .splits = 2},
    {"built blocks", .mask_mod = true, .blocks = BLOCKS_BUILT},
    {"shared blocks in decoding", RUN_DECODE, GROUPED, .blocks = BLOCKS_DRAWN,
     .block_spread = SPREAD_BROADCAST, .page_size = 8},
    // Only in a wide run.
    {"NaN in hidden blocks", RUN_BOTH_WAYS, .blocks = BLOCKS_DRAWN, .unseen = NAN},
    {"NaN beside a mask", RUN_BOTH_WAYS, MODS, GROUPED, .blocks = BLOCKS_DRAWN,
     .mask = SPREAD_BROADCAST, .unseen = NAN},
    {"NaN beside a mask, in slices", RUN_DECODE, MODS, .head_size = 264, .blocks = BLOCKS_DRAWN,
     .mask = SPREAD_BROADCAST, .unseen = NAN},
    {"NaN beside a window", RUN_DECODE, .blocks = BLOCKS_DRAWN, .window = true, .left = 40,
     .unseen = NAN},
    {"a score function", RUN_BOTH_WAYS, .score_mod = true, .type = ELEM_BF16, .precise = true},
    {"a mask function", RUN_BOTH_WAYS, .mask_mod = true, .queries = 21},
    {"block-sparse", RUN_BOTH_WAYS, .blocks = BLOCKS_DRAWN_ALL_PARTIAL,
     .block_spread = SPREAD_BROADCAST, .causal = true},
    {"built blocks of varying lengths", RUN_BOTH_WAYS, MODS, RAGGED, .blocks = BLOCKS_BUILT,
     .block_keys = 32},
    {"every feature", RUN_BOTH_WAYS, MODS, RAGGED, .blocks = BLOCKS_DRAWN, .window = true,
     .left = 30, .right = 9, .bias = SPREAD_FULL, .mask = SPREAD_FULL, .alibi = SPREAD_FULL,
     .softcap = 2, .sinks = true, .dropout_p = 0.2},
    {"one pass in the general variant", RUN_BOTH_WAYS, MODS, .blocks = BLOCKS_DRAWN, .atomic = true,
     .storage = STORED_ODD},
    {"a huge bias", RUN_BOTH_WAYS, .mask_mod = true, .blocks = BLOCKS_DRAWN, .bias = SPREAD_FULL,
     .type = ELEM_BF16, .fill = -0x1.FEp127},
    {"built blocks over a cache", RUN_DECODE, MODS, RAGGED, .cache_lengths = true, .page_size = 8,
     .blocks = BLOCKS_BUILT},
    {"sliced heads", RUN_BOTH_WAYS, MODS, .batch = 1, .head_size = 264, .blocks = BLOCKS_DRAWN,
     .atomic = true},
};
enum { QUICK_SCENARIOS = 4 };

START_TEST(a_scenario_matches_float64) {
    Scenario scenario = scenarios[_i];
    scenario.tile_queries = scenario.tile_keys = 16;
    check_scenario(family_target(), scenario);
}

START_TEST(chosen_tiles_fit_the_blocks) {
    Scenario scenario = {"chosen tiles",
                         _i ? RUN_DECODE : RUN_BOTH_WAYS,
                         MODS,
                         .batch = 1,
                         .key_heads = 1,
                         .queries = 300,
                         .keys = 330,
                         .head_size = 64,
                         .blocks = BLOCKS_DRAWN,
                         .block_queries = 128,
                         .block_keys = 128};
    check_scenario(family_target(), scenario);
    scenario.block_queries = 48, scenario.block_keys = 80, scenario.bias = SPREAD_BROADCAST;
    check_scenario(family_target(), scenario);
}

static Attention *new_call(Scenario scenario) {
    return attention_new(open_attention_device("gfx1201"), scenario);
}

static void expect_list(const DLTensor *counts, const DLTensor *indices, int block,
                        const char *expected) {
    const int32_t *list = (const int32_t *)indices->data + block * indices->shape[3];
    const char *found = "";
    for (int i = 0; i < ((const int32_t *)counts->data)[block]; i++)
        found = test_format("%s%d", found, list[i]);
    ck_assert_str_eq(found, expected);
}

// A query sees 33 keys, so the block before its own is full. The last blocks are ragged.
START_TEST(a_window_of_the_librarys_own_gives_these_lists) {
    Attention *a = new_call((Scenario){.run = RUN_BOTH_WAYS,
                                       .queries = 56,
                                       .keys = 72,
                                       .blocks = BLOCKS_BUILT,
                                       .block_spread = SPREAD_BROADCAST});
    tilec_fmha_options *o = &a->options;
    tilec_argument window = tilec_integer_argument("window", 32);
    o->mask_mod = "sliding_window", o->function_arguments = &window, o->function_argument_count = 1;
    assert_ok(tilec_fmha_build_block_mask(o, NULL));
    static const char *const of_queries[][2] = {{"0", ""}, {"1", "0"}, {"02", "1"}, {"13", "2"}};
    static const char *const of_keys[][2] = {
        {"02", "1"}, {"13", "2"}, {"2", "3"}, {"3", ""}, {"", ""}};
    for (int i = 0; i < COUNT(of_queries); i++) {
        expect_list(o->kv_num_blocks, o->kv_indices, i, of_queries[i][0]);
        expect_list(o->full_kv_num_blocks, o->full_kv_indices, i, of_queries[i][1]);
    }
    for (int i = 0; i < COUNT(of_keys); i++) {
        expect_list(o->q_num_blocks, o->q_indices, i, of_keys[i][0]);
        expect_list(o->full_q_num_blocks, o->full_q_indices, i, of_keys[i][1]);
    }
}

// Each is held to the reference of the option that says the same.
START_TEST(the_librarys_functions_match_the_options) {
    static const struct {
        Scenario scenario;
        const char *score_mod, *mask_mod;
    } twins[] = {
        {{"alibi, causal", .alibi = SPREAD_BROADCAST, .causal = true}, "alibi", "causal"},
        {{"soft_cap, sliding_window", .softcap = 1.5, .window = true, .left = 9},
         "soft_cap",
         "sliding_window"},
        {{"prefix_lm", .mask = SPREAD_BROADCAST}, NULL, "prefix_lm"},
        {{"causal_documents", .mask = SPREAD_BROADCAST}, NULL, "causal_documents"},
    };
    enum { ROWS = 40, PART = 12 };
    Scenario scenario = twins[_i].scenario;
    scenario.batch = 1, scenario.queries = scenario.keys = ROWS,
    scenario.tile_queries = scenario.tile_keys = 16;
    Attention *a = new_call(scenario);
    Tensor *prefix_lengths = tensor_fill_with(tensor_new(ELEM_I32, SHAPE(1)), PART);
    Tensor *document_of = tensor_new(ELEM_I32, SHAPE(1, ROWS));
    for (int i = 0; i < ROWS; i++) tensor_set(document_of, i, (Scalar){.i = i / PART});
    for (int i = 0; a->mask && i < ROWS * ROWS; i++) {
        int query = i / ROWS, key = i % ROWS;
        bool shown =
            _i == 2 ? key <= query || key < PART : key <= query && key / PART == query / PART;
        tensor_set(a->mask, i, (Scalar){.i = shown});
    }
    tilec_fmha_options *o = &a->options;
    tilec_argument arguments[][2] = {
        {tilec_tensor_argument("slopes", o->alibi_slopes)},
        {tilec_real_argument("cap", o->softcap), tilec_integer_argument("window", o->window_left)},
        {TENSOR(prefix_lengths)},
        {TENSOR(document_of)}};
    o->alibi_slopes = o->mask = NULL, o->causal = false, o->softcap = 0,
    o->window_left = o->window_right = -1;
    o->score_mod = twins[_i].score_mod, o->mask_mod = twins[_i].mask_mod;
    o->function_arguments = arguments[_i], o->function_argument_count = 1 + (_i == 1);
    attention_run(a);
    attention_verify(a);
}

// The source is at the same address, and the function has the same name.
START_TEST(a_changed_source_is_compiled_again) {
    Attention *a =
        new_call((Scenario){.batch = 1, .heads = 1, .queries = 1, .keys = 1, SMALL_TILES});
    char source[] = "fn f(score, b, h, query, key) { return 3; }";
    a->options.functions = source, a->options.score_mod = "f";
    attention_run(a);
    assert_close(a->lse, (double[]){3}, 0);
    *strchr(source, '3') = '5';
    attention_run(a);
    assert_close(a->lse, (double[]){5}, 0);
}

#define REFUSED(pass, change, cause)                                                               \
    do {                                                                                           \
        tilec_fmha_options o = a->options;                                                         \
        change;                                                                                    \
        assert_contains(message_of(tilec_fmha_##pass(&o, NULL)), cause);                           \
    } while (0)

START_TEST(mistakes_are_refused_by_name) {
    Attention *a =
        new_call((Scenario){.run = RUN_BOTH_WAYS, MODS, .blocks = BLOCKS_BUILT, SMALL_TILES});
    attention_give_workspace(a, TILEC_FMHA_BACKWARD);
    REFUSED(forward, o.score_mod = "bent", "did you mean 'bend'?");
    REFUSED(forward, o.functions = "fn bend(", "functions:1:");
    REFUSED(forward, o.score_mod = NULL,
            "'by_distance' is no argument of 'score_mod' or 'mask_mod'");
    REFUSED(forward, o.score_mod = o.mask_mod = NULL, "need 'score_mod' or 'mask_mod'");
    REFUSED(forward, o.function_arguments = NULL, "each of 'function_arguments' needs a name");
    REFUSED(forward, o.function_argument_count = 0; o.score_mod = NULL;
            o.functions = "fn documents(b, h, query, key) { return key; }",
            "a mask function returns a bool");
    REFUSED(forward, o.block_keys = 24, "multiples of 16");
    REFUSED(forward, o.block_queries = 32,
            "'kv_num_blocks' has size 4 on axis 2, but blocks of queries = 2");
    REFUSED(forward, o.tile_keys = 32, "a whole number of tiles");
    REFUSED(forward, o.kv_indices = NULL, "'kv_num_blocks' and 'kv_indices' go together");
    REFUSED(backward, o.q_indices = o.q_num_blocks = NULL, "needs 'q_num_blocks' and 'q_indices'");
    REFUSED(backward, o.full_q_indices = o.full_q_num_blocks = NULL, "'full_q_indices' goes with");
    REFUSED(build_block_mask, o.mask_mod = NULL, "tilec_fmha_build_block_mask: 'mask_mod' is NULL");
    REFUSED(build_block_mask, o.function_argument_count--,
            "argument 'ahead' of 'fmha_block_mask' is missing");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fmha/functions");
    for (int family = 0; family < test_family_count(); family++) {
        TCase *tests = family_case(suite, family);
        if (is_wide_run()) {
            tcase_add_loop_test(tests, a_scenario_matches_float64, 0, COUNT(scenarios));
            tcase_add_loop_test(tests, chosen_tiles_fit_the_blocks, 0, 2);
        } else {
            tcase_add_loop_test(tests, a_scenario_matches_float64, family,
                                family ? QUICK_SCENARIOS : 1);
        }
    }
    TCase *tests = tcase_create("interface");
    tcase_add_test(tests, a_window_of_the_librarys_own_gives_these_lists);
    tcase_add_loop_test(tests, the_librarys_functions_match_the_options, 0, is_wide_run() ? 4 : 1);
    tcase_add_test(tests, a_changed_source_is_compiled_again);
    tcase_add_test(tests, mistakes_are_refused_by_name);
    suite_add_tcase(suite, tests);
    return suite;
}
