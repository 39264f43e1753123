#include "passes/layouts/assign_layouts.h"

#include "ir/analysis/congruence.h"
#include "ir/groups.h"
#include "ir/rewrite.h"
#include "passes/costs.h"
#include "passes/layouts/blocked.h"
#include "passes/layouts/slices.h"
#include "passes/memory/ldmatrix.h"
#include "support/basics.h"

#include <string.h>

// Rounds in which a merge may take its layout from what flows into it.
enum { MERGE_ROUNDS = 4 };
// Of f16 it is half a cache line, which a lane's next loads still find there.
enum { LONGEST_RUN_IN_LANE = 32 };

// One layout in which a tile is needed.
typedef struct Demand {
    const Layout *layout;
    const Layout *via; // NULL if it is made in `layout` itself
    bool in_lane;      // it goes into a sum within a lane, whose result is cheaper to move
    Op *made;
    struct Demand *next;
} Demand;

typedef struct {
    const Layout *anchor;
    // What making a flexible tile takes, for each element.
    double arithmetic, loads;
    const Op *load; // the one that brings most
    Elem loaded;
    int contiguous;

    const Layout *operands[2]; // a product's
    bool resident[2];
    Arrangement arrangement;
    Demand *demands;
    Op *made; // a scalar's or a statement's
} Node;

typedef struct {
    Arena *arena;
    const Kernel *kernel;
    const Family *family;
    const Order *order;
    const OpMap *first_sums;
    const Plan *plan;
    Node *nodes;
    const Layout *everywhere;
} Assigner;

static Node *node_of(const Assigner *a, const Op *op) {
    return &a->nodes[op->id];
}

static Type laid_out(Type type, const Layout *layout) {
    type.layout = type.rank ? layout : NULL;
    return type;
}

// The layout that a tile has when its user does not care.
static const Layout *home_of(const Assigner *a, const Op *op) {
    const Layout *anchor = node_of(a, op)->anchor;
    if (anchor) return anchor;
    int axis = innermost_axis(op->type), waves = a->plan->waves;
    if (a->plan->home == HOME_BLOCKED) return blocked_layout(a->arena, op->type, waves, axis);
    for (int outer = axis; a->plan->home == HOME_ALONG_FIRST && outer--;)
        if (op->type.shape[outer] > 1) axis = outer;
    return striped_layout(a->arena, op->type, waves, axis);
}

// ---- Forward: anchors

int waves_that_fit(const Op *product, int axis, int waves) {
    int count = min_int(waves, ceil_div(product->type.shape[axis], MATRIX_SIDE));
    while (waves % count) count--;
    return count;
}

// The lowest lane bit that runs along the columns of the hardware's sum.
static int first_column_bit(const Family *family) {
    int bit = 0;
    while (family->accumulator->level[LEVEL_LANE].at[bit].axis != 1) bit++;
    return bit;
}

static void anchor_product(const Assigner *a, const Op *op, const ProductPlan *plan) {
    Node *node = node_of(a, op);
    Arrangement arrangement = plan->arrangement;
    for (int side = 1; plan->follows && side >= 0; side--) {
        const Layout *operand = node_of(a, op->args[side])->anchor;
        if (!operand || operand->level[LEVEL_LANE].at[first_column_bit(a->family)].axis != side)
            continue;
        arrangement.lane_axis = side;
        arrangement.waves[side] =
            waves_that_fit(op, side, layout_spread(operand, LEVEL_WAVE, side));
        arrangement.waves[1 - side] =
            waves_that_fit(op, 1 - side, a->plan->waves / arrangement.waves[side]);
    }
    if (node->anchor && memcmp(&arrangement, &node->arrangement, sizeof arrangement) == 0) return;
    const Layout *layouts[3];
    product_layouts(a->arena, a->kernel, op, arrangement, a->plan->waves, layouts);
    const Op *loop = place_of(a->order, op)->loop;
    for (int side = 0; side < 2; side++) {
        node->operands[side] = layouts[side];
        bool needs_lds = side != arrangement.lane_axis && suits_groups(a->kernel, op, arrangement);
        node->resident[side] = (plan->resident[side] || needs_lds) && loop &&
                               !order_inside(a->order, op->args[side], loop);
    }
    node->anchor = layouts[2];
    node->arrangement = arrangement;
}

