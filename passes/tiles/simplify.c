// Folds constants and identities, computes on scalars what is the same across a tile, and shares
// equal pure operations. It runs on tiles, with or without layouts, and on threads.
#include "ir/fold.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "support/basics.h"

#include <string.h>

typedef struct Known {
    Op *op;
    struct Known *next;
    uint32_t slot;
} Known;

typedef struct {
    Builder b;
    OpMap map;
    Known **slots;
    uint32_t slot_mask;
    VEC(Known *) scope;
} Simplifier;

static Op *add(Simplifier *s, Op *op);

// Takes back what a builder just appended, to put it through the simplifier.
static Op *again(Simplifier *s, Op *op) {
    Block *block = s->b.block;
    if (!block->count || block->items[block->count - 1] != op) return op;
    block->count--;
    return add(s, op);
}

static Op *spread(Simplifier *s, Op *scalar, Type shape) {
    if (shape.rank == 0) return scalar;
    return again(s, build(&s->b, OP_BROADCAST, type_with_elem(shape, scalar->type.elem), scalar,
                          NULL, NULL));
}

static Op *integer(Simplifier *s, int64_t value, Type type) {
    return spread(s, again(s, build_const(&s->b, type.elem, (Scalar){.i = value})), type);
}

static Op *on_scalars(Simplifier *s, Op *op) {
    Op *scalars[3] = {NULL};
    Scalar values[3] = {{0}}, result;
    bool constant = true;
    for (int i = 0; i < op->arg_count; i++) {
        if (!(scalars[i] = splat_of(op->args[i]))) return NULL;
        constant &= scalars[i]->code == OP_CONST;
        values[i] = op_constant(scalars[i]);
    }
    // A NaN's bits would not survive conversion to a double.
    bool keeps_bits = op->code != OP_BITCAST || !elem_is_float(op->type.elem);
    if (constant && keeps_bits &&
        fold_scalar(op->code, op->type.elem, op->args[0]->type.elem, values, &result))
        return spread(s, again(s, build_const(&s->b, op->type.elem, result)), op->type);
    if (op->type.rank == 0) return NULL;
    Op *scalar = build_copy(&s->b, op);
    scalar->type = type_scalar(op->type.elem);
    memcpy(scalar->args, scalars, (size_t)op->arg_count * sizeof(Op *));
    return spread(s, again(s, scalar), op->type);
}

static Op *by_power_of_two(Simplifier *s, Op *op, int64_t divisor) {
    bool quotient = op->code == OP_DIV;
    Op *operand = integer(s, quotient ? __builtin_ctzll((uint64_t)divisor) : divisor - 1, op->type);
    return again(s, build(&s->b, quotient ? OP_SHR : OP_AND, op->type, op->args[0], operand, NULL));
}

// `x` is the other operand, and `first` says which one the constant is.
static Op *with_integer(Simplifier *s, Op *op, Op *x, Op *constant, bool first) {
    int64_t value = constant_of(constant)->i;
    bool all_ones = op->type.elem == ELEM_BOOL && value;
    switch (op->code) {
    case OP_ADD:
    case OP_XOR: return value == 0 ? x : NULL;
    case OP_OR: return value == 0 ? x : all_ones ? constant : NULL;
    case OP_AND: return value == 0 ? constant : all_ones ? x : NULL;
    case OP_MUL: return value == 0 ? constant : value == 1 ? x : NULL;
    case OP_SUB:
    case OP_SHL:
    case OP_SHR: return value == 0 && !first ? x : NULL;
    case OP_DIV:
    case OP_MOD: return !first && is_power_of_two(value) ? by_power_of_two(s, op, value) : NULL;
    default: return NULL;
    }
}

static Op *simpler_elementwise(Simplifier *s, Op *op) {
    Op *scalar = on_scalars(s, op), *x = op->args[0];
    if (scalar) return scalar;
    if (op->code == OP_SELECT) {
        if (constant_of(x)) return op->args[constant_of(x)->i ? 1 : 2];
        return op->args[1] == op->args[2] ? op->args[1] : NULL;
    }
    if (op->code == OP_CONVERT || op->code == OP_BITCAST) {
        if (x->type.elem == op->type.elem) return x;
        bool undoes = x->code == op->code && x->args[0]->type.elem == op->type.elem;
        bool lossless =
            op->code == OP_BITCAST || (x->type.elem == ELEM_F32 && elem_is_float(op->type.elem));
        return undoes && lossless ? x->args[0] : NULL;
    }
    bool is_idempotent =
        op->code == OP_AND || op->code == OP_OR ||
        ((op->code == OP_MIN || op->code == OP_MAX) && elem_is_integer(op->type.elem));
    Op *y = op->args[op->arg_count - 1];
    if (is_idempotent && (x == y || (x->code == op->code && (x->args[0] == y || x->args[1] == y))))
        return x;
    for (int i = 0; op->arg_count == 2 && i < 2; i++) {
        const Scalar *constant = constant_of(op->args[i]);
        Op *other = op->args[1 - i];
        if (constant && !elem_is_float(other->type.elem))
            return with_integer(s, op, other, op->args[i], i == 0);
        if (constant && op->code == OP_MUL && constant->f == 1) return other;
    }
    return NULL;
}

