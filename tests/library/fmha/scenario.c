#include "tests/library/fmha/scenario.h"

#include <stdio.h>
#include <stdlib.h>

enum { BATCH_AXIS, HEAD_AXIS, ROW_AXIS, COLUMN_AXIS };

static const char *const family_targets[] = {"gfx1100", "gfx1201"};
static int running_family;

static void enter_gfx11(void) {
    running_family = 0;
}

static void enter_gfx12(void) {
    running_family = 1;
}

TCase *family_case(Suite *suite, int family) {
    TCase *tests = tcase_create(family_targets[family]);
    tcase_add_checked_fixture(tests, family ? enter_gfx12 : enter_gfx11, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

const char *family_target(void) {
    return family_targets[running_family];
}

bool is_verbose_run(void) {
    return getenv("TEST_SHOW_ERRORS");
}

bool is_wide_run(void) {
    return getenv("TEST_WIDE") || test_gpu();
}

static void show_warning(void *context, tilec_report_kind kind, const char *text) {
    (void)context;
    if (kind == TILEC_REPORT_WARNING) printf("%s", text);
}

tilec_device *open_attention_device(const char *target) {
    tilec_device *device = open_test_device(target);
    if (is_verbose_run()) tilec_device_listen(device, show_warning, NULL);
    return device;
}

#define DEFAULT(field, value) (s->field = s->field ? s->field : (value))

static void fill_defaults(Scenario *s) {
    DEFAULT(type, ELEM_F16);
    DEFAULT(cache_type, s->type);
    DEFAULT(out_type, elem_bytes(s->type) == 1 ? ELEM_F16 : s->type);
    DEFAULT(bias_type, elem_bytes(s->type) == 1 ? ELEM_F16 : s->type);
    DEFAULT(batch, 2);
    DEFAULT(heads, 2);
    DEFAULT(key_heads, s->heads);
    DEFAULT(queries, s->run == RUN_DECODE ? 3 : 56);
    DEFAULT(keys, 72);
    DEFAULT(head_size, 16);
    DEFAULT(value_size, s->head_size);
    DEFAULT(block_queries, 16);
    DEFAULT(block_keys, 16);
    if (s->page_size) s->keys = round_up(s->keys, s->page_size);
}

// Afterwards the scenario's `queries` and `keys` count the rows of the tensors.
static void lay_out_sequences(Attention *a) {
    Scenario *s = &a->scenario;
    bool packed_keys = s->varlen && s->run != RUN_DECODE;
    int queries = 0, keys = 0;
    for (int i = 0; i < s->batch; i++) {
        Sequence *sequence = &a->sequences[i];
        *sequence = (Sequence){i, 0, s->queries, i, 0, s->keys};
        if (s->varlen) *sequence = (Sequence){0, queries, s->query_lengths[i], i, 0, s->keys};
        if (packed_keys) sequence->key_entry = 0, sequence->first_key = keys;
        if (packed_keys || s->cache_lengths) sequence->keys = s->key_lengths[i];
        queries += sequence->queries, keys += sequence->keys;
        a->longest_query = max_int(a->longest_query, sequence->queries);
        a->longest_key = max_int(a->longest_key, packed_keys ? sequence->keys : s->keys);
    }
    if (s->varlen) s->queries = queries;
    if (packed_keys) s->keys = keys;
}

// ---- Storage

static Tensor *copy_of(const Tensor *tensor) {
    return memcpy(test_allocate(sizeof *tensor), tensor, sizeof *tensor);
}

static Tensor *swapped(const Tensor *tensor, int first, int second) {
    Tensor *view = copy_of(tensor);
    view->shape[first] = tensor->shape[second], view->strides[first] = tensor->strides[second];
    view->shape[second] = tensor->shape[first], view->strides[second] = tensor->strides[first];
    return view;
}

static Tensor *without_first_axis(const Tensor *tensor) {
    Tensor *view = copy_of(tensor);
    view->rank--;
    memmove(view->shape, view->shape + 1, (size_t)view->rank * sizeof(int64_t));
    memmove(view->strides, view->strides + 1, (size_t)view->rank * sizeof(int64_t));
    return view;
}

static Tensor *stored(const Scenario *s, Elem elem, int batch, int heads, int rows, int size) {
    if (s->storage == STORED_BHND) return tensor_new(elem, SHAPE(batch, heads, rows, size));
    Tensor *tensor = tensor_new(elem, SHAPE(batch, rows, heads, size + (s->storage == STORED_ODD)));
    tensor->shape[COLUMN_AXIS] = size;
    return swapped(tensor, HEAD_AXIS, ROW_AXIS);
}

// Moves the three into one array, each of whose rows holds a row of them all.
static void pack(Tensor *const parts[3]) {
    int64_t width = 0, rows = 0;
    for (int i = 0; i < 3; i++) {
        width += parts[i]->shape[HEAD_AXIS] * parts[i]->shape[COLUMN_AXIS];
        if (parts[i]->shape[ROW_AXIS] > rows) rows = parts[i]->shape[ROW_AXIS];
    }
    char *data = tensor_new(parts[0]->elem, SHAPE(parts[0]->shape[BATCH_AXIS], rows, width))->data;
    for (int i = 0; i < 3; i++) {
        parts[i]->data = data;
        parts[i]->strides[BATCH_AXIS] = rows * width;
        parts[i]->strides[ROW_AXIS] = width;
        data +=
            parts[i]->shape[HEAD_AXIS] * parts[i]->shape[COLUMN_AXIS] * elem_bytes(parts[i]->elem);
    }
}

static void make_qkv(const Scenario *s, Tensor **q, Tensor **k, Tensor **v) {
    int entries = s->varlen ? 1 : s->batch, key_entries = s->run == RUN_DECODE ? s->batch : entries;
    *q = stored(s, s->type, entries, s->heads, s->queries, s->head_size);
    *k = stored(s, s->cache_type, key_entries, s->key_heads, s->keys, s->head_size);
    *v = stored(s, s->cache_type, key_entries, s->key_heads, s->keys, s->value_size);
    if (s->storage == STORED_PACKED) pack((Tensor *[]){*q, *k, *v});
}

static Tensor *poisoned(Tensor *tensor) {
    return tensor_fill_with(tensor, NAN);
}

// ---- Values

static void set_column(Tensor *tensor, double value) {
    for (int64_t i = 0; i < tensor_elements(tensor); i += tensor->shape[COLUMN_AXIS])
        tensor_set(tensor, i, (Scalar){.f = value});
}

// Some rows see nothing, and there is a block that hides whole tiles.
static void fill_mask(Tensor *mask) {
    unsigned short state[3] = {1, 2, 3};
    int64_t rows = mask->shape[ROW_AXIS], columns = mask->shape[COLUMN_AXIS];
    for (int64_t i = 0; i < tensor_elements(mask); i++) {
        bool hidden = i / columns % rows % 11 == 1 || (i % columns >= 16 && i % columns < 48);
        tensor_set(mask, i, (Scalar){.i = erand48(state) < 0.7 && !hidden});
    }
}

// A bias of -inf masks too, here a whole row and a few more elements.
static void fill_bias(Tensor *bias, double fill) {
    tensor_fill_random(bias, 5);
    int64_t rows = bias->shape[ROW_AXIS], columns = bias->shape[COLUMN_AXIS];
    for (int64_t i = 0; i < tensor_elements(bias); i++) {
        if (fill != 0 && i / columns % rows % 3 == 0) tensor_set(bias, i, (Scalar){.f = fill});
        if (i % 13 == 5 || i / columns % rows == 2) tensor_set(bias, i, (Scalar){.f = -INFINITY});
    }
}

static void make_inputs(Attention *a) {
    const Scenario *s = &a->scenario;
    make_qkv(s, &a->q, &a->k, &a->v);
    if (s->v_columns)
        a->v = swapped(tensor_new(s->cache_type, SHAPE(a->v->shape[BATCH_AXIS], s->key_heads,
                                                       s->value_size, s->keys)),
                       ROW_AXIS, COLUMN_AXIS);
    tensor_fill_random(a->q, 1), tensor_fill_random(a->k, 2), tensor_fill_random(a->v, 3);
    if (s->latent) a->v = copy_of(a->k), a->v->shape[COLUMN_AXIS] = s->value_size;
    // As in a trained model, the keys share a large component.
    for (int64_t i = 0; s->int8_scores && i < tensor_elements(a->k); i += s->head_size)
        tensor_set(a->k, i, (Scalar){.f = tensor_get(a->k, i).f + 30});
    if (s->logit != 0) set_column(a->q, s->logit / a->scale / 16), set_column(a->k, 16);
    int64_t entries = a->q->shape[BATCH_AXIS];
    bool full_bias = s->bias == SPREAD_FULL, full_mask = s->mask == SPREAD_FULL;
    if (s->bias)
        fill_bias(a->bias =
                      tensor_new(s->bias_type, SHAPE(full_bias ? entries : 1, s->heads,
                                                     full_bias ? s->queries : 1, a->longest_key)),
                  s->fill);
    if (s->mask)
        fill_mask(a->mask = tensor_new(ELEM_BOOL, SHAPE(entries, full_mask ? s->heads : 1,
                                                        s->queries, a->longest_key)));
    if (s->sinks) a->sinks = tensor_fill_random(tensor_new(ELEM_F32, SHAPE(s->heads)), 6);
    if (s->alibi == SPREAD_FULL) a->slopes = tensor_new(ELEM_F32, SHAPE(s->batch, s->heads));
    if (s->alibi == SPREAD_BROADCAST) a->slopes = tensor_new(ELEM_F32, SHAPE(s->heads));
    for (int i = 0; s->alibi && i < tensor_elements(a->slopes); i++)
        tensor_set(a->slopes, i, (Scalar){.f = 0.3 / (1 + i)});
}

static void poison_unseen_keys(Attention *a) {
    const Scenario *s = &a->scenario;
    const bool *seen = attention_keys_seen(a);
    a->k_before = tensor_values(a->k), a->v_before = tensor_values(a->v);
    int poisoned_keys = 0;
    for (int64_t row = 0; row < tensor_elements(a->k) / s->head_size; row++) {
        if (seen[row]) continue;
        // In turn the key, the value and both, so that neither hides what the other does.
        if (poisoned_keys % 3 != 1)
            tensor_set(a->k, row * s->head_size + 1, (Scalar){.f = s->unseen});
        if (poisoned_keys % 3 != 0)
            tensor_set(a->v, row * s->value_size + 2, (Scalar){.f = s->unseen});
        poisoned_keys++;
    }
    ck_assert_msg(poisoned_keys >= 3, "%s hides only %d keys", s->name, poisoned_keys);
}

static void make_results(Attention *a) {
    const Scenario *s = &a->scenario;
    int entries = (int)a->q->shape[BATCH_AXIS];
    a->o = poisoned(stored(s, s->out_type, entries, s->heads, s->queries, s->value_size));
    if (!s->without_lse)
        a->lse = poisoned(tensor_new(ELEM_F32, SHAPE(entries, s->heads, s->queries)));
    if (s->dropout_p > 0)
        a->kept = tensor_new(ELEM_BOOL, SHAPE(entries, s->heads, s->queries, a->longest_key));
    if (s->run != RUN_BOTH_WAYS) return;
    a->dout =
        tensor_fill_random(stored(s, s->type, entries, s->heads, s->queries, s->value_size), 4);
    if (s->dlse)
        a->dlse = tensor_fill_random(tensor_new(ELEM_F32, SHAPE(entries, s->heads, s->queries)), 7);
    make_qkv(s, &a->dq, &a->dk, &a->dv);
    poisoned(a->dq), poisoned(a->dk), poisoned(a->dv);
    if (s->bias && !s->atomic)
        a->dbias = poisoned(
            tensor_new(s->bias_type, SHAPE(entries, s->heads, s->queries, a->longest_key)));
    if (s->sinks) a->dsinks = poisoned(tensor_new(ELEM_F32, SHAPE(s->heads)));
}

// ---- The options

DLTensor *as_dlpack(const Tensor *tensor) {
    return tensor ? (DLTensor *)tensor_argument("", tensor).tensor : NULL;
}

static DLTensor *by_query(const Scenario *s, const Tensor *tensor) {
    return tensor ? as_dlpack(s->varlen ? without_first_axis(tensor) : tensor) : NULL;
}

static const Tensor *in_layout(const Scenario *s, const Tensor *tensor) {
    return !tensor || s->storage == STORED_BHND ? tensor : swapped(tensor, HEAD_AXIS, ROW_AXIS);
}

static DLTensor *offsets_of(const Scenario *s, const int *lengths) {
    Tensor *offsets = tensor_new(ELEM_I32, SHAPE(s->batch + 1));
    int32_t *values = (int32_t *)offsets->data;
    for (int i = 0; i < s->batch; i++) values[i + 1] = values[i] + lengths[i];
    return as_dlpack(offsets);
}

// Pages lie in reverse order, with unused ones between them.
static int page_of(const Scenario *s, int sequence, int block) {
    int blocks = s->keys / s->page_size;
    return 2 * ((blocks - 1 - block) * s->batch + sequence) + 1;
}

// All that the sequences do not use is NaN.
static DLTensor *cache_of(const Attention *a, const Tensor *rows) {
    const Scenario *s = &a->scenario;
    int size = (int)rows->shape[COLUMN_AXIS], page_size = s->page_size ? s->page_size : s->keys;
    int pages = s->page_size ? 2 * s->batch * s->keys / page_size : s->batch;
    Tensor *cache = poisoned(stored(s, rows->elem, pages, s->key_heads, page_size, size));
    for (int64_t i = 0; i < tensor_elements(rows); i++) {
        int row = (int)(i / size % s->keys), head = (int)(i / size / s->keys % s->key_heads);
        int sequence = (int)(i / size / s->keys / s->key_heads);
        int64_t page = s->page_size ? page_of(s, sequence, row / page_size) : sequence;
        int64_t place = (page * s->key_heads + head) * page_size + row % page_size;
        if (row < a->sequences[sequence].keys)
            tensor_set(cache, place * size + i % size, tensor_get(rows, i));
    }
    return as_dlpack(in_layout(s, cache));
}

static void describe_cache(Attention *a) {
    const Scenario *s = &a->scenario;
    a->options.k = cache_of(a, a->k), a->options.v = cache_of(a, a->v);
    if (s->latent)
        ((DLTensor *)a->options.v)->data = a->options.k->data,
                   ((DLTensor *)a->options.v)->strides = a->options.k->strides;
    a->options.splits = s->splits;
    Tensor *lengths = tensor_new(ELEM_I32, SHAPE(s->batch));
    memcpy(lengths->data, s->key_lengths, (size_t)s->batch * sizeof(int32_t));
    if (s->cache_lengths) a->options.cache_seqlens = as_dlpack(lengths);
    if (!s->page_size) return;
    int blocks = s->keys / s->page_size;
    Tensor *table = tensor_new(ELEM_I32, SHAPE(s->batch, blocks));
    for (int i = 0; i < s->batch * blocks; i++)
        tensor_set(table, i, (Scalar){.i = page_of(s, i / blocks, i % blocks)});
    a->options.block_table = as_dlpack(table);
}

static void describe_call(Attention *a, tilec_device *device) {
    const Scenario *s = &a->scenario;
    tilec_fmha_options *o = &a->options;
    *o = tilec_fmha_defaults(device);
    o->layout = s->storage == STORED_BHND ? TILEC_FMHA_BHND : TILEC_FMHA_BNHD;
#define LAID_OUT(name) (o->name = by_query(s, in_layout(s, a->name)))
    LAID_OUT(q), LAID_OUT(k), LAID_OUT(v), LAID_OUT(o);
    LAID_OUT(dout), LAID_OUT(dq), LAID_OUT(dk), LAID_OUT(dv);
    o->lse = by_query(s, a->lse), o->dropout_mask = by_query(s, a->kept);
    o->dlse = by_query(s, a->dlse);
    o->bias = by_query(s, a->bias), o->dbias = by_query(s, a->dbias);
    if (s->bias == SPREAD_BROADCAST) o->bias = as_dlpack(without_first_axis(a->bias));
    o->mask = by_query(s, a->mask), o->alibi_slopes = as_dlpack(a->slopes);
    o->sinks = as_dlpack(a->sinks), o->dsinks = as_dlpack(a->dsinks);
    if (s->varlen) o->cu_seqlens_q = offsets_of(s, s->query_lengths);
    if (s->varlen) o->max_seqlen_q = a->longest_query;
    if (s->run == RUN_DECODE)
        describe_cache(a);
    else if (s->varlen)
        o->cu_seqlens_k = offsets_of(s, s->key_lengths), o->max_seqlen_k = a->longest_key;
    o->causal = s->causal, o->top_left = s->top_left, o->softcap = s->softcap;
    if (s->window) o->window_left = s->left, o->window_right = s->right;
    o->dropout_p = s->dropout_p, o->seed = UINT64_C(0xFEDCBA9876543210), o->offset = 12;
    if (elem_bytes(s->cache_type) == 1)
        o->scale = a->scale, o->p_scale = a->p_scale, o->o_scale = a->o_scale;
    o->atomic = s->atomic, o->fast_math = !s->precise;
    o->tile_queries = s->tile_queries, o->tile_keys = s->tile_keys;
    o->int8_scores = s->int8_scores, o->fast_dropout = s->fast_dropout;
    attention_add_functions(a);
}

Attention *attention_new(tilec_device *device, Scenario scenario) {
    Attention *a = test_allocate(sizeof *a);
    a->scenario = scenario;
    fill_defaults(&a->scenario);
    lay_out_sequences(a);
    bool fp8 = elem_bytes(a->scenario.cache_type) == 1;
    a->scale = (fp8 ? 0.75 : 1) / sqrt(a->scenario.head_size);
    a->p_scale = fp8 ? 128 : 1;
    a->o_scale = fp8 ? 1.5 : 1;
    make_inputs(a);
    if (scenario.score_mod)
        a->by_distance =
            tensor_fill_random(tensor_new(ELEM_F32, SHAPE(a->scenario.heads, DISTANCES)), 8);
    if (scenario.unseen != 0) poison_unseen_keys(a);
    make_results(a);
    describe_call(a, device);
    return a;
}

void attention_give_workspace(Attention *a, tilec_fmha_pass pass) {
    assert_ok(tilec_fmha_workspace(&a->options, pass, &a->options.workspace_bytes));
    int64_t floats = (int64_t)(a->options.workspace_bytes / sizeof(float));
    a->options.workspace = poisoned(tensor_new(ELEM_F32, SHAPE(floats)))->data;
}

static void run_pass(Attention *a, tilec_fmha_pass pass,
                     tilec_error *(*call)(const tilec_fmha_options *, tilec_stream)) {
    attention_give_workspace(a, pass);
    const char *error = message_of(call(&a->options, NULL));
    ck_assert_msg(!error, "%s on %s: %.3000s", a->scenario.name,
                  tilec_device_target(a->options.device), error);
}

void attention_run(Attention *a) {
    if (a->scenario.blocks == BLOCKS_BUILT)
        assert_ok(tilec_fmha_build_block_mask(&a->options, NULL));
    if (a->scenario.run == RUN_DECODE)
        run_pass(a, TILEC_FMHA_DECODE, tilec_fmha_decode);
    else
        run_pass(a, TILEC_FMHA_FORWARD, tilec_fmha_forward);
    if (a->scenario.run == RUN_BOTH_WAYS) run_pass(a, TILEC_FMHA_BACKWARD, tilec_fmha_backward);
}

Attention *check_scenario(const char *target, Scenario scenario) {
    tilec_device *device = open_attention_device(target);
    Attention *attention = attention_new(device, scenario);
    attention_run(attention);
    attention_verify(attention);
    tilec_device_close(device);
    return attention;
}
