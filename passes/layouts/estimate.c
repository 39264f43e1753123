// Estimates a laid-out kernel's cycles, and the most registers and LDS that it holds at a time.
#include "ir/analysis/liveness.h"
#include "ir/family.h"
#include "ir/groups.h"
#include "ir/rewrite.h"
#include "passes/costs.h"
#include "passes/layouts/blocked.h"
#include "passes/layouts/exchange.h"
#include "support/basics.h"

#include <math.h>

typedef struct {
    const Op *holder; // whose registers it is in
    int first, last;  // positions between which it needs them
    bool computable;  // from indices alone, so it needs no registers until it is used
    bool computed;    // from a product, a reduction or a merge, so that it cannot be had early
    bool in_lds;      // and read from there piece by piece as it is used
    bool held;        // something other than a copy to LDS uses it
    bool buffered;
    bool packed;      // small fields of loaded integers, which pack-arithmetic keeps four to a word
    int first_use;    // 0 if there is none
    int buffer_bytes; // of a relayout through LDS
} Value;

typedef struct {
    const Kernel *kernel;
    const Family *family;
    const Costs *costs;
    Order order;
    Value *values;
    // What a kernel has to hold, and what it holds where loads and stores run ahead.
    Pressure least_registers, registers, least_lds, lds;
} Estimator;

static int words_of(Type type) {
    int elements = type_registers(type);
    return type.elem == ELEM_BOOL ? 0 : ceil_div(elements * elem_bytes(type.elem), 4);
}

static void hold(Estimator *e, int registers, int first, int last) {
    pressure_add(&e->least_registers, registers, first, last);
    pressure_add(&e->registers, registers, first, last);
}

// A sum that starts from a broadcast needs a real copy in each register, anew if the loop makes it.
static int moves_for_accumulator(const Estimator *e, const Op *product) {
    Op *start = product->args[2];
    if (!start || start->code != OP_BROADCAST || splat_of(start) ||
        place_of(&e->order, shape_source(start))->loop != place_of(&e->order, product)->loop)
        return 0;
    return type_registers(start->type) - type_registers(start->args[0]->type);
}

// A group needs no registers for operands in LDS, but a run of sums may take its own.
static double group_product_cycles(Estimator *e, const Op *op) {
    int position = place_of(&e->order, op)->position, registers = type_registers(op->type);
    int added = adds_afterwards(op) ? registers : 0;
    hold(e, e->costs->saved_registers + added / runs_of_rows(op), position, position);
    int steps = op->args[0]->type.shape[1] / op_instruction(op)->depth;
    int sums = layout_size(e->family->accumulator, LEVEL_REGISTER);
    return e->costs->group_instruction * steps * registers / sums + added +
           moves_for_accumulator(e, op);
}

// Of a wave's reads of an operand, the share that it is spared: a group reads its columns together.
static double share_read_together(const Estimator *e, const Op *operand) {
    const Op *user = place_of(&e->order, operand)->user;
    if (!is_group_product(e->kernel, user) || user->args[1 - op_lane_axis(user)] != operand)
        return 0;
    return 1 - (double)runs_of_rows(user) / GROUP_WAVES;
}

static double product_cycles(Estimator *e, const Op *op) {
    if (is_group_product(e->kernel, op)) return group_product_cycles(e, op);
    int steps = ceil_div(op->args[0]->type.shape[1], op_instruction(op)->depth), words[2];
    for (int i = 0; i < 2; i++)
        words[i] = e->values[op->args[i]->id].in_lds ? words_of(op->args[i]->type) / steps : 0;
    int fragment = layout_size(op_instruction(op)->operand, LEVEL_REGISTER) *
                   elem_bytes(op_instruction(op)->a) / 4;
    int position = place_of(&e->order, op)->position;
    int masking =
        op->args[0]->type.shape[1] % op_instruction(op)->depth ? e->costs->masking_registers : 0;
    hold(e, min_int(words[0], words[1]) + max_int(2 * fragment, 16) + masking, position, position);
    int sums = layout_size(e->family->accumulator, LEVEL_REGISTER);
    return (double)type_registers(op->type) / sums * steps * op_instruction(op)->cycles +
           moves_for_accumulator(e, op);
}

