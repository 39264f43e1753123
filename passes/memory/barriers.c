// Puts a barrier before each access that depends on one which another wave may still be making.
//
// Accesses depend on each other if they may touch the same bytes and one of them writes, unless
// both are atomic. Different tensors never overlap where one is written.
#include "ir/analysis/affine.h"
#include "ir/groups.h"
#include "ir/rewrite.h"
#include "ir/shared_layout.h"
#include "passes/cost_model.h"
#include "passes/pass.h"

typedef struct {
    const Memory *memory;
    Opcode code;
    int lead; // which version, counted from the current one
    // If it is a store that touches other positions on each iteration of its loop, that store.
    const Op *advancing;
    bool is_ordered; // with the asynchronous units, so that no barrier has to publish it
} Touch;

// The accesses since the last barrier.
typedef VEC(Touch) Pending;

typedef enum { NO_BARRIER, LDS_BARRIER, FULL_BARRIER } Need;

typedef struct {
    Need before;
    Need latest;     // what the last round needed here
    Pending repeats; // a loop's: what reaches its end
    Pending breaks;
    bool publishes; // a barrier here, or before here
} Site;

typedef struct {
    const Kernel *kernel;
    Order order;
    Site *sites;
    bool *has_plain_stores; // by buffer
    bool changed;
} Placer;

static bool add_touch(const Placer *p, Pending *pending, Touch touch) {
    for (int i = 0; i < pending->count; i++) {
        Touch *old = &pending->items[i];
        if (old->memory != touch.memory || old->code != touch.code || old->lead != touch.lead ||
            old->is_ordered != touch.is_ordered)
            continue;
        bool widens = old->advancing && old->advancing != touch.advancing;
        if (widens) old->advancing = NULL;
        return widens;
    }
    PUSH(p->kernel->arena, *pending, touch);
    return true;
}

static bool merge(const Placer *p, Pending *into, const Pending *from) {
    bool grew = false;
    for (int i = 0; i < from->count; i++) grew |= add_touch(p, into, from->items[i]);
    return grew;
}

static bool share_bytes(Touch a, Touch b) {
    const Memory *x = a.memory, *y = b.memory;
    if (x == y) return a.lead == b.lead && !(a.advancing && a.advancing == b.advancing);
    return x->argument < 0 && y->argument < 0 && buffers_overlap(x, y);
}

static Need need_of(const Pending *pending, Touch touch) {
    for (int i = 0; i < pending->count; i++) {
        Touch old = pending->items[i];
        bool commute =
            old.code == touch.code &&
            (old.code == OP_LOAD || (old.code == OP_ATOMIC_ADD && old.memory == touch.memory));
        if (!commute && share_bytes(old, touch))
            return touch.memory->argument < 0 ? LDS_BARRIER : FULL_BARRIER;
    }
    return NO_BARRIER;
}

static bool advances(const Order *order, const Op *op) {
    const Op *loop = place_of(order, op)->loop;
    if (op->code != OP_STORE || !is_tensor_access(op) || !loop || loop->code != OP_FOR)
        return false;
    const Scalar *step = constant_of(loop->args[2]);
    for (int axis = 0; step && axis < op_indexing(op)->rank; axis++) {
        int along = op_indexing(op)->tile_axis[axis];
        Affine start;
        if (!AXIS_ARG(op, axis, AXIS_GATHER) &&
            (along == NO_AXIS ? 1 : access_type(op).shape[along]) <= step->i &&
            affine_form(order, loop, AXIS_ARG(op, axis, AXIS_START), &start) && start.slope == 1)
            return true;
    }
    return false;
}

// Any other read may still be on its way at a barrier, and a bulk copy could overtake it.
static bool ends_with_its_product(const Order *order, const Op *access) {
    const Place *place = place_of(order, access);
    return access->code == OP_LOAD && place->user && place->user->code == OP_PRODUCT &&
           place_of(order, place->user)->block == place->block;
}

