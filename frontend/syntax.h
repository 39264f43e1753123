// What the scanner and the parser share: their state, and the making of tokens and tree nodes.
#ifndef TILEC_FRONTEND_SYNTAX_H
#define TILEC_FRONTEND_SYNTAX_H

#include "frontend/ast.h"

typedef struct {
    Arena *arena;
    Diagnostics *diags;
    Program *program;
    const Source *source;

    // What the file holds, but for its functions, which go straight into the program.
    ExprVec imports;
    VEC(const Stmt *) constants;
    VEC(KernelSyntax *) kernels;

    void *scanner;
    int offset, line;
    Span comment;        // where the open comment began
    Span token, earlier; // the last two tokens
    int errors;
    ExprVec targets, calls; // of the function being parsed
} Parser;

typedef struct {
    Expr *first, *last;
} ExprList;

typedef struct {
    Stmt *first, *last;
} StmtList;

typedef struct {
    Declaration *first, *last;
} DeclarationList;

// Parses parser->source. In scanner.l.
bool parser_parse(Parser *parser);

void parser_error(Parser *parser, Span span, const char *format, ...) DIAG_FORMAT;
// Moves past the next `length` bytes, which hold no line end.
Span parser_advance(Parser *parser, int length);
Span span_join(Span first, Span last);

Expr *parser_literal(Parser *parser, Span span);
Expr *parser_text(Parser *parser, Span span);
void parser_stray_character(Parser *parser, Span span);
// Reads all of `text` as an optionally signed literal. False if it is none, or is too large.
bool parse_number(const char *text, bool *is_float, Scalar *number);

Expr *parser_expr(Parser *parser, ExprKind kind, Span span, Expr *left, Expr *right);
Expr *parser_named(Parser *parser, ExprKind kind, Span span, const Symbol *symbol, Expr *left);
Expr *parser_operator(Parser *parser, Span span, Operator op, Expr *left, Expr *right);
Stmt *parser_stmt(Parser *parser, StmtKind kind, Span span, Expr *targets, Expr *values);
Stmt *parser_assignment(Parser *parser, Span span, Operator op, Expr *targets, Expr *values);
// A call, or `continue`, which is a name everywhere else.
Stmt *parser_lone_expression(Parser *parser, Span span, Expr *expr);
Declaration *parser_declaration(Parser *parser, Span span, const Symbol *symbol, Expr *values);
// Words such as `in` and `out` are names to the scanner, so that programs may use them as names.
void parser_expect_word(Parser *parser, Span span, const Symbol *found, const char *word);
ArgumentMode parser_mode(Parser *parser, Span span, const Symbol *word);
void parser_function(Parser *parser, Span span, const Symbol *symbol, Declaration *parameters,
                     Stmt *body);
void parser_kernel(Parser *parser, KernelSyntax kernel);

#define LIST_APPEND(list, item)                                                                    \
    ((list).last = *((list).last ? &(list).last->next : &(list).first) = (item))

#endif
