// Turns a lane's sum of products of narrow values into dot-product instructions, which take two f16
// or four bytes of each operand at a time. Where there is none, multiply-adds take their place. f32
// has the digits for each such product, so no term is rounded either way. Products of wider values
// become multiply-adds too, where nothing magnifies the difference.
#include "ir/analysis/congruence.h"
#include "ir/family.h"
#include "ir/rewrite.h"
#include "passes/narrowing.h"
#include "passes/pass.h"

typedef struct {
    const Family *family;
    Congruence congruence;
    Narrower narrower;
    const bool *magnified; // by class
    bool *unfused;         // by class: some member cannot be fused, and all must round alike
} Fuser;

static bool is_bf16(Op *op) {
    op = shape_source(op);
    return op->code == OP_CONVERT && op->args[0]->type.elem == ELEM_BF16;
}

// The type in which the instruction takes a factor; ELEM_NONE if that is not narrow.
static Elem factor_elem(const Fuser *f, const Op *product, int i) {
    const Narrower *n = &f->narrower;
    Op *factor = product->args[i];
    if (factor->type.elem == ELEM_F32) {
        if (!narrows_to(n, factor, ELEM_F16)) return is_bf16(factor) ? ELEM_F32 : ELEM_NONE;
        return f->family->dots_f16 && !is_bf16(product->args[!i]) ? ELEM_F16 : ELEM_F32;
    }
    if (factor->type.elem != ELEM_I32) return ELEM_NONE;
    return narrows_to(n, factor, ELEM_U8)   ? ELEM_U8
           : narrows_to(n, factor, ELEM_I8) ? ELEM_I8
                                            : ELEM_NONE;
}

static bool is_sum(const Op *op) {
    return op->code == OP_REDUCE_IN_LANE && op_combiner(op) == OP_ADD;
}

static const Op *terms_of(const Op *sum) {
    const Op *terms = sum->args[0];
    while (terms->code == OP_RESHAPE || terms->code == OP_TRANSPOSE) terms = terms->args[0];
    return terms;
}

static bool has_narrow_factors(const Fuser *f, const Op *terms) {
    return factor_elem(f, terms, 0) && factor_elem(f, terms, 1);
}

// The terms are never rounded, so nothing else may see them.
static bool may_round_once(const Fuser *f, const Op *sum) {
    for (const Op *op = sum; op != terms_of(sum); op = op->args[0])
        if (place_of(&f->congruence.order, op->args[0])->uses > 1) return false;
    return sum->type.elem == ELEM_F32 && !f->magnified[class_of(&f->congruence, sum)];
}

static Elem fused_elem(const Fuser *f, const Op *terms, int i) {
    return has_narrow_factors(f, terms) ? factor_elem(f, terms, i) : ELEM_F32;
}

static bool can_fuse(const Fuser *f, const Op *sum) {
    const Op *terms = terms_of(sum);
    if (terms->code != OP_MUL) return false;
    if (!has_narrow_factors(f, terms) && !may_round_once(f, sum)) return false;
    Elem elem = fused_elem(f, terms, 0);
    Type type = sum->args[0]->type;
    return layout_extent(type.layout, op_axis(sum)) == type.shape[op_axis(sum)] &&
           layout_spread(type.layout, LEVEL_REGISTER, op_axis(sum)) * elem_bytes(elem) % 4 == 0;
}

static Op *visit(Builder *b, Op *op, void *context) {
    const Fuser *f = context;
    if (!is_sum(op) || f->unfused[class_of(&f->congruence, op)] || !can_fuse(f, op)) return NULL;
    Op *factors[2];
    for (int i = 0; i < 2; i++) {
        Op *factor = terms_of(op)->args[i];
        Elem elem = fused_elem(f, terms_of(op), i);
        if (elem != ELEM_F32) factor = build_narrowed(b, factor, elem);
        factors[i] = reshaped_like(b, op->args[0], factor);
    }
    Op *dot = build(b, OP_DOT_IN_LANE, op->type, factors[0], factors[1], NULL);
    return op_set_axis(dot, op_axis(op));
}

bool fuse_dots(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    Fuser f = {.family = kernel->target->family, .congruence = congruence_of(kernel)};
    f.narrower = narrower_of(kernel, &f.congruence.order);
    f.magnified = find_magnified(kernel->arena, &f.congruence);
    f.unfused = NEW_ARRAY(kernel->arena, bool, f.congruence.count);
    FOR_EACH_OP (op, &f.congruence.order.ops) {
        if (is_sum(op) && op->type.elem == ELEM_F32 && !can_fuse(&f, op))
            f.unfused[class_of(&f.congruence, op)] = true;
    }
    rewrite(kernel, visit, &f);
    remove_dead_code(kernel);
    return true;
}
