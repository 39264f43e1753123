// A kernel's compile-time parameters: their defaults, and the values given with -D.
#include "frontend/checker.h"
#include "frontend/syntax.h"

#include <inttypes.h>
#include <string.h>

typedef enum { KIND_OTHER, KIND_INTEGER, KIND_FLOAT, KIND_BOOL, KIND_TYPE, KIND_FUNCTION } Kind;

static Kind kind_of(Value value) {
    if (value.kind == VALUE_TYPE) return value.type->rank ? KIND_OTHER : KIND_TYPE;
    if (is_function(value) || (value.kind == VALUE_NONE && !value.text)) return KIND_FUNCTION;
    if (!is_constant(value)) return KIND_OTHER;
    if (value.elem == ELEM_BOOL) return KIND_BOOL;
    return elem_is_float(value.elem) ? KIND_FLOAT : KIND_INTEGER;
}

static Value check_default(Checker *c, const Expr *expr) {
    Value value = check_value(c, expr);
    if (is_error(value) || kind_of(value) != KIND_OTHER) return value;
    return fail_at(
        c, expr->span,
        "a parameter is an integer, a float, a bool, an element type or a function, not %s",
        describe(c, value));
}

// A define is the program's own, wherever the parameter stands.
static Value defined_global(Checker *c, const Symbol *symbol) {
    Value own = c->globals[symbol->id];
    return own.kind == VALUE_UNSET ? lookup_global(c, symbol) : own;
}

static Value parse_define(Checker *c, const char *text) {
    bool is_float;
    Scalar number;
    if (parse_number(text, &is_float, &number))
        return is_float ? float_literal(number.f) : integer_literal(number.i);
    if (strcmp(text, "-inf") == 0) return apply_unary(c, OPERATOR_NEGATE, builtin_named(c, "inf"));
    for (int i = 0; i < c->program->constants.count; i++)
        for (const Expr *name = c->program->constants.items[i]->targets; name; name = name->next)
            if (strcmp(name->symbol->text, text) == 0) return defined_global(c, name->symbol);
    for (int i = 0; i < c->program->functions.count; i++) {
        const Symbol *name = c->program->functions.items[i]->symbol;
        if (strcmp(name->text, text) == 0) return defined_global(c, name);
    }
    return builtin_named(c, text);
}

// The default says what kind of value a parameter holds.
static Value check_define(Checker *c, const Declaration *parameter, const char *text) {
    static const char *const wanted[] = {"a number, true, false, an element type or a function",
                                         "an integer",
                                         "a number",
                                         "true or false",
                                         "an element type such as f16",
                                         "the name of a function, or none"};
    for (const Expr *choice = parameter->values; parameter->is_set && choice; choice = choice->next)
        if (strlen(text) == (size_t)choice->span.length &&
            memcmp(text, choice->span.source->text + choice->span.offset, strlen(text)) == 0)
            return check_default(c, choice);
    Kind kind = parameter->values ? kind_of(check_default(c, parameter->values)) : KIND_OTHER;
    Value value = parse_define(c, text);
    Kind given = kind_of(value);
    if (given != KIND_OTHER && (given == kind || kind == KIND_OTHER)) return value;
    if (given == KIND_INTEGER && kind == KIND_FLOAT) return float_literal((double)value.constant.i);
    if (given == KIND_INTEGER && kind == KIND_BOOL && (uint64_t)value.constant.i <= 1)
        return bool_value(value.constant.i);
    fail_at(c, parameter->span, "parameter '%s' must be %s, not '%s'", parameter->symbol->text,
            wanted[kind], text);
    if (offer_constants_beside(c, parameter->values, text)) return ERROR_VALUE;
    Suggestion suggestion = {.wanted = text};
    if (given == KIND_OTHER) builtin_suggest(&suggestion);
    for (int i = 0; kind == KIND_FUNCTION && i < c->program->functions.count; i++)
        suggestion_consider(&suggestion, c->program->functions.items[i]->symbol->text);
    offer(c, &suggestion);
    if (kind == KIND_FUNCTION) help(c, "--functions FILE brings the functions of another file");
    return ERROR_VALUE;
}

static void check_define_name(Checker *c, const KernelSyntax *kernel, const char *name) {
    Suggestion suggestion = {.wanted = name};
    Text names = {.arena = c->scratch};
    for (const Declaration *p = kernel->parameters; p; p = p->next) {
        if (strcmp(p->symbol->text, name) == 0) return;
        suggestion_consider(&suggestion, p->symbol->text);
        text_printf(&names, "%s%s", names.length ? ", " : "", p->symbol->text);
    }
    fail_at(c, (Span){0}, "kernel '%s' has no parameter '%s'; it has %s", kernel->symbol->text,
            name, names.length ? text_string(&names) : "none");
    offer(c, &suggestion);
}

static const char *spell_function(Arena *arena, Value value) {
    switch (value.kind) {
    case VALUE_FUNCTION: return value.function->symbol->text;
    case VALUE_BUILTIN: return builtin_name(value.builtin);
    case VALUE_DERIVATIVE:
        return arena_printf(arena, "derivative(%s)", spell_function(arena, *value.of));
    default: return "none";
    }
}

static const char *spell(Arena *arena, Value value) {
    switch (kind_of(value)) {
    case KIND_INTEGER: return arena_printf(arena, "%" PRId64, value.constant.i);
    case KIND_FLOAT: return arena_printf(arena, "%.17g", value.constant.f);
    case KIND_BOOL: return value.constant.i ? "true" : "false";
    case KIND_TYPE: return elem_name(value.type->elem);
    case KIND_FUNCTION: return spell_function(arena, value);
    default: return "";
    }
}

void check_parameters(Checker *c, const KernelSyntax *kernel, const Define *defines, int count) {
    for (int i = 0; i < count; i++) check_define_name(c, kernel, defines[i].name);
    for (const Declaration *p = kernel->parameters; p; p = p->next) {
        const char *name = p->symbol->text, *text = NULL;
        for (int i = 0; i < count; i++)
            if (strcmp(defines[i].name, name) == 0) text = defines[i].value;
        Value value = text        ? check_define(c, p, text)
                      : p->values ? check_default(c, p->values)
                                  : fail_at(c, p->span,
                                            "parameter '%s' has no default; set it with -D %s=...",
                                            name, name);
        declare(c, p->symbol, p->span, value);
        Kernel *ir = c->b.kernel;
        PUSH(ir->arena, ir->parameter_values, spell(ir->arena, value));
    }
}
