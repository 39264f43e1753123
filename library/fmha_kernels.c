#include "library/fmha_kernels.h"

#include "library/kernels.h"
#include "support/basics.h"

#include <stdio.h>

// In the order of FmhaFeature's bits.
static const char *const feature_names[] = {
    "CAUSAL", "WINDOW",  "TOP_LEFT",    "BIAS",      "MASK", "ALIBI",      "SOFTCAP",
    "SINKS",  "DROPOUT", "VARLEN",      "V_COLUMNS", "LSE",  "PAGED",      "LENGTHS",
    "DBIAS",  "ATOMIC",  "SEED_TENSOR", "RESIDUAL",  "DLSE", "VARLEN_KEYS"};

// What every kernel that computes scores has, besides tile sizes.
enum {
    SCORING = FMHA_CAUSAL | FMHA_WINDOW | FMHA_TOP_LEFT | FMHA_BIAS | FMHA_MASK | FMHA_ALIBI |
              FMHA_SOFTCAP | FMHA_VARLEN,
    DROPPING = FMHA_DROPOUT | FMHA_SEED_TENSOR
};

static const struct {
    const char *path;
    unsigned features; // those that it has a parameter for
} programs[] = {
    [FMHA_FORWARD] = {"fmha/forward.tile",
                      SCORING | FMHA_SINKS | DROPPING | FMHA_V_COLUMNS | FMHA_LSE},
    [FMHA_DROPOUT_MASK] = {"fmha/dropout_mask.tile", FMHA_SEED_TENSOR},
    [FMHA_DECODE] = {"fmha/decode.tile",
                     SCORING | FMHA_SINKS | FMHA_PAGED | FMHA_LENGTHS | FMHA_LSE | FMHA_RESIDUAL},
    [FMHA_COMBINE] = {"fmha/combine.tile", FMHA_LSE | FMHA_VARLEN | FMHA_RESIDUAL},
    [FMHA_BACKWARD_PREPARE] = {"fmha/backward_prepare.tile", FMHA_ATOMIC | FMHA_DLSE},
    [FMHA_BACKWARD_DQ] = {"fmha/backward_dq.tile", SCORING | DROPPING | FMHA_DBIAS | FMHA_RESIDUAL},
    [FMHA_BACKWARD_DKDV] = {"fmha/backward_dkdv.tile",
                            SCORING | DROPPING | FMHA_ATOMIC | FMHA_RESIDUAL},
    [FMHA_BACKWARD_FINISH] = {"fmha/backward_finish.tile", 0},
    [FMHA_BACKWARD_SINKS] = {"fmha/backward_sinks.tile", FMHA_VARLEN | FMHA_RESIDUAL},
    [FMHA_BACKWARD_RESIDUAL] = {"fmha/backward_residual.tile", SCORING | FMHA_SINKS},
    [FMHA_CHECK_LENGTHS] = {"fmha/check_lengths.tile", FMHA_VARLEN | FMHA_VARLEN_KEYS |
                                                           FMHA_LENGTHS | FMHA_PAGED |
                                                           FMHA_TOP_LEFT},
};

typedef struct {
    FmhaProgram program;
    unsigned features;
    int tile_queries, tile_keys, fast_math;
} Key;

static tilec_error *open_program(tilec_device *device, const void *key, tilec_kernel **kernel) {
    enum { MOST = COUNT(feature_names) + 3, LONGEST = 24 };
    char texts[MOST][LONGEST];
    const Key *choice = key;
    int count = 0;
    for (int i = 0; i < COUNT(feature_names); i++)
        if (programs[choice->program].features >> i & 1)
            snprintf(texts[count++], LONGEST, "-D%s=%u", feature_names[i],
                     choice->features >> i & 1);
    if (choice->tile_queries) snprintf(texts[count++], LONGEST, "-DBM=%d", choice->tile_queries);
    if (choice->tile_keys) snprintf(texts[count++], LONGEST, "-DBN=%d", choice->tile_keys);
    if (choice->fast_math) snprintf(texts[count++], LONGEST, "--fast-math");
    const char *options[MOST + 1] = {0};
    for (int i = 0; i < count; i++) options[i] = texts[i];
    return tilec_compile_bundle(device, library_bundle, programs[choice->program].path, options,
                                kernel);
}

tilec_error *fmha_kernel(tilec_device *device, FmhaProgram program, FmhaChoice choice,
                         tilec_kernel **kernel) {
    if ((programs[program].features & SCORING) != SCORING)
        choice.tile_queries = choice.tile_keys = 0;
    Key key = {program, choice.features & programs[program].features, choice.tile_queries,
               choice.tile_keys, choice.fast_math};
    return cached_kernel(device, open_program, &key, sizeof key, kernel);
}
