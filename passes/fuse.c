// Fuses additions into the products and multiplications that feed them. Codegen forbids LLVM to
// fuse more, so that the rounding depends on neither its version nor the pipeline's depth.
#include "ir/family.h"
#include "ir/order.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

// A test across the wave pays when it can spare this many multiplications.
enum { WORTH_SKIPPING = 16 };

typedef struct {
    Order order;
    int known;          // operations that the order covers
    bool *stored_whole; // by id: the f32 values that reach memory without being narrowed
} Fuser;

static bool feeds_only(const Fuser *f, const Op *operand, Opcode code, const Op *user) {
    if (operand->code != code || operand->id >= f->known) return false;
    const Place *place = place_of(&f->order, operand);
    return place->uses == 1 && place->block == place_of(&f->order, user)->block;
}

// Before any broadcast, where there are fewer elements.
static Op *negated(Builder *b, Op *x) {
    if (x->code != OP_BROADCAST) return build_unary(b, OP_NEG, x);
    return build_broadcast(b, negated(b, x->args[0]), x->type);
}

static void find_stored_whole(const Fuser *f) {
    for (bool grew = true; grew;) {
        grew = false;
        for (int at = f->order.ops.count - 1; at >= 0; at--) {
            const Op *op = f->order.ops.items[at];
            if (op->code == OP_SET ? !f->stored_whole[op->args[0]->id]
                                   : !opcode_has_effect(op->code) && !f->stored_whole[op->id])
                continue;
            for (int i = 0; i < op->arg_count; i++) {
                if (!op->args[i] || op->args[i]->type.elem != ELEM_F32 ||
                    f->stored_whole[op->args[i]->id])
                    continue;
                grew = f->stored_whole[op->args[i]->id] = true;
            }
        }
    }
}

static Op *visit_for_products(Builder *b, Op *op, void *context) {
    const Fuser *f = context;
    if (op->id < f->known && f->stored_whole[op->id]) return NULL;
    bool subtracts = op->code == OP_SUB;
    for (int i = !subtracts; (op->code == OP_ADD || subtracts) && i >= 0; i--) {
        Op *product = op->args[i], *addend = op->args[1 - i];
        if (!feeds_only(context, product, OP_PRODUCT, op) || product->args[2]) continue;
        if (subtracts) addend = negated(b, addend);
        Op *fused = build_copy(b, product);
        fused->args[2] = addend;
        fused->name = NULL;
        return fused;
    }
    return NULL;
}

// A running sum is rescaled by exp(old maximum - new maximum), which is 1 once that settles.
static void mark_if_often_one(const Fuser *f, Op *op) {
    for (int i = 0; i < 2 && place_of(&f->order, op)->loop; i++) {
        Op *factor = op->args[i], *other = op->args[1 - i];
        if (factor->code != OP_BROADCAST || other->code != OP_GET) continue;
        const Op *source = shape_source(factor);
        if ((source->code != OP_EXP && source->code != OP_EXP2) ||
            source->args[0]->code != OP_SUB ||
            type_registers(op->type) < WORTH_SKIPPING * type_registers(factor->args[0]->type))
            continue;
        op->args[0] = other;
        op->args[1] = factor;
        op->often_one = true;
        return;
    }
}

static Op *visit_for_multiplies(Builder *b, Op *op, void *context) {
    if (b->kernel->fast_math && op->code == OP_CONVERT && op->type.elem == ELEM_F16 &&
        op->args[0]->type.elem == ELEM_F32 && feeds_only(context, op->args[0], OP_MUL, op)) {
        // One instruction multiplies and rounds to f16.
        Op *zero = build_broadcast(b, build_f32(b, -0.0F), op->args[0]->type);
        op->args[0] =
            build(b, OP_FMA, zero->type, op->args[0]->args[0], op->args[0]->args[1], zero);
    }
    if (op->type.elem != ELEM_F32) return NULL;
    if (op->code == OP_MUL) mark_if_often_one(context, op);
    for (int i = 0; (op->code == OP_ADD || op->code == OP_SUB) && i < 2; i++) {
        Op *multiply = op->args[i], *addend = op->args[1 - i];
        if (!feeds_only(context, multiply, OP_MUL, op) || multiply->often_one) continue;
        Op *x = multiply->args[0];
        if (op->code == OP_SUB && i == 0) addend = build_unary(b, OP_NEG, addend);
        if (op->code == OP_SUB && i == 1) x = build_unary(b, OP_NEG, x);
        return build(b, OP_FMA, op->type, x, multiply->args[1], addend);
    }
    return NULL;
}

static bool fuse(Kernel *kernel, Visitor *visit, bool keeps_last_bits) {
    Fuser f = {order_of(kernel), kernel->op_count,
               NEW_ARRAY(kernel->arena, bool, kernel->op_count)};
    if (keeps_last_bits) find_stored_whole(&f);
    rewrite(kernel, visit, &f);
    remove_dead_code(kernel);
    return true;
}

// A long sum that is truncated at each step drifts. Where that would show, it is added up apart.
bool fuse_products(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    return fuse(kernel, visit_for_products,
                kernel->target->family->truncates_sums && !kernel->fast_math);
}

bool fuse_multiplies(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    return fuse(kernel, visit_for_multiplies, false);
}
