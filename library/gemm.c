// A product as a list of launches: which kernels suit its shapes, and what they need in between.
#include "library/errors.h"
#include "library/gemm_problem.h"
#include "library/kernels.h"
#include "library/launches.h"

#include <math.h>
#include <string.h>

// With more rows, multiply-adds no longer keep up with memory.
enum { MOST_VECTOR_ROWS = 4 };
// K is split until there are about this many workgroups for each compute unit.
#define WORKGROUPS_FOR_A_UNIT 2.5
enum { MOST_SPLITS = 32 };
// A part of a dense product, or a wide tile, has few workgroups beside it, so it keeps more loads
// on their way.
enum { DEEP_STEP = 64, DEEP_STAGES = 4 };

// A workgroup's share of c, and the least part of K that is worth a pass through the workspace.
typedef struct {
    int rows, columns, least_depth;
} Share;

static const Share tile_share = {64, 64, 512};
static const Share wide_share = {128, 256, 4096};
static const Share row_vector_share = {MOST_VECTOR_ROWS, 16, 4096};
static const Share column_vector_share = {MOST_VECTOR_ROWS, 256, 128};

typedef struct {
    GemmProblem problem;
    bool by_vector;
    int64_t splits;
    size_t workspace_bytes; // SIZE_MAX if they overflow
    GemmTensor *parts;      // of the slots, for the experts' weighted sum
    int input_count;        // the arguments before those of gemm_read_result
    Launches launches;
} Call;

// ---- Choosing

static bool is_by_columns(const GemmTensor *matrix) {
    return matrix->strides[1] != 1 && matrix->strides[0] == 1;
}

static tilec_error *choose_method(Call *call) {
    const GemmProblem *problem = &call->problem;
    const tilec_gemm_options *o = problem->options;
    bool possible = gemm_has_wide_floats(problem) && !o->a_scale;
    if (o->method == TILEC_GEMM_VECTOR && !possible)
        return REFUSE("TILEC_GEMM_VECTOR needs 'a' of f16, bf16 or f32, and no 'a_scale'");
    // Experts that several tokens share would be read several times.
    bool suits = o->experts ? problem->m == 1 || 2 * problem->m * problem->slots <= problem->experts
                            : problem->m <= MOST_VECTOR_ROWS && !(o->format == TILEC_FORMAT_DENSE &&
                                                                  is_by_columns(problem->weights));
    call->by_vector = o->method ? o->method == TILEC_GEMM_VECTOR : possible && suits;
    return NULL;
}

static double workgroups_for(const GemmProblem *problem, Share share) {
    return ceil((double)problem->m / share.rows) * ceil((double)problem->n / share.columns);
}

static int64_t best_splits(const Call *call) {
    const GemmProblem *problem = &call->problem;
    Share share = !call->by_vector                     ? tile_share
                  : problem->storage == STORED_COLUMNS ? column_vector_share
                                                       : row_vector_share;
    double workgroups = workgroups_for(problem, share);
    double wanted = WORKGROUPS_FOR_A_UNIT * tilec_device_compute_units(problem->options->device);
    double splits =
        fmin(round(wanted / fmax(workgroups, 1)), (double)problem->k / share.least_depth);
    return (int64_t)fmax(1, fmin(splits, MOST_SPLITS));
}

static GemmTensor *add_scratch(Call *call, const char *name, const char *type, GemmShape shape) {
    const tilec_gemm_options *o = call->problem.options;
    DLTensor memory = tilec_tensor(o->device, o->workspace, type, 0, NULL);
    GemmTensor *scratch = gemm_add_tensor(&call->problem, name, &memory, shape);
    call->workspace_bytes = workspace_place(&scratch->tensor, call->workspace_bytes);
    return scratch;
}

static tilec_error *start_call(Call *call, const tilec_gemm_options *o, const char *function,
                               bool is_query) {
    GemmProblem *problem = &call->problem;
    TRY(gemm_read_inputs(problem, o, function));
    TRY(choose_method(call));
    bool may_split = (is_query || o->workspace) && !o->experts;
    call->splits = o->splits ? o->splits : may_split ? best_splits(call) : 1;
    call->workspace_bytes = 0;
    call->launches.count = 0;
    if (call->splits > 1)
        add_scratch(call, "parts", o->a->dtype.code == kDLInt ? "i32" : "f32",
                    GEMM_SHAPE(call->splits, problem->m, problem->n));
    if (o->expert_weights)
        call->parts =
            add_scratch(call, "parts", "f32", GEMM_SHAPE(problem->m, problem->slots, problem->n));
    if (o->experts && !call->by_vector) {
        add_scratch(call, "offsets", "i32", GEMM_SHAPE(problem->experts + 1));
        add_scratch(call, "order", "i32", GEMM_SHAPE(problem->m * problem->slots));
    }
    call->input_count = problem->count;
    if (call->workspace_bytes < SIZE_MAX) return NULL;
    return REFUSE("these shapes need more workspace than can exist");
}

