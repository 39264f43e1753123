#include "ir/verify_groups.h"

#include "ir/analysis/order.h"
#include "ir/groups.h"
#include "ir/shared_layout.h"
#include "ir/tensor_maps.h"
#include "ir/verify_op.h"
#include "support/basics.h"

static const char *check_group_mma(const Op *op) {
    const Op *columns = op->args[0], *rows = op->args[1];
    REQUIRE(op_instruction(op) && op_instruction(op)->sum == op->type.elem,
            "no instruction gives such sums");
    REQUIRE(columns->code == OP_MATRIX && (rows->code == OP_MATRIX || rows->type.elem == ELEM_U32),
            "has wrong operands");
    int64_t steps = type_elements(columns->type) * (rows->code == OP_MATRIX ? 1 : FRAGMENT_WORDS);
    REQUIRE(type_elements(rows->type) % steps == 0, "its operands differ in depth");
    int width = group_columns(op);
    REQUIRE(width > 0 && width <= MAX_GROUP_COLUMNS && width % MATRIX_SIDE == 0 &&
                type_elements(op->type) == type_elements(rows->type) / steps * width / 2,
            "has a wrong number of sums");
    return !op->args[2] || type_equal(op->args[2]->type, op->type) ? NULL
                                                                   : "the addend has another type";
}

static const char *check_bulk_copy(const Kernel *kernel, const Op *op) {
    int rank = kernel->arguments.items[op_argument(op)].rank;
    REQUIRE(op->arg_count == BULK_POSITIONS + rank && rank <= MAX_MAPPED_RANK &&
                op_axis(op) < rank - 1,
            "needs a guard, an offset, and a position on each axis");
    const Op *guard = op->args[BULK_GUARD];
    REQUIRE(!guard || type_equal(guard->type, type_scalar(ELEM_BOOL)),
            "its guard is no scalar bool");
    for (int i = BULK_OFFSET; i < op->arg_count; i++)
        REQUIRE(op->args[i] && !op->args[i]->type.rank && op->args[i]->type.elem == ELEM_I32,
                "an operand is not a scalar i32");
    return NULL;
}

const char *group_op_flaw(const Kernel *kernel, const Op *op) {
    REQUIRE(kernel->target->family->has_groups, "the chip has no groups of waves");
    if (op->code == OP_GROUP_MMA) return check_group_mma(op);
    if (op->code == OP_AWAIT)
        return !op->args[0] || type_equal(op->args[0]->type, op->type)
                   ? NULL
                   : "differs in type from its operand";
    REQUIRE(is_buffer_access(op) && matrix_row_bytes(op_memory(op)), "its buffer is no matrix");
    if (op->code == OP_BULK_COPY) return check_bulk_copy(kernel, op);
    return op->type.elem == ELEM_I64 && !op->args[0]->type.rank && op->args[1]->type.rank &&
                   type_same_shape(op->args[1]->type, op->type)
               ? NULL
               : "takes an offset and steps, and gives an i64 for each";
}

// A buffer is refilled only after a barrier, which stands for all of the waves' reads before it.
// That holds for a product only if it was awaited first.
typedef struct {
    const Op *product;
    bool awaited, overtaken; // the latter by a barrier
    bool is_old;             // from an earlier iteration, whose version of a buffer is free again
} Running;

typedef struct {
    Arena *arena;
    Order order;
    bool *is_token;   // by id
    VEC(Running) all; // the oldest first
} Tracker;

static bool overwrites_operand(const Tracker *t, const Op *write) {
    for (int i = 0; i < t->all.count; i++)
        for (int side = 0; t->all.items[i].overtaken && side < 2; side++) {
            const Op *operand = t->all.items[i].product->args[side];
            if (operand->code != OP_MATRIX) continue;
            const Memory *read = op_memory(operand), *written = op_memory(write);
            bool is_other_version =
                read == written && read->versions > 1 && !t->all.items[i].is_old;
            if (!is_other_version && buffers_overlap(read, written)) return true;
        }
    return false;
}

