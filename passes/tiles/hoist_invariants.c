// Moves out of a loop what it would load or compute anew on every iteration, as far as registers
// and LDS have room to keep it. Nothing that moves can fault, so a loop may well run no iteration.
#include "ir/analysis/invariance.h"
#include "ir/rewrite.h"
#include "passes/pass.h"

// Each trial is a whole search for layouts.
enum { MOST_TRIALS = 3 };

typedef struct {
    Kernel *kernel;
    Order order;
    const int *depths;
    bool *moves; // by id
} Hoister;

static Hoister hoister_new(Kernel *kernel) {
    Hoister h = {kernel, order_of(kernel), NULL, NEW_ARRAY(kernel->arena, bool, kernel->op_count)};
    h.depths = find_varying_depths(kernel, &h.order);
    return h;
}

static bool is_invariant(const Hoister *h, const Op *op) {
    return h->depths[op->id] < place_of(&h->order, op)->loops;
}

static bool is_costly(const Op *op) {
    return op->code == OP_LOAD || op->code == OP_PRODUCT || op->code == OP_REDUCE ||
           op->code == OP_EXTRACT;
}

// What is costly, and what follows from that without growing. Positions and broadcasts are made
// where they are used, at less cost than the registers to keep them. Tiles of `limit` elements or
// more stay. Returns the largest that moves.
static int64_t choose_tiles(const Hoister *h, int64_t limit) {
    int64_t largest = 0;
    bool *stays = NEW_ARRAY(h->kernel->arena, bool, h->kernel->op_count);
    FOR_EACH_OP (op, &h->order.ops) {
        if (!is_invariant(h, op)) continue;
        const Place *place = place_of(&h->order, op);
        int64_t elements = type_elements(op->type);
        bool follows = false;
        // What stands in a branch may seldom be needed.
        stays[op->id] = op->type.rank && (elements >= limit || place->parent != place->loop);
        for (int i = 0; i < op->arg_count; i++) {
            if (!op->args[i]) continue;
            follows |= h->moves[op->args[i]->id] && op->args[i]->type.rank;
            stays[op->id] |= stays[op->args[i]->id];
        }
        h->moves[op->id] =
            !stays[op->id] && (is_costly(op) || (follows && op->code != OP_BROADCAST));
        if (h->moves[op->id] && op->type.rank && elements > largest) largest = elements;
    }
    return largest;
}

static void move_operands_too(const Hoister *h) {
    for (int at = h->order.ops.count - 1; at >= 0; at--) {
        const Op *op = h->order.ops.items[at];
        for (int i = 0; h->moves[op->id] && i < op->arg_count; i++)
            if (op->args[i] && is_invariant(h, op->args[i])) h->moves[op->args[i]->id] = true;
    }
}

static void move_in_block(const Hoister *h, Block *block) {
    Block old = *block;
    *block = (Block){0};
    FOR_EACH_OP (op, &old) {
        const Place *place = place_of(&h->order, op);
        for (int at = place->position + 1; op_is_loop(op) && at <= place->end; at++) {
            Op *inner = h->order.ops.items[at];
            if (h->moves[inner->id] && h->depths[inner->id] == place->loops)
                PUSH(h->kernel->arena, *block, inner);
        }
        if (!h->moves[op->id]) PUSH(h->kernel->arena, *block, op);
        move_in_block(h, &op->body);
        move_in_block(h, &op->otherwise);
    }
}

static void move_chosen(const Hoister *h) {
    move_operands_too(h);
    move_in_block(h, &h->kernel->body);
}

void hoist_scalars(Kernel *kernel) {
    Hoister h = hoister_new(kernel);
    FOR_EACH_OP (op, &h.order.ops) {
        bool *moves = &h.moves[op->id];
        *moves = !op->type.rank && is_invariant(&h, op);
        for (int i = 0; i < op->arg_count; i++)
            *moves &= !op->args[i] || h.moves[op->args[i]->id] || !is_invariant(&h, op->args[i]);
    }
    move_chosen(&h);
}

static int words_missing_after(const Kernel *kernel, int64_t limit, Diagnostics *diags) {
    Kernel trial = *kernel;
    trial.arena = arena_child(kernel->arena);
    trial.body = (Block){0};
    OpMap copies = op_map(&trial);
    clone_block(&(Builder){&trial, &trial.body, trial.span}, &copies, &kernel->body);
    Hoister h = hoister_new(&trial);
    choose_tiles(&h, limit);
    move_chosen(&h);
    fuse_products(&trial, diags);
    expand_products(&trial, diags);
    int missing = words_missing_from_best_plan(&trial);
    arena_free(trial.arena);
    return missing;
}

// Leaves the largest tiles behind until the rest take nothing that the kernel lacks.
static int64_t largest_that_fits(const Hoister *h, Diagnostics *diags) {
    int64_t limit = INT64_MAX, largest;
    for (int trial = 0, anyway = -1; (largest = choose_tiles(h, limit)); trial++) {
        if (trial == MOST_TRIALS) return 0;
        int missing = words_missing_after(h->kernel, limit, diags);
        if (missing && anyway < 0) anyway = words_missing_after(h->kernel, 0, diags);
        if (!missing || missing <= anyway) break;
        limit = largest;
    }
    return limit;
}

static void remark_on(const Hoister *h, const Op *op) {
    const Place *place = place_of(&h->order, op);
    const char *what = op_memory(op)
                           ? arena_printf(h->kernel->arena, "load from %s", op_memory(op)->name)
                           : opcode_name(op->code);
    remark(h->kernel, op->span,
           h->moves[op->id]               ? "the invariant %s is hoisted out of the loop"
           : place->parent != place->loop ? "the invariant %s stays in the loop: it is in a branch"
                                          : "the invariant %s stays in the loop: there are no "
                                            "registers to keep it in",
           what);
}

bool hoist_invariants(Kernel *kernel, Diagnostics *diags) {
    Hoister h = hoister_new(kernel);
    choose_tiles(&h, largest_that_fits(&h, diags));
    bool any = false;
    FOR_EACH_OP (op, &h.order.ops) {
        if (is_costly(op) && is_invariant(&h, op)) remark_on(&h, op);
        any |= h.moves[op->id];
    }
    if (!any) return true;
    move_chosen(&h);
    return simplify(kernel, diags);
}
