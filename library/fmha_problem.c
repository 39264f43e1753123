#include "library/fmha_problem.h"

#include "library/errors.h"
#include "library/fmha_refusals.h"
#include "library/launches.h"
#include "support/basics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DEFAULT_P_SCALE = 256, DEFAULT_BLOCK = 128 };
// The decoding kernel takes a forward pass of so few queries, if they have the keys to split.
enum { FEW_QUERIES = 16, ENOUGH_KEYS = 512 };

static const char *const role_names[AXIS_ROLES] = {[AXIS_BATCH] = "batch",
                                                   [AXIS_SEQUENCES] = "sequences",
                                                   [AXIS_OFFSETS] = "sequences + 1",
                                                   [AXIS_HEADS] = "heads",
                                                   [AXIS_KEY_HEADS] = "key heads",
                                                   [AXIS_QUERIES] = "queries",
                                                   [AXIS_KEY_ROWS] = "key rows",
                                                   [AXIS_KEYS] = "keys",
                                                   [AXIS_HEAD_SIZE] = "head size",
                                                   [AXIS_VALUE_SIZE] = "value head size",
                                                   [AXIS_PAGES] = "pages",
                                                   [AXIS_BLOCKS] = "blocks",
                                                   [AXIS_QUERY_BLOCKS] = "blocks of queries",
                                                   [AXIS_KEY_BLOCKS] = "blocks of keys",
                                                   [AXIS_LISTED] = "listed blocks"};

// ---- The list of arguments

const tilec_argument *fmha_argument(const FmhaProblem *problem, const char *name) {
    return find_argument(problem->arguments, problem->argument_count, name);
}

static void add_integer(FmhaProblem *problem, const char *name, int64_t value) {
    problem->arguments[problem->argument_count++] = tilec_integer_argument(name, value);
}

static void add_real(FmhaProblem *problem, const char *name, double value) {
    problem->arguments[problem->argument_count++] = tilec_real_argument(name, value);
}

FmhaTensor *fmha_add_tensor(FmhaProblem *problem, const char *name, const DLTensor *like) {
    FmhaTensor *added = &problem->tensors[problem->tensor_count++];
    added->tensor = *like;
    added->tensor.ndim = 0;
    added->tensor.shape = added->shape;
    added->tensor.strides = added->strides;
    problem->arguments[problem->argument_count++] = tilec_tensor_argument(name, &added->tensor);
    return added;
}

void fmha_add_axis(FmhaTensor *tensor, int64_t size, int64_t stride) {
    tensor->shape[tensor->tensor.ndim] = size;
    tensor->strides[tensor->tensor.ndim++] = stride;
}

// ---- Tensors

typedef enum { REQUIRED = 1, IN_LAYOUT = 2, BROADCAST = 4 } TensorTrait;

// The caller's axes, for a tensor that the kernels take with `roles`. Returns their number.
static int callers_axes(const FmhaProblem *problem, const AxisRole *roles, unsigned traits,
                        AxisRole axes[FMHA_MOST_AXES]) {
    bool swapped = (traits & IN_LAYOUT) && problem->options->layout == TILEC_FMHA_BNHD;
    int count = 0;
    for (int i = 0; roles[i]; i++)
        if (roles[i] != AXIS_BATCH || !problem->options->cu_seqlens_q)
            axes[count++] = roles[swapped && (i == 1 || i == 2) ? 3 - i : i];
    return count;
}

static tilec_error *with_axes(tilec_error *error, const char *name, const AxisRole *axes,
                              int count) {
    error = tilec_error_append(error, "note: with these options, '%s' is [", name);
    for (int i = 0; i < count; i++)
        error = tilec_error_append(error, "%s%s", i ? ", " : "", role_names[axes[i]]);
    return tilec_error_append(error, "]\n");
}

