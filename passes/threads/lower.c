// Turns operations on tiles into what each thread does with its own registers.
#include "passes/threads/lower.h"

#include "ir/family.h"
#include "passes/costs.h"
#include "passes/layouts/blocked.h"
#include "passes/layouts/exchange.h"
#include "passes/memory/bulk_copies.h"
#include "passes/memory/lds.h"
#include "passes/pass.h"
#include "support/basics.h"

static Op *lowered(const Lowerer *l, Op *op) {
    return mapped(&l->lowered, op);
}

static Type own_part(Type type) {
    return type.rank ? registers_type(type.elem, type_registers(type)) : type;
}

static Op *pin_vectors(Builder *b, Op *x, Elem elem) {
    enum { WORDS = VECTOR_BYTES / 4 };
    Op *words = build_words(b, x);
    if (words->type.elem != ELEM_U32 || register_count(words) % WORDS) return x;
    int count = register_count(words) / WORDS;
    Op **vectors = NEW_ARRAY(b->kernel->arena, Op *, count);
    for (int i = 0; i < count; i++) {
        Op *vector = build_slice(b, words, i * WORDS, WORDS);
        vectors[i] = build(b, OP_PIN, vector->type, vector, NULL, NULL);
    }
    return build_unpacked(b, build_concat(b, vectors, count), elem);
}

static Op *bits_of(Builder *b, Op *x) {
    if (elem_is_float(x->type.elem)) x = build_bitcast(b, x, elem_of_bits(x->type.elem));
    return build_convert(b, x, ELEM_I64);
}

static void lower_print(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    Type type = op->args[0] ? op->args[0]->type : type_scalar(ELEM_I32);
    const Layout *layout = layout_or_everywhere(l, type);
    Subset all = register_range(l, 0, type_registers(type));
    Position pitches = {{0}};
    for (int axis = type.rank - 1, pitch = 1; axis >= 0; pitch *= type.shape[axis--])
        pitches.at[axis] = pitch;

    Op *args[LOG_OPERANDS], *thread = thread_offset(l, layout, &pitches);
    args[LOG_BITS] = bits_of(b, op->args[0] ? lowered(l, op->args[0]) : build_i32(b, 0));
    Op *own = build_table(b, register_offsets(l, layout, all, &pitches), all.count);
    args[LOG_ELEMENTS] = build_binary(b, OP_ADD, thread, own);
    Op *inside = within_shape(l, type, all, ~0U);
    args[LOG_MASKS] = build_both(b, inside, first_replica(l, layout, true));
    for (int axis = 0; axis < 3; axis++) args[LOG_GRID + axis] = l->grid[axis];
    Op *log = build_op(b, OP_LOG_RECORDS, type_scalar(ELEM_NONE), LOG_OPERANDS);
    for (int i = 0; i < LOG_OPERANDS; i++) log->args[i] = args[i];
    op_set_statement(log, op_statement(op));
}

static Op *lower_next_stage(Builder *b, Op *stage, int stages) {
    Op *next = by_constant(b, OP_ADD, stage, 1), *wraps = by_constant(b, OP_EQ, next, stages);
    return build_select(b, wraps, build_i32(b, 0), next);
}

static void lower_block(Lowerer *l, Block *result, const Block *block, const Op *loop);

// What is derived from the lane from here on is computed again, not kept in registers from before.
static void rematerialise_lane(Lowerer *l) {
    l->lane = build(&l->b, OP_OPAQUE, l->lane->type, l->lane, NULL, NULL);
    l->lane = named("lane", by_constant(&l->b, OP_AND, l->lane, LANES - 1));
}

// The general variant has 64 bits of address for each element, which LLVM would keep for all
// iterations.
static bool has_too_many_addresses(const Lowerer *l, const Op *loop) {
    if (l->b.kernel->fast_variant) return false;
    int words = 0;
    for (int at = place_of(&l->order, loop)->position; at <= place_of(&l->order, loop)->end; at++) {
        const Op *op = l->order.ops.items[at];
        if (is_tensor_access(op)) words += 2 * type_registers(access_type(op));
    }
    return words > l->b.kernel->spare_registers;
}

// Likewise it would work out all of a store's addresses before the first is used.
static void lower_write_in_parts(Lowerer *l, const Op *op) {
    enum { PART = 32 };
    int total = type_registers(access_type(op));
    int part = l->b.kernel->fast_variant || !is_tensor_access(op) ? total : PART;
    for (int first = 0; first < total; first += part) {
        if (first) rematerialise_lane(l);
        lower_write(l, op, first, min_int(part, total - first));
    }
}

static Op *lower_alike(Lowerer *l, const Op *op) {
    Op *copy = build_copy(&l->b, op);
    map_operands(&l->lowered, copy);
    copy->type = own_part(op->type);
    return copy;
}

