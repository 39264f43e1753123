// atomic_add and its kin. Their codes are the combiners of is_atomic_combiner.
#include "frontend/builtins.h"

typedef struct {
    Opcode combiner;
    Value expected, value;
    bool fetches;
} Update;

static Value bits_of(Checker *c, Value x, Elem elem) {
    x = convert(c, x, elem);
    return elem_is_float(elem) ? elementwise(c, OP_BITCAST, elem_of_bits(elem), 1, &x) : x;
}

// Where nothing else can reach an element, it is an ordinary read and write.
static Value update_in_turn(Checker *c, const View *view, Update u) {
    Value old = view_read(c, view), value = convert(c, u.value, view->elem);
    if (u.combiner == OP_EQ) {
        Value expected = bits_of(c, u.expected, view->elem);
        value = apply_select(c, apply_binary(c, OPERATOR_EQ, bits_of(c, old, view->elem), expected),
                             value, old);
    } else if (u.combiner != OP_STORE) {
        Operator op = u.combiner == OP_ADD   ? OPERATOR_ADD
                      : u.combiner == OP_MIN ? OPERATOR_MIN
                                             : OPERATOR_MAX;
        value = apply_binary(c, op, old, value);
    }
    view_write(c, view, OPERATOR_NONE, value);
    return u.fetches ? old : no_results(c);
}

// An insert would keep only one of the elements that a scatter sends to one position.
static Value update_through_buffer(Checker *c, const View *view, Update u) {
    Op *variable = view->variable;
    const View *whole = place_of_variable(c, variable).view;
    View *part = view_copy(c, view);
    part->variable = NULL;
    part->memory = build_memory(&c->b, variable->name, variable->type, -1);
    const View *buffer = place_of_buffer(c, part->memory).view;
    view_write(c, buffer, OPERATOR_NONE, view_read(c, whole));
    Value old = view_update(c, part, u.combiner, u.expected, u.value, u.fetches);
    view_write(c, whole, OPERATOR_NONE, view_read(c, buffer));
    return old;
}

Value builtin_atomic(Checker *c, Opcode code, const Expr *const *arguments) {
    Update u = {.combiner = code, .fetches = !is_dropped(c, c->b.span)};
    const View *view = check_target(c, arguments[0]);
    if (code == OP_EQ) u.expected = check_number(c, arguments[1]);
    u.value = check_number(c, arguments[code == OP_EQ ? 2 : 1]);
    if (!view || !view_can_move(c, view)) return ERROR_VALUE;
    if (code == OP_ADD) warn_of_lost_fraction(c, view, OPERATOR_ADD, u.value);
    bool is_tensor = view->memory && view->memory->argument >= 0;
    if (!is_tensor && !view_has_gather(view)) return update_in_turn(c, view, u);
    if (view->recast) return fail(c, "atomics do not work through a bitcast of '%s'", view->name);
    if (view->elem != ELEM_F16 && view->elem != ELEM_BF16 && elem_bytes(view->elem) < 4)
        return fail(c, "atomics work on f32, f16, bf16, i32, u32 and i64, not on %s",
                    elem_name(view->elem));
    if (view->variable) return update_through_buffer(c, view, u);
    return view_update(c, view, code, u.expected, u.value, u.fetches);
}