static Op *simpler_shape(Simplifier *s, Op *op) {
    Op *x = op->args[0];
    if (x->code == OP_BROADCAST && splat_of(x)) return spread(s, x->args[0], op->type);
    if (x->type.rank == 0)
        return op->code == OP_BROADCAST && op->type.rank ? NULL : spread(s, x, op->type);
    if (x->code != op->code || op->type.layout || x->type.layout) return NULL;
    if (op->code == OP_TRANSPOSE) return op_axis(op) == op_axis(x) ? x->args[0] : NULL;
    if (type_same_shape(x->args[0]->type, op->type)) return x->args[0];
    op->args[0] = x->args[0];
    return NULL;
}

static Op *simpler(Simplifier *s, Op *op) {
    if (op_has(op, TRAIT_ELEMENTWISE)) return simpler_elementwise(s, op);
    switch (op->code) {
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_RELAYOUT:
    case OP_PICK:
        // Two picks in a row do not make the second alone, and lowering has merged them already.
        if (op->code == OP_PICK && !splat_of(op->args[0])) return NULL;
        return simpler_shape(s, op);
    default: return NULL;
    }
}

static bool same_value(const Op *a, const Op *b) {
    if (a->arg_count != b->arg_count || !op_is_alike(a, b)) return false;
    return memcmp(a->args, b->args, (size_t)a->arg_count * sizeof(Op *)) == 0 ||
           (op_has(a, TRAIT_COMMUTATIVE) && a->args[0] == b->args[1] && a->args[1] == b->args[0]);
}

// The order of the operands does not count.
static uint32_t hash_of(const Op *op) {
    uint64_t hash = op->code;
    if (op_table(op))
        hash += 131 * (uint64_t)op_table(op)[type_elements(op->type) - 1];
    else if (!op_indexing(op))
        hash += 131 * (uint64_t)(op->attributes[1].bits ^ op->attributes[2].bits << 8);
    for (int i = 0; i < op->arg_count; i++) hash += op->args[i] ? 1000003ULL * op->args[i]->id : 0;
    return (uint32_t)((hash ^ hash >> 29) * 0x9E3779B97F4A7C15ULL >> 32);
}

static Op *add(Simplifier *s, Op *op) {
    Op *other = simpler(s, op);
    if (other) return other;
    if (op_has(op, TRAIT_PURE)) {
        uint32_t slot = hash_of(op) & s->slot_mask;
        for (const Known *known = s->slots[slot]; known; known = known->next)
            if (same_value(known->op, op)) return known->op;
        Known *known = NEW(s->b.kernel->arena, Known);
        *known = (Known){op, s->slots[slot], slot};
        s->slots[slot] = known;
        PUSH(s->b.kernel->arena, s->scope, known);
    }
    build_append(&s->b, op);
    return op;
}

static void simplify_nested(Simplifier *s, Block *block);

static bool never_runs(const Op *loop) {
    const Scalar *begin = constant_of(loop->args[0]), *end = constant_of(loop->args[1]);
    return loop->args[0] == loop->args[1] || (begin && end && begin->i >= end->i);
}

static void add_all(Simplifier *s, const Block *ops);

static void inline_taken_block(Simplifier *s, const Op *branch) {
    add_all(s, constant_of(branch->args[0])->i ? &branch->body : &branch->otherwise);
    const Op *yield = block_terminator(s->b.block);
    if (!yield || yield->code != OP_YIELD) return;
    s->b.block->count--;
    for (int i = 0; i < yield->arg_count; i++)
        s->map.to[branch->results.items[i]->id] = yield->args[i];
}

// It stops at a break or a return that has become certain.
static void add_all(Simplifier *s, const Block *ops) {
    FOR_EACH_OP (op, ops) {
        if (block_terminator(s->b.block)) return;
        s->b.span = op->span;
        map_operands(&s->map, op);
        FOR_EACH_OP (carried, &op->carried) map_operands(&s->map, carried);
        if (op->code == OP_FOR && never_runs(op)) {
            FOR_EACH_OP (result, &op->results) s->map.to[result->id] = result->args[0]->args[0];
        } else if (op->code == OP_IF && constant_of(op->args[0])) {
            inline_taken_block(s, op);
        } else {
            Op *value = s->map.to[op->id] = add(s, op);
            if (!value->name) value->name = op->name;
            if (!op_has(op, TRAIT_CONTROL)) continue;
            simplify_nested(s, &op->body);
            simplify_nested(s, &op->otherwise);
        }
    }
}

static void simplify_nested(Simplifier *s, Block *block) {
    Block old = *block, *outer = s->b.block;
    int visible = s->scope.count;
    *block = (Block){0};
    s->b.block = block;
    add_all(s, &old);
    s->b.block = outer;
    while (s->scope.count > visible) {
        const Known *known = s->scope.items[--s->scope.count];
        s->slots[known->slot] = known->next;
    }
}

bool simplify(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    Simplifier s = {.b.kernel = kernel, .map = op_map(kernel), .slot_mask = 255};
    while (s.slot_mask < (uint32_t)kernel->op_count) s.slot_mask = 2 * s.slot_mask + 1;
    s.slots = NEW_ARRAY(kernel->arena, Known *, s.slot_mask + 1);
    simplify_nested(&s, &kernel->body);
    remove_dead_code(kernel);
    return true;
}