// Two multiplications issue together only if they read their factors from different registers.
static Op *lower_rescale(Lowerer *l, const Op *op) {
    enum { WORTH_A_COPY = 16 }; // multiplications by one factor
    Builder *b = &l->b;
    Op *spread = lowered(l, op->args[1]);
    int count = type_registers(op->type);
    if (spread->code != OP_PICK || count < WORTH_A_COPY * register_count(spread->args[0]))
        return lower_alike(l, op);
    Op *factors = spread->args[0];
    Op *copies[] = {factors, build(b, OP_OPAQUE, factors->type, factors, NULL, NULL)};
    int *sources = new_table(b, count);
    for (int r = 0; r < count; r++)
        sources[r] = op_table(spread)[r] + r % 2 * register_count(factors);
    spread = build_pick(b, build_concat(b, copies, 2), sources, count);
    return build_binary(b, OP_MUL, lowered(l, op->args[0]), spread);
}

// The load from a tensor that a loop's merge starts as, or NULL.
static const Op *carried_load(const Op *merge) {
    if (merge->code == OP_RESULT && merge->arg_count) merge = merge->args[0];
    return merge->code == OP_CARRIED && is_tensor_access(merge->args[0]) ? merge->args[0] : NULL;
}

// It moves to a scalar register only on the next iteration, since that waits for it.
static bool carries_scalar_load(const Op *merge) {
    return !merge->type.rank && carried_load(merge);
}

// A merge holds narrow elements packed in words. If it carries a load of shorter vectors, it holds
// those as they came: taking them apart or joining them would wait for them.
static Type held_type(const Lowerer *l, const Op *merge) {
    const Op *load = carried_load(merge);
    Type own = own_part(merge->type);
    return load ? vectors_type(own, tensor_vector_length(l->b.kernel, load)) : words_type(own);
}

// A merge, a yield or a break.
static Op *lower_flow(Lowerer *l, Block *block, const Op *op) {
    Op **operands = NEW_ARRAY(l->b.kernel->arena, Op *, op->arg_count);
    for (int i = 0; i < op->arg_count; i++) {
        const Op *merge = op_has(op, TRAIT_MERGE) ? op : flow_target(&l->order, op, i);
        operands[i] = lowered(l, op->args[i]);
        if (carries_scalar_load(merge) && operands[i]->code == OP_UNIFORM)
            operands[i] = operands[i]->args[0];
        operands[i] = build_packed(&l->b, operands[i], held_type(l, merge));
    }
    Op *copy = l->lowered.to[op->id] = build_copy(&(Builder){l->b.kernel, block, op->span}, op);
    copy->args = operands;
    copy->type = held_type(l, op);
    return copy;
}

static void unpack_merges(Lowerer *l, const Block *merges) {
    FOR_EACH_OP (op, merges) {
        Op *value = build_unpacked(&l->b, lowered(l, op), op->type.elem);
        l->lowered.to[op->id] =
            carries_scalar_load(op) ? build_unary(&l->b, OP_UNIFORM, value) : value;
    }
}

static Op *lower_control(Lowerer *l, const Op *op) {
    Block carried = {0};
    FOR_EACH_OP (merge, &op->carried) lower_flow(l, &carried, merge);
    // A compiler that recomputes would work a loop's end out again on every iteration.
    Op *end = op->code == OP_FOR ? lowered(l, op->args[1]) : NULL;
    if (end && !constant_of(end) && l->b.kernel->target->family->rematerialises)
        end = build_unary(&l->b, OP_UNIFORM, end);
    Op *copy = l->lowered.to[op->id] = lower_alike(l, op);
    if (end) copy->args[1] = end;
    copy->carried = carried;
    FOR_EACH_OP (merge, &op->results) lower_flow(l, &copy->results, merge);
    lower_block(l, &copy->body, &op->body, op_is_loop(op) ? op : NULL);
    lower_block(l, &copy->otherwise, &op->otherwise, NULL);
    if (op_is_loop(op)) rematerialise_lane(l);
    unpack_merges(l, &op->results);
    return copy;
}