// Learns or checks each axis's size, and finds its stride. A broadcast axis keeps a stride of 0.
static tilec_error *match_axes(FmhaProblem *problem, const char *name, const DLTensor *given,
                               const AxisRole *axes, int count, bool broadcast,
                               int64_t strides[AXIS_ROLES]) {
    if (given->ndim < 0 || given->ndim > count || (given->ndim < count && !broadcast))
        return REFUSE("'%s' has %d axes, not %d", name, given->ndim, count);
    if (given->ndim && !given->shape) return REFUSE("'%s' has no shape", name);
    int64_t in_c_order = 1;
    for (int axis = given->ndim - 1; axis >= 0; axis--) {
        AxisRole role = axes[axis + count - given->ndim];
        int64_t size = given->shape[axis], *known = &problem->sizes[role];
        if (size < 0 || size > INT32_MAX)
            return REFUSE("'%s' has size %" PRId64 " on axis %d", name, size, axis);
        if (*known < 0) *known = size;
        if (size != *known && !(broadcast && size == 1))
            return REFUSE("'%s' has size %" PRId64 " on axis %d, but %s = %" PRId64, name, size,
                          axis, role_names[role], *known);
        if (size == *known) strides[role] = given->strides ? given->strides[axis] : in_c_order;
        if (__builtin_mul_overflow(in_c_order, size, &in_c_order) && !given->strides)
            return REFUSE("'%s' has too many elements", name);
    }
    return NULL;
}

static tilec_error *take(FmhaProblem *problem, const char *name, const DLTensor *given,
                         unsigned traits, const AxisRole *roles) {
    if (!given)
        return traits & REQUIRED ? REFUSE("%s needs '%s'", fmha_call_name(problem), name) : NULL;
    AxisRole axes[FMHA_MOST_AXES];
    int64_t strides[AXIS_ROLES] = {0};
    int count = callers_axes(problem, roles, traits, axes);
    tilec_error *error = match_axes(problem, name, given, axes, count, traits & BROADCAST, strides);
    if (error) return with_axes(error, name, axes, count);
    FmhaTensor *taken = fmha_add_tensor(problem, name, given);
    for (; *roles; roles++) fmha_add_axis(taken, problem->sizes[*roles], strides[*roles]);
    return NULL;
}