// An operand of a group's product costs the waves nothing if the chip can copy it to LDS whole.
static bool arrives_in_bulk(const Estimator *e, const Op *op) {
    if (op->code == OP_TRANSPOSE) op = op->args[0];
    const Place *place = place_of(&e->order, op);
    if (!e->family->copies_in_bulk || op->code != OP_LOAD || !is_tensor_access(op) || !place->loop)
        return false;
    const Op *user = place->user;
    while (user && (user->code == OP_TRANSPOSE || user->code == OP_RELAYOUT))
        user = place_of(&e->order, user)->user;
    if (!user || user == place->user || !is_group_product(e->kernel, user)) return false;
    for (int axis = 0; axis < op_indexing(op)->rank; axis++)
        if (AXIS_ARG(op, axis, AXIS_GATHER)) return false;
    return true;
}

static Cycles relayout_cycles(Estimator *e, const Op *op) {
    const Op *source = op->args[0];
    Exchange exchange;
    if (!op_resident(op) &&
        plan_exchange(e->kernel->arena, source->type, op->type.layout, &exchange))
        return (Cycles){.alu = exchange.cycles};
    const Place *place = place_of(&e->order, op), *from = place_of(&e->order, source);
    int bytes = (int)type_elements(op->type) * elem_bytes(op->type.elem) + e->costs->buffer_padding;
    e->values[op->id].in_lds = op_resident(op);
    // Where either axis can be read, a tile and its transpose share a buffer.
    Value *origin = &e->values[(source->code == OP_TRANSPOSE ? source->args[0] : source)->id];
    bool shares = origin->buffered && e->family->has_ldmatrix;
    origin->buffered = true;
    e->values[op->id].buffer_bytes = place->loop && !shares ? bytes : 0;
    if (place->loop && !shares)
        pressure_add(&e->lds, bytes,
                     min_int(from->position, place_of(&e->order, place->loop)->position),
                     place_of(&e->order, place->loop)->end);
    bool early = op_resident(op) || !e->values[source->id].computed;
    double cycles = staging_cost(e->family, source->type, op->type.layout);
    // What is resident is written once, before the loop.
    double reading =
        fmin(lds_read_cost(e->family, op->type, 0), lds_read_cost(e->family, op->type, 1));
    if (op_resident(op) || arrives_in_bulk(e, source)) cycles = reading;
    cycles -= share_read_together(e, op) * reading;
    if (!early) return (Cycles){.lds = cycles, .waiting = e->costs->barrier};
    // A vector rides on the barrier of the matrices that are staged with it.
    bool rides = place->loop && type_unit_axes(op->type);
    return (Cycles){.lds = cycles, .waiting = rides ? 0 : e->costs->shared_barrier};
}

static Cycles access_cycles(const Estimator *e, const Op *op) {
    Type tile = access_type(op);
    const Op *whole = op_memory(op) ? NULL : op->args[ACCESS_TILE];
    if (!tile.layout || arrives_in_bulk(e, op)) return (Cycles){.alu = 1};
    if (is_tensor_access(op)) {
        int vectors = type_registers(tile) / vector_length(tile, contiguous_axis(op)), gathers = 0;
        for (int axis = 0; axis < op_indexing(op)->rank; axis++)
            gathers += AXIS_ARG(op, axis, AXIS_GATHER) != NULL;
        return (Cycles){.alu = e->costs->gather * gathers * vectors,
                        .global = global_cost(e->family, tile, contiguous_axis(op),
                                              place_of(&e->order, op)->loop != NULL)};
    }
    if (!whole || !whole->type.layout)
        return (Cycles){.lds = lds_cost(e->family, tile, innermost_axis(tile))};
    return (Cycles){.lds = lds_cost(e->family, whole->type, innermost_axis(whole->type)) +
                           lds_cost(e->family, tile, innermost_axis(tile)),
                    .waiting = e->costs->barrier};
}

