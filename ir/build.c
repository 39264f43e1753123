#include "ir/build.h"

#include "ir/fold.h"
#include "support/basics.h"

void build_append(Builder *b, Op *op) {
    PUSH(b->kernel->arena, *b->block, op);
}

static Op *push_op(Kernel *kernel, Block *block, Span span, Opcode code, Type type, int arg_count) {
    Op *op = NEW(kernel->arena, Op);
    op->code = code;
    op->id = kernel->op_count++;
    op->type = type;
    op->args = NEW_ARRAY(kernel->arena, Op *, arg_count);
    op->arg_count = arg_count;
    op->span = span;
    PUSH(kernel->arena, *block, op);
    return op;
}

Op *build_op(Builder *b, Opcode code, Type type, int arg_count) {
    return push_op(b->kernel, b->block, b->span, code, type, arg_count);
}

Op *build(Builder *b, Opcode code, Type type, Op *x, Op *y, Op *z) {
    Op *op = build_op(b, code, type, max_int(opcode_info[code].operands, 0));
    Op *operands[] = {x, y, z};
    for (int i = 0; i < op->arg_count && i < 3; i++) op->args[i] = operands[i];
    return op;
}

Op *build_copy(Builder *b, const Op *op) {
    Arena *arena = b->kernel->arena;
    Op *copy = arena_copy(arena, op, sizeof *op);
    copy->id = b->kernel->op_count++;
    copy->args = arena_copy(arena, op->args, (size_t)op->arg_count * sizeof(Op *));
    copy->carried = copy->body = copy->otherwise = copy->results = (Block){0};
    if (op_indexing(op))
        op_set_indexing(copy, arena_copy(arena, op_indexing(op), sizeof(Indexing)));
    build_append(b, copy);
    return copy;
}

Op *build_const(Builder *b, Elem elem, Scalar value) {
    Op *op = build_op(b, OP_CONST, type_scalar(elem), 0);
    op_set_constant(op, scalar_from_bits(elem, scalar_to_bits(elem, value)));
    return op;
}

Op *build_i32(Builder *b, int value) {
    return build_const(b, ELEM_I32, (Scalar){.i = value});
}

Op *build_f32(Builder *b, float value) {
    return build_const(b, ELEM_F32, (Scalar){.f = value});
}

Op *build_bool(Builder *b, bool value) {
    return build_const(b, ELEM_BOOL, (Scalar){.i = value});
}

Op *build_iota(Builder *b, Type shape, int axis) {
    Op *op = build_op(b, OP_IOTA, type_with_elem(shape, ELEM_I32), 0);
    op_set_axis(op, axis);
    return op;
}

static Op *build_shaped(Builder *b, Opcode code, Op *x, Type shape) {
    if (type_same_shape(x->type, shape)) return x;
    return build(b, code, type_with_elem(shape, x->type.elem), x, NULL, NULL);
}

Op *build_broadcast(Builder *b, Op *x, Type shape) {
    return build_shaped(b, OP_BROADCAST, x, shape);
}

Op *build_reshape(Builder *b, Op *x, Type shape) {
    return build_shaped(b, OP_RESHAPE, x, shape);
}

static Op *build_elementwise(Builder *b, Opcode code, Elem elem, Op **operands, int count) {
    Type type = type_scalar(elem);
    Scalar values[3] = {{0}}, folded;
    bool constant = true;
    for (int i = 0; i < count; i++) {
        if (operands[i]->type.rank) type = type_with_elem(operands[i]->type, elem);
        constant &= operands[i]->code == OP_CONST;
        values[i] = op_constant(operands[i]);
    }
    if (constant && fold_scalar(code, elem, operands[0]->type.elem, values, &folded))
        return build_const(b, elem, folded);
    for (int i = 0; i < count; i++) operands[i] = build_broadcast(b, operands[i], type);
    return build(b, code, type, operands[0], operands[1], operands[2]);
}

Op *build_convert(Builder *b, Op *x, Elem elem) {
    return x->type.elem == elem ? x : build_elementwise(b, OP_CONVERT, elem, (Op *[3]){x}, 1);
}

Op *build_bitcast(Builder *b, Op *x, Elem elem) {
    if (x->type.elem == elem) return x;
    return build(b, OP_BITCAST, type_with_elem(x->type, elem), x, NULL, NULL);
}

Op *build_unary(Builder *b, Opcode code, Op *x) {
    return build_elementwise(b, code, x->type.elem, (Op *[3]){x}, 1);
}

Op *build_binary(Builder *b, Opcode code, Op *x, Op *y) {
    Elem elem = opcode_has(code, TRAIT_COMPARISON) ? ELEM_BOOL
                : code == OP_RANDOM                ? ELEM_F32
                                                   : x->type.elem;
    return build_elementwise(b, code, elem, (Op *[3]){x, y}, 2);
}

Op *build_select(Builder *b, Op *condition, Op *yes, Op *no) {
    return build_elementwise(b, OP_SELECT, yes->type.elem, (Op *[3]){condition, yes, no}, 3);
}

Op *build_permuted(Builder *b, Op *x, const int *order) {
    int goal[MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.rank; axis++) goal[order[axis]] = axis;
    for (int end = x->type.rank - 1; end > 0; end--)
        for (int axis = 0; axis < end; axis++) {
            int first = goal[axis];
            if (first < goal[axis + 1]) continue;
            goal[axis] = goal[axis + 1];
            goal[axis + 1] = first;
            Type type = x->type;
            type.shape[axis] = x->type.shape[axis + 1];
            type.shape[axis + 1] = x->type.shape[axis];
            x = op_set_axis(build(b, OP_TRANSPOSE, type, x, NULL, NULL), axis);
        }
    return x;
}

