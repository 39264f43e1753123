// derivative(f): forward-mode differentiation. A call of f is inlined as usual, and then each
// operation that depends on its first argument is followed by one that gives its tangent.
#include "frontend/checker.h"
#include "ir/rewrite.h"

#include <math.h>

// factor * tile, in f32. The scalars are multiplied apart, so that they cost an element one
// multiplication in all. A part that is VALUE_UNSET is 1.
typedef struct {
    Value factor, tile;
} Tangent;

typedef struct {
    Checker *c;
    int first_id;      // of the argument; what is older cannot depend on it
    bool *varies;      // by id, from first_id on
    Tangent *tangents; // likewise. A variable's tile is the variable that holds its tangent
} Differentiator;

// ---- Arithmetic

static Value times(Checker *c, Value a, Value b) {
    return !a.kind ? b : !b.kind ? a : apply_binary(c, OPERATOR_MUL, a, b);
}

static Value times_number(Checker *c, Value x, double number) {
    return times(c, x, float_literal(number));
}

static Value over(Checker *c, Value a, Value b) {
    return apply_binary(c, OPERATOR_DIV, a.kind ? a : float_literal(1), b);
}

static Value apply(Checker *c, Opcode code, Value x) {
    return elementwise(c, code, ELEM_F32, 1, &x);
}

static Value multiplied_out(Checker *c, Tangent t) {
    Value product = times(c, t.tile, t.factor);
    return product.kind ? product : float_literal(1);
}

static Tangent scaled(Checker *c, Tangent t, Value by) {
    Value *part = value_type(by).rank ? &t.tile : &t.factor;
    *part = times(c, *part, by);
    return t;
}

static Tangent divided(Checker *c, Tangent t, Value by) {
    Value *part = value_type(by).rank ? &t.tile : &t.factor;
    *part = over(c, *part, by);
    return t;
}

static Tangent tangent_from(Checker *c, Value x) {
    return scaled(c, (Tangent){0}, x);
}

// ---- The functions of ir/functions.def, at x where they give y. Each must have one.

#define SLOPE(code, expression)                                                                    \
    static Value slope_of_##code(Checker *c, Value x, Value y) {                                   \
        (void)c, (void)x, (void)y;                                                                 \
        return expression;                                                                         \
    }
#define ONE float_literal(1)

SLOPE(FLOOR, float_literal(0))
SLOPE(EXP, y)
SLOPE(EXP2, times_number(c, y, log(2)))
SLOPE(LOG, over(c, ONE, x))
SLOPE(LOG2, over(c, float_literal(1 / log(2)), x))
SLOPE(SQRT, over(c, float_literal(0.5), y))
SLOPE(RSQRT, over(c, times_number(c, y, -0.5), x))
SLOPE(TANH, apply_binary(c, OPERATOR_SUB, ONE, times(c, y, y)))
SLOPE(ERF, times_number(c, apply(c, OP_EXP, apply(c, OP_NEG, times(c, x, x))), 2 / sqrt(acos(-1))))
SLOPE(SIN, apply(c, OP_COS, x))
SLOPE(COS, apply(c, OP_NEG, apply(c, OP_SIN, x)))
SLOPE(ROUND, float_literal(0))
SLOPE(EXPM1, apply(c, OP_EXP, x))
SLOPE(LOG1P, over(c, ONE, apply_binary(c, OPERATOR_ADD, x, ONE)))
SLOPE(SIGMOID, times(c, y, apply_binary(c, OPERATOR_SUB, ONE, y)))

typedef Value Slope(Checker *c, Value x, Value y);

static Slope *slope_of(Opcode code) {
    switch (code) {
#define FUNCTION(code, ...)                                                                        \
    case OP_##code:                                                                                \
        return slope_of_##code;
#include "ir/functions.def"
#undef FUNCTION
    default: return NULL;
    }
}

// ---- What depends on the argument

static bool varies(const Differentiator *d, const Op *op) {
    return op && op->id >= d->first_id && d->varies[op->id - d->first_id];
}

static bool has_varying_operand(const Differentiator *d, const Op *op) {
    for (int i = op->code == OP_SET; i < op->arg_count; i++)
        if (varies(d, op->args[i])) return true;
    return false;
}

// Returns whether it marked anything new. A loop may carry that back to an earlier operation.
static bool mark_varying(Differentiator *d, const Block *block, int first) {
    bool changed = false;
    d->c->steps += block->count - first;
    for (int i = first; i < block->count; i++) {
        const Op *op = block->items[i], *target = op->code == OP_SET ? op->args[0] : op;
        if (target->id >= d->first_id && elem_is_float(target->type.elem) && !varies(d, target) &&
            has_varying_operand(d, op))
            changed = d->varies[target->id - d->first_id] = true;
        changed |= mark_varying(d, &op->body, 0);
        changed |= mark_varying(d, &op->otherwise, 0);
    }
    return changed;
}