// Sums and comparisons of positions, which a loop's steady iterations are mostly spared.
static bool makes_mask(const Estimator *e, const Op *op) {
    return (op->code == OP_ADD || op->code == OP_LT || op->code == OP_LE) &&
           op->args[0]->type.elem == ELEM_I32 && e->values[op->id].computable;
}

static Cycles cycles_of(Estimator *e, const Op *op) {
    if (op_indexing(op)) return access_cycles(e, op);
    if (makes_mask(e, op)) return (Cycles){0};
    switch (op->code) {
    case OP_PRODUCT:
        return (Cycles){.alu = product_cycles(e, op),
                        .waiting = is_group_product(e->kernel, op) ? e->costs->group_latency : 0};
    case OP_RELAYOUT: return relayout_cycles(e, op);
    case OP_REDUCE_IN_LANE: return (Cycles){.alu = type_registers(op->args[0]->type)};
    case OP_BUTTERFLY: return (Cycles){.alu = type_registers(op->type)};
    case OP_ACROSS_LANES: {
        int steps = __builtin_popcount((unsigned)op_lane_mask(op));
        double cycles = e->costs->lane_exchange * steps * type_registers(op->type);
        return (Cycles){.alu = cycles, .across_lanes = cycles};
    }
    default: {
        double each = arithmetic_cost(e->family, op) / (e->values[op->id].packed ? 4 : 1);
        return (Cycles){.alu = op->type.rank ? each * type_registers(op->type) : 0};
    }
    }
}

static bool is_alias(const Op *op) {
    return op_has(op, TRAIT_VIEW) || op->code == OP_ACROSS_LANES;
}

// An update of a merge happens in its own registers.
static const Op *holder_of(const Estimator *e, const Op *op) {
    if (is_alias(op)) return e->values[op->args[0]->id].holder;
    Block sources = {
        op->args, op_has(op, TRAIT_ELEMENTWISE) || op->code == OP_CARRIED ? op->arg_count : 0, 0};
    if (op->code == OP_PRODUCT) sources = (Block){op->args + 2, op->args[2] != NULL, 0};
    if (op->code == OP_RESULT)
        sources = op->arg_count ? (Block){op->args, 1, 0} : place_of(&e->order, op)->incoming;
    FOR_EACH_OP (source, &sources) {
        const Op *holder = e->values[source->id].holder;
        if (holder && op_has(holder, TRAIT_MERGE) && words_of(holder->type) >= words_of(op->type) &&
            type_registers(holder->type) == type_registers(op->type))
            return holder;
    }
    return op;
}

static void note_use(Estimator *e, const Op *operand, const Op *user) {
    const Place *place = place_of(&e->order, user);
    const Op *holder = e->values[operand->id].holder;
    Value *value = &e->values[holder->id];
    if (!e->values[operand->id].first_use) e->values[operand->id].first_use = place->position;
    // What is on its way to LDS is stored as soon as it is made.
    if (op_resident(user) || (user->code == OP_RELAYOUT && is_tensor_access(holder) && place->loop))
        return;
    if (is_alias(user)) return;
    value->held = true;
    // What is yielded goes to its merge's registers as soon as it is made.
    if (op_has(user, TRAIT_TERMINATOR)) return;
    value->last = max_int(value->last, live_until(&e->order, holder, user));
    if (user->code == OP_PRODUCT && operand != user->args[2] &&
        place_of(&e->order, operand)->loop == place->loop) {
        Exchange exchange;
        e->values[operand->id].in_lds |=
            is_buffer_access(operand) || (operand->code == OP_RELAYOUT &&
                                          !plan_exchange(e->kernel->arena, operand->args[0]->type,
                                                         operand->type.layout, &exchange));
    }
}

