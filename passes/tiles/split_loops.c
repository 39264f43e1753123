// Splits an innermost loop so that bounds checks and masks run only on the iterations that need
// them.
//
// A check on values that are affine in the counter holds over a range of it. The iterations in all
// of those ranges run in a copy of the loop without the checks; the rest run before and after it.
// The ranges are worked out in i64, and require that nothing wraps.
#include "ir/analysis/affine.h"
#include "ir/family.h"
#include "ir/rewrite.h"
#include "passes/memory/lds.h"
#include "passes/pass.h"

#include <stdlib.h>

// slope * counter + rest >= 0
typedef struct {
    int64_t slope;
    Op *rest;
    bool
        worth_a_head; // if it holds only from some iteration on. Any other must hold from the first
} Condition;

typedef struct {
    Op *op;
    int operand; // a bound to drop, or -1 where the comparison or the branch `op` has `value`
    bool value;
} Saving;

typedef struct {
    Builder *b;
    const Order *order;
    const BufferUsages *usages;
    Op *loop;
    bool long_remainder; // some check changes over more than one iteration
    VEC(Condition) conditions;
    VEC(Saving) savings;
} Splitter;

static Op *wide(Builder *b, int64_t value) {
    return build_const(b, ELEM_I64, (Scalar){.i = value});
}

static Op *plus(Builder *b, Op *x, int64_t value) {
    return build_binary(b, OP_ADD, x, wide(b, value));
}

static Op *times(Builder *b, Op *x, int64_t value) {
    return build_binary(b, OP_MUL, x, wide(b, value));
}

// The form without its counter and its interval.
static Op *build_terms(Builder *b, const Affine *form) {
    Op *sum = wide(b, 0);
    for (int i = 0; i < form->count; i++) {
        Op *value = build_convert(b, form->terms[i].value, ELEM_I64);
        sum = build_binary(b, OP_ADD, sum, times(b, value, form->terms[i].factor));
    }
    return sum;
}

static void require(Splitter *s, int64_t slope, Op *rest, bool worth_a_head) {
    PUSH(s->b->kernel->arena, s->conditions, ((Condition){slope, rest, worth_a_head}));
}

// Requires x + gap <= y, if both are affine. What holds on all iterations or none is only worth it
// where it `is_costly`, as a mask is with its select for each element.
static bool require_order(Splitter *s, Op *x, int gap, Op *y, bool worth_a_head, bool is_costly) {
    Builder *b = s->b;
    Affine below, above;
    if (!affine_form(s->order, s->loop, x, &below) || !affine_form(s->order, s->loop, y, &above) ||
        (below.slope == above.slope && !is_costly))
        return false;
    s->long_remainder |= below.high - below.low + above.high - above.low >
                         llabs(above.slope - below.slope) * constant_of(s->loop->args[2])->i;
    Op *lower = build_terms(b, &below), *upper = build_terms(b, &above);
    Op *room = plus(b, build_binary(b, OP_SUB, upper, lower), above.low - below.high - gap);
    require(s, above.slope - below.slope, room, worth_a_head);
    require(s, below.slope, plus(b, lower, below.low - INT32_MIN), false);
    require(s, -above.slope, plus(b, times(b, upper, -1), INT32_MAX - above.high), false);
    return true;
}

static void save(Splitter *s, Op *op, int operand, bool value) {
    PUSH(s->b->kernel->arena, s->savings, ((Saving){op, operand, value}));
}

// A bound that may fall within a vector has each element move by itself.
static bool splits_vectors(const Kernel *kernel, const Op *op, int axis) {
    return kernel->target->family->unaligned_vectors && axis == op_indexing(op)->rank - 1 &&
           op_indexing(op)->tile_axis[axis] >= 0 &&
           kernel->arguments.items[op_memory(op)->argument].fast.unaligned;
}

