#include "library/gemm_problem.h"

#include "library/errors.h"
#include "support/basics.h"

#include <inttypes.h>

enum { BLOCK = 32, SUPER_BLOCK = 256, CODES_IN_A_WORD = 8, VECTOR_BYTES = 16 };
// A GROUP that holds any K, so that one kernel serves them all.
enum { ONE_GROUP = 1 << 30 };

// As in gemm/formats.tile.
static const struct {
    const char *name;
    GemmStorage storage;
    int depth_unit; // K is a multiple of it; of blocks, it is their length
    int block_bytes;
    bool has_scales; // in a tensor of their own
} formats[] = {
    [TILEC_FORMAT_DENSE] = {"DENSE", STORED_MATRIX, 1, 0, false},
    [TILEC_FORMAT_INT4] = {"INT4", STORED_BLOCKS, BLOCK, 16, true},
    [TILEC_FORMAT_Q4_0] = {"Q4_0", STORED_BLOCKS, BLOCK, 18, false},
    [TILEC_FORMAT_Q8_0] = {"Q8_0", STORED_BLOCKS, BLOCK, 34, false},
    [TILEC_FORMAT_MXFP4_GGUF] = {"MXFP4_GGUF", STORED_BLOCKS, BLOCK, 17, false},
    [TILEC_FORMAT_MXFP4] = {"MXFP4", STORED_BLOCKS, BLOCK, 16, true},
    [TILEC_FORMAT_Q5_0] = {"Q5_0", STORED_BLOCKS, BLOCK, 22, false},
    [TILEC_FORMAT_IQ4_NL] = {"IQ4_NL", STORED_BLOCKS, BLOCK, 18, false},
    [TILEC_FORMAT_Q4_K] = {"Q4_K", STORED_BLOCKS, SUPER_BLOCK, 144, false},
    [TILEC_FORMAT_Q5_K] = {"Q5_K", STORED_BLOCKS, SUPER_BLOCK, 176, false},
    [TILEC_FORMAT_Q6_K] = {"Q6_K", STORED_BLOCKS, SUPER_BLOCK, 210, false},
    [TILEC_FORMAT_FP8_BLOCKS] = {"FP8_BLOCKS", STORED_MATRIX, 1, 0, true},
    [TILEC_FORMAT_AWQ] = {"AWQ", STORED_COLUMNS, CODES_IN_A_WORD, 0, true},
    [TILEC_FORMAT_GPTQ] = {"GPTQ", STORED_COLUMNS, CODES_IN_A_WORD, 0, true},
    [TILEC_FORMAT_GPTQ_V2] = {"GPTQ_V2", STORED_COLUMNS, CODES_IN_A_WORD, 0, true},
};

// ---- Tensors

GemmTensor *gemm_add_tensor(GemmProblem *problem, const char *name, const DLTensor *like,
                            GemmShape shape) {
    GemmTensor *added = &problem->tensors[problem->count];
    *added = (GemmTensor){.tensor = *like};
    added->tensor.ndim = shape.rank;
    added->tensor.shape = added->shape;
    added->tensor.strides = added->strides;
    for (int axis = 0; axis < shape.rank; axis++) added->shape[axis] = shape.sizes[axis];
    problem->arguments[problem->count++] = tilec_tensor_argument(name, &added->tensor);
    return added;
}

static GemmTensor *last_added(GemmProblem *problem) {
    return &problem->tensors[problem->count - 1];
}

static bool has_type(const DLTensor *tensor, const char *type) {
    DLDataType wanted = tilec_tensor(NULL, NULL, type, 0, NULL).dtype, given = tensor->dtype;
    return given.code == wanted.code && given.bits == wanted.bits && given.lanes == wanted.lanes;
}

static bool same_type(const DLTensor *a, const DLTensor *b) {
    return a->dtype.code == b->dtype.code && a->dtype.bits == b->dtype.bits;
}