// Fields begin where copies of an integer are shifted by their positions, and stay packed through
// masks, shifts and zero points.
static bool stays_packed(const Estimator *e, const Op *op) {
    if (!op->type.rank || !elem_is_integer(op->type.elem)) return false;
    bool keeps = op_has(op, TRAIT_VIEW) || op->code == OP_AND || op->code == OP_OR ||
                 op->code == OP_SHL || op->code == OP_MUL || op->code == OP_ADD;
    if (keeps) return e->values[op->args[0]->id].packed;
    return op->code == OP_SHR && op->args[0]->code == OP_BROADCAST &&
           type_registers(op->type) % 4 == 0 && !e->values[op->args[0]->id].computable &&
           e->values[op->args[1]->id].computable;
}

static void note_value(Estimator *e, const Op *op) {
    const Place *place = place_of(&e->order, op);
    Value *value = &e->values[op->id];
    *value =
        (Value){.holder = holder_of(e, op),
                .first = place->position + (op->code != OP_PRODUCT),
                .computable = op->type.rank == 0 || (op_has(op, TRAIT_PURE) && !op_indexing(op))};
    for (int i = 0; i < op->arg_count; i++) {
        if (!op->args[i]) continue;
        value->computable &= op->type.rank == 0 || e->values[op->args[i]->id].computable;
        value->computed |= e->values[op->args[i]->id].computed;
        note_use(e, op->args[i], op);
    }
    value->computed |=
        op->code == OP_PRODUCT || op->code == OP_REDUCE_IN_LANE || op_has(op, TRAIT_MERGE);
    value->packed = stays_packed(e, op);
    if (place->control) value->first = place_of(&e->order, place->control)->position;
    if (op->code == OP_CONVERT && value->computed && e->family->aligns_fragments)
        value->first = place->position;
    // What of a random number's rounds does not change is kept for the whole loop.
    if (op->code == OP_RANDOM && op->type.rank && place->loop)
        hold(e, 2 * type_registers(op->type), place_of(&e->order, place->loop)->position,
             place_of(&e->order, place->loop)->end);
}

static int position_of_next_product(const Estimator *e, int at, int end) {
    while (at < end && e->order.ops.items[at]->code != OP_PRODUCT) at++;
    return at;
}

// A loop keeps an offset for each vector that it moves. It may also fetch its next tiles during the
// whole of each iteration, unless they go straight to LDS; the shortest vector then takes a
// register.
static void hold_for_access(Estimator *e, const Op *op) {
    const Place *place = place_of(&e->order, op);
    if (!place->loop || !is_tensor_access(op) || op_is_atomic(op)) return;
    const Place *iteration = place_of(&e->order, place->loop);
    Type tile = access_type(op);
    int vectors = tile.layout ? type_registers(tile) / vector_length(tile, contiguous_axis(op)) : 0;
    if (e->family->drops_out_of_reach) hold(e, vectors, iteration->position, iteration->end);
    const Value *value = &e->values[op->id];
    if (op->code != OP_LOAD || (!value->held && e->family->copies_to_lds)) return;
    int words = max_int(words_of(tile), vectors);
    pressure_add(&e->registers, words, iteration->position, iteration->end);
    if (value->held ? !value->computable : place->parent != place->loop)
        pressure_add(&e->registers, words_of(tile), iteration->position, place->position);
    if (!value->held)
        pressure_add(&e->least_registers, words, place->position,
                     position_of_next_product(e, place->position, iteration->end) - 1);
}

static void hold_buffer(Estimator *e, const Op *op) {
    const Value *value = &e->values[op->id];
    if (!value->buffer_bytes) return;
    const Place *place = place_of(&e->order, op), *loop = place_of(&e->order, place->loop);
    int first = value->in_lds ? value->first_use : place->position;
    int last = value->in_lds ? max_int(value->last, first) : first;
    pressure_add(&e->least_lds, value->buffer_bytes, op_resident(op) ? loop->position : first,
                 op_resident(op) ? loop->end : last);
}

double estimated_cycles(const Target *target, int waves, const Estimate *estimate) {
    const Costs *costs = costs_of(target->family);
    Cycles each = estimate->each_wave;
    // A processor has one path to LDS, whatever its number of SIMDs.
    double lds = each.lds * processor_simds(target) / 2;
    double cycles = overlapped_cycles(costs, each.alu, overlapped_cycles(costs, lds, each.global)) +
                    costs->exposed_barriers * each.waiting;
    return waves * cycles * (estimate->shares_buffers ? costs->shared_buffers : 1);
}

