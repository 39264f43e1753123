#include "ir/analysis/congruence.h"

#include "ir/rewrite.h"
#include "support/basics.h"

#include <string.h>

// Union-find over the operations, then the memories, then the one class of scalars.
typedef struct {
    int *parents;
    int memories, scalars;
} Partition;

typedef struct {
    int code, elem, combiner;
    int operands[3];
} Expression;

typedef struct {
    Expression expression;
    const Op *op; // NULL in a free slot
} Slot;

static int find(const Partition *p, int member) {
    while (p->parents[member] != member)
        member = p->parents[member] = p->parents[p->parents[member]];
    return member;
}

static bool unite(const Partition *p, int a, int b) {
    a = find(p, a), b = find(p, b);
    p->parents[max_int(a, b)] = min_int(a, b);
    return a != b;
}

// A scalar stays apart, or one constant would unite every tile that it fills.
static void unite_with(const Partition *p, int holder, Op *value) {
    if (value && !splat_of(value)) unite(p, holder, value->id);
}

// Returns false if `op` computes new values.
static bool unite_with_sources(const Partition *p, const Order *order, Op *op) {
    FOR_EACH_OP (source, &place_of(order, op)->incoming) unite_with(p, op->id, source);
    if (op_indexing(op)) {
        const Memory *memory = op_memory(op);
        int holder = memory ? p->memories + memory->number : op->id;
        unite_with(p, holder, op);
        unite_with(p, holder, op->args[ACCESS_VALUE]);
        unite_with(p, holder, op->args[ACCESS_TILE]);
    }
    if (splat_of(op)) {
        unite(p, op->id, p->scalars);
        return true;
    }
    switch (op->code) {
    case OP_SELECT:
        unite_with(p, op->id, op->args[1]);
        unite_with(p, op->id, op->args[2]);
        return true;
    case OP_CONCAT:
    case OP_PART:
    case OP_WITH_PART:
        for (int i = 0; i < op->arg_count; i++) unite_with(p, op->id, op->args[i]);
        return true;
    // A row of a tile is read as a sum of its elements' bits.
    case OP_CONVERT:
    case OP_REDUCE:
    case OP_REDUCE_IN_LANE:
    case OP_ACROSS_LANES:
        if (elem_is_float(op->type.elem) || elem_is_float(op->args[0]->type.elem)) return false;
        // fall through
    case OP_BITCAST:
    case OP_NEG:
    case OP_ABS:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_BUTTERFLY:
    case OP_RELAYOUT: unite_with(p, op->id, op->args[0]); return true;
    default: return op_indexing(op) || op_has(op, TRAIT_MERGE) || op_has(op, TRAIT_TERMINATOR);
    }
}

// The first two operands are sorted: that covers what commutes, and a transposed product.
static Expression expression_of(const Partition *p, const Op *op) {
    Expression e = {op->code, op->type.elem, op_combiner(op), {-1, -1, -1}};
    for (int i = 0; i < op->arg_count; i++)
        if (op->args[i]) e.operands[i] = find(p, op->args[i]->id);
    int first = e.operands[0], second = e.operands[1];
    e.operands[0] = min_int(first, second);
    e.operands[1] = max_int(first, second);
    return e;
}

static bool unite_equal_expressions(const Partition *p, const Block *ops, Slot *slots, int size) {
    bool changed = false;
    memset(slots, 0, (size_t)size * sizeof *slots);
    FOR_EACH_OP (op, ops) {
        Expression e = expression_of(p, op);
        uint64_t hash = (uint64_t)e.code;
        for (int i = 0; i < COUNT(e.operands); i++)
            hash = (hash + (uint64_t)e.operands[i]) * 0x9E3779B97F4A7C15ULL;
        int at = (int)((hash >> 32) % (uint64_t)size);
        while (slots[at].op && memcmp(&slots[at].expression, &e, sizeof e) != 0)
            at = (at + 1) % size;
        if (slots[at].op) changed |= unite(p, slots[at].op->id, op->id);
        slots[at] = (Slot){e, op};
    }
    return changed;
}

Congruence congruence_of(const Kernel *kernel) {
    Arena *arena = kernel->arena;
    Order order = order_of(kernel);
    int count = kernel->op_count + kernel->memories.count + 1;
    Partition p = {NEW_ARRAY(arena, int, count), kernel->op_count, count - 1};
    for (int i = 0; i < count; i++) p.parents[i] = i;
    Block computed = {0};
    FOR_EACH_OP (op, &order.ops) {
        if (!unite_with_sources(&p, &order, op)) PUSH(arena, computed, op);
    }
    int size = 2 * computed.count + 1;
    Slot *slots = NEW_ARRAY(arena, Slot, size);
    while (unite_equal_expressions(&p, &computed, slots, size)) continue;
    for (int i = 0; i < count; i++) p.parents[i] = find(&p, i);
    return (Congruence){order, count, p.parents};
}

bool *mark_classes(Arena *arena, const Congruence *congruence, MarkRule *rule) {
    bool *marks = NEW_ARRAY(arena, bool, congruence->count);
    for (bool grew = true; grew;) {
        grew = false;
        for (int at = congruence->order.ops.count - 1; at >= 0; at--) {
            const Op *user = congruence->order.ops.items[at];
            bool marked = elem_is_float(user->type.elem) && marks[class_of(congruence, user)];
            for (int i = 0; i < user->arg_count; i++) {
                const Op *operand = user->args[i];
                if (operand && elem_is_float(operand->type.elem) &&
                    !marks[class_of(congruence, operand)] && rule(user, operand, marked))
                    grew = marks[class_of(congruence, operand)] = true;
            }
        }
    }
    return marks;
}

static bool magnifies(const Op *user, const Op *operand, bool marked) {
    (void)operand;
    switch (user->code) {
    case OP_LOG:
    case OP_LOG2:
    case OP_SQRT:
    case OP_RSQRT:
    case OP_TANH:
    case OP_ERF: return marked;
    default:
        if (op_has(user, TRAIT_FUNCTION) || user->code == OP_POW || user->code == OP_BITCAST)
            return true;
    }
    // Comparisons, and conversions to integers.
    bool decides = op_has(user, TRAIT_ELEMENTWISE) && !elem_is_float(user->type.elem);
    return marked || decides || user->code == OP_SUB;
}

bool *find_magnified(Arena *arena, const Congruence *congruence) {
    return mark_classes(arena, congruence, magnifies);
}
