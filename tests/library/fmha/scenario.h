// One call of attention, described by what differs from a small plain one.
#ifndef TILEC_TESTS_FMHA_SCENARIO_H
#define TILEC_TESTS_FMHA_SCENARIO_H

#include "support/basics.h"
#include "tests/kernels.h"

#include <math.h>
#include <string.h>

typedef enum { RUN_FORWARD, RUN_BOTH_WAYS, RUN_DECODE } Run;
// Rows of an odd length take the general variant.
typedef enum { STORED_BNHD, STORED_BHND, STORED_PACKED, STORED_ODD } Storage;
typedef enum { SPREAD_NONE, SPREAD_FULL, SPREAD_BROADCAST } Spread;

// The library builds a block mask from the mask function, or the test draws its blocks.
typedef enum { BLOCKS_NONE, BLOCKS_BUILT, BLOCKS_DRAWN, BLOCKS_DRAWN_ALL_PARTIAL } Blocks;

enum { MOST_SEQUENCES = 5, DISTANCES = 7 };

// Zero is the default everywhere.
typedef struct {
    const char *name;
    Run run;
    Elem type, cache_type, out_type, bias_type;
    int batch, heads, key_heads, queries, keys, head_size, value_size;
    Storage storage;
    bool v_columns, without_lse;

    bool varlen;        // `batch` sequences lie end to end
    bool cache_lengths; // decoding uses key_lengths
    int query_lengths[MOST_SEQUENCES], key_lengths[MOST_SEQUENCES];
    int page_size, splits;

    bool causal, top_left, window, sinks;
    int left, right;
    Spread bias, mask, alibi;
    double softcap, dropout_p;
    double logit;  // if not 0, every logit is near it
    double fill;   // if not 0, the bias has it throughout every third row
    double unseen; // if not 0, the keys and values that no query sees hold it

    Blocks blocks;
    Spread block_spread; // 0: each sequence and head has its own lists
    int block_queries, block_keys;

    bool score_mod, mask_mod; // those of functions.c
    bool latent;              // v is a view of the start of k
    bool int8_scores, fast_dropout;
    bool atomic, precise, dlse;
    int tile_queries, tile_keys;
} Scenario;

typedef struct {
    int entry, first_query, queries, key_entry, first_key, keys;
} Sequence;

// Tensors have the axes [batch, head, row, column], however they are stored.
typedef struct {
    Scenario scenario; // with the defaults filled in
    Sequence sequences[MOST_SEQUENCES];
    int longest_query, longest_key;
    double scale, p_scale, o_scale;
    Tensor *q, *k, *v, *dout, *dlse, *bias, *mask, *slopes, *sinks;
    Tensor *by_distance;                                    // the score function's
    const double *k_before, *v_before;                      // the scenario's `unseen`
    Tensor *o, *lse, *kept, *dq, *dk, *dv, *dbias, *dsinks; // they start as NaN
    tilec_fmha_options options;
} Attention;

// As open_test_device.
tilec_device *open_attention_device(const char *target);
Attention *attention_new(tilec_device *device, Scenario scenario);
void attention_give_workspace(Attention *attention, tilec_fmha_pass pass);
void attention_run(Attention *attention);
// For each row of k, by the reference.
bool *attention_keys_seen(const Attention *attention);
// Fails the test unless every result is within twice the error of the plain computation.
void attention_verify(const Attention *attention);
// All of the above.
Attention *check_scenario(const char *target, Scenario scenario);

// ---- functions.c
// Puts the scenario's functions and block mask into the options.
void attention_add_functions(Attention *attention);
// The same in C. Positions are within the sequence.
double modified_score(const Attention *attention, double score, int sequence, int head, int query,
                      int key);
bool is_shown(const Attention *attention, int sequence, int head, int query, int key);

// The tensor as it is.
DLTensor *as_dlpack(const Tensor *tensor);
// Adds a case named gfx1100 (family 0) or gfx1201. Its tests get that name from family_target.
TCase *family_case(Suite *suite, int family);
const char *family_target(void);
// Whether `make test-library` or a GPU runs the suite, and so wants every case on every family.
bool is_wide_run(void);
// With TEST_SHOW_ERRORS set, each result's error and the compiler's warnings are printed.
bool is_verbose_run(void);

#endif
