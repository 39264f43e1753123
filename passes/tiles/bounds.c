// Drops the bounds checks that always hold, and finds how each access is aligned. A scalar that is
// added to a gather becomes the start, so that the rest of the address may be invariant.
#include "ir/analysis/ranges.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "support/basics.h"

enum { MAX_DEPTH = 6 };

// The fast variant may assume that a tensor's last size is aligned, unless that is a constant.
static int bound_divisor(const Op *bound, const Op *size, const Range *known, int depth) {
    int divisor = known[bound->id].divisor;
    if (!size || depth == 0 || bound->code == OP_CONST) return divisor;
    if (op_is_same_expression(size, bound)) return MAX_ALIGN;
    if (bound->code != OP_MIN && bound->code != OP_MAX) return divisor;
    return min_int(bound_divisor(bound->args[0], size, known, depth - 1),
                   bound_divisor(bound->args[1], size, known, depth - 1));
}

static void analyse_axis(const Kernel *kernel, Op *op, int axis, const Range *known) {
    Indexing *indexing = op_indexing(op);
    Range position = known[AXIS_ARG(op, axis, AXIS_START)->id];
    int align = position.divisor;
    if (indexing->tile_axis[axis] >= 0) {
        Range along = range(0, access_type(op).shape[indexing->tile_axis[axis]] - 1, 1);
        position = binary_range(OP_ADD, position, along);
    }
    if (AXIS_ARG(op, axis, AXIS_GATHER))
        position = binary_range(OP_ADD, position, known[AXIS_ARG(op, axis, AXIS_GATHER)->id]);

    const Op *size = NULL;
    if (is_tensor_access(op) && axis == indexing->rank - 1) {
        size = kernel->arguments.items[op_memory(op)->argument].shape[axis];
        if (size->code == OP_CONST) align = power_of_two_in(op_constant(size).i, align);
    }
    Op **low = &AXIS_ARG(op, axis, AXIS_LOW), **high = &AXIS_ARG(op, axis, AXIS_HIGH);
    if (*low && position.low >= known[(*low)->id].high) *low = NULL;
    if (*high && position.high < known[(*high)->id].low) *high = NULL;
    if (*low) align = min_int(align, bound_divisor(*low, size, known, MAX_DEPTH));
    if (*high) align = min_int(align, bound_divisor(*high, size, known, MAX_DEPTH));
    indexing->align[axis] = align;
}

// Only one that is not negative, since lowering can part no other from the gather.
static Op *move_scalars_to_starts(Builder *b, Op *op, void *context) {
    const Range *known = context;
    for (int axis = 0; is_tensor_access(op) && axis < op_indexing(op)->rank; axis++) {
        Op **gather = &AXIS_ARG(op, axis, AXIS_GATHER), **start = &AXIS_ARG(op, axis, AXIS_START);
        Op *sum = *gather && is_integer_constant(*start, 0) ? shape_source(*gather) : NULL;
        for (int side = 0; sum && sum->code == OP_ADD && sum->type.rank && side < 2; side++) {
            Op *scalar = splat_of(sum->args[side]);
            if (!scalar || known[scalar->id].low < 0) continue;
            *gather = reshaped_like(b, *gather, sum->args[1 - side]);
            *start = scalar;
            break;
        }
    }
    return NULL;
}

bool remove_bounds_checks(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    Order order = order_of(kernel);
    const Range *known = find_ranges(kernel, &order);
    FOR_EACH_OP (op, &order.ops) {
        for (int axis = 0; op_indexing(op) && axis < op_indexing(op)->rank; axis++)
            analyse_axis(kernel, op, axis, known);
    }
    rewrite(kernel, move_scalars_to_starts, (void *)known);
    return true;
}