#define TAKE(name, traits, ...)                                                                    \
    TRY(take(problem, #name, problem->options->name, traits, AXES(__VA_ARGS__)))
#define LIKE_Q AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES, AXIS_HEAD_SIZE
#define LIKE_O AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES, AXIS_VALUE_SIZE
#define LIKE_SCORES AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES, AXIS_KEYS

static tilec_error *take_keys_and_values(FmhaProblem *problem) {
    const tilec_fmha_options *options = problem->options;
    AxisRole first = options->block_table                 ? AXIS_PAGES
                     : problem->pass == TILEC_FMHA_DECODE ? AXIS_SEQUENCES
                                                          : AXIS_BATCH;
    TAKE(k, REQUIRED | IN_LAYOUT, first, AXIS_KEY_HEADS, AXIS_KEY_ROWS, AXIS_HEAD_SIZE);
    TAKE(v, REQUIRED | IN_LAYOUT, first, AXIS_KEY_HEADS, AXIS_KEY_ROWS, AXIS_VALUE_SIZE);
    TAKE(cache_seqlens, 0, AXIS_SEQUENCES);
    TAKE(block_table, 0, AXIS_SEQUENCES, AXIS_BLOCKS);
    int64_t *sizes = problem->sizes;
    sizes[AXIS_KEYS] = sizes[AXIS_KEY_ROWS] * (options->block_table ? sizes[AXIS_BLOCKS] : 1);
    if (options->cu_seqlens_k && options->max_seqlen_k) sizes[AXIS_KEYS] = options->max_seqlen_k;
    return NULL;
}

static int64_t blocks_in(int64_t rows, int block) {
    return (rows + block - 1) / block;
}

// A list that is read may have any length. One that is built has room for all the `other` blocks.
static tilec_error *take_list(FmhaProblem *problem, const char *const names[2],
                              const DLTensor *counts, const DLTensor *indices, AxisRole own,
                              AxisRole other) {
    unsigned traits = problem->builds_block_mask ? 0 : BROADCAST;
    AxisRole last = problem->builds_block_mask ? other : AXIS_LISTED;
    problem->sizes[AXIS_LISTED] = -1;
    if (indices && indices->ndim < 1) return REFUSE("'%s' has no axes", names[1]);
    TRY(take(problem, names[0], counts, traits, AXES(AXIS_SEQUENCES, AXIS_HEADS, own)));
    return take(problem, names[1], indices, traits, AXES(AXIS_SEQUENCES, AXIS_HEADS, own, last));
}

#define TAKE_LIST(prefix, own, other)                                                              \
    TRY(take_list(problem, (const char *[]){#prefix "_num_blocks", #prefix "_indices"},            \
                  problem->options->prefix##_num_blocks, problem->options->prefix##_indices, own,  \
                  other))

static tilec_error *take_block_mask(FmhaProblem *problem) {
    const DLTensor *counts = problem->options->kv_num_blocks;
    if (!counts) return NULL;
    int64_t *sizes = problem->sizes;
    sizes[AXIS_QUERY_BLOCKS] = blocks_in(problem->longest_query, problem->choice.block_queries);
    sizes[AXIS_KEY_BLOCKS] = blocks_in(sizes[AXIS_KEYS], problem->choice.block_keys);
    if (problem->builds_block_mask && counts->ndim == 3 && counts->shape) {
        if (counts->shape[0] == 1) sizes[AXIS_SEQUENCES] = 1;
        if (counts->shape[1] == 1) sizes[AXIS_HEADS] = sizes[AXIS_KEY_HEADS] = 1;
    }
    TAKE_LIST(kv, AXIS_QUERY_BLOCKS, AXIS_KEY_BLOCKS);
    TAKE_LIST(full_kv, AXIS_QUERY_BLOCKS, AXIS_KEY_BLOCKS);
    if (problem->pass != TILEC_FMHA_BACKWARD && !problem->builds_block_mask) return NULL;
    TAKE_LIST(q, AXIS_KEY_BLOCKS, AXIS_QUERY_BLOCKS);
    TAKE_LIST(full_q, AXIS_KEY_BLOCKS, AXIS_QUERY_BLOCKS);
    return NULL;
}

static tilec_error *take_inputs(FmhaProblem *problem) {
    const tilec_fmha_options *options = problem->options;
    int64_t *sizes = problem->sizes;
    TAKE(cu_seqlens_q, 0, AXIS_OFFSETS);
    TAKE(cu_seqlens_k, 0, AXIS_OFFSETS);
    if (sizes[AXIS_OFFSETS] == 0) return REFUSE("'cu_seqlens_q' needs at least one offset");
    if (options->cu_seqlens_q) sizes[AXIS_BATCH] = 1;
    TAKE(q, REQUIRED | IN_LAYOUT, LIKE_Q);
    sizes[AXIS_SEQUENCES] = options->cu_seqlens_q ? sizes[AXIS_OFFSETS] - 1 : sizes[AXIS_BATCH];
    problem->longest_query = options->max_seqlen_q ? options->max_seqlen_q : sizes[AXIS_QUERIES];
    TRY(take_keys_and_values(problem));
    TAKE(bias, BROADCAST, LIKE_SCORES);
    TAKE(mask, BROADCAST, LIKE_SCORES);
    TAKE(alibi_slopes, BROADCAST, AXIS_SEQUENCES, AXIS_HEADS);
    TAKE(sinks, 0, AXIS_HEADS);
    return take_block_mask(problem);
}

tilec_error *fmha_read_results(FmhaProblem *problem) {
    const tilec_fmha_options *options = problem->options;
    bool backward = problem->pass == TILEC_FMHA_BACKWARD;
    if (!fmha_is_float_or_absent(options->o)) return REFUSE("'o' must have a float type");
    TAKE(o, REQUIRED | IN_LAYOUT, LIKE_O);
    TAKE(lse, backward ? REQUIRED : 0, AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES);
    if (!backward) {
        TAKE(dropout_mask, 0, LIKE_SCORES);
        return NULL;
    }
    if (!fmha_is_float_or_absent(options->dbias)) return REFUSE("'dbias' must have a float type");
    TAKE(dout, REQUIRED | IN_LAYOUT, LIKE_O);
    TAKE(dq, REQUIRED | IN_LAYOUT, LIKE_Q);
    TAKE(dk, REQUIRED | IN_LAYOUT, AXIS_BATCH, AXIS_KEY_HEADS, AXIS_KEY_ROWS, AXIS_HEAD_SIZE);
    TAKE(dv, REQUIRED | IN_LAYOUT, AXIS_BATCH, AXIS_KEY_HEADS, AXIS_KEY_ROWS, AXIS_VALUE_SIZE);
    TAKE(dbias, 0, LIKE_SCORES);
    TAKE(dsinks, 0, AXIS_HEADS);
    TAKE(dlse, 0, AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES);
    TRY(take(problem, "residuals", options->bias ? options->dq : NULL, IN_LAYOUT, AXES(LIKE_Q)));
    return take(problem, "forward_lse", options->dlse ? options->lse : NULL, 0,
                AXES(AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES));
}

// ---- Kernels, features and scalars

bool fmha_has_column_major_values(const FmhaProblem *problem) {
    const DLTensor *v = fmha_argument(problem, "v")->tensor;
    return v->strides[2] == 1 && v->strides[3] != 1 && v->shape[3] != 1;
}

// With few queries, the forward kernel would leave most rows of each tile idle, and read the keys
// once for each head. The decoding kernel has no dropout, int8 or fast variant for a column-major
// V, though, and given tiles may not fit.
static bool uses_decoding_kernel(const FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    if (problem->pass != TILEC_FMHA_FORWARD) return problem->pass == TILEC_FMHA_DECODE;
    const int64_t *sizes = problem->sizes;
    // Unsplit, it has fewer workgroups than the forward kernel.
    bool fills_chip =
        sizes[AXIS_SEQUENCES] * sizes[AXIS_KEY_HEADS] >= tilec_device_compute_units(o->device);
    bool gains = sizes[AXIS_KEYS] >= ENOUGH_KEYS &&
                 (o->split_forward || (sizes[AXIS_HEADS] > sizes[AXIS_KEY_HEADS] && fills_chip));
    bool few = sizes[AXIS_QUERIES] == 1 || (sizes[AXIS_QUERIES] <= FEW_QUERIES && gains);
    return few && !o->cu_seqlens_q && o->dropout_p == 0 && !o->dropout_mask && !o->int8_scores &&
           !o->tile_queries && !o->tile_keys && !fmha_has_column_major_values(problem);
}

static bool heads_share_block_lists(const FmhaProblem *problem) {
    static const char *const names[] = {"kv_num_blocks", "kv_indices", "full_kv_num_blocks",
                                        "full_kv_indices"};
    for (int i = 0; problem->options->kv_indices && i < COUNT(names); i++) {
        const tilec_argument *list = fmha_argument(problem, names[i]);
        if (list && list->tensor->strides[1] != 0) return false;
    }
    return true;
}

static FmhaChoice choice_of(const tilec_fmha_options *o, unsigned features) {
    FmhaChoice choice = {.features = features,
                         .tile_queries = o->tile_queries,
                         .tile_keys = o->tile_keys,
                         .fast_math = o->fast_math,
                         .score_mod = o->score_mod,
                         .mask_mod = o->mask_mod,
                         .functions = o->functions};
    if (o->kv_indices) {
        choice.block_queries = o->block_queries ? o->block_queries : DEFAULT_BLOCK;
        choice.block_keys = o->block_keys ? o->block_keys : DEFAULT_BLOCK;
    }
    return choice;
}

static unsigned features_of(const tilec_fmha_options *o, tilec_fmha_pass pass) {
    bool backward = pass == TILEC_FMHA_BACKWARD;
    return (o->causal ? FMHA_CAUSAL : 0) | (o->top_left ? FMHA_TOP_LEFT : 0) |
           (o->window_left >= 0 || (o->window_right >= 0 && !o->causal) ? FMHA_WINDOW : 0) |
           (o->bias ? FMHA_BIAS : 0) | (o->mask ? FMHA_MASK : 0) |
           (o->alibi_slopes ? FMHA_ALIBI : 0) | (o->softcap > 0 ? FMHA_SOFTCAP : 0) |
           (o->sinks ? FMHA_SINKS : 0) | (o->dropout_p > 0 ? FMHA_DROPOUT : 0) |
           (o->seed_tensor ? FMHA_SEED_TENSOR : 0) | (o->cu_seqlens_q ? FMHA_VARLEN : 0) |
           (o->lse ? FMHA_LSE : 0) | (o->block_table ? FMHA_PAGED : 0) |
           (o->cache_seqlens ? FMHA_LENGTHS : 0) | (backward && o->dbias ? FMHA_DBIAS : 0) |
           (backward && o->atomic ? FMHA_ATOMIC : 0) | (backward && o->dlse ? FMHA_DLSE : 0) |
           (backward && o->bias ? FMHA_RESIDUAL : 0) | (o->fast_dropout ? FMHA_FAST_DROPOUT : 0) |
           (o->kv_indices ? FMHA_BLOCK_MASK : 0) | (o->full_kv_indices ? FMHA_FULL_BLOCKS : 0) |
           (o->q_indices ? FMHA_BACKWARD : 0);
}

static void add_scalars(FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    unsigned features = problem->choice.features;
    add_real(problem, "scale",
             isnan(o->scale) ? 1 / sqrt((double)problem->sizes[AXIS_HEAD_SIZE]) : o->scale);
    if (features & FMHA_VARLEN || problem->builds_block_mask) {
        add_integer(problem, "max_seqlen_q", problem->longest_query);
        add_integer(problem, "max_seqlen_k", problem->sizes[AXIS_KEYS]);
    }
    if (features & FMHA_WINDOW) {
        add_integer(problem, "window_left", o->window_left);
        add_integer(problem, "window_right", o->window_right);
    }
    if (features & FMHA_SOFTCAP) add_real(problem, "softcap", o->softcap);
    if (fmha_is_fp8(o->k->dtype)) {
        add_real(problem, "p_scale", o->p_scale > 0 ? o->p_scale : DEFAULT_P_SCALE);
        add_real(problem, "o_scale", o->o_scale);
    }
    if (o->seed_tensor)
        problem->arguments[problem->argument_count++] =
            tilec_tensor_argument("seed_tensor", o->seed_tensor);
    if (features & FMHA_DROPOUT) fmha_add_dropout(problem);
}

void fmha_add_dropout(FmhaProblem *problem) {
    add_real(problem, "dropout_p", problem->options->dropout_p);
    add_integer(problem, "seed", (int64_t)problem->options->seed);
    add_integer(problem, "offset", (int64_t)problem->options->offset);
}

// The options have grown at their end.
static bool is_size_of_some_version(size_t size) {
    return size == offsetof(tilec_fmha_options, seed_tensor) ||
           size == offsetof(tilec_fmha_options, dlse) ||
           size == offsetof(tilec_fmha_options, split_forward) ||
           size == offsetof(tilec_fmha_options, score_mod) || size == sizeof(tilec_fmha_options);
}

static tilec_error *read_inputs(FmhaProblem *problem, const tilec_fmha_options *options) {
    if (!options) return refuse_null(fmha_call_name(problem));
    if (!is_size_of_some_version(options->size))
        return tilec_error_create(
            TILEC_ERROR_USAGE,
            "%s: the options' 'size' is %zu, not %zu\n"
            "help: start from tilec_fmha_defaults, and use this library's header",
            fmha_call_name(problem), options->size, sizeof *options);
    problem->whole_options = (tilec_fmha_options){0};
    problem->options = options = memcpy(&problem->whole_options, options, options->size);
    // A block mask may be for a cache.
    if (problem->builds_block_mask && (options->block_table || options->cache_seqlens ||
                                       !options->cu_seqlens_q != !options->cu_seqlens_k))
        problem->pass = TILEC_FMHA_DECODE;
    problem->argument_count = problem->tensor_count = 0;
    for (int role = 0; role < AXIS_ROLES; role++) problem->sizes[role] = -1;
    problem->choice = choice_of(options, features_of(options, problem->pass));
    TRY(fmha_check_options(problem));
    TRY(take_inputs(problem));
    problem->decodes = uses_decoding_kernel(problem);
    if (!problem->builds_block_mask) TRY(fmha_check_inputs(problem));
    if (heads_share_block_lists(problem)) problem->choice.features |= FMHA_PACKED;
    add_scalars(problem);
    return NULL;
}

tilec_error *fmha_read_inputs(FmhaProblem *problem, const tilec_fmha_options *options,
                              tilec_fmha_pass pass) {
    problem->pass = pass;
    problem->builds_block_mask = false;
    return read_inputs(problem, options);
}

tilec_error *fmha_read_block_mask(FmhaProblem *problem, const tilec_fmha_options *options) {
    problem->pass = TILEC_FMHA_FORWARD;
    problem->builds_block_mask = true;
    return read_inputs(problem, options);
}
