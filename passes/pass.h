// The passes, in the order of the table in passes.c. Each returns false after reporting an error.
#ifndef TILEC_PASSES_PASS_H
#define TILEC_PASSES_PASS_H

#include "ir/ir.h"

typedef bool Pass(Kernel *kernel, Diagnostics *diags);

Pass expand_operations, remove_bounds_checks, simplify, canonicalize_operations, hoist_invariants,
    fuse_products, cut_products, expand_products, infer_layouts, fold_scales, optimise_recurrences,
    narrow_relayouts, fuse_dots, fuse_multiplies, split_loops, separate_runs, stage_buffers,
    speculate_loads, pipeline_loops, allocate_lds, choose_bulk_copies, place_barriers,
    lower_to_threads, pack_arithmetic, overlap_products, rotate_loops, spread_copies;

// ---- What passes borrow from each other
// Also drops carried values and buffers that nothing reads.
void remove_dead_code(Kernel *kernel);
// The part of hoist-invariants that takes no vector registers.
void hoist_scalars(Kernel *kernel);
// What Kernel.missing_words would be after infer-layouts. It changes nothing.
int words_missing_from_best_plan(const Kernel *kernel);

#endif
