// Finds a workgroup's place in the author's grid from the hardware's indices.
#include "passes/threads/lower.h"

static const char *const index_names[] = {"workgroup_x", "workgroup_y", "workgroup_z"};
static const char *const unfolded_names[] = {"unfolded_x", "unfolded_y", "unfolded_z"};
static const char *const size_names[] = {"grid_x", "grid_y", "grid_z"};

static Op *build_u32(Builder *b, uint32_t value) {
    return build_const(b, ELEM_U32, (Scalar){.i = value});
}

static Op *is_folded(Builder *b, Op *const *sizes) {
    Op *folded = build_bool(b, false);
    for (int axis = 0; axis < 3 && axis < b->kernel->grid_rank; axis++) {
        uint32_t most = axis ? MOST_WORKGROUPS_ON_Y_AND_Z : UINT32_MAX / b->kernel->threads;
        Op *exceeds = build_binary(b, OP_LT, build_u32(b, most), sizes[axis]);
        folded = build_binary(b, OP_OR, folded, exceeds);
    }
    return folded;
}

// Undoes the launcher's folding. The last row may have workgroups to spare.
static void unfold(Builder *b, Op *const *sizes, Op **indices) {
    int last = b->kernel->grid_rank == 1 ? 0 : b->kernel->grid_rank == 2 ? 1 : 2;
    Branch folded = build_branch(b, is_folded(b, sizes));
    Builder *in = &folded.inside;
    Op *number = build_binary(in, OP_MUL, indices[1], build_u32(in, FOLDED_ROW)), *unfolded[3];
    number = named("workgroup_number", build_binary(in, OP_ADD, number, indices[0]));
    for (int axis = 0; axis < last; axis++) {
        unfolded[axis] = build_unary(in, OP_UNIFORM, build_binary(in, OP_MOD, number, sizes[axis]));
        number = named("outer_number", build_binary(in, OP_DIV, number, sizes[axis]));
    }
    unfolded[last] = build_unary(in, OP_UNIFORM, number);
    Branch spare = build_branch(in, build_binary(in, OP_LE, sizes[last], unfolded[last]));
    build_statement(&spare.inside, OP_RETURN, NULL);
    for (int axis = 0; axis < 3; axis++)
        indices[axis] = axis > last ? build_u32(b, 0)
                                    : add_result(b->kernel, folded.op, unfolded_names[axis],
                                                 unfolded[axis], indices[axis]);
}

// Workgroups start in the order of their hardware index. Sweeping `swizzle` rows at a time makes
// those that run together a block, which shares its rows and its columns in the cache.
static void swizzle(Builder *b, Op *rows, Op *columns, Op **indices) {
    Op *height = named("full_band_height",
                       build_binary(b, OP_MIN, build_u32(b, (uint32_t)b->kernel->swizzle), rows));
    Op *number = build_binary(b, OP_ADD, build_binary(b, OP_MUL, indices[1], rows), indices[0]);
    named("workgroup_number", number);
    Op *per_band = named("band_size", build_binary(b, OP_MUL, height, columns));
    Op *top = build_binary(b, OP_MUL, build_binary(b, OP_DIV, number, per_band), height);
    named("band_top", top);
    Op *within = named("number_in_band", build_binary(b, OP_MOD, number, per_band));
    height =
        named("band_height", build_binary(b, OP_MIN, height, build_binary(b, OP_SUB, rows, top)));
    Op *row = build_binary(b, OP_ADD, top, build_binary(b, OP_MOD, within, height));
    Op *column = build_binary(b, OP_DIV, within, height);

    Op *area = build_convert(b, rows, ELEM_I64);
    area = build_binary(b, OP_MUL, area, build_convert(b, columns, ELEM_I64));
    Op *fits = build_binary(b, OP_LE, area, build_const(b, ELEM_I64, (Scalar){.i = UINT32_MAX}));
    indices[0] = build_select(b, named("grid_fits", fits), row, indices[0]);
    indices[1] = build_select(b, fits, column, indices[1]);
}

static Op *copy_of(Builder *b, OpMap *copies, const Op *op) {
    return copies->to[op->id] ? copies->to[op->id] : clone_op(b, copies, op);
}

// Sizes and arguments come where they are first used, since the text form gives them no place.
static void clone_launch(Builder *b, OpMap *copies) {
    const Kernel *kernel = b->kernel;
    bool *needed = NEW_ARRAY(kernel->arena, bool, kernel->op_count);
    for (int axis = 0; axis < kernel->grid_rank; axis++) needed[kernel->grid[axis]->id] = true;
    for (int at = kernel->launch.count; at--;) {
        const Op *op = kernel->launch.items[at];
        for (int i = 0; i < op->arg_count; i++) needed[op->args[i]->id] |= needed[op->id];
    }
    FOR_EACH_OP (op, &kernel->launch) {
        if (!needed[op->id]) continue;
        for (int i = 0; i < op->arg_count; i++) copy_of(b, copies, op->args[i]);
        if (op->arg_count) clone_op(b, copies, op);
    }
}

void lower_grid(Lowerer *l) {
    Builder *b = &l->b;
    const Kernel *kernel = b->kernel;
    OpMap copies = op_map(kernel);
    clone_launch(b, &copies);
    Op *sizes[3], *indices[3];
    for (int axis = 0; axis < 3; axis++) {
        Op *hardware = build_op(b, OP_WORKGROUP, type_scalar(ELEM_I32), 0);
        op_set_axis(hardware, axis);
        indices[axis] = named(index_names[axis], build_convert(b, hardware, ELEM_U32));
        Op *size =
            axis < kernel->grid_rank ? copy_of(b, &copies, kernel->grid[axis]) : build_i32(b, 1);
        sizes[axis] = named(size_names[axis], build_convert(b, size, ELEM_U32));
    }
    unfold(b, sizes, indices);
    if (kernel->swizzle > 1 && kernel->grid_rank > 1) swizzle(b, sizes[0], sizes[1], indices);
    for (int axis = 0; axis < 3; axis++) l->grid[axis] = build_convert(b, indices[axis], ELEM_I32);
}
