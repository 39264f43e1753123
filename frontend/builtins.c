// The predefined names.
#include "frontend/view.h"
#include "support/basics.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { MOST_PARAMETERS = 1 + MAX_RANK };

// `arguments` has an entry for each parameter: NULL where an optional one is not given.
typedef Value Handler(Checker *c, Opcode code, const Expr *const *arguments);

struct Builtin {
    const char *name;
    Handler *handler;
    Opcode code;
    int required;
    const char *parameters[MOST_PARAMETERS];
};

static Value nothing(Checker *c) {
    return list_value(VALUE_RESULTS, list_new(c, 0));
}

// A float keeps its type, an integer becomes f32, and a literal stays a literal.
static Value apply_math(Checker *c, Opcode code, Value x) {
    Elem elem = value_type(x).elem;
    Value result = elementwise(c, code, ELEM_F32, 1, (Value[]){convert(c, x, ELEM_F32)});
    if (x.is_literal) return float_literal(result.constant.f);
    return elem_is_float(elem) ? convert(c, result, elem) : result;
}

static Value math(Checker *c, Opcode code, const Expr *const *arguments) {
    return apply_math(c, code, check_number(c, arguments[0]));
}

static Value absolute(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    Elem elem = value_type(x).elem, wide = computing_elem(elem);
    if (elem_is_float(elem)) return apply_math(c, code, x);
    if (x.is_literal) return x.constant.i < 0 ? apply_unary(c, OPERATOR_NEGATE, x) : x;
    x = convert(c, x, wide);
    return elem_is_signed(elem) ? elementwise(c, code, wide, 1, &x) : x;
}

// floor, and with OP_NEG ceil.
static Value whole(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    if (!elem_is_float(value_type(x).elem)) return x;
    if (code == OP_FLOOR) return apply_math(c, code, x);
    x = apply_math(c, OP_FLOOR, apply_unary(c, OPERATOR_NEGATE, x));
    return apply_unary(c, OPERATOR_NEGATE, x);
}

static Value check_whole_number(Checker *c, const Expr *expr, const char *function) {
    Value x = check_number(c, expr);
    if (is_error(x) || elem_is_integer(value_type(x).elem)) return x;
    return fail_at(c, expr->span, "%s needs integers, not %s", function, describe(c, x));
}

