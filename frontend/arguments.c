// A kernel's arguments and run-time sizes, with those that its function parameters bring.
#include "frontend/view.h"

#include <limits.h>
#include <string.h>

static bool is_present(Checker *c, const Declaration *argument) {
    if (!argument->condition) return true;
    Value condition = check_condition(c, argument->condition);
    if (condition.kind == VALUE_OP)
        fail_at(c, argument->condition->span, "an argument's condition may use only parameters");
    return !is_constant(condition) || condition.constant.i;
}

static const Declaration *find_argument(const Declaration *list, const Symbol *symbol) {
    while (list && list->symbol != symbol) list = list->next;
    return list;
}

static void declare_size(Checker *c, const Expr *name, bool present) {
    Value size = {.kind = VALUE_NONE, .text = name->symbol->text};
    if (present) {
        Kernel *kernel = c->b.kernel;
        c->b.span = name->span;
        size = op_value(build_op(&c->b, OP_SIZE, type_scalar(ELEM_I32), 0));
        op_set_size(size.op, kernel->sizes.count);
        size.op->name = name->symbol->text;
        PUSH(kernel->arena, kernel->sizes, name->symbol->text);
    }
    declare(c, name->symbol, name->span, size);
}

static void find_sizes(Checker *c, const Declaration *list, const Expr *first, bool present);

// For `P ? a : b` with a parameter P, the branch that is taken; else NULL.
static const Expr *taken_branch(Checker *c, const Expr *expr) {
    if (expr->kind != EXPR_CHOICE || expr->left->kind != EXPR_NAME) return NULL;
    Value condition = lookup(c, expr->left->symbol);
    if (!is_constant(condition) || condition.elem != ELEM_BOOL) return NULL;
    return condition.constant.i ? expr->right : expr->right->next;
}

// Each new name in a shape is a run-time size.
static void find_sizes_in(Checker *c, const Declaration *list, const Expr *expr, bool present) {
    Span outer;
    if (!enter(c, expr->span, &outer)) return;
    const Expr *taken = taken_branch(c, expr);
    if (taken) {
        find_sizes_in(c, list, taken, present);
    } else if (expr->kind != EXPR_NAME) {
        if (expr->kind != EXPR_CALL) find_sizes(c, list, expr->left, present);
        find_sizes(c, list, expr->right, present);
    } else if (!find_argument(list, expr->symbol)) {
        Value known = lookup(c, expr->symbol);
        bool is_absent = present && known.kind == VALUE_NONE && known.text;
        if (known.kind == VALUE_UNSET || known.kind == VALUE_BUILTIN || is_absent)
            declare_size(c, expr, present);
    }
    leave(c, outer);
}

static void find_sizes(Checker *c, const Declaration *list, const Expr *first, bool present) {
    for (const Expr *expr = first; expr && !c->stopped; expr = expr->next)
        find_sizes_in(c, list, expr, present);
}

static bool check_elem(Checker *c, const Expr *expr, Elem *elem) {
    Value type = check_value(c, expr);
    c->b.span = expr->span;
    return to_elem(c, type, elem);
}

static Value check_scalar(Checker *c, const Declaration *syntax, int number) {
    Argument *argument = &c->b.kernel->arguments.items[number];
    if (!check_elem(c, syntax->type, &argument->elem)) return ERROR_VALUE;
    c->b.span = syntax->span;
    if (syntax->mode != ARGUMENT_IN) {
        fail(c, "only a tensor can be written, but '%s' is a scalar", argument->name);
        help(c, "give it a shape, as in %s[1]", elem_name(argument->elem));
        return ERROR_VALUE;
    }
    Op *op = build_op(&c->b, OP_ARGUMENT, type_scalar(argument->elem), 0);
    op_set_argument(op, number);
    op->name = argument->name;
    return op_value(op);
}

Value check_count(Checker *c, const Expr *expr, const char *what, Op **at_launch) {
    Value count = check_number(c, expr);
    c->b.span = expr->span;
    int number;
    if (is_constant(count) && !to_integer(c, count, what, 0, INT_MAX, &number)) return ERROR_VALUE;
    count = to_scalar_index(c, count, what);
    *at_launch = launch_copy(c, count, expr->span, what);
    return *at_launch ? count : ERROR_VALUE;
}

static Value check_tensor(Checker *c, const Declaration *syntax, int number) {
    Argument *argument = &c->b.kernel->arguments.items[number];
    bool checked = check_elem(c, syntax->type->left, &argument->elem);
    if (expr_count(syntax->type->right) > MAX_RANK)
        return fail_at(c, syntax->type->span, "over the limit of %d axes", MAX_RANK);
    Value sizes[MAX_RANK];
    for (const Expr *size = syntax->type->right; size; size = size->next) {
        int axis = argument->rank++;
        sizes[axis] = check_count(c, size, "a tensor's size", &argument->shape[axis]);
        checked &= !is_error(sizes[axis]);
    }
    if (!checked) return ERROR_VALUE;
    c->b.span = syntax->span;
    Type type = {.elem = argument->elem, .rank = argument->rank};
    Memory *memory = build_memory(&c->b, argument->name, type, number);
    return place_of_tensor(c, memory, sizes, syntax->mode != ARGUMENT_IN);
}