bool gemm_has_wide_floats(const GemmProblem *problem) {
    const DLTensor *a = problem->options->a;
    return has_type(a, "f16") || has_type(a, "bf16") || has_type(a, "f32");
}

static tilec_error *check_axes(const char *name, const DLTensor *given, int least, int most) {
    if (!given) return REFUSE("tilec_gemm needs '%s'", name);
    if (given->ndim < least || given->ndim > most)
        return REFUSE("'%s' has %d axes, not %d", name, given->ndim, least);
    if (!given->shape) return REFUSE("'%s' has no shape", name);
    for (int axis = 0; axis < given->ndim; axis++)
        if (given->shape[axis] < 0 || given->shape[axis] > INT32_MAX)
            return REFUSE("'%s' has size %" PRId64 " on axis %d", name, given->shape[axis], axis);
    return NULL;
}

static tilec_error *with_shape(tilec_error *error, const GemmProblem *problem, const char *name,
                               GemmShape shape) {
    error = tilec_error_append(
        error, "note: for %s with M = %" PRId64 ", N = %" PRId64 " and K = %" PRId64 ", '%s' is [",
        formats[problem->options->format].name, problem->m, problem->n, problem->k, name);
    for (int axis = 0; axis < shape.rank; axis++)
        error = tilec_error_append(error, "%s%" PRId64, axis ? ", " : "", shape.sizes[axis]);
    return tilec_error_append(error, "]\n");
}

// Checks the caller's tensor `name`, and gives it to the kernels as `argument`. `type` may be NULL.
static tilec_error *take(GemmProblem *problem, const char *name, const char *argument,
                         const DLTensor *given, const char *type, GemmShape shape) {
    tilec_error *error = check_axes(name, given, shape.rank, shape.rank);
    for (int axis = 0; !error && axis < shape.rank; axis++)
        if (given->shape[axis] != shape.sizes[axis])
            error = REFUSE("'%s' has size %" PRId64 " on axis %d", name, given->shape[axis], axis);
    if (error) return with_shape(error, problem, name, shape);
    if (type && !has_type(given, type)) return REFUSE("'%s' must be %s", name, type);
    GemmTensor *taken = gemm_add_tensor(problem, argument, given, shape);
    int64_t in_c_order = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        taken->strides[axis] = given->strides ? given->strides[axis] : in_c_order;
        if (__builtin_mul_overflow(in_c_order, shape.sizes[axis], &in_c_order))
            return REFUSE("'%s' has too many elements", name);
    }
    return NULL;
}

// With an axis for the experts in front, if there are any.
static GemmShape for_each_expert(const GemmProblem *problem, GemmShape shape) {
    if (!problem->options->experts) return shape;
    GemmShape stacked = {shape.rank + 1, {problem->experts}};
    for (int axis = 0; axis < shape.rank; axis++) stacked.sizes[axis + 1] = shape.sizes[axis];
    return stacked;
}

#define EACH_EXPERT(...) for_each_expert(problem, GEMM_SHAPE(__VA_ARGS__))

// ---- The options

