// The predefined functions that make and rearrange tiles.
#include "frontend/builtins.h"
#include "support/basics.h"

#include <limits.h>
#include <math.h>

Value builtin_iota(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Type type = {.elem = ELEM_I32, .rank = 1};
    if (!check_integer(c, arguments[0], "iota's size", 1, INT_MAX, &type.shape[0]) ||
        !tile_fits(c, type))
        return ERROR_VALUE;
    return op_value(build_iota(&c->b, type, 0));
}

// One for each axis, given one by one or as one list.
static bool check_sizes(Checker *c, const Expr *const *sizes, const char *what, int low, int high,
                        Type *type) {
    for (int i = 0; i < MAX_RANK && sizes[i]; i++) {
        Value size = check_value(c, sizes[i]);
        bool is_list = size.kind == VALUE_LIST;
        for (int j = 0; j < (is_list ? size.list->count : 1); j++) {
            if (type->rank == MAX_RANK) {
                fail(c, "over the limit of %d axes", MAX_RANK);
                return false;
            }
            if (!to_integer(c, is_list ? size.list->items[j] : size, what, low, high,
                            &type->shape[type->rank++]))
                return false;
        }
    }
    return true;
}

Value builtin_reshape(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value x = check_number(c, arguments[0]);
    Type type = type_scalar(value_type(x).elem);
    if (!check_sizes(c, arguments + 1, "a tile's size", -1, INT_MAX, &type) || is_error(x))
        return ERROR_VALUE;
    double elements = (double)type_elements(value_type(x)), given = 1;
    int *open = NULL;
    for (int *size = type.shape; size < type.shape + type.rank; size++) {
        if (*size == -1 && !open)
            open = size;
        else
            given *= *size > 0 ? *size : 0;
    }
    if (open && given > 0 && fmod(elements, given) == 0)
        *open = (int)(elements / given);
    else if (given != elements)
        return fail(c, "cannot reshape %s, with %.0f elements, to %s", describe(c, x), elements,
                    type_string(c->scratch, type));
    return op_value(build_reshape(&c->b, value_op(c, x), type));
}

Value builtin_permute(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value x = check_place(c, arguments[0]);
    if (x.kind != VALUE_PLACE) x = to_number(c, x);
    if (is_error(x)) return x;
    const View *view = x.kind == VALUE_PLACE ? x.view : place_of_tile(c, value_op(c, x)).view;
    if (view->rank == 0) return fail(c, "a scalar has no axis");
    const char *shape = view_describe(c, view);
    Type order = {0};
    if (!check_sizes(c, arguments + 1, arena_printf(c->scratch, "an axis of %s", shape),
                     -view->rank, view->rank - 1, &order))
        return ERROR_VALUE;
    unsigned named = 0;
    for (int *axis = order.shape; axis < order.shape + order.rank; axis++) {
        if (*axis < 0) *axis += view->rank;
        named |= 1U << *axis;
    }
    if (order.rank != view->rank || named != (1U << view->rank) - 1)
        return fail(c, "permute must name each of the %d axes of %s once", view->rank, shape);
    return view_permuted(c, view, order.shape);
}

// ---- concat

// The pieces are cut in chunks of one size, which become a thread's registers one after the other.
static Op *join_chunks(Checker *c, Op *const *pieces, int count, int axis, int size, Type whole) {
    Block chunks = {0};
    for (int i = 0; i < count; i++) {
        int own = pieces[i]->type.shape[axis] / size;
        Op *split = build_reshape(&c->b, pieces[i], type_split_axis(pieces[i]->type, axis, own));
        for (int at = 0; at < own; at++) PUSH(c->scratch, chunks, tile_part(c, split, axis, at, 1));
    }
    return build_reshape(&c->b, build_stack(&c->b, chunks.items, chunks.count, axis), whole);
}

// Each piece is shifted to its place, which takes it through LDS.
static Op *join_shifted(Checker *c, Op *const *pieces, int count, int axis, Type whole) {
    Builder *b = &c->b;
    Op *joined = NULL, *positions = build_iota(b, whole, axis);
    for (int i = 0, first = 0; i < count; first += pieces[i++]->type.shape[axis]) {
        Op *shifted = tile_part(c, pieces[i], axis, -first, whole.shape[axis]);
        joined = !i ? shifted
                    : build_select(b, build_binary(b, OP_LT, positions, build_i32(b, first)),
                                   joined, shifted);
    }
    return joined;
}

static int common_divisor(int a, int b) {
    return a % b ? common_divisor(b, a % b) : b;
}

static Op *join(Checker *c, Op *const *pieces, int count, int axis, Type whole) {
    int size = whole.shape[axis], longest = 0;
    for (int i = 0; i < count; i++) {
        size = common_divisor(size, pieces[i]->type.shape[axis]);
        longest = max_int(longest, pieces[i]->type.shape[axis]);
    }
    if (whole.rank < MAX_RANK && longest <= FEW_LINES * size)
        return join_chunks(c, pieces, count, axis, size, whole);
    return join_shifted(c, pieces, count, axis, whole);
}

Value builtin_concat(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value tiles[MOST_JOINED] = {check_number(c, arguments[0])};
    int count = 1, axis = 0;
    for (; count < MOST_JOINED && arguments[count]; count++)
        tiles[count] = check_number(c, arguments[count]);
    for (int i = 0; i < count; i++) {
        if (is_error(tiles[i])) return ERROR_VALUE;
        if (value_type(tiles[i]).rank) continue;
        fail_at(c, arguments[i]->span, "concat joins tiles, not the scalar %s",
                describe(c, tiles[i]));
        help(c, "name the axis, as in concat(a, b, axis = 1); [x] is a tile of one element");
        return ERROR_VALUE;
    }
    if (arguments[MOST_JOINED] && !check_axis(c, arguments[MOST_JOINED], tiles[0], &axis))
        return ERROR_VALUE;
    Type whole = value_type(tiles[0]);
    for (int i = 1; i < count; i++) {
        Type own = value_type(tiles[i]);
        if (own.rank != whole.rank ||
            !type_same_shape(type_without_axis(own, axis), type_without_axis(whole, axis)))
            return fail(c, "cannot join %s and %s along axis %d: the other axes differ",
                        describe(c, tiles[0]), describe(c, tiles[i]), axis);
        whole.shape[axis] += own.shape[axis];
        whole.elem = common_elem((Value){.kind = VALUE_CONSTANT, .elem = whole.elem}, tiles[i]);
    }
    if (!tile_fits(c, whole)) return ERROR_VALUE;
    Op *pieces[MOST_JOINED];
    for (int i = 0; i < count; i++) pieces[i] = build_convert(&c->b, tiles[i].op, whole.elem);
    return op_value(count == 1 ? pieces[0] : join(c, pieces, count, axis, whole));
}
