#include "frontend/view.h"
#include "support/basics.h"

#include <string.h>

// Gives errors that `use` reports the place of `expr`.
static Value at(Checker *c, const Expr *expr, Value (*use)(Checker *, Value), Value value) {
    Span outer = c->b.span;
    c->b.span = expr->span;
    value = use(c, value);
    c->b.span = outer;
    return value;
}

bool is_dropped(const Checker *c, Span span) {
    return span.source == c->dropped.source && span.offset == c->dropped.offset &&
           span.length == c->dropped.length;
}

Value check_result(Checker *c, const Expr *expr, bool drops) {
    Span outer = c->dropped;
    c->dropped = drops ? expr->span : (Span){0};
    Value value = check_place(c, expr);
    c->dropped = outer;
    return value;
}

Value check_value(Checker *c, const Expr *expr) {
    return at(c, expr, settle, check_place(c, expr));
}

Value check_number(Checker *c, const Expr *expr) {
    return at(c, expr, to_number, check_place(c, expr));
}

Value check_condition(Checker *c, const Expr *expr) {
    Value condition = at(c, expr, to_bool, check_place(c, expr));
    if (value_type(condition).rank == 0) return condition;
    fail_at(c, expr->span, "a condition must be a scalar, not %s", describe(c, condition));
    help(c, "where(c, a, b) chooses element by element; any(c) and all(c) give a scalar");
    return ERROR_VALUE;
}

bool check_integer(Checker *c, const Expr *expr, const char *what, int low, int high, int *out) {
    Value value = check_value(c, expr);
    Span outer = c->b.span;
    c->b.span = expr->span;
    bool checked = to_integer(c, value, what, low, high, out);
    c->b.span = outer;
    return checked;
}

Value check_choice(Checker *c, const Expr *condition, const Expr *yes, const Expr *no) {
    Value which = at(c, condition, to_bool, check_place(c, condition));
    if (is_error(which)) return which;
    if (is_constant(which))
        return check_result(c, which.constant.i ? yes : no, is_dropped(c, c->b.span));
    Value first = check_number(c, yes);
    return apply_select(c, which, first, check_number(c, no));
}

Value call_with_values(Checker *c, Value callee, Span span, const Value *values, int count) {
    Expr *parts = NEW_ARRAY(c->scratch, Expr, count + 1);
    for (int i = 0; i <= count; i++) {
        parts[i] =
            (Expr){.kind = EXPR_CHECKED, .span = span, .value = i < count ? &values[i] : &callee};
        if (i + 1 < count) parts[i].next = &parts[i + 1];
    }
    Expr call = {
        .kind = EXPR_CALL, .span = span, .left = &parts[count], .right = count ? parts : NULL};
    return check_value(c, &call);
}

static Value check_logic(Checker *c, const Expr *expr, Value left) {
    bool decisive = expr->op == OPERATOR_EITHER;
    left = at(c, expr->left, to_bool, left);
    if (is_error(left) || (is_constant(left) && left.constant.i == decisive)) return left;
    Value right = at(c, expr->right, to_bool, check_place(c, expr->right));
    if (is_constant(left)) return right;
    if (is_constant(right) && right.constant.i != decisive) return left;
    return apply_binary(c, expr->op, left, right);
}

// Types compare with types, and anything with `none`. VALUE_UNSET if these are numbers.
static Value compare_non_numbers(Checker *c, Operator op, Value a, Value b) {
    bool same;
    if (is_error(a) || is_error(b)) return ERROR_VALUE;
    if ((a.kind == VALUE_NONE && !a.text) || (b.kind == VALUE_NONE && !b.text))
        same = a.kind == b.kind;
    else if (a.kind == VALUE_TYPE && b.kind == VALUE_TYPE)
        same = a.type->elem == b.type->elem && type_same_shape(*a.type, *b.type);
    else if (a.kind == VALUE_TYPE || b.kind == VALUE_TYPE)
        return fail(c, "cannot compare %s with %s", describe(c, a), describe(c, b));
    else
        return (Value){0};
    return bool_value(same == (op == OPERATOR_EQ));
}

static Value check_operator(Checker *c, const Expr *expr, Value left) {
    c->b.span = expr->span;
    if (expr->op == OPERATOR_BOTH || expr->op == OPERATOR_EITHER) return check_logic(c, expr, left);
    left = at(c, expr->left, settle, left);
    Value right = check_value(c, expr->right);
    if (expr->op == OPERATOR_EQ || expr->op == OPERATOR_NE) {
        Value answer = compare_non_numbers(c, expr->op, left, right);
        if (answer.kind != VALUE_UNSET) return answer;
    }
    left = at(c, expr->left, to_number, left);
    return apply_binary(c, expr->op, left, at(c, expr->right, to_number, right));
}

