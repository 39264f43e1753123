#include "passes/layouts/slices.h"

#include "ir/rewrite.h"

Slice constant_slice(const Order *order, const Op *op) {
    if (op->code != OP_EXTRACT && op->code != OP_INSERT) return (Slice){0};
    const Op *tile = op->args[ACCESS_TILE];
    // What a loop only reads is better kept in LDS than in registers.
    if (op->code == OP_EXTRACT && place_of(order, tile)->loop != place_of(order, op)->loop)
        return (Slice){0};
    Type whole = tile->type, part = access_type(op);
    Slice slice = {0};
    for (int axis = 0; axis < whole.rank; axis++) {
        const Scalar *start = constant_of(AXIS_ARG(op, axis, AXIS_START));
        if (part.rank != whole.rank || op_indexing(op)->tile_axis[axis] != axis || !start ||
            AXIS_ARG(op, axis, AXIS_LOW) || AXIS_ARG(op, axis, AXIS_HIGH) ||
            AXIS_ARG(op, axis, AXIS_GATHER))
            return (Slice){0};
        if (part.shape[axis] == whole.shape[axis]) continue;
        if (slice.size) return (Slice){0};
        slice = (Slice){axis, (int)start->i, part.shape[axis], whole.shape[axis]};
    }
    return slice;
}

const Layout *layout_of_slice(Arena *arena, Slice slice, const Layout *whole) {
    return slice.size && whole ? layout_resized(arena, whole, slice.axis, slice.start, slice.size)
                               : NULL;
}

const Layout *layout_around_slice(Arena *arena, Slice slice, const Layout *part) {
    if (!layout_of_slice(arena, slice, part)) return NULL;
    return layout_resized(arena, part, slice.axis, 0, slice.whole);
}

Op *slice_in_registers(Builder *b, Slice slice, Op *access) {
    Op *tile = access->args[ACCESS_TILE], *value = access->args[ACCESS_VALUE];
    if (!slice.size || (value && !layout_equal(tile->type.layout, access->type.layout)) ||
        !layout_holds_part(b->kernel->arena, tile->type, access_type(access), slice.axis,
                           slice.start))
        return access;
    b->block->count--;
    Op *op = build(b, value ? OP_WITH_PART : OP_PART, access->type, tile, value, NULL);
    return op_set_start(op_set_axis(op, slice.axis), slice.start);
}
