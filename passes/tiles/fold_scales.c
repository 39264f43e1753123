// Under --fast-math, computes exp(x * c - m) as exp2(fma(x, c * log2(e), -m * log2(e))), as in the
// softmax of attention. x is a matrix product, c a scalar, and m is broadcast.
//
// The multiply-add keeps the bits that x * c loses, which exp magnifies by the size of m. So an
// element takes this form only where m is moderate, and the pass applies only where the result is
// narrowed or summed, which hides the difference. Carried values and comparisons keep their values.
#include "ir/analysis/congruence.h"
#include "ir/layout.h"
#include "ir/rewrite.h"
#include "passes/pass.h"

#include <math.h>

// The range of exp2 itself. Within it, three roundings move the result by less than 2^-15 of it.
static const float MODERATE = 128;
// Beside a moderate m, a mask's constant that is this low gives exactly 0, as -inf does.
static const float VANISHING = -256;
// Scales between this and its inverse stay positive and finite when they take the factor log2(e).
static const float LEAST_SCALE = 0x1p-100F;
enum { FEW_OFFSETS = 2 }; // registers

// Which operand of a selection goes through where the other is a constant of at most `ceiling`; 0
// if it is no such mask.
static int unmasked_operand(const Op *op, float ceiling) {
    for (int i = 1; op->code == OP_SELECT && op->type.elem == ELEM_F32 && i < 3; i++) {
        const Scalar *filler = constant_of(op->args[3 - i]);
        if (filler && filler->f <= ceiling) return i;
    }
    return 0;
}

static Op *behind_masks(Op *op) {
    for (int i; (i = unmasked_operand(op, VANISHING));) op = op->args[i];
    return op;
}

static bool is_product(Op *op) {
    op = behind_masks(op);
    if (op->code == OP_CONVERT && op->args[0]->type.elem == ELEM_I32) op = op->args[0];
    return op->code == OP_PRODUCT || (op->code == OP_ADD && op->args[0]->code == OP_PRODUCT);
}

// The multiplication in exp(x * c - m), or NULL.
static Op *scaled_product_in(const Op *exp) {
    const Op *difference = exp->args[0];
    if (difference->code != OP_SUB || difference->args[1]->code != OP_BROADCAST) return NULL;
    Op *scaled = behind_masks(difference->args[0]);
    bool is_scaled = scaled->code == OP_MUL && splat_of(scaled->args[1]);
    return is_scaled && is_product(scaled->args[0]) ? scaled : NULL;
}

static bool shows_last_bits(const Op *user, const Op *operand, bool marked) {
    switch (user->code) {
    case OP_CONVERT: return !elem_is_float(user->type.elem);
    case OP_REDUCE_IN_LANE: return op_combiner(user) != OP_ADD;
    case OP_MUL:
    case OP_DIV:
    case OP_SELECT:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_RELAYOUT: return marked;
    default: return operand->type.elem == ELEM_F32;
    }
}

// Marks, by id, each exp that is rewritten and the multiplication behind it.
static bool find_folds(const Kernel *kernel, bool *folds) {
    Congruence congruence = congruence_of(kernel);
    bool *stays = mark_classes(kernel->arena, &congruence, shows_last_bits), any = false;
    FOR_EACH_OP (op, &congruence.order.ops) {
        if (op->code == OP_EXP && !scaled_product_in(op)) stays[class_of(&congruence, op)] = true;
    }
    FOR_EACH_OP (op, &congruence.order.ops) {
        if (op->code == OP_EXP && !stays[class_of(&congruence, op)])
            any = folds[op->id] = folds[scaled_product_in(op)->id] = true;
    }
    return any;
}

typedef struct {
    bool *folds;     // by id
    Block monotonic; // multiplications of a product's results by a positive, finite scalar
} Folder;

static Op *build_monotonic(Folder *f, Builder *b, Op *x, Op *scale) {
    Op *scaled = build_binary(b, OP_MUL, x, scale);
    PUSH(b->kernel->arena, f->monotonic, scaled);
    return scaled;
}

static bool is_monotonic(const Folder *f, const Op *op) {
    for (int i = f->monotonic.count - 1; i >= 0 && f->monotonic.items[i]->id >= op->id; i--)
        if (f->monotonic.items[i] == op) return true;
    return false;
}

// The same values, by a positive scale, so that masks and maxima can go before the multiplication.
// Any other scale is applied at once, and 1 takes its place.
static Op *with_positive_scale(Folder *f, Builder *b, const Op *op) {
    Op *x = op->args[0], *scale = splat_of(op->args[1]);
    Op *above = build_binary(b, OP_LE, build_f32(b, LEAST_SCALE), scale);
    Op *usual = build_both(b, above, build_binary(b, OP_LE, scale, build_f32(b, 1 / LEAST_SCALE)));
    Branch odd = build_branch(b, build_unary(b, OP_NOT, usual));
    op_set_unlikely(odd.op, true);
    x = add_result(b->kernel, odd.op, "unscaled", build_binary(&odd.inside, OP_MUL, x, scale), x);
    return build_monotonic(f, b, x, build_select(b, usual, scale, build_f32(b, 1)));
}

// `op` again, with `x` behind its masks. `filler`, unless it is NULL, replaces their constants.
static Op *remasked(Builder *b, const Op *op, Op *x, Op *filler) {
    int i = unmasked_operand(op, VANISHING);
    if (!i) return x;
    Op *arms[3] = {[1] = op->args[1], [2] = op->args[2]};
    arms[i] = remasked(b, op->args[i], x, filler);
    if (filler) arms[3 - i] = filler;
    return build_select(b, op->args[0], arms[1], arms[2]);
}

