#include "frontend/view.h"
#include "support/basics.h"

#include <string.h>

void match_clauses(Checker *c, const Expr *first, const char *const *names, int count,
                   const Expr **found) {
    for (const Expr *clause = first; clause && !c->stopped; clause = clause->next) {
        const char *name = clause->symbol->text;
        Suggestion suggestion = {.wanted = name};
        int place = 0;
        while (place < count && strcmp(names[place], name) != 0)
            suggestion_consider(&suggestion, names[place++]);
        if (place == count) {
            Text known = {.arena = c->scratch};
            for (int i = 0; i < count; i++)
                text_printf(&known, "%s'%s'", !i ? "" : i + 1 < count ? ", " : " or ", names[i]);
            fail_at(c, clause->span, "unknown clause '%s'; expected %s", name, text_string(&known));
            offer(c, &suggestion);
        } else if (found[place]) {
            fail_at(c, clause->span, "'%s' is given twice", name);
        } else {
            found[place] = clause;
        }
    }
}

int clause_integer(Checker *c, const Expr *clause, int low, int high, int absent) {
    int number = absent;
    if (clause && clause->right->next)
        fail_at(c, clause->span, "'%s' takes one number", clause->symbol->text);
    else if (clause)
        check_integer(c, clause->right, clause->symbol->text, low, high, &number);
    return number;
}

static Value check_single(Checker *c, const Expr *expr) {
    Value value = check_value(c, expr);
    if (value.kind != VALUE_RESULTS) return value;
    return fail_at(c, expr->span, "expected one value, not %s", describe(c, value));
}

// One value for each target: from as many expressions, or from one call or list.
static const List *check_values(Checker *c, const Stmt *stmt) {
    int count = expr_count(stmt->targets), given = expr_count(stmt->values);
    List *values = list_new(c, count);
    for (int i = 0; i < count; i++) values->items[i] = ERROR_VALUE;
    if (given == count) {
        Value *value = values->items;
        for (const Expr *expr = stmt->values; expr; expr = expr->next)
            *value++ = check_single(c, expr);
        return values;
    }
    if (given == 1) {
        Value several = check_value(c, stmt->values);
        if (is_error(several)) return values;
        if (several.kind == VALUE_RESULTS || several.kind == VALUE_LIST) {
            given = several.list->count;
            if (given == count) return several.list;
        }
    }
    fail(c, "the left side needs %d values, but the right side gives %d", count, given);
    return values;
}

static bool check_type(Checker *c, const Expr *expr, Type *type) {
    Value value = check_value(c, expr);
    if (value.kind == VALUE_TYPE)
        *type = *value.type;
    else if (!is_error(value))
        fail_at(c, expr->span, "expected a type such as f32[64, 64], not %s", describe(c, value));
    return value.kind == VALUE_TYPE;
}

void check_let(Checker *c, const Stmt *let) {
    int first_id = c->b.kernel->op_count;
    Type type = {0};
    bool typed = let->type && check_type(c, let->type, &type);
    const Value *next = check_values(c, let)->items;
    for (const Expr *name = let->targets; name; name = name->next) {
        Value value = *next++;
        if (let->type) value = typed ? coerce(c, to_number(c, value), type) : ERROR_VALUE;
        if (value.kind == VALUE_OP && value.op->id >= first_id) value.op->name = name->symbol->text;
        if (value.kind == VALUE_PLACE && !value.view->memory && !value.view->name) {
            View *named = view_copy(c, value.view);
            named->name = name->symbol->text;
            value = place_value(named);
        }
        declare(c, name->symbol, name->span, value);
    }
}

static Value declare_buffer(Checker *c, const Stmt *stmt, Type type, Value initial) {
    static const char *const names[] = {"pad", "swizzle"};
    const Expr *clauses[COUNT(names)] = {0};
    match_clauses(c, stmt->clauses, names, COUNT(names), clauses);
    Memory *buffer = build_memory(&c->b, stmt->targets->symbol->text, type, -1);
    buffer->pad = clause_integer(c, clauses[0], 0, 1 << 16, -1);
    buffer->swizzle = clause_integer(c, clauses[1], 0, 1 << 16, -1);
    if (buffer->swizzle > 0 && !is_power_of_two(buffer->swizzle))
        fail_at(c, clauses[1]->right->span, "swizzle must be 0 or a power of two, not %d",
                buffer->swizzle);
    Value place = place_of_buffer(c, buffer);
    view_write(c, place.view, OPERATOR_NONE, initial);
    return place;
}

