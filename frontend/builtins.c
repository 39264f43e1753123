// The predefined names.
#include "frontend/builtins.h"

#include "support/basics.h"

#include <math.h>
#include <string.h>

enum { MOST_PARAMETERS = MOST_JOINED + 1 };

struct Builtin {
    const char *name;
    Handler *handler;
    Opcode code;
    int required;
    const char *parameters[MOST_PARAMETERS];
};

static Value where(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    return check_choice(c, arguments[0], arguments[1], arguments[2]);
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
    return no_results(c);
}

static Value derivative(Checker *c, Opcode code, const Expr *const *arguments) {
    (void)code;
    return check_derivative(c, arguments[0]);
}

static const Builtin builtins[] = {
    {"abs", builtin_abs, OP_ABS, 1, {"x"}},
    {"all", builtin_any_or_all, OP_MIN, 1, {"x", "axis"}},
    {"any", builtin_any_or_all, OP_MAX, 1, {"x", "axis"}},
    {"argmax", builtin_along_axis, OP_ARGMAX, 1, {"x", "axis"}},
    {"argsort", builtin_sort, OP_ARGSORT, 1, {"x", "axis"}},
    {"atomic_add", builtin_atomic, OP_ADD, 2, {"place", "value"}},
    {"atomic_cas", builtin_atomic, OP_EQ, 3, {"place", "expected", "value"}},
    {"atomic_exchange", builtin_atomic, OP_STORE, 2, {"place", "value"}},
    {"atomic_max", builtin_atomic, OP_MAX, 2, {"place", "value"}},
    {"atomic_min", builtin_atomic, OP_MIN, 2, {"place", "value"}},
    {"bitcast", builtin_bitcast, OP_BITCAST, 2, {"x", "type"}},
    {"cdiv", builtin_cdiv, OP_DIV, 2, {"a", "b"}},
    {"ceil", builtin_rounding, OP_NEG, 1, {"x"}},
    {"concat", builtin_concat, OP_CONCAT, 1, {"a", "b", "", "", "", "", "", "", "axis"}},
    {"cumprod", builtin_along_axis, OP_MUL, 1, {"x", "axis"}},
    {"cumsum", builtin_along_axis, OP_CUMSUM, 1, {"x", "axis"}},
    {"derivative", derivative, OP_CONST, 1, {"function"}},
    {"dot", dot, OP_PRODUCT, 2, {"a", "b", "c", "packed", "accumulate"}},
    {"floor", builtin_rounding, OP_FLOOR, 1, {"x"}},
    {"iota", builtin_iota, OP_IOTA, 1, {"size"}},
    {"max", builtin_extreme, OP_MAX, 1, {"a", "b", "axis"}},
    {"min", builtin_extreme, OP_MIN, 1, {"a", "b", "axis"}},
    {"permute", builtin_permute, OP_TRANSPOSE, 2, {"x", "axes", "", "", "", "", ""}},
    {"popcount", builtin_popcount, OP_POPCOUNT, 1, {"x"}},
    {"pow", builtin_pow, OP_POW, 2, {"x", "y"}},
    {"print", print, OP_PRINT, 1, {"text", "value"}},
    {"random", builtin_random, OP_RANDOM, 2, {"seed", "counter"}},
    {"reduce", builtin_fold, OP_REDUCE, 2, {"x", "function", "axis"}},
    {"reshape", builtin_reshape, OP_RESHAPE, 2, {"x", "shape", "", "", "", "", ""}},
    {"round", builtin_rounding, OP_ROUND, 1, {"x"}},
    {"scan", builtin_fold, OP_BUTTERFLY, 2, {"x", "function", "axis"}},
    {"sort", builtin_sort, OP_SORT, 1, {"x", "axis"}},
    {"sum", builtin_sum, OP_ADD, 1, {"x", "axis"}},
    {"truncate", builtin_truncate, OP_TRUNCATE, 2, {"x", "type"}},
    {"where", where, OP_SELECT, 3, {"condition", "a", "b"}},
// The first row of a name counts, so `floor` and `round` above keep integers as they are.
#define FUNCTION(code, name, ...) {name, builtin_math, OP_##code, 1, {"x"}},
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
    return builtin->handler == builtin_atomic;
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
