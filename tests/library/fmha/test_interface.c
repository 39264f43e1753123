// What tilec_fmha_* promise besides their numbers.
#include "library/fmha_kernels.h"
#include "tests/library/fmha/scenario.h"
#include "tests/runtime/allocations.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define SMALL_TILES .tile_queries = 16, .tile_keys = 16

static Attention *new_call(Scenario scenario) {
    return attention_new(open_attention_device("gfx1100"), scenario);
}

static void expect_refusal(tilec_error *error, const char *cause) {
    ck_assert_msg(error, "no refusal says \"%s\"", cause);
    ck_assert_int_eq(tilec_error_get_kind(error), TILEC_ERROR_ARGUMENT);
    assert_contains(message_of(error), cause);
}

// Makes a change to a copy of `a`'s options, which is called `o`.
#define REFUSED(pass, change, cause)                                                               \
    do {                                                                                           \
        tilec_fmha_options o = a->options;                                                         \
        change;                                                                                    \
        expect_refusal(tilec_fmha_##pass(&o, NULL), cause);                                        \
    } while (0)
#define NEW_TENSOR(elem, ...) as_dlpack(tensor_new(ELEM_##elem, SHAPE(__VA_ARGS__)))

static void assert_untouched(const Tensor *tensor) {
    assert_close(tensor,
                 tensor_values(tensor_fill_with(tensor_new(ELEM_F32, 4, tensor->shape), NAN)), 0);
}

START_TEST(wrong_options_are_refused_by_name) {
    Attention *a = new_call((Scenario){0});
    REFUSED(forward, o.device = NULL, "'device'");
    REFUSED(forward, o.o = NULL, "tilec_fmha_forward needs 'o'");
    REFUSED(forward, o.dropout_p = 1, "'dropout_p'");
    REFUSED(forward, o.softcap = -1, "'softcap'");
    REFUSED(forward, o.scale = INFINITY, "'scale'");
    REFUSED(forward, o.o_scale = 2, "'o_scale' need fp8");
    REFUSED(forward, o.max_seqlen_q = 9, "'max_seqlen_q' needs 'cu_seqlens_q'");
    REFUSED(forward, o.cu_seqlens_q = NEW_TENSOR(I32, 3), "go together");
    REFUSED(forward, o.block_table = NEW_TENSOR(I32, 2, 1), "'block_table' is supported only");
    REFUSED(decode, o.dropout_p = 0.5, "tilec_fmha_decode: dropout is not supported");
    REFUSED(decode, o.splits = 2, "'workspace' has 0 bytes");
    a->options.size--;
    assert_contains(message_of(tilec_fmha_forward(&a->options, NULL)), "tilec_fmha_defaults");
    assert_contains(message_of(tilec_fmha_forward(NULL, NULL)), "tilec_fmha_forward");
    assert_untouched(a->o);
}

START_TEST(wrong_tensors_are_refused_by_name) {
    Attention *a = new_call((Scenario){0});
    REFUSED(forward, o.k = NEW_TENSOR(F16, 72, 16),
            "'k' is [batch, key rows, key heads, head size]");
    REFUSED(forward, o.k = NEW_TENSOR(F16, 2, 72, 2, 8),
            "'k' has size 8 on axis 3, but head size = 16");
    REFUSED(forward, o.k = o.v = NEW_TENSOR(F16, 2, 72, 3, 16), "multiple of the heads of 'k'");
    REFUSED(forward, o.k = o.v = NEW_TENSOR(BF16, 2, 72, 2, 16), "'k' must have the type of 'q'");
    REFUSED(forward, o.q = NEW_TENSOR(I32, 2, 56, 2, 16), "'q' must be f16");
    REFUSED(forward, o.v = NEW_TENSOR(F16, 2, 72, 2, 520), "above 512");
    REFUSED(forward, o.q = o.k = o.v = NEW_TENSOR(E4M3, 2, 56, 2, 16);
            o.int8_scores = true, "'int8_scores' needs f16 or bf16");
    REFUSED(forward, o.bias = NEW_TENSOR(F16, 56, 71),
            "'bias' has size 71 on axis 1, but keys = 72");
    REFUSED(forward, o.bias = NEW_TENSOR(BOOL, 72), "'bias' must have a float type");
    REFUSED(forward, o.sinks = NEW_TENSOR(F32, 1, 2), "'sinks' has 2 axes, not 1");
    REFUSED(forward, o.mask = NEW_TENSOR(U8, 72), "'mask' has type u8");
    assert_untouched(a->o);
}

START_TEST(a_refused_backward_pass_writes_nothing) {
    Attention *a = new_call((Scenario){.run = RUN_BOTH_WAYS, .bias = SPREAD_FULL, SMALL_TILES});
    attention_give_workspace(a, TILEC_FMHA_BACKWARD);
    REFUSED(backward, o.atomic = true, "'dbias' is not supported with 'atomic'");
    REFUSED(backward, o.lse = NULL, "needs 'lse'");
    REFUSED(backward, o.workspace_bytes--, "'workspace' has");
    REFUSED(backward, o.v = NEW_TENSOR(F16, 2, 72, 2, 520), "above 512");
    REFUSED(backward, o.int8_scores = true,
            "'int8_scores' is supported only by tilec_fmha_forward");
    REFUSED(backward, o.q = o.k = o.v = NEW_TENSOR(E4M3, 2, 56, 2, 16);
            o.bias = o.dbias = NULL, "fp8 is not supported");
    // Only the last kernel can see this one.
    REFUSED(backward, o.dq = o.q; o.bias = o.dbias = NULL, "'dq' is written, but shares elements");
    assert_untouched(a->dk);
}

static size_t workspace_for(tilec_fmha_pass pass, int64_t length, bool atomic) {
    tilec_device *device = open_attention_device("gfx1100");
    const int64_t long_shape[] = {2, length, 8, 64}, short_shape[] = {2, 1, 8, 64};
    DLTensor k = tilec_tensor(device, NULL, "f16", 4, long_shape), q = k;
    if (pass == TILEC_FMHA_DECODE) q.shape = (int64_t *)short_shape;
    tilec_fmha_options options = tilec_fmha_defaults(device);
    options.q = &q, options.k = options.v = &k, options.atomic = atomic;
    size_t bytes;
    assert_ok(tilec_fmha_workspace(&options, pass, &bytes));
    tilec_device_close(device);
    return bytes;
}

START_TEST(memory_grows_linearly_with_length) {
    for (int64_t length = 1 << 14; length <= 1 << 22; length *= 16) {
        size_t floats = 2 * 8 * (size_t)length;
        ck_assert_uint_eq(workspace_for(TILEC_FMHA_FORWARD, length, false), 0);
        ck_assert_uint_eq(workspace_for(TILEC_FMHA_BACKWARD, length, false), 4 * floats);
        ck_assert_uint_eq(workspace_for(TILEC_FMHA_BACKWARD, length, true), 4 * floats * (1 + 64));
        size_t decoding = workspace_for(TILEC_FMHA_DECODE, length, false);
        ck_assert(decoding > 0 && decoding <= 64 * 2 * 8 * (1 + 64) * sizeof(float));
    }
}

static const struct {
    Scenario scenario;
    bool decodes;
} few_queries[] = {
    {{"one query", .queries = 1, .causal = true}, true},
    {{"an fp8 cache", .queries = 1, .cache_type = ELEM_E4M3}, true},
    {{"two queries", .queries = 2}, false},
    {{"four queries with few heads", .queries = 4, .keys = 520}, false},
    {{"four queries with many heads", .queries = 4, .keys = 520, .key_heads = 12, .causal = true},
     true},
    {{"dropout", .queries = 1, .dropout_p = 0.3}, false},
    {{"column-major V", .queries = 1, .v_columns = true}, false},
    {{"given tiles", .queries = 1, SMALL_TILES}, false},
};

// The forward kernel has a workgroup for each head, and the decoding kernel one for each key head.
START_TEST(a_forward_pass_of_few_queries_decodes) {
    Scenario scenario = few_queries[_i].scenario;
    scenario.batch = 1, scenario.key_heads = max_int(scenario.key_heads, 2);
    scenario.heads = 3 * scenario.key_heads;
    // It has 12 compute units.
    Attention *a = attention_new(open_attention_device("gfx1103"), scenario);
    SimStats stats;
    a->options.device->last_stats = &stats;
    attention_run(a);
    attention_verify(a);
    // With dropout, the last launch draws the mask for the test. It too goes by heads.
    ck_assert_uint_eq(stats.workgroups,
                      few_queries[_i].decodes ? scenario.key_heads : scenario.heads);
}

// Older programs may leave a workspace in the options that is freed, or in use elsewhere.
START_TEST(a_forward_pass_uses_the_workspace_only_if_allowed) {
    Attention *a = new_call((Scenario){"split forward", RUN_BOTH_WAYS, .queries = 1, .keys = 600,
                                       .bias = _i ? SPREAD_FULL : SPREAD_NONE});
    size_t bytes;
    assert_ok(tilec_fmha_workspace(&a->options, TILEC_FMHA_FORWARD, &bytes));
    ck_assert_uint_eq(bytes, 0);
    attention_give_workspace(a, TILEC_FMHA_DECODE);
    const float *workspace = a->options.workspace;
    assert_ok(tilec_fmha_forward(&a->options, NULL));
    ck_assert_float_nan(workspace[0]);

    a->options.split_forward = true;
    assert_ok(tilec_fmha_workspace(&a->options, TILEC_FMHA_FORWARD, &bytes));
    ck_assert_uint_eq(bytes, a->options.workspace_bytes);
    REFUSED(forward, o.workspace = NULL, "'workspace' has 0 bytes");
    assert_ok(tilec_fmha_forward(&a->options, NULL));
    ck_assert_float_finite(workspace[0]);
    attention_run(a);
    attention_verify(a);

    // A program from before `split_forward` has other bytes there.
    a->options.size = offsetof(tilec_fmha_options, split_forward);
    assert_ok(tilec_fmha_workspace(&a->options, TILEC_FMHA_FORWARD, &bytes));
    ck_assert_uint_eq(bytes, 0);
}

// Several queries once needed no workspace, so a program may give none.
START_TEST(few_queries_are_split_only_with_a_workspace) {
    Attention *a = new_call((Scenario){"few queries", .queries = 4, .keys = 600});
    a->options.split_forward = true;
    assert_ok(tilec_fmha_forward(&a->options, NULL));
    attention_verify(a);
    attention_run(a);
    ck_assert_float_finite(*(const float *)a->options.workspace);
    attention_verify(a);
}

// Work on a tile with NaN in it would corrupt the results, whatever its weights.
START_TEST(hidden_tiles_are_skipped) {
    Scenario scenario = {"skipping", RUN_BOTH_WAYS, .batch = 1,
                         .heads = 1, .queries = 24, SMALL_TILES};
    if (_i)
        scenario.mask = SPREAD_FULL;
    else
        scenario.window = true, scenario.left = 0, scenario.right = -1;
    Attention *a = attention_new(open_attention_device(_i ? "gfx1201" : "gfx1100"), scenario);
    const double *values = tensor_values(a->v);
    for (int i = 16 * 16; i < 48 * 16; i++) tensor_set(a->v, i, (Scalar){.f = NAN});
    attention_run(a);
    tensor_fill(a->v, values);
    attention_verify(a);
}

static const double *mask_drawn(Attention *a) {
    attention_run(a);
    return tensor_values(a->kept);
}

// Independent masks agree on 0.3^2 + 0.7^2 of their elements. The margins are five deviations.
static void assert_independent(const double *first, const double *second, int count) {
    int kept = 0, agreeing = 0;
    for (int i = 0; i < count; i++) kept += second[i] != 0, agreeing += first[i] == second[i];
    ck_assert_double_eq_tol((double)kept / count, 0.7, 5 * sqrt(0.21 / count));
    ck_assert_double_eq_tol((double)agreeing / count, 0.58, 5 * sqrt(0.25 / count));
}

START_TEST(dropout_follows_the_seed_and_the_offset) {
    enum { ROW = 72, HEAD = 56 * ROW, COMPARED = 2 * HEAD };
    Attention *a = attention_new(open_attention_device("gfx1201"),
                                 (Scenario){.dropout_p = 0.3, .fast_dropout = _i, SMALL_TILES});
    const double *mask = mask_drawn(a);
    ck_assert_mem_eq(mask_drawn(a), mask, sizeof(double) * 4 * HEAD);
    const int shifts[] = {1, ROW, HEAD, 2 * HEAD};
    for (int i = 0; i < COUNT(shifts); i++) assert_independent(mask, mask + shifts[i], COMPARED);
    a->options.offset += 4;
    const double *later = mask_drawn(a);
    assert_independent(mask, later, COMPARED);
    assert_independent(mask + 4, later, COMPARED);
    a->options.seed ^= UINT64_C(1) << 63;
    assert_independent(later, mask_drawn(a), COMPARED);

    if (a->options.fast_dropout) return;

    // A program from before `seed_tensor` has other bytes there.
    a->options.seed ^= UINT64_C(1) << 63;
    a->options.seed_tensor = a->options.q;
    a->options.size = offsetof(tilec_fmha_options, seed_tensor);
    ck_assert_mem_eq(mask_drawn(a), later, sizeof(double) * 4 * HEAD);
}

// In a mask that is a simple function of a row's number and a key's, the four corners of a
// rectangle are related. With fair coins their parity is fair too. The margin is five deviations.
START_TEST(fast_dropout_has_no_pattern_of_rows_times_keys) {
    enum { ROW = 72, ROWS = 4 * 56 };
    Attention *a = attention_new(open_attention_device("gfx1201"),
                                 (Scenario){.dropout_p = 0.5, .fast_dropout = true, SMALL_TILES});
    a->options.seed = a->options.offset = 0;
    const double *mask = mask_drawn(a);
    for (int down = 1; down <= 16; down++)
        for (int across = 1; across <= 16; across++) {
            int odd = 0, count = 0;
            for (int row = 0; row + down < ROWS; row++)
                for (int key = 0; key + across < ROW; key++, count++) {
                    const double *top = mask + row * ROW + key, *bottom = top + down * ROW;
                    odd += (int)(top[0] + top[across] + bottom[0] + bottom[across]) % 2;
                }
            ck_assert_double_eq_tol((double)odd / count, 0.5, 5 * sqrt(0.25 / count));
        }
}

START_TEST(gradients_do_not_depend_on_the_order_of_waves) {
    Attention *a =
        new_call((Scenario){.run = RUN_BOTH_WAYS, .heads = 4, .key_heads = 1, SMALL_TILES});
    attention_run(a);
    const double *dq = tensor_values(a->dq), *dk = tensor_values(a->dk), *dv = tensor_values(a->dv);
    a->options.device->simulation.seed = 7;
    attention_run(a);
    assert_close(a->dq, dq, 0), assert_close(a->dk, dk, 0), assert_close(a->dv, dv, 0);
}

static void *call_forward(void *attention) {
    return tilec_fmha_forward(&((Attention *)attention)->options, NULL);
}

START_TEST(threads_share_a_device) {
    tilec_device *device = open_attention_device("gfx1100");
    Attention *calls[4];
    pthread_t threads[COUNT(calls)];
    for (int i = 0; i < COUNT(calls); i++)
        calls[i] = attention_new(device, (Scenario){"threads", .batch = 1 + i, SMALL_TILES});
    for (int i = 0; i < COUNT(calls); i++)
        pthread_create(&threads[i], NULL, call_forward, calls[i]);
    for (int i = 0; i < COUNT(calls); i++) {
        void *error;
        pthread_join(threads[i], &error);
        assert_ok(error);
        attention_verify(calls[i]);
    }
    tilec_device_close(device);
}

static char *causal_dkdv_ir(tilec_device *device, int tile_queries, int tile_keys) {
    tilec_kernel *kernel;
    char *ir;
    FmhaChoice choice = {FMHA_CAUSAL, tile_queries, tile_keys, .fast_math = true};
    assert_ok(fmha_kernel(device, FMHA_BACKWARD_DKDV, choice, &kernel));
    assert_ok(tilec_emit(kernel, "ir", &ir, NULL));
    return ir;
}

// The estimate alone takes 32 queries and 128 keys.
START_TEST(the_library_carries_its_tuned_results) {
    tilec_device *device = open_attention_device("gfx1100");
    char *chosen = causal_dkdv_ir(device, 0, 0), *tuned = causal_dkdv_ir(device, 16, 32);
    ck_assert(strcmp(chosen, tuned) == 0);
    free(chosen);
    free(tuned);
    tilec_device_close(device);
}

// Decoding from a cache with lengths also runs the check, which needs the device's mapped memory.
START_TEST(only_a_first_call_allocates) {
#ifdef COUNTS_ALLOCATIONS
    setenv("TILEC_HIP", BUILD_DIR "/tests/doubles/hip.so", 1);
    setenv("HIP_DOUBLE_GPUS", "gfx1100", 1);
    tilec_device *device;
    assert_ok(tilec_device_open("hip", NULL, &device));
    const int64_t shape[] = {1, 16, 1, 16};
    DLTensor input = tilec_tensor(device, (void *)4096, "f16", 4, shape),
             output = tilec_tensor(device, (void *)8192, "f16", 4, shape),
             lengths = tilec_tensor(device, (void *)12288, "i32", 1, shape);
    tilec_fmha_options options = tilec_fmha_defaults(device);
    options.q = options.k = options.v = &input, options.o = &output;
    options.cache_seqlens = &lengths;
    long at_first = allocations;
    assert_ok(tilec_fmha_decode(&options, NULL));
    long warm = allocations;
    tilec_error *error = tilec_fmha_decode(&options, NULL);
    long at_last = allocations;
    assert_ok(error);
    ck_assert_int_gt(warm, at_first);
    ck_assert_int_eq(at_last, warm);
    tilec_device_close(device);
#else
    test_skip(tcase_name(), "a sanitizer owns malloc");
#endif
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fmha/interface");
    TCase *tests = tcase_create("interface");
    tcase_add_test(tests, wrong_options_are_refused_by_name);
    tcase_add_test(tests, wrong_tensors_are_refused_by_name);
    tcase_add_test(tests, a_refused_backward_pass_writes_nothing);
    tcase_add_test(tests, memory_grows_linearly_with_length);
    tcase_add_loop_test(tests, hidden_tiles_are_skipped, 0, 2);
    tcase_add_loop_test(tests, dropout_follows_the_seed_and_the_offset, 0, 2);
    tcase_add_test(tests, fast_dropout_has_no_pattern_of_rows_times_keys);
    tcase_add_test(tests, gradients_do_not_depend_on_the_order_of_waves);
    tcase_add_test(tests, threads_share_a_device);
    if (!test_gpu())
        tcase_add_loop_test(tests, a_forward_pass_of_few_queries_decodes, 0, COUNT(few_queries));
    if (!test_gpu())
        tcase_add_loop_test(tests, a_forward_pass_uses_the_workspace_only_if_allowed, 0, 2);
    if (!test_gpu()) tcase_add_test(tests, few_queries_are_split_only_with_a_workspace);
    if (!test_gpu()) tcase_add_test(tests, the_library_carries_its_tuned_results);
    if (!test_gpu()) tcase_add_test(tests, only_a_first_call_allocates);
    suite_add_tcase(suite, tests);
    return suite;
}
