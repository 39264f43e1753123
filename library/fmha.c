// The passes of attention, each as a list of launches.
#include "library/errors.h"
#include "library/fmha_lengths.h"
#include "library/fmha_refusals.h"
#include "library/kernels.h"
#include "library/launches.h"
#include "support/basics.h"

#include <math.h>
#include <string.h>

// Decoding aims at this many workgroups, or at a few for each compute unit if that is more.
#define WORKGROUPS_FOR_A_UNIT 2.5
enum { WANTED_WORKGROUPS = 256, FEWEST_KEYS_IN_A_SPLIT = 256, MOST_SPLITS = 64 };
// A tall tile fits beside small heads, and beside those that are read in slices.
enum {
    SHORT_DECODE_TILE = 16,
    TALL_DECODE_TILE = 64,
    LARGEST_SMALL_HEAD = 128,
    LARGEST_WHOLE_HEAD = 256
};
// Where it was measured to pay. A shorter walk does not hide the workgroup's start and end.
enum { THREE_GROUPS_QUERIES = 192, THREE_GROUPS_HEAD = 128, THREE_GROUPS_LENGTH = 2048 };
enum { DECODE_TILE_KEYS = 64, RESIDUAL_TILE = 32 };      // the kernels' defaults
enum { QUERIES_TO_A_SCALE = 128, KEYS_TO_A_SCALE = 64 }; // likewise

typedef struct {
    FmhaProblem problem;
    size_t workspace_bytes; // SIZE_MAX if they overflow
    size_t needed_bytes;    // with fewer than workspace_bytes, the keys are not split
    Launches launches;
    uint64_t function_arguments_used; // a bit for each
} Call;

static void add_function_arguments(Call *call) {
    const tilec_fmha_options *options = call->problem.options;
    int last = call->launches.count - 1;
    tilec_call *launch = &call->launches.calls[last];
    const char *name;
    for (int i = 0; (name = tilec_kernel_argument(launch->kernel, i, NULL)); i++) {
        const tilec_argument *given =
            find_argument(options->function_arguments, options->function_argument_count, name);
        if (!given || fmha_argument(&call->problem, name)) continue;
        call->launches.arguments[last][launch->count++] = *given;
        call->function_arguments_used |= UINT64_C(1) << (given - options->function_arguments);
    }
}

static tilec_error *add_chosen_launch(Call *call, FmhaProgram program, FmhaChoice choice) {
    const FmhaProblem *problem = &call->problem;
    tilec_kernel *kernel;
    TRY(fmha_kernel(problem->options->device, program, choice, &kernel));
    launches_add(&call->launches, kernel, problem->arguments, problem->argument_count);
    if (problem->options->function_argument_count && fmha_takes_functions(program))
        add_function_arguments(call);
    return NULL;
}

static tilec_error *add_launch(Call *call, FmhaProgram program) {
    return add_chosen_launch(call, program, call->problem.choice);
}

static tilec_error *check_function_arguments(const Call *call) {
    const tilec_fmha_options *options = call->problem.options;
    for (int i = 0; i < options->function_argument_count; i++) {
        if (call->function_arguments_used >> i & 1) continue;
        // A misspelt function is the better explanation, and only compiling finds it.
        TRY(tilec_prepare_all(call->launches.calls, call->launches.count));
        return REFUSE("%s: '%s' is no argument of 'score_mod' or 'mask_mod', or is given twice",
                      fmha_call_name(&call->problem), options->function_arguments[i].name);
    }
    return NULL;
}

// The largest of `tile` and its halves that a block is a whole number of.
static int tile_within(int block, int tile) {
    while (block % tile) tile /= 2;
    return tile;
}

// ---- The workspace

// A tensor in C order.
static void add_typed_scratch(Call *call, const char *name, const char *type,
                              const AxisRole *roles) {
    FmhaProblem *problem = &call->problem;
    DLTensor memory =
        tilec_tensor(problem->options->device, problem->options->workspace, type, 0, NULL);
    FmhaTensor *scratch = fmha_add_tensor(problem, name, &memory);
    for (; *roles; roles++) fmha_add_axis(scratch, problem->sizes[*roles], 0);
    call->workspace_bytes = workspace_place(&scratch->tensor, call->workspace_bytes);
}

static void add_scratch(Call *call, const char *name, const AxisRole *roles) {
    add_typed_scratch(call, name, "f32", roles);
}

