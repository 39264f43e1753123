// Starts a loop's loads on earlier iterations, so that they arrive while the loop computes.
//
// A load can run ahead if its tensor is never written and its address follows from the counter. It
// lands in an iteration argument one iteration early, and an index that it needs two early. Where
// it is on its way to LDS, the buffer may have two versions:
//
//     next = load(0)
//     for i: buffer[i % 2] = next; next = load(i + 1); compute with buffer[i % 2]
//
// Where the chip can copy straight to LDS, no registers are needed, and the copy runs n - 1
// iterations early:
//
//     copy(0); copy(1)
//     for i: await copy i; barrier; copy(i + 2); compute with buffer[i % 3]
//
// Loads for iterations past the end are guarded off, so any iteration count is right.
#include "ir/groups.h"
#include "ir/rewrite.h"
#include "passes/costs.h"
#include "passes/memory/dropped_pipeline.h"
#include "passes/memory/versions.h"
#include "passes/pass.h"
#include "support/basics.h"

#include <string.h>

typedef struct {
    bool movable;       // to another iteration
    bool fetches;       // is, or is computed from, a load that can run ahead
    bool staged;        // is, or feeds, a store that runs ahead
    bool copied;        // is a store that the chip copies, once its buffer has versions
    bool addresses;     // is, or feeds, an operand of a load
    const Op *store;    // the last that a load feeds, if that stays in place
    bool wanted;        // scratch for copy_for_iteration
    Op *carried, *next; // the iteration argument that a load lands in, and the load that follows
} Step;

typedef struct {
    Kernel *kernel;
    Diagnostics *diags;
    const BufferUsages *usages;
    // Of the loop at hand. They have room for copies.count ids.
    Order order;
    Step *steps;
    OpMap copies, landed;
    int *stores; // to each buffer
    Op *loop;
    Op *stage; // of the loop's buffers, where code is being built; NULL if they have one version
    Block body, fetches; // the latter in the order in which the loop carries them
    int noted_line;
    int spare_registers;
    bool only_indices; // the loop is pipelined already, and the loads of indices go further ahead
    bool copies_any;
    bool in_place; // as in Versions
} Pipeliner;

static Step *step_of(const Pipeliner *p, const Op *op) {
    return &p->steps[op->id];
}

static bool in_body(const Pipeliner *p, const Op *op) {
    return op && place_of(&p->order, op)->parent == p->loop;
}

static bool is_fetch(const Pipeliner *p, const Op *op) {
    const Step *step = step_of(p, op);
    return op->code == OP_LOAD && step->movable &&
           (p->only_indices ? step->addresses : op->type.rank);
}

// The only store to a buffer that lives for one iteration.
static bool fills_own_buffer(const Pipeliner *p, const Op *op) {
    return op->code == OP_STORE && is_buffer_access(op) && p->stores[op_memory(op)->number] == 1 &&
           is_local_to_loop(p->usages, op_memory(op), p->loop);
}

static void find_addresses(const Pipeliner *p) {
    for (int at = p->body.count - 1; at >= 0; at--) {
        const Op *op = p->body.items[at];
        for (int i = 0; i < op->arg_count; i++)
            if (in_body(p, op->args[i]) &&
                (reads_input(p->kernel, op) || step_of(p, op)->addresses))
                step_of(p, op->args[i])->addresses = true;
    }
}

static void classify(Pipeliner *p) {
    p->copies_any = false;
    find_addresses(p);
    FOR_EACH_OP (op, &p->body) {
        Step *step = step_of(p, op);
        step->movable = op_has(op, TRAIT_PURE) || reads_input(p->kernel, op) ||
                        (!p->only_indices && fills_own_buffer(p, op));
        for (int i = 0; i < op->arg_count; i++) {
            if (!in_body(p, op->args[i])) continue;
            step->movable &= step_of(p, op->args[i])->movable;
            step->fetches |= step_of(p, op->args[i])->fetches;
        }
        step->fetches = step->movable && (step->fetches || is_fetch(p, op));
        step->staged = step->fetches && op->code == OP_STORE;
        step->copied =
            step->staged && in_body(p, op->args[ACCESS_VALUE]) && copy_length(p->kernel, op);
        p->copies_any |= step->copied;
    }
}