static bool takes_registers(const Estimator *e, const Op *op) {
    const Value *value = &e->values[op->id];
    return value->holder == op && !value->computable && !value->in_lds;
}

static void find_largest_tiles(const Estimator *e, HeldTile *largest) {
    int peak = pressure_peak_position(&e->registers);
    FOR_EACH_OP (op, &e->order.ops) {
        const Value *value = &e->values[op->id];
        if (!takes_registers(e, op) || value->first > peak || value->last < peak) continue;
        HeldTile held = {op, words_of(op->type)};
        for (int i = LARGEST_TILES - 1; i >= 0 && largest[i].registers < held.registers; i--) {
            if (i + 1 < LARGEST_TILES) largest[i + 1] = largest[i];
            largest[i] = held;
        }
    }
}

Estimate estimate_kernel(const Kernel *kernel) {
    return estimate_with_runs(kernel, NULL);
}

Estimate estimate_with_runs(const Kernel *kernel, const double *runs) {
    const Costs *costs = costs_of(kernel->target->family);
    Estimator e = {.kernel = kernel,
                   .family = kernel->target->family,
                   .costs = costs,
                   .order = order_of(kernel),
                   .values = NEW_ARRAY(kernel->arena, Value, kernel->op_count)};
    e.registers = pressure_new(kernel->arena, &e.order);
    e.lds = pressure_new(kernel->arena, &e.order);
    e.least_registers = pressure_new(kernel->arena, &e.order);
    e.least_lds = pressure_new(kernel->arena, &e.order);
    Cycles sum = {0};
    double multiplied = 0, loaded = 0, iterations = 0;
    FOR_EACH_OP (op, &e.order.ops) {
        const Place *place = place_of(&e.order, op);
        if (!place->uses && op_has(op, TRAIT_PURE)) continue;
        note_value(&e, op);
        Cycles own = cycles_of(&e, op);
        double weight = runs ? runs[op->id] : assumed_iterations(place->loops);
        double elements = weight * (double)type_elements(op->type);
        if (op_is_loop(op)) iterations += runs ? weight : assumed_iterations(place->loops + 1);
        if (op->code == OP_PRODUCT) multiplied += elements * op->args[0]->type.shape[1];
        if (op->code == OP_LOAD && is_tensor_access(op)) loaded += elements;
        sum = (Cycles){sum.alu + weight * own.alu, sum.lds + weight * own.lds,
                       sum.global + weight * own.global, sum.waiting + weight * own.waiting,
                       sum.across_lanes + weight * own.across_lanes};
    }
    FOR_EACH_OP (op, &e.order.ops) {
        const Value *value = &e.values[op->id];
        hold_for_access(&e, op);
        hold_buffer(&e, op);
        int words = words_of(value->packed ? type_with_elem(op->type, ELEM_U8) : op->type);
        if (takes_registers(&e, op)) hold(&e, words, value->first, value->last);
    }
    int registers = costs->fixed_registers + pressure_peak(&e.registers),
        lds = pressure_peak(&e.lds);
    bool shares_buffers = lds > kernel->target->lds_bytes;
    int ahead = max_int(pressure_peak(&e.registers) - pressure_peak(&e.least_registers), 0);
    Estimate estimate = {.each_wave = sum,
                         .work = multiplied > 0 ? multiplied : loaded,
                         .iterations = iterations,
                         .registers = registers - costs->saved_registers,
                         .ahead_registers = ahead,
                         .least_lds_bytes = pressure_peak(&e.least_lds),
                         .shares_buffers = shares_buffers,
                         .lds_bytes = shares_buffers ? pressure_peak(&e.least_lds) : lds};
    estimate.cycles = estimated_cycles(kernel->target, kernel->threads / LANES, &estimate);
    find_largest_tiles(&e, estimate.largest);
    return estimate;
}