static Type with_extent(Type type, int axis, int size) {
    type.shape[axis] = size;
    return type;
}

OpMap find_first_sums(const Kernel *kernel) {
    Congruence congruence = congruence_of(kernel);
    OpMap firsts = op_map(kernel);
    Block *by_class = NEW_ARRAY(kernel->arena, Block, congruence.count);
    FOR_EACH_OP (op, &congruence.order.ops) {
        if (op->code != OP_REDUCE || op_combiner(op) != OP_ADD || op->type.elem != ELEM_F32)
            continue;
        Block *earlier = &by_class[class_of(&congruence, op->args[0])];
        FOR_EACH_OP (sum, earlier) {
            if (op_axis(sum) == op_axis(op) &&
                type_same_shape(sum->args[0]->type, op->args[0]->type))
                firsts.to[op->id] = sum;
        }
        if (!firsts.to[op->id]) PUSH(kernel->arena, *earlier, op);
    }
    return firsts;
}

// A short sum of integers, such as the bytes of a word, needs no exchange if its operand can be
// made with all of them in one lane. It then has any layout that its users want.
static bool stays_in_lane(const Assigner *a, const Op *op) {
    return op->code == OP_REDUCE && op->type.rank && op->type.elem != ELEM_F32 &&
           op->args[0]->type.shape[op_axis(op)] <= LONGEST_IN_LANE &&
           !node_of(a, op->args[0])->anchor;
}

// The layout in which any other reduction takes its operand. Where a loop takes many short dot
// products, as of runs of weights that share a scale, each lane gets whole ones.
static const Layout *reduced_layout(const Assigner *a, const Op *op) {
    const Op *first = mapped(a->first_sums, (Op *)op), *terms = first->args[0];
    int run = terms->type.shape[op_axis(first)];
    bool has_runs = terms->code == OP_MUL && terms->type.rank > 2 && run > 1 &&
                    run <= LONGEST_RUN_IN_LANE &&
                    type_elements(terms->type) / run >= (int64_t)LANES * a->plan->waves;
    if (!has_runs || node_of(a, terms)->anchor || !place_of(a->order, first)->loop)
        return home_of(a, terms);
    return blocked_layout_with_whole(a->arena, terms->type, a->plan->waves, op_axis(first));
}

// What a reduction leaves, before its axis is dropped.
static Type reduced_type(const Assigner *a, const Op *op) {
    const Layout *layout = layout_collapse(a->arena, reduced_layout(a, op), 1U << op_axis(op));
    return laid_out(with_extent(op->args[0]->type, op_axis(op), 1), layout);
}

static Type without_unit_padding(const Assigner *a, Type type) {
    return laid_out(type, layout_collapse(a->arena, type.layout, type_unit_axes(type)));
}

static const Layout *blocked_for_access(const Assigner *a, const Op *op) {
    int axis = contiguous_axis(op);
    return blocked_layout(a->arena, access_type(op), a->plan->waves,
                          axis == NO_AXIS ? innermost_axis(access_type(op)) : axis);
}

// An insert into a flexible tile follows its value.
static const Layout *anchor_of_slice(const Assigner *a, const Op *op) {
    Slice slice = constant_slice(a->order, op);
    const Layout *whole = node_of(a, op->args[ACCESS_TILE])->anchor;
    const Layout *part = layout_of_slice(a->arena, slice, whole);
    if (op->code == OP_EXTRACT || !slice.size) return part;
    if (whole) return part ? whole : NULL;
    return layout_around_slice(a->arena, slice, home_of(a, op->args[ACCESS_VALUE]));
}

// A line of a buffer, spread across `axis` of a matrix.
static bool is_spread_line(const Op *op, int axis) {
    if (op->code != OP_BROADCAST || op->type.rank != 2 || !op->args[0]->type.rank) return false;
    const Op *line = op->args[0]->code == OP_CONVERT ? op->args[0]->args[0] : op->args[0];
    return is_buffer_access(line) && line->type.shape[axis] == 1;
}

static bool is_outer_product(const Op *op) {
    return (op->code == OP_FMA || op->code == OP_MUL) && is_spread_line(op->args[0], 1) &&
           is_spread_line(op->args[1], 0);
}