// NULL for a statement.
static Op *lower_op(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    Op *first = op->arg_count ? lowered(l, op->args[0]) : NULL;
    int count = type_registers(op->type);
    switch (op->code) {
    case OP_GRID_INDEX: return l->grid[op_axis(op)];
    case OP_IOTA: return positions_on(l, op->type.layout, register_range(l, 0, count), op_axis(op));
    case OP_BROADCAST: return lower_broadcast(l, op);
    case OP_RESHAPE: return lower_reshape(l, op);
    case OP_TRANSPOSE: return first;
    case OP_PART: return lower_part(l, op);
    case OP_WITH_PART: return lower_with_part(l, op);
    case OP_CONCAT: return lower_concat(l, op);
    case OP_BUTTERFLY: return lower_butterfly(l, op);
    case OP_RELAYOUT: return lower_relayout(l, op);
    case OP_REDUCE_IN_LANE: return lower_reduction(l, op);
    case OP_DOT_IN_LANE: return lower_dot(l, op);
    case OP_RANDOM: return lower_random(l, op);
    case OP_ACROSS_LANES:
        return combine_lanes(b, first, op_combiner(op), (unsigned)op_lane_mask(op));
    case OP_ANY_IN_WAVE: return any_in_wave(b, first);
    case OP_PRODUCT:
        return lowers_to_group(l, op) ? lower_group_product(l, op) : lower_product(l, op);
    case OP_MUL: {
        // Only in a branch, where the copies take their registers briefly.
        const Place *place = place_of(&l->order, op);
        bool rescales = op->type.elem == ELEM_F32 && place->loop && place->parent != place->loop;
        return rescales ? lower_rescale(l, op) : lower_alike(l, op);
    }
    case OP_CONVERT:
        if (op->type.elem != ELEM_BF16 || op->args[0]->type.elem != ELEM_F32 ||
            !place_of(&l->order, op)->loop || b->kernel->target->family->rounds_to_bf16)
            return lower_alike(l, op);
        return lower_to_bf16(l, op);
    case OP_PIN: return pin_vectors(b, first, op->type.elem);
    case OP_LOAD: return read_by_product(l, op) ? NULL : lower_load(l, op, 0, count);
    case OP_STORE:
    case OP_ATOMIC_ADD: (op_bulk(op) ? lower_bulk_copy : lower_write_in_parts)(l, op); return NULL;
    case OP_ATOMIC: return lower_atomic(l, op);
    case OP_PRINT: lower_print(l, op); return NULL;
    case OP_FIRST_STAGE: return build_i32(b, 0);
    case OP_NEXT_STAGE: return lower_next_stage(b, first, op_stages(op));
    case OP_YIELD:
    case OP_BREAK: return lower_flow(l, b->block, op);
    default: return op_has(op, TRAIT_CONTROL) ? lower_control(l, op) : lower_alike(l, op);
    }
}

// `loop` is the one whose body it is, or NULL.
static void lower_block(Lowerer *l, Block *result, const Block *block, const Op *loop) {
    Block *outer = l->b.block;
    Op *lane = l->lane;
    l->b.block = result;
    if (loop && (op_remainder(loop) || has_too_many_addresses(l, loop))) rematerialise_lane(l);
    if (loop) unpack_merges(l, &loop->carried);
    FOR_EACH_OP (op, block) {
        l->b.span = op->span;
        Op *value = l->lowered.to[op->id] = lower_op(l, op);
        if (op->code == OP_IOTA && op->name) value->name = op->name;
        if (value && value->code != OP_REPACK) named(op->name, value);
    }
    l->b.block = outer;
    l->lane = lane;
}

// The passes before leave none of these, but IR that was written by hand may have them.
static const char *obstacle_to(const Kernel *kernel, const Op *op) {
    if (op->code == OP_RELAYOUT &&
        !plan_exchange(kernel->arena, op->args[0]->type, op->type.layout, &(Exchange){0}))
        return "this relayout has to go through LDS";
    if (is_buffer_access(op) && op_memory(op)->layout->bytes > kernel->target->lds_bytes)
        return "this buffer does not fit in LDS";
    if (op->code == OP_STORE && op_bulk(op) && bulk_row_axis(kernel, op) == NO_AXIS)
        return "the chip cannot copy this in bulk";
    return op_async(op) && !copy_length(kernel, op) ? "the chip cannot copy this to LDS" : NULL;
}

bool lower_to_threads(Kernel *kernel, Diagnostics *diags) {
    Block body = {0};
    Lowerer l = {.b = {kernel, &body, kernel->span},
                 .order = order_of(kernel),
                 .lowered = op_map(kernel),
                 .everywhere = layout_replicated(kernel->arena, kernel->threads / LANES)};
    FOR_EACH_OP (op, &l.order.ops) {
        const char *obstacle = obstacle_to(kernel, op);
        if (obstacle) return diag_error(diags, op->span, "%s", obstacle);
    }
    l.ranges = find_ranges(kernel, &l.order);
    for (int i = 0; i < kernel->arguments.count; i++) kernel->arguments.items[i].fast.align = 1;
    l.lane = named("lane", build_op(&l.b, OP_LANE, type_scalar(ELEM_I32), 0));
    l.wave = named("wave", build_op(&l.b, OP_WAVE, type_scalar(ELEM_I32), 0));
    lower_grid(&l);
    l.zeros = keep_zeros(&l);
    lower_block(&l, &body, &kernel->body, NULL);
    kernel->body = body;
    return simplify(kernel, diags);
}