static Op *is_extreme(Builder *b, Op *offset) {
    return build_binary(b, OP_LE, build_f32(b, MODERATE), build_unary(b, OP_ABS, offset));
}

// `source` is what the broadcast `offsets` start from. It is tested if this wave sees all of it.
static Op *any_extreme(Builder *b, Op *offsets, Op *source) {
    if (!source->type.rank) return is_extreme(b, source);
    int waves = b->kernel->threads / LANES;
    bool seen_whole = layout_spread(source->type.layout, LEVEL_WAVE, NO_AXIS) == waves;
    Op *tested = offsets->args[0];
    if (seen_whole && type_registers(source->type) < type_registers(tested->type)) tested = source;
    return build(b, OP_ANY_IN_WAVE, type_scalar(ELEM_BOOL), is_extreme(b, tested), NULL, NULL);
}

// x * slope + offset. Only `x` has the result's shape; the others are yet to be broadcast.
typedef struct {
    Op *x, *slope, *offset;
} Exponent;

static Op *spread(Builder *b, Op *source, const Op *like) {
    return build(b, OP_BROADCAST, like->type, source, NULL, NULL);
}

static Op *value_of(Builder *b, Exponent e) {
    return build(b, OP_FMA, e.x->type, e.x, spread(b, e.slope, e.x), spread(b, e.offset, e.x));
}

// Both give an element with an extreme m its x * c - m as written, and leave the others the value
// that they have in any other wave. This one chooses once for each m.
static Exponent choose_operands(Builder *b, Op *logits, Op *m, Exponent usual) {
    const Op *scaled = behind_masks(logits);
    Op *extreme = is_extreme(b, usual.offset), *zero = build_f32(b, 0);
    Op *factor = build_select(b, extreme, splat_of(scaled->args[1]), build_f32(b, 1));
    Op *x = build_binary(b, OP_MUL, scaled->args[0], spread(b, factor, logits));
    Op *subtrahend = spread(b, build_select(b, extreme, m->args[0], zero), logits);
    return (Exponent){build_binary(b, OP_SUB, remasked(b, logits, x, NULL), subtrahend),
                      build_select(b, extreme, build_f32(b, (float)M_LOG2E), usual.slope),
                      build_select(b, extreme, zero, usual.offset)};
}

static Exponent choose_results(Builder *b, Op *logits, Op *m, Exponent usual) {
    const Op *scaled = behind_masks(logits);
    Op *x = build_binary(b, OP_MUL, scaled->args[0], splat_of(scaled->args[1]));
    x = build_binary(b, OP_SUB, remasked(b, logits, x, NULL), m);
    x = build_binary(b, OP_MUL, x, build_f32(b, (float)M_LOG2E));
    x = build_select(b, is_extreme(b, spread(b, usual.offset, x)), x, value_of(b, usual));
    return (Exponent){x, build_f32(b, 1), spread(b, build_f32(b, 0), usual.offset)};
}

// A wave with an extreme m replaces the multiply-add's operands, in a branch.
static Op *folded(Builder *b, const Op *exp) {
    Op *logits = exp->args[0]->args[0], *m = exp->args[0]->args[1], *scaled = behind_masks(logits);
    Op *log2e = build_f32(b, (float)M_LOG2E);
    Op *source = build_binary(b, OP_MUL, shape_source(m), build_unary(b, OP_NEG, log2e));
    Op *offsets = reshaped_like(b, m, source);
    Exponent usual = {remasked(b, logits, scaled->args[0], build_f32(b, -INFINITY)),
                      build_binary(b, OP_MUL, splat_of(scaled->args[1]), log2e), offsets->args[0]};
    // A slope for each m takes as many registers on the usual path too.
    bool has_few = usual.offset->type.rank && type_registers(usual.offset->type) <= FEW_OFFSETS;
    if (has_few) usual.slope = spread(b, usual.slope, usual.offset);

    Branch branch = build_branch(b, any_extreme(b, offsets, source));
    Exponent rare = (has_few ? choose_operands : choose_results)(&branch.inside, logits, m, usual);
    Exponent taken = {.x = add_result(b->kernel, branch.op, "exponent", rare.x, usual.x)};
    taken.slope = add_result(b->kernel, branch.op, "slope", rare.slope, usual.slope);
    taken.offset = add_result(b->kernel, branch.op, "offset", rare.offset, usual.offset);
    remark(b->kernel, exp->span, "the scale and the subtraction are one multiply-add before exp2");
    return build_unary(b, OP_EXP2, value_of(b, taken));
}

// Rounding keeps order, so a mask of -inf and a maximum give exactly the same before the scale.
static Op *visit(Builder *b, Op *op, void *context) {
    Folder *f = context;
    if (f->folds[op->id]) return op->code == OP_MUL ? with_positive_scale(f, b, op) : folded(b, op);
    bool is_maximum = op->code == OP_REDUCE_IN_LANE && op_combiner(op) == OP_MAX;
    int i = unmasked_operand(op, -INFINITY);
    if ((!i && !is_maximum) || !is_monotonic(f, op->args[i])) return NULL;
    const Op *scaled = op->args[i];
    op->args[i] = scaled->args[0];
    if (is_maximum) op_set_quiet(op, true);
    return build_monotonic(f, b, build_copy(b, op), splat_of(scaled->args[1]));
}

bool fold_scales(Kernel *kernel, Diagnostics *diags) {
    if (!kernel->fast_math) return true;
    Folder f = {.folds = NEW_ARRAY(kernel->arena, bool, kernel->op_count)};
    if (!find_folds(kernel, f.folds)) return true;
    rewrite(kernel, visit, &f);
    return simplify(kernel, diags);
}