static const Layout *anchor_of(const Assigner *a, const Op *op) {
    if (is_outer_product(op)) return patched_layout(a->arena, op->type, a->plan->waves);
    const Layout *first =
        op->arg_count && !op_indexing(op) ? node_of(a, op->args[0])->anchor : NULL;
    switch (op->code) {
    case OP_TRANSPOSE: return first ? layout_transpose(a->arena, first, op_axis(op)) : NULL;
    case OP_EXTRACT:
    case OP_INSERT: return anchor_of_slice(a, op);
    case OP_BUTTERFLY: return home_of(a, op->args[0]);
    case OP_ATOMIC: return blocked_for_access(a, op);
    case OP_CONCAT:
        for (int i = 1; i < op->arg_count && !first; i++) first = node_of(a, op->args[i])->anchor;
        return first ? layout_stacked(a->arena, first, op_axis(op), op->arg_count) : NULL;
    case OP_RESHAPE:
        return first ? layout_reshape(a->arena, first, op->args[0]->type, op->type) : NULL;
    case OP_REDUCE: {
        if (stays_in_lane(a, op)) return NULL;
        Type reduced = without_unit_padding(a, reduced_type(a, op));
        return layout_reshape(a->arena, reduced.layout, reduced, op->type);
    }
    default: break;
    }
    const Layout *best = NULL;
    for (int i = 0; op_has(op, TRAIT_ELEMENTWISE) && i < op->arg_count; i++) {
        const Layout *layout = node_of(a, op->args[i])->anchor;
        if (layout &&
            (!best || layout_size(layout, LEVEL_REGISTER) < layout_size(best, LEVEL_REGISTER)))
            best = layout;
    }
    return best;
}

// A loop's result shares the layout of its iteration argument.
static const Layout **anchor_of_merge(const Assigner *a, const Op *merge) {
    return &node_of(a, merge->code == OP_RESULT && merge->arg_count ? merge->args[0] : merge)
                ->anchor;
}

// Returns true if either got a layout from the other.
static bool join_anchors(const Assigner *a, const Op *merge, const Op *source) {
    bool both_merge = op_has(source, TRAIT_MERGE);
    const Layout **own = anchor_of_merge(a, merge);
    const Layout **other = both_merge ? anchor_of_merge(a, source) : &node_of(a, source)->anchor;
    if (!*own == !*other || (*own && !both_merge)) return false;
    *own = *other = *own ? *own : *other;
    return true;
}

// Returns true if a merge got a layout, which its earlier users have not seen.
static bool find_anchors(const Assigner *a) {
    bool again = false;
    const ProductPlan *plan = a->plan->products;
    FOR_EACH_OP (op, &a->order->ops) {
        if (op->code == OP_PRODUCT) {
            anchor_product(a, op, plan++);
        } else if (op_has(op, TRAIT_TERMINATOR)) {
            for (int i = 0; i < op->arg_count; i++)
                again |= join_anchors(a, flow_target(a->order, op, i), op->args[i]);
        } else if (op->code == OP_CARRIED) {
            again |= join_anchors(a, op, op->args[0]);
        } else if (op->type.rank) {
            node_of(a, op)->anchor =
                op->code == OP_RESULT ? *anchor_of_merge(a, op) : anchor_of(a, op);
        }
    }
    return again;
}

// The axis that a step along `axis` moves on after a reshape.
static int reshaped_axis(Type from, Type to, int axis) {
    int64_t pitch = 1;
    for (int inner = axis + 1; inner < from.rank; inner++) pitch *= from.shape[inner];
    for (axis = to.rank - 1; axis > 0 && pitch >= to.shape[axis]; axis--) pitch /= to.shape[axis];
    return axis;
}

// Neighbours in memory that one lane sums are loaded as one wider element would be.
static void summarise_sum(Node *node, const Op *op) {
    int terms = op->args[0]->type.shape[op_axis(op)];
    for (; node->contiguous == op_axis(op) && terms % 2 == 0 && elem_bytes(node->loaded) < 4;
         terms /= 2) {
        node->loaded = elem_bytes(node->loaded) == 1 ? ELEM_U16 : ELEM_U32;
        node->loads /= 2;
    }
    if (node->contiguous >= max_int(op_axis(op), 1)) node->contiguous--;
}