// Shapes may use any size and any scalar, wherever it is declared, so tensors come last.
static void declare_arguments(Checker *c, const Declaration *list) {
    Kernel *kernel = c->b.kernel;
    const Declaration *present[MAX_DECLARATIONS] = {0}, *absent[MAX_DECLARATIONS] = {0};
    int present_count = 0, absent_count = 0, first = kernel->arguments.count;
    for (const Declaration *d = list; d; d = d->next) {
        if (!is_present(c, d)) {
            absent[absent_count++] = d;
            continue;
        }
        present[present_count++] = d;
        Argument argument = {.name = d->symbol->text,
                             .span = d->span,
                             .is_tensor = d->type->kind == EXPR_INDEX,
                             .mode = d->mode};
        PUSH(kernel->arena, kernel->arguments, argument);
    }
    for (int i = 0; i < present_count; i++) {
        const Declaration *d = present[i];
        if (d->type->kind == EXPR_INDEX)
            find_sizes(c, list, d->type->right, true);
        else
            declare(c, d->symbol, d->span, check_scalar(c, d, first + i));
    }
    for (int i = 0; i < absent_count; i++) {
        const Declaration *d = absent[i];
        if (d->type->kind == EXPR_INDEX) find_sizes(c, list, d->type->right, false);
        // Two arguments of one name are fine if their conditions leave only one.
        bool has_twin = c->innermost[d->symbol->id] > c->scope;
        for (int j = 0; j < present_count; j++) has_twin |= present[j]->symbol == d->symbol;
        Value none = {.kind = VALUE_NONE, .text = d->symbol->text};
        if (!has_twin) declare(c, d->symbol, d->span, none);
    }
    for (int i = 0; i < present_count; i++) {
        const Declaration *d = present[i];
        if (d->type->kind == EXPR_INDEX)
            declare(c, d->symbol, d->span, check_tensor(c, d, first + i));
    }
}

// ---- The arguments of functions

static bool same_text(const Expr *a, const Expr *b) {
    if (!a || !b) return a == b;
    return a->span.length == b->span.length &&
           memcmp(a->span.source->text + a->span.offset, b->span.source->text + b->span.offset,
                  (size_t)a->span.length) == 0;
}

static bool is_declared_alike(const Declaration *a, const Declaration *b) {
    return a->mode == b->mode && same_text(a->type, b->type) &&
           same_text(a->condition, b->condition);
}

// Copies of the function's own arguments go to the end of `list`, unless it has them.
static void add_own_arguments(Checker *c, Arena *arena, const KernelSyntax *kernel,
                              const Function *function, Declaration **list) {
    for (const Declaration *p = function->parameters; p; p = p->next) {
        if (!p->type) continue;
        const Declaration *kernels = find_argument(kernel->arguments, p->symbol);
        if (!kernels) kernels = find_argument(kernel->parameters, p->symbol);
        const Declaration *other = kernels ? kernels : find_argument(*list, p->symbol);
        if (other && (kernels || !is_declared_alike(p, other))) {
            fail_at(c, p->span, "'%s' has an argument '%s', but %s '%s' %s", function->symbol->text,
                    p->symbol->text, kernels ? "kernel" : "another function of",
                    kernel->symbol->text, kernels ? "has that name too" : "declares it otherwise");
            if (c->last_shown) diag_note(c->diags, other->span, "the other one is here");
        }
        if (other) continue;
        if (declaration_count(kernel->arguments) + declaration_count(*list) == MAX_DECLARATIONS) {
            fail_at(c, p->span,
                    "with those of its functions, '%s' is over the limit of %d arguments",
                    kernel->symbol->text, MAX_DECLARATIONS);
            return;
        }
        Declaration **end = list;
        while (*end) end = &(*end)->next;
        *end = arena_copy(arena, p, sizeof *p);
        (*end)->next = NULL;
    }
}

// NULL unless the parameter is a function of the program, or a derivative of one.
static const Function *function_of(Checker *c, const Declaration *parameter) {
    Value value = lookup(c, parameter->symbol);
    while (value.kind == VALUE_DERIVATIVE) value = *value.of;
    return value.kind == VALUE_FUNCTION ? value.function : NULL;
}

const Declaration *arguments_of_functions(Checker *c, Arena *arena, const KernelSyntax *kernel) {
    Declaration *list = NULL;
    for (const Declaration *p = kernel->parameters; p; p = p->next)
        if (function_of(c, p)) add_own_arguments(c, arena, kernel, function_of(c, p), &list);
    return list;
}

// The launcher has gone by the outline before it knows what tensors and sets will decide.
static void check_outlined(Checker *c, const KernelOutline *outline, const Declaration *argument) {
    for (int i = 0; i < outline->arguments.count; i++)
        if (strcmp(outline->arguments.items[i].name, argument->symbol->text) == 0) return;
    fail_at(c, argument->span,
            "a function with arguments of its own cannot be chosen from a set, or by a parameter "
            "that is read from a tensor");
    help(c, "choose it with -D");
}

static void bind_own_arguments(Checker *c, const Function *function) {
    Value *value = c->own_arguments[function->number] =
        NEW_ARRAY(c->scratch, Value, declaration_count(function->parameters));
    for (const Declaration *p = function->parameters; p; p = p->next, value++)
        if (p->type) *value = c->failed ? ERROR_VALUE : lookup(c, p->symbol);
}

// The kernel's body sees neither the arguments of its functions nor their sizes.
void check_arguments(Checker *c, const KernelSyntax *kernel) {
    const Declaration *own = arguments_of_functions(c, c->scratch, kernel);
    declare_arguments(c, kernel->arguments);
    int outer = scope_open(c);
    for (const Declaration *d = own; d; d = d->next) check_outlined(c, &kernel->outline, d);
    declare_arguments(c, own);
    for (const Declaration *p = kernel->parameters; p; p = p->next)
        if (function_of(c, p)) bind_own_arguments(c, function_of(c, p));
    scope_close(c, outer);
}