static tilec_error *check_options(const tilec_gemm_options *o) {
    if (!o->device) return REFUSE("tilec_gemm needs 'device'");
    if ((unsigned)o->format >= COUNT(formats)) return REFUSE("there is no 'format' %d", o->format);
    if ((unsigned)o->activation > TILEC_ACTIVATION_SILU)
        return REFUSE("there is no 'activation' %d", o->activation);
    if ((unsigned)o->method > TILEC_GEMM_TILES) return REFUSE("there is no 'method' %d", o->method);
    if (o->splits < 0) return REFUSE("'splits' is %d, but cannot be negative", o->splits);
    if (o->group != -1 && (o->group <= 0 || o->group % BLOCK))
        return REFUSE("'group' is %d, but must be a multiple of %d, or -1", o->group, BLOCK);
    const char *format = formats[o->format].name;
    bool in_columns = formats[o->format].storage == STORED_COLUMNS;
    if (o->scales && !formats[o->format].has_scales) return REFUSE("%s has no 'scales'", format);
    if (o->zeros && !in_columns && o->format != TILEC_FORMAT_INT4)
        return REFUSE("%s has no 'zeros'", format);
    if (o->g_idx && (!in_columns || o->format == TILEC_FORMAT_AWQ))
        return REFUSE("%s has no 'g_idx'", format);
    if (!o->a_scale != !o->b_scale) return REFUSE("'a_scale' and 'b_scale' go together");
    if (o->a_scale && (o->format != TILEC_FORMAT_DENSE || o->experts))
        return REFUSE("'a_scale' and 'b_scale' are supported only for DENSE, without 'experts'");
    if (o->expert_weights && !o->experts) return REFUSE("'expert_weights' needs 'experts'");
    if (o->experts && o->splits > 1) return REFUSE("'splits' is not supported with 'experts'");
    if (o->experts && o->residual && !o->expert_weights)
        return REFUSE("with 'experts', 'residual' needs 'expert_weights'");
    return NULL;
}

static tilec_error *find_sizes(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    int stacked = o->experts != NULL, unit = formats[o->format].depth_unit;
    TRY(check_axes("a", o->a, 2, 2 + stacked));
    TRY(check_axes("b", o->b, 2 + stacked, 2 + stacked + (problem->storage == STORED_BLOCKS)));
    if (stacked) TRY(check_axes("experts", o->experts, 2, 2));
    problem->m = o->a->shape[0];
    problem->k = o->a->shape[o->a->ndim - 1];
    problem->n = o->b->shape[stacked + (problem->storage == STORED_COLUMNS)] *
                 (o->format == TILEC_FORMAT_AWQ ? CODES_IN_A_WORD : 1);
    problem->experts = stacked ? o->b->shape[0] : 1;
    problem->slots = stacked ? o->experts->shape[1] : 1;
    if (problem->k % unit)
        return REFUSE("%s needs K to be a multiple of %d, but 'a' has %" PRId64 " columns",
                      formats[o->format].name, unit, problem->k);
    if (problem->storage == STORED_COLUMNS && problem->n % CODES_IN_A_WORD)
        return REFUSE("%s needs N to be a multiple of %d, but 'b' has %" PRId64 " columns",
                      formats[o->format].name, CODES_IN_A_WORD, problem->n);
    if (!problem->slots) return REFUSE("'experts' must give each row at least one expert");
    if (problem->m * problem->slots > INT32_MAX) return REFUSE("'experts' has too many elements");
    return NULL;
}

// ---- The weights

static int64_t groups_in(const GemmProblem *problem, int64_t size) {
    int group = problem->choice.values[GEMM_GROUP];
    return (size + group - 1) / group;
}

// A row of blocks may come with an axis for them, or as a row of bytes.
static tilec_error *take_blocks(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    int64_t bytes = formats[o->format].block_bytes;
    int64_t blocks = problem->k / formats[o->format].depth_unit;
    GemmShape split = EACH_EXPERT(problem->n, blocks, bytes);
    if (o->b->ndim == split.rank) return take(problem, "b", "w", o->b, "u8", split);
    TRY(take(problem, "b", "w", o->b, "u8", EACH_EXPERT(problem->n, blocks * bytes)));
    GemmTensor *w = last_added(problem);
    int last = w->tensor.ndim++;
    w->shape[last - 1] = blocks, w->shape[last] = bytes;
    w->strides[last] = w->strides[last - 1];
    if (!__builtin_mul_overflow(w->strides[last], bytes, &w->strides[last - 1])) return NULL;
    return REFUSE("the last stride of 'b' is too large");
}

