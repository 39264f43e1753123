#include "library/fmha_problem.h"

#include "library/errors.h"
#include "library/launches.h"
#include "support/basics.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LARGEST_HEAD = 512, LARGEST_BACKWARD_HEAD = 256, DEFAULT_P_SCALE = 256 };

static const char *const pass_names[] = {[TILEC_FMHA_FORWARD] = "tilec_fmha_forward",
                                         [TILEC_FMHA_BACKWARD] = "tilec_fmha_backward",
                                         [TILEC_FMHA_DECODE] = "tilec_fmha_decode"};

static const char *const role_names[AXIS_ROLES] = {
    [AXIS_BATCH] = "batch",           [AXIS_SEQUENCES] = "sequences",
    [AXIS_OFFSETS] = "sequences + 1", [AXIS_HEADS] = "heads",
    [AXIS_KEY_HEADS] = "key heads",   [AXIS_QUERIES] = "queries",
    [AXIS_KEY_ROWS] = "key rows",     [AXIS_KEYS] = "keys",
    [AXIS_HEAD_SIZE] = "head size",   [AXIS_VALUE_SIZE] = "value head size",
    [AXIS_PAGES] = "pages",           [AXIS_BLOCKS] = "blocks"};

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

// ---- Element types

enum { DLPACK_E4M3 = 10, DLPACK_E5M2 = 12 }; // older DLPack headers lack them

