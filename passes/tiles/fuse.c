// Fuses additions into the products and multiplications that feed them. Codegen forbids LLVM to
// fuse more, so that the rounding depends on neither its version nor the pipeline's depth.
//
// A fused term is never rounded by itself. That is done only where no other operation rounds the
// same expression, and nothing downstream magnifies the difference.
#include "ir/analysis/congruence.h"
#include "ir/family.h"
#include "ir/rewrite.h"
#include "passes/pass.h"

// Operations through which a sum is followed back, in search of its old value.
enum { LONGEST_UPDATE = 32 };

typedef struct {
    Congruence congruence;
    int known;                // operations that it covers
    const bool *magnified;    // by class
    const bool *stored_whole; // by class, or NULL: f32 that reaches memory without being narrowed
    bool *accumulates;        // by id: an iteration argument that is added to
    bool *rounded;            // by class: some member has to be rounded by itself
    const Op **absorber;      // by id: the user that can take this term in
    bool *unconditional;      // by id: it does so whatever the term's class does
} Fuser;

static bool keeps_every_bit(const Op *user, const Op *operand, bool marked) {
    return operand->type.elem == ELEM_F32 && (marked || op_has(user, TRAIT_WRITES));
}

static Fuser start_fuser(Kernel *kernel) {
    Arena *arena = kernel->arena;
    Fuser f = {.congruence = congruence_of(kernel),
               .known = kernel->op_count,
               .accumulates = NEW_ARRAY(arena, bool, kernel->op_count),
               .absorber = NEW_ARRAY(arena, const Op *, kernel->op_count),
               .unconditional = NEW_ARRAY(arena, bool, kernel->op_count)};
    f.magnified = find_magnified(arena, &f.congruence);
    f.rounded = NEW_ARRAY(arena, bool, f.congruence.count);
    return f;
}

static bool feeds_only(const Fuser *f, const Op *operand, Opcode code, const Op *user) {
    const Place *place = place_of(&f->congruence.order, operand);
    return operand->code == code && place->uses == 1 &&
           place->block == place_of(&f->congruence.order, user)->block;
}

static bool is_magnified(const Fuser *f, const Op *op) {
    return f->magnified[class_of(&f->congruence, op)];
}

static void find_rounded(const Fuser *f, Opcode term) {
    FOR_EACH_OP (op, &f->congruence.order.ops) {
        if (op->code == term && op->type.elem == ELEM_F32 && !f->absorber[op->id])
            f->rounded[class_of(&f->congruence, op)] = true;
    }
}

// Which operand `op` takes in, or -1.
static int absorbed_operand(const Fuser *f, const Op *op) {
    for (int i = 0; i < op->arg_count; i++) {
        const Op *term = op->args[i];
        if (term && term->id < f->known && f->absorber[term->id] == op &&
            (f->unconditional[term->id] || !f->rounded[class_of(&f->congruence, term)]))
            return i;
    }
    return -1;
}

// Before any broadcast, where there are fewer elements.
static Op *negated(Builder *b, Op *x) {
    if (x->code != OP_BROADCAST) return build_unary(b, OP_NEG, x);
    return build_broadcast(b, negated(b, x->args[0]), x->type);
}

// ---- Products

// Is this what a loop carried, perhaps scaled and added to? In `carried`, or with NULL in any
// argument that accumulates.
static bool continues(const Fuser *f, const Op *op, const Op *carried, int *steps) {
    if (carried ? op == carried : f->accumulates[op->id]) return true;
    bool adds =
        op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL || op->code == OP_CONVERT;
    // An inner loop's argument leads back to its first value.
    Block sources = adds || op->code == OP_CARRIED ? (Block){op->args, op->arg_count, 0}
                                                   : place_of(&f->congruence.order, op)->incoming;
    for (int i = 0; i < sources.count && --*steps >= 0; i++)
        if (continues(f, sources.items[i], carried, steps)) return true;
    return false;
}

