// What attention does not do.
#include "library/fmha_refusals.h"

#include "library/errors.h"
#include "support/basics.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Multi-head latent attention has keys of 576 and values of 512.
enum { LARGEST_HEAD = 512, LARGEST_KEY_IN_DECODING = 576, SMALLEST_TILE = 16 };

const char *fmha_call_name(const FmhaProblem *problem) {
    if (problem->builds_block_mask) return "tilec_fmha_build_block_mask";
    return problem->pass == TILEC_FMHA_FORWARD    ? "tilec_fmha_forward"
           : problem->pass == TILEC_FMHA_BACKWARD ? "tilec_fmha_backward"
                                                  : "tilec_fmha_decode";
}

// ---- Element types

enum { DLPACK_E4M3 = 10, DLPACK_E5M2 = 12 }; // older DLPack headers lack them

static bool same_type(DLDataType a, DLDataType b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

bool fmha_is_fp8(DLDataType type) {
    return same_type(type, (DLDataType){DLPACK_E4M3, 8, 1}) ||
           same_type(type, (DLDataType){DLPACK_E5M2, 8, 1});
}

static bool is_f16_or_bf16(DLDataType type) {
    return same_type(type, (DLDataType){kDLFloat, 16, 1}) ||
           same_type(type, (DLDataType){kDLBfloat, 16, 1});
}

bool fmha_is_float_or_absent(const DLTensor *tensor) {
    return !tensor || is_f16_or_bf16(tensor->dtype) || fmha_is_fp8(tensor->dtype) ||
           same_type(tensor->dtype, (DLDataType){kDLFloat, 32, 1});
}

// ---- Refusals

typedef struct {
    bool applies;
    const char *complaint;
} Refusal;

static tilec_error *first_refusal(const FmhaProblem *problem, const Refusal *refusals, int count) {
    for (int i = 0; i < count; i++)
        if (refusals[i].applies)
            return REFUSE("%s: %s", fmha_call_name(problem), refusals[i].complaint);
    return NULL;
}

// As an f32.
static bool is_finite(double value) {
    return fabs(value) <= FLT_MAX;
}

static bool are_named(const tilec_argument *arguments, int count) {
    for (int i = 0; i < count; i++)
        if (!arguments || !arguments[i].name) return false;
    return true;
}

static bool is_name_or_absent(const char *name) {
    return !name || (*name && strlen(name) <= FMHA_LONGEST_NAME);
}

static bool is_block_size(int size) {
    return size >= 0 && size % SMALLEST_TILE == 0;
}

static tilec_error *check_functions_and_blocks(const FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    bool backward = problem->pass == TILEC_FMHA_BACKWARD, builds = problem->builds_block_mask;
    int count = o->function_argument_count;
    const Refusal refusals[] = {
        {count < 0 || count > FMHA_MOST_ARGUMENTS,
         "'function_argument_count' must be from 0 to 64"},
        {count <= FMHA_MOST_ARGUMENTS && !are_named(o->function_arguments, count),
         "each of 'function_arguments' needs a name"},
        {!is_name_or_absent(o->score_mod) || !is_name_or_absent(o->mask_mod),
         "'score_mod' and 'mask_mod' are names of 1 to 255 characters; source goes in 'functions'"},
        {(count || o->functions) && !o->score_mod && !o->mask_mod,
         "'functions' and 'function_arguments' need 'score_mod' or 'mask_mod'"},
        {!is_block_size(o->block_queries) || !is_block_size(o->block_keys),
         "'block_queries' and 'block_keys' must be multiples of 16"},
        {!o->kv_num_blocks != !o->kv_indices, "'kv_num_blocks' and 'kv_indices' go together"},
        {!o->full_kv_num_blocks != !o->full_kv_indices,
         "'full_kv_num_blocks' and 'full_kv_indices' go together"},
        {!o->q_num_blocks != !o->q_indices, "'q_num_blocks' and 'q_indices' go together"},
        {!o->full_q_num_blocks != !o->full_q_indices,
         "'full_q_num_blocks' and 'full_q_indices' go together"},
        {!o->kv_indices && (o->full_kv_indices || o->q_indices || o->full_q_indices || builds),
         "a block mask needs 'kv_num_blocks' and 'kv_indices'"},
        {backward && o->kv_indices && !o->q_indices,
         "a block mask needs 'q_num_blocks' and 'q_indices' too"},
        {(backward || builds) && !o->full_q_indices != !(o->q_indices && o->full_kv_indices),
         "'full_q_indices' goes with 'q_indices' and 'full_kv_indices'"},
        {builds && !o->mask_mod, "'mask_mod' is NULL"},
        {builds && !o->full_kv_indices,
         "it also writes 'full_kv_num_blocks' and 'full_kv_indices'"},
    };
    return first_refusal(problem, refusals, COUNT(refusals));
}

tilec_error *fmha_check_options(const FmhaProblem *problem) {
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
        {o->int8_scores && (decode || backward),
         "'int8_scores' is supported only by tilec_fmha_forward"},
    };
    TRY(first_refusal(problem, refusals, COUNT(refusals)));
    return check_functions_and_blocks(problem);
}

tilec_error *fmha_check_inputs(const FmhaProblem *problem) {
    const tilec_fmha_options *o = problem->options;
    const int64_t *sizes = problem->sizes;
    DLDataType q = o->q->dtype, k = o->k->dtype;
    bool backward = problem->pass == TILEC_FMHA_BACKWARD;
    bool widened = problem->decodes && fmha_is_fp8(k) && !fmha_is_fp8(q);
    int64_t d = sizes[AXIS_HEAD_SIZE], dv = sizes[AXIS_VALUE_SIZE];
    const Refusal refusals[] = {
        {!fmha_is_float_or_absent(o->q), "'q' must be f16, bf16, f32, e4m3 or e5m2"},
        {!same_type(k, q) && !widened, "'k' must have the type of 'q', unless it is an fp8 cache"},
        {!same_type(o->v->dtype, k), "'v' must have the type of 'k'"},
        {!fmha_is_float_or_absent(o->bias),
         "'bias' must have a float type; a boolean one is a 'mask'"},
        {backward && fmha_is_fp8(q), "fp8 is not supported"},
        {!fmha_is_fp8(k) && (o->p_scale != 0 || o->o_scale != 1),
         "'p_scale' and 'o_scale' need fp8"},
        {d < 1 || dv < 1, "a head size is 0"},
        {dv > LARGEST_HEAD || d > (problem->decodes ? LARGEST_KEY_IN_DECODING : LARGEST_HEAD),
         "a head size above 512 is not supported, except up to 576 for the keys in decoding"},
        {o->int8_scores && !is_f16_or_bf16(q), "'int8_scores' needs f16 or bf16"},
        {!sizes[AXIS_KEY_HEADS] || sizes[AXIS_HEADS] % sizes[AXIS_KEY_HEADS],
         "the heads of 'q' must be a multiple of the heads of 'k'"},
        {problem->longest_query + sizes[AXIS_KEYS] >= INT32_MAX / 2,
         "the queries and keys of a sequence must number under 2^30"},
    };
    return first_refusal(problem, refusals, COUNT(refusals));
}