// a + b + c + ... leans left, and is walked without recursion so that it may be long.
static Value check_binary(Checker *c, const Expr *expr) {
    int count = 0;
    for (const Expr *link = expr; link->kind == EXPR_BINARY; link = link->left) count++;
    const Expr **chain = NEW_ARRAY(c->scratch, const Expr *, count);
    for (int i = count - 1; i >= 0; i--, expr = expr->left) chain[i] = expr;
    c->steps += count;
    Value value = check_place(c, expr);
    for (int i = 0; i < count && !c->stopped; i++) value = check_operator(c, chain[i], value);
    return c->stopped ? ERROR_VALUE : value;
}

static Value transposed(Checker *c, const View *view) {
    if (view->rank == 2) return view_permuted(c, view, (int[MAX_RANK]){1, 0});
    fail(c, ".T needs 2 axes, not %s", view_describe(c, view));
    if (view->rank > 2) help(c, "permute(x, 0, 2, 1) puts any number of axes in another order");
    return ERROR_VALUE;
}

static Value shape_of(Checker *c, const View *view) {
    if (view->rank == 0) return fail(c, "a scalar has no shape");
    List *sizes = list_new(c, view->rank);
    for (int axis = 0; axis < view->rank; axis++) sizes->items[axis] = view->axes[axis].size;
    return list_value(VALUE_LIST, sizes);
}

static Value check_member(Checker *c, const Expr *expr) {
    static const char *const members[] = {"T", "shape", "rank", "type", "bits"};
    const char *name = expr->symbol->text;
    Value base = check_place(c, expr->left);
    if (base.kind == VALUE_NONE && base.text) return base;
    if (base.kind == VALUE_TYPE && strcmp(name, "bits") == 0)
        return integer_literal(8L * elem_bytes(base.type->elem));
    if (base.kind != VALUE_PLACE) {
        base = at(c, expr->left, to_number, base);
        if (is_error(base)) return base;
        base = place_of_tile(c, value_op(c, base));
    }
    const View *view = base.view;
    if (strcmp(name, "T") == 0) return transposed(c, view);
    if (strcmp(name, "shape") == 0) return shape_of(c, view);
    if (strcmp(name, "rank") == 0) return integer_literal(view->rank);
    if (strcmp(name, "type") == 0) return type_value(c, type_scalar(view->elem));
    if (strcmp(name, "bits") == 0) return integer_literal(8L * elem_bytes(view->elem));
    fail(c, "unknown member '.%s'; there are .T, .shape, .rank, .type and .bits", name);
    Suggestion suggestion = {.wanted = name};
    for (int i = 0; i < COUNT(members); i++) suggestion_consider(&suggestion, members[i]);
    offer(c, &suggestion);
    return ERROR_VALUE;
}

static Value check_list(Checker *c, const Expr *first) {
    List *list = list_new(c, expr_count(first));
    bool checked = true;
    for (Value *item = list->items; first; first = first->next, item++) {
        *item = check_value(c, first);
        checked &= !is_error(*item);
    }
    return checked ? list_value(VALUE_LIST, list) : ERROR_VALUE;
}

static Value check_kind(Checker *c, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_INTEGER: return integer_literal(expr->number.i);
    case EXPR_FLOAT: return float_literal(expr->number.f);
    case EXPR_TEXT: return (Value){.kind = VALUE_TEXT, .text = expr->text};
    case EXPR_NAME: {
        Value value = lookup(c, expr->symbol);
        return value.kind == VALUE_UNSET ? fail_unknown_name(c, expr->symbol) : value;
    }
    case EXPR_UNARY: return apply_unary(c, expr->op, check_number(c, expr->left));
    case EXPR_BINARY: return check_binary(c, expr);
    case EXPR_CHOICE: return check_choice(c, expr->left, expr->right, expr->right->next);
    case EXPR_CALL: return check_call(c, expr);
    case EXPR_INDEX: return check_index(c, expr);
    case EXPR_MEMBER: return check_member(c, expr);
    case EXPR_LIST: return check_list(c, expr->right);
    case EXPR_CHECKED: return *expr->value;
    default: return fail(c, "expected a value, not '%s'", span_excerpt(c->scratch, expr->span));
    }
}

Value check_place(Checker *c, const Expr *expr) {
    Span outer;
    if (!enter(c, expr->span, &outer)) return ERROR_VALUE;
    Value value = check_kind(c, expr);
    leave(c, outer);
    return value;
}
