// Lets the waves work while their group's products run. Within a stretch that has no barrier, a
// product starts as soon as its operands are there, and is awaited only once something needs it.
//
// A loop that only accumulates leaves its products running into the next iteration:
//
//     for i: wait; barrier; start product i; await product i - 1; barrier; refill its buffers
#include "ir/analysis/order.h"
#include "ir/groups.h"
#include "ir/rewrite.h"
#include "passes/pass.h"
#include "support/basics.h"

enum { MOST_RUNNING = 2 }; // each holds the registers of its sums

// Products are numbered from 1 as they start, and end in that order.
typedef struct {
    Kernel *kernel;
    Order order;
    int *needs; // by id: the last product that it depends on
    int started;
} Scheduler;

typedef struct {
    Builder b;
    Block put_off;
    int awaited; // the last product that is known to have ended
} Stretch;

static const Place *place_in(const Scheduler *s, const Op *op) {
    return place_of(&s->order, op);
}

static int last_needed(const Scheduler *s, const Op *op) {
    int last = 0;
    for (int at = place_in(s, op)->position; at <= place_in(s, op)->end; at++) {
        const Op *inner = s->order.ops.items[at];
        for (int i = 0; i < inner->arg_count; i++)
            if (inner->args[i]) last = max_int(last, s->needs[inner->args[i]->id]);
    }
    return last;
}

// It only computes, as does all that is nested in it.
static bool can_wait(const Scheduler *s, const Op *op) {
    for (int at = place_in(s, op)->position; at <= place_in(s, op)->end; at++) {
        const Op *inner = s->order.ops.items[at];
        bool steers = inner->code == OP_IF || inner->code == OP_SCHEDULE_BARRIER ||
                      (inner->code == OP_YIELD && inner != op);
        if (!steers && (op_has(inner, TRAIT_EFFECT) || op_has(inner, TRAIT_READS))) return false;
    }
    return true;
}

static void catch_up(const Scheduler *s, Stretch *stretch, int last) {
    if (last <= stretch->awaited) return;
    stretch->awaited = last;
    int kept = 0;
    FOR_EACH_OP (op, &stretch->put_off) {
        if (s->needs[op->id] > last) {
            stretch->put_off.items[kept++] = op;
            continue;
        }
        if (op->code == OP_AWAIT) op_set_pending(op, s->started - s->needs[op->id]);
        build_append(&stretch->b, op);
    }
    stretch->put_off.count = kept;
}

static int count_running(const Stretch *stretch) {
    int count = 0;
    FOR_EACH_OP (op, &stretch->put_off) count += op->code == OP_AWAIT;
    return count;
}

// A product may add to the sums of one of the same shape that is still running.
static bool continue_running(const Scheduler *s, Stretch *stretch, Op *product) {
    Op *await = product->args[2];
    if (!await || await->code != OP_AWAIT || s->needs[await->id] <= stretch->awaited ||
        place_in(s, await)->uses > 1 || group_columns(await->args[0]) != group_columns(product) ||
        max_int(s->needs[product->args[0]->id], s->needs[product->args[1]->id]) > stretch->awaited)
        return false;
    product->args[2] = await->args[0];
    int kept = 0;
    FOR_EACH_OP (op, &stretch->put_off) {
        if (op != await) stretch->put_off.items[kept++] = op;
    }
    stretch->put_off.count = kept;
    return true;
}

static void start_product(Scheduler *s, Stretch *stretch, Op *product) {
    if (!continue_running(s, stretch, product)) catch_up(s, stretch, last_needed(s, product));
    // Sums of fp8 only pass through their registers, which the next product then takes.
    int most = elem_is_fp8(op_instruction(product)->a) ? 1 : MOST_RUNNING;
    while (count_running(stretch) >= most) catch_up(s, stretch, stretch->awaited + 1);
    build_append(&stretch->b, product);
    s->needs[product->id] = ++s->started;
}