static void summarise(const Assigner *a, const Op *op) {
    Node *node = node_of(a, op);
    node->arithmetic = arithmetic_cost(a->family, op);
    node->contiguous = NO_AXIS;
    if (op_indexing(op)) {
        node->loads = is_tensor_access(op);
        node->load = op;
        node->loaded = op->type.elem;
        node->contiguous = contiguous_axis(op);
        return;
    }
    double most = 0;
    for (int i = 0; i < op->arg_count; i++) {
        const Node *operand = node_of(a, op->args[i]);
        Type type = op->args[i]->type;
        if (!type.rank || operand->anchor) continue;
        double share = (double)type_elements(type) / (double)type_elements(op->type);
        // Operands may share their sources; the largest keeps that from being counted twice.
        if (operand->arithmetic * share > most) most = operand->arithmetic * share;
        if (operand->loads * share <= node->loads) continue;
        node->loads = operand->loads * share;
        node->load = operand->load;
        node->loaded = operand->loaded;
        node->contiguous = operand->contiguous;
        if (op->code == OP_TRANSPOSE && node->contiguous != NO_AXIS)
            node->contiguous = transposed_axis(op, node->contiguous);
        if (op->code == OP_RESHAPE && node->contiguous != NO_AXIS)
            node->contiguous = reshaped_axis(type, op->type, node->contiguous);
        if (op->code == OP_REDUCE) summarise_sum(node, op);
    }
    node->arithmetic += most;
}

// ---- Backward: demands

static double making_cost(const Assigner *a, const Op *op, const Layout *layout) {
    const Node *node = node_of(a, op);
    Type loaded = laid_out(type_with_elem(op->type, node->loaded), layout);
    bool repeated = place_of(a->order, op)->loop != NULL;
    int registers = layout_size(layout, LEVEL_REGISTER);
    // A loop holds what it fetches ahead in registers of its own.
    double words = registers * elem_bytes(node->loaded) / 4.0;
    // Short vectors are worse: each takes a whole register, and one more for its offset.
    double vectors = (double)registers / vector_length(loaded, node->contiguous);
    double holding = !repeated ? 0 : 2 * (vectors > words ? 2 * vectors : words);
    return node->arithmetic * registers +
           node->loads * (global_cost(a->family, loaded, node->contiguous, repeated) + holding);
}

// The layout in which a flexible tile is best made if LDS is to take it to `layout`.
static const Layout *staging_for(const Assigner *a, const Op *op, const Layout *layout) {
    int read_axis = node_of(a, op)->contiguous;
    if (read_axis == NO_AXIS) read_axis = innermost_axis(op->type);
    int write_axis = read_axis;
    for (int axis = 0; axis < op->type.rank; axis++)
        if (layout_run(layout, axis) > layout_run(layout, write_axis)) write_axis = axis;
    if (ldmatrix_form(a->family, laid_out(op->type, layout), read_axis, &(Layout){0}))
        write_axis = read_axis;
    return staging_layout(a->arena, op->type, a->plan->waves, read_axis, write_axis);
}

static Demand *find_demand(const Assigner *a, const Op *op, const Layout *layout) {
    Demand *demand = node_of(a, op)->demands;
    while (demand && !layout_equal(demand->layout, layout)) demand = demand->next;
    return demand;
}

static Demand *add_demand(const Assigner *a, const Op *op, const Layout *layout) {
    Demand *demand = find_demand(a, op, layout);
    if (demand) return demand;
    demand = NEW(a->arena, Demand);
    *demand = (Demand){.layout = layout, .next = node_of(a, op)->demands};
    return node_of(a, op)->demands = demand;
}

// A concat joins registers. A few lanes on its axis each make all the pieces, and keep their own.
static const Layout *joined_layout(const Assigner *a, const Op *op, const Layout *wanted) {
    enum { MOST_LANES = 4 };
    int axis = op_axis(op), lanes = layout_spread(wanted, LEVEL_LANE, axis);
    bool is_near = lanes <= MOST_LANES && layout_spread(wanted, LEVEL_WAVE, axis) == 1;
    if (is_near && lanes == 1) return wanted;
    return layout_stacked(a->arena, is_near ? wanted : home_of(a, op->args[0]), axis,
                          op->arg_count);
}

