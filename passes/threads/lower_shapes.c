// Lowers what only renames a thread's registers: broadcasts, reshapes, joins and slices.
#include "passes/threads/lower.h"
#include "support/basics.h"

Op *lower_broadcast(Lowerer *l, const Op *op) {
    Type from = op->args[0]->type;
    int count = type_registers(op->type);
    if (!from.rank) return build_fill(&l->b, mapped(&l->lowered, op->args[0]), count);
    int *sources = new_table(&l->b, count);
    for (int r = 0; r < count; r++) {
        Position position = layout_position(op->type.layout, LEVEL_REGISTER, r);
        for (int axis = 0; axis < from.rank; axis++)
            if (from.shape[axis] == 1) position.at[axis] = 0;
        sources[r] = layout_register_at(from.layout, &position);
    }
    return build_pick(&l->b, mapped(&l->lowered, op->args[0]), sources, count);
}

Op *lower_reshape(Lowerer *l, const Op *op) {
    if (!op->args[0]->type.rank) return lower_broadcast(l, op);
    Op *x = mapped(&l->lowered, op->args[0]);
    return op->type.rank ? x : build_unary(&l->b, OP_UNIFORM, build_first(&l->b, x));
}

Op *lower_concat(Lowerer *l, const Op *op) {
    Type piece = op->args[0]->type;
    Op **pieces = NEW_ARRAY(l->b.kernel->arena, Op *, op->arg_count);
    for (int i = 0; i < op->arg_count; i++) pieces[i] = mapped(&l->lowered, op->args[i]);
    int count = type_registers(op->type), *sources = new_table(&l->b, count);
    for (int r = 0; r < count; r++) {
        Position position = layout_position(op->type.layout, LEVEL_REGISTER, r);
        int which = min_int(position.at[op_axis(op)], op->arg_count - 1);
        position.at[op_axis(op)] = 0;
        sources[r] = which * type_registers(piece) + layout_register_at(piece.layout, &position);
    }
    return build_pick(&l->b, build_concat(&l->b, pieces, op->arg_count), sources, count);
}

Op *lower_part(Lowerer *l, const Op *op) {
    int count = type_registers(op->type), *sources = new_table(&l->b, count);
    for (int r = 0; r < count; r++) {
        Position position = layout_position(op->type.layout, LEVEL_REGISTER, r);
        position.at[op_axis(op)] += op_start(op);
        sources[r] = max_int(layout_register_at(op->args[0]->type.layout, &position), 0);
    }
    return build_pick(&l->b, mapped(&l->lowered, op->args[0]), sources, count);
}

Op *lower_with_part(Lowerer *l, const Op *op) {
    Type part = op->args[1]->type;
    int count = type_registers(op->type), *sources = new_table(&l->b, count);
    for (int r = 0; r < count; r++) {
        Position position = layout_position(op->type.layout, LEVEL_REGISTER, r);
        int along = position.at[op_axis(op)] -= op_start(op);
        bool is_new = along >= 0 && along < part.shape[op_axis(op)];
        sources[r] = is_new ? count + layout_register_at(part.layout, &position) : r;
    }
    Op *both[] = {mapped(&l->lowered, op->args[0]), mapped(&l->lowered, op->args[1])};
    return build_pick(&l->b, build_concat(&l->b, both, 2), sources, count);
}
