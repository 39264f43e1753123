// Extracts and inserts that can stay in registers: a slice at a constant start, which differs from
// its tile only in which registers it has.
#ifndef TILEC_PASSES_SLICES_H
#define TILEC_PASSES_SLICES_H

#include "ir/analysis/order.h"
#include "ir/build.h"
#include "ir/layout.h"

typedef struct {
    int axis, start, size; // the size is 0 if the operation is no such slice
    int whole;             // the tile's size on the axis
} Slice;

Slice constant_slice(const Order *order, const Op *op);
// From the tile's layout to the slice's, and back. NULL if there is none, or none was given.
const Layout *layout_of_slice(Arena *arena, Slice slice, const Layout *whole);
const Layout *layout_around_slice(Arena *arena, Slice slice, const Layout *part);
// Replaces `access`, which is laid out and the last of its block, if its layouts allow.
Op *slice_in_registers(Builder *b, Slice slice, Op *access);

#endif
