#include "ir/fragments.h"

#include "ir/groups.h"
#include "support/basics.h"

// For each stride on an axis of a fragment, its new one.
typedef struct {
    int stride[2 * MATRIX_SIDE];
} Renumbering;

static Renumbering registers_first(const Layout *layout, int axis) {
    Renumbering numbers = {{0}};
    int next = 1;
    for (Level level = 0; level < LEVELS; level++)
        for (int d = 0; d < layout->level[level].count; d++) {
            Digit digit = layout->level[level].at[d];
            for (int bit = 1; digit.axis == axis && bit < digit.size; bit *= 2, next *= 2)
                numbers.stride[(ptrdiff_t)digit.stride * bit] = next;
        }
    return numbers;
}

// With NULL for an axis that keeps its numbers.
static Layout renumber(const Layout *layout, const Renumbering *first, const Renumbering *second) {
    Layout result = {0};
    for (Level level = 0; level < LEVELS; level++)
        for (int d = 0; d < layout->level[level].count; d++) {
            Digit digit = layout->level[level].at[d];
            const Renumbering *numbers = digit.axis == 0 ? first : second;
            for (int bit = 1; bit < digit.size; bit *= 2) {
                int stride = digit.stride * bit;
                layout_push(&result, level, 2, digit.axis,
                            numbers ? numbers->stride[stride] : stride);
            }
        }
    return result;
}

static void push_all(Layout *result, const Layout *layout, bool transposed) {
    for (Level level = 0; level < LEVELS; level++)
        for (int d = 0; d < layout->level[level].count; d++) {
            Digit digit = layout->level[level].at[d];
            int axis = transposed && digit.axis != NO_AXIS ? 1 - digit.axis : digit.axis;
            layout_push(result, level, digit.size, axis, digit.stride);
        }
}

Fragments fragments_of(const Family *family, const MatrixInstruction *instruction) {
    Fragments fragments = {.a = *instruction->operand, .sum = *family->accumulator};
    Layout b_transposed = *instruction->second_operand;
    if (!family->has_ldmatrix) {
        Renumbering rows = registers_first(family->accumulator, 0);
        Renumbering depth = registers_first(instruction->operand, 1);
        fragments.a = renumber(&fragments.a, &rows, &depth);
        fragments.sum = renumber(&fragments.sum, &rows, NULL);
        b_transposed = renumber(&b_transposed, NULL, &depth);
    }
    push_all(&fragments.b, &b_transposed, true);
    return fragments;
}

Arrangement arrangement_of(const Op *product) {
    const Layout *sum = product->type.layout;
    return (Arrangement){op_lane_axis(product),
                         {layout_spread(sum, LEVEL_WAVE, 0), layout_spread(sum, LEVEL_WAVE, 1)}};
}

void product_layouts(Arena *arena, const Kernel *kernel, const Op *product, Arrangement arrangement,
                     int waves, const Layout *layouts[3]) {
    Fragments fragments = fragments_of(kernel->target->family, op_instruction(product));
    int along = arrangement.lane_axis, across = 1 - along, depth = op_instruction(product)->depth;
    bool transposed = along == 0;
    // A group's waves are neighbours, and so are their rows.
    int together[2] = {1, 1}, pitches[2], repeats[2];
    if (suits_groups(kernel, product, arrangement)) together[along] = GROUP_WAVES;
    for (int axis = 0; axis < 2; axis++) {
        repeats[axis] = ceil_div(product->type.shape[axis], MATRIX_SIDE * arrangement.waves[axis]);
        pitches[axis] = MATRIX_SIDE * together[axis];
    }

    Layout *made = NEW_ARRAY(arena, Layout, 3);
    for (int side = 0; side < 2; side++) {
        push_all(&made[side], side == along ? &fragments.b : &fragments.a, transposed);
        layout_push(&made[side], LEVEL_REGISTER, repeats[side], side, pitches[side]);
        layout_push(&made[side], LEVEL_REGISTER, ceil_div(product->args[0]->type.shape[1], depth),
                    1 - side, depth);
    }
    push_all(&made[2], &fragments.sum, transposed);
    layout_push(&made[2], LEVEL_REGISTER, repeats[across], across, pitches[across]);
    layout_push(&made[2], LEVEL_REGISTER, repeats[along], along, pitches[along]);

    for (int tile = 0; tile < 3; tile++) {
        layout_push(&made[tile], LEVEL_WAVE, together[along], tile == across ? NO_AXIS : along,
                    MATRIX_SIDE);
        for (int i = 0; i < 2; i++) {
            int axis = together[1] > 1 ? 1 - i : i;
            layout_push(&made[tile], LEVEL_WAVE, arrangement.waves[axis] / together[axis],
                        tile == 2 || tile == axis ? axis : NO_AXIS, pitches[axis] * repeats[axis]);
        }
        layout_push(&made[tile], LEVEL_WAVE, waves / arrangement.waves[0] / arrangement.waves[1],
                    NO_AXIS, 0);
        layouts[tile] = &made[tile];
    }
}
