// The predefined functions that work along axes: reductions, scans and sorts.
#include "frontend/builtins.h"

static bool to_axis(Checker *c, Value value, Span span, Value x, int *axis) {
    int rank = value_type(x).rank;
    if (rank == 0) {
        fail_at(c, span, "a scalar has no axis");
        return false;
    }
    const char *what = arena_printf(c->scratch, "an axis of %s", describe(c, x));
    Span outer = c->b.span;
    c->b.span = span;
    bool checked = to_integer(c, value, what, -rank, rank - 1, axis);
    c->b.span = outer;
    if (checked && *axis < 0) *axis += rank;
    return checked;
}

bool check_axis(Checker *c, const Expr *expr, Value x, int *axis) {
    return to_axis(c, check_value(c, expr), expr->span, x, axis);
}

// One axis or a list, as a bit set. Without `expr`, all of them.
static bool check_axes(Checker *c, const Expr *expr, Value x, unsigned *axes) {
    *axes = expr ? 0 : (1U << value_type(x).rank) - 1;
    if (!expr) return true;
    Value given = check_value(c, expr);
    bool is_list = given.kind == VALUE_LIST;
    for (int i = 0, axis; i < (is_list ? given.list->count : 1); i++) {
        if (!to_axis(c, is_list ? given.list->items[i] : given, expr->span, x, &axis)) return false;
        if (*axes >> axis & 1) {
            fail_at(c, expr->span, "axis %d is given twice", axis);
            return false;
        }
        *axes |= 1U << axis;
    }
    return true;
}

// Sums stay in the type that they accumulate in.
static Value reduce(Checker *c, Opcode combine, Value x, const Expr *axes_expr) {
    unsigned axes;
    if (is_error(x) || !check_axes(c, axes_expr, x, &axes)) return ERROR_VALUE;
    Elem elem = value_type(x).elem;
    x = convert(c, x, computing_elem(elem));
    for (int axis = value_type(x).rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1) x = op_value(build_reduce(&c->b, combine, x.op, axis));
    return combine == OP_ADD ? x : convert(c, x, elem);
}

Value builtin_sum(Checker *c, Opcode code, const Expr *const *arguments) {
    return reduce(c, code, check_number(c, arguments[0]), arguments[1]);
}

Value builtin_any_or_all(Checker *c, Opcode code, const Expr *const *arguments) {
    return reduce(c, code, to_bool(c, check_number(c, arguments[0])), arguments[1]);
}

Value builtin_extreme(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    if (!arguments[1]) return reduce(c, code, x, arguments[2]);
    if (arguments[2])
        return fail(c, "%s takes two values, or one tile and 'axis = n'", opcode_name(code));
    Operator op = code == OP_MIN ? OPERATOR_MIN : OPERATOR_MAX;
    return apply_binary(c, op, x, check_number(c, arguments[1]));
}

// Without an axis, its elements in C order. NULL after an error.
static Op *along(Checker *c, Value x, const Expr *axis_expr, int *axis) {
    *axis = 0;
    if (is_error(x) || (axis_expr && !check_axis(c, axis_expr, x, axis))) return NULL;
    Op *tile = value_op(c, x);
    return axis_expr ? tile : build_reshape(&c->b, tile, type_flattened(tile->type));
}

// argmax, cumsum, and with OP_MUL cumprod.
Value builtin_along_axis(Checker *c, Opcode code, const Expr *const *arguments) {
    int axis;
    Op *tile = along(c, check_number(c, arguments[0]), arguments[1], &axis);
    if (!tile) return ERROR_VALUE;
    tile = build_convert(&c->b, tile, computing_elem(tile->type.elem));
    if (code == OP_MUL) return op_value(build_running(&c->b, code, tile, axis));
    Type type = tile->type;
    if (code == OP_ARGMAX) type = type_with_elem(type_without_axis(type, axis), ELEM_I32);
    return op_value(op_set_axis(build(&c->b, code, type, tile, NULL, NULL), axis));
}

Value builtin_sort(Checker *c, Opcode code, const Expr *const *arguments) {
    int axis;
    Op *tile = along(c, check_number(c, arguments[0]), arguments[1], &axis);
    if (!tile) return ERROR_VALUE;
    Type type = code == OP_SORT ? tile->type : type_with_elem(tile->type, ELEM_I32);
    return op_value(op_set_axis(build(&c->b, code, type, tile, NULL, NULL), axis));
}

// ---- With the author's function

// Tiles of one shape, whose elements at a position together make one operand of the function.
typedef struct {
    Value function;
    Span span;
    int count, axis;
    Op **tiles;
} Fold;

