// Calls: conversions, and the inlining of functions.
#include "frontend/view.h"

#include <string.h>

static int find_label(const Expr *argument, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], argument->symbol->text) == 0) return i;
    return -1;
}

bool match_arguments(Checker *c, const Expr *call, const char *const *names, int count,
                     const Expr **matched) {
    int position = 0;
    bool labelled = false;
    c->steps += count;
    for (const Expr *argument = call->right; argument; argument = argument->next, position++) {
        bool has_label = argument->kind == EXPR_LABELLED;
        int place = has_label ? find_label(argument, names, count) : position;
        if (place >= 0 && place < count && !matched[place] && (has_label || !labelled)) {
            matched[place] = has_label ? argument->left : argument;
            labelled = has_label;
            continue;
        }
        const char *callee = span_excerpt(c->scratch, call->left->span);
        if (place < 0) {
            fail_at(c, argument->span, "'%s' has no parameter '%.64s'", callee,
                    argument->symbol->text);
            Suggestion suggestion = {.wanted = argument->symbol->text};
            for (int i = 0; i < count; i++) suggestion_consider(&suggestion, names[i]);
            offer(c, &suggestion);
        } else if (place >= count) {
            fail_at(c, argument->span, "too many arguments: '%s' takes %d", callee, count);
        } else if (has_label) {
            fail_at(c, argument->span, "'%s' is given twice", names[place]);
        } else {
            fail_at(c, argument->span, "an argument without a name cannot follow a named one");
        }
        return false;
    }
    return true;
}

// The bit of the parameter called `symbol`, or 0.
static uint64_t parameter_bit(const Function *function, const Symbol *symbol) {
    uint64_t bit = 1;
    for (const Declaration *p = function->parameters; p; p = p->next, bit <<= 1)
        if (p->symbol == symbol) return bit;
    return 0;
}

// The parameters that a function assigns to, itself or through the functions that it calls.
static uint64_t written_parameters(Checker *c, const Function *function, int depth) {
    Writes *writes = &c->writes[function->number];
    if (writes->is_known || depth == MAX_NESTING) return writes->parameters;
    writes->is_known = true;
    for (int i = 0; i < function->targets.count; i++)
        writes->parameters |= parameter_bit(function, expr_root(function->targets.items[i]));
    for (int i = 0; i < function->calls.count; i++) {
        const Expr *call = function->calls.items[i];
        if (call->left->kind != EXPR_NAME) continue;
        Value callee = lookup_global(c, call->left->symbol);
        bool is_inlined = callee.kind == VALUE_FUNCTION;
        uint64_t written = is_inlined ? written_parameters(c, callee.function, depth + 1)
                           : callee.kind == VALUE_BUILTIN ? builtin_writes(callee.builtin)
                                                          : 0;
        uint64_t bit = 1;
        for (const Expr *argument = call->right; argument; argument = argument->next, bit <<= 1) {
            if (is_inlined && argument->kind == EXPR_LABELLED)
                bit = parameter_bit(callee.function, argument->symbol);
            if (written & bit) writes->parameters |= parameter_bit(function, expr_root(argument));
        }
    }
    return writes->parameters;
}

// A tile is passed by value, unless the function writes to it. A whole buffer need not be read
// first if nothing can change it during the call.
static Value pass(Checker *c, const Expr *argument, bool is_written, bool writes_any) {
    Value value = check_place(c, argument);
    if (value.kind != VALUE_PLACE || is_written) return value;
    const View *view = value.view;
    if (view->memory && !view->is_indexed && (view->memory->argument >= 0 || !writes_any))
        return value;
    Span outer = c->b.span;
    c->b.span = argument->span;
    value = settle(c, value);
    c->b.span = outer;
    return value;
}

