// Chooses which values are written out where they are used, and how long the others' variables
// live.
#include "codegen/emitter.h"
#include "ir/analysis/liveness.h"
#include "support/basics.h"

// Operations in one expression, along its longest path.
enum { MAX_TILE_NESTING = 4, MAX_SCALAR_NESTING = 10 };

// It costs nothing: a constant, an argument, or only a name for registers of its operand.
static bool is_free(const Op *op) {
    return (op_has(op, TRAIT_LEAF) && op->code != OP_LANE && op->code != OP_WAVE) ||
           op->code == OP_PICK || op->code == OP_BROADCAST ||
           (op->code == OP_REPACK && op->type.elem != ELEM_U32);
}

// Would it evaluate each element of the operand once, and not need them in an array?
static bool takes_expressions(const Op *user, const Op *operand) {
    if (user->code == OP_MATRIX || user->code == OP_BULK_COPY) return user->code == OP_BULK_COPY;
    if (op_memory(user)) return operand != user->args[TRANSFER_VALUE];
    if (user->code == OP_FOR) return operand == user->args[0];
    return op_has(user, TRAIT_ELEMENTWISE) || user->code == OP_CONCAT || !op_has(user, TRAIT_PURE);
}

// `fence` is the position of the next barrier, loop or branch.
static bool can_fold(const Emitter *e, const Op *op, int fence) {
    const Place *place = place_of(&e->order, op);
    if (!op_has(op, TRAIT_ELEMENTWISE) && (op->code != OP_OPAQUE || op->type.rank)) return false;
    if (place->uses != 1 || !takes_expressions(place->user, op)) return false;
    const Op *user = place->user, *parent = place_of(&e->order, user)->parent;
    bool merges = user->code == OP_CARRIED || op_has(user, TRAIT_TERMINATOR);
    // A name that leads from one source line to another is the author's.
    if (op->name && !merges && op->span.line != user->span.line) return false;
    if (user->code == OP_CARRIED || (parent && user == presets_of(parent))) user = parent;
    return place_of(&e->order, user)->block == place->block &&
           place_of(&e->order, user)->position <= fence;
}

void choose_inlined(Emitter *e) {
    int *nesting = NEW_ARRAY(e->arena, int, e->kernel->op_count);
    for (int at = e->order.ops.count - 1, fence = at; at >= 0; at--) {
        const Op *op = e->order.ops.items[at];
        Spelling *own = &e->spellings[op->id];
        bool shallow = nesting[op->id] < (op->type.rank ? MAX_TILE_NESTING : MAX_SCALAR_NESTING);
        own->inlined = is_free(op) || (shallow && can_fold(e, op, fence));
        if (op->code == OP_BARRIER || op->code == OP_AWAIT || op_has(op, TRAIT_CONTROL)) fence = at;
        for (int i = 0; i < op->arg_count && op->code != OP_RESULT; i++) {
            if (!op->args[i]) continue;
            note_role(e, op, i);
            nesting[op->args[i]->id] = own->inlined ? nesting[op->id] + 1 : 0;
            int *last = &e->spellings[op->args[i]->id].last_read;
            *last = max_int(*last, live_until(&e->order, op->args[i], op));
            if (own->inlined) *last = max_int(*last, own->last_read);
            if (op->code == OP_FOR && i > 0) *last = max_int(*last, place_of(&e->order, op)->end);
        }
    }
}