// The layout that the tile is converted from; NULL if it is to be made in `layout` itself.
static const Layout *source_layout(const Assigner *a, const Op *op, const Demand *demand) {
    const Layout *layout = demand->layout;
    const Node *node = node_of(a, op);
    if (node->anchor) return node->anchor;
    if (op->code == OP_CONCAT) return joined_layout(a, op, layout);
    if (op->code == OP_RESHAPE || op->code == OP_REDUCE) {
        const Layout *plain = without_unit_padding(a, laid_out(op->type, layout)).layout;
        if (!layout_equal(plain, layout)) return plain;
    }
    if (node->loads == 0 || op->code == OP_BROADCAST || op->code == OP_TRANSPOSE) return NULL;
    // Bools go through LDS one by one, and the bytes that they come from in vectors.
    if (demand->in_lane || op->type.elem == ELEM_BOOL) return NULL;
    // What was loaded before the loop is better converted there, once.
    if (place_of(a->order, node->load)->loop != place_of(a->order, op)->loop) return NULL;
    const Layout *staging = staging_for(a, op, layout);
    double staged =
        making_cost(a, op, staging) + staging_cost(a->family, laid_out(op->type, staging), layout);
    staged += place_of(a->order, op)->loop ? costs_of(a->family)->shared_barrier
                                           : costs_of(a->family)->barrier;
    return staged < making_cost(a, op, layout) ? staging : NULL;
}

static void choose_sources(const Assigner *a, const Op *op) {
    Demand *first = node_of(a, op)->demands;
    for (Demand *demand = first; demand; demand = demand->next) {
        demand->via = source_layout(a, op, demand);
        if (layout_equal(demand->via, demand->layout)) demand->via = NULL;
    }
    // One staging layout serves all: the one that transposes, if any does.
    const Node *node = node_of(a, op);
    const Layout *shared = NULL;
    for (const Demand *demand = first; demand && node->loads > 0 && op->type.rank == 2;
         demand = demand->next)
        if (demand->via && (!shared || layout_run(demand->via, node->contiguous != 0 ? 0 : 1) > 1))
            shared = demand->via;
    for (Demand *demand = first;
         demand && shared && op->code != OP_RESHAPE && op->code != OP_REDUCE; demand = demand->next)
        if (demand->via) demand->via = layout_equal(shared, demand->layout) ? NULL : shared;
    for (const Demand *demand = first; demand; demand = demand->next)
        if (demand->via) add_demand(a, op, demand->via)->via = NULL;
}

// The axis of a stored matrix along which the buffer is read back line by line, or else `usual`.
static int axis_of_lines(const Assigner *a, const Op *store, int usual) {
    const Indexing *written = op_indexing(store);
    if (store->code != OP_STORE || written->rank != 2 || access_type(store).rank != 2) return usual;
    int found = NO_AXIS;
    FOR_EACH_OP (op, &a->order->ops) {
        if (op->code != OP_LOAD || op_memory(op) != op_memory(store)) continue;
        const int *read = op_indexing(op)->tile_axis;
        if ((read[0] == NO_AXIS) == (read[1] == NO_AXIS)) return usual;
        found = written->tile_axis[read[0] == NO_AXIS];
    }
    return found == NO_AXIS ? usual : found;
}

// The layout in which a store, an atomic or an insert takes its value.
static const Layout *written_layout(const Assigner *a, const Op *op) {
    const Op *value = op->args[ACCESS_VALUE];
    const Node *node = node_of(a, value);
    if (!is_tensor_access(op)) {
        if (node->anchor || node->contiguous == NO_AXIS) return home_of(a, value);
        int lines = axis_of_lines(a, op, node->contiguous);
        return lines == node->contiguous
                   ? blocked_layout(a->arena, value->type, a->plan->waves, lines)
                   : staging_layout(a->arena, value->type, a->plan->waves, node->contiguous, lines);
    }
    int axis = contiguous_axis(op);
    const Layout *blocked = blocked_for_access(a, op);
    if (!node->anchor) return blocked;
    Type direct = laid_out(value->type, node->anchor);
    double staged = staging_cost(a->family, direct, blocked) +
                    global_cost(a->family, laid_out(direct, blocked), axis, false);
    return staged + costs_of(a->family)->barrier < global_cost(a->family, direct, axis, false)
               ? blocked
               : node->anchor;
}