Op *build_stack(Builder *b, Op *const *pieces, int count, int axis) {
    Op *op = build_op(b, OP_CONCAT, pieces[0]->type, count);
    op->type.shape[axis] = count;
    for (int i = 0; i < count; i++) op->args[i] = pieces[i];
    return op_set_axis(op, axis);
}

Op *build_butterfly(Builder *b, Op *x, int axis, int set_bits, int flipped_bits) {
    Op *op = op_set_axis(build(b, OP_BUTTERFLY, x->type, x, NULL, NULL), axis);
    return op_set_flipped_bits(op_set_set_bits(op, set_bits), flipped_bits);
}

Op *build_has_bit(Builder *b, Type shape, int axis, int bit) {
    Op *positions = build_iota(b, shape, axis);
    Op *masked = build_binary(b, OP_AND, positions, build_i32(b, bit));
    return build_binary(b, OP_NE, masked, build_i32(b, 0));
}

Op *build_last_before(Builder *b, Op *x, int axis, int half) {
    return build_butterfly(b, x, axis, 2 * half - 1, half);
}

// Choosing the operand, not the result, lets a lane's elements share one choice. x + -0 is x.
Op *build_running(Builder *b, Opcode combine, Op *x, int axis) {
    Scalar neutral = {.i = combine == OP_MUL};
    if (x->type.elem == ELEM_F32) neutral.f = combine == OP_MUL ? 1 : -0.0;
    for (int half = 1; half < x->type.shape[axis]; half *= 2) {
        Op *is_later = build_has_bit(b, x->type, axis, half);
        Op *before = build_last_before(b, x, axis, half);
        before = build_select(b, is_later, before, build_const(b, x->type.elem, neutral));
        x = build_binary(b, combine, before, x);
    }
    return x;
}

Op *build_reduce(Builder *b, Opcode combine, Op *x, int axis) {
    Op *op = build(b, OP_REDUCE, type_without_axis(x->type, axis), x, NULL, NULL);
    op_set_combiner(op, combine);
    op_set_axis(op, axis);
    return op;
}

Op *build_statement(Builder *b, Opcode code, Op *operand) {
    return build(b, code, type_scalar(ELEM_NONE), operand, NULL, NULL);
}

static void append_operand(Arena *arena, Op *op, Op *operand) {
    Op **args = NEW_ARRAY(arena, Op *, op->arg_count + 1);
    for (int i = 0; i < op->arg_count; i++) args[i] = op->args[i];
    args[op->arg_count++] = operand;
    op->args = args;
}

static void append_yielded(Kernel *kernel, Block *block, Span span, Op *value) {
    Op *last = block_terminator(block);
    if (!last) last = push_op(kernel, block, span, OP_YIELD, type_scalar(ELEM_NONE), 0);
    if (last->code == OP_YIELD) append_operand(kernel->arena, last, value);
}

static void append_to_breaks(Arena *arena, const Block *block, Op *value) {
    FOR_EACH_OP (op, block) {
        if (op->code == OP_BREAK) append_operand(arena, op, value);
        if (op->code != OP_IF) continue;
        append_to_breaks(arena, &op->body, value);
        append_to_breaks(arena, &op->otherwise, value);
    }
}

Op *add_carried(Kernel *kernel, Op *loop, const char *name, Op *initial) {
    Op *carried = push_op(kernel, &loop->carried, loop->span, OP_CARRIED, initial->type, 1);
    Op *result = push_op(kernel, &loop->results, loop->span, OP_RESULT, initial->type, 1);
    carried->args[0] = initial;
    result->args[0] = carried;
    carried->name = result->name = name;
    return carried;
}

void set_next(Kernel *kernel, Op *loop, Op *carried, Op *next) {
    append_yielded(kernel, &loop->body, loop->span, next);
    append_to_breaks(kernel->arena, &loop->body, carried);
}

Op *add_result(Kernel *kernel, Op *branch, const char *name, Op *taken, Op *otherwise) {
    append_yielded(kernel, &branch->body, branch->span, taken);
    append_yielded(kernel, &branch->otherwise, branch->span, otherwise);
    Op *result = push_op(kernel, &branch->results, branch->span, OP_RESULT, taken->type, 0);
    result->name = name;
    return result;
}

Op *build_access(Builder *b, Opcode code, Type type, Memory *memory, int rank) {
    Indexing *indexing = NEW(b->kernel->arena, Indexing);
    indexing->rank = rank;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        indexing->tile_axis[axis] = -1;
        indexing->align[axis] = 1;
    }
    Op *op = build_op(b, code, type, ACCESS_AXES + rank * AXIS_OPERANDS);
    return op_set_indexing(op_set_memory(op, memory), indexing);
}

Memory *build_memory(Builder *b, const char *name, Type type, int argument) {
    Kernel *kernel = b->kernel;
    Memory *memory = NEW(kernel->arena, Memory);
    type.layout = NULL;
    *memory = (Memory){.name = name,
                       .span = b->span,
                       .type = type,
                       .argument = argument,
                       .pad = -1,
                       .swizzle = -1,
                       .number = kernel->memories.count,
                       .versions = 1};
    PUSH(kernel->arena, kernel->memories, memory);
    return memory;
}