static void schedule_block(Scheduler *s, Block *block) {
    Block old = *block;
    *block = (Block){0};
    Stretch stretch = {{s->kernel, block, s->kernel->span}, .awaited = s->started};
    FOR_EACH_OP (op, &old) {
        if (op->code == OP_GROUP_MMA) {
            start_product(s, &stretch, op);
            continue;
        }
        int last = last_needed(s, op);
        if (last > stretch.awaited && (op->code == OP_AWAIT || can_wait(s, op))) {
            s->needs[op->id] = last;
            FOR_EACH_OP (result, &op->results) s->needs[result->id] = last;
            PUSH(s->kernel->arena, stretch.put_off, op);
            continue;
        }
        bool ends_stretch = op->code == OP_BARRIER || op_has(op, TRAIT_TERMINATOR) ||
                            (op_has(op, TRAIT_CONTROL) && !can_wait(s, op));
        catch_up(s, &stretch, ends_stretch ? s->started : last);
        build_append(&stretch.b, op);
        if (!ends_stretch) continue;
        schedule_block(s, &op->body);
        schedule_block(s, &op->otherwise);
        stretch.awaited = s->started;
    }
    catch_up(s, &stretch, s->started);
}

// ---- Across iterations

// Each wave waits for bulk copies by itself. So if nothing else is written to LDS, a loop's one
// barrier only keeps the next copies from starting too early, and the other waves may run on.
static void relax_barrier(const Order *order, const Op *loop) {
    Op *barrier = NULL;
    int barriers = 0, batches = 0;
    for (int at = place_of(order, loop)->position + 1; at <= place_of(order, loop)->end; at++) {
        Op *op = order->ops.items[at];
        if (is_buffer_access(op) && op_has(op, TRAIT_WRITES) && op->code != OP_BULK_COPY) return;
        batches += op->code == OP_COMMIT_COPIES && op_bulk(op);
        barriers += op->code == OP_BARRIER;
        if (op->code == OP_BARRIER) barrier = op;
    }
    if (batches == 1 && barriers == 1 && !op_global(barrier) && !op_publishes(barrier))
        op_set_bulk(barrier, true);
}

// The iteration argument from which a chain of products leads to this await, or NULL.
static const Op *accumulator_of(const Order *order, const Op *await) {
    const Op *sums = await->args[0];
    while (sums && sums->code == OP_GROUP_MMA && place_of(order, sums)->uses == 1)
        sums = sums->args[2];
    // Its result uses it too.
    return sums && sums->code == OP_CARRIED && place_of(order, sums)->uses == 2 ? sums : NULL;
}

static bool is_only_accumulated(const Order *order, const Op *loop, const Op *await) {
    const Op *yield = block_terminator(&loop->body), *carried = accumulator_of(order, await);
    for (int i = 0; carried && i < loop->carried.count; i++)
        if (loop->carried.items[i] == carried)
            return yield->args[i] == await && place_of(order, await)->uses == 1;
    return false;
}

// How many products an iteration starts, if it does nothing else but copy their operands; else 0.
static int count_accumulated(const Order *order, const Op *loop) {
    int products = 0, barriers = 0, waits = 0;
    FOR_EACH_OP (op, &loop->body) {
        switch (op->code) {
        case OP_GROUP_MMA:
            if (op->args[1]->code != OP_MATRIX) return 0;
            products++;
            break;
        case OP_AWAIT:
            if (!is_only_accumulated(order, loop, op)) return 0;
            break;
        case OP_WAIT_COPIES: waits += op_pending(op) > 0; break;
        case OP_BARRIER: barriers += 1 + products; break;
        case OP_COPY:
        case OP_BULK_COPY:
        case OP_COMMIT_COPIES:
        case OP_SCHEDULE_BARRIER:
        case OP_YIELD: break;
        default:
            if (op_has(op, TRAIT_EFFECT)) return 0;
        }
    }
    return barriers == 1 && waits ? products : 0;
}