// Evaluated in the order written. NULL after an error.
static Value *check_call_arguments(Checker *c, const Function *function, const Expr *call) {
    int count = declaration_count(function->parameters), place = 0;
    const char **names = NEW_ARRAY(c->scratch, const char *, count);
    const Expr **matched = NEW_ARRAY(c->scratch, const Expr *, count);
    Value *values = NEW_ARRAY(c->scratch, Value, count);
    for (const Declaration *p = function->parameters; p; p = p->next)
        names[place++] = p->symbol->text;
    if (!match_arguments(c, call, names, count, matched)) return NULL;
    place = 0;
    const Value *own = c->own_arguments[function->number];
    for (const Declaration *p = function->parameters; p; p = p->next, place++) {
        if (own) values[place] = own[place];
        if (matched[place] || p->values || values[place].kind) continue;
        fail(c, "'%s' needs an argument for '%s'", function->symbol->text, p->symbol->text);
        return NULL;
    }
    uint64_t written = written_parameters(c, function, 0);
    bool checked = true;
    place = 0;
    for (const Expr *argument = call->right; argument; argument = argument->next, place++) {
        if (argument->kind == EXPR_LABELLED) place = find_label(argument, names, count);
        if (!matched[place]) continue;
        values[place] = pass(c, matched[place], written >> place & 1, written != 0);
        checked &= !is_error(values[place]);
    }
    return checked ? values : NULL;
}

static int result_count(Value value) {
    return value.kind == VALUE_RESULTS ? value.list->count : 1;
}

static Value result_at(Value value, int place) {
    return value.kind == VALUE_RESULTS ? value.list->items[place] : value;
}

// The type that result number `place` of every exit fits, as with `where`.
static bool result_type(Checker *c, const Frame *frame, int place, Type *type) {
    Value sample = {0};
    *type = (Type){0};
    for (int i = 0; i < frame->exits.count; i++) {
        Value result = result_at(frame->exits.items[i].value, place);
        c->b.span = frame->exits.items[i].span;
        if (!is_constant(result) && result.kind != VALUE_OP) {
            fail(c, "a function that chooses its return at run time cannot return %s",
                 describe(c, result));
            return false;
        }
        if (!common_shape(c, *type, value_type(result), type)) return false;
        Elem elem = i ? common_elem(sample, result) : value_type(result).elem;
        if (!i || !sample.is_literal || !result.is_literal || elem == result.elem)
            sample = result.is_literal && (!i || sample.is_literal)
                         ? result
                         : (Value){.kind = VALUE_CONSTANT, .elem = elem};
    }
    type->elem = sample.elem;
    return true;
}

static bool exits_agree(Checker *c, const Frame *frame) {
    int count = result_count(frame->exits.items[0].value);
    for (int i = 0; i < frame->exits.count; i++) {
        const Exit *exit = &frame->exits.items[i];
        if (is_error(exit->value)) return false;
        if (result_count(exit->value) == count) continue;
        fail_at(c, exit->span, "'%s' returns %d values here, but %d on another path",
                frame->function->symbol->text, result_count(exit->value), count);
        return false;
    }
    return true;
}

