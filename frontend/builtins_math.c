// The predefined functions that work element by element.
#include "frontend/builtins.h"

// A float keeps its type, an integer becomes f32, and a literal stays a literal.
static Value apply_math(Checker *c, Opcode code, Value x) {
    Elem elem = value_type(x).elem;
    Value result = elementwise(c, code, ELEM_F32, 1, (Value[]){convert(c, x, ELEM_F32)});
    if (x.is_literal) return float_literal(result.constant.f);
    return elem_is_float(elem) ? convert(c, result, elem) : result;
}

Value builtin_math(Checker *c, Opcode code, const Expr *const *arguments) {
    return apply_math(c, code, check_number(c, arguments[0]));
}

Value builtin_abs(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    Elem elem = value_type(x).elem, wide = computing_elem(elem);
    if (elem_is_float(elem)) return apply_math(c, code, x);
    if (x.is_literal) return x.constant.i < 0 ? apply_unary(c, OPERATOR_NEGATE, x) : x;
    x = convert(c, x, wide);
    return elem_is_signed(elem) ? elementwise(c, code, wide, 1, &x) : x;
}

// floor, round, and with OP_NEG ceil.
Value builtin_rounding(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    if (!elem_is_float(value_type(x).elem)) return x;
    if (code != OP_NEG) return apply_math(c, code, x);
    x = apply_math(c, OP_FLOOR, apply_unary(c, OPERATOR_NEGATE, x));
    return apply_unary(c, OPERATOR_NEGATE, x);
}

static Value check_whole_number(Checker *c, const Expr *expr, const char *function) {
    Value x = check_number(c, expr);
    if (is_error(x) || elem_is_integer(value_type(x).elem)) return x;
    return fail_at(c, expr->span, "%s needs integers, not %s", function, describe(c, x));
}

// Neither form overflows, as (a + b - 1) / b would.
Value builtin_cdiv(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value a = check_whole_number(c, arguments[0], "cdiv"), one = integer_literal(1);
    Value b = check_whole_number(c, arguments[1], "cdiv");
    if (is_error(a) || is_error(b)) return ERROR_VALUE;
    if (is_constant(b) && b.constant.i > 0 && common_elem(a, b) != ELEM_U32) {
        Value below = apply_binary(c, OPERATOR_DIV, apply_binary(c, OPERATOR_SUB, a, one), b);
        return apply_binary(c, OPERATOR_ADD, below, one);
    }
    Value quotient = apply_binary(c, OPERATOR_DIV, a, b);
    Value has_rest = convert(c, apply_binary(c, OPERATOR_MOD, a, b), ELEM_BOOL);
    if (is_constant(has_rest)) has_rest = integer_literal(has_rest.constant.i);
    return apply_binary(c, OPERATOR_ADD, quotient, has_rest);
}

Value builtin_truncate(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    Elem to;
    if (!to_elem(c, check_value(c, arguments[1]), &to) || is_error(x)) return ERROR_VALUE;
    if (!elem_is_float(value_type(x).elem))
        return fail(c, "truncate needs a float, not %s", describe(c, x));
    if (to == ELEM_F32) return convert(c, x, to);
    if (to != ELEM_F16 && to != ELEM_BF16 && !elem_is_integer(to))
        return fail(c, "truncate gives f16, bf16 or an integer, not %s", elem_name(to));
    return elementwise(c, code, to, 1, (Value[]){convert(c, x, ELEM_F32)});
}

Value builtin_random(Checker *c, Opcode code, const Expr *const *arguments) {
    Value operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = convert(c, check_whole_number(c, arguments[i], "random"), ELEM_I64);
    return elementwise(c, code, ELEM_F32, 2, operands);
}

// As with `max`, one float type gives that type.
Value builtin_pow(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    Value y = check_number(c, arguments[1]);
    if (is_error(x) || is_error(y)) return ERROR_VALUE;
    Elem elem = common_elem(x, y);
    Value operands[2] = {convert(c, x, ELEM_F32)};
    operands[1] = convert(c, y, ELEM_F32);
    Value result = elementwise(c, code, ELEM_F32, 2, operands);
    if (x.is_literal && y.is_literal) return float_literal(result.constant.f);
    return elem_is_float(elem) ? convert(c, result, elem) : result;
}

Value builtin_popcount(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_whole_number(c, arguments[0], "popcount");
    if (is_error(x)) return x;
    Elem bits = elem_of_bits(value_type(x).elem), wide = computing_elem(bits);
    Value count = elementwise(c, code, wide, 1, (Value[]){convert(c, convert(c, x, bits), wide)});
    return x.is_literal ? integer_literal(count.constant.i) : convert(c, count, ELEM_I32);
}
