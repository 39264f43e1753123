// Lowers a product to the instructions of a group of waves, which read their operands from LDS,
// and the bulk copies that put them there.
#include "ir/groups.h"
#include "ir/tensor_maps.h"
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

// Some of a group's runs of rows.
typedef struct {
    int first, count, total;
} Runs;

// One for each run, and then for each step along k.
static Op *build_matrices(Lowerer *l, const Op *product, int side, Runs runs) {
    const Op *load = product->args[side];
    Memory *buffer = op_memory(load);
    int outer = op_indexing(load)->tile_axis[1] == side, depth = op_instruction(product)->depth;
    int count = runs.count * load->type.shape[1 - side] / depth, *steps = new_table(&l->b, count);
    for (int i = 0; i < count; i++) {
        Position position = {{0}};
        position.at[outer] = (runs.first + i % runs.count) * GROUP_ROWS;
        position.at[1 - outer] = i / runs.count * depth;
        steps[i] = shared_offset(buffer->layout, &position);
    }
    bool transposed = buffer->layout->inner == outer;
    int pitch = transposed ? buffer->type.shape[1 - outer] * elem_bytes(buffer->type.elem)
                           : matrix_row_bytes(buffer);
    Op *offset = group_offset(l, load, side, pitch), *table = build_table(&l->b, steps, count);
    Op *matrices = build(&l->b, OP_MATRIX, registers_type(ELEM_I64, count), offset, table, NULL);
    return op_set_transposed(op_set_memory(matrices, buffer), transposed);
}

// In the same order.
static Op *build_fragments(Lowerer *l, const Op *tile, Runs runs) {
    Op *x = read_by_product(l, tile) ? lower_load(l, tile, 0, type_registers(tile->type))
                                     : l->lowered.to[tile->id];
    x = build_words(&l->b, x);
    int each = runs.count * FRAGMENT_WORDS, count = register_count(x) / runs.total * runs.count;
    int *words = new_table(&l->b, count);
    for (int i = 0; i < count; i++)
        words[i] = (i / each * runs.total + runs.first) * FRAGMENT_WORDS + i % each;
    return build_pick(&l->b, x, words, count);
}

static Op *multiply_runs(Lowerer *l, const Op *op, Runs runs, Op *addend) {
    Builder *b = &l->b;
    int along = op_lane_axis(op), across = 1 - along;
    Op *rows = is_matrix_in_lds(l, op, along) ? build_matrices(l, op, along, runs)
                                              : build_fragments(l, op->args[along], runs);
    Op *columns = build_matrices(l, op, across, (Runs){0, 1, 1});
    Elem first = op->args[across]->type.elem, second = op->args[along]->type.elem;
    Type type = registers_type(op->type.elem, type_registers(op->type) / runs.total * runs.count);
    Op *sums = build(b, OP_GROUP_MMA, type, columns, rows, addend);
    op_set_instruction(sums, matrix_instruction(b->kernel->target, first, second, op->type.elem,
                                                false, op->args[0]->type.shape[1]));
    op_set_b_signed(op_set_a_signed(sums, first == ELEM_I8), second == ELEM_I8);
    return build(b, OP_AWAIT, type, sums, NULL, NULL);
}

Op *lower_group_product(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    int total = runs_of_rows(op), each = type_registers(op->type) / total;
    Op *addend = mapped(&l->lowered, op->args[2]);
    if (!adds_afterwards(op)) return multiply_runs(l, op, (Runs){0, total, total}, addend);
    Op **parts = NEW_ARRAY(b->kernel->arena, Op *, total);
    for (int run = 0; run < total; run++)
        parts[run] = build_binary(b, OP_ADD, build_slice(b, addend, run * each, each),
                                  multiply_runs(l, op, (Runs){run, 1, total}, NULL));
    return build_concat(b, parts, total);
}

// The bounds of the axes that the load drops; NULL if there are none.
static Op *is_inside(Lowerer *l, const Op *load) {
    Builder *b = &l->b;
    Op *inside = NULL;
    for (int axis = 0; axis < op_indexing(load)->rank; axis++) {
        if (op_indexing(load)->tile_axis[axis] != NO_AXIS) continue;
        Op *at = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_START));
        Op *low = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_LOW));
        Op *high = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_HIGH));
        if (low) inside = build_both(b, inside, build_binary(b, OP_LE, low, at));
        if (high) inside = build_both(b, inside, build_binary(b, OP_LT, at, high));
    }
    return inside;
}

// A copy from outside a view takes rows from before the tensor's start, which are zeros. That is
// slow, so one whose guard is false, and which nothing reads, is left out instead.
void lower_bulk_copy(Lowerer *l, const Op *store) {
    Builder *b = &l->b;
    const Op *load = store->args[ACCESS_VALUE];
    Memory *buffer = op_memory(store);
    int argument = op_memory(load)->argument, rank = op_indexing(load)->rank;
    int row_axis = bulk_row_axis(b->kernel, store), bytes = elem_bytes(buffer->type.elem);
    int rows = buffer->type.shape[1 - buffer->layout->inner], row_bytes = matrix_row_bytes(buffer);
    b->kernel->arguments.items[argument].fast.align = VECTOR_BYTES / bytes;
    Op *starts[MAX_RANK], *inside = is_inside(l, load), *version = version_offset(l, store);
    for (int axis = 0; axis < rank; axis++)
        starts[axis] = mapped(&l->lowered, AXIS_ARG(load, axis, AXIS_START));
    if (inside) starts[row_axis] = build_select(b, inside, starts[row_axis], build_i32(b, -rows));
    for (int band = 0; band * rows * row_bytes < buffer->layout->bytes; band++) {
        Op *offset = by_constant(b, OP_ADD, version, band * rows * row_bytes);
        Op *column = by_constant(b, OP_ADD, starts[rank - 1], band * row_bytes / bytes);
        Op *copy = build_op(b, OP_BULK_COPY, type_scalar(ELEM_NONE), BULK_POSITIONS + rank);
        copy->args[BULK_GUARD] = mapped(&l->lowered, load->args[ACCESS_GUARD]);
        copy->args[BULK_OFFSET] = offset;
        for (int axis = 0; axis < rank; axis++)
            copy->args[BULK_POSITIONS + axis] = axis == rank - 1 ? column : starts[axis];
        op_set_axis(op_set_argument(op_set_memory(copy, buffer), argument), row_axis);
    }
}