// NULL for a reshape that has to move elements between threads.
static const Layout *reshape_source(const Assigner *a, const Op *op, const Layout *layout) {
    if (op->type.rank == 0) return a->everywhere;
    if (node_of(a, op)->anchor) return node_of(a, op->args[0])->anchor;
    return layout_reshape(a->arena, layout, op->type, op->args[0]->type);
}

// What keeps an extract or an insert in registers, or NULL. A flexible tile is made whole around
// its slice, if that is a good part of it.
static const Layout *sliced_operand(const Assigner *a, const Op *op, int i, const Layout *layout) {
    enum { MOST_SLICES = 4 };
    Slice slice = constant_slice(a->order, op);
    if (op->code == OP_INSERT && node_of(a, op)->anchor)
        return i == ACCESS_TILE ? layout : layout_of_slice(a->arena, slice, layout);
    if (op->code != OP_EXTRACT || node_of(a, op->args[ACCESS_TILE])->anchor ||
        slice.whole > MOST_SLICES * slice.size)
        return NULL;
    return layout_around_slice(a->arena, slice, layout);
}

// What `op` needs of its tile operand `i` to make its result in `layout`.
static const Layout *operand_layout(const Assigner *a, const Op *op, int i, const Layout *layout) {
    const Op *operand = op->args[i];
    const Node *node = node_of(a, op);
    const Layout *sliced = sliced_operand(a, op, i, layout);
    if (sliced) return sliced;
    if (op->code == OP_ATOMIC) return blocked_for_access(a, op);
    if (op_indexing(op) && i == ACCESS_TILE) return home_of(a, operand);
    if (op_indexing(op)) return op->args[ACCESS_VALUE] ? written_layout(a, op) : layout;
    switch (op->code) {
    case OP_BROADCAST: return layout_collapse(a->arena, layout, type_unit_axes(operand->type));
    case OP_TRANSPOSE: return layout_transpose(a->arena, layout, op_axis(op));
    case OP_CONCAT: return layout_collapse(a->arena, layout, 1U << op_axis(op));
    case OP_RESHAPE: {
        const Layout *source = reshape_source(a, op, layout);
        return source ? source : home_of(a, operand);
    }
    case OP_PRODUCT:
        if (i == 2) return layout;
        if (!node->resident[i]) return node->operands[i];
        return node_of(a, operand)->anchor ? home_of(a, operand)
                                           : staging_for(a, operand, node->operands[i]);
    case OP_YIELD:
    case OP_BREAK: return node_of(a, flow_target(a->order, op, i))->anchor;
    case OP_REDUCE:
        if (!stays_in_lane(a, op)) return reduced_layout(a, op);
        return layout_with_axis(a->arena, layout, op_axis(op), operand->type.shape[op_axis(op)]);
    case OP_PRINT: return home_of(a, operand);
    default: return layout;
    }
}

static void demand_operands(const Assigner *a, const Op *op, const Layout *layout, bool in_lane) {
    for (int i = 0; i < op->arg_count; i++)
        if (op->args[i] && op->args[i]->type.rank)
            add_demand(a, op->args[i], operand_layout(a, op, i, layout))->in_lane |= in_lane;
}

static void find_demands(const Assigner *a) {
    for (int at = a->order->ops.count - 1; at >= 0; at--) {
        const Op *op = a->order->ops.items[at];
        if (op->type.rank == 0) demand_operands(a, op, NULL, false);
        if (op->type.rank && op_has(op, TRAIT_MERGE)) add_demand(a, op, node_of(a, op)->anchor);
        choose_sources(a, op);
        for (const Demand *demand = node_of(a, op)->demands; demand; demand = demand->next)
            if (!demand->via)
                demand_operands(a, op, demand->layout,
                                stays_in_lane(a, op) ||
                                    (demand->in_lane && !node_of(a, op)->anchor));
    }
}

// ---- Forward again: the new body

static Op *relayout(Builder *b, Op *x, const Layout *layout) {
    if (layout_equal(x->type.layout, layout)) return x;
    Op *result = build(b, OP_RELAYOUT, laid_out(x->type, layout), x, NULL, NULL);
    result->name = x->name;
    return result;
}

