#include "passes/tiles/slices.h"

#include "ir/rewrite.h"
#include "support/basics.h"

enum { MOST_SLICED = 512 }; // operations, for one slice

typedef struct {
    const Op *whole;
    int axis, start, size;
    Op *part;
} Slice;

typedef struct {
    Builder *b;
    VEC(Slice) made;
    int visits;
} Slicer;

static Op *slice_of(Slicer *s, Op *tile, int axis, int start, int size);

static int64_t elements_from(Type type, int axis) {
    int64_t elements = 1;
    for (; axis < type.rank; axis++) elements *= type.shape[axis];
    return elements;
}

// The slice is a run of elements in each row. So it is in the source, if that has the same rows.
static Op *slice_before_reshape(Slicer *s, const Op *op, Slice slice) {
    Op *x = op->args[0];
    int64_t row = elements_from(op->type, slice.axis), pitch = row / op->type.shape[slice.axis];
    int64_t first = slice.start * pitch, length = slice.size * pitch;
    int axis = 0;
    while (elements_from(x->type, axis) > row) axis++;
    if (elements_from(x->type, axis) != row) return NULL;
    for (; x; axis++, first %= pitch) {
        pitch = elements_from(x->type, axis + 1);
        if (first % pitch == 0 && length % pitch == 0)
            return slice_of(s, x, axis, (int)(first / pitch), (int)(length / pitch));
        if (first % pitch + length > pitch) break;
        x = slice_of(s, x, axis, (int)(first / pitch), 1);
    }
    return NULL;
}

// What the slice takes of a tile operand, or NULL.
static Op *sliced_operand(Slicer *s, const Op *op, int i, Slice slice) {
    Op *x = op->args[i];
    int axis = slice.axis;
    if (op->code == OP_EXTRACT && i == ACCESS_TILE) return x;
    if (op->code == OP_BROADCAST && x->type.shape[axis] == 1) return x;
    if (op->code == OP_RESHAPE) return slice_before_reshape(s, op, slice);
    if (op->code == OP_TRANSPOSE) axis = transposed_axis(op, axis);
    if (op->code == OP_REDUCE) axis += axis >= op_axis(op);
    return slice_of(s, x, axis, slice.start, slice.size);
}

static bool can_be_sliced(const Kernel *kernel, const Op *op) {
    // Another shape would add floats in another order.
    if (op->code == OP_REDUCE) return op->type.elem != ELEM_F32;
    return op_has(op, TRAIT_ELEMENTWISE) || op_has(op, TRAIT_VIEW) || op->code == OP_IOTA ||
           op->code == OP_EXTRACT || reads_input(kernel, op);
}

static Op *make_slice(Slicer *s, const Op *op, Slice slice) {
    Builder *b = s->b;
    Op *part = build_copy(b, op);
    part->type.shape[slice.axis] = slice.size;
    for (int i = 0; i < op->arg_count; i++)
        if (op->args[i] && op->args[i]->type.rank &&
            !(part->args[i] = sliced_operand(s, op, i, slice)))
            return NULL;
    Indexing *indexing = op_indexing(part);
    for (int axis = 0; indexing && axis < indexing->rank; axis++) {
        if (indexing->tile_axis[axis] != slice.axis) continue;
        Op **start = &AXIS_ARG(part, axis, AXIS_START);
        *start = build_binary(b, OP_ADD, *start, build_i32(b, slice.start));
        indexing->align[axis] = power_of_two_in(slice.start, indexing->align[axis]);
    }
    move_to_end(b, part);
    bool counts_along = op->code == OP_IOTA && op_axis(op) == slice.axis;
    return counts_along ? build_binary(b, OP_ADD, part, build_i32(b, slice.start)) : part;
}

static Op *slice_of(Slicer *s, Op *tile, int axis, int start, int size) {
    if (size == tile->type.shape[axis]) return tile;
    for (int i = 0; i < s->made.count; i++) {
        const Slice *old = &s->made.items[i];
        if (old->whole == tile && old->axis == axis && old->start == start && old->size == size)
            return old->part;
    }
    if (s->visits++ >= MOST_SLICED || !can_be_sliced(s->b->kernel, tile)) return NULL;
    Slice slice = {tile, axis, start, size, NULL};
    slice.part = make_slice(s, tile, slice);
    PUSH(s->b->kernel->arena, s->made, slice);
    return slice.part;
}

Op *sliced_tile(Builder *b, Op *tile, int axis, int start, int size) {
    int count = b->block->count;
    Op *part = slice_of(&(Slicer){.b = b}, tile, axis, start, size);
    if (!part) b->block->count = count;
    return part;
}
