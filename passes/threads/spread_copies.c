// Spreads an iteration's copies to LDS between its matrix instructions.
//
// They come right after a barrier. Started all at once, they would keep every wave's first reads of
// LDS waiting, and the matrix unit idle.
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "passes/threads/registers.h"
#include "support/basics.h"

// Later copies might not have arrived by the next iteration.
enum { PERCENT_OF_STEPS = 50, FEWEST_STEPS = 3 };

typedef struct {
    Block copies; // one for each vector, then the end of their batch
    int started;
    int steps, done; // the matrix instructions to spread them between
} Batch;

// With the barrier that only they need.
static bool is_part_of_batch(const Op *op) {
    return op->code == OP_COPY || op->code == OP_BULK_COPY || op->code == OP_COMMIT_COPIES ||
           (op->code == OP_BARRIER && op_bulk(op));
}

// A copy may be put off past anything else: its version of the buffer is free for the whole
// iteration.
static bool ends_the_wait(const Op *op) {
    return op_has(op, TRAIT_EFFECT) && op->code != OP_SCHEDULE_BARRIER && !is_part_of_batch(op);
}

static bool is_step(const Op *op) {
    return op->code == OP_MMA || op->code == OP_GROUP_MMA;
}

// Is the next product started straight away?
static bool is_followed(const Block *block, int at) {
    do at++;
    while (at < block->count && !ends_the_wait(block->items[at]));
    return at < block->count && block->items[at]->code == OP_GROUP_MMA;
}

// A group's products run by themselves, so all of the copies start right after them.
static bool reaches_group_product(const Block *block, int at) {
    while (at < block->count && !ends_the_wait(block->items[at]) && !is_step(block->items[at]))
        at++;
    return at < block->count && block->items[at]->code == OP_GROUP_MMA;
}

static int steps_after(const Block *block, int at) {
    if (reaches_group_product(block, at)) return 1;
    int steps = 0;
    FOR_EACH_OP (op, block)
        steps += op->code == OP_MMA           ? 1
                 : op->code == OP_WAIT_COPIES ? FEWEST_STEPS * op_pending(op)
                                              : 0;
    // An iteration this short is all the time that a copy has.
    if (steps < FEWEST_STEPS) return 0;
    steps = 0;
    for (; at < block->count && !ends_the_wait(block->items[at]); at++)
        steps += block->items[at]->code == OP_MMA;
    return ceil_div(steps * PERCENT_OF_STEPS, 100);
}

static void put_off(Builder *b, Batch *batch, const Op *op) {
    int vectors = op->code == OP_COPY ? register_count(op->args[COPY_OFFSETS]) : 1;
    for (int vector = 0; vector < vectors; vector++) {
        Op *part = build_copy(&(Builder){b->kernel, &batch->copies, op->span}, op);
        for (int i = 0; i < op->arg_count; i++)
            if (op->args[i] && op->args[i]->type.rank)
                part->args[i] = build_slice(b, op->args[i], vector, 1);
    }
}

static void spread_in(Kernel *kernel, Block *block) {
    Block old = *block;
    *block = (Block){0};
    Batch batch = {0};
    for (int at = 0; at < old.count; at++) {
        Op *op = old.items[at];
        Builder b = {kernel, block, op->span};
        spread_in(kernel, &op->body);
        spread_in(kernel, &op->otherwise);
        if (is_part_of_batch(op) && op->code != OP_COMMIT_COPIES && batch.done == batch.steps)
            batch = (Batch){.steps = steps_after(&old, at)};
        bool waits = batch.done < batch.steps;
        if (waits && is_part_of_batch(op))
            put_off(&b, &batch, op);
        else
            build_append(&b, op);
        if (!waits || !is_step(op) || (op->code == OP_GROUP_MMA && is_followed(&old, at))) continue;
        int due = ceil_div(++batch.done * batch.copies.count, batch.steps);
        while (batch.started < due && batch.started < batch.copies.count)
            build_append(&b, batch.copies.items[batch.started++]);
    }
}

bool spread_copies(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    spread_in(kernel, &kernel->body);
    return true;
}
