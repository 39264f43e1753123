// Lowers `random` so that one call of Philox serves the four neighbours that share its counter.
// Those may be registers of one thread, or lie in different lanes, which then share out the calls.
#include "passes/threads/lower.h"

enum {
    WORDS = 4,    // that one call gives
    DEEPEST = 16, // of the operations that are followed back
};

// The axis of a view's operand that has the same groups of four; NO_AXIS if there is none.
static int source_axis(const Op *view, int axis) {
    Type from = view->args[0]->type;
    if (view->code != OP_RESHAPE)
        return view->code == OP_TRANSPOSE ? transposed_axis(view, axis) : axis;
    int64_t pitch = 1;
    for (int inner = axis + 1; inner < view->type.rank; inner++) pitch *= view->type.shape[inner];
    for (int source = from.rank - 1; source >= 0 && pitch; source--) {
        bool whole = from.shape[source] % WORDS == 0 && view->type.shape[axis] % WORDS == 0;
        if (pitch == 1 && (whole || from.shape[source] == view->type.shape[axis])) return source;
        pitch = pitch % from.shape[source] ? 0 : pitch / from.shape[source];
    }
    return NO_AXIS;
}

// Is it the same throughout each group of four along the axis? `budget` bounds the search.
static bool is_level(Op *op, int axis, int *budget) {
    if (splat_of(op)) return true;
    if (axis == NO_AXIS || --*budget < 0) return false;
    if (op->type.shape[axis] == 1) return true;
    if (op->code == OP_IOTA) return op_axis(op) != axis;
    if (op_has(op, TRAIT_VIEW)) return is_level(op->args[0], source_axis(op, axis), budget);
    bool level = op_has(op, TRAIT_ELEMENTWISE);
    for (int i = 0; level && i < op->arg_count; i++) level = is_level(op->args[i], axis, budget);
    return level;
}

static bool is_level_along(Op *op, int axis) {
    return is_level(op, axis, &(int){DEEPEST * DEEPEST});
}

// Does each group of four along the axis count up from a multiple of four, if all of the terms
// that this adds to `terms` are such multiples?
static bool counts_up(Arena *arena, Op *op, int axis, Block *terms) {
    if (axis == NO_AXIS || splat_of(op) || op->type.shape[axis] == 1) return false;
    if (op_has(op, TRAIT_VIEW)) return counts_up(arena, op->args[0], source_axis(op, axis), terms);
    switch (op->code) {
    case OP_IOTA: return op_axis(op) == axis;
    case OP_CONVERT:
        return elem_is_integer(op->args[0]->type.elem) &&
               counts_up(arena, op->args[0], axis, terms);
    case OP_ADD:
    case OP_SUB:
    case OP_OR:
    case OP_XOR: {
        int term = is_level_along(op->args[1], axis);
        if (!term && (op->code == OP_SUB || !is_level_along(op->args[0], axis))) return false;
        const Scalar *constant = constant_of(op->args[term]);
        if (!constant) PUSH(arena, *terms, op->args[term]);
        return (!constant || constant->i % WORDS == 0) &&
               counts_up(arena, op->args[!term], axis, terms);
    }
    default: return false;
    }
}

static Op *any_is_unaligned(Lowerer *l, const Block *terms) {
    Builder *b = &l->b;
    Op *any = build_bool(b, false);
    FOR_EACH_OP (term, terms) {
        Op *x =
            build_convert(b, mapped(&l->lowered, splat_of(term) ? splat_of(term) : term), ELEM_I32);
        x = by_constant(b, OP_NE, by_constant(b, OP_AND, x, WORDS - 1), 0);
        any = build_binary(b, OP_OR, any, x->type.rank ? any_in_wave(b, x) : x);
    }
    return any;
}

typedef struct {
    Lowerer *l;
    const Layout *layout;
    int axis;
} Groups;

// The bit of the lane's number that is worth `stride` along the axis, or -1.
static int lane_bit_worth(const Groups *g, int stride) {
    for (int bit = 0; bit < LANE_BITS; bit++)
        if (digit_equal(g->layout->level[LEVEL_LANE].at[bit], (Digit){2, g->axis, stride}))
            return bit;
    return -1;
}

static void call_philox(Builder *b, Op *seeds, Op *counters, Op **words) {
    int count = register_count(counters);
    Op *all =
        build(b, OP_RANDOM_FOUR, registers_type(ELEM_F32, WORDS * count), seeds, counters, NULL);
    for (int word = 0; word < WORDS; word++) words[word] = build_every(b, all, word, WORDS);
}