static Op *reduce_in_wave(Builder *b, const Op *op, Op *x) {
    int waves = layout_spread(x->type.layout, LEVEL_WAVE, op_axis(op));
    Type type = laid_out(with_extent(x->type, op_axis(op), waves),
                         layout_reduce_in_wave(b->kernel->arena, x->type.layout, op_axis(op)));
    Op *parts = op_set_axis(build(b, OP_REDUCE_IN_LANE, type, x, NULL, NULL), op_axis(op));
    op_set_combiner(parts, op_combiner(op));
    int lanes = 0;
    for (int bit = 0; bit < LANE_BITS; bit++)
        lanes |= (x->type.layout->level[LEVEL_LANE].at[bit].axis == op_axis(op)) << bit;
    if (!lanes) return parts;
    Op *whole = op_set_lane_mask(build(b, OP_ACROSS_LANES, type, parts, NULL, NULL), lanes);
    return op_set_combiner(whole, op_combiner(op));
}

static Op *make_reduction(const Assigner *a, Builder *b, const Op *op, Op *x, Type type) {
    x = reduce_in_wave(b, op, x);
    if (x->type.shape[op_axis(op)] > 1) {
        x = relayout(b, x, layout_gather_waves(a->arena, x->type.layout, op_axis(op)));
        x = reduce_in_wave(b, op, x);
    }
    x = relayout(b, x, without_unit_padding(a, x->type).layout);
    return build(b, OP_RESHAPE, type, x, NULL, NULL);
}

// Each element fetches the one with its own place in C order.
static Op *make_reshape_by_gather(Builder *b, Op *x, Type type) {
    Op *flat = build_iota(b, type, 0), *gathers[MAX_RANK];
    for (int axis = 1; axis < type.rank; axis++) {
        flat = build_binary(b, OP_MUL, flat, build_i32(b, type.shape[axis]));
        flat = build_binary(b, OP_ADD, flat, build_iota(b, type, axis));
    }
    for (int axis = x->type.rank - 1; axis >= 0; axis--) {
        Op *size = build_i32(b, x->type.shape[axis]);
        gathers[axis] = build_binary(b, OP_MOD, flat, size);
        flat = build_binary(b, OP_DIV, flat, size);
    }
    Op *zero = build_i32(b, 0), *extract = build_access(b, OP_EXTRACT, type, NULL, x->type.rank);
    extract->args[ACCESS_TILE] = x;
    for (int axis = 0; axis < x->type.rank; axis++) {
        AXIS_ARG(extract, axis, AXIS_START) = zero;
        AXIS_ARG(extract, axis, AXIS_GATHER) = gathers[axis];
    }
    return extract;
}

// Any conversion comes last, where a product can read its operand straight from LDS.
static Op *make_transpose(Builder *b, Op *x, int axis, Type type) {
    if (x->code == OP_RELAYOUT) x = x->args[0];
    Type transposed = laid_out(type, layout_transpose(b->kernel->arena, x->type.layout, axis));
    return relayout(b, op_set_axis(build(b, OP_TRANSPOSE, transposed, x, NULL, NULL), axis),
                    type.layout);
}

// One between waves goes through LDS.
static Op *make_butterfly(Builder *b, const Op *op, Op *x) {
    int axis = op_axis(op), set = op_set_bits(op), flipped = op_flipped_bits(op);
    if (layout_has_bits_in_wave(x->type.layout, axis, set | flipped))
        return build_butterfly(b, x, axis, set, flipped);
    Op *sources = build_iota(b, x->type, axis);
    sources = build_binary(b, OP_OR, sources, build_i32(b, set));
    sources = build_binary(b, OP_XOR, sources, build_i32(b, flipped));
    if (!is_power_of_two(x->type.shape[axis]))
        sources = build_binary(b, OP_MIN, sources, build_i32(b, x->type.shape[axis] - 1));
    Op *extract = build_buffer_access(b, OP_EXTRACT, NULL, x->type, NULL);
    extract->args[ACCESS_TILE] = x;
    op_indexing(extract)->tile_axis[axis] = NO_AXIS;
    AXIS_ARG(extract, axis, AXIS_GATHER) = sources;
    return extract;
}