// Products that accumulate in a loop are the terms of one long sum, which has no set order.
static void offer_product(const Fuser *f, const Op *op, bool fast_math) {
    if (op->code != OP_ADD && op->code != OP_SUB) return;
    if (f->stored_whole && f->stored_whole[class_of(&f->congruence, op)]) return;
    for (int i = op->code == OP_ADD; i >= 0; i--) {
        const Op *product = op->args[i];
        if (!feeds_only(f, product, OP_PRODUCT, op) || product->args[2]) continue;
        bool always =
            op->type.elem != ELEM_F32 ||
            (op->code == OP_ADD && continues(f, op->args[1 - i], NULL, &(int){LONGEST_UPDATE}));
        if (!always && (is_magnified(f, op) || (op->code == OP_SUB && !fast_math))) return;
        f->absorber[product->id] = op;
        f->unconditional[product->id] = always;
        return;
    }
}

static Op *visit_for_products(Builder *b, Op *op, void *context) {
    const Fuser *f = context;
    int i = absorbed_operand(f, op);
    if (i < 0) return NULL;
    Op *addend = op->code == OP_SUB ? negated(b, op->args[1]) : op->args[1 - i];
    Op *fused = build_copy(b, op->args[i]);
    fused->args[2] = addend;
    fused->name = NULL;
    return fused;
}

bool fuse_products(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    Fuser f = start_fuser(kernel);
    // A long sum that is truncated at each step drifts. Where that would show, it is added up
    // apart.
    if (kernel->target->family->truncates_sums && !kernel->fast_math)
        f.stored_whole = mark_classes(kernel->arena, &f.congruence, keeps_every_bit);
    FOR_EACH_OP (op, &f.congruence.order.ops) {
        if (op->code != OP_CARRIED) continue;
        FOR_EACH_OP (next, &place_of(&f.congruence.order, op)->incoming)
            f.accumulates[op->id] |= continues(&f, next, op, &(int){LONGEST_UPDATE});
    }
    FOR_EACH_OP (op, &f.congruence.order.ops) offer_product(&f, op, kernel->fast_math);
    find_rounded(&f, OP_PRODUCT);
    rewrite(kernel, visit_for_products, &f);
    remove_dead_code(kernel);
    return true;
}

// ---- Multiplications

// f32 holds the product of any two such values.
static bool is_narrow(Op *op) {
    op = shape_source(op);
    if (op->code != OP_CONVERT) return false;
    Elem from = op->args[0]->type.elem;
    return from == ELEM_F16 || elem_bytes(from) == 1;
}

static void offer_multiply(const Fuser *f, const Op *op, bool fast_math) {
    // One instruction multiplies and rounds to f16.
    bool narrows = fast_math && op->code == OP_CONVERT && op->type.elem == ELEM_F16;
    if (op->code != OP_ADD && op->code != OP_SUB && !narrows) return;
    for (int i = 0; i < op->arg_count; i++) {
        const Op *multiply = op->args[i];
        if (!feeds_only(f, multiply, OP_MUL, op) || multiply->type.elem != ELEM_F32) continue;
        bool exact = is_narrow(multiply->args[0]) && is_narrow(multiply->args[1]);
        if (!exact && (is_magnified(f, op) || op->code == OP_SUB)) continue;
        f->absorber[multiply->id] = op;
        f->unconditional[multiply->id] = exact;
        return;
    }
}

static Op *visit_for_multiplies(Builder *b, Op *op, void *context) {
    const Fuser *f = context;
    if (op->code == OP_DIV && op->type.elem == ELEM_F32)
        op_set_approximate(op, b->kernel->fast_math && !is_magnified(f, op));
    int i = absorbed_operand(f, op);
    if (i < 0) return NULL;
    Type type = op->args[i]->type;
    Op *x = op->args[i]->args[0], *y = op->args[i]->args[1];
    if (op->code == OP_CONVERT) {
        op->args[0] = build(b, OP_FMA, type, x, y, build_broadcast(b, build_f32(b, -0.0F), type));
        op_set_fused(op, true);
        return NULL;
    }
    Op *addend = op->args[1 - i];
    if (op->code == OP_SUB && i == 0) addend = negated(b, addend);
    if (op->code == OP_SUB && i == 1) x = negated(b, x);
    return build(b, OP_FMA, type, x, y, addend);
}

bool fuse_multiplies(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    Fuser f = start_fuser(kernel);
    FOR_EACH_OP (op, &f.congruence.order.ops) offer_multiply(&f, op, kernel->fast_math);
    find_rounded(&f, OP_MUL);
    rewrite(kernel, visit_for_multiplies, &f);
    remove_dead_code(kernel);
    return true;
}
