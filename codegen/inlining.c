// Chooses which values get a variable, and which are written out where they are used.
#include "codegen/emitter.h"
#include "support/basics.h"

// Operations in one expression, along its longest path.
enum { MAX_NESTING = 4 };

typedef struct {
    const Op *user; // the last one seen
    int nesting;
    int last_read;  // the position up to which its text is evaluated
    bool reordered; // some of it for another register than the one being computed
    int next_set;   // of a variable, while walking backward
} Use;

static bool is_leaf(const Op *op) {
    return op->code == OP_CONST || op->code == OP_SIZE || op->code == OP_ARGUMENT ||
           op->code == OP_STRIDE || op->code == OP_TABLE;
}

// It only names registers of its operand.
static bool is_view(const Op *op) {
    return op->code == OP_PICK || op->code == OP_BROADCAST ||
           (op->code == OP_REPACK && op->type.elem != ELEM_U32);
}

static bool takes_expressions(const Op *user, const Op *operand) {
    if (user->access) return operand != user->args[TRANSFER_VALUE];
    return opcode_is_elementwise(user->code) || user->code == OP_SET || user->code == OP_IF ||
           user->code == OP_CONCAT;
}

static bool can_inline(const Emitter *e, const Op *op, Use *uses) {
    if (is_leaf(op) || is_view(op)) return true;
    const Place *place = place_of(&e->order, op);
    const Op *user = uses[op->id].user;
    if (op->code == OP_GET) {
        // The variable itself will do, until it changes.
        int set = uses[op->args[0]->id].next_set, read = uses[op->id].last_read;
        return !set || read < set || (read == set && !uses[op->id].reordered);
    }
    return opcode_is_elementwise(op->code) && !op->name && place->uses == 1 &&
           place_of(&e->order, user)->block == place->block && takes_expressions(user, op) &&
           uses[op->id].nesting < MAX_NESTING;
}

void choose_inlined(Emitter *e) {
    const Order *order = &e->order;
    Use *uses = NEW_ARRAY(e->arena, Use, e->kernel->op_count);
    for (int at = order->ops.count - 1; at >= 0; at--) {
        const Op *op = order->ops.items[at];
        const Use *own = &uses[op->id];
        bool inlined = e->spellings[op->id].inlined = can_inline(e, op, uses);
        if (place_of(order, op)->uses == 1) e->spellings[op->id].only_user = own->user;
        if (op->code == OP_SET) uses[op->args[0]->id].next_set = at;
        for (int i = 0; i < op->arg_count; i++) {
            if (!op->args[i]) continue;
            Use *use = &uses[op->args[i]->id];
            // A loop reads its bounds on every trip.
            int read = op->code == OP_FOR ? place_of(order, op)->end + 1 : 0;
            read = max_int(read, order_needed_until(order, op->args[i], op));
            if (read > at) use->reordered = true;
            use->user = op;
            use->nesting = inlined ? own->nesting + 1 : 0;
            use->last_read = max_int(use->last_read, max_int(read, inlined ? own->last_read : 0));
            use->reordered |= inlined && (own->reordered || is_view(op));
        }
    }
}
