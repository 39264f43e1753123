#include "frontend/view.h"

#include <limits.h>

Value integer_literal(int64_t number) {
    Elem elem = number >= INT32_MIN && number <= INT32_MAX ? ELEM_I32 : ELEM_I64;
    return (Value){VALUE_CONSTANT, elem, true, .constant.i = number};
}

Value float_literal(double number) {
    return (Value){VALUE_CONSTANT, ELEM_F32, true, .constant.f = (float)number};
}

Value bool_value(bool truth) {
    return (Value){VALUE_CONSTANT, ELEM_BOOL, false, .constant.i = truth};
}

Value op_value(Op *op) {
    if (op->code != OP_CONST) return (Value){.kind = VALUE_OP, .op = op};
    return (Value){VALUE_CONSTANT, op->type.elem, false, .constant = op_constant(op)};
}

Value type_value(Checker *c, Type type) {
    return (Value){.kind = VALUE_TYPE, .type = arena_copy(c->scratch, &type, sizeof type)};
}

List *list_new(Checker *c, int count) {
    List *list = arena_alloc(c->scratch, sizeof(List) + (size_t)count * sizeof(Value));
    list->count = count;
    c->steps += count;
    return list;
}

Value list_value(ValueKind kind, const List *list) {
    return (Value){.kind = kind, .list = list};
}

Value no_results(Checker *c) {
    return list_value(VALUE_RESULTS, list_new(c, 0));
}

Type value_type(Value number) {
    return number.kind == VALUE_OP ? number.op->type : type_scalar(number.elem);
}

Op *value_op(Checker *c, Value number) {
    return number.kind == VALUE_OP ? number.op : build_const(&c->b, number.elem, number.constant);
}

const char *describe(Checker *c, Value value) {
    Arena *arena = c->scratch;
    switch (value.kind) {
    case VALUE_PLACE:
        return arena_printf(arena, "%s%s", view_is_tile(value.view) ? "" : "a view, ",
                            view_describe(c, value.view));
    case VALUE_TYPE: return arena_printf(arena, "the type %s", type_string(arena, *value.type));
    case VALUE_LIST: return arena_printf(arena, "a list of %d", value.list->count);
    case VALUE_RESULTS:
        return value.list->count ? arena_printf(arena, "%d results", value.list->count)
                                 : "a call that returns nothing";
    case VALUE_TEXT: return "text";
    case VALUE_FUNCTION:
    case VALUE_DERIVATIVE:
    case VALUE_BUILTIN: return "a function";
    case VALUE_NONE:
        return !value.text ? "'none'"
                           : arena_printf(arena, "'%.64s', which is absent with these parameters",
                                          value.text);
    default: return type_string(arena, value_type(value));
    }
}

Value settle(Checker *c, Value value) {
    return value.kind == VALUE_PLACE && view_is_tile(value.view) ? view_read(c, value.view) : value;
}

static Value list_to_tile(Checker *c, const List *list) {
    Type shape = {.elem = ELEM_I32, .rank = 1, .shape = {list->count}};
    if (!tile_fits(c, shape)) return ERROR_VALUE;
    Value positions = op_value(build_iota(&c->b, shape, 0)), tile = list->items[0];
    for (int i = 0; i < list->count && !is_error(tile); i++) {
        Value item = list->items[i];
        if ((!is_constant(item) && item.kind != VALUE_OP) || value_type(item).rank)
            return fail(c, "only a list of scalars is a tile, but this holds %s",
                        describe(c, item));
        Value is_here = apply_binary(c, OPERATOR_EQ, positions, integer_literal(i));
        tile = apply_select(c, is_here, item, tile);
    }
    return tile;
}

Value to_number(Checker *c, Value value) {
    if (is_error(value) || is_constant(value) || value.kind == VALUE_OP) return value;
    if (value.kind == VALUE_PLACE) return view_read(c, value.view);
    if (value.kind == VALUE_LIST) return list_to_tile(c, value.list);
    fail(c, "expected a scalar or a tile, not %s", describe(c, value));
    if (value.kind == VALUE_NONE && value.text)
        help(c, "use it under an 'if' on its argument's condition");
    return ERROR_VALUE;
}

Value to_bool(Checker *c, Value value) {
    return convert(c, to_number(c, value), ELEM_BOOL);
}

Value to_index(Checker *c, Value value, const char *what) {
    value = to_number(c, value);
    if (is_error(value)) return value;
    Elem elem = value_type(value).elem;
    if (!elem_is_integer(elem))
        return fail(c, "%s must be an integer, not %s", what, describe(c, value));
    if (elem == ELEM_I64 || elem == ELEM_U32)
        value = apply_binary(c, OPERATOR_MIN, value, integer_literal(INT32_MAX));
    if (elem == ELEM_I64) value = apply_binary(c, OPERATOR_MAX, value, integer_literal(INT32_MIN));
    return is_constant(value) ? integer_literal(value.constant.i) : convert(c, value, ELEM_I32);
}

Value to_scalar_index(Checker *c, Value value, const char *what) {
    value = to_index(c, value, what);
    if (value_type(value).rank)
        return fail(c, "%s must be a scalar, not %s", what, describe(c, value));
    return value;
}

bool to_integer(Checker *c, Value value, const char *what, int low, int high, int *out) {
    if (is_error(value)) return false;
    if (value.kind == VALUE_OP) {
        fail(c, "%s must be known at compile time", what);
        help(c, "use a literal or a parameter");
    } else if (!is_constant(value) || !elem_is_integer(value.elem)) {
        fail(c, "%s must be an integer, not %s", what, describe(c, value));
    } else if (value.constant.i < low && high == INT_MAX) {
        fail(c, "%s must be at least %d, not %lld", what, low, (long long)value.constant.i);
    } else if (value.constant.i < low || value.constant.i > high) {
        fail(c, "%s must be from %d to %d, not %lld", what, low, high, (long long)value.constant.i);
    } else {
        *out = (int)value.constant.i;
        return true;
    }
    return false;
}

bool to_elem(Checker *c, Value value, Elem *out) {
    if (value.kind == VALUE_TYPE && value.type->rank == 0) {
        *out = value.type->elem;
        return true;
    }
    bool is_number = is_constant(value) || value.kind == VALUE_OP;
    if (!is_error(value))
        fail(c, "expected an element type, not %s%s", is_number ? "a value of type " : "",
             describe(c, value));
    return false;
}

bool tile_fits(Checker *c, Type type) {
    double elements = 1;
    for (int axis = 0; axis < type.rank; axis++) elements *= type.shape[axis];
    if (elements >= 1 && elements <= MAX_TILE_ELEMENTS) return true;
    const char *shape = type_string(c->scratch, type);
    if (elements < 1) {
        fail(c, "the tile %s is empty", shape);
    } else {
        fail(c, "the tile %s is over the limit of %d elements", shape, MAX_TILE_ELEMENTS);
        help(c, "loop over smaller tiles");
    }
    return false;
}