// A list of scalars is one tile, as everywhere.
static bool check_tiles(Checker *c, const Expr *expr, Fold *fold) {
    Value given = check_value(c, expr), *tiles = &given;
    fold->count = 1;
    for (int i = 0; given.kind == VALUE_LIST && i < given.list->count; i++)
        if (value_type(given.list->items[i]).rank) fold->count = given.list->count;
    if (fold->count > 1)
        tiles = arena_copy(c->scratch, given.list->items, (size_t)fold->count * sizeof(Value));
    Type shape = {0};
    for (int i = 0; i < fold->count; i++) {
        tiles[i] = to_number(c, tiles[i]);
        if (is_error(tiles[i]) || !common_shape(c, shape, value_type(tiles[i]), &shape))
            return false;
    }
    fold->tiles = NEW_ARRAY(c->scratch, Op *, fold->count);
    for (int i = 0; i < fold->count; i++) {
        Value tile = coerce(c, tiles[i], type_with_elem(shape, value_type(tiles[i]).elem));
        if (is_error(tile)) return false;
        fold->tiles[i] = value_op(c, tile);
    }
    return true;
}

// Where `applies`, the tiles become function(earlier..., later...).
static bool apply_where(Checker *c, const Fold *fold, Op *applies, Op *const *earlier,
                        Op *const *later) {
    int count = fold->count;
    Value *operands = NEW_ARRAY(c->scratch, Value, 2 * count);
    for (int i = 0; i < count; i++)
        operands[i] = op_value(earlier[i]), operands[count + i] = op_value(later[i]);
    Value result = call_with_values(c, fold->function, fold->span, operands, 2 * count);
    if (is_error(result)) return false;
    bool is_list = result.kind == VALUE_RESULTS || (result.kind == VALUE_LIST && count > 1);
    if ((is_list ? result.list->count : 1) != count) {
        fail_at(c, fold->span, "this function must return %d value%s, not %d", count,
                count == 1 ? "" : "s", is_list ? result.list->count : 1);
        return false;
    }
    for (int i = 0; i < count; i++) {
        Op **tile = &fold->tiles[i];
        Value combined =
            coerce(c, to_number(c, is_list ? result.list->items[i] : result), (*tile)->type);
        if (is_error(combined)) return false;
        *tile = build_select(&c->b, applies, value_op(c, combined), *tile);
    }
    return true;
}

static bool scan_tiles(Checker *c, const Fold *fold) {
    Type shape = fold->tiles[0]->type;
    Op **before = NEW_ARRAY(c->scratch, Op *, fold->count);
    for (int half = 1; half < shape.shape[fold->axis]; half *= 2) {
        for (int i = 0; i < fold->count; i++)
            before[i] = build_last_before(&c->b, fold->tiles[i], fold->axis, half);
        Op *is_later = build_has_bit(&c->b, shape, fold->axis, half);
        if (!apply_where(c, fold, is_later, before, fold->tiles)) return false;
    }
    return true;
}

// A tree whose root is at position 0. What the other positions end with is not used.
static bool reduce_tiles(Checker *c, const Fold *fold) {
    Builder *b = &c->b;
    Type shape = fold->tiles[0]->type;
    int axis = fold->axis, size = shape.shape[axis];
    Op **after = NEW_ARRAY(c->scratch, Op *, fold->count);
    for (int gap = 1; gap < size; gap *= 2) {
        for (int i = 0; i < fold->count; i++)
            after[i] = build_butterfly(b, fold->tiles[i], axis, 0, gap);
        Op *exists = build_bool(b, true);
        if (size % (2 * gap)) {
            Op *positions = build_iota(b, shape, axis);
            exists = build_binary(b, OP_LT, positions, build_i32(b, size - gap));
        }
        if (!apply_where(c, fold, exists, fold->tiles, after)) return false;
    }
    for (int i = 0; i < fold->count; i++) {
        Op *root = tile_part(c, fold->tiles[i], axis, 0, 1);
        fold->tiles[i] = build_reshape(b, root, type_without_axis(root->type, axis));
    }
    return true;
}

// reduce, and with OP_BUTTERFLY scan.
Value builtin_fold(Checker *c, Opcode code, const Expr *const *arguments) {
    Fold fold = {.span = arguments[1]->span};
    if (!check_tiles(c, arguments[0], &fold)) return ERROR_VALUE;
    fold.function = check_value(c, arguments[1]);
    if (is_error(fold.function)) return ERROR_VALUE;
    if (!is_function(fold.function))
        return fail_at(c, fold.span, "expected a function that combines two elements, not %s",
                       describe(c, fold.function));
    Value first = op_value(fold.tiles[0]);
    unsigned axes = 1;
    if (!arguments[2]) {
        for (int i = 0; i < fold.count; i++)
            fold.tiles[i] =
                build_reshape(&c->b, fold.tiles[i], type_flattened(fold.tiles[i]->type));
    } else if (code == OP_REDUCE ? !check_axes(c, arguments[2], first, &axes)
                                 : !check_axis(c, arguments[2], first, &fold.axis)) {
        return ERROR_VALUE;
    }
    if (code != OP_REDUCE && !scan_tiles(c, &fold)) return ERROR_VALUE;
    for (fold.axis = MAX_RANK - 1; code == OP_REDUCE && fold.axis >= 0; fold.axis--)
        if (axes >> fold.axis & 1 && !reduce_tiles(c, &fold)) return ERROR_VALUE;
    List *results = list_new(c, fold.count);
    for (int i = 0; i < fold.count; i++) results->items[i] = op_value(fold.tiles[i]);
    return fold.count == 1 ? results->items[0] : list_value(VALUE_RESULTS, results);
}