tilec_error *tilec_gemm_workspace(const tilec_gemm_options *options, size_t *bytes) {
    if (!bytes) return refuse_null(__func__);
    Call call;
    TRY(start_call(&call, options, __func__, true));
    *bytes = call.workspace_bytes;
    return NULL;
}

// ---- The launches

static tilec_error *add_launch(Call *call, GemmProgram program, const GemmChoice *choice,
                               int argument_count) {
    tilec_kernel *kernel;
    TRY(gemm_kernel(call->problem.options->device, program, choice, &kernel));
    launches_add(&call->launches, kernel, call->problem.arguments, argument_count);
    return NULL;
}

// The fast variants read along the last axis. Returns true if the matrix is now given transposed.
static bool transpose_if_by_columns(GemmTensor *matrix) {
    if (!is_by_columns(matrix)) return false;
    int64_t rows = matrix->shape[0];
    matrix->shape[0] = matrix->shape[1], matrix->shape[1] = rows;
    matrix->strides[0] = matrix->strides[1], matrix->strides[1] = 1;
    return true;
}

// Such a tile reads a quarter less, but has its compute unit to itself. So it needs a long sum to
// hide its start and its end.
static bool suits_wide_tiles(const GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    return has_groups(o->device) && o->a->dtype.bits == 16 && o->c->dtype.bits == 16 &&
           problem->m >= wide_share.rows && problem->k >= wide_share.least_depth &&
           keeps_units_busy(o->device, workgroups_for(problem, wide_share));
}

static tilec_error *plan_product(Call *call) {
    GemmProblem *problem = &call->problem;
    GemmChoice *choice = &problem->choice;
    bool dense = !call->by_vector && problem->options->format == TILEC_FORMAT_DENSE;
    if (dense) {
        choice->values[GEMM_TA] = transpose_if_by_columns(problem->a);
        choice->values[GEMM_TB] = !transpose_if_by_columns(problem->weights);
    }
    if (dense && suits_wide_tiles(problem)) {
        choice->values[GEMM_BM] = wide_share.rows, choice->values[GEMM_BN] = wide_share.columns;
        choice->values[GEMM_BK] = DEEP_STEP, choice->values[GEMM_STAGES] = DEEP_STAGES;
    }
    if (call->by_vector && problem->m == 1)
        choice->values[GEMM_BM] = 1; // which saves the GEMV a search
    GemmProgram program = call->by_vector ? GEMM_VECTOR : dense ? GEMM_DENSE : GEMM_QUANTIZED;
    if (call->splits == 1) return add_launch(call, program, choice, problem->count);

    GemmChoice first = *choice;
    first.values[GEMM_SPLIT] = true;
    first.values[GEMM_BIAS] = first.values[GEMM_ACTIVATION] = first.values[GEMM_RESIDUAL] = 0;
    first.values[GEMM_BK] = DEEP_STEP, first.values[GEMM_STAGES] = DEEP_STAGES;
    TRY(add_launch(call, dense ? GEMM_SPLIT_K : program, &first, call->input_count));
    return add_launch(call, GEMM_SPLIT_K_SUM, choice, problem->count);
}

static tilec_error *plan_experts(Call *call) {
    GemmProblem *problem = &call->problem;
    const GemmChoice *choice = &problem->choice;
    GemmProgram program = call->by_vector ? GEMM_EXPERTS_VECTOR : GEMM_EXPERTS;
    if (!call->by_vector) TRY(add_launch(call, GEMM_SORT_EXPERTS, choice, problem->count));
    if (!problem->options->expert_weights) return add_launch(call, program, choice, problem->count);

    tilec_argument *extra = &problem->arguments[problem->count];
    *extra = tilec_tensor_argument("c", &call->parts->tensor);
    TRY(add_launch(call, program, choice, problem->count + 1));
    *extra = tilec_integer_argument("expert_count", problem->experts);
    return add_launch(call, GEMM_EXPERTS_SUM, choice, problem->count + 1);
}

// A Radeon's vectors may start at any byte, and NVIDIA's may not.
static bool needs_aligned_vectors(const tilec_device *device) {
    return strncmp(tilec_device_target(device), "sm_", strlen("sm_")) == 0;
}

tilec_error *tilec_gemm(const tilec_gemm_options *options, tilec_stream stream) {
    Call call;
    TRY(start_call(&call, options, __func__, false));
    TRY(gemm_read_result(&call.problem));
    TRY(workspace_check(options->workspace, options->workspace_bytes, call.workspace_bytes,
                        "tilec_gemm_workspace"));
    if (call.by_vector && needs_aligned_vectors(options->device))
        gemm_use_whole_rows(&call.problem);
    TRY(options->experts ? plan_experts(&call) : plan_product(&call));
    TRY(launches_prepare(&call.launches));
    return launches_queue(&call.launches, stream);
}