static int give_versions(Pipeliner *p) {
    Staging staging = {p->kernel, p->usages, p->loop, .copies = p->copies_any};
    FOR_EACH_OP (op, &p->body) {
        if (step_of(p, op)->staged) PUSH(p->kernel->arena, staging.stores, op);
    }
    FOR_EACH_OP (op, &p->order.ops) staging.group_products += is_group_product(p->kernel, op);
    Versions versions = choose_versions(&staging);
    p->in_place = versions.in_place;
    if (versions.needed_bytes && p->loop->span.line != p->noted_line) {
        note_lowered_depth(&staging, versions, p->diags);
        p->noted_line = p->loop->span.line;
    }
    return versions.count;
}

typedef struct {
    Op *counter;
    Op *happens; // NULL if it surely does
} Iteration;

// `distance` iterations after the counter is `from`, which is before the end if `running`.
static Iteration iteration_after(const Pipeliner *p, Builder *b, Op *from, int distance,
                                 bool running) {
    Op *end = p->loop->args[1], *step = p->loop->args[2];
    if (running && distance == 0) return (Iteration){from, NULL};
    Op *jump = build_binary(b, OP_MUL, step, build_i32(b, distance));
    Iteration iteration = {build_binary(b, OP_ADD, from, jump), NULL};
    if (running && constant_of(step) && constant_of(step)->i < INT32_MAX / (MAX_VERSIONS + 1)) {
        Op *left = build_convert(b, build_binary(b, OP_SUB, end, from), ELEM_U32);
        iteration.happens = build_binary(b, OP_LT, build_convert(b, jump, ELEM_U32), left);
        return iteration;
    }
    Op *exact = build_convert(b, step, ELEM_I64);
    exact = build_binary(b, OP_MUL, exact, build_const(b, ELEM_I64, (Scalar){.i = distance}));
    exact = build_binary(b, OP_ADD, exact, build_convert(b, from, ELEM_I64));
    iteration.happens = build_binary(b, OP_LT, exact, build_convert(b, end, ELEM_I64));
    Op *advances = build_binary(b, OP_LT, build_i32(b, 0), step);
    iteration.happens = build_binary(b, OP_AND, iteration.happens, advances);
    return iteration;
}

// Spreads `wanted` to operands; with `landed`, not past the loads, whose values have arrived.
static void want_operands(const Pipeliner *p, bool landed) {
    for (int at = p->body.count - 1; at >= 0; at--) {
        const Op *op = p->body.items[at];
        if (!step_of(p, op)->wanted || (landed && is_fetch(p, op))) continue;
        for (int i = 0; i < op->arg_count; i++)
            if (in_body(p, op->args[i])) step_of(p, op->args[i])->wanted = true;
    }
}

// Of a vector that is stored both whole and in parts, LLVM would copy every register.
static Op *get_for_storing(const Pipeliner *p, Builder *b, const Op *load) {
    int stores = 0;
    FOR_EACH_OP (op, &p->body) stores += op->code == OP_STORE && op->args[ACCESS_VALUE] == load;
    Op *value = step_of(p, load)->carried;
    return stores > 1 && !p->copies_any ? build(b, OP_PIN, value->type, value, NULL, NULL) : value;
}

// Copies the wanted operations, and what they need, as they are on another iteration.
static void copy_for_iteration(Pipeliner *p, Builder *b, Iteration iteration, bool landed,
                               int lead) {
    want_operands(p, landed);
    p->copies.to[p->loop->id] = iteration.counter;
    FOR_EACH_OP (op, &p->body) {
        if (!step_of(p, op)->wanted) continue;
        step_of(p, op)->wanted = false;
        b->span = op->span;
        if (landed && is_fetch(p, op)) {
            p->copies.to[op->id] = get_for_storing(p, b, op);
            continue;
        }
        Op *guard = op->code == OP_LOAD ? mapped(&p->copies, op->args[ACCESS_GUARD]) : NULL;
        if (op->code == OP_LOAD) guard = build_both(b, guard, iteration.happens);
        Op *copy = clone_op(b, &p->copies, op);
        if (guard) copy->args[ACCESS_GUARD] = guard;
        if (op->code != OP_STORE) continue;
        copy->args[ACCESS_STAGE] = p->stage;
        op_set_lead(copy, lead);
        op_set_async(copy, step_of(p, op)->copied);
    }
}

