#include "passes/narrowing.h"

#include "ir/fold.h"
#include "ir/rewrite.h"

enum { LARGEST_WHOLE_F16 = 2048 }; // up to which f16 holds every integer

Narrower narrower_of(const Kernel *kernel, const Order *order) {
    return (Narrower){find_ranges(kernel, order), kernel->op_count};
}

static bool only_moves(const Op *op) {
    return op_has(op, TRAIT_VIEW) || op->code == OP_RELAYOUT || op->code == OP_PICK;
}

bool is_within(const Narrower *n, const Op *op, int64_t low, int64_t high) {
    while (op->id >= n->known && only_moves(op)) op = op->args[0];
    if (op->id >= n->known || !elem_is_integer(op->type.elem)) return false;
    Range range = n->ranges[op->id];
    return range.low >= low && range.high <= high && (range.low >= 0 || op->type.elem != ELEM_U32);
}

bool narrows_to(const Narrower *n, Op *op, Elem elem) {
    if (elem == ELEM_I8) return is_within(n, op, INT8_MIN, INT8_MAX);
    if (elem == ELEM_U8) return is_within(n, op, 0, UINT8_MAX);
    while (only_moves(op)) op = op->args[0];
    if (op->code == OP_CONST) return elem_round(ELEM_F16, op_constant(op).f).f == op_constant(op).f;
    if (op->code != OP_CONVERT) return false;
    Elem from = op->args[0]->type.elem;
    return from == ELEM_F16 || elem_is_fp8(from) ||
           is_within(n, op->args[0], -LARGEST_WHOLE_F16, LARGEST_WHOLE_F16);
}

Op *build_narrowed(Builder *b, Op *op, Elem elem) {
    if (!only_moves(op)) {
        bool widens =
            op->code == OP_CONVERT && (elem == ELEM_F16 || op->args[0]->type.elem == elem);
        return build_convert(b, widens ? op->args[0] : op, elem);
    }
    Op *operand = build_narrowed(b, op->args[0], elem), *copy = build_copy(b, op);
    copy->args[0] = operand;
    copy->type.elem = elem;
    return copy;
}
