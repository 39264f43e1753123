// The syntax tree. Lists are linked through `next`.
#ifndef TILEC_FRONTEND_AST_H
#define TILEC_FRONTEND_AST_H

#include "frontend/frontend.h"

// A name. Each spelling has one Symbol in a program, so they compare as pointers.
typedef struct Symbol {
    const char *text;
    int id;
    struct Symbol *next_in_bucket;
} Symbol;

typedef enum {
    OPERATOR_NONE,
    OPERATOR_ADD,
    OPERATOR_SUB,
    OPERATOR_MUL,
    OPERATOR_DIV,
    OPERATOR_MOD,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_XOR,
    OPERATOR_SHL,
    OPERATOR_SHR,
    OPERATOR_EQ,
    OPERATOR_NE,
    OPERATOR_LT,
    OPERATOR_LE,
    OPERATOR_GT,
    OPERATOR_GE,
    OPERATOR_MIN,
    OPERATOR_MAX,
    OPERATOR_BOTH,   // &&
    OPERATOR_EITHER, // ||
    OPERATOR_PRODUCT,
    OPERATOR_PLUS,
    OPERATOR_NEGATE,
    OPERATOR_INVERT, // ~
    OPERATOR_NOT,
} Operator;

typedef enum {
    EXPR_INTEGER,  // `number`
    EXPR_FLOAT,    // `number`
    EXPR_TEXT,     // `text`
    EXPR_NAME,     // `symbol`
    EXPR_UNARY,    // op left
    EXPR_BINARY,   // left op right
    EXPR_CHOICE,   // left ? right : right->next
    EXPR_CALL,     // left(right...)
    EXPR_INDEX,    // left[right...]
    EXPR_MEMBER,   // left.symbol
    EXPR_LIST,     // [right...]
    EXPR_LABELLED, // symbol = left in a call, symbol: left in a grid
    EXPR_CLAUSE,   // symbol(right...), such as threads(128); a loop's may have no operand
    EXPR_CHECKED,  // `value`, in a call that the checker makes up
    // Only as an index.
    EXPR_WHOLE, // :
    EXPR_SLICE, // left +: right, and with a step right->next
    EXPR_RANGE, // left .. right; either may be NULL
} ExprKind;

typedef struct Expr {
    ExprKind kind;
    Operator op;
    Span span;
    union {
        Scalar number;
        const char *text;
        const Symbol *symbol;
        const struct Value *value;
    };
    struct Expr *left, *right, *next;
} Expr;

typedef enum {
    STMT_LET,    // targets (names): type = values
    STMT_VAR,    // likewise, with one name and at most one value
    STMT_SHARED, // likewise, with clauses
    STMT_ASSIGN, // targets op= values
    STMT_CALL,   // values
    STMT_FOR,    // for targets in values .. values->next clauses body
    STMT_WHILE,  // values body
    STMT_IF,     // values body otherwise
    STMT_BLOCK,  // body
    STMT_BREAK,
    STMT_CONTINUE,
    STMT_RETURN,  // values
    STMT_REQUIRE, // values: the condition, and perhaps a message
} StmtKind;

typedef struct Stmt {
    StmtKind kind;
    Operator op;
    Span span;
    Expr *targets, *type, *values, *clauses;
    struct Stmt *body, *otherwise, *next;
} Stmt;

// A kernel's parameter or argument, or a function's. A function's argument is one with a type.
typedef struct Declaration {
    const Symbol *symbol;
    Span span;
    ArgumentMode mode;
    Expr *type, *condition;
    Expr *values; // the default, or with `is_set` the choices
    bool is_set;
    struct Declaration *next;
} Declaration;

typedef VEC(const Expr *) ExprVec;

typedef struct {
    const Symbol *symbol;
    Span span;
    int number; // its place in Program.functions
    Declaration *parameters;
    Stmt *body;
    ExprVec targets, calls; // every assignment's target and every call in the body
} Function;

typedef struct {
    KernelOutline outline; // first, so that an outline leads back here
    const Symbol *symbol;
    Span span;
    const Expr *base; // the name after `=`, if the kernel is derived from another
    Declaration *parameters, *arguments;
    Expr *clauses;
    Stmt *body;
} KernelSyntax;

typedef struct {
    Symbol **buckets;
    int count;
} SymbolTable;

struct Program {
    SymbolTable symbols;
    VEC(const Source *) sources;
    VEC(KernelSyntax *) kernels;
    VEC(Function *) functions;
    VEC(const Stmt *) constants; // an imported file's come before the importer's
    const char *library_prefix;  // of the paths of the library's files, or NULL
};

bool is_in_library(const Program *program, Span span);

const Symbol *symbol_intern(Arena *arena, SymbolTable *table, const char *text, size_t length);

// Completes a kernel that has a base, which must be among those `known`. In derived_kernel.c.
bool derive_kernel(Arena *arena, Diagnostics *diags, KernelSyntax *kernel,
                   const KernelSyntax *const *known, int count);
// Fills in kernel->outline. In outline.c.
void outline_kernel(Arena *arena, KernelSyntax *kernel, const Declaration *more_arguments);

int expr_count(const Expr *first);
int declaration_count(const Declaration *first);
// The name that `place` indexes or transposes, or NULL.
const Symbol *expr_root(const Expr *place);
// The source text of a span, shortened to fit a message.
const char *span_excerpt(Arena *arena, Span span);

#endif
