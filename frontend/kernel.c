// A kernel as a whole: the file's constants, its head and its body.
#include "frontend/view.h"
#include "support/basics.h"

enum { WAVE = 32, MOST_THREADS = 1024 };

static bool is_compile_time(Value value) {
    return value.kind != VALUE_OP && value.kind != VALUE_PLACE;
}

static bool may_be_constant(Value value) {
    for (int i = 0; value.kind == VALUE_LIST && i < value.list->count; i++)
        if (!is_compile_time(value.list->items[i]) || value.list->items[i].kind == VALUE_LIST)
            return false;
    return is_compile_time(value);
}

static void check_globals(Checker *c) {
    const Program *program = c->program;
    for (int i = 0; i < program->functions.count; i++) {
        const Function *function = program->functions.items[i];
        define_global(c, function->symbol, function->span,
                      (Value){.kind = VALUE_FUNCTION, .function = function});
    }
    Block *body = c->b.block, unused = {0};
    c->b.block = &unused;
    for (int i = 0; i < program->constants.count && !c->stopped; i++) {
        const Stmt *let = program->constants.items[i];
        int outer = scope_open(c);
        c->b.span = let->span;
        check_let(c, let);
        for (const Expr *name = let->targets; name; name = name->next) {
            Value value = lookup(c, name->symbol);
            if (!may_be_constant(value))
                value = fail_at(c, name->span,
                                "outside a kernel, 'let' names only scalars, types and lists of "
                                "them that are known at compile time");
            define_global(c, name->symbol, name->span, value);
        }
        scope_close(c, outer);
    }
    c->b.block = body;
}

static void check_grid(Checker *c, const Expr *grid) {
    Kernel *kernel = c->b.kernel;
    if (expr_count(grid->right) > COUNT(kernel->grid))
        fail_at(c, grid->span, "a grid has one to three axes, not %d", expr_count(grid->right));
    for (const Expr *axis = grid->right; axis && kernel->grid_rank < 3; axis = axis->next) {
        const Expr *count = axis->kind == EXPR_LABELLED ? axis->left : axis;
        check_count(c, count, "a grid's count", &kernel->grid[kernel->grid_rank++]);
    }
    int number = 0;
    for (const Expr *axis = grid->right; axis; axis = axis->next, number++) {
        if (axis->kind != EXPR_LABELLED) continue;
        c->b.span = axis->span;
        Op *op = build_op(&c->b, OP_GRID_INDEX, type_scalar(ELEM_I32), 0);
        op_set_axis(op, number);
        op->name = axis->symbol->text;
        declare(c, axis->symbol, axis->span, op_value(op));
    }
}

static void check_clauses(Checker *c, const KernelSyntax *syntax) {
    static const char *const names[] = {"grid", "threads", "swizzle"};
    const Expr *clauses[COUNT(names)] = {0};
    Kernel *kernel = c->b.kernel;
    match_clauses(c, syntax->clauses, names, COUNT(names), clauses);
    kernel->threads = clause_integer(c, clauses[1], WAVE, MOST_THREADS, 0);
    if (clauses[1] && kernel->threads % WAVE) {
        fail_at(c, clauses[1]->right->span, "threads must be a multiple of %d, not %d", WAVE,
                kernel->threads);
        help(c, "use %d, or leave threads out", round_up(kernel->threads, WAVE));
    }
    kernel->swizzle = clause_integer(c, clauses[2], 0, 1 << 16, 0);
    if (clauses[0]) {
        check_grid(c, clauses[0]);
    } else {
        fail_at(c, syntax->span, "kernel '%s' has no grid", kernel->name);
        help(c, "add one after the arguments, such as grid(i: cdiv(N, 256))");
    }
}

static Checker start_checking(Arena *arena, Diagnostics *diags, const Program *program,
                              const KernelSyntax *syntax) {
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){.arena = arena, .name = syntax->outline.name, .span = syntax->span};
    Arena *scratch = arena_child(arena);
    return (Checker){.scratch = scratch,
                     .diags = diags,
                     .program = program,
                     .b = {kernel, &kernel->body, syntax->span},
                     .innermost = NEW_ARRAY(scratch, int, program->symbols.count),
                     .library_globals = NEW_ARRAY(scratch, Value, program->symbols.count),
                     .globals = NEW_ARRAY(scratch, Value, program->symbols.count),
                     .writes = NEW_ARRAY(scratch, Writes, program->functions.count),
                     .own_arguments = NEW_ARRAY(scratch, Value *, program->functions.count),
                     .frame = NEW(scratch, Frame)};
}

static bool any_function_has_arguments(const Program *program) {
    for (int i = 0; i < program->functions.count; i++)
        for (const Declaration *p = program->functions.items[i]->parameters; p; p = p->next)
            if (p->type) return true;
    return false;
}

// Errors are left to frontend_build, since tensors may yet change the parameters.
const KernelOutline *frontend_outline(Arena *arena, const Program *program,
                                      const KernelOutline *outline, const Define *defines,
                                      int define_count) {
    if (!any_function_has_arguments(program)) return outline;
    KernelSyntax *syntax = arena_copy(arena, outline, sizeof *syntax);
    Arena *scratch = arena_child(arena);
    Checker c = start_checking(scratch, &(Diagnostics){.text.arena = scratch}, program, syntax);
    check_globals(&c);
    check_parameters(&c, syntax, defines, define_count);
    outline_kernel(arena, syntax, arguments_of_functions(&c, scratch, syntax));
    arena_free(scratch);
    return &syntax->outline;
}

Kernel *frontend_build(Arena *arena, Diagnostics *diags, const Program *program,
                       const KernelOutline *outline, const Define *defines, int define_count) {
    const KernelSyntax *syntax = (const KernelSyntax *)outline;
    Checker c = start_checking(arena, diags, program, syntax);
    check_globals(&c);
    check_parameters(&c, syntax, defines, define_count);
    check_arguments(&c, syntax);
    check_clauses(&c, syntax);
    check_block(&c, syntax->body);
    arena_free(c.scratch);
    return c.failed || !promote_variables(c.b.kernel, diags) ? NULL : c.b.kernel;
}