static void add_int8_scratch(Call *call) {
    int64_t *sizes = call->problem.sizes;
    sizes[AXIS_QUERY_BLOCKS] =
        (call->problem.longest_query + QUERIES_TO_A_SCALE - 1) / QUERIES_TO_A_SCALE;
    sizes[AXIS_KEY_BLOCKS] = (sizes[AXIS_KEYS] + KEYS_TO_A_SCALE - 1) / KEYS_TO_A_SCALE;
    add_typed_scratch(call, "q_int8", "i8",
                      AXES(AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES, AXIS_HEAD_SIZE));
    add_typed_scratch(call, "k_int8", "i8",
                      AXES(AXIS_BATCH, AXIS_KEY_HEADS, AXIS_KEY_ROWS, AXIS_HEAD_SIZE));
    add_scratch(call, "q_scales", AXES(AXIS_SEQUENCES, AXIS_HEADS, AXIS_QUERY_BLOCKS));
    add_scratch(call, "k_scales", AXES(AXIS_SEQUENCES, AXIS_KEY_HEADS, AXIS_KEY_BLOCKS));
    add_scratch(call, "q_shifts", AXES(AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES));
    add_scratch(call, "key_means", AXES(AXIS_SEQUENCES, AXIS_KEY_HEADS, AXIS_HEAD_SIZE));
}

// A tile's rows are the queries of all the heads that share a key head and block lists.
static void choose_decode_shape(FmhaProblem *problem) {
    int64_t *sizes = problem->sizes;
    FmhaChoice *choice = &problem->choice;
    int64_t packs = sizes[choice->features & FMHA_PACKED ? AXIS_KEY_HEADS : AXIS_HEADS];
    int64_t rows = packs ? problem->longest_query * (sizes[AXIS_HEADS] / packs) : 0;
    int head = max_int((int)sizes[AXIS_HEAD_SIZE], (int)sizes[AXIS_VALUE_SIZE]);
    bool tall =
        rows > TALL_DECODE_TILE / 2 && (head <= LARGEST_SMALL_HEAD || head > LARGEST_WHOLE_HEAD);
    int *tile = &choice->tile_queries;
    if (!*tile)
        *tile = tile_within(choice->block_queries, tall ? TALL_DECODE_TILE : SHORT_DECODE_TILE);
    if (!choice->tile_keys && choice->block_keys)
        choice->tile_keys = tile_within(choice->block_keys, DECODE_TILE_KEYS);
    // Two workgroups then still fit on a unit, and their loads take no registers.
    if (has_groups(problem->options->device) && head <= LARGEST_SMALL_HEAD)
        choice->decode_stages = 2;
    double workgroups = ceil((double)rows / *tile) * (double)packs * (double)sizes[AXIS_SEQUENCES];
    int compute_units = tilec_device_compute_units(problem->options->device);
    double wanted = fmax(WANTED_WORKGROUPS, WORKGROUPS_FOR_A_UNIT * compute_units);
    double splits =
        fmin(wanted / fmax(workgroups, 1), (double)sizes[AXIS_KEYS] / FEWEST_KEYS_IN_A_SPLIT);
    bool may_split = problem->pass == TILEC_FMHA_DECODE || problem->options->split_forward;
    sizes[AXIS_SPLITS] = may_split ? problem->options->splits : 1;
    if (!sizes[AXIS_SPLITS]) sizes[AXIS_SPLITS] = (int64_t)fmax(1, fmin(splits, MOST_SPLITS));
}

static tilec_error *start_call(Call *call, const tilec_fmha_options *options,
                               tilec_fmha_pass pass) {
    call->workspace_bytes = 0;
    call->launches.count = 0;
    call->function_arguments_used = 0;
    TRY(fmha_read_inputs(&call->problem, options, pass));
    if (call->problem.decodes) choose_decode_shape(&call->problem);
    if (call->problem.sizes[AXIS_SPLITS] > 1) {
        add_scratch(call, "partial_o",
                    AXES(AXIS_SPLITS, AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES, AXIS_VALUE_SIZE));
        add_scratch(call, "partial_lse", AXES(AXIS_SPLITS, AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES));
    }
    if (call->problem.choice.features & FMHA_ATOMIC)
        add_scratch(call, "dq_sum", AXES(AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES, AXIS_HEAD_SIZE));
    if (pass == TILEC_FMHA_BACKWARD)
        add_scratch(call, "delta", AXES(AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES));
    if (call->problem.options->int8_scores) add_int8_scratch(call);
    bool splits_several =
        pass == TILEC_FMHA_FORWARD && call->problem.decodes && call->problem.longest_query > 1;
    call->needed_bytes = splits_several ? 0 : call->workspace_bytes;
    if (call->problem.sizes[AXIS_SPLITS] > 1 && options->bias) {
        call->problem.choice.features |= FMHA_RESIDUAL;
        add_scratch(call, "partial_residual",
                    AXES(AXIS_SPLITS, AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES));
    }
    if (call->workspace_bytes < SIZE_MAX) return NULL;
    return REFUSE("these shapes need more workspace than can exist");
}