static bool same_type(DLDataType a, DLDataType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

static bool is_fp8(DLDataType type) {
    return same_type(type, (DLDataType){DLPACK_E4M3, 8, 1}) ||
           same_type(type, (DLDataType){DLPACK_E5M2, 8, 1});
}

static bool is_f16_or_bf16(DLDataType type) {
    return same_type(type, (DLDataType){kDLFloat, 16, 1}) ||
           same_type(type, (DLDataType){kDLBfloat, 16, 1});
}

static bool is_float_or_absent(const DLTensor *tensor) {
    return !tensor || is_f16_or_bf16(tensor->dtype) || is_fp8(tensor->dtype) ||
           same_type(tensor->dtype, (DLDataType){kDLFloat, 32, 1});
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
        return traits & REQUIRED ? REFUSE("%s needs '%s'", pass_names[problem->pass], name) : NULL;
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
    return NULL;
}

tilec_error *fmha_read_results(FmhaProblem *problem) {
    const tilec_fmha_options *options = problem->options;
    bool backward = problem->pass == TILEC_FMHA_BACKWARD;
    if (!is_float_or_absent(options->o)) return REFUSE("'o' must have a float type");
    TAKE(o, REQUIRED | IN_LAYOUT, LIKE_O);
    TAKE(lse, backward ? REQUIRED : 0, AXIS_BATCH, AXIS_HEADS, AXIS_QUERIES);
    if (!backward) {
        TAKE(dropout_mask, 0, LIKE_SCORES);
        return NULL;
    }
    if (!is_float_or_absent(options->dbias)) return REFUSE("'dbias' must have a float type");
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

// ---- Refusals

typedef struct {
    bool applies;
    const char *complaint;
} Refusal;

static tilec_error *first_refusal(const FmhaProblem *problem, const Refusal *refusals, int count) {
    for (int i = 0; i < count; i++)
        if (refusals[i].applies)
            return REFUSE("%s: %s", pass_names[problem->pass], refusals[i].complaint);
    return NULL;
}

// As an f32.
static bool is_finite(double value) {
    return fabs(value) <= FLT_MAX;
}

static tilec_error *check_options(const FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    bool decode = problem->pass == TILEC_FMHA_DECODE;
    bool backward = problem->pass == TILEC_FMHA_BACKWARD;
    const Refusal refusals[] = {
        {!o->device, "'device' is NULL"},
        {o->layout != TILEC_FMHA_BNHD && o->layout != TILEC_FMHA_BHND, "'layout' is unknown"},
        {!isnan(o->scale) && !is_finite(o->scale), "'scale' must be finite"},
        {o->softcap < 0 || !is_finite(o->softcap), "'softcap' must be finite and not negative"},
        {!(o->dropout_p >= 0 && o->dropout_p < 1 && (float)o->dropout_p < 1),
         "'dropout_p' must be at least 0 and below 1"},
        {o->p_scale < 0 || !is_finite(o->p_scale), "'p_scale' must be finite and not negative"},
        {!is_finite(o->o_scale), "'o_scale' must be finite"},
        {o->max_seqlen_q < 0 || o->max_seqlen_k < 0,
         "'max_seqlen_q' or 'max_seqlen_k' is negative"},
        {o->splits < 0, "'splits' is negative"},
        {o->tile_queries < 0 || o->tile_keys < 0, "'tile_queries' or 'tile_keys' is negative"},
        {o->max_seqlen_q && !o->cu_seqlens_q, "'max_seqlen_q' needs 'cu_seqlens_q'"},
        {o->max_seqlen_k && !o->cu_seqlens_k, "'max_seqlen_k' needs 'cu_seqlens_k'"},
        {!decode && !o->cu_seqlens_q != !o->cu_seqlens_k,
         "'cu_seqlens_q' and 'cu_seqlens_k' go together"},
        {!decode && o->block_table, "'block_table' is supported only by tilec_fmha_decode"},
        {!decode && o->cache_seqlens, "'cache_seqlens' is supported only by tilec_fmha_decode"},
        {!decode && o->splits > 1, "'splits' is supported only by tilec_fmha_decode"},
        {decode && o->cu_seqlens_k, "'cu_seqlens_k' is not supported; give 'cache_seqlens'"},
        {decode && (o->dropout_p > 0 || o->dropout_mask), "dropout is not supported"},
        {backward && o->dbias && !o->bias, "'dbias' needs 'bias'"},
        {backward && o->dbias && o->atomic, "'dbias' is not supported with 'atomic'"},
        {backward && o->dsinks && !o->sinks, "'dsinks' needs 'sinks'"},
    };
    return first_refusal(problem, refusals, COUNT(refusals));
}

static tilec_error *check_inputs(const FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    const int64_t *sizes = problem->sizes;
    DLDataType q = o->q->dtype, k = o->k->dtype;
    bool backward = problem->pass == TILEC_FMHA_BACKWARD;
    bool widened = problem->decodes && is_fp8(k) && !is_fp8(q);
    int64_t d = sizes[AXIS_HEAD_SIZE], dv = sizes[AXIS_VALUE_SIZE];
    const Refusal refusals[] = {
        {!is_f16_or_bf16(q) && !is_fp8(q), "'q' must be f16, bf16, e4m3 or e5m2"},
        {!same_type(k, q) && !widened, "'k' must have the type of 'q', unless it is an fp8 cache"},
        {!same_type(o->v->dtype, k), "'v' must have the type of 'k'"},
        {!is_float_or_absent(o->bias), "'bias' must have a float type; a boolean one is a 'mask'"},
        {backward && is_fp8(q), "fp8 is not supported"},
        {!is_fp8(k) && (o->p_scale != 0 || o->o_scale != 1), "'p_scale' and 'o_scale' need fp8"},
        {d < 1 || dv < 1, "a head size is 0"},
        {backward && (d > LARGEST_BACKWARD_HEAD || dv > LARGEST_BACKWARD_HEAD),
         "a head size above 256 is not supported"},
        {d > LARGEST_HEAD || dv > LARGEST_HEAD, "a head size above 512 is not supported"},
        {!sizes[AXIS_KEY_HEADS] || sizes[AXIS_HEADS] % sizes[AXIS_KEY_HEADS],
         "the heads of 'q' must be a multiple of the heads of 'k'"},
        {problem->longest_query + sizes[AXIS_KEYS] >= INT32_MAX / 2,
         "the queries and keys of a sequence must number under 2^30"},
    };
    return first_refusal(problem, refusals, COUNT(refusals));
}

// ---- Kernels, features and scalars

bool fmha_has_column_major_values(const FmhaProblem *problem) {
    const DLTensor *v = fmha_argument(problem, "v")->tensor;
    return v->strides[2] == 1 && v->strides[3] != 1 && v->shape[3] != 1;
}

// With one query, the forward kernel would leave all but one row of each tile idle. The decoding
// kernel has no dropout or fast variant for a column-major V, though, and given tiles may not fit.
static bool uses_decoding_kernel(const FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    if (problem->pass != TILEC_FMHA_FORWARD) return problem->pass == TILEC_FMHA_DECODE;
    return problem->sizes[AXIS_QUERIES] == 1 && !o->cu_seqlens_q && o->dropout_p == 0 &&
           !o->dropout_mask && !o->tile_queries && !o->tile_keys &&
           !fmha_has_column_major_values(problem);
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
           (backward && o->bias ? FMHA_RESIDUAL : 0);
}

static void add_scalars(FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    unsigned features = problem->choice.features;
    add_real(problem, "scale",
             isnan(o->scale) ? 1 / sqrt((double)problem->sizes[AXIS_HEAD_SIZE]) : o->scale);
    if (features & FMHA_VARLEN) {
        add_integer(problem, "max_seqlen_q", problem->longest_query);
        add_integer(problem, "max_seqlen_k", problem->sizes[AXIS_KEYS]);
    }
    if (features & FMHA_WINDOW) {
        add_integer(problem, "window_left", o->window_left);
        add_integer(problem, "window_right", o->window_right);
    }
    if (features & FMHA_SOFTCAP) add_real(problem, "softcap", o->softcap);
    if (is_fp8(o->k->dtype)) {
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
           size == sizeof(tilec_fmha_options);
}

tilec_error *fmha_read_inputs(FmhaProblem *problem, const tilec_fmha_options *options,
                              tilec_fmha_pass pass) {
    if (!options) return refuse_null(pass_names[pass]);
    if (!is_size_of_some_version(options->size))
        return tilec_error_create(
            TILEC_ERROR_USAGE,
            "%s: the options' 'size' is %zu, not %zu\n"
            "help: start from tilec_fmha_defaults, and use this library's header",
            pass_names[pass], options->size, sizeof *options);
    problem->whole_options = (tilec_fmha_options){0};
    problem->options = options = memcpy(&problem->whole_options, options, options->size);
    problem->pass = pass;
    problem->argument_count = problem->tensor_count = 0;
    for (int role = 0; role < AXIS_ROLES; role++) problem->sizes[role] = -1;
    problem->choice = (FmhaChoice){features_of(options, pass), options->tile_queries,
                                   options->tile_keys, options->fast_math};
    TRY(check_options(problem));
    TRY(take_inputs(problem));
    problem->decodes = uses_decoding_kernel(problem);
    TRY(check_inputs(problem));
    add_scalars(problem);
    return NULL;
}
