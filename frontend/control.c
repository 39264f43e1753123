// Branches, loops and the jumps out of them.
//
// The IR has no `continue`, and an unrolled loop leaves nothing to break out of. These two jumps
// skip what follows them instead: the checker builds that inside a branch.
#include "frontend/checker.h"
#include "support/basics.h"

#include <limits.h>

// Far more stages than can fit; the pipeliner lowers the depth further.
enum { MOST_STAGES = 64 };

enum { CLAUSE_STEP, CLAUSE_PIPELINE, CLAUSE_REVERSE, CLAUSE_UNROLL, CLAUSES };

struct Loop {
    Loop *outer;
    bool is_unrolled;
    bool has_break, has_return;
    bool continues; // the iteration being checked may
    int skips;      // the jumps so far that skip the rest of an iteration
    Op *skipping;   // a variable: one of those was taken. NULL if the body has none
    Op *broken;     // likewise, for an unrolled loop's breaks
};

// Those of inner loops do not count.
static bool has_statement(Checker *c, const Stmt *first, StmtKind kind, int depth) {
    for (const Stmt *stmt = first; stmt && depth < MAX_NESTING; stmt = stmt->next, c->steps++) {
        if (stmt->kind == kind) return true;
        if (stmt->kind != STMT_IF && stmt->kind != STMT_BLOCK) continue;
        if (has_statement(c, stmt->body, kind, depth + 1) ||
            has_statement(c, stmt->otherwise, kind, depth + 1))
            return true;
    }
    return false;
}

static Op *new_flag(Checker *c, const char *name) {
    return build_var(&c->b, name, build_bool(&c->b, false));
}

static Block *unless(Checker *c, Op *flag) {
    return &build_statement(&c->b, OP_IF, build_unary(&c->b, OP_NOT, build_get(&c->b, flag)))->body;
}

static bool check_nested(Checker *c, Block *block, const Stmt *first) {
    Block *outer = c->b.block;
    int depth = c->depth;
    c->b.block = block;
    bool reaches_end = check_block(c, first);
    c->b.block = outer;
    c->depth = depth;
    return reaches_end;
}

static int skips_so_far(const Checker *c) {
    return c->frame->loop ? c->frame->loop->skips : 0;
}

static bool check_if(Checker *c, const Stmt *stmt) {
    Value condition = check_condition(c, stmt->values);
    // Either branch may be one that the author meant to drop.
    if (is_error(condition)) return true;
    if (is_constant(condition))
        return check_block(c, condition.constant.i ? stmt->body : stmt->otherwise);
    Op *op = build_statement(&c->b, OP_IF, condition.op);
    Block *blocks[] = {&op->body, &op->otherwise};
    bool goes_on[2], skips[2];
    for (int side = 0; side < 2; side++) {
        int before = skips_so_far(c);
        goes_on[side] = check_nested(c, blocks[side], side ? stmt->otherwise : stmt->body);
        skips[side] = skips_so_far(c) > before;
    }
    if (!goes_on[0] && !goes_on[1]) return false;
    if (!skips[0] && !skips[1]) return true;
    int open = goes_on[1];
    c->b.block = goes_on[!open] || skips[open] ? unless(c, c->frame->loop->skipping) : blocks[open];
    c->depth++;
    return true;
}

static void break_if(Checker *c, Op *condition) {
    Block *outer = c->b.block;
    c->b.block = &build_statement(&c->b, OP_IF, condition)->body;
    build_statement(&c->b, OP_BREAK, NULL);
    c->b.block = outer;
}

// False if control cannot reach the next iteration.
static bool check_iteration(Checker *c, Loop *loop, Block *block, const Stmt *first) {
    Block *outer = c->b.block;
    c->b.block = block;
    bool skips = loop->broken || has_statement(c, first, STMT_CONTINUE, 0);
    loop->skipping = skips ? new_flag(c, "skipping") : NULL;
    loop->continues = false;
    c->b.block = outer;
    c->frame->loop = loop;
    bool reaches_end = check_nested(c, block, first);
    c->frame->loop = loop->outer;
    return reaches_end || loop->continues;
}

bool leave_loops(Checker *c) {
    Loop *loop = c->frame->loop;
    while (loop && loop->is_unrolled) loop = loop->outer;
    if (loop) loop->has_return = true;
    return loop != NULL;
}

// A function's return breaks out of one loop at a time. Returns whether the loop has a break.
static bool check_loop_body(Checker *c, Op *op, const Stmt *first) {
    Loop loop = {.outer = c->frame->loop};
    check_iteration(c, &loop, &op->body, first);
    if (loop.has_return) {
        Op *returned = build(&c->b, OP_GET, type_scalar(ELEM_BOOL), NULL, NULL, NULL);
        PUSH(c->scratch, c->frame->escapes, returned);
        break_if(c, returned);
        leave_loops(c);
    }
    return loop.has_break;
}

// 1 after an error.
static Value check_bound(Checker *c, const Expr *expr, const char *what, bool is_unrolled) {
    Value value = check_number(c, expr);
    Span outer = c->b.span;
    c->b.span = expr->span;
    value = to_scalar_index(c, value, what);
    if (is_unrolled && value.kind == VALUE_OP) {
        value = fail(c, "to unroll the loop, %s must be known at compile time", what);
        help(c, "loop up to a parameter, and leave early with 'break'");
    }
    c->b.span = outer;
    return is_error(value) ? integer_literal(1) : value;
}