tilec_error *tilec_fmha_workspace(const tilec_fmha_options *options, tilec_fmha_pass pass,
                                  size_t *bytes) {
    if (!options || !bytes) return refuse_null(__func__);
    if (pass < TILEC_FMHA_FORWARD || pass > TILEC_FMHA_DECODE)
        return tilec_error_create(TILEC_ERROR_USAGE, "attention has no pass %d", (int)pass);
    Call call;
    TRY(start_call(&call, options, pass));
    *bytes = call.workspace_bytes;
    return NULL;
}

// ---- The passes

// The fast variant reads along the last axis, so a column-major V is given transposed.
static void transpose_values(FmhaProblem *problem) {
    tilec_argument *argument = (tilec_argument *)fmha_argument(problem, "v");
    const DLTensor *v = argument->tensor;
    argument->name = "";
    FmhaTensor *transposed = fmha_add_tensor(problem, "v_columns", v);
    static const int order[] = {0, 1, 3, 2};
    for (int i = 0; i < COUNT(order); i++)
        fmha_add_axis(transposed, v->shape[order[i]], v->strides[order[i]]);
    problem->choice.features |= FMHA_V_COLUMNS;
}

static tilec_error *plan_quantizing(Call *call) {
    FmhaProblem *problem = &call->problem;
    TRY(add_launch(call, FMHA_KEY_MEANS));
    TRY(add_launch(call, FMHA_QUANTIZE));
    ((tilec_argument *)fmha_argument(problem, "q_int8"))->name = "q";
    ((tilec_argument *)fmha_argument(problem, "k_int8"))->name = "k";
    return NULL;
}

// Three groups of waves then share each tile of keys, but have a compute unit to themselves.
static bool suits_three_groups(const FmhaProblem *problem) {
    const int64_t *sizes = problem->sizes;
    const FmhaChoice *choice = &problem->choice;
    const tilec_fmha_options *o = problem->options;
    // The last two mean nothing to such a pass.
    unsigned plain = FMHA_CAUSAL | FMHA_TOP_LEFT | FMHA_LSE | FMHA_FAST_DROPOUT | FMHA_PACKED;
    bool is_plain = !(choice->features & ~plain) && !choice->score_mod && !choice->mask_mod &&
                    !o->int8_scores && !choice->tile_queries && !choice->tile_keys;
    int64_t keys_seen = sizes[AXIS_KEYS] / (choice->features & FMHA_CAUSAL ? 2 : 1);
    double workgroups = ceil((double)sizes[AXIS_QUERIES] / THREE_GROUPS_QUERIES) *
                        (double)sizes[AXIS_HEADS] * (double)sizes[AXIS_BATCH];
    return has_groups(o->device) && is_plain && o->q->dtype.bits == 16 &&
           sizes[AXIS_HEAD_SIZE] == THREE_GROUPS_HEAD &&
           sizes[AXIS_VALUE_SIZE] == THREE_GROUPS_HEAD && keys_seen >= THREE_GROUPS_LENGTH &&
           sizes[AXIS_QUERIES] >= THREE_GROUPS_LENGTH && keeps_units_busy(o->device, workgroups);
}

static tilec_error *plan_forward(Call *call) {
    FmhaProblem *problem = &call->problem;
    if (problem->options->int8_scores) TRY(plan_quantizing(call));
    if (fmha_has_column_major_values(problem)) transpose_values(problem);
    if (suits_three_groups(problem)) problem->choice.tile_queries = THREE_GROUPS_QUERIES;
    TRY(add_launch(call, FMHA_FORWARD));
    if (!problem->options->dropout_mask) return NULL;
    fmha_add_dropout(problem);
    return add_launch(call, FMHA_DROPOUT_MASK);
}

