// Attention for inference engines and trainers. docs/attention.md is its manual.
// Each call chooses its kernels, compiles them if this is their first use, and queues them.
#ifndef TILEC_FMHA_H
#define TILEC_FMHA_H

#include "tilec.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// The order of the axes of q, k, v, o and their gradients. Strides are free in both.
typedef enum {
    TILEC_FMHA_BNHD = 0, // batch, row, head, head size: as in flash-attention
    TILEC_FMHA_BHND = 1  // as in PyTorch
} tilec_fmha_layout;

typedef enum {
    TILEC_FMHA_FORWARD = 1,
    TILEC_FMHA_BACKWARD = 2,
    TILEC_FMHA_DECODE = 3
} tilec_fmha_pass;

// Start from tilec_fmha_defaults. A feature whose tensor is NULL is off.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is part of the ABI
typedef struct {
    size_t size; // of this struct, so that it can grow
    tilec_device *device;

    tilec_fmha_layout layout;
    const DLTensor *q, *k, *v, *o;
    const DLTensor *lse; // f32[batch, heads, queries]; only the backward pass needs it
    double scale;        // NaN: 1 / sqrt(head size)

    // Sequences of varying length, end to end. Tensors with their rows then have no batch axis.
    const DLTensor *cu_seqlens_q, *cu_seqlens_k; // i32[sequences + 1]
    int32_t max_seqlen_q, max_seqlen_k;          // at least the longest; 0: all the rows

    bool causal;
    bool top_left;                     // line up the first query and key, not the last ones
    int32_t window_left, window_right; // keys seen on each side of the diagonal; negative: all
    const DLTensor *bias, *mask;       // broadcast to [batch, heads, queries, keys]; true is seen
    const DLTensor *alibi_slopes;      // f32[heads] or f32[sequences, heads]
    const DLTensor *sinks;             // f32[heads]
    double softcap;                    // 0: none

    double dropout_p;
    uint64_t seed, offset;
    const DLTensor *dropout_mask; // bool[batch, heads, queries, keys]; the forward pass fills it

    double p_scale; // fp8 only: probabilities are rounded at this many times their size; 0: 256
    double o_scale; // fp8 only: multiplies the output

    // Decoding. k and v are the cache.
    const DLTensor *cache_seqlens; // i32[sequences]; NULL: each cache is full
    const DLTensor *block_table;   // i32[sequences, blocks]: the batch axis of k and v holds pages
    int32_t splits;                // 0: chosen from the shapes

    // The backward pass. dbias, which has every axis in full, and dsinks are optional.
    const DLTensor *dout, *dq, *dk, *dv, *dbias, *dsinks;
    bool atomic; // one pass, in which the last bits of dq depend on the order of the workgroups

    void *workspace; // device memory at a multiple of 16 bytes, in use until the kernels finish
    size_t workspace_bytes;

    bool fast_math;
    int32_t tile_queries, tile_keys; // 0: chosen by the shapes

    // i64[1], added to `seed` when the kernels run, so that a replayed graph can draw a new mask.
    const DLTensor *seed_tensor;

    const DLTensor *dlse; // the gradient of lse, for the backward pass; NULL: 0

    // Lets the forward pass split the keys of a few queries, for which it needs a workspace.
    bool split_forward;

    // Functions in the tile language, by name; NULL: none. `functions` is the source that defines
    // them; NULL: that of fmha/mods.tile. Their own tensors and scalars go by name too.
    const char *score_mod, *mask_mod, *functions;
    const tilec_argument *function_arguments;
    int32_t function_argument_count;

    // A block mask, as in PyTorch's BlockMask. For each block of queries, the blocks of keys that
    // it sees in part, and optionally those that it sees in full. The counts are i32[sequences,
    // heads, blocks], and the indices have one more axis; both broadcast. The backward pass also
    // needs the blocks of queries for each block of keys.
    int32_t block_queries, block_keys; // multiples of 16; 0: 128
    const DLTensor *kv_num_blocks, *kv_indices, *full_kv_num_blocks, *full_kv_indices;
    const DLTensor *q_num_blocks, *q_indices, *full_q_num_blocks, *full_q_indices;

    bool int8_scores; // the forward pass multiplies q and k in int8, for which it needs a workspace
    bool fast_dropout; // a cheaper generator, which draws another mask from the same seed
} tilec_fmha_options;

static inline tilec_fmha_options tilec_fmha_defaults(tilec_device *device) {
    tilec_fmha_options options;
    __builtin_memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.device = device;
    options.scale = __builtin_nan("");
    options.window_left = options.window_right = -1;
    options.o_scale = 1;
    options.fast_math = true;
    return options;
}

// Reads only the options and the shapes of the inputs.
TILEC_API tilec_error *tilec_fmha_workspace(const tilec_fmha_options *options, tilec_fmha_pass pass,
                                            size_t *bytes);

// A call that is refused has written nothing.
TILEC_API tilec_error *tilec_fmha_forward(const tilec_fmha_options *options, tilec_stream stream);
TILEC_API tilec_error *tilec_fmha_backward(const tilec_fmha_options *options, tilec_stream stream);
TILEC_API tilec_error *tilec_fmha_decode(const tilec_fmha_options *options, tilec_stream stream);

// Fills in the block mask's lists from `mask_mod`: those for the queries, and those for the keys if
// they are given. Of q, k and v it reads only the shapes. The lists have every axis, with room for
// all blocks; size 1 for the sequences or the heads takes the mask of the first.
TILEC_API tilec_error *tilec_fmha_build_block_mask(const tilec_fmha_options *options,
                                                   tilec_stream stream);

// A GPU finds a cache that overflows, or a sequence that does not fit, only when the call runs.
// This returns such an error once, without waiting. The three passes and tilec_stream_wait call it.
TILEC_API tilec_error *tilec_fmha_pending_error(tilec_device *device);

#ifdef __cplusplus
}
#endif

#endif
