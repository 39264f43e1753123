#include "ir/verify.h"

#include "ir/analysis/uniformity.h"
#include "ir/layout.h"
#include "ir/tensor_maps.h"
#include "ir/verify_groups.h"
#include "ir/verify_op.h"

typedef struct {
    const Kernel *kernel;
    IrStage stage;
    const Op **visible; // by id
    const Op *parent, *loop;
    const Op *culprit;
    bool has_barriers;
} Verifier;

static const char *check_flow(const Op *terminator, const Op *owner) {
    REQUIRE(owner, "is outside any loop");
    REQUIRE(terminator->type.elem == ELEM_NONE, "gives no value");
    REQUIRE(terminator->arg_count == owner->results.count, "needs an operand for each result");
    for (int i = 0; i < terminator->arg_count; i++)
        REQUIRE(type_equal(terminator->args[i]->type, owner->results.items[i]->type),
                "an operand differs in type from its result");
    return NULL;
}

static const char *check_merges(const Op *op) {
    REQUIRE(op_has(op, TRAIT_CONTROL) || !(op->results.count || op->body.count), "has blocks");
    REQUIRE(op->code == OP_IF || !op->otherwise.count, "has a second block");
    REQUIRE(op->carried.count == (op_is_loop(op) ? op->results.count : 0),
            "needs an iteration argument for each result");
    for (int i = 0; i < op->results.count; i++) {
        const Op *result = op->results.items[i];
        const Op *carried = op_is_loop(op) ? op->carried.items[i] : NULL;
        REQUIRE(result->code == OP_RESULT && result->arg_count == (carried != NULL) &&
                    (!carried || (carried->code == OP_CARRIED && result->args[0] == carried)),
                "has a malformed result");
    }
    REQUIRE(!op->results.count || (block_terminator(&op->body) &&
                                   (op_is_loop(op) || block_terminator(&op->otherwise))),
            "a block yields nothing for the results");
    return NULL;
}

static bool may_lack_operand(const Op *op, int i) {
    if (op->code == OP_MATRIX) return false;
    if (op->code == OP_BULK_COPY) return i == BULK_GUARD;
    if (op_memory(op) && !op_indexing(op))
        return i != TRANSFER_OFFSETS && (i != COPY_OFFSETS || op->code != OP_COPY);
    return op_indexing(op) || op->code == OP_PRINT || op->code == OP_AWAIT ||
           ((op->code == OP_PRODUCT || op->code == OP_GROUP_MMA) && i == 2) ||
           (op->code == OP_LOG_RECORDS && i == LOG_MASKS);
}

static const char *check_op(const Verifier *v, const Op *op) {
    const OpcodeInfo *info = &opcode_info[op->code];
    REQUIRE(op->id >= 0 && op->id < v->kernel->op_count && !v->visible[op->id], "has a wrong id");
    REQUIRE(info->stages >> v->stage & 1, "does not belong to this stage");
    REQUIRE(!op->attributes[0].bits, "has an attribute that it does not declare");
    REQUIRE(info->operands == ANY_OPERANDS || info->operands == op->arg_count,
            "wrong number of operands");
    for (int i = 0; i < op->arg_count; i++) {
        const Op *arg = op->args[i];
        REQUIRE(arg || may_lack_operand(op, i), "an operand is missing");
        REQUIRE(!arg || (arg->id < v->kernel->op_count && v->visible[arg->id] == arg),
                "an operand is not visible here");
    }
    if (op->code == OP_YIELD || op->code == OP_BREAK)
        return check_flow(op, op->code == OP_YIELD ? v->parent : v->loop);
    const char *flaw = check_merges(op);
    return flaw ? flaw : op_flaw(v->kernel, v->stage, op);
}

static const char *blame(Verifier *v, const Op *op, const char *flaw) {
    v->culprit = op;
    return flaw;
}

