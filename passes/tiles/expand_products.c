// Rewrites a product that no instruction does as a loop of outer products, over operands in LDS.
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "support/basics.h"

enum {
    PRODUCT_CHUNK_BYTES = 16384, // the most LDS that the operands take at a time
    UNROLLED_STEPS = 8,          // so that one step's lines are read during another's arithmetic
};

static Op *build_for(Builder *b, Op *end, int step, const char *counter) {
    Op *begin = build_i32(b, 0);
    Op *loop = build(b, OP_FOR, type_scalar(ELEM_I32), begin, end, build_i32(b, step));
    loop->name = counter;
    return loop;
}

// Stores `depth` positions of an operand's inner axis, from `first` on; NULL for the whole of it.
static Memory *store_operand(Builder *b, Op *operand, int inner, int depth, Op *first) {
    Type chunk = operand->type;
    chunk.shape[inner] = depth;
    Memory *buffer = build_memory(b, operand->name ? operand->name : "operand", chunk, -1);
    Op *start = first ? build_unary(b, OP_NEG, first) : NULL;
    Op *store = build_buffer_access(b, OP_STORE, buffer, operand->type, operand);
    if (first) {
        set_axis_window(b, store, inner, 0, depth);
        AXIS_ARG(store, inner, AXIS_START) = start;
    }
    return buffer;
}

static Op *load_operand_line(Builder *b, Memory *buffer, int inner, Op *position, Type result) {
    Type line = buffer->type;
    line.shape[inner] = 1;
    Op *load = build_buffer_access(b, OP_LOAD, buffer, line, NULL);
    op_indexing(load)->tile_axis[inner] = NO_AXIS;
    AXIS_ARG(load, inner, AXIS_START) = position;
    return build_broadcast(b, build_convert(b, load, result.elem), result);
}

// The terms of a product are never rounded by themselves, with or without an instruction.
static Op *multiply_add(Builder *b, Op *x, Op *y, Op *sum) {
    if (sum->type.elem == ELEM_F32) return build(b, OP_FMA, sum->type, x, y, sum);
    return build_binary(b, OP_ADD, sum, build_binary(b, OP_MUL, x, y));
}

static Op *visit(Builder *b, Op *op, void *context) {
    (void)context;
    if (op->code != OP_PRODUCT || op_instruction(op)) return NULL;
    Type type = op->type;
    Op *initial = op->args[2];
    if (!initial) initial = build_broadcast(b, build_const(b, type.elem, (Scalar){0}), type);

    int depth = op->args[0]->type.shape[1], chunk = 1;
    int line_bytes = (type.shape[0] + type.shape[1]) * elem_bytes(op->args[0]->type.elem);
    while (2 * chunk <= PRODUCT_CHUNK_BYTES / line_bytes) chunk *= 2;
    chunk = min_int(chunk, depth);

    Builder outer = *b;
    Op *first = NULL, *count = build_i32(b, depth);
    if (chunk < depth) {
        first = build_for(b, count, chunk, "chunk");
        initial = add_carried(b->kernel, first, "sum", initial);
        outer.block = &first->body;
        Op *left = build_binary(&outer, OP_SUB, count, first);
        count = build_binary(&outer, OP_MIN, left, build_i32(&outer, chunk));
    }
    Memory *left = store_operand(&outer, op->args[0], 1, chunk, first);
    Memory *right = store_operand(&outer, op->args[1], 0, chunk, first);

    int step = power_of_two_in(depth | chunk, UNROLLED_STEPS);
    Op *position = build_for(&outer, count, step, "depth");
    Builder inner = {b->kernel, &position->body, b->span};
    Op *carried = add_carried(b->kernel, position, "sum", initial), *sum = carried;
    for (int i = 0; i < step; i++) {
        Op *line = build_binary(&inner, OP_ADD, position, build_i32(&inner, i));
        Op *column = load_operand_line(&inner, left, 1, line, type);
        sum = multiply_add(&inner, column, load_operand_line(&inner, right, 0, line, type), sum);
    }
    set_next(b->kernel, position, carried, sum);
    if (first) set_next(b->kernel, first, initial, position->results.items[0]);
    return (first ? first : position)->results.items[0];
}

bool expand_products(Kernel *kernel, Diagnostics *diags) {
    int count = kernel->op_count;
    rewrite(kernel, visit, NULL);
    return kernel->op_count == count ||
           (remove_bounds_checks(kernel, diags) && simplify(kernel, diags));
}