static void assume_in_bounds(Splitter *s, Op *op, int axis) {
    if (AXIS_ARG(op, axis, AXIS_GATHER)) return;
    int tile_axis = op_indexing(op)->tile_axis[axis];
    int extent = tile_axis < 0 ? 1 : access_type(op).shape[tile_axis];
    Op *start = AXIS_ARG(op, axis, AXIS_START);
    Op **low = &AXIS_ARG(op, axis, AXIS_LOW), **high = &AXIS_ARG(op, axis, AXIS_HIGH);
    bool is_costly = splits_vectors(s->b->kernel, op, axis);
    if (*high && !require_order(s, start, extent, *high, true, is_costly)) return;
    if (*high) save(s, op, (int)(high - op->args), false);
    if (*low && require_order(s, *low, 0, start, false, is_costly))
        save(s, op, (int)(low - op->args), false);
}

// Tries to make `mask` have `value` everywhere.
static bool assume(Splitter *s, Op *mask, bool value, int depth) {
    mask = shape_source(mask);
    if (depth == 0 || !order_inside(s->order, mask, s->loop)) return false;
    switch (mask->code) {
    case OP_NOT: return assume(s, mask->args[0], !value, depth - 1);
    case OP_AND:
    case OP_OR: {
        bool first = assume(s, mask->args[0], value, depth - 1);
        bool one_is_enough = value == (mask->code == OP_OR);
        return (first && one_is_enough) || assume(s, mask->args[1], value, depth - 1) || first;
    }
    case OP_LT:
    case OP_LE:
        if (!require_order(s, mask->args[!value], value == (mask->code == OP_LT), mask->args[value],
                           true, true))
            return false;
        save(s, mask, -1, value);
        return true;
    default: return false;
    }
}

// If such a branch is taken at all, the remainder runs every iteration.
static void assume_not_taken(Splitter *s, Op *branch) {
    Op *taken = branch->args[0];
    if (order_inside(s->order, taken, s->loop)) return;
    require(s, 0, times(s->b, build_convert(s->b, taken, ELEM_I64), -1), false);
    save(s, branch, -1, false);
}

static void find_savings(Splitter *s, Op *op) {
    for (int axis = 0; is_tensor_access(op) && access_type(op).rank && axis < op_indexing(op)->rank;
         axis++)
        assume_in_bounds(s, op, axis);
    // A mask fills with one value; the other operand is what usually goes through.
    if (op->code == OP_SELECT && op->type.rank && !splat_of(op->args[1]) != !splat_of(op->args[2]))
        assume(s, op->args[0], !splat_of(op->args[1]), 8);
    if (op->code == OP_IF && op_unlikely(op)) assume_not_taken(s, op);
}

// The first value of the counter, going on from `from`, that is at least `bound`; at most `end`.
static Op *first_iteration_from(Builder *b, Op *from, Op *bound, int64_t step, Op *end) {
    Op *distance = build_binary(b, OP_SUB, bound, from);
    distance = build_binary(b, OP_MAX, distance, wide(b, 0));
    distance = plus(b, distance, step - 1);
    Op *iterations = build_binary(b, OP_DIV, distance, wide(b, step));
    return build_binary(b, OP_MIN, build_binary(b, OP_ADD, from, times(b, iterations, step)), end);
}

static void find_steady_iterations(const Splitter *s, Op **first, Op **last) {
    Builder *b = s->b;
    int64_t step = constant_of(s->loop->args[2])->i;
    Op *begin = build_convert(b, s->loop->args[0], ELEM_I64);
    Op *end = build_convert(b, s->loop->args[1], ELEM_I64);
    Op *from = begin, *until = end, *holds = build_bool(b, true);
    const Condition *all = s->conditions.items, *after = all + s->conditions.count;
    for (const Condition *c = all; c < after; c++) {
        if (c->slope == 0 || (c->slope > 0 && !c->worth_a_head)) continue;
        Op *limit = build_binary(b, OP_DIV, c->rest, wide(b, c->slope < 0 ? -c->slope : c->slope));
        if (c->slope < 0)
            until = build_binary(b, OP_MIN, until, plus(b, limit, 1));
        else
            from = build_binary(b, OP_MAX, from, times(b, limit, -1));
    }
    *first = s->loop->args[0];
    if (from != begin) {
        from = first_iteration_from(b, begin, from, step, end);
        *first = build_convert(b, from, ELEM_I32);
    }
    for (const Condition *c = all; c < after; c++) {
        if (c->slope < 0 || (c->slope > 0 && c->worth_a_head)) continue;
        Op *margin = build_binary(b, OP_ADD, times(b, from, c->slope), c->rest);
        holds = build_binary(b, OP_AND, holds, build_binary(b, OP_LE, wide(b, 0), margin));
    }
    until = build_select(b, holds, until, from);
    *last = build_convert(b, first_iteration_from(b, from, until, step, end), ELEM_I32);
}