// Neither form overflows, as (a + b - 1) / b would.
static Value ceiling_division(Checker *c, Opcode code, const Expr *const *arguments) {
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

// A negative axis counts from the last.
static bool check_axis(Checker *c, const Expr *expr, Value x, int *axis) {
    int rank = value_type(x).rank;
    if (rank == 0) {
        fail_at(c, expr->span, "a scalar has no axis");
        return false;
    }
    const char *what = arena_printf(c->scratch, "an axis of %s", describe(c, x));
    if (!check_integer(c, expr, what, -rank, rank - 1, axis)) return false;
    if (*axis < 0) *axis += rank;
    return true;
}

// Without an axis, along all of them. Sums stay in the type that they accumulate in.
static Value reduce(Checker *c, Opcode combine, Value x, const Expr *axis_expr) {
    int axis = 0;
    if (is_error(x) || (axis_expr && !check_axis(c, axis_expr, x, &axis))) return ERROR_VALUE;
    Elem elem = value_type(x).elem;
    x = convert(c, x, computing_elem(elem));
    if (is_error(x)) return x;
    if (axis_expr) x = op_value(build_reduce(&c->b, combine, x.op, axis));
    while (!axis_expr && value_type(x).rank)
        x = op_value(build_reduce(&c->b, combine, x.op, x.op->type.rank - 1));
    return combine == OP_ADD ? x : convert(c, x, elem);
}

static Value sum(Checker *c, Opcode code, const Expr *const *arguments) {
    return reduce(c, code, check_number(c, arguments[0]), arguments[1]);
}

static Value any_or_all(Checker *c, Opcode code, const Expr *const *arguments) {
    return reduce(c, code, to_bool(c, check_number(c, arguments[0])), arguments[1]);
}

static Value extreme(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    if (!arguments[1]) return reduce(c, code, x, arguments[2]);
    if (arguments[2])
        return fail(c, "%s takes two values, or one tile and 'axis = n'", opcode_name(code));
    Operator op = code == OP_MIN ? OPERATOR_MIN : OPERATOR_MAX;
    return apply_binary(c, op, x, check_number(c, arguments[1]));
}

static Type flattened(Type type) {
    return (Type){.elem = type.elem, .rank = 1, .shape = {(int)type_elements(type)}};
}

// argmax and cumsum. Without an axis they go through the elements in C order.
static Value scan(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    int axis = 0;
    if (is_error(x) || (arguments[1] && !check_axis(c, arguments[1], x, &axis))) return ERROR_VALUE;
    x = convert(c, x, computing_elem(value_type(x).elem));
    if (is_error(x)) return x;
    Op *tile = value_op(c, x);
    if (!arguments[1]) tile = build_reshape(&c->b, tile, flattened(tile->type));
    Type type = tile->type;
    if (code == OP_ARGMAX) type = type_with_elem(type_without_axis(type, axis), ELEM_I32);
    Op *op = build(&c->b, code, type, tile, NULL, NULL);
    op_set_axis(op, axis);
    return op_value(op);
}

static Value where(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    return check_choice(c, arguments[0], arguments[1], arguments[2]);
}

static Value iota(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Type type = {.elem = ELEM_I32, .rank = 1};
    if (!check_integer(c, arguments[0], "iota's size", 1, INT_MAX, &type.shape[0]) ||
        !tile_fits(c, type))
        return ERROR_VALUE;
    return op_value(build_iota(&c->b, type, 0));
}

// Sizes, given one by one or as one list.
static bool check_sizes(Checker *c, const Expr *const *sizes, Type *type) {
    for (int i = 0; i < MAX_RANK && sizes[i]; i++) {
        Value size = check_value(c, sizes[i]);
        bool is_list = size.kind == VALUE_LIST;
        for (int j = 0; j < (is_list ? size.list->count : 1); j++) {
            if (type->rank == MAX_RANK) {
                fail(c, "over the limit of %d axes", MAX_RANK);
                return false;
            }
            if (!to_integer(c, is_list ? size.list->items[j] : size, "a tile's size", -1, INT_MAX,
                            &type->shape[type->rank++]))
                return false;
        }
    }
    return true;
}

static Value reshape(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value x = check_number(c, arguments[0]);
    Type type = type_scalar(value_type(x).elem);
    if (!check_sizes(c, arguments + 1, &type) || is_error(x)) return ERROR_VALUE;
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

// An integer literal is a pattern of bits of the width asked for.
static Value literal_bits(Checker *c, Value literal, Elem to) {
    int bits = 8 * elem_bytes(to);
    int64_t pattern = literal.constant.i;
    if (bits < 64 && (pattern < -(1LL << (bits - 1)) || pattern >= 1LL << bits))
        return fail(c, "%lld does not fit the %d bits of %s", (long long)pattern, bits,
                    elem_name(to));
    return (Value){VALUE_CONSTANT, to, false, .constant = scalar_from_bits(to, (uint64_t)pattern)};
}

static Value bitcast(Checker *c, Opcode code, const Expr *const *arguments) {
    Value x = check_number(c, arguments[0]);
    Elem to;
    if (!to_elem(c, check_value(c, arguments[1]), &to) || is_error(x)) return ERROR_VALUE;
    Type type = value_type(x);
    if (type.elem == ELEM_BOOL || to == ELEM_BOOL) return fail(c, "a bool has no bits to cast");
    if (x.is_literal && !elem_is_float(type.elem)) return literal_bits(c, x, to);
    if (type.elem == to) return convert(c, x, to);
    if (elem_bytes(type.elem) == elem_bytes(to)) return elementwise(c, code, to, 1, &x);
    if (type.rank == 0) type = flattened(type);
    Type result = type_with_elem(type, to);
    int bytes = type.shape[type.rank - 1] * elem_bytes(type.elem);
    if (bytes % elem_bytes(to))
        return fail(c, "cannot bitcast %s to %s: %d bytes on the last axis are no multiple of %d",
                    describe(c, x), elem_name(to), bytes, elem_bytes(to));
    result.shape[type.rank - 1] = bytes / elem_bytes(to);
    if (!tile_fits(c, result)) return ERROR_VALUE;
    Op *tile = build_reshape(&c->b, value_op(c, x), type);
    return op_value(build(&c->b, OP_REPACK, result, tile, NULL, NULL));
}

static Value toward_zero(Checker *c, Opcode code, const Expr *const *arguments) {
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

static Value philox(Checker *c, Opcode code, const Expr *const *arguments) {
    Value operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = convert(c, check_whole_number(c, arguments[i], "random"), ELEM_I64);
    return elementwise(c, code, ELEM_F32, 2, operands);
}

static Value dot(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    Value a = check_number(c, arguments[0]);
    Value b = check_number(c, arguments[1]);
    ProductOptions options = {0};
    if (arguments[2]) options.addend = check_number(c, arguments[2]);
    if (arguments[3]) {
        Value packed = check_condition(c, arguments[3]);
        if (is_error(packed)) return packed;
        if (!is_constant(packed)) return fail(c, "'packed' must be known at compile time");
        options.packed = packed.constant.i;
    }
    if (arguments[4] && !to_elem(c, check_value(c, arguments[4]), &options.accumulate))
        return ERROR_VALUE;
    return apply_product(c, a, b, options);
}

static Value atomic_add(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    const View *target = check_target(c, arguments[0]);
    Value value = check_number(c, arguments[1]);
    if (target) view_add_atomically(c, target, value);
    return nothing(c);
}

static Value print(Checker *c, Opcode code, const Expr *const *arguments) {
    Value text = check_value(c, arguments[0]);
    if (is_error(text)) return text;
    if (text.kind != VALUE_TEXT) return fail(c, "print takes text first, as in print(\"x\", x)");
    Value value = arguments[1] ? check_number(c, arguments[1]) : (Value){0};
    if (is_error(value)) return value;
    Kernel *kernel = c->b.kernel;
    Op *operand = arguments[1] ? value_op(c, value) : NULL;
    op_set_statement(build_statement(&c->b, code, operand), kernel->prints.count);
    PUSH(kernel->arena, kernel->prints, ((Print){text.text, value_type(value)}));
    return nothing(c);
}

static Value derivative(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    return check_derivative(c, arguments[0]);
}

static const Builtin builtins[] = {
    {"abs", absolute, OP_ABS, 1, {"x"}},
    {"all", any_or_all, OP_MIN, 1, {"x", "axis"}},
    {"any", any_or_all, OP_MAX, 1, {"x", "axis"}},
    {"argmax", scan, OP_ARGMAX, 1, {"x", "axis"}},
    {"atomic_add", atomic_add, OP_ATOMIC_ADD, 2, {"place", "value"}},
    {"bitcast", bitcast, OP_BITCAST, 2, {"x", "type"}},
    {"cdiv", ceiling_division, OP_DIV, 2, {"a", "b"}},
    {"ceil", whole, OP_NEG, 1, {"x"}},
    {"cumsum", scan, OP_CUMSUM, 1, {"x", "axis"}},
    {"derivative", derivative, OP_CONST, 1, {"function"}},
    {"dot", dot, OP_PRODUCT, 2, {"a", "b", "c", "packed", "accumulate"}},
    {"floor", whole, OP_FLOOR, 1, {"x"}},
    {"iota", iota, OP_IOTA, 1, {"size"}},
    {"max", extreme, OP_MAX, 1, {"a", "b", "axis"}},
    {"min", extreme, OP_MIN, 1, {"a", "b", "axis"}},
    {"print", print, OP_PRINT, 1, {"text", "value"}},
    {"random", philox, OP_RANDOM, 2, {"seed", "counter"}},
    {"reshape", reshape, OP_RESHAPE, 2, {"x", "shape", "", "", "", "", ""}},
    {"sum", sum, OP_ADD, 1, {"x", "axis"}},
    {"truncate", toward_zero, OP_TRUNCATE, 2, {"x", "type"}},
    {"where", where, OP_SELECT, 3, {"condition", "a", "b"}},
// The first row of a name counts, so `floor` above keeps integers as they are.
#define FUNCTION(code, name, ...) {name, math, OP_##code, 1, {"x"}},
#include "ir/functions.def"
#undef FUNCTION
};

Value builtin_named(Checker *c, const char *name) {
    for (const Builtin *builtin = builtins; builtin < builtins + COUNT(builtins); builtin++)
        if (strcmp(builtin->name, name) == 0)
            return (Value){.kind = VALUE_BUILTIN, .builtin = builtin};
    if (elem_named(name)) return type_value(c, type_scalar(elem_named(name)));
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0) return bool_value(name[0] == 't');
    if (strcmp(name, "inf") == 0) return float_literal(INFINITY);
    return (Value){.kind = strcmp(name, "none") == 0 ? VALUE_NONE : VALUE_UNSET};
}

void builtin_suggest(Suggestion *suggestion) {
    static const char *const constants[] = {"true", "false", "inf", "none"};
    for (int i = 0; i < COUNT(builtins); i++) suggestion_consider(suggestion, builtins[i].name);
    for (int i = 0; i < COUNT(constants); i++) suggestion_consider(suggestion, constants[i]);
    for (Elem elem = ELEM_F16; elem < ELEM_COUNT; elem++)
        suggestion_consider(suggestion, elem_name(elem));
}

const char *builtin_name(const Builtin *builtin) {
    return builtin->name;
}

uint64_t builtin_writes(const Builtin *builtin) {
    return builtin->code == OP_ATOMIC_ADD;
}

Value builtin_call(Checker *c, const Builtin *builtin, const Expr *call) {
    const Expr *arguments[MOST_PARAMETERS] = {0};
    int count = 0;
    while (count < MOST_PARAMETERS && builtin->parameters[count]) count++;
    if (!match_arguments(c, call, builtin->parameters, count, arguments)) return ERROR_VALUE;
    for (int i = 0; i < builtin->required; i++)
        if (!arguments[i])
            return fail(c, "'%s' needs an argument for '%s'", builtin->name,
                        builtin->parameters[i]);
    return builtin->handler(c, builtin->code, arguments);
}