static Value check_step(Checker *c, const Expr *clause, bool is_unrolled) {
    if (!clause) return integer_literal(1);
    Value step = check_bound(c, clause->right, "a step", is_unrolled);
    if (!is_constant(step) || step.constant.i > 0) return step;
    fail_at(c, clause->right->span, "a step must be positive, not %lld",
            (long long)step.constant.i);
    help(c, "to count down, write: for i in 0 .. N reverse");
    return integer_literal(1);
}

// False if control cannot reach what follows.
static bool unroll(Checker *c, const Stmt *stmt, int64_t begin, int64_t end, int64_t step,
                   bool reverses) {
    Loop loop = {.outer = c->frame->loop, .is_unrolled = true};
    if (has_statement(c, stmt->body, STMT_BREAK, 0)) loop.broken = new_flag(c, "broken");
    int64_t count = end > begin ? (end - begin + step - 1) / step : 0;
    bool goes_on = true;
    Span span;
    for (int64_t i = 0; i < count && goes_on && enter(c, stmt->span, &span); i++) {
        int outer = scope_open(c);
        declare(c, stmt->targets->symbol, stmt->targets->span,
                integer_literal(begin + step * (reverses ? count - 1 - i : i)));
        Block *block = loop.has_break ? unless(c, loop.broken) : c->b.block;
        goes_on = check_iteration(c, &loop, block, stmt->body);
        scope_close(c, outer);
        leave(c, span);
    }
    return goes_on || loop.has_break;
}

// The sum of the counter's first value and its last. The distance between the ends needs a u32.
static Op *sum_of_ends(Builder *b, Op *begin, Op *end, Op *step) {
    Op *last = build_binary(b, OP_SUB, end, build_i32(b, 1));
    if (step->code == OP_CONST && op_constant(step).i == 1)
        return build_binary(b, OP_ADD, begin, last);
    Op *distance = build_convert(b, build_binary(b, OP_SUB, last, begin), ELEM_U32);
    Op *steps = build_binary(b, OP_DIV, distance, build_convert(b, step, ELEM_U32));
    Op *whole = build_binary(b, OP_MUL, build_convert(b, steps, ELEM_I32), step);
    return build_binary(b, OP_ADD, begin, build_binary(b, OP_ADD, begin, whole));
}

static bool check_for(Checker *c, const Stmt *stmt) {
    static const char *const names[] = {"step", "pipeline", "reverse", "unroll"};
    const Expr *clauses[CLAUSES] = {0};
    match_clauses(c, stmt->clauses, names, CLAUSES, clauses);
    bool unrolls = clauses[CLAUSE_UNROLL], reverses = clauses[CLAUSE_REVERSE];
    Value begin = check_bound(c, stmt->values, "a loop's start", unrolls);
    Value end = check_bound(c, stmt->values->next, "a loop's end", unrolls);
    Value step = check_step(c, clauses[CLAUSE_STEP], unrolls);
    int stages = min_int(clause_integer(c, clauses[CLAUSE_PIPELINE], 1, INT_MAX, 0), MOST_STAGES);
    if (unrolls && stages)
        fail_at(c, clauses[CLAUSE_PIPELINE]->span, "an unrolled loop cannot be pipelined");
    if (unrolls)
        return unroll(c, stmt, begin.constant.i, end.constant.i, step.constant.i, reverses);

    Op *from = value_op(c, begin), *to = value_op(c, end), *by = value_op(c, step);
    Op *mirror = reverses ? sum_of_ends(&c->b, from, to, by) : NULL;
    Op *op = op_set_stages(build(&c->b, OP_FOR, type_scalar(ELEM_I32), from, to, by), stages);
    Builder body = {c->b.kernel, &op->body, c->b.span};
    Op *counter = reverses ? build_binary(&body, OP_SUB, mirror, op) : op;
    op->name = counter->name = stmt->targets->symbol->text;
    int outer = scope_open(c);
    declare(c, stmt->targets->symbol, stmt->targets->span, op_value(counter));
    check_loop_body(c, op, stmt->body);
    scope_close(c, outer);
    return true;
}

static bool check_while(Checker *c, const Stmt *stmt) {
    Block *outer = c->b.block, test = {0};
    Op *op = build_statement(&c->b, OP_LOOP, NULL);
    c->b.block = &test;
    Value condition = check_condition(c, stmt->values);
    if (condition.kind == VALUE_OP) break_if(c, build_unary(&c->b, OP_NOT, condition.op));
    bool never = is_constant(condition) && !condition.constant.i;
    if (never) build_statement(&c->b, OP_BREAK, NULL);
    op->body = test;
    c->b.block = outer;
    return never || check_loop_body(c, op, stmt->body) || !is_constant(condition);
}

static bool check_jump(Checker *c, bool breaks) {
    Loop *loop = c->frame->loop;
    if (!loop) {
        fail(c, "'%s' is outside a loop", breaks ? "break" : "continue");
        return true;
    }
    *(breaks ? &loop->has_break : &loop->continues) = true;
    if (breaks && !loop->is_unrolled) {
        build_statement(&c->b, OP_BREAK, NULL);
        return false;
    }
    if (breaks) build_set(&c->b, loop->broken, build_bool(&c->b, true));
    build_set(&c->b, loop->skipping, build_bool(&c->b, true));
    loop->skips++;
    return false;
}

bool check_control(Checker *c, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_IF: return check_if(c, stmt);
    case STMT_FOR: return check_for(c, stmt);
    case STMT_WHILE: return check_while(c, stmt);
    default: return check_jump(c, stmt->kind == STMT_BREAK);
    }
}
