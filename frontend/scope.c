// Names. A function sees its own, the file's functions and constants, and the predefined ones.
#include "frontend/checker.h"

#include <string.h>

int scope_open(Checker *c) {
    int outer = c->scope;
    c->scope = c->bindings.count;
    return outer;
}

void scope_close(Checker *c, int outer) {
    while (c->bindings.count > c->scope) {
        const Binding *binding = &c->bindings.items[--c->bindings.count];
        c->innermost[binding->symbol->id] = binding->hidden;
    }
    c->scope = outer;
}

void declare(Checker *c, const Symbol *symbol, Span span, Value value) {
    int hidden = c->innermost[symbol->id];
    bool is_placeholder = symbol->text[0] == '_' && !symbol->text[1];
    if (hidden > c->scope && !is_placeholder) {
        fail_at(c, span, "'%s' is already declared here", symbol->text);
        if (c->last_shown)
            diag_note(c->diags, c->bindings.items[hidden - 1].span, "this is the first one");
    }
    c->steps++;
    PUSH(c->scratch, c->bindings, ((Binding){symbol, value, span, hidden}));
    c->innermost[symbol->id] = c->bindings.count;
}

void define_global(Checker *c, const Symbol *symbol, Span span, Value value) {
    (is_in_library(c->program, span) ? c->library_globals : c->globals)[symbol->id] = value;
}

Value lookup_global(Checker *c, const Symbol *symbol) {
    if (c->globals[symbol->id].kind != VALUE_UNSET && !is_in_library(c->program, c->b.span))
        return c->globals[symbol->id];
    Value *global = &c->library_globals[symbol->id];
    if (global->kind == VALUE_UNSET) *global = builtin_named(c, symbol->text);
    return *global;
}

Value lookup(Checker *c, const Symbol *symbol) {
    int place = c->innermost[symbol->id];
    if (place > c->frame->first_binding) return c->bindings.items[place - 1].value;
    return lookup_global(c, symbol);
}

Value fail_unknown_name(Checker *c, const Symbol *symbol) {
    fail(c, "unknown name '%s'", symbol->text);
    if (!c->last_shown) return ERROR_VALUE;
    if (c->innermost[symbol->id]) {
        help(c, "a function does not see its caller's names; pass '%s' to it", symbol->text);
        return ERROR_VALUE;
    }
    Suggestion suggestion = {.wanted = symbol->text};
    for (int i = c->bindings.count - 1; i >= c->frame->first_binding; i--)
        suggestion_consider(&suggestion, c->bindings.items[i].symbol->text);
    const Program *program = c->program;
    for (int i = 0; i < program->functions.count; i++)
        suggestion_consider(&suggestion, program->functions.items[i]->symbol->text);
    for (int i = 0; i < program->constants.count; i++) {
        const Symbol *constant = program->constants.items[i]->targets->symbol;
        if (constant != symbol) suggestion_consider(&suggestion, constant->text);
    }
    builtin_suggest(&suggestion);
    offer(c, &suggestion);
    return ERROR_VALUE;
}

static bool are_in_one_paragraph(const Stmt *first, const Stmt *second) {
    if (first->span.source != second->span.source) return false;
    const char *text = first->span.source->text;
    for (int at = first->span.offset + first->span.length; at < second->span.offset; at++)
        if (text[at] == '\n' && text[at + 1 + strspn(text + at + 1, " \t")] == '\n') return false;
    return true;
}

bool offer_constants_beside(Checker *c, const Expr *usual, const char *wanted) {
    const Stmt *const *constants = c->program->constants.items;
    int first = 0, count = c->program->constants.count;
    if (!usual || usual->kind != EXPR_NAME) return false;
    while (first < count && constants[first]->targets->symbol != usual->symbol) first++;
    if (first == count) return false;
    while (first > 0 && are_in_one_paragraph(constants[first - 1], constants[first])) first--;
    Text names = {.arena = c->scratch};
    Suggestion suggestion = {.wanted = wanted};
    for (int i = first;
         i == first || (i < count && are_in_one_paragraph(constants[i - 1], constants[i])); i++)
        for (const Expr *name = constants[i]->targets; name; name = name->next) {
            text_printf(&names, "%s%s", names.length ? ", " : "", name->symbol->text);
            suggestion_consider(&suggestion, name->symbol->text);
        }
    help(c, "it may name one of these: %s", text_string(&names));
    offer(c, &suggestion);
    return true;
}
