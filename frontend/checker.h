// The checker walks a kernel's syntax once, working out what is known at compile time and building
// IR for the rest. Functions are checked anew at each call, where they are inlined.
#ifndef TILEC_FRONTEND_CHECKER_H
#define TILEC_FRONTEND_CHECKER_H

#include "frontend/ast.h"
#include "frontend/limits.h"
#include "frontend/suggest.h"
#include "frontend/value.h"
#include "frontend/variables.h"

typedef struct {
    const Symbol *symbol;
    Value value;
    Span span;
    int hidden; // what Checker.innermost held before
} Binding;

typedef struct Loop Loop;

// A `return` in a function: it ends `block`.
typedef struct {
    Block *block;
    Span span;
    Value value;
    bool in_loop;
} Exit;

// The kernel's body, or one inlined call.
typedef struct Frame {
    struct Frame *caller;
    const Function *function; // NULL in the kernel
    Span call;
    int first_binding;
    Loop *loop;
    VEC(Exit) exits;
    VEC(Op *) escapes; // an `if` without its condition after each inner loop that holds a return
} Frame;

typedef struct {
    bool is_known;
    uint64_t parameters; // a bit for each that the function writes to
} Writes;

typedef VEC(Span) Spans;

struct Checker {
    Arena *scratch;
    Diagnostics *diags;
    const Program *program;
    Builder b; // its span is that of the syntax being checked

    VEC(Binding) bindings;
    int scope;      // the first binding of the innermost block
    int *innermost; // by symbol: 1 + its place in `bindings`, or 0
    // By symbol; VALUE_UNSET if there is none. The library does not see a program's own.
    Value *globals, *library_globals;
    Frame *frame;
    Writes *writes;          // by function
    Value **own_arguments;   // by function, if it is a parameter of the kernel; then by parameter
    VEC(Op *) launch_copies; // by the id of an operation of the body

    Span dropped; // of the expression being checked whose value nothing uses

    int depth, steps;
    Spans errors, warnings;
    bool failed, stopped;
    bool last_shown; // the last error or warning, to which a help belongs
};

// ---- report.c
#define CHECKER_FORMAT(at) __attribute__((format(printf, at, (at) + 1)))
// An error at the syntax being checked, or at `span`. Both return a VALUE_ERROR.
Value fail(Checker *c, const char *format, ...) CHECKER_FORMAT(2);
Value fail_at(Checker *c, Span span, const char *format, ...) CHECKER_FORMAT(3);
void warn(Checker *c, const char *format, ...) CHECKER_FORMAT(2);
void help(Checker *c, const char *format, ...) CHECKER_FORMAT(2);
void offer(Checker *c, const Suggestion *suggestion);
// One level deeper, at `span`. False past a limit; otherwise `leave` must follow.
bool enter(Checker *c, Span span, Span *outer);
void leave(Checker *c, Span outer);

// ---- scope.c
int scope_open(Checker *c);
void scope_close(Checker *c, int outer);
void declare(Checker *c, const Symbol *symbol, Span span, Value value);
// VALUE_UNSET if there is no such name.
Value lookup(Checker *c, const Symbol *symbol);
void define_global(Checker *c, const Symbol *symbol, Span span, Value value);
Value lookup_global(Checker *c, const Symbol *symbol);
Value fail_unknown_name(Checker *c, const Symbol *symbol);
// After an error: if `usual` names a constant of the file, lists those in its paragraph, and
// returns true. `wanted` is what was given in its place.
bool offer_constants_beside(Checker *c, const Expr *usual, const char *wanted);

// ---- expression.c
// What names a tensor, a variable or a part of one gives a VALUE_PLACE, which is not yet read.
Value check_place(Checker *c, const Expr *expr);
// Does nothing use the value of the expression at `span`? An atomic then fetches none.
bool is_dropped(const Checker *c, Span span);
// check_place, for an expression whose value may be one that nothing uses.
Value check_result(Checker *c, const Expr *expr, bool drops);
// Reads a place, unless it is a view.
Value check_value(Checker *c, const Expr *expr);
// A scalar or a tile.
Value check_number(Checker *c, const Expr *expr);
// A scalar bool.
Value check_condition(Checker *c, const Expr *expr);
// An integer that is known at compile time.
bool check_integer(Checker *c, const Expr *expr, const char *what, int low, int high, int *out);
// `where`, which checks only one side if the condition is known at compile time.
Value check_choice(Checker *c, const Expr *condition, const Expr *yes, const Expr *no);
// Calls whatever can be called, as if it stood at `span`.
Value call_with_values(Checker *c, Value callee, Span span, const Value *values, int count);

// ---- index.c
Value check_index(Checker *c, const Expr *expr);

// ---- builtins.c
// A predefined type, constant or function; VALUE_UNSET if there is none.
Value builtin_named(Checker *c, const char *name);
void builtin_suggest(Suggestion *suggestion);
Value builtin_call(Checker *c, const Builtin *builtin, const Expr *call);
// A bit for each parameter that it writes to.
uint64_t builtin_writes(const Builtin *builtin);
const char *builtin_name(const Builtin *builtin);

// ---- call.c
Value check_call(Checker *c, const Expr *call);
// The same with the callee at hand.
Value call_value(Checker *c, Value callee, const Expr *call);
// Gives each of `count` parameters its argument by position or label, or leaves it NULL.
bool match_arguments(Checker *c, const Expr *call, const char *const *names, int count,
                     const Expr **matched);

// ---- derivative.c
Value check_derivative(Checker *c, const Expr *function);
Value call_derivative(Checker *c, Value function, const Expr *call);

// ---- statement.c
// Checks statements in a new scope. False if control cannot reach their end.
bool check_block(Checker *c, const Stmt *first);
void check_let(Checker *c, const Stmt *let);
// Sets found[i] to the clause called names[i]. Any other clause is an error.
void match_clauses(Checker *c, const Expr *first, const char *const *names, int count,
                   const Expr **found);
// The integer in a clause such as threads(128), or `absent`.
int clause_integer(Checker *c, const Expr *clause, int low, int high, int absent);

// ---- control.c
// A branch, a loop or a jump. False if control cannot reach the next statement. After a branch with
// a `continue`, Checker.b is left in a block that runs only if that was not taken.
bool check_control(Checker *c, const Stmt *stmt);
// Notes a function's `return`. Is it in a loop of the IR?
bool leave_loops(Checker *c);

// ---- parameters.c
void check_parameters(Checker *c, const KernelSyntax *kernel, const Define *defines, int count);

// ---- arguments.c
void check_arguments(Checker *c, const KernelSyntax *kernel);
// The arguments of the functions that are its parameters, as a list in `arena`.
const Declaration *arguments_of_functions(Checker *c, Arena *arena, const KernelSyntax *kernel);
// A tensor's size or a grid's count.
Value check_count(Checker *c, const Expr *expr, const char *what, Op **at_launch);

// ---- launch.c
// The same scalar in Kernel.launch, or NULL after saying why `what` is not known at launch.
Op *launch_copy(Checker *c, Value value, Span span, const char *what);
void check_require(Checker *c, const Stmt *require);

#endif
