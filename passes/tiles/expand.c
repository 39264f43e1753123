// Rewrites what no instruction does in terms of simpler operations, and picks each product's
// instruction.
#include "ir/family.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "passes/tiles/expand_lines.h"
#include "passes/tiles/expand_sort.h"
#include "support/basics.h"

static Op *expand_argmax(Builder *b, const Op *op) {
    Op *x = op->args[0], *none = build_i32(b, x->type.shape[op_axis(op)]);
    Type kept = x->type;
    kept.shape[op_axis(op)] = 1;
    Op *peak = build_reshape(b, build_reduce(b, OP_MAX, x, op_axis(op)), kept);
    Op *hit = build_binary(b, OP_EQ, x, build_broadcast(b, peak, x->type));
    Op *places = build_select(b, hit, build_iota(b, x->type, op_axis(op)), none);
    Op *first = build_reduce(b, OP_MIN, places, op_axis(op));
    Op *found = build_binary(b, OP_LT, first, none);
    return build_select(b, found, first, build_i32(b, 0));
}

// Gives the parts of each wide element an axis of their own, and shifts them along it.
static Op *expand_repack(Builder *b, const Op *op) {
    Op *x = op->args[0];
    bool splits = elem_bytes(x->type.elem) > elem_bytes(op->type.elem);
    Type wide = splits ? x->type : op->type;
    int part_bytes = elem_bytes(splits ? op->type.elem : x->type.elem);
    Elem word = elem_bytes(wide.elem) == 8 ? ELEM_I64 : ELEM_U32;

    Type column = wide;
    if (column.rank == MAX_RANK) column = (Type){wide.elem, 1, {(int)type_elements(wide)}, NULL};
    int axis = column.rank++;
    column.shape[axis] = 1;
    Type parts = column;
    parts.shape[axis] = elem_bytes(wide.elem) / part_bytes;

    Op *shifts = build_iota(b, parts, axis);
    shifts = build_convert(b, build_binary(b, OP_MUL, shifts, build_i32(b, 8 * part_bytes)), word);
    x = build_convert(b, build_bitcast(b, x, elem_of_bits(x->type.elem)), word);
    if (splits) {
        x = build_broadcast(b, build_reshape(b, x, column), parts);
        x = build_binary(b, OP_SHR, x, shifts);
    } else {
        x = build_binary(b, OP_SHL, build_reshape(b, x, parts), shifts);
        x = build_reduce(b, OP_ADD, x, axis);
    }
    x = build_convert(b, build_reshape(b, x, op->type), elem_of_bits(op->type.elem));
    return build_bitcast(b, x, op->type.elem);
}

static bool choose_instruction(const Target *target, Op *op) {
    Type a = op->args[0]->type;
    op_set_instruction(op, matrix_instruction(target, a.elem, op->args[1]->type.elem, op->type.elem,
                                              op_packed(op), a.shape[1]));
    return op_instruction(op) != NULL;
}

static Op *visit_product(Builder *b, Op *op) {
    if (choose_instruction(b->kernel->target, op) || !elem_is_fp8(op->args[0]->type.elem))
        return NULL;
    // f16 holds every value of both.
    for (int i = 0; i < 2; i++) op->args[i] = build_convert(b, op->args[i], ELEM_F16);
    return visit_product(b, op);
}

// A tile of bools moves as bytes, which fill vectors and can wait in registers.
static Op *expand_bool_access(Builder *b, Op *op) {
    if (!is_tensor_access(op) || access_type(op).elem != ELEM_BOOL || !access_type(op).rank)
        return NULL;
    Op **value = &op->args[ACCESS_VALUE];
    if (*value) *value = build_convert(b, *value, ELEM_U8);
    if (op->code == OP_STORE) return NULL;
    Op *bytes = build_copy(b, op);
    bytes->type.elem = ELEM_U8;
    return build_convert(b, bytes, ELEM_BOOL);
}

// Of the threads that hold an element, only one does its atomic.
static Op *share_old_values(Builder *b, const Op *op) {
    Op *old = build_copy(b, op);
    Memory *buffer = build_memory(b, op->name ? op->name : "old", op->type, -1);
    build_buffer_access(b, OP_STORE, buffer, op->type, old);
    return build_buffer_access(b, OP_LOAD, buffer, op->type, NULL);
}

static Op *visit(Builder *b, Op *op, void *context) {
    const bool *shared_extracts = context;
    switch (op->code) {
    case OP_ARGMAX: return expand_argmax(b, op);
    case OP_CUMSUM: return build_running(b, OP_ADD, op->args[0], op_axis(op));
    case OP_SORT:
    case OP_ARGSORT: return expand_sort(b, op);
    case OP_ATOMIC: return op->type.elem ? share_old_values(b, op) : NULL;
    case OP_REPACK: return expand_repack(b, op);
    case OP_PRODUCT: return visit_product(b, op);
    case OP_EXTRACT: return shared_extracts[op->id] ? NULL : expand_extract(b, op);
    case OP_INSERT: return expand_insert(b, op);
    case OP_LOAD:
    case OP_STORE: return expand_bool_access(b, op);
    default: return NULL;
    }
}

bool expand_operations(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    rewrite(kernel, visit, (void *)find_shared_extracts(kernel));
    return true;
}
