// The passes, in the order of the table in passes.c. Each returns false after reporting an error.
#ifndef TILEC_PASSES_PASS_H
#define TILEC_PASSES_PASS_H

#include "ir/ir.h"

typedef bool Pass(Kernel *kernel, Diagnostics *diags);

Pass expand_operations, analyse_ranges, simplify, fuse_products, infer_layouts, split_loops,
    fold_scales, keep_partial_sums, skip_rare_updates, fuse_multiplies, stage_buffers,
    pipeline_loops, allocate_lds, place_barriers, lower_to_threads, rotate_loops, spread_copies;

// Also drops variables and buffers that nothing reads.
void remove_dead_code(Kernel *kernel);

#endif