static void store_ahead(Pipeliner *p, Builder *b, Iteration iteration, bool landed, int lead) {
    FOR_EACH_OP (op, &p->body)
        step_of(p, op)->wanted =
            step_of(p, op)->staged && op->code == OP_STORE && !step_of(p, op)->copied;
    copy_for_iteration(p, b, iteration, landed, lead);
}

static int last_read(const Pipeliner *p, const Memory *buffer) {
    int at = place_of(&p->order, p->loop)->end;
    for (; at > 0; at--) {
        const Op *op = p->order.ops.items[at];
        if (is_buffer_access(op) && op_memory(op) == buffer) break;
    }
    return at;
}

static bool exchanges_within_iteration(const Pipeliner *p) {
    FOR_EACH_OP (op, &p->body) {
        if (op->code == OP_STORE && is_buffer_access(op) && !step_of(p, op)->staged) return true;
    }
    return false;
}

// Buffers are refilled in the order in which an iteration is done with them. A barrier within the
// iteration then frees the first and publishes the last, so the stores need one amid them, not two
// around.
static void refill_in_order(const Pipeliner *p, Block *top) {
    for (int i = 0; i < top->count; i++) {
        Op *store = top->items[i];
        if (store->code != OP_STORE) continue;
        int after = i;
        for (int j = i + 1; j < top->count; j++)
            if (top->items[j]->code == OP_STORE &&
                last_read(p, op_memory(top->items[j])) < last_read(p, op_memory(store)))
                after = j;
        if (after == i) continue;
        memmove(&top->items[i], &top->items[i + 1], (size_t)(after - i) * sizeof(Op *));
        top->items[after] = store;
        i--;
    }
}

static void copy_ahead(Pipeliner *p, Builder *b, Iteration iteration, int lead) {
    FOR_EACH_OP (op, &p->body) step_of(p, op)->wanted = step_of(p, op)->copied;
    copy_for_iteration(p, b, iteration, false, lead);
    op_set_pipeline(build_statement(b, OP_COMMIT_COPIES, NULL), op_pipeline(p->loop));
}

static Op *build_wait(const Pipeliner *p, Builder *b, int pending) {
    Op *wait = op_set_pending(build_statement(b, OP_WAIT_COPIES, NULL), pending);
    return op_set_pipeline(wait, op_pipeline(p->loop));
}

static Op *build_stage(const Pipeliner *p, Builder *b, Opcode code) {
    Op *stage = build(b, code, type_scalar(ELEM_I32), p->stage, NULL, NULL);
    return op_set_pipeline(stage, op_pipeline(p->loop));
}

static bool is_among(const Pipeliner *p, const Op *op, bool staged, const Op *store) {
    return is_fetch(p, op) && step_of(p, op)->staged == staged && step_of(p, op)->store == store;
}

// Issues the loads that feed the early stores, or one that stays in place, or none. The loop
// carries them.
static void fetch(Pipeliner *p, Builder *b, Iteration iteration, bool staged, const Op *store) {
    FOR_EACH_OP (op, &p->body) step_of(p, op)->wanted = is_among(p, op, staged, store);
    copy_for_iteration(p, b, iteration, false, 0);
    FOR_EACH_OP (op, &p->body) {
        Step *step = step_of(p, op);
        if (!is_among(p, op, staged, store)) continue;
        const char *name = op->name ? op->name : op_memory(op)->name;
        step->next = p->copies.to[op->id];
        if (step->carried) continue;
        step->carried = add_carried(p->kernel, p->loop, name, step->next);
        step->carried->span = op->span;
        PUSH(p->kernel->arena, p->fetches, op);
    }
}

// Such a load starts again once it is stored, and so needs its registers only once.
static void mark_loads_stored_in_place(const Pipeliner *p) {
    FOR_EACH_OP (store, &p->body) {
        if (!step_of(p, store)->staged) continue;
        step_of(p, store)->wanted = true;
        want_operands(p, true);
        FOR_EACH_OP (op, &p->body) {
            if (step_of(p, op)->wanted && is_fetch(p, op)) step_of(p, op)->store = store;
            step_of(p, op)->wanted = false;
        }
    }
}