// ---- Tangents

static Tangent *tangent_of(const Differentiator *d, const Op *op) {
    return &d->tangents[op->id - d->first_id];
}

static Value tangent_or_zero(const Differentiator *d, const Op *op) {
    return varies(d, op) ? multiplied_out(d->c, *tangent_of(d, op)) : float_literal(0);
}

static Value operand(const Op *op, int place) {
    Op *scalar = splat_of(op->args[place]);
    return op_value(scalar ? scalar : op->args[place]);
}

// Where the tangent is 0, as outside a clamp, an infinite slope beyond it must not make it NaN.
static Tangent chained(Checker *c, Tangent t, Value slope) {
    if (!t.tile.kind) return scaled(c, t, slope);
    Value is_flat = apply_binary(c, OPERATOR_EQ, t.tile, float_literal(0));
    t.tile = apply_select(c, is_flat, float_literal(0), times(c, t.tile, slope));
    return t;
}

static Value sign_of(Checker *c, Value x) {
    Value zero = float_literal(0);
    Value others = apply_select(c, apply_binary(c, OPERATOR_LT, x, zero), float_literal(-1), zero);
    return apply_select(c, apply_binary(c, OPERATOR_GT, x, zero), ONE, others);
}

// In the base, or in the exponent. A power that is always 1 or always 0 is flat.
static Value slope_of_power(Checker *c, Op *power, int place) {
    Value base = operand(power, 0), exponent = operand(power, 1), zero = float_literal(0);
    Value factor = place ? op_value(power) : exponent;
    Value lower = apply_binary(c, OPERATOR_SUB, exponent, ONE);
    Value other = place ? apply(c, OP_LOG, base)
                        : elementwise(c, OP_POW, ELEM_F32, 2, (Value[]){base, lower});
    Value is_flat = apply_binary(c, OPERATOR_EQ, factor, zero);
    return apply_select(c, is_flat, zero, times(c, factor, other));
}

// The part of an arithmetic operation's tangent that comes through one operand.
static Tangent through_operand(const Differentiator *d, Op *op, int place) {
    Checker *c = d->c;
    Tangent t = *tangent_of(d, op->args[place]);
    switch (op->code) {
    case OP_ADD: return t;
    case OP_SUB: return place ? scaled(c, t, float_literal(-1)) : t;
    case OP_NEG: return scaled(c, t, float_literal(-1));
    case OP_ABS: return scaled(c, t, sign_of(c, operand(op, 0)));
    case OP_MUL: return scaled(c, t, operand(op, !place));
    case OP_DIV:
        if (place) t = scaled(c, scaled(c, t, op_value(op)), float_literal(-1));
        return divided(c, t, operand(op, 1));
    case OP_POW: return chained(c, t, slope_of_power(c, op, place));
    default: return chained(c, t, slope_of(op->code)(c, operand(op, 0), op_value(op)));
    }
}

static Tangent through_operands(const Differentiator *d, Op *op) {
    bool first = varies(d, op->args[0]);
    Tangent t = through_operand(d, op, !first);
    if (!first || op->arg_count == 1 || !varies(d, op->args[1])) return t;
    Value one = multiplied_out(d->c, t), other = multiplied_out(d->c, through_operand(d, op, 1));
    return tangent_from(d->c, apply_binary(d->c, OPERATOR_ADD, one, other));
}

static Tangent chosen(const Differentiator *d, Value condition, const Op *yes, const Op *no) {
    Value first = tangent_or_zero(d, yes);
    return tangent_from(d->c, apply_select(d->c, condition, first, tangent_or_zero(d, no)));
}

// As broadcasting does, so that each element stays in its place.
static bool only_adds_leading_axes(const Op *reshape) {
    Type from = reshape->args[0]->type, to = reshape->type;
    for (int back = 1; back <= from.rank; back++)
        if (back > to.rank || from.shape[from.rank - back] != to.shape[to.rank - back])
            return false;
    return true;
}

static void refuse(Checker *c, const Op *op) {
    if (op->code == OP_BITCAST || op->code == OP_REPACK) {
        fail(c, "derivative cannot follow its function's first argument through a bitcast");
    } else if (op->code == OP_SET || op_has(op, TRAIT_WRITES)) {
        fail(c, "derivative needs a function that stores nothing that depends on its first "
                "argument, except in a 'var' of its own");
    } else {
        fail(c, "derivative needs a function that works element by element on its first "
                "argument, and this does not");
    }
}

