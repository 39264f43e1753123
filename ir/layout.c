#include "ir/layout.h"

#include "support/basics.h"
#include "support/text.h"

#include <string.h>

#define FOR_DIGITS(digit, layout, which)                                                           \
    for (const Digit *digit = (layout)->level[which].at;                                           \
         digit < (layout)->level[which].at + (layout)->level[which].count; digit++)

void layout_push(Layout *layout, Level level, int size, int axis, int stride) {
    Digits *digits = &layout->level[level];
    if (size == 1) return;
    if (axis == NO_AXIS) stride = 0;
    if (level == LEVEL_LANE) {
        for (; size > 1; size /= 2, stride *= 2)
            digits->at[digits->count++] = (Digit){2, axis, stride};
        return;
    }
    Digit *last = &digits->at[max_int(digits->count - 1, 0)];
    if (digits->count && last->axis == axis && last->stride * last->size == stride)
        last->size *= size;
    else
        digits->at[digits->count++] = (Digit){size, axis, stride};
}

const Layout *layout_keep(Arena *arena, const Layout *layout) {
    return arena_copy(arena, layout, sizeof *layout);
}

const Layout *layout_replicated(Arena *arena, int waves) {
    Layout *layout = NEW(arena, Layout);
    layout_push(layout, LEVEL_LANE, LANES, NO_AXIS, 0);
    layout_push(layout, LEVEL_WAVE, waves, NO_AXIS, 0);
    return layout;
}

bool digit_equal(Digit a, Digit b) {
    return a.size == b.size && a.axis == b.axis && a.stride == b.stride;
}

bool digits_equal(const Digits *a, const Digits *b) {
    return a->count == b->count && memcmp(a->at, b->at, (size_t)a->count * sizeof(Digit)) == 0;
}

bool layout_equal(const Layout *a, const Layout *b) {
    if (a == b || !a || !b) return a == b;
    for (Level level = 0; level < LEVELS; level++)
        if (!digits_equal(&a->level[level], &b->level[level])) return false;
    return true;
}

bool type_equal(Type a, Type b) {
    return a.elem == b.elem && type_same_shape(a, b) && layout_equal(a.layout, b.layout);
}

int layout_size(const Layout *layout, Level level) {
    int size = 1;
    FOR_DIGITS (digit, layout, level) size *= digit->size;
    return size;
}

int layout_spread(const Layout *layout, Level level, int axis) {
    int size = 1;
    FOR_DIGITS (digit, layout, level) size *= digit->axis == axis ? digit->size : 1;
    return size;
}

int layout_extent(const Layout *layout, int axis) {
    int extent = 1;
    for (Level level = 0; level < LEVELS; level++) extent *= layout_spread(layout, level, axis);
    return extent;
}

Position layout_position(const Layout *layout, Level level, int number) {
    Position position = {{0}};
    FOR_DIGITS (digit, layout, level) {
        if (digit->axis != NO_AXIS)
            position.at[digit->axis] += number % digit->size * digit->stride;
        number /= digit->size;
    }
    return position;
}

int layout_register_at(const Layout *layout, const Position *position) {
    int number = 0, place = 1;
    FOR_DIGITS (digit, layout, LEVEL_REGISTER) {
        number += position->at[digit->axis] / digit->stride % digit->size * place;
        place *= digit->size;
    }
    Position found = layout_position(layout, LEVEL_REGISTER, number);
    return memcmp(&found, position, sizeof found) == 0 ? number : -1;
}

// The digit of one of the first `levels` levels that has this stride on `axis`.
static const Digit *digit_with_stride(const Layout *layout, Level levels, int axis, int stride) {
    for (Level level = 0; level < levels; level++)
        FOR_DIGITS (digit, layout, level) {
            if (digit->axis == axis && digit->stride == stride) return digit;
        }
    return NULL;
}

int layout_run(const Layout *layout, int axis) {
    int run = 1;
    for (const Digit *digit; (digit = digit_with_stride(layout, LEVEL_LANE, axis, run));)
        run *= digit->size;
    return power_of_two_in(run, run);
}

int type_registers(Type type) {
    return type.layout ? layout_size(type.layout, LEVEL_REGISTER) : 1;
}