// The variable is made even if its first value is wrong, so that its uses are still checked.
static Value make_variable(Checker *c, const Stmt *stmt) {
    if (!stmt->type && !stmt->values) return fail(c, "a variable needs a type or a value");
    Type type = {0};
    bool typed = stmt->type && check_type(c, stmt->type, &type);
    Value initial = stmt->values ? check_number(c, stmt->values) : integer_literal(0);
    if (stmt->type ? !typed : is_error(initial)) return ERROR_VALUE;
    if (!typed) type = value_type(initial);
    if (stmt->kind == STMT_SHARED && (type.rank || stmt->clauses))
        return type.rank ? declare_buffer(c, stmt, type, initial)
                         : fail(c, "a scalar has no layout to override");
    initial = coerce(c, initial, type);
    if (is_error(initial)) initial = coerce(c, integer_literal(0), type);
    return place_of_variable(c,
                             build_var(&c->b, stmt->targets->symbol->text, value_op(c, initial)));
}

static Value check_variable(Checker *c, const Stmt *stmt) {
    Value place = make_variable(c, stmt);
    if (stmt->type || is_error(place)) return place;
    View *view = view_copy(c, place.view);
    view->has_inferred_type = true;
    return place_value(view);
}

static void check_assignment(Checker *c, const Stmt *stmt) {
    int count = expr_count(stmt->targets), place = 0;
    const View **targets = NEW_ARRAY(c->scratch, const View *, count);
    for (const Expr *target = stmt->targets; target; target = target->next)
        targets[place++] = check_target(c, target);
    const Value *value = check_values(c, stmt)->items;
    place = 0;
    for (const Expr *target = stmt->targets; target; target = target->next, place++) {
        if (!targets[place]) continue;
        c->b.span = stmt->values->span;
        Value number = to_number(c, value[place]);
        c->b.span = view_is_tile(targets[place]) ? stmt->span : target->span;
        view_write(c, targets[place], stmt->op, number);
    }
}

static void check_call_statement(Checker *c, const Expr *call) {
    Value value = settle(c, check_result(c, call, true));
    if (is_error(value) || value.kind == VALUE_RESULTS) return;
    bool is_function = call->kind == EXPR_CALL && call->left->kind == EXPR_NAME &&
                       lookup(c, call->left->symbol).kind == VALUE_FUNCTION;
    if (!is_function) fail(c, "this statement does nothing: its value is not used");
}

static void check_return(Checker *c, const Stmt *stmt) {
    Frame *frame = c->frame;
    if (!frame->function) {
        if (stmt->values) fail(c, "a kernel returns no value; write to an 'out' tensor");
        build_statement(&c->b, OP_RETURN, NULL);
        return;
    }
    int count = expr_count(stmt->values);
    Value value;
    if (count == 1) {
        value = check_result(c, stmt->values, is_dropped(c, frame->call));
        c->b.span = stmt->values->span;
        value = settle(c, value);
    } else {
        List *results = list_new(c, count);
        Value *result = results->items;
        value = list_value(VALUE_RESULTS, results);
        for (const Expr *expr = stmt->values; expr; expr = expr->next)
            if (is_error(*result++ = check_single(c, expr))) value = ERROR_VALUE;
    }
    PUSH(c->scratch, frame->exits, ((Exit){c->b.block, stmt->span, value, leave_loops(c)}));
}

// False if control cannot reach the next statement.
static bool check_statement(Checker *c, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_LET: check_let(c, stmt); break;
    case STMT_VAR:
    case STMT_SHARED:
        declare(c, stmt->targets->symbol, stmt->targets->span, check_variable(c, stmt));
        break;
    case STMT_ASSIGN: check_assignment(c, stmt); break;
    case STMT_CALL: check_call_statement(c, stmt->values); break;
    case STMT_FOR:
    case STMT_WHILE:
    case STMT_IF:
    case STMT_BREAK:
    case STMT_CONTINUE: return check_control(c, stmt);
    case STMT_BLOCK: return check_block(c, stmt->body);
    case STMT_RETURN: check_return(c, stmt); return false;
    case STMT_REQUIRE: check_require(c, stmt); break;
    }
    return true;
}

// What cannot be reached is dropped unchecked, like the other branch of a compile-time `if`.
bool check_block(Checker *c, const Stmt *first) {
    int scope = scope_open(c);
    bool reaches_next = true;
    Span outer;
    for (const Stmt *stmt = first; stmt && reaches_next && enter(c, stmt->span, &outer);
         stmt = stmt->next) {
        reaches_next = check_statement(c, stmt);
        leave(c, outer);
    }
    scope_close(c, scope);
    return reaches_next;
}