static Op *made_operand(const Assigner *a, const Op *op, int i, const Layout *layout) {
    const Op *operand = op->args[i];
    if (!operand || operand->type.rank == 0) return operand ? node_of(a, operand)->made : NULL;
    return find_demand(a, operand, operand_layout(a, op, i, layout))->made;
}

static Op *make(const Assigner *a, Builder *b, const Op *op, const Layout *layout) {
    const Node *node = node_of(a, op);
    Type type = laid_out(op->type, layout);
    if (op->code == OP_REDUCE)
        return make_reduction(a, b, op, made_operand(a, op, 0, layout), type);
    if (op->code == OP_RESHAPE && op->args[0]->type.rank && !reshape_source(a, op, layout))
        return make_reshape_by_gather(b, made_operand(a, op, 0, layout), type);
    if (op->code == OP_TRANSPOSE)
        return make_transpose(b, made_operand(a, op, 0, layout), op_axis(op), type);
    if (op->code == OP_BUTTERFLY) return make_butterfly(b, op, made_operand(a, op, 0, layout));
    Op *copy = build_copy(b, op);
    copy->type = type;
    for (int i = 0; i < op->arg_count; i++) copy->args[i] = made_operand(a, op, i, layout);
    if (op->code != OP_PRODUCT) return slice_in_registers(b, constant_slice(a->order, op), copy);
    op_set_lane_axis(copy, node->arrangement.lane_axis);
    for (int side = 0; side < 2; side++) {
        Op *waiting = copy->args[side];
        if (node->resident[side]) copy->args[side] = relayout(b, waiting, node->operands[side]);
        if (copy->args[side] != waiting) op_set_resident(copy->args[side], true);
    }
    return move_to_end(b, copy);
}

// `after` is for its conversions to other layouts.
static void make_op(const Assigner *a, Builder *b, Builder *after, const Op *op) {
    Node *node = node_of(a, op);
    b->span = after->span = op->span;
    if (op->type.rank == 0) (node->made = make(a, b, op, NULL))->name = op->name;
    for (Demand *demand = node->demands; demand; demand = demand->next)
        if (!demand->via) (demand->made = make(a, b, op, demand->layout))->name = op->name;
    for (Demand *demand = node->demands; demand; demand = demand->next)
        if (demand->via)
            demand->made = relayout(after, find_demand(a, op, demand->via)->made, demand->layout);
}

static void make_block(const Assigner *a, Builder *b, const Block *block) {
    FOR_EACH_OP (op, block) {
        make_op(a, b, b, op);
        if (!op_has(op, TRAIT_CONTROL)) continue;
        Op *made = node_of(a, op)->made;
        Builder body = {b->kernel, &made->body, op->span};
        FOR_EACH_OP (carried, &op->carried)
            make_op(a, &(Builder){b->kernel, &made->carried, op->span}, &body, carried);
        make_block(a, &body, &op->body);
        make_block(a, &(Builder){b->kernel, &made->otherwise, op->span}, &op->otherwise);
        FOR_EACH_OP (result, &op->results)
            make_op(a, &(Builder){b->kernel, &made->results, op->span}, b, result);
    }
}

Kernel assign_layouts(Arena *arena, const Kernel *kernel, const Order *order,
                      const OpMap *first_sums, const Plan *plan) {
    Assigner a = {arena,
                  kernel,
                  kernel->target->family,
                  order,
                  first_sums,
                  plan,
                  NEW_ARRAY(arena, Node, kernel->op_count),
                  layout_replicated(arena, plan->waves)};
    for (int round = 0; round < MERGE_ROUNDS && find_anchors(&a); round++) continue;
    FOR_EACH_OP (op, &order->ops) {
        if (op_has(op, TRAIT_MERGE) && op->type.rank && !*anchor_of_merge(&a, op))
            *anchor_of_merge(&a, op) = home_of(&a, op);
    }
    find_anchors(&a);
    FOR_EACH_OP (op, &order->ops) {
        if (op->type.rank && !node_of(&a, op)->anchor) summarise(&a, op);
    }
    find_demands(&a);

    Kernel result = *kernel;
    result.arena = arena;
    result.threads = LANES * plan->waves;
    result.body = (Block){0};
    make_block(&a, &(Builder){&result, &result.body, kernel->span}, &kernel->body);
    return result;
}