const Layout *layout_transpose(Arena *arena, const Layout *layout, int first) {
    Layout *result = NEW(arena, Layout);
    for (Level level = 0; level < LEVELS; level++)
        FOR_DIGITS (digit, layout, level) {
            int axis = digit->axis + (digit->axis == first) - (digit->axis == first + 1);
            layout_push(result, level, digit->size, axis, digit->stride);
        }
    return result;
}

// Copies the levels from `first` to before `end`, without the axes in the bit set.
static void push_collapsed(Layout *result, const Layout *layout, Level first, Level end,
                           unsigned axes) {
    for (Level level = first; level < end; level++)
        FOR_DIGITS (digit, layout, level) {
            if (digit->axis == NO_AXIS || !(axes >> digit->axis & 1))
                layout_push(result, level, digit->size, digit->axis, digit->stride);
            else if (level != LEVEL_REGISTER)
                layout_push(result, level, digit->size, NO_AXIS, 0);
        }
}

const Layout *layout_collapse(Arena *arena, const Layout *layout, unsigned axes) {
    Layout *result = NEW(arena, Layout);
    push_collapsed(result, layout, LEVEL_REGISTER, LEVELS, axes);
    return result;
}

const Layout *layout_with_axis(Arena *arena, const Layout *layout, int axis, int size) {
    Layout result = {0};
    layout_push(&result, LEVEL_REGISTER, size, axis, 1);
    for (Level level = 0; level < LEVELS; level++)
        for (int d = 0; d < layout->level[level].count; d++) {
            Digit digit = layout->level[level].at[d];
            layout_push(&result, level, digit.size, digit.axis + (digit.axis >= axis),
                        digit.stride);
        }
    return layout_keep(arena, &result);
}

const Layout *layout_stacked(Arena *arena, const Layout *layout, int axis, int size) {
    Layout *result = NEW(arena, Layout);
    push_collapsed(result, layout, LEVEL_REGISTER, LEVELS, 1U << axis);
    layout_push(result, LEVEL_REGISTER, size, axis, 1);
    return result;
}

const Layout *layout_resized(Arena *arena, const Layout *layout, int axis, int start, int size) {
    int span = 1;
    for (Level level = LEVEL_LANE; level < LEVELS; level++)
        FOR_DIGITS (digit, layout, level) {
            if (digit->axis == axis) span = max_int(span, digit->stride * digit->size);
        }
    if (start % span || size % span) return NULL;
    Layout result = *layout;
    result.level[LEVEL_REGISTER].count = 0;
    FOR_DIGITS (digit, layout, LEVEL_REGISTER) {
        if (digit->axis != axis || digit->stride < span)
            layout_push(&result, LEVEL_REGISTER, digit->size, digit->axis, digit->stride);
    }
    layout_push(&result, LEVEL_REGISTER, size / span, axis, span);
    return layout_keep(arena, &result);
}

bool layout_holds_part(Arena *arena, Type whole, Type part, int axis, int start) {
    const Layout *held = layout_resized(arena, whole.layout, axis, start, part.shape[axis]);
    return held &&
           layout_equal(held, layout_resized(arena, part.layout, axis, 0, part.shape[axis]));
}

bool layout_has_bits_in_wave(const Layout *layout, int axis, int bits) {
    int above = 1, extent = layout_extent(layout, axis);
    while (above <= bits) above *= 2;
    for (Level level = 0; level < LEVELS; level++)
        FOR_DIGITS (digit, layout, level) {
            if (digit->axis != axis || digit->stride >= above) continue;
            int end = digit->stride * digit->size;
            if (level == LEVEL_WAVE ? !is_power_of_two(end) || (bits & (end - digit->stride))
                                    : !is_power_of_two(end) && end < extent && end % above)
                return false;
        }
    return true;
}

unsigned type_unit_axes(Type type) {
    unsigned axes = 0;
    for (int axis = 0; axis < type.rank; axis++) axes |= (unsigned)(type.shape[axis] == 1) << axis;
    return axes;
}

static int pitch_of(Type type, int axis) {
    int pitch = 1;
    while (++axis < type.rank) pitch *= type.shape[axis];
    return pitch;
}

