#include "ir/analysis/order.h"

Op *flow_target(const Order *order, const Op *terminator, int operand) {
    const Place *place = place_of(order, terminator);
    if (terminator->code == OP_BREAK) return place->loop->results.items[operand];
    return (place->parent == place->loop ? place->loop->carried : place->parent->results)
        .items[operand];
}

static void add_block(Arena *arena, Order *order, const Block *block, Op *parent, Op *loop) {
    FOR_EACH_OP (op, block) {
        Place *place = &order->places[op->id];
        *place = (Place){.position = order->ops.count,
                         .end = order->ops.count,
                         .incoming = op->code == OP_RESULT ? place->incoming : (Block){0},
                         .loops = loop ? place_of(order, loop)->loops + 1 : 0,
                         .parent = parent,
                         .loop = loop,
                         .block = block};
        PUSH(arena, order->ops, op);
        for (int i = 0; i < op->arg_count; i++) {
            Op *operand = op->args[i];
            if (!operand) continue;
            order->places[operand->id].uses++;
            order->places[operand->id].user = op;
            if (op_has(op, TRAIT_MERGE)) PUSH(arena, place->incoming, operand);
            if (op_has(op, TRAIT_TERMINATOR))
                PUSH(arena, order->places[flow_target(order, op, i)->id].incoming, operand);
        }
        if (!op_has(op, TRAIT_CONTROL)) continue;
        FOR_EACH_OP (result, &op->results) order->places[result->id].incoming = (Block){0};
        add_block(arena, order, &op->carried, op, op);
        add_block(arena, order, &op->body, op, op_is_loop(op) ? op : loop);
        add_block(arena, order, &op->otherwise, op, loop);
        place->end = order->ops.count - 1;
        add_block(arena, order, &op->results, parent, loop);
        FOR_EACH_OP (merge, &op->carried) order->places[merge->id].control = op;
        FOR_EACH_OP (merge, &op->results) order->places[merge->id].control = op;
    }
}

Order order_of(const Kernel *kernel) {
    Order order = {.places = NEW_ARRAY(kernel->arena, Place, kernel->op_count)};
    add_block(kernel->arena, &order, &kernel->body, NULL, NULL);
    return order;
}

void order_within(Arena *arena, Order *order, Op *op) {
    order->ops.count = 0;
    add_block(arena, order, &(Block){&op, 1, 1}, NULL, NULL);
}

bool order_inside(const Order *order, const Op *op, const Op *outer) {
    int position = place_of(order, op)->position;
    return position > place_of(order, outer)->position && position <= place_of(order, outer)->end;
}

bool is_innermost_without_exit(const Order *order, const Op *loop) {
    for (int at = place_of(order, loop)->position + 1; at <= place_of(order, loop)->end; at++) {
        const Op *op = order->ops.items[at];
        if (op->code == OP_BREAK || op_is_loop(op)) return false;
    }
    return true;
}
