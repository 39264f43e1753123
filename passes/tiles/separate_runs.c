// A pipeline cannot look past a branch that waits for a reduction. Where a loop does nothing but
// such a branch, it becomes two that take turns, each of which can load ahead:
//
//     for i { if c(i) { f(i) } }
//
//     loop { for i from next { if !c(i) { next = i; break }; f(i) }
//            for i from next { if c(i) { next = i; break } } }
#include "ir/analysis/order.h"
#include "ir/rewrite.h"
#include "passes/pass.h"

static bool is_reduced_within(const Kernel *kernel, const Block *body, const Op *condition) {
    bool *reduced = NEW_ARRAY(kernel->arena, bool, kernel->op_count);
    FOR_EACH_OP (op, body) {
        reduced[op->id] = op->code == OP_REDUCE_IN_LANE;
        for (int i = 0; i < op->arg_count; i++)
            reduced[op->id] |= op->args[i] && reduced[op->args[i]->id];
    }
    return reduced[condition->id];
}

static bool loads_a_tile(const Kernel *kernel, const Block *block) {
    FOR_EACH_OP (op, block) {
        if (reads_input(kernel, op) && op->type.rank) return true;
    }
    return false;
}

static bool leaves_loop(const Block *block) {
    FOR_EACH_OP (op, block) {
        if (op->code == OP_BREAK || op->code == OP_RETURN) return true;
        if (op->code == OP_IF && (leaves_loop(&op->body) || leaves_loop(&op->otherwise)))
            return true;
    }
    return false;
}

// The iteration changes nothing unless the branch is taken.
static bool is_idle_otherwise(const Op *loop, const Op *branch) {
    const Op *next = block_terminator(&loop->body), *idle = block_terminator(&branch->otherwise);
    if (branch->otherwise.count > (idle != NULL)) return false;
    for (int i = 0; i < loop->carried.count; i++) {
        const Op *value = next->args[i];
        for (int r = 0; idle && r < branch->results.count; r++)
            if (next->args[i] == branch->results.items[r]) value = idle->args[r];
        if (value != loop->carried.items[i]) return false;
    }
    return true;
}

// The branch that ends the loop's body, if the loop is of that kind.
static const Op *skipping_branch(const Kernel *kernel, const Op *loop) {
    int count = loop->body.count - (block_terminator(&loop->body) != NULL);
    if (loop->code != OP_FOR || op_stages(loop) < 2 || !count) return NULL;
    const Op *branch = loop->body.items[count - 1];
    if (branch->code != OP_IF || op_unlikely(branch) || leaves_loop(&loop->body)) return NULL;
    for (int at = 0; at < count - 1; at++) {
        const Op *op = loop->body.items[at];
        if (!op_has(op, TRAIT_PURE) && !reads_input(kernel, op)) return NULL;
        if (op->code == OP_ANY_IN_WAVE) return NULL;
    }
    return loads_a_tile(kernel, &branch->body) && is_idle_otherwise(loop, branch) &&
                   is_reduced_within(kernel, &loop->body, branch->args[0])
               ? branch
               : NULL;
}

typedef struct {
    const Op *loop, *branch;
    Op **values; // what the loop carries, so far
    Op *next;    // the counter at which it goes on
} Runs;

static void build_break_if(Builder *b, Op *condition, Op *const *values, int count, Op *last) {
    Builder inside = {b->kernel, &build_statement(b, OP_IF, condition)->body, b->span};
    Op *leave = build_op(&inside, OP_BREAK, type_scalar(ELEM_NONE), count + 1);
    for (int i = 0; i < count; i++) leave->args[i] = values[i];
    leave->args[count] = last;
}

static void build_yield(Builder *b, Op *const *values, int count, Op *last) {
    Op *yield = build_op(b, OP_YIELD, type_scalar(ELEM_NONE), count + 1);
    for (int i = 0; i < count; i++) yield->args[i] = values[i];
    yield->args[count] = last;
}

static void copy_taken_block(Builder *b, OpMap *copies, const Runs *runs, Op **values) {
    const Op *taken = block_terminator(&runs->branch->body);
    FOR_EACH_OP (op, &runs->branch->body) {
        if (op != taken) clone_op(b, copies, op);
    }
    for (int r = 0; r < runs->branch->results.count; r++)
        copies->to[runs->branch->results.items[r]->id] = mapped(copies, taken->args[r]);
    for (int i = 0; i < runs->loop->carried.count; i++)
        values[i] = mapped(copies, block_terminator(&runs->loop->body)->args[i]);
}

// The iterations from `next` on, for as long as the branch is `taken`.
static void build_run(Builder *b, Runs *runs, bool taken) {
    Kernel *kernel = b->kernel;
    OpMap copies = op_map(kernel);
    Op *run = copies.to[runs->loop->id] = build_copy(b, runs->loop);
    run->args[0] = runs->next;
    int count = taken ? runs->loop->carried.count : 0;
    for (int i = 0; i < runs->loop->carried.count; i++) {
        const Op *carried = runs->loop->carried.items[i];
        if (taken) runs->values[i] = add_carried(kernel, run, carried->name, runs->values[i]);
        copies.to[carried->id] = runs->values[i];
    }
    Op *end = add_carried(kernel, run, "next", run->args[1]);

    Builder body = {kernel, &run->body, b->span};
    for (Op **op = runs->loop->body.items; *op != runs->branch; op++) clone_op(&body, &copies, *op);
    Op *ends = mapped(&copies, runs->branch->args[0]);
    build_break_if(&body, taken ? build_unary(&body, OP_NOT, ends) : ends, runs->values, count,
                   run);
    if (taken) copy_taken_block(&body, &copies, runs, runs->values);
    build_yield(&body, runs->values, count, end);
    for (int i = 0; i < count; i++) runs->values[i] = run->results.items[i];
    runs->next = run->results.items[count];
}

static Op *visit(Builder *b, Op *op, void *context) {
    (void)context;
    Runs runs = {op, skipping_branch(b->kernel, op), NULL, NULL};
    if (!runs.branch) return NULL;
    Kernel *kernel = b->kernel;
    int count = op->carried.count;
    Op *turns = build_op(b, OP_LOOP, type_scalar(ELEM_NONE), 0);
    runs.values = NEW_ARRAY(kernel->arena, Op *, count);
    for (int i = 0; i < count; i++) {
        const Op *carried = op->carried.items[i];
        runs.values[i] = add_carried(kernel, turns, carried->name, carried->args[0]);
        turns->results.items[i] = op->results.items[i]; // which their users name
        turns->results.items[i]->args[0] = runs.values[i];
    }
    runs.next = add_carried(kernel, turns, "next", op->args[0]);
    Builder body = {kernel, &turns->body, b->span};
    build_run(&body, &runs, true);
    build_run(&body, &runs, false);
    Op *is_done = build_binary(&body, OP_LE, op->args[1], runs.next);
    build_break_if(&body, is_done, runs.values, count, runs.next);
    build_yield(&body, runs.values, count, runs.next);
    remark(kernel, op->span, "the iterations that take the branch are pipelined in runs");
    return turns;
}

bool separate_runs(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    int count = kernel->op_count;
    if (kernel->fast_variant) rewrite(kernel, visit, NULL);
    if (kernel->op_count > count) remove_dead_code(kernel);
    return true;
}