static void mark_staged_loads(const Pipeliner *p) {
    if (p->in_place) mark_loads_stored_in_place(p);
    FOR_EACH_OP (op, &p->body) {
        step_of(p, op)->staged &= !p->in_place;
        step_of(p, op)->copied &= p->copies_any;
        step_of(p, op)->wanted = step_of(p, op)->staged && !step_of(p, op)->copied;
    }
    want_operands(p, true);
    FOR_EACH_OP (op, &p->body) {
        Step *step = step_of(p, op);
        step->staged |= step->wanted && is_fetch(p, op);
        step->wanted = false;
    }
}

// What is left of the loop uses each load that has landed for this very iteration, and the current
// version of each buffer.
static void use_what_ran_ahead(const Pipeliner *p, int lead) {
    FOR_EACH_OP (op, &p->fetches) {
        if (!step_of(p, op)->staged || lead == 0) p->landed.to[op->id] = step_of(p, op)->carried;
    }
    for (int at = 1; at <= place_of(&p->order, p->loop)->end; at++) {
        Op *op = p->order.ops.items[at];
        // The copies that start an inner loop keep their own loads.
        if (!op_async(op)) map_operands(&p->landed, op);
        if (p->stage && is_buffer_access(op) && op_memory(op)->pipeline == op_pipeline(p->loop))
            op->args[ACCESS_STAGE] = p->stage;
    }
}

static int missing_registers(const Pipeliner *p) {
    int tolerated = costs_of(p->kernel->target->family)->tolerated_excess;
    return -p->spare_registers > tolerated ? -p->spare_registers : 0;
}

// The general variant loads element by element, so each one on its way takes a register, and about
// one more for its address. Spilling them would cost more than waiting for them.
static bool is_worth_fetching(const Pipeliner *p) {
    int elements = 0;
    FOR_EACH_OP (op, &p->body) {
        if (is_fetch(p, op)) elements += type_registers(op->type);
    }
    if (!elements || p->copies_any || p->only_indices) return elements;
    if (!p->kernel->fast_variant) return 2 * elements <= p->spare_registers;
    if (!missing_registers(p)) return true;
    p->kernel->spare_registers = p->spare_registers + p->kernel->ahead_registers;
    return false;
}

// Returns false if nothing runs ahead.
static bool pipeline_loop(Pipeliner *p, Builder *before) {
    Op *loop = p->loop, *begin = loop->args[0];
    p->body = loop->body;
    p->fetches.count = 0;
    classify(p);
    if (!is_worth_fetching(p)) {
        if (!p->only_indices && loop->span.line != p->noted_line &&
            note_dropped_pipeline(p->kernel, &p->order, loop, missing_registers(p), p->diags))
            p->noted_line = loop->span.line;
        return false;
    }
    int versions = p->only_indices ? 1 : give_versions(p), lead = max_int(versions - 2, 0);
    p->copies_any &= versions > 1;
    mark_staged_loads(p);

    p->stage = NULL;
    FOR_EACH_OP (op, &p->body) {
        if (versions > 1 && step_of(p, op)->staged && op->code == OP_STORE && !p->stage)
            p->stage = build_stage(p, before, OP_FIRST_STAGE);
    }
    for (int early = 0; p->copies_any && early <= lead; early++)
        copy_ahead(p, before, iteration_after(p, before, begin, early, false), early);
    for (int early = 0; early < lead; early++)
        store_ahead(p, before, iteration_after(p, before, begin, early, false), false, early);
    fetch(p, before, iteration_after(p, before, begin, lead, false), true, NULL);
    Iteration first = iteration_after(p, before, begin, 0, false);
    fetch(p, before, first, false, NULL);

    Block body = {0};
    Builder b = {p->kernel, &body, loop->span};
    if (p->stage) p->stage = add_carried(p->kernel, loop, "stage", p->stage);
    store_ahead(p, &b, iteration_after(p, &b, loop, lead, true), true, lead);
    if (versions == 1 && exchanges_within_iteration(p)) refill_in_order(p, &body);
    fetch(p, &b, iteration_after(p, &b, loop, lead + 1, true), true, NULL);
    Iteration next = iteration_after(p, &b, loop, 1, true);
    fetch(p, &b, next, false, NULL);
    Block *refills = NEW_ARRAY(p->kernel->arena, Block, p->body.count);
    for (int at = 0; p->in_place && at < p->body.count; at++) {
        if (p->body.items[at]->code != OP_STORE) continue;
        fetch(p, before, first, false, p->body.items[at]);
        fetch(p, &(Builder){p->kernel, &refills[at], loop->span}, next, false, p->body.items[at]);
    }
    if (p->copies_any) {
        build_wait(p, &b, lead);
        build_statement(&b, OP_BARRIER, NULL);
        copy_ahead(p, &b, iteration_after(p, &b, loop, lead + 1, true), lead + 1);
    }
    build_statement(&b, OP_SCHEDULE_BARRIER, NULL);
    use_what_ran_ahead(p, lead);
    Op *last = block_terminator(&p->body);
    for (int at = 0; at < p->body.count; at++) {
        Op *op = p->body.items[at];
        if (op != last && (op->code != OP_STORE || !step_of(p, op)->staged)) build_append(&b, op);
        FOR_EACH_OP (refill, &refills[at]) build_append(&b, refill);
        if (refills[at].count) build_statement(&b, OP_SCHEDULE_BARRIER, NULL);
    }
    Op *next_stage = p->stage ? op_set_stages(build_stage(p, &b, OP_NEXT_STAGE), versions) : NULL;
    if (last) build_append(&b, last);
    loop->body = body;
    FOR_EACH_OP (op, &p->fetches)
        set_next(p->kernel, loop, step_of(p, op)->carried, step_of(p, op)->next);
    if (p->stage) set_next(p->kernel, loop, p->stage, next_stage);
    return true;
}