// Gives each counter's four words. Two lanes that differ in a position's bit, from `stride` up,
// have the same counters: each works out half of them, and gets only its own words of the rest.
static void find_words(const Groups *g, Op *seeds, Op *counters, int stride, Op **words) {
    Builder *b = &g->l->b;
    while (stride < WORDS && lane_bit_worth(g, stride) < 0) stride *= 2;
    int half = register_count(counters) / 2;
    if (stride == WORDS || register_count(counters) % 2) {
        call_philox(b, seeds, counters, words);
        return;
    }
    int bit = lane_bit_worth(g, stride);
    Op *upper = lane_bit_set(g->l, bit), *own[] = {seeds, counters};
    for (int i = 0; i < 2; i++) {
        Op *first = build_slice(b, own[i], 0, half), *second = build_slice(b, own[i], half, half);
        own[i] = build_select(b, upper, second, first);
    }
    find_words(g, own[0], own[1], 2 * stride, words);
    for (int word = 0; word < WORDS; word++) {
        if (word & stride) continue;
        Op *low = words[word], *high = words[word | stride], *halves[2];
        Op *received = build_shuffle(b, build_select(b, upper, low, high), bit);
        halves[0] = build_select(b, upper, received, low);
        halves[1] = build_select(b, upper, high, received);
        words[word] = words[word | stride] = build_concat(b, halves, 2);
    }
}

// For each register, the first of its group that the thread holds; false if some digit of the
// layout cuts across the groups.
static bool find_heads(const Groups *g, int count, int *heads) {
    for (Level level = 0; level < LEVELS; level++)
        for (int d = 0; d < g->layout->level[level].count; d++) {
            Digit digit = g->layout->level[level].at[d];
            if (digit.axis == g->axis && digit.stride % WORDS && digit.stride > 2) return false;
        }
    for (int r = 0; r < count; r++) {
        Position position = layout_position(g->layout, LEVEL_REGISTER, r);
        position.at[g->axis] -= position.at[g->axis] % WORDS;
        if ((heads[r] = layout_register_at(g->layout, &position)) < 0) return false;
    }
    return true;
}

static Op *random_by_fours(const Groups *g, Op *seeds, Op *counters, const int *heads) {
    Builder *b = &g->l->b;
    int count = register_count(counters), calls = 0;
    int *called = new_table(b, count), *call_of = new_table(b, count);
    for (int r = 0; r < count; r++) {
        call_of[r] = heads[r] == r ? calls : call_of[heads[r]];
        if (heads[r] == r) called[calls++] = r;
    }
    Op *words[WORDS];
    seeds = build_pick(b, seeds, called, calls);
    find_words(g, seeds, build_pick(b, counters, called, calls), 1, words);
    for (int word = 0; word < WORDS; word++)
        words[word] = build_pick(b, words[word], call_of, count);

    // LLVM knows these bits wherever they come from the register's number.
    Op *positions = positions_on(g->l, g->layout, register_range(g->l, 0, count), g->axis);
    for (int stride = 1; stride < WORDS; stride *= 2) {
        Op *set = by_constant(b, OP_NE, by_constant(b, OP_AND, positions, stride), 0);
        for (int word = 0; word < WORDS; word += 2 * stride)
            words[word] = build_select(b, set, words[word + stride], words[word]);
    }
    return words[0];
}

Op *lower_random(Lowerer *l, const Op *op) {
    Builder *b = &l->b;
    Op *seeds = mapped(&l->lowered, op->args[0]), *counters = mapped(&l->lowered, op->args[1]);
    int count = type_registers(op->type), *heads = new_table(b, count);
    Groups g = {l, op->type.layout, op->type.rank - 1};
    Block terms = {0};
    for (; g.axis >= 0 && count > 1; g.axis--, terms.count = 0) {
        if (!counts_up(b->kernel->arena, op->args[1], g.axis, &terms) ||
            !is_level_along(op->args[0], g.axis) || !find_heads(&g, count, heads))
            continue;
        Branch unaligned = build_branch(b, any_is_unaligned(l, &terms));
        // Or LLVM would keep this path's loop-invariant parts in registers too.
        Op *fresh = build(&unaligned.inside, OP_OPAQUE, counters->type, counters, NULL, NULL);
        Op *singly = build_binary(&unaligned.inside, OP_RANDOM, seeds, fresh);
        Block *outer = b->block;
        b->block = &unaligned.op->otherwise;
        Op *by_fours = random_by_fours(&g, seeds, counters, heads);
        b->block = outer;
        return add_result(b->kernel, unaligned.op, "random", singly, by_fours);
    }
    return build_binary(b, OP_RANDOM, seeds, counters);
}
