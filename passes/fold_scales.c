// Under --fast-math, exp(x) is exp2(x * log2(e)). Where x is made of sums and maxima of values that
// are multiplied by a scalar anyway, that scalar takes the factor and the multiplication is free.
// All of them are computed in the new unit, running maxima too, so x - max(x) still never exceeds
// 0.
#include "ir/order.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

#include <math.h>

typedef struct {
    bool costly; // to have in the new unit; of a variable, to keep in it
    bool wanted, compares_scaled;
    Op *scaled;
} State;

// Operands that scale with the result, as a bit set; 0 if the operation is not of that kind.
static unsigned scaling_operands(const Op *op) {
    switch (op->code) {
    case OP_ADD:
    case OP_SUB:
    case OP_MIN:
    case OP_MAX: return 3;
    case OP_SELECT: return 6;
    case OP_NEG:
    case OP_ABS:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_RELAYOUT:
    case OP_REDUCE_IN_WAVE:
    case OP_GET: return 1;
    case OP_MUL: return splat_of(op->args[1]) ? 2 : splat_of(op->args[0]) ? 1 : 0;
    default: return 0;
    }
}

// Zero and the infinities are the same in any unit.
static bool is_unit_free(Op *op) {
    const Scalar *constant = constant_of(op);
    return constant && op->type.elem == ELEM_F32 && (constant->f == 0 || isinf(constant->f));
}

// Where the multiplication has to be paid for. That is done before any change of layout, which may
// make copies.
static bool is_scaled_itself(const Op *op, const State *state) {
    return op->code == OP_CONST || (state->costly && shape_source((Op *)op) == op);
}

// Returns true if a variable turned out costly, which outdates what was found of its readers.
static bool find_costly(const Order *order, State *states) {
    bool again = false;
    FOR_EACH_OP (op, &order->ops) {
        if (op->code == OP_SET) {
            Op *value = op->args[1];
            bool chosen = value->code == OP_MAX || value->code == OP_MIN ||
                          value->code == OP_SELECT || is_unit_free(value);
            State *var = &states[op->args[0]->id];
            if (!var->costly && (!chosen || states[value->id].costly)) var->costly = again = true;
        } else if (op->code != OP_VAR && op->code != OP_BROADCAST) {
            unsigned operands = scaling_operands(op);
            bool costly = !operands && op->code != OP_CONST;
            for (int i = 0; i < op->arg_count && i < 3; i++)
                costly |= (operands >> i & 1) && states[op->args[i]->id].costly;
            states[op->id].costly = costly;
        }
    }
    return again;
}

static bool want(State *state) {
    bool news = !state->wanted;
    state->wanted = true;
    return news;
}

// A reduction that is wanted in the new unit is compared in it too, or it would be made twice.
static bool is_compared_scaled(const Op *op, const State *states) {
    bool reduced = false;
    for (int i = 0; i < 2; i++) {
        if ((op->code != OP_LT && op->code != OP_LE) || states[op->args[i]->id].costly)
            return false;
        reduced |=
            states[op->args[i]->id].wanted && shape_source(op->args[i])->code == OP_REDUCE_IN_WAVE;
    }
    return reduced;
}

// Returns true if it wanted a new variable, whose later assignments it may have passed.
static bool find_wanted(const Order *order, State *states) {
    bool again = false;
    for (int at = order->ops.count - 1; at >= 0; at--) {
        const Op *op = order->ops.items[at];
        if (op->code == OP_EXP && !states[op->args[0]->id].costly) want(&states[op->args[0]->id]);
        if (op->code == OP_SET && states[op->args[0]->id].wanted) want(&states[op->args[1]->id]);
        if (is_compared_scaled(op, states)) {
            states[op->id].compares_scaled = true;
            for (int i = 0; i < 2; i++) want(&states[op->args[i]->id]);
        }
        if (!states[op->id].wanted || is_scaled_itself(op, &states[op->id])) continue;
        for (int i = 0; i < op->arg_count && i < 3; i++)
            if (scaling_operands(op) >> i & 1)
                again |= want(&states[op->args[i]->id]) && op->code == OP_GET;
    }
    return again;
}

typedef struct {
    State *states;
    Op ***operands; // of each operation, as they were
} Folder;

static Op *times(Builder *b, Op *x, double factor) {
    return build_binary(b, OP_MUL, x, build_f32(b, (float)factor));
}

static Op *scaled_operand(const Folder *f, const Op *op, int i) {
    return f->states[f->operands[op->id][i]->id].scaled;
}

static Op *visit_wanted(Builder *b, Op *op, const Folder *f) {
    State *state = &f->states[op->id];
    build_append(b, op);
    if (op->code == OP_VAR) return state->scaled = op;
    if (is_scaled_itself(op, state)) {
        state->scaled = times(b, op, M_LOG2E);
    } else {
        state->scaled = build_copy(b, op);
        for (int i = 0; i < op->arg_count; i++)
            if (scaling_operands(op) >> i & 1) state->scaled->args[i] = scaled_operand(f, op, i);
    }
    return op;
}

static Op *visit(Builder *b, Op *op, void *context) {
    const Folder *f = context;
    State *state = &f->states[op->id];
    if (op->code == OP_GET && scaled_operand(f, op, 0)) {
        build_append(b, op);
        state->scaled = op;
        return times(b, op, M_LN2);
    }
    if (op->code == OP_EXP && scaled_operand(f, op, 0)) {
        op->code = OP_EXP2;
        op->args[0] = scaled_operand(f, op, 0);
    }
    if (op->code == OP_SET && scaled_operand(f, op, 0)) op->args[1] = scaled_operand(f, op, 1);
    for (int i = 0; op->code >= OP_EQ && op->code <= OP_LE && i < 2; i++)
        if ((state->compares_scaled || is_unit_free(op->args[1 - i])) && scaled_operand(f, op, i))
            op->args[i] = scaled_operand(f, op, i);
    return state->wanted ? visit_wanted(b, op, f) : NULL;
}

bool fold_scales(Kernel *kernel, Diagnostics *diags) {
    if (!kernel->fast_math) return true;
    Arena *arena = kernel->arena;
    Order order = order_of(kernel);
    Folder f = {NEW_ARRAY(arena, State, kernel->op_count),
                NEW_ARRAY(arena, Op **, kernel->op_count)};
    while (find_costly(&order, f.states)) continue;
    while (find_wanted(&order, f.states)) continue;
    FOR_EACH_OP (op, &order.ops) {
        f.operands[op->id] = arena_copy(arena, op->args, (size_t)op->arg_count * sizeof(Op *));
    }
    rewrite(kernel, visit, &f);
    return simplify(kernel, diags);
}
