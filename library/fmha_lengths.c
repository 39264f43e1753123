#include "library/fmha_lengths.h"

#include "library/errors.h"
#include "support/basics.h"

#include <stdatomic.h>
#include <string.h>

// As in library/fmha/check_lengths.tile.
enum {
    QUERIES_OUTSIDE = 1,
    KEYS_OUTSIDE,
    QUERIES_TOO_LONG,
    KEYS_TOO_LONG,
    QUERIES_FALL,
    KEYS_FALL,
    CACHE_FULL
};
typedef struct {
    _Alignas(16) _Atomic int32_t kind; // 0 for none
    int32_t sequence, value, limit;
} Finding;

// The check has a workgroup for each, so no two write the same one.
enum { FINDINGS = 32 };

static tilec_error *error_for(int kind, const Finding *finding) {
    int sequence = finding->sequence, value = finding->value, limit = finding->limit;
    char side =
        kind == QUERIES_OUTSIDE || kind == QUERIES_TOO_LONG || kind == QUERIES_FALL ? 'q' : 'k';
    switch (kind) {
    case QUERIES_OUTSIDE:
    case KEYS_OUTSIDE:
        return REFUSE("'cu_seqlens_%c' gives sequence %d the offset %d, but '%c' has %d rows", side,
                      sequence, value, side, limit);
    case QUERIES_TOO_LONG:
    case KEYS_TOO_LONG:
        return REFUSE("sequence %d has %d rows, but 'max_seqlen_%c' is %d", sequence, value, side,
                      limit);
    case QUERIES_FALL:
    case KEYS_FALL:
        return REFUSE("'cu_seqlens_%c' falls from %d to %d at sequence %d", side, limit, value,
                      sequence);
    case CACHE_FULL:
        return REFUSE("the cache overflows: by 'cache_seqlens', sequence %d has %d keys, but "
                      "its cache can hold %d",
                      sequence, value, limit);
    default:
        return REFUSE("sequence %d has keys outside the cache: they are in page %d, but the "
                      "cache has %d pages",
                      sequence, value, limit);
    }
}

// Clears them all, and reports the first.
static tilec_error *take_findings(Finding findings[FINDINGS]) {
    tilec_error *error = NULL;
    for (Finding *finding = findings; finding < findings + FINDINGS; finding++) {
        int kind = finding->kind ? atomic_exchange(&finding->kind, 0) : 0;
        if (kind && !error) error = error_for(kind, finding);
    }
    return error;
}

// A device's state: mapped memory that the check writes, or NULL before the first check on a GPU.
typedef _Atomic(void *) GpuFindings;

static void release_findings(tilec_device *device, void *state) {
    tilec_mapped_memory_free(device, atomic_load((GpuFindings *)state));
}

static tilec_error *pending_error(tilec_device *device, void *state) {
    Finding *findings = atomic_load((GpuFindings *)state);
    tilec_error *error = findings ? take_findings(findings) : NULL;
    if (!error) return NULL;
    return tilec_error_append(error,
                              "note: that was in an earlier call of attention on %s, which cut the "
                              "sequence short\n",
                              tilec_device_name(device));
}

static const tilec_state_type findings_type = {sizeof(GpuFindings), release_findings,
                                               pending_error};

tilec_error *tilec_fmha_pending_error(tilec_device *device) {
    if (!device) return refuse_null(__func__);
    void *state;
    TRY(tilec_device_state(device, &findings_type, &state));
    return pending_error(device, state);
}

static tilec_error *gpu_findings(tilec_device *device, void **findings) {
    void *state, *fresh;
    TRY(tilec_device_state(device, &findings_type, &state));
    GpuFindings *shared = state;
    if ((*findings = atomic_load(shared))) return NULL;
    TRY(tilec_mapped_memory_allocate(device, FINDINGS * sizeof(Finding), &fresh));
    if (atomic_compare_exchange_strong(shared, findings, fresh))
        *findings = fresh;
    else
        tilec_mapped_memory_free(device, fresh);
    return NULL;
}

static tilec_error *launch_check(const FmhaProblem *problem, void *findings, tilec_stream stream) {
    const tilec_fmha_options *options = problem->options;
    const int64_t *sizes = problem->sizes;
    FmhaChoice choice = problem->choice;
    if (options->cu_seqlens_k) choice.features |= FMHA_VARLEN_KEYS;
    // A mask or a bias may hide the keys of a page that is not there.
    bool masked = options->mask || options->bias || options->kv_indices;
    if (masked || options->mask_mod) choice.features &= ~(unsigned)FMHA_PAGED;
    // Only their tensors, int8's scales and the backward pass stop at max_seqlen_k.
    bool unlimited = options->cu_seqlens_k && !masked && !options->int8_scores &&
                     problem->pass == TILEC_FMHA_FORWARD;

    DLTensor tensor =
        tilec_tensor(options->device, findings, "i32", 2, (const int64_t[]){FINDINGS, 4});
    tilec_argument arguments[FMHA_MOST_ARGUMENTS] = {
        tilec_tensor_argument("findings", &tensor),
        tilec_integer_argument("sequences", sizes[AXIS_SEQUENCES]),
        tilec_integer_argument("query_rows", sizes[AXIS_QUERIES]),
        tilec_integer_argument("key_rows", sizes[AXIS_KEY_ROWS]),
        tilec_integer_argument("longest_key", sizes[unlimited ? AXIS_KEY_ROWS : AXIS_KEYS])};
    int count = 0;
    while (arguments[count].name) count++;
    const char *const shared[] = {"cu_seqlens_q", "max_seqlen_q", "cu_seqlens_k", "cache_seqlens"};
    for (int i = 0; i < COUNT(shared); i++) {
        const tilec_argument *argument = fmha_argument(problem, shared[i]);
        if (argument) arguments[count++] = *argument;
    }
    if (choice.features & FMHA_PAGED) {
        arguments[count++] = *fmha_argument(problem, "block_table");
        arguments[count++] = tilec_integer_argument("pages", sizes[AXIS_PAGES]);
        arguments[count++] = tilec_integer_argument("window_left", options->window_left);
    }
    tilec_kernel *kernel;
    TRY(fmha_kernel(options->device, FMHA_CHECK_LENGTHS, choice, &kernel));
    return tilec_launch(kernel, stream, arguments, count);
}

tilec_error *fmha_check_lengths(const FmhaProblem *problem, tilec_stream stream) {
    tilec_device *device = problem->options->device;
    if (!(problem->choice.features & (FMHA_VARLEN | FMHA_LENGTHS | FMHA_PAGED))) return NULL;
    bool simulated = strcmp(tilec_device_name(device), "sim") == 0;
    if (simulated) {
        Finding findings[FINDINGS] = {0};
        TRY(launch_check(problem, findings, stream));
        return take_findings(findings);
    }
    void *findings;
    TRY(gpu_findings(device, &findings));
    return launch_check(problem, findings, stream);
}
