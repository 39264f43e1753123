// Gives one spelling to what has several, so that later passes need to know only that one. No rule
// changes a value.
#include "ir/rewrite.h"
#include "passes/pass.h"

#include <math.h>

// A commutative operation has the higher one second.
static int plainness(Op *op) {
    return constant_of(op) ? 3 : splat_of(op) ? 2 : op->code == OP_BROADCAST;
}

// If `op` is the result of a unary `code`, perhaps in another shape, its operand in that shape.
static Op *without(Builder *b, Opcode code, Op *op) {
    const Op *source = shape_source(op);
    return source->code == code ? reshaped_like(b, op, source->args[0]) : NULL;
}

static bool is_zero(Op *op) {
    return constant_of(op) && op->type.elem == ELEM_F32 && constant_of(op)->f == 0;
}

static Op *canonical(Builder *b, Op *op);

static Op *build_canonical(Builder *b, Opcode code, Op *x, Op *y) {
    Op *op = build_binary(b, code, x, y), *other = canonical(b, op);
    return other ? other : op;
}

static Op *integer_like(Builder *b, const Op *op, uint64_t value) {
    return build_const(b, op->type.elem, (Scalar){.i = (int64_t)value});
}

// x + c and x * c, with one constant.
static Op *with_integer_constant(Builder *b, const Op *op, Op *x, uint64_t constant) {
    if (op->code == OP_SUB) return build_canonical(b, OP_ADD, x, integer_like(b, op, -constant));
    if (op->code == OP_SHL && constant < 31)
        return build_canonical(b, OP_MUL, x, integer_like(b, op, UINT64_C(1) << constant));
    bool repeats = (op->code == OP_ADD || op->code == OP_MUL) && x->code == op->code;
    if (!repeats || !constant_of(x->args[1])) return NULL;
    uint64_t inner = (uint64_t)constant_of(x->args[1])->i;
    constant = op->code == OP_ADD ? inner + constant : inner * constant;
    return build_binary(b, op->code, x->args[0], integer_like(b, op, constant));
}

static Op *by_reciprocal(Builder *b, Op *x, double divisor) {
    int exponent;
    if (fabs(frexp(divisor, &exponent)) != 0.5 || !isnormal((float)(1 / divisor))) return NULL;
    return build_binary(b, OP_MUL, x, build_f32(b, (float)(1 / divisor)));
}

static Op *canonical_selection(Builder *b, const Op *op) {
    Op *condition = op->args[0], *yes = op->args[1], *no = op->args[2];
    Op *opposite = without(b, OP_NOT, condition);
    if (opposite) return build_select(b, opposite, no, yes);
    // Not for floats, where a NaN tells them apart.
    if ((condition->code != OP_LT && condition->code != OP_LE) || elem_is_float(op->type.elem))
        return NULL;
    if (condition->args[0] == yes && condition->args[1] == no)
        return build_canonical(b, OP_MIN, yes, no);
    if (condition->args[0] == no && condition->args[1] == yes)
        return build_canonical(b, OP_MAX, yes, no);
    return NULL;
}

static Op *canonical_negation(Builder *b, const Op *op) {
    const Op *x = op->args[0];
    bool orders = x->code == OP_LT || x->code == OP_LE;
    if (x->code == OP_EQ || x->code == OP_NE)
        return build_binary(b, x->code == OP_EQ ? OP_NE : OP_EQ, x->args[0], x->args[1]);
    if (orders && !elem_is_float(x->args[0]->type.elem))
        return build_binary(b, x->code == OP_LT ? OP_LE : OP_LT, x->args[1], x->args[0]);
    return without(b, OP_NOT, op->args[0]);
}

// min(-x) is -max(x). Not for integers, whose least is its own negation.
static Op *canonical_reduction(Builder *b, const Op *op) {
    Op *x = op->type.elem == ELEM_F32 && op_combiner(op) != OP_ADD ? without(b, OP_NEG, op->args[0])
                                                                   : NULL;
    if (!x) return NULL;
    Op *mirrored = op_set_combiner(build_copy(b, op), op_combiner(op) == OP_MIN ? OP_MAX : OP_MIN);
    mirrored->args[0] = x;
    return build_unary(b, OP_NEG, mirrored);
}

// NULL if it is canonical, or was made so in place.
static Op *canonical(Builder *b, Op *op) {
    if (op->code == OP_REDUCE) return canonical_reduction(b, op);
    if (!op_has(op, TRAIT_ELEMENTWISE)) return NULL;
    Op *x = op->args[0], *y = op->args[op->arg_count - 1], *other;
    if (op_has(op, TRAIT_COMMUTATIVE) && plainness(x) > plainness(y)) {
        op->args[0] = y, op->args[1] = x;
        return canonical(b, op);
    }
    if (op->arg_count == 2 && constant_of(y) && elem_is_integer(op->type.elem))
        return with_integer_constant(b, op, x, (uint64_t)constant_of(y)->i);
    switch (op->code) {
    case OP_SELECT: return canonical_selection(b, op);
    case OP_NOT: return canonical_negation(b, op);
    case OP_NEG: return without(b, OP_NEG, x);
    case OP_ADD:
        if ((other = without(b, OP_NEG, y))) return build_canonical(b, OP_SUB, x, other);
        return (other = without(b, OP_NEG, x)) ? build_canonical(b, OP_SUB, y, other) : NULL;
    case OP_DIV: return constant_of(y) ? by_reciprocal(b, x, constant_of(y)->f) : NULL;
    // Denormals are kept, so a difference has the sign of its exact value. Not so `<=`: inf - inf.
    case OP_LT:
        if (is_zero(x) && y->code == OP_SUB) return build_binary(b, OP_LT, y->args[1], y->args[0]);
        if (is_zero(y) && x->code == OP_SUB) return build_binary(b, OP_LT, x->args[0], x->args[1]);
        return NULL;
    // -(a - b) differs from b - a only in the sign of a zero.
    case OP_EXP:
    case OP_EXP2:
        if (x->code != OP_NEG || x->args[0]->code != OP_SUB) return NULL;
        x = x->args[0];
        return build_unary(b, op->code, build_binary(b, OP_SUB, x->args[1], x->args[0]));
    default: return NULL;
    }
}

// A tile without the transposes that came before its conversions; NULL if there is none.
static Op *untransposed(Builder *b, const Op *op) {
    if (op->code == OP_TRANSPOSE) return op->args[0];
    Op *source = op->code == OP_CONVERT ? untransposed(b, op->args[0]) : NULL;
    return source ? build_convert(b, source, op->type.elem) : NULL;
}

// The total of a matrix is that of its transpose, unless the order of its terms matters.
static Op *canonical_total(Builder *b, const Op *total) {
    const Op *lines = total->args[0];
    Opcode combiner = op_combiner(total);
    if (total->type.rank || lines->code != OP_REDUCE || op_combiner(lines) != combiner ||
        total->type.elem == ELEM_F32)
        return NULL;
    Op *matrix = untransposed(b, lines->args[0]);
    return matrix ? build_reduce(b, combiner, build_reduce(b, combiner, matrix, 1), 0) : NULL;
}

static Op *visit(Builder *b, Op *op, void *context) {
    (void)context;
    Op *total = op->code == OP_REDUCE ? canonical_total(b, op) : NULL;
    return total ? total : canonical(b, op);
}

bool canonicalize_operations(Kernel *kernel, Diagnostics *diags) {
    int before = kernel->op_count;
    rewrite(kernel, visit, NULL);
    return kernel->op_count == before || simplify(kernel, diags);
}
