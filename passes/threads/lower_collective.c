// Lowers what the lanes of a wave do together: exchanges and reductions.
#include "passes/layouts/exchange.h"
#include "passes/threads/lower.h"
#include "support/basics.h"

#include <math.h>

Op *build_shuffle(Builder *b, Op *x, int bit) {
    return op_set_lane_mask(build(b, OP_SHUFFLE, x->type, x, NULL, NULL), 1 << bit);
}

// Both lanes end with the registers of the one whose bit is clear, then those of the other. Whole
// words take the crossbar of the LDS unit, which touches no memory and leaves the ALU free.
static Op *gather_lane_bit(Lowerer *l, Op *x, int bit) {
    Builder *b = &l->b;
    Op *own = build_words(b, x), *halves[2];
    for (int half = 0; half < 2; half++) {
        if (own->type.elem == ELEM_U32) {
            halves[half] = build(b, OP_FROM_LANE, own->type, own, NULL, NULL);
            op_set_upper(op_set_lane_bit(halves[half], bit), half);
            continue;
        }
        Op *other = build_shuffle(b, own, bit);
        halves[half] =
            build_select(b, lane_bit_set(l, bit), half ? own : other, half ? other : own);
    }
    return build_unpacked(b, build_concat(b, halves, 2), x->type.elem);
}

static Op *select_by_lane(Lowerer *l, Op *pool, const int *sources, int count, unsigned bits) {
    if (!bits) return build_pick(&l->b, pool, sources, count);
    int top = 31 - __builtin_clz(bits);
    bits &= ~(1U << top);
    Op *clear = select_by_lane(l, pool, sources, count, bits);
    Op *set = select_by_lane(l, pool, sources + (count << __builtin_popcount(bits)), count, bits);
    return build_select(&l->b, lane_bit_set(l, top), set, clear);
}

Op *lower_relayout(Lowerer *l, const Op *op) {
    Exchange exchange;
    plan_exchange(l->b.kernel->arena, op->args[0]->type, op->type.layout, &exchange);
    Op *pool = mapped(&l->lowered, op->args[0]);
    for (int bit = 0; bit < LANE_BITS; bit++)
        if (exchange.gathered >> bit & 1) pool = gather_lane_bit(l, pool, bit);
    return select_by_lane(l, pool, exchange.sources, type_registers(op->type), exchange.selected);
}

// What lane (own | set) ^ flipped holds.
static Op *from_other_lane(Builder *b, Op *x, int set, int flipped) {
    if (flipped & ~set)
        x = op_set_lane_mask(build(b, OP_SHUFFLE, x->type, x, NULL, NULL), flipped & ~set);
    // One exchange sets any bits, and clears one.
    for (int ones = set & ~flipped, zeros = set & flipped; ones | zeros; ones = 0) {
        int bit = __builtin_ctz((unsigned)(zeros ? zeros : ones));
        x = op_set_lane_bit(build(b, OP_FROM_LANE, x->type, x, NULL, NULL), bit);
        op_set_lane_mask(op_set_upper(x, !zeros), ones & ~(1 << bit));
        zeros &= zeros - 1;
    }
    return x;
}

// Only the registers that some element takes cross lanes.
Op *lower_butterfly(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    const Layout *layout = op->type.layout;
    int axis = op_axis(op), set = op_set_bits(op), flipped = op_flipped_bits(op);
    int lanes_set = 0, lanes_flipped = 0, in_lanes = 0;
    for (int bit = 0; bit < LANE_BITS; bit++) {
        Digit digit = layout->level[LEVEL_LANE].at[bit];
        if (digit.axis != axis || !is_power_of_two(digit.stride)) continue;
        lanes_set |= ((set & digit.stride) != 0) << bit;
        lanes_flipped |= ((flipped & digit.stride) != 0) << bit;
        in_lanes |= digit.stride;
    }
    int count = type_registers(op->type), sent = 0;
    int *sources = new_table(b, count), *senders = new_table(b, count);
    int *places = new_table(b, count); // among the senders, from 1
    for (int r = 0; r < count; r++) {
        Position position = layout_position(layout, LEVEL_REGISTER, r);
        position.at[axis] = (position.at[axis] | (set & ~in_lanes)) ^ (flipped & ~in_lanes);
        int source = max_int(layout_register_at(layout, &position), 0);
        if (!places[source]) senders[sent++] = source, places[source] = sent;
        sources[r] = places[source] - 1;
    }
    Op *x = build_pick(b, mapped(&l->lowered, op->args[0]), senders, sent);
    return build_pick(b, from_other_lane(b, x, lanes_set, lanes_flipped), sources, count);
}

// Leaves any value as it is. For floats, min and max ignore a NaN, and x + -0 is x.
static Op *neutral(Builder *b, Opcode combine, Elem elem) {
    if (elem == ELEM_F32) return build_f32(b, combine == OP_ADD ? -0.0F : NAN);
    int64_t largest = elem == ELEM_I64 ? INT64_MAX : elem == ELEM_U32 ? UINT32_MAX : INT32_MAX;
    int64_t value = combine == OP_ADD ? 0 : combine == OP_MIN ? largest : ~largest;
    return build_const(b, elem, (Scalar){.i = value});
}

// An operand's registers, in one run for each register of the reduction's result.
static Op *in_runs(Builder *b, const Op *op, Op *x) {
    Type from = op->args[0]->type;
    int total = type_registers(from), results = type_registers(op->type), run = total / results;
    int *order = new_table(b, total), *filled = new_table(b, results);
    for (int r = 0; r < total; r++) {
        Position position = layout_position(from.layout, LEVEL_REGISTER, r);
        position.at[op_axis(op)] = 0;
        int result = layout_register_at(op->type.layout, &position);
        order[result * run + filled[result]++] = r;
    }
    return build_pick(b, x, order, total);
}

Op *lower_dot(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    Op *words[2];
    for (int i = 0; i < 2; i++)
        words[i] = build_words(b, in_runs(b, op, mapped(&l->lowered, op->args[i])));
    Type type = registers_type(op->type.elem, type_registers(op->type));
    Op *dot = build(b, OP_DOT, type, words[0], words[1], NULL);
    op_set_a_signed(dot, op->args[0]->type.elem == ELEM_I8);
    return op_set_b_signed(dot, op->args[1]->type.elem == ELEM_I8);
}

Op *lower_reduction(Lowerer *l, const Op *op) {
    Op *x = mapped(&l->lowered, op->args[0]);
    Builder *b = &l->b;
    Type from = op->args[0]->type;
    int total = type_registers(from), results = type_registers(op->type), run = total / results;
    x = without_padding(l, x, from, register_range(l, 0, total), 1U << op_axis(op),
                        neutral(b, op_combiner(op), from.elem));
    x = in_runs(b, op, x);
    if (run > 1) {
        x = build(b, OP_COMBINE, registers_type(from.elem, results), x, NULL, NULL);
        op_set_quiet(op_set_combiner(x, op_combiner(op)), op_quiet(op));
    }
    return x;
}

Op *combine_lanes(Builder *b, Op *x, Opcode combine, unsigned lane_bits) {
    for (int bit = 0; bit < LANE_BITS; bit++)
        if (lane_bits >> bit & 1) x = build_binary(b, combine, x, build_shuffle(b, x, bit));
    return x;
}

Op *any_in_wave(Builder *b, Op *x) {
    Op *found = build(b, OP_COMBINE, registers_type(ELEM_BOOL, 1), x, NULL, NULL);
    op_set_combiner(found, OP_OR);
    return build_unary(b, OP_ANY_LANE, build_first(b, found));
}
