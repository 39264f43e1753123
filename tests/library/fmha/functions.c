// The scenarios' score and mask functions, in the tile language and in C, and their block masks.
#include "tests/library/fmha/scenario.h"

enum { DOCUMENT = 45 };
#define GAIN 1.5

// Each uses every one of its arguments, and tells the query from the key.
static const char source[] =
    "fn bend(score, b, h, query, key, by_distance: f32[HEADS, DISTANCES], gain: f32) {\n"
    "    let near = by_distance[h, (query - 2 * key) % by_distance.shape[1]];\n"
    "    return gain * tanh(score + near) + score * f32(b + 1) / 4;\n"
    "}\n"
    "fn documents(b, h, query, key, document_of: i32[SEQUENCES, TOKENS], ahead: i32) {\n"
    "    return document_of[b, query] == document_of[b, key] && key <= query + ahead + h % 2;\n"
    "}\n";
enum { AHEAD = 20 };

double modified_score(const Attention *a, double score, int sequence, int head, int query,
                      int key) {
    int distance = ((query - 2 * key) % DISTANCES + DISTANCES) % DISTANCES;
    double near = tensor_get(a->by_distance, head * DISTANCES + distance).f;
    return GAIN * tanh(score + near) + score * (sequence + 1) / 4;
}

static int document_at(int sequence, int position) {
    return (position + 5 * sequence) / DOCUMENT;
}

typedef enum { HIDDEN, PARTIAL, FULL } BlockState;

// There are runs of full blocks, and blocks of queries and of keys that are wholly hidden.
static BlockState drawn_block(const Scenario *s, int sequence, int head, int row, int column) {
    static const BlockState states[] = {FULL, FULL, HIDDEN, PARTIAL, FULL, HIDDEN, PARTIAL};
    if (s->block_spread == SPREAD_BROADCAST) sequence = head = 0;
    if (row == 2 || column == 3) return HIDDEN;
    BlockState state = states[(3 * sequence + 2 * head + 5 * row + column) % COUNT(states)];
    return state == FULL && s->blocks == BLOCKS_DRAWN_ALL_PARTIAL ? PARTIAL : state;
}

bool is_shown(const Attention *a, int sequence, int head, int query, int key) {
    const Scenario *s = &a->scenario;
    BlockState state =
        s->blocks < BLOCKS_DRAWN
            ? PARTIAL
            : drawn_block(s, sequence, head, query / s->block_queries, key / s->block_keys);
    if (state != PARTIAL || !s->mask_mod) return state != HIDDEN;
    return document_at(sequence, query) == document_at(sequence, key) &&
           key <= query + AHEAD + head % 2;
}

// Drawn lists start in the middle and wrap round, with a block that does not exist where they do.
static void draw_list(const Scenario *s, BlockState wanted, bool of_keys, Tensor *counts,
                      Tensor *indices) {
    int own_blocks = (int)counts->shape[2], heads = (int)counts->shape[1];
    int room = (int)indices->shape[3], others = room - 1;
    for (int list = 0; list < tensor_elements(counts); list++) {
        int own = list % own_blocks, head = list / own_blocks % heads, count = 0;
        for (int i = 0; i < room; i++) {
            int other = (i + others / 2) % room;
            BlockState state = drawn_block(s, list / own_blocks / heads, head,
                                           of_keys ? other : own, of_keys ? own : other);
            if (other == others || state == wanted)
                tensor_set(indices, list * room + count++,
                           (Scalar){.i = other < others ? other : -1});
        }
        tensor_set(counts, list, (Scalar){.i = count});
    }
}

static void add_list(const Attention *a, BlockState wanted, bool of_keys,
                     const DLTensor **counts_option, const DLTensor **indices_option) {
    const Scenario *s = &a->scenario;
    bool shared = s->block_spread == SPREAD_BROADCAST, drawn = s->blocks != BLOCKS_BUILT;
    int blocks[] = {round_up(a->longest_query, s->block_queries) / s->block_queries,
                    round_up(a->longest_key, s->block_keys) / s->block_keys};
    int sequences = shared ? 1 : s->batch, heads = shared ? 1 : s->heads, own = blocks[of_keys];
    Tensor *counts = tensor_new(ELEM_I32, SHAPE(sequences, heads, own));
    Tensor *indices = tensor_new(ELEM_I32, SHAPE(sequences, heads, own, blocks[!of_keys] + drawn));
    if (drawn) draw_list(s, wanted, of_keys, counts, indices);
    *counts_option = as_dlpack(counts), *indices_option = as_dlpack(indices);
}

static void add_block_mask(Attention *a) {
    const Scenario *s = &a->scenario;
    tilec_fmha_options *o = &a->options;
    bool has_full = s->blocks != BLOCKS_DRAWN_ALL_PARTIAL;
    o->block_queries = s->block_queries, o->block_keys = s->block_keys;
    add_list(a, PARTIAL, false, &o->kv_num_blocks, &o->kv_indices);
    if (has_full) add_list(a, FULL, false, &o->full_kv_num_blocks, &o->full_kv_indices);
    if (s->run != RUN_BOTH_WAYS) return;
    add_list(a, PARTIAL, true, &o->q_num_blocks, &o->q_indices);
    if (has_full) add_list(a, FULL, true, &o->full_q_num_blocks, &o->full_q_indices);
}

void attention_add_functions(Attention *a) {
    const Scenario *s = &a->scenario;
    tilec_fmha_options *o = &a->options;
    tilec_argument *arguments = test_allocate(4 * sizeof *arguments);
    o->function_arguments = arguments;
    if (s->score_mod) {
        o->functions = source, o->score_mod = "bend";
        arguments[o->function_argument_count++] = tensor_argument("by_distance", a->by_distance);
        arguments[o->function_argument_count++] = tilec_real_argument("gain", GAIN);
    }
    if (s->mask_mod) {
        o->functions = source, o->mask_mod = "documents";
        int tokens = max_int(a->longest_query, a->longest_key);
        Tensor *document_of = tensor_new(ELEM_I32, SHAPE(s->batch, tokens));
        for (int i = 0; i < s->batch * tokens; i++)
            tensor_set(document_of, i, (Scalar){.i = document_at(i / tokens, i % tokens)});
        arguments[o->function_argument_count++] = TENSOR(document_of);
        arguments[o->function_argument_count++] = tilec_integer_argument("ahead", AHEAD);
    }
    if (s->blocks) add_block_mask(a);
}
