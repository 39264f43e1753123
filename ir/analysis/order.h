// A kernel's body in program order, with nesting and uses. Any change to it outdates this.
//
// A loop or a branch is followed by its iteration arguments and its blocks, which are inside it,
// and then by its results, which are not.
#ifndef TILEC_IR_ORDER_H
#define TILEC_IR_ORDER_H

#include "ir/ir.h"

typedef struct {
    int position; // in Order.ops
    int end;      // the position of the last operation nested in it, or its own
    int uses;
    Op *user;       // the last
    Op *control;    // the loop or the branch that a merge belongs to
    Block incoming; // every value that a merge may take
    int loops;      // around it
    Op *parent, *loop;
    const Block *block;
} Place;

typedef struct {
    Block ops;
    Place *places; // by id
} Order;

Order order_of(const Kernel *kernel);
// Makes `order` that of one operation and what is nested in it, in a time that goes by their
// number. Its places must have room for every id; those of other operations are left stale.
void order_within(Arena *arena, Order *order, Op *op);

static inline const Place *place_of(const Order *order, const Op *op) {
    return &order->places[op->id];
}

// The merge that a yield's or a break's operand goes to.
Op *flow_target(const Order *order, const Op *terminator, int operand);
// The loop's result that goes with an iteration argument.
static inline Op *result_of(const Order *order, const Op *carried) {
    const Place *loop = place_of(order, place_of(order, carried)->control);
    return order->ops.items[loop->end + place_of(order, carried)->position - loop->position];
}

// Is `op` nested in `outer`, at any depth?
bool order_inside(const Order *order, const Op *op, const Op *outer);
bool is_innermost_without_exit(const Order *order, const Op *loop);

#endif
