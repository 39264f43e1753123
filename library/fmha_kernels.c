#include "library/fmha_kernels.h"

#include "library/errors.h"
#include "library/kernels.h"
#include "support/basics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// In the order of FmhaFeature's bits.
static const char *const feature_names[] = {
    "CAUSAL",     "WINDOW",      "TOP_LEFT",    "BIAS",      "MASK", "ALIBI",       "SOFTCAP",
    "SINKS",      "DROPOUT",     "VARLEN",      "V_COLUMNS", "LSE",  "PAGED",       "LENGTHS",
    "DBIAS",      "ATOMIC",      "SEED_TENSOR", "RESIDUAL",  "DLSE", "VARLEN_KEYS", "FAST_DROPOUT",
    "BLOCK_MASK", "FULL_BLOCKS", "PACKED",      "BACKWARD"};

// What every kernel that computes scores has, besides tile sizes, block sizes and functions.
enum {
    SCORING = FMHA_CAUSAL | FMHA_WINDOW | FMHA_TOP_LEFT | FMHA_BIAS | FMHA_MASK | FMHA_ALIBI |
              FMHA_SOFTCAP | FMHA_VARLEN | FMHA_BLOCK_MASK | FMHA_FULL_BLOCKS,
    DROPPING = FMHA_DROPOUT | FMHA_SEED_TENSOR | FMHA_FAST_DROPOUT
};

static const struct {
    const char *path;
    unsigned features; // those that it has a parameter for
} programs[] = {
    [FMHA_FORWARD] = {"fmha/forward.tile",
                      SCORING | FMHA_SINKS | DROPPING | FMHA_V_COLUMNS | FMHA_LSE},
    [FMHA_DROPOUT_MASK] = {"fmha/dropout_mask.tile", FMHA_SEED_TENSOR | FMHA_FAST_DROPOUT},
    [FMHA_DECODE] = {"fmha/decode.tile", SCORING | FMHA_SINKS | FMHA_PAGED | FMHA_LENGTHS |
                                             FMHA_LSE | FMHA_RESIDUAL | FMHA_PACKED},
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
    [FMHA_BUILD_BLOCK_MASK] = {"fmha/block_mask.tile", FMHA_BACKWARD},
    [FMHA_KEY_MEANS] = {"fmha/key_means.tile", FMHA_VARLEN},
    [FMHA_QUANTIZE] = {"fmha/quantize.tile", FMHA_VARLEN},
};

static bool computes_scores(FmhaProgram program) {
    return (programs[program].features & SCORING) == SCORING;
}

bool fmha_takes_functions(FmhaProgram program) {
    return computes_scores(program) || program == FMHA_BUILD_BLOCK_MASK;
}

static const char *const size_names[] = {"BM", "BN", "BLOCK_Q", "BLOCK_K", "STAGES"};

typedef struct {
    const char *score_mod, *mask_mod, *functions; // from cached_text
    FmhaProgram program;
    unsigned features;
    int sizes[COUNT(size_names)];
    int fast_math;
} Key;

static tilec_error *compile_with_functions(tilec_device *device, const Key *key,
                                           const char *const *options, tilec_kernel **kernel) {
    size_t count = 0;
    while (library_bundle[count].path) count++;
    tilec_file *files = calloc(count + 2, sizeof *files);
    if (!files) return tilec_error_create(TILEC_ERROR_SYSTEM, "out of memory");
    memcpy(files, library_bundle, count * sizeof *files);
    files[count] = (tilec_file){"functions", key->functions, strlen(key->functions)};
    tilec_error *error =
        tilec_compile_bundle(device, files, programs[key->program].path, options, kernel);
    free(files);
    return error;
}

static tilec_error *open_program(tilec_device *device, const void *bytes, tilec_kernel **kernel) {
    enum { MOST = COUNT(feature_names) + COUNT(size_names) + 5, LONGEST = FMHA_LONGEST_NAME + 16 };
    char texts[MOST][LONGEST];
    const Key *key = bytes;
    int count = 0;
    for (int i = 0; i < COUNT(feature_names); i++)
        if (programs[key->program].features >> i & 1)
            snprintf(texts[count++], LONGEST, "-D%s=%u", feature_names[i], key->features >> i & 1);
    for (int i = 0; i < COUNT(size_names); i++)
        if (key->sizes[i])
            snprintf(texts[count++], LONGEST, "-D%s=%d", size_names[i], key->sizes[i]);
    if (key->score_mod) snprintf(texts[count++], LONGEST, "-DSCORE_MOD=%s", key->score_mod);
    if (key->mask_mod) snprintf(texts[count++], LONGEST, "-DMASK_MOD=%s", key->mask_mod);
    const char *options[MOST + 1] = {0};
    for (int i = 0; i < count; i++) options[i] = texts[i];
    if (key->fast_math) options[count++] = "--fast-math";
    if (!key->functions)
        return tilec_compile_bundle(device, library_bundle, programs[key->program].path, options,
                                    kernel);
    options[count] = "--functions=functions";
    return compile_with_functions(device, key, options, kernel);
}

tilec_error *fmha_kernel(tilec_device *device, FmhaProgram program, FmhaChoice choice,
                         tilec_kernel **kernel) {
    Key key = {.program = program,
               .features = choice.features & programs[program].features,
               .fast_math = choice.fast_math};
    if (computes_scores(program)) {
        key.sizes[0] = choice.tile_queries, key.sizes[1] = choice.tile_keys;
        TRY(cached_text(device, choice.score_mod, &key.score_mod));
    }
    if (program == FMHA_DECODE) key.sizes[4] = choice.decode_stages;
    if (fmha_takes_functions(program)) {
        key.sizes[2] = choice.block_queries, key.sizes[3] = choice.block_keys;
        TRY(cached_text(device, choice.mask_mod, &key.mask_mod));
    }
    if (key.score_mod || key.mask_mod)
        TRY(cached_text(device, choice.functions ? choice.functions : "import \"fmha/mods.tile\";",
                        &key.functions));
    return cached_kernel(device, open_program, &key, sizeof key, kernel);
}