static void survey(Pipeliner *p, Op *loop) {
    Arena *arena = p->kernel->arena;
    if (p->copies.count < p->kernel->op_count) {
        int room = p->kernel->op_count + p->kernel->op_count / 2;
        p->order.places = NEW_ARRAY(arena, Place, room);
        p->steps = NEW_ARRAY(arena, Step, room);
        p->copies = (OpMap){NEW_ARRAY(arena, Op *, room), room};
        p->landed = (OpMap){NEW_ARRAY(arena, Op *, room), room};
    }
    p->loop = loop;
    order_within(arena, &p->order, loop);
    FOR_EACH_OP (op, &p->order.ops) {
        p->steps[op->id] = (Step){0};
        p->copies.to[op->id] = p->landed.to[op->id] = NULL;
        if (is_buffer_access(op)) p->stores[op_memory(op)->number] = 0;
    }
    FOR_EACH_OP (op, &p->order.ops) {
        if (is_buffer_access(op)) p->stores[op_memory(op)->number] += op->code != OP_LOAD;
    }
}

// Inner loops first.
static void pipeline_block(Pipeliner *p, Block *block) {
    Block old = *block;
    *block = (Block){0};
    FOR_EACH_OP (op, &old) {
        pipeline_block(p, &op->body);
        pipeline_block(p, &op->otherwise);
        Builder b = {p->kernel, block, op->span};
        bool copies = false;
        if (op->code == OP_FOR && op_pipeline(op)) {
            p->only_indices = false;
            survey(p, op);
            if (!pipeline_loop(p, &b)) op_set_pipeline(op, 0);
            copies = op_pipeline(op) && p->copies_any;
        }
        if (op->code == OP_FOR && op_pipeline(op)) {
            p->only_indices = true;
            p->in_place = false;
            survey(p, op);
            pipeline_loop(p, &b);
        }
        build_append(&b, op);
        if (copies) op_set_drain(build_wait(p, &b, 0), true);
    }
}

bool pipeline_loops(Kernel *kernel, Diagnostics *diags) {
    Order whole = order_of(kernel);
    int count = 0;
    FOR_EACH_OP (op, &whole.ops) {
        if (op->code == OP_FOR && op_stages(op) >= 2) op_set_pipeline(op, ++count);
    }
    if (!count) return true;
    Pipeliner p = {.kernel = kernel,
                   .diags = diags,
                   .spare_registers = kernel->spare_registers,
                   .usages = buffer_usages(kernel->arena, kernel, &whole),
                   .stores = NEW_ARRAY(kernel->arena, int, kernel->memories.count)};
    pipeline_block(&p, &kernel->body);
    remove_dead_code(kernel);
    return true;
}