static tilec_error *take_codes(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    int64_t n = problem->n, k = problem->k;
    if (problem->storage == STORED_BLOCKS) return take_blocks(problem);
    if (o->format == TILEC_FORMAT_AWQ)
        return take(problem, "b", "qweight", o->b, "i32", EACH_EXPERT(k, n / CODES_IN_A_WORD));
    if (problem->storage == STORED_COLUMNS)
        return take(problem, "b", "qweight", o->b, "i32", EACH_EXPERT(k / CODES_IN_A_WORD, n));
    bool dense = o->format == TILEC_FORMAT_DENSE;
    if (dense && !same_type(o->a, o->b)) return REFUSE("for DENSE, 'b' must have the type of 'a'");
    return take(problem, "b", "b", o->b, dense ? NULL : "e4m3", EACH_EXPERT(n, k));
}

static tilec_error *take_scales_and_zeros(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    int64_t n = problem->n, k = problem->k;
    if (o->format == TILEC_FORMAT_MXFP4)
        return take(problem, "scales", "exponents", o->scales, "u8", EACH_EXPERT(n, k / BLOCK));
    problem->choice.values[GEMM_GROUP] = o->group > 0 ? o->group : ONE_GROUP;
    int64_t groups = groups_in(problem, k);
    if (o->format == TILEC_FORMAT_FP8_BLOCKS)
        return take(problem, "scales", "b_scale", o->scales, "f32",
                    EACH_EXPERT(groups_in(problem, n), groups));
    bool in_rows = o->format == TILEC_FORMAT_INT4;
    GemmShape shape = in_rows ? EACH_EXPERT(n, groups) : EACH_EXPERT(groups, n);
    TRY(take(problem, "scales", "scales", o->scales, NULL, shape));
    if (!same_type(o->a, o->scales)) return REFUSE("'scales' must have the type of 'a'");
    if (in_rows) return o->zeros ? take(problem, "zeros", "zeros", o->zeros, "u8", shape) : NULL;
    TRY(take(problem, "zeros", "qzeros", o->zeros, "i32",
             EACH_EXPERT(groups, n / CODES_IN_A_WORD)));
    return o->g_idx ? take(problem, "g_idx", "g_idx", o->g_idx, "i32", EACH_EXPERT(k)) : NULL;
}

void gemm_use_whole_rows(GemmProblem *problem) {
    GemmTensor *w = problem->weights;
    int last = w->tensor.ndim - 1;
    int64_t bytes = w->shape[last], row_bytes = w->shape[last - 1] * bytes;
    if (problem->storage != STORED_BLOCKS || bytes % VECTOR_BYTES == 0) return;
    uint64_t starts = ((uintptr_t)w->tensor.data + w->tensor.byte_offset) | (uint64_t)row_bytes;
    for (int axis = 0; axis < last - 1; axis++) starts |= (uint64_t)w->strides[axis];
    if (starts % VECTOR_BYTES || w->strides[last] != 1 || w->strides[last - 1] != bytes) return;
    int unit = bytes % 2 ? 1 : 2;
    w->tensor.dtype.bits = (uint8_t)(8 * unit);
    w->tensor.ndim = last;
    for (int axis = 0; axis < last - 1; axis++) w->strides[axis] /= unit;
    w->shape[last - 1] = row_bytes / unit, w->strides[last - 1] = 1;
    problem->arguments[w - problem->tensors].name = "b";
    problem->choice.values[GEMM_WHOLE_ROWS] = true;
}

// ---- The rest