static void keep_running(Kernel *kernel, Op *loop, int products, bool *runs_on) {
    Block old = loop->body, copies = {0};
    Op *yield = block_terminator(&old);
    loop->body = (Block){0};
    Builder b = {kernel, &loop->body, loop->span};
    bool is_relaxed = false;
    FOR_EACH_OP (op, &old) {
        if (op->code == OP_BARRIER && op_bulk(op))
            is_relaxed = true;
        else if (op->code == OP_COPY || op->code == OP_BULK_COPY || op->code == OP_COMMIT_COPIES)
            PUSH(kernel->arena, copies, op);
        else if (op->code != OP_AWAIT && op != yield)
            build_append(&b, op);
    }
    op_set_pending(build_statement(&b, OP_AWAIT, NULL), products);
    op_set_bulk(build_statement(&b, OP_BARRIER, NULL), is_relaxed);
    FOR_EACH_OP (op, &copies) build_append(&b, op);
    for (int i = 0; i < yield->arg_count; i++) {
        if (yield->args[i]->code != OP_AWAIT) continue;
        yield->args[i] = yield->args[i]->args[0];
        runs_on[loop->results.items[i]->id] = true;
    }
    build_append(&b, yield);
}

// It neither touches LDS nor takes the registers of an operand.
static bool may_precede_await(const Op *op) {
    return op->code == OP_WAIT_COPIES || op->code == OP_SCHEDULE_BARRIER ||
           (op_has(op, TRAIT_PURE) && !op->type.rank && op->code != OP_PICK);
}

static bool ends_iteration(const Order *order, const Op *await) {
    const Place *place = place_of(order, await);
    if (await->code != OP_AWAIT || place->uses != 1 || place->user->code != OP_YIELD ||
        !await->args[0]->args[2])
        return false;
    for (int at = place->position + 1; at < place_of(order, place->user)->position; at++) {
        const Op *op = order->ops.items[at];
        if (op->code != OP_AWAIT && !op_has(op, TRAIT_PURE)) return false;
    }
    return true;
}

// Any other loop awaits its last products once the next iteration has begun.
static void await_at_the_top(Kernel *kernel, const Order *order, Op *loop, bool *runs_on) {
    Op *yield = block_terminator(&loop->body);
    if (!yield || yield->code != OP_YIELD) return;
    Block old = loop->body, awaits = {0};
    OpMap awaited = op_map(kernel);
    for (int i = 0; i < yield->arg_count; i++) {
        Op *await = yield->args[i], *carried = loop->carried.items[i];
        if (place_of(order, await)->parent != loop || !ends_iteration(order, await)) continue;
        yield->args[i] = await->args[0];
        await->args[0] = carried;
        awaited.to[carried->id] = op_set_pending(await, 0);
        runs_on[loop->results.items[i]->id] = true;
        PUSH(kernel->arena, awaits, await);
    }
    for (int at = place_of(order, loop)->position + 1; at <= place_of(order, loop)->end; at++)
        if (order->ops.items[at]->code != OP_AWAIT) map_operands(&awaited, order->ops.items[at]);
    loop->body = (Block){0};
    FOR_EACH_OP (op, &old) {
        if (op->code == OP_AWAIT && op->args[0]->code == OP_CARRIED) continue;
        if (!may_precede_await(op)) {
            FOR_EACH_OP (await, &awaits) PUSH(kernel->arena, loop->body, await);
            awaits.count = 0;
        }
        PUSH(kernel->arena, loop->body, op);
    }
}

static Op *await_result(Builder *b, Op *op, void *context) {
    const bool *runs_on = context;
    if (op->code != OP_RESULT || !runs_on[op->id]) return NULL;
    return build(b, OP_AWAIT, op->type, op, NULL, NULL);
}

bool overlap_products(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    if (!kernel->target->family->has_groups) return true;
    Scheduler s = {kernel, order_of(kernel), NEW_ARRAY(kernel->arena, int, kernel->op_count), 0};
    schedule_block(&s, &kernel->body);

    Order order = order_of(kernel);
    bool *runs_on = NEW_ARRAY(kernel->arena, bool, kernel->op_count);
    FOR_EACH_OP (op, &order.ops) {
        if (op->code != OP_FOR || !is_innermost_without_exit(&order, op)) continue;
        relax_barrier(&order, op);
        int products = count_accumulated(&order, op);
        if (products)
            keep_running(kernel, op, products, runs_on);
        else
            await_at_the_top(kernel, &order, op, runs_on);
    }
    rewrite(kernel, await_result, runs_on);
    return true;
}
