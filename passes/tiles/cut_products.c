// Cuts a deep product into a chain of shallower ones, whose operands take turns in LDS. The matrix
// instructions and their order stay as they were, and so does every value.
#include "ir/analysis/order.h"
#include "ir/family.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "passes/tiles/slices.h"

enum { LEAST_DEPTH = 64 }; // no renumbering of k reaches further

// With operands of half the LDS, two workgroups still fit on a compute unit.
static int depth_that_fits(const Target *target, const Op *product) {
    Type a = product->args[0]->type;
    int64_t step = (int64_t)(product->type.shape[0] + product->type.shape[1]) * elem_bytes(a.elem);
    int depth = a.shape[1];
    while (step * depth > target->lds_bytes / 2 && depth % (2 * LEAST_DEPTH) == 0) depth /= 2;
    return depth;
}

static Op *visit(Builder *b, Op *op, void *context) {
    const Order *order = context;
    if (op->code != OP_PRODUCT || !op_instruction(op)) return NULL;
    // What a loop does not change is better kept whole than loaded again.
    const Op *loop = place_of(order, op)->loop;
    for (int side = 0; side < 2; side++)
        if (op->args[side]->code == OP_PRODUCT || place_of(order, op->args[side])->loop != loop)
            return NULL;
    int whole = op->args[0]->type.shape[1], depth = depth_that_fits(b->kernel->target, op);
    if (depth == whole) return NULL;
    Op *sum = op->args[2];
    for (int k = 0; k < whole; k += depth) {
        Op *left = sliced_tile(b, op->args[0], 1, k, depth);
        Op *right = left ? sliced_tile(b, op->args[1], 0, k, depth) : NULL;
        if (!right) return NULL;
        Op *part = build_copy(b, op);
        part->args[0] = left, part->args[1] = right, part->args[2] = sum;
        sum = part;
    }
    remark(b->kernel, op->span, "the product is cut into %d, of depth %d, to take less LDS",
           whole / depth, depth);
    return sum;
}

bool cut_products(Kernel *kernel, Diagnostics *diags) {
    // Copies that run ahead need room for all of the slices anyway.
    if (kernel->target->family->copies_to_lds) return true;
    Order order = order_of(kernel);
    int count = kernel->op_count;
    rewrite(kernel, visit, &order);
    return kernel->op_count == count || simplify(kernel, diags);
}