// With experts, the kernels take a row for each slot, so a stride of 0 repeats a token's only one.
static tilec_error *take_rows(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    int64_t m = problem->m, slots = problem->slots, k = problem->k;
    if (!gemm_has_wide_floats(problem)) {
        if (o->format != TILEC_FORMAT_DENSE || o->experts)
            return REFUSE("with quantised weights or 'experts', 'a' must be f16, bf16 or f32");
        if (!has_type(o->a, "i8") && !has_type(o->a, "e4m3") && !has_type(o->a, "e5m2"))
            return REFUSE("'a' must be f16, bf16, f32, i8, e4m3 or e5m2");
    }
    GemmShape shape = o->a->ndim == 3 ? GEMM_SHAPE(m, slots, k) : GEMM_SHAPE(m, k);
    TRY(take(problem, "a", "a", o->a, NULL, shape));
    GemmTensor *a = problem->a = last_added(problem);
    if (!o->experts) return NULL;
    if (a->tensor.ndim == 2) {
        a->tensor.ndim = 3;
        a->shape[2] = k, a->strides[2] = a->strides[1];
        a->shape[1] = slots, a->strides[1] = 0;
    }
    TRY(take(problem, "experts", "experts", o->experts, "i32", GEMM_SHAPE(m, slots)));
    if (!o->expert_weights) return NULL;
    return take(problem, "expert_weights", "expert_weights", o->expert_weights, "f32",
                GEMM_SHAPE(m, slots));
}

static tilec_error *take_dense_scales(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    TRY(check_axes("a_scale", o->a_scale, 1, 1));
    TRY(check_axes("b_scale", o->b_scale, 1, 1));
    bool single = o->a_scale->shape[0] == 1 && o->b_scale->shape[0] == 1;
    problem->choice.values[GEMM_SCALES] = single ? GEMM_PER_TENSOR : GEMM_PER_CHANNEL;
    TRY(take(problem, "a_scale", "a_scale", o->a_scale, "f32",
             GEMM_SHAPE(single ? 1 : problem->m)));
    return take(problem, "b_scale", "b_scale", o->b_scale, "f32",
                GEMM_SHAPE(single ? 1 : problem->n));
}

static GemmChoice choice_of(const tilec_gemm_options *o) {
    return (GemmChoice){{[GEMM_FORMAT] = o->format,
                         [GEMM_ZEROS] = o->format == TILEC_FORMAT_INT4 && o->zeros,
                         [GEMM_ACT_ORDER] = o->g_idx != NULL,
                         [GEMM_TB] = true,
                         [GEMM_BIAS] = o->bias != NULL,
                         [GEMM_ACTIVATION] = o->activation,
                         [GEMM_RESIDUAL] = o->residual != NULL},
                        o->fast_math};
}

tilec_error *gemm_read_inputs(GemmProblem *problem, const tilec_gemm_options *options,
                              const char *function) {
    const tilec_gemm_options *o = problem->options = options;
    if (!o) return refuse_null(function);
    if (o->size != sizeof *o)
        return tilec_error_create(
            TILEC_ERROR_USAGE,
            "%s: the options' 'size' is %zu, not %zu\n"
            "help: start from tilec_gemm_defaults, and use this library's header",
            function, o->size, sizeof *o);
    TRY(check_options(o));
    problem->storage = formats[o->format].storage;
    problem->choice = choice_of(o);
    problem->count = 0;
    TRY(find_sizes(problem));
    TRY(take_rows(problem));
    TRY(take_codes(problem));
    problem->weights = last_added(problem);
    if (formats[o->format].has_scales) TRY(take_scales_and_zeros(problem));
    return o->a_scale ? take_dense_scales(problem) : NULL;
}

static tilec_error *take_addend(GemmProblem *problem, const char *name, const DLTensor *given,
                                GemmShape shape) {
    if (!given) return NULL;
    TRY(take(problem, name, name, given, NULL, shape));
    return same_type(given, problem->options->c) ? NULL
                                                 : REFUSE("'%s' must have the type of 'c'", name);
}

tilec_error *gemm_read_result(GemmProblem *problem) {
    const tilec_gemm_options *o = problem->options;
    int64_t m = problem->m, n = problem->n;
    bool by_slots = o->experts && !o->expert_weights;
    TRY(take(problem, "c", "c", o->c, NULL,
             by_slots ? GEMM_SHAPE(m, problem->slots, n) : GEMM_SHAPE(m, n)));
    TRY(take_addend(problem, "bias", o->bias, EACH_EXPERT(n)));
    return take_addend(problem, "residual", o->residual, GEMM_SHAPE(m, n));
}