static bool touch_of(const Placer *p, const Op *op, Touch *touch) {
    if (!op_indexing(op)) return false;
    const Memory *memory = op_memory(op);
    *touch = (Touch){memory, op->code, op_lead(op), advances(&p->order, op) ? op : NULL,
                     op_bulk(op) || ends_with_its_product(&p->order, op)};
    return memory->argument < 0 || p->kernel->arguments.items[memory->argument].mode != ARGUMENT_IN;
}

static void pass_barrier(Need barrier, Pending *pending) {
    int kept = 0;
    for (int i = 0; i < pending->count && barrier != FULL_BARRIER; i++)
        if (barrier == NO_BARRIER || pending->items[i].memory->argument >= 0)
            pending->items[kept++] = pending->items[i];
    pending->count = kept;
}

static bool lies_on_a_matrix(const Kernel *kernel, Touch touch) {
    for (int i = 0; i < kernel->memories.count && touch.memory->argument < 0; i++) {
        const Memory *buffer = kernel->memories.items[i];
        if (buffer->layout && matrix_row_bytes(buffer) &&
            (buffer == touch.memory || share_bytes(touch, (Touch){.memory = buffer})))
            return true;
    }
    return false;
}

static void note_publishing(const Placer *p, const Op *op, const Pending *pending) {
    for (int i = 0; p->kernel->target->family->has_groups && i < pending->count; i++) {
        Touch touch = pending->items[i];
        p->sites[op->id].publishes |= !touch.is_ordered && lies_on_a_matrix(p->kernel, touch);
    }
}

static void settle(Placer *p, const Op *op, Need need, Pending *pending) {
    Site *site = &p->sites[op->id];
    site->latest = need;
    if (need > site->before) {
        site->before = need;
        p->changed = true;
    }
    if (site->before) note_publishing(p, op, pending);
    pass_barrier(site->before, pending);
}

// One barrier before a loop is better than one on every iteration.
static Need need_of_loop(const Placer *p, const Op *loop, const Pending *pending) {
    Need most = NO_BARRIER;
    const Place *place = place_of(&p->order, loop);
    for (int at = place->position + 1; at <= place->end; at++) {
        Touch touch;
        if (!touch_of(p, p->order.ops.items[at], &touch)) continue;
        Need need = need_of(pending, touch);
        if (need > most) most = need;
    }
    return most;
}

// A barrier between the reads of a product's operands would keep the first whole in registers.
static Need need_of_reads(const Placer *p, const Op *first, const Pending *pending) {
    const Place *place = place_of(&p->order, first);
    for (int at = place->position; at < p->order.ops.count; at++) {
        const Op *op = p->order.ops.items[at];
        Touch touch;
        if (op->code == OP_CONST) continue;
        if (op->code != OP_LOAD || !is_buffer_access(op) ||
            place_of(&p->order, op)->block != place->block)
            break;
        if (touch_of(p, op, &touch) && need_of(pending, touch)) return LDS_BARRIER;
    }
    return NO_BARRIER;
}

// The next stage renumbers the versions. After a restart, any of them may be meant.
static void change_stage(const Placer *p, const Op *op, Pending *pending) {
    for (int i = 0, count = pending->count; i < count; i++) {
        Touch touch = pending->items[i];
        int versions = touch.memory->versions;
        if (touch.memory->pipeline != op_pipeline(op)) continue;
        if (op->code == OP_NEXT_STAGE)
            pending->items[i].lead = (touch.lead + versions - 1) % versions;
        else
            for (touch.lead = 0; touch.lead < versions; touch.lead++) add_touch(p, pending, touch);
    }
}

// No barrier orders a copy until it has been awaited, so that is where it counts as made.
static void land_copies(const Placer *p, const Op *wait, Pending *pending) {
    for (int i = 0; i < p->kernel->memories.count; i++) {
        const Memory *buffer = p->kernel->memories.items[i];
        for (int lead = 0; buffer->pipeline == op_pipeline(wait) &&
                           lead < (op_drain(wait) ? buffer->versions : 1);
             lead++)
            add_touch(p, pending, (Touch){buffer, OP_STORE, lead, NULL, !p->has_plain_stores[i]});
    }
}

static void flow(Placer *p, const Block *block, Pending *pending);