// Gives the decoding kernel its result `name`: the workspace's part, or the caller's as one split.
static void bind_split_result(FmhaProblem *problem, const char *name, const char *partial_name) {
    const tilec_argument *partial = fmha_argument(problem, partial_name);
    const tilec_argument *result = partial ? partial : fmha_argument(problem, name);
    if (!result) return;
    FmhaTensor *splits = fmha_add_tensor(problem, name, result->tensor);
    if (!partial) fmha_add_axis(splits, 1, 0);
    for (int axis = 0; axis < result->tensor->ndim; axis++)
        fmha_add_axis(splits, result->tensor->shape[axis], result->tensor->strides[axis]);
}

static tilec_error *plan_decode(Call *call) {
    FmhaProblem *problem = &call->problem;
    bool split = problem->sizes[AXIS_SPLITS] > 1;
    int callers_arguments = problem->argument_count;
    unsigned callers_features = problem->choice.features;
    bind_split_result(problem, "o", "partial_o");
    bind_split_result(problem, "lse", "partial_lse");
    if (split) problem->choice.features |= FMHA_LSE;
    TRY(add_launch(call, FMHA_DECODE));
    problem->argument_count = callers_arguments;
    problem->choice.features = callers_features;
    return split ? add_launch(call, FMHA_COMBINE) : NULL;
}

static tilec_error *plan_residuals(Call *call) {
    FmhaChoice choice = call->problem.choice;
    if (!choice.tile_queries && choice.block_queries)
        choice.tile_queries = tile_within(choice.block_queries, RESIDUAL_TILE);
    if (!choice.tile_keys && choice.block_keys)
        choice.tile_keys = tile_within(choice.block_keys, RESIDUAL_TILE);
    return add_chosen_launch(call, FMHA_BACKWARD_RESIDUAL, choice);
}

static tilec_error *plan_backward(Call *call) {
    const tilec_fmha_options *options = call->problem.options;
    TRY(add_launch(call, FMHA_BACKWARD_PREPARE));
    if (call->problem.choice.features & FMHA_RESIDUAL) TRY(plan_residuals(call));
    TRY(add_launch(call, FMHA_BACKWARD_DKDV));
    if (options->dsinks) TRY(add_launch(call, FMHA_BACKWARD_SINKS));
    // Last, since it overwrites the residuals.
    return add_launch(call, options->atomic ? FMHA_BACKWARD_FINISH : FMHA_BACKWARD_DQ);
}

static tilec_error *plan(Call *call) {
    if (call->problem.decodes) return plan_decode(call);
    return call->problem.pass == TILEC_FMHA_FORWARD ? plan_forward(call) : plan_backward(call);
}

static tilec_error *run(const tilec_fmha_options *options, tilec_fmha_pass pass,
                        tilec_stream stream) {
    Call call;
    TRY(start_call(&call, options, pass));
    // A program that computes the size itself may have left no room for the residuals, or for the
    // splits of a forward pass with several queries.
    size_t given = options->workspace ? options->workspace_bytes : 0;
    if (given >= call.needed_bytes && given < call.workspace_bytes) {
        tilec_fmha_options unsplit = call.problem.whole_options;
        unsplit.splits = 1;
        unsplit.split_forward = false;
        TRY(start_call(&call, &unsplit, pass));
    }
    TRY(fmha_read_results(&call.problem));
    TRY(workspace_check(options->workspace, options->workspace_bytes, call.workspace_bytes,
                        "tilec_fmha_workspace"));
    TRY(tilec_fmha_pending_error(options->device));
    TRY(plan(&call));
    TRY(check_function_arguments(&call));
    TRY(launches_prepare(&call.launches));
    TRY(fmha_check_lengths(&call.problem, stream));
    return launches_queue(&call.launches, stream);
}

tilec_error *tilec_fmha_forward(const tilec_fmha_options *options, tilec_stream stream) {
    return run(options, TILEC_FMHA_FORWARD, stream);
}

tilec_error *tilec_fmha_backward(const tilec_fmha_options *options, tilec_stream stream) {
    return run(options, TILEC_FMHA_BACKWARD, stream);
}

tilec_error *tilec_fmha_decode(const tilec_fmha_options *options, tilec_stream stream) {
    return run(options, TILEC_FMHA_DECODE, stream);
}

// The options may hold the score function's arguments too, so none is refused as unused.
tilec_error *tilec_fmha_build_block_mask(const tilec_fmha_options *options, tilec_stream stream) {
    Call call;
    call.launches.count = 0;
    call.function_arguments_used = 0;
    TRY(fmha_read_block_mask(&call.problem, options));
    TRY(add_launch(&call, FMHA_BUILD_BLOCK_MASK));
    return launches_queue(&call.launches, stream);
}