// Each copy of the loop gets its own `shared` tiles, which it can then pipeline on its own.
static void separate_buffers(const Splitter *s, const OpMap *copies) {
    Memory **own = NEW_ARRAY(s->b->kernel->arena, Memory *, s->b->kernel->memories.count);
    const Place *place = place_of(s->order, s->loop);
    for (int at = place->position + 1; at <= place->end; at++) {
        const Op *op = s->order->ops.items[at];
        if (!is_buffer_access(op)) continue;
        const Memory *buffer = op_memory(op);
        if (!own[buffer->number] && is_local_to_loop(s->usages, buffer, s->loop)) {
            Memory *made = own[buffer->number] = build_memory(s->b, buffer->name, buffer->type, -1);
            int number = made->number;
            *made = *buffer;
            made->number = number;
        }
        if (own[buffer->number]) op_set_memory(copies->to[op->id], own[buffer->number]);
    }
}

// The loop itself goes on from the copy's results.
static Op *clone_loop(const Splitter *s, OpMap *copies, Op *begin, Op *end) {
    Op *copy = clone_op(s->b, copies, s->loop);
    separate_buffers(s, copies);
    copy->args[0] = begin;
    copy->args[1] = end;
    for (int i = 0; i < copy->results.count; i++) {
        s->loop->carried.items[i]->args[0] = copy->results.items[i];
        copies->to[s->loop->results.items[i]->id] = NULL;
    }
    return copy;
}

// Turns a comparison into the constant that it is.
static void settle(Op *comparison, Op *value) {
    op_change_code(comparison, OP_BROADCAST);
    comparison->arg_count = 1;
    comparison->args[0] = value;
}

static bool can_split(const Order *order, const Op *loop) {
    const Scalar *step = constant_of(loop->args[2]);
    return step && step->i > 0 && is_innermost_without_exit(order, loop);
}

typedef struct {
    Order order;
    OpMap copies;
    const BufferUsages *usages;
} Context;

static Op *visit(Builder *b, Op *loop, void *context) {
    Context *c = context;
    if (loop->code != OP_FOR || !can_split(&c->order, loop)) return NULL;
    Splitter s = {.b = b, .order = &c->order, .usages = c->usages, .loop = loop};
    const Place *place = place_of(&c->order, loop);
    for (int at = place->position + 1; at <= place->end; at++)
        find_savings(&s, c->order.ops.items[at]);
    if (!s.savings.count) return NULL;

    Op *first, *last, *truth[] = {build_bool(b, false), build_bool(b, true)};
    find_steady_iterations(&s, &first, &last);
    int stages = op_stages(loop);
    // A single iteration has nothing to overlap with.
    // Copies take no registers, so they are worth it even for one iteration.
    if (!s.long_remainder && !b->kernel->target->family->copies_to_lds) op_set_stages(loop, 0);
    op_set_remainder(loop, true);
    if (first != loop->args[0]) clone_loop(&s, &c->copies, loop->args[0], first);
    Op *steady = clone_loop(&s, &c->copies, first, last);
    op_set_stages(steady, stages);
    op_set_remainder(steady, false);
    for (const Saving *saving = s.savings.items; saving < s.savings.items + s.savings.count;
         saving++) {
        Op *copy = c->copies.to[saving->op->id];
        if (saving->operand >= 0)
            copy->args[saving->operand] = NULL;
        else if (copy->code == OP_IF)
            copy->args[0] = truth[saving->value];
        else
            settle(copy, truth[saving->value]);
    }
    loop->args[0] = last;
    return NULL;
}

bool split_loops(Kernel *kernel, Diagnostics *diags) {
    if (kernel->fast_variant) {
        hoist_scalars(kernel);
        Context context = {order_of(kernel), op_map(kernel), NULL};
        context.usages = buffer_usages(kernel->arena, kernel, &context.order);
        rewrite(kernel, visit, &context);
    }
    return simplify(kernel, diags);
}
