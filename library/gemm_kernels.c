#include "library/gemm_kernels.h"

#include "library/kernels.h"

#include <stdio.h>

#define HAS(name) (1U << GEMM_##name)

static const char *const parameter_names[GEMM_PARAMETERS] = {
    "FORMAT", "GROUP", "ZEROS",      "ACT_ORDER", "WHOLE_ROWS", "SPLIT", "TA", "TB",
    "SCALES", "BIAS",  "ACTIVATION", "RESIDUAL",  "BM",         "BN",    "BK", "STAGES"};

enum {
    WEIGHTS = HAS(FORMAT) | HAS(GROUP) | HAS(ZEROS) | HAS(ACT_ORDER),
    EPILOGUE = HAS(BIAS) | HAS(ACTIVATION) | HAS(RESIDUAL),
    ZERO_IS_DEFAULT = HAS(GROUP) | HAS(BM) | HAS(BN) | HAS(BK) | HAS(STAGES),
};

static const struct {
    const char *path;
    unsigned parameters;
} programs[] = {
    [GEMM_DENSE] = {"gemm/gemm.tile", HAS(TA) | HAS(TB) | HAS(SCALES) | EPILOGUE | HAS(BM) |
                                          HAS(BN) | HAS(BK) | HAS(STAGES)},
    [GEMM_SPLIT_K] = {"gemm/split_k.tile", HAS(TA) | HAS(TB) | HAS(BK) | HAS(STAGES)},
    [GEMM_SPLIT_K_SUM] = {"gemm/split_k_sum.tile", HAS(SCALES) | EPILOGUE},
    [GEMM_QUANTIZED] = {"gemm/quantized.tile", WEIGHTS | HAS(SPLIT) | EPILOGUE},
    [GEMM_VECTOR] = {"gemm/gemv.tile", WEIGHTS | HAS(WHOLE_ROWS) | HAS(SPLIT) | EPILOGUE | HAS(BM)},
    [GEMM_SORT_EXPERTS] = {"gemm/sort_experts.tile", 0},
    [GEMM_EXPERTS] = {"gemm/experts.tile", WEIGHTS | HAS(BIAS) | HAS(ACTIVATION)},
    [GEMM_EXPERTS_VECTOR] = {"gemm/experts_gemv.tile",
                             WEIGHTS | HAS(WHOLE_ROWS) | HAS(BIAS) | HAS(ACTIVATION)},
    [GEMM_EXPERTS_SUM] = {"gemm/experts_sum.tile", HAS(RESIDUAL)},
};

typedef struct {
    GemmProgram program;
    int values[GEMM_PARAMETERS], fast_math;
} Key;

static tilec_error *open_program(tilec_device *device, const void *key, tilec_kernel **kernel) {
    enum { LONGEST = 32 };
    const Key *choice = key;
    char texts[GEMM_PARAMETERS][LONGEST];
    const char *options[GEMM_PARAMETERS + 2] = {0};
    int count = 0;
    for (int i = 0; i < GEMM_PARAMETERS; i++) {
        if (!(programs[choice->program].parameters >> i & 1)) continue;
        if (ZERO_IS_DEFAULT >> i & 1 && !choice->values[i]) continue;
        snprintf(texts[i], LONGEST, "-D%s=%d", parameter_names[i], choice->values[i]);
        options[count++] = texts[i];
    }
    if (choice->fast_math) options[count] = "--fast-math";
    return tilec_compile_bundle(device, library_bundle, programs[choice->program].path, options,
                                kernel);
}

tilec_error *gemm_kernel(tilec_device *device, GemmProgram program, const GemmChoice *choice,
                         tilec_kernel **kernel) {
    Key key = {.program = program, .fast_math = choice->fast_math};
    for (int i = 0; i < GEMM_PARAMETERS; i++)
        if (programs[program].parameters >> i & 1) key.values[i] = choice->values[i];
    return cached_kernel(device, open_program, &key, sizeof key, kernel);
}