static const char *check_and_define(Verifier *v, const Block *merges) {
    FOR_EACH_OP (op, merges) {
        const char *flaw = check_op(v, op);
        if (flaw) return blame(v, op, flaw);
    }
    FOR_EACH_OP (op, merges) v->visible[op->id] = op;
    return NULL;
}

static void forget(Verifier *v, const Block *ops) {
    FOR_EACH_OP (op, ops) v->visible[op->id] = NULL;
}

static const char *check_block(Verifier *v, const Block *block);

static const char *check_nested(Verifier *v, const Op *op) {
    const Op *parent = v->parent, *loop = v->loop;
    v->visible[op->id] = NULL;
    const char *flaw = check_and_define(v, &op->carried);
    v->parent = op;
    if (op_is_loop(op)) v->loop = op;
    if (op->code == OP_FOR) v->visible[op->id] = op;
    if (flaw || (flaw = check_block(v, &op->body)) || (flaw = check_block(v, &op->otherwise)))
        return flaw;
    v->parent = parent, v->loop = loop, v->visible[op->id] = NULL;
    flaw = check_and_define(v, &op->results);
    forget(v, &op->carried);
    return flaw;
}

static const char *check_block(Verifier *v, const Block *block) {
    FOR_EACH_OP (op, block) {
        const char *flaw = check_op(v, op);
        if (op_has(op, TRAIT_MERGE)) flaw = "stands in a block";
        if (op_has(op, TRAIT_TERMINATOR) && op != block_terminator(block))
            flaw = "does not end its block";
        if (flaw) return blame(v, op, flaw);
        v->visible[op->id] = op;
        v->has_barriers |= op->code == OP_BARRIER && v->parent;
        if (op_has(op, TRAIT_CONTROL) && (flaw = check_nested(v, op))) return flaw;
    }
    forget(v, block);
    FOR_EACH_OP (op, block) forget(v, &op->results);
    return NULL;
}

static const char *check_barriers(Verifier *v) {
    const Kernel *kernel = v->kernel;
    Order order = order_of(kernel);
    const bool *divergent = find_divergent(kernel, &order);
    FOR_EACH_OP (op, &order.ops) {
        if (op->code == OP_BARRIER && divergent[op->id])
            return blame(v, op, "is reached by only some of the waves");
    }
    return NULL;
}

static const char *check_launch(Verifier *v) {
    const Kernel *kernel = v->kernel;
    REQUIRE(kernel->threads % LANES == 0 && (kernel->threads || kernel->stage < IR_LAID_OUT),
            "the kernel needs a number of threads that is a multiple of 32");
    FOR_EACH_OP (op, &kernel->launch) {
        bool is_known = op_has(op, TRAIT_LEAF) && op->code != OP_GRID_INDEX;
        if (op->type.rank || !(is_known || op_has(op, TRAIT_ELEMENTWISE)))
            return blame(v, op, "cannot be worked out before the launch");
    }
    return check_block(v, &kernel->launch);
}

Flaw ir_find_flaw(const Kernel *kernel) {
    Verifier v = {.kernel = kernel, .stage = IR_SOURCE};
    v.visible = NEW_ARRAY(kernel->arena, const Op *, kernel->op_count);
    const char *flaw = check_launch(&v);
    v.stage = kernel->stage;
    if (!flaw) flaw = check_block(&v, &kernel->body);
    if (!flaw && v.stage == IR_STAGED && v.has_barriers) flaw = check_barriers(&v);
    if (!flaw && v.stage == IR_THREADS) return find_missing_await(kernel);
    return (Flaw){flaw, v.culprit};
}

const char *ir_verify(const Kernel *kernel) {
    Flaw flaw = ir_find_flaw(kernel);
    if (!flaw.op) return flaw.text;
    return arena_printf(kernel->arena, "%s (%s, line %d): %s",
                        flaw.op->name ? flaw.op->name : "an operation", opcode_name(flaw.op->code),
                        flaw.op->span.line, flaw.text);
}