static void set_variable(const Differentiator *d, const Op *set) {
    Checker *c = d->c;
    Op *variable = tangent_of(d, set->args[0])->tile.op;
    Value tangent = coerce(c, tangent_or_zero(d, set->args[1]), variable->type);
    if (!is_error(tangent)) build_set(&c->b, variable, value_op(c, tangent));
}

static void differentiate(const Differentiator *d, Op *op) {
    Checker *c = d->c;
    if (op->code == OP_VAR && varies(d, op))
        tangent_of(d, op)->tile =
            op_value(build_op(&c->b, OP_VAR, type_with_elem(op->type, ELEM_F32), 0));
    if (op->code == OP_SET && varies(d, op->args[0])) {
        set_variable(d, op);
        return;
    }
    if (!has_varying_operand(d, op) || op_has(op, TRAIT_COMPARISON) || op->code == OP_PRINT) return;
    Tangent *t = tangent_of(d, op);
    switch (op->code) {
    case OP_GET:
        *t = tangent_from(c, op_value(build_get(&c->b, tangent_of(d, op->args[0])->tile.op)));
        return;
    case OP_SELECT: *t = chosen(d, operand(op, 0), op->args[1], op->args[2]); return;
    case OP_MIN:
    case OP_MAX:
        *t = chosen(d, apply_binary(c, OPERATOR_EQ, op_value(op), operand(op, 1)), op->args[1],
                    op->args[0]);
        return;
    case OP_RESHAPE:
        if (!only_adds_leading_axes(op)) break;
        // fall through
    case OP_BROADCAST:
    case OP_CONVERT:
    case OP_TRUNCATE: *t = *tangent_of(d, op->args[0]); return;
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_ABS:
    case OP_MUL:
    case OP_POW:
    case OP_DIV: *t = through_operands(d, op); return;
    default:
        if (!slope_of(op->code)) break;
        *t = through_operands(d, op);
        return;
    }
    refuse(c, op);
}

static void differentiate_block(const Differentiator *d, Block *block, int first) {
    Checker *c = d->c;
    Builder outer = c->b;
    Block ops = {0};
    for (int i = first; i < block->count; i++) PUSH(c->scratch, ops, block->items[i]);
    block->count = first;
    c->b.block = block;
    FOR_EACH_OP (op, &ops) {
        build_append(&c->b, op);
        c->b.span = op->span;
        if (!c->failed) differentiate(d, op);
        differentiate_block(d, &op->body, 0);
        differentiate_block(d, &op->otherwise, 0);
    }
    c->b = outer;
}

static Value check_float(Checker *c, Value value, const char *what) {
    value = to_number(c, value);
    if (is_error(value) || elem_is_float(value_type(value).elem)) return value;
    return fail(c, "a derivative needs a float for %s, not %s", what, describe(c, value));
}

Value call_derivative(Checker *c, Value function, const Expr *call) {
    if (!call->right || call->right->kind == EXPR_LABELLED)
        return fail(c, "a derivative needs its function's first argument, without a name");
    Value x = check_float(c, check_value(c, call->right), "its first argument");
    if (is_error(x)) return x;
    // An operation of its own, which neither folds nor is any other argument.
    Op *argument = build_get(&c->b, build_var(&c->b, NULL, value_op(c, x)));
    int first = c->b.block->count;
    x = op_value(argument);
    Expr checked = {
        .kind = EXPR_CHECKED, .span = call->right->span, .value = &x, .next = call->right->next};
    Expr with_checked = *call;
    with_checked.right = &checked;
    Value y = check_float(c, call_value(c, function, &with_checked), "its function's result");
    if (is_error(y) || c->failed) return ERROR_VALUE;

    int count = c->b.kernel->op_count - argument->id;
    Differentiator d = {c, argument->id, NEW_ARRAY(c->scratch, bool, count),
                        NEW_ARRAY(c->scratch, Tangent, count)};
    d.varies[0] = true;
    Span outer;
    while (mark_varying(&d, c->b.block, first) && enter(c, call->span, &outer)) leave(c, outer);
    differentiate_block(&d, c->b.block, first);
    if (c->failed) return ERROR_VALUE;
    return coerce(c, tangent_or_zero(&d, is_constant(y) ? NULL : y.op), value_type(y));
}

Value check_derivative(Checker *c, const Expr *function) {
    Value value = check_value(c, function);
    if (is_error(value)) return value;
    if (!is_function(value))
        return fail_at(c, function->span, "derivative takes a function, not %s",
                       describe(c, value));
    int order = 1;
    for (Value inner = value; inner.kind == VALUE_DERIVATIVE; inner = *inner.of) order++;
    if (order > MAX_DERIVATIVES)
        return fail(c, "over the limit of %d derivatives of one function", MAX_DERIVATIVES);
    return (Value){.kind = VALUE_DERIVATIVE, .of = arena_copy(c->scratch, &value, sizeof value)};
}