static void pass_barrier(Tracker *t) {
    int kept = 0;
    for (int i = 0; i < t->all.count; i++) {
        t->all.items[i].overtaken = true;
        if (!t->all.items[i].awaited) t->all.items[kept++] = t->all.items[i];
    }
    t->all.count = kept;
}

// With NULL, any product.
static bool is_running(const Tracker *t, const Op *product) {
    for (int i = 0; i < t->all.count; i++)
        if (!t->all.items[i].awaited && (!product || t->all.items[i].product == product))
            return true;
    return false;
}

static const char *pass_await(Tracker *t, const Op *await) {
    for (int i = 0; i < t->all.count; i++)
        t->all.items[i].awaited |= t->all.count - i > op_pending(await);
    const Op *token = await->args[0];
    if (!token) return NULL;
    bool runs = is_running(t, token->code == OP_GROUP_MMA ? token : NULL);
    return runs ? "leaves its own product running" : NULL;
}

static const char *check_uses(Tracker *t, const Op *op) {
    for (int i = 0; i < op->arg_count; i++) {
        if (!op->args[i] || !t->is_token[op->args[i]->id]) continue;
        const Op *parent = place_of(&t->order, op)->parent;
        if (op->code == OP_YIELD && op_is_loop(parent))
            t->is_token[parent->carried.items[i]->id] = t->is_token[parent->results.items[i]->id] =
                true;
        else if (op->code != OP_AWAIT && (op->code != OP_GROUP_MMA || i != 2))
            return "uses sums that were not awaited";
    }
    return NULL;
}

static const char *track_op(Tracker *t, const Op *op) {
    if (op->code == OP_GROUP_MMA) {
        t->is_token[op->id] = true;
        PUSH(t->arena, t->all, ((Running){.product = op}));
    }
    if (op->code == OP_BARRIER) pass_barrier(t);
    if (op->code == OP_AWAIT) return pass_await(t, op);
    if (is_buffer_access(op) && op_has(op, TRAIT_WRITES) && overwrites_operand(t, op))
        return "refills a buffer that a product may still read";
    bool leaves = op->code == OP_BREAK || op->code == OP_RETURN;
    return leaves && is_running(t, NULL) ? "leaves a product running" : NULL;
}

static bool has_loop(const Block *block) {
    FOR_EACH_OP (op, block) {
        if (op_is_loop(op) || has_loop(&op->body) || has_loop(&op->otherwise)) return true;
    }
    return false;
}

// Only an innermost loop may leave products running. Its second iteration then stands for all later
// ones.
static Flaw track_block(Tracker *t, const Block *block) {
    FOR_EACH_OP (op, block) {
        const char *text = check_uses(t, op);
        FOR_EACH_OP (carried, &op->carried) text = text ? text : check_uses(t, carried);
        if (text || (text = track_op(t, op))) return (Flaw){text, op};
        if (!op_has(op, TRAIT_CONTROL)) continue;
        int before = t->all.count;
        bool ran = is_running(t, NULL), repeats = op_is_loop(op) && !has_loop(&op->body);
        Flaw flaw = track_block(t, &op->body);
        for (int i = 0; op_is_loop(op) && i < t->all.count; i++) t->all.items[i].is_old = true;
        if (!flaw.text) flaw = track_block(t, repeats ? &op->body : &op->otherwise);
        if (flaw.text) return flaw;
        // What ran before must be as it was, whichever way the waves go.
        if (ran ? t->all.count != before || !is_running(t, NULL) : !repeats && is_running(t, NULL))
            return (Flaw){"a product runs into or out of it", op};
    }
    return (Flaw){0};
}

Flaw find_missing_await(const Kernel *kernel) {
    if (!kernel->target->family->has_groups) return (Flaw){0};
    Tracker t = {.arena = kernel->arena,
                 .order = order_of(kernel),
                 .is_token = NEW_ARRAY(kernel->arena, bool, kernel->op_count)};
    Flaw flaw = track_block(&t, &kernel->body);
    return flaw.text || !is_running(&t, NULL) ? flaw : (Flaw){"a product is never awaited", NULL};
}