static void flow_loop(Placer *p, const Op *loop, Pending *pending) {
    Site *site = &p->sites[loop->id];
    settle(p, loop, need_of_loop(p, loop, pending), pending);
    Pending inside = {0};
    merge(p, &inside, pending);
    merge(p, &inside, &site->repeats);
    flow(p, &loop->body, &inside);
    p->changed |= merge(p, &site->repeats, &inside);
    merge(p, pending, &inside);
    merge(p, pending, &site->breaks);
    for (int i = 0; i < pending->count; i++) {
        const Op *store = pending->items[i].advancing;
        if (store && place_of(&p->order, store)->loop == loop) pending->items[i].advancing = NULL;
    }
}

static void flow(Placer *p, const Block *block, Pending *pending) {
    FOR_EACH_OP (op, block) {
        Touch touch;
        if (touch_of(p, op, &touch)) {
            settle(p, op,
                   op->code == OP_LOAD && is_buffer_access(op) ? need_of_reads(p, op, pending)
                                                               : need_of(pending, touch),
                   pending);
            add_touch(p, pending, touch);
        } else if (op_is_loop(op)) {
            flow_loop(p, op, pending);
        } else if (op->code == OP_IF) {
            Pending otherwise = {0};
            merge(p, &otherwise, pending);
            flow(p, &op->body, pending);
            flow(p, &op->otherwise, &otherwise);
            merge(p, pending, &otherwise);
        } else if (op->code == OP_BREAK || op->code == OP_RETURN) {
            if (op->code == OP_BREAK)
                merge(p, &p->sites[place_of(&p->order, op)->loop->id].breaks, pending);
            pending->count = 0;
        } else if (op->code == OP_BARRIER) {
            note_publishing(p, op, pending);
            pass_barrier(LDS_BARRIER, pending);
        } else if (op->code == OP_WAIT_COPIES) {
            land_copies(p, op, pending);
        } else if (op->code == OP_NEXT_STAGE || op->code == OP_FIRST_STAGE) {
            change_stage(p, op, pending);
        }
    }
}

static Op *visit(Builder *b, Op *op, void *context) {
    const Site *site = (const Site *)context + op->id;
    Op *barrier = op->code == OP_BARRIER ? op : NULL;
    if (site->before != NO_BARRIER)
        barrier = op_set_global(build_statement(b, OP_BARRIER, NULL), site->before == FULL_BARRIER);
    if (barrier) op_set_publishes(barrier, site->publishes);
    return NULL;
}

static void settle_all(Placer *p) {
    do {
        p->changed = false;
        flow(p, &p->kernel->body, &(Pending){0});
    } while (p->changed);
}

static double barriers_passed(const Placer *p) {
    double count = 0;
    FOR_EACH_OP (op, &p->order.ops)
        count += p->sites[op->id].before * assumed_iterations(place_of(&p->order, op)->loops);
    return count;
}

// Rounds only add barriers, so one that a loop's next iteration brought may have made a later one
// idle. Starting again without those is as sure to end in a correct placement, and usually a better
// one.
static Placer without_idle_barriers(const Placer *p) {
    Placer again = *p;
    again.sites = NEW_ARRAY(p->kernel->arena, Site, p->kernel->op_count);
    bool any = false;
    for (int id = 0; id < p->kernel->op_count; id++) {
        again.sites[id].before = p->sites[id].latest;
        any |= p->sites[id].latest < p->sites[id].before;
    }
    if (!any) return *p;
    settle_all(&again);
    return barriers_passed(&again) < barriers_passed(p) ? again : *p;
}

bool place_barriers(Kernel *kernel, Diagnostics *diags) {
    (void)diags;
    Placer p = {kernel, order_of(kernel), NEW_ARRAY(kernel->arena, Site, kernel->op_count),
                NEW_ARRAY(kernel->arena, bool, kernel->memories.count), false};
    FOR_EACH_OP (op, &p.order.ops) {
        if (op->code == OP_STORE && !op_bulk(op)) p.has_plain_stores[op_memory(op)->number] = true;
    }
    settle_all(&p);
    rewrite(kernel, visit, without_idle_barriers(&p).sites);
    return true;
}
