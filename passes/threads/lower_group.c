// Lowers a product to the instructions of a group of waves, which read their operands from LDS,
// and the bulk copies that put them there.
#include "ir/groups.h"
#include "passes/layouts/blocked.h"
#include "passes/memory/bulk_copies.h"
#include "passes/threads/lower.h"
#include "support/basics.h"

static bool is_matrix_in_lds(const Lowerer *l, const Op *product, int side) {
    const Op *load = product->args[side];
    if (!read_by_product(l, load)) return false;
    const Memory *buffer = op_memory(load);
    int row_bytes = matrix_row_bytes(buffer);
    return row_bytes && buffer->offset % (SWIZZLED_ROWS * row_bytes) == 0 &&
           longest_matrix_row(load, product, buffer->layout->inner) % row_bytes == 0 &&
           longest_matrix_row(load, product, buffer->layout->inner);
}

bool lowers_to_group(const Lowerer *l, const Op *product) {
    return is_group_product(l->b.kernel, product) &&
           is_matrix_in_lds(l, product, 1 - op_lane_axis(product));
}

// Where the part of the group's first wave starts.
static Op *group_offset(Lowerer *l, const Op *load, int side, int bytes_per_position) {
    Layout waves = {.level[LEVEL_WAVE] = load->type.layout->level[LEVEL_WAVE]};
    Position weights = {{0}};
    weights.at[side] = bytes_per_position;
    Op *own = l->wave;
    l->wave = named("first_wave", by_constant(&l->b, OP_AND, own, -GROUP_WAVES));
    Op *offset = thread_offset(l, &waves, &weights);
    l->wave = own;
    return build_binary(&l->b, OP_ADD, offset, version_offset(l, load));
}

// One for each of `repeats` runs of rows, and then for each step along k.
static Op *build_matrices(Lowerer *l, const Op *product, int side, int repeats) {
    const Op *load = product->args[side];
    Memory *buffer = op_memory(load);
    int outer = op_indexing(load)->tile_axis[1] == side, depth = op_instruction(product)->depth;
    int count = repeats * load->type.shape[1 - side] / depth, *steps = new_table(&l->b, count);
    for (int i = 0; i < count; i++) {
        Position position = {{0}};
        position.at[outer] = i % repeats * GROUP_ROWS;
        position.at[1 - outer] = i / repeats * depth;
        steps[i] = shared_offset(buffer->layout, &position);
    }
    bool transposed = buffer->layout->inner == outer;
    int pitch = transposed ? buffer->type.shape[1 - outer] * elem_bytes(buffer->type.elem)
                           : matrix_row_bytes(buffer);
    Op *offset = group_offset(l, load, side, pitch), *table = build_table(&l->b, steps, count);
    Op *matrices = build(&l->b, OP_MATRIX, registers_type(ELEM_I64, count), offset, table, NULL);
    return op_set_transposed(op_set_memory(matrices, buffer), transposed);
}

static Op *fragments_in_registers(Lowerer *l, const Op *tile) {
    Op *x = read_by_product(l, tile) ? lower_load(l, tile, 0, type_registers(tile->type))
                                     : l->lowered.to[tile->id];
    return build_words(&l->b, x);
}

Op *lower_group_product(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    int along = op_lane_axis(op), across = 1 - along;
    int repeats = op->type.shape[along] / MATRIX_SIDE / arrangement_of(op).waves[along];
    Op *rows = is_matrix_in_lds(l, op, along) ? build_matrices(l, op, along, repeats)
                                              : fragments_in_registers(l, op->args[along]);
    Op *columns = build_matrices(l, op, across, 1), *addend = mapped(&l->lowered, op->args[2]);
    Elem first = op->args[across]->type.elem, second = op->args[along]->type.elem;
    // The few bits that a group keeps of a sum of fp8 products do not suffice for a long one.
    Op *later = elem_is_fp8(first) ? addend : NULL;
    Type type = registers_type(op->type.elem, type_registers(op->type));
    Op *sums = build(b, OP_GROUP_MMA, type, columns, rows, later ? NULL : addend);
    op_set_instruction(sums, matrix_instruction(b->kernel->target, first, second, op->type.elem,
                                                false, op->args[0]->type.shape[1]));
    op_set_b_signed(op_set_a_signed(sums, first == ELEM_I8), second == ELEM_I8);
    sums = build(b, OP_AWAIT, type, sums, NULL, NULL);
    return later ? build_binary(b, OP_ADD, later, sums) : sums;
}

// The load's guard, and the bounds of the axes that it drops; NULL if there is none.
static Op *guard_of(Lowerer *l, const Op *load) {
    Builder *b = &l->b;
    Op *guard = mapped(&l->lowered, load->args[ACCESS_GUARD]);
    for (int axis = 0; axis < op_indexing(load)->rank; axis++) {
        if (op_indexing(load)->tile_axis[axis] != NO_AXIS) continue;
        Op *at = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_START));
        Op *low = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_LOW));
        Op *high = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_HIGH));
        if (low) guard = build_both(b, guard, build_binary(b, OP_LE, low, at));
        if (high) guard = build_both(b, guard, build_binary(b, OP_LT, at, high));
    }
    return guard;
}

// A copy that is switched off takes rows from before the tensor's start, which are zeros.
void lower_bulk_copy(Lowerer *l, const Op *store) {
    Builder *b = &l->b;
    const Op *load = store->args[ACCESS_VALUE];
    Memory *buffer = op_memory(store);
    int argument = op_memory(load)->argument, rank = op_indexing(load)->rank;
    int row_axis = bulk_row_axis(b->kernel, store), bytes = elem_bytes(buffer->type.elem);
    int rows = buffer->type.shape[1 - buffer->layout->inner], row_bytes = matrix_row_bytes(buffer);
    b->kernel->arguments.items[argument].fast.align = VECTOR_BYTES / bytes;
    Op *starts[MAX_RANK], *guard = guard_of(l, load), *version = version_offset(l, store);
    for (int axis = 0; axis < rank; axis++)
        starts[axis] = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_START));
    if (guard) starts[row_axis] = build_select(b, guard, starts[row_axis], build_i32(b, -rows));
    for (int band = 0; band * rows * row_bytes < buffer->layout->bytes; band++) {
        Op *offset = by_constant(b, OP_ADD, version, band * rows * row_bytes);
        Op *column = by_constant(b, OP_ADD, starts[rank - 1], band * row_bytes / bytes);
        Op *copy = build_op(b, OP_BULK_COPY, type_scalar(ELEM_NONE), 1 + rank);
        copy->args[0] = offset;
        for (int axis = 0; axis < rank; axis++) copy->args[1 + axis] = starts[axis];
        copy->args[rank] = column;
        op_set_axis(op_set_argument(op_set_memory(copy, buffer), argument), row_axis);
    }
}