// Spreads a digit with a stride in the flattened tile over the axes of `to`.
static bool push_flat(Layout *result, Level level, int size, int stride, Type to) {
    for (int axis = to.rank - 1; axis >= 0 && size > 1; axis--) {
        int pitch = pitch_of(to, axis), limit = pitch * to.shape[axis];
        if (stride >= limit) continue;
        if (stride % pitch || limit % stride) return false;
        int part = min_int(size, limit / stride);
        if (size % part || limit / stride % part) return false;
        layout_push(result, level, part, axis, stride / pitch);
        size /= part;
        stride *= part;
    }
    return size == 1;
}

const Layout *layout_reshape(Arena *arena, const Layout *layout, Type from, Type to) {
    // An axis that survives whole may have padding; one that is split or merged may not.
    int twin[MAX_RANK];
    for (int axis = 0; axis < from.rank; axis++) {
        twin[axis] = NO_AXIS;
        for (int other = 0; other < to.rank; other++)
            if (to.shape[other] == from.shape[axis] && from.shape[axis] > 1 &&
                pitch_of(to, other) == pitch_of(from, axis))
                twin[axis] = other;
        if (twin[axis] == NO_AXIS && layout_extent(layout, axis) != from.shape[axis]) return NULL;
    }
    Layout result = {0};
    for (Level level = 0; level < LEVELS; level++)
        FOR_DIGITS (digit, layout, level) {
            int axis = digit->axis;
            if (axis == NO_AXIS || twin[axis] != NO_AXIS)
                layout_push(&result, level, digit->size, axis == NO_AXIS ? axis : twin[axis],
                            digit->stride);
            else if (!push_flat(&result, level, digit->size, digit->stride * pitch_of(from, axis),
                                to))
                return NULL;
        }
    return layout_keep(arena, &result);
}

const Layout *layout_reduce_in_wave(Arena *arena, const Layout *layout, int axis) {
    Layout *result = NEW(arena, Layout);
    push_collapsed(result, layout, LEVEL_REGISTER, LEVEL_WAVE, 1U << axis);
    int stride = 1;
    FOR_DIGITS (digit, layout, LEVEL_WAVE) {
        layout_push(result, LEVEL_WAVE, digit->size, digit->axis,
                    digit->axis == axis ? stride : digit->stride);
        if (digit->axis == axis) stride *= digit->size;
    }
    return result;
}

const Layout *layout_gather_waves(Arena *arena, const Layout *layout, int axis) {
    Layout *result = NEW(arena, Layout);
    layout_push(result, LEVEL_REGISTER, layout_spread(layout, LEVEL_WAVE, axis), axis, 1);
    push_collapsed(result, layout, LEVEL_REGISTER, LEVELS, axis == NO_AXIS ? 0 : 1U << axis);
    return result;
}

const char *layout_flaw(Type type, int waves) {
    const Layout *layout = type.layout;
    if (!layout) return "a tile has no layout";
    if (layout->level[LEVEL_LANE].count != LANE_BITS || layout_size(layout, LEVEL_WAVE) != waves)
        return "a layout is for another number of threads";
    if (layout_spread(layout, LEVEL_REGISTER, NO_AXIS) > 1) return "a layout repeats registers";
    for (int axis = 0; axis < MAX_RANK; axis++) {
        int covered = 1;
        for (const Digit *digit; (digit = digit_with_stride(layout, LEVELS, axis, covered));)
            covered *= digit->size;
        if (covered != layout_extent(layout, axis))
            return "a layout's digits overlap or leave gaps";
        if (axis < type.rank ? covered < type.shape[axis] : covered > 1)
            return "a layout does not fit its tile";
    }
    return NULL;
}

const char *layout_string(Arena *arena, const Layout *layout) {
    static const char *const names[LEVELS] = {"reg(", " lane(", " wave("};
    Text text = {.arena = arena};
    for (Level level = 0; level < LEVELS; level++) {
        text_printf(&text, "%s", names[level]);
        FOR_DIGITS (digit, layout, level) {
            text_printf(&text, "%s%d:", digit == layout->level[level].at ? "" : " ", digit->size);
            if (digit->axis == NO_AXIS)
                text_printf(&text, "-");
            else
                text_printf(&text, "%d*%d", digit->axis, digit->stride);
        }
        text_printf(&text, ")");
    }
    return text_string(&text);
}