// Returns that hang on run-time conditions: the body, from `start` on, moves into a loop that runs
// once, and each return sets the results and breaks out.
static Value join_exits(Checker *c, Frame *frame, int start) {
    if (!exits_agree(c, frame)) return ERROR_VALUE;
    Block *home = c->b.block, body = {0};
    for (int i = start; i < home->count; i++) PUSH(c->b.kernel->arena, body, home->items[i]);
    c->steps += body.count;
    home->count = start;

    List *results = list_new(c, result_count(frame->exits.items[0].value));
    for (int i = 0; i < results->count; i++) {
        Type type;
        if (!result_type(c, frame, i, &type)) return ERROR_VALUE;
        Op *zero = value_op(c, coerce(c, integer_literal(0), type));
        results->items[i] = op_value(build_var(&c->b, frame->function->symbol->text, zero));
    }
    c->b.span = frame->call;
    Op *returned = frame->escapes.count ? build_var(&c->b, "returned", build_bool(&c->b, 0)) : NULL;
    Op *loop = build_statement(&c->b, OP_LOOP, NULL);
    loop->body = body;
    for (int i = 0; i < frame->escapes.count; i++) frame->escapes.items[i]->args[0] = returned;

    for (int i = 0; i < frame->exits.count; i++) {
        const Exit *exit = &frame->exits.items[i];
        c->b.block = exit->block == home ? &loop->body : exit->block;
        c->b.span = exit->span;
        for (int r = 0; r < results->count; r++) {
            Op *variable = results->items[r].op;
            Value result = coerce(c, result_at(exit->value, r), variable->type);
            if (!is_error(result)) build_set(&c->b, variable, value_op(c, result));
        }
        if (exit->in_loop) build_set(&c->b, returned, build_bool(&c->b, true));
        build_statement(&c->b, OP_BREAK, NULL);
    }
    c->b.block = home;
    c->b.span = frame->call;
    for (int i = 0; i < results->count; i++)
        results->items[i] = op_value(build_get(&c->b, results->items[i].op));
    return results->count == 1 ? results->items[0] : list_value(VALUE_RESULTS, results);
}

static Value inline_call(Checker *c, const Function *function, const Expr *call) {
    for (const Frame *active = c->frame; active; active = active->caller, c->steps++)
        if (active->function == function)
            return fail(c, "'%s' calls itself, but functions are inlined and cannot recurse",
                        function->symbol->text);
    const Value *value = check_call_arguments(c, function, call);
    if (!value) return ERROR_VALUE;

    int outer = scope_open(c), start = c->b.block->count;
    Frame frame = {
        .caller = c->frame, .function = function, .call = call->span, .first_binding = c->scope};
    c->frame = &frame;
    for (const Declaration *p = function->parameters; p; p = p->next, value++)
        declare(c, p->symbol, p->span, value->kind ? *value : check_value(c, p->values));
    if (check_block(c, function->body)) {
        Exit end = {c->b.block, function->span, list_value(VALUE_RESULTS, list_new(c, 0)), false};
        PUSH(c->scratch, frame.exits, end);
    }
    Value result = ERROR_VALUE;
    if (frame.exits.count == 0)
        fail(c, "'%s' never returns", function->symbol->text);
    else if (frame.exits.count == 1 && frame.exits.items[0].block == c->b.block)
        result = frame.exits.items[0].value;
    else if (!c->stopped)
        result = join_exits(c, &frame, start);
    c->frame = frame.caller;
    scope_close(c, outer);
    return result;
}

// f16(x) converts, and f16[M, N](x) broadcasts too.
static Value check_conversion(Checker *c, Type type, const Expr *call) {
    if (expr_count(call->right) != 1) return fail(c, "a conversion takes one argument");
    Value x = check_number(c, call->right);
    return type.rank ? coerce(c, x, type) : convert(c, x, type.elem);
}

static bool is_callable(Value value) {
    return value.kind == VALUE_TYPE || is_function(value);
}

Value check_call(Checker *c, const Expr *call) {
    Value callee = check_place(c, call->left);
    // A number called `max` does not hide the function.
    if (!is_callable(callee) && call->left->kind == EXPR_NAME) {
        Value global = lookup_global(c, call->left->symbol);
        if (is_callable(global)) callee = global;
    }
    return call_value(c, callee, call);
}

Value call_value(Checker *c, Value callee, const Expr *call) {
    switch (callee.kind) {
    case VALUE_ERROR: return callee;
    case VALUE_TYPE: return check_conversion(c, *callee.type, call);
    case VALUE_BUILTIN: return builtin_call(c, callee.builtin, call);
    case VALUE_FUNCTION: return inline_call(c, callee.function, call);
    case VALUE_DERIVATIVE: return call_derivative(c, *callee.of, call);
    default:
        return fail_at(c, call->left->span, "cannot call '%s': it is %s",
                       span_excerpt(c->scratch, call->left->span), describe(c, callee));
    }
}
