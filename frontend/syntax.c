#include "frontend/syntax.h"

#include "frontend/limits.h"
#include "support/encoding.h"
#include "support/format.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void parser_error(Parser *parser, Span span, const char *format, ...) {
    if (parser->errors++ >= MAX_ERRORS) return;
    Text message = {.arena = parser->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    diag_error(parser->diags, span, "%s", text_string(&message));
}

Span parser_advance(Parser *parser, int length) {
    parser->offset += length;
    return (Span){parser->source, parser->offset - length, length, parser->line};
}

Span span_join(Span first, Span last) {
    first.length = last.offset + last.length - first.offset;
    return first;
}

bool parse_number(const char *text, bool *is_float, Scalar *number) {
    bool negative = *text == '-';
    const char *digits = text + (negative || *text == '+');
    bool is_hex = digits[0] == '0' && (digits[1] == 'x' || digits[1] == 'X');
    *is_float = !is_hex && strpbrk(digits, ".eE");
    if (!*digits || !strchr("0123456789.", *digits)) return false;
    char *end;
    if (*is_float) {
        number->f = parse_f32(text, &end);
        return !*end && isfinite(number->f);
    }
    errno = 0;
    uint64_t magnitude = strtoull(digits, &end, is_hex ? 16 : 10);
    number->i = (int64_t)(negative ? 0 - magnitude : magnitude);
    return !*end && !errno && (is_hex || magnitude <= (uint64_t)INT64_MAX + negative);
}

Expr *parser_literal(Parser *parser, Span span) {
    Expr *expr = parser_expr(parser, EXPR_INTEGER, span, NULL, NULL);
    char *text = arena_strndup(parser->arena, span.source->text + span.offset, (size_t)span.length);
    bool is_float;
    if (!parse_number(text, &is_float, &expr->number))
        parser_error(parser, span, "this number is too large for %s", is_float ? "f32" : "i64");
    if (is_float) expr->kind = EXPR_FLOAT;
    return expr;
}

Expr *parser_text(Parser *parser, Span span) {
    static const char escapes[] = "nt\\\"", meanings[] = "\n\t\\\"";
    const char *from = span.source->text + span.offset + 1, *end = from + span.length - 2;
    char *to = arena_alloc(parser->arena, (size_t)span.length);
    Expr *expr = parser_expr(parser, EXPR_TEXT, span, NULL, NULL);
    expr->text = to;
    for (; from < end; from++) {
        if (*from != '\\') {
            *to++ = *from;
            continue;
        }
        const char *escape = strchr(escapes, *++from);
        if (!escape) {
            parser_error(parser, span, "unknown escape in this text; there are \\n \\t \\\\ \\\"");
            break;
        }
        *to++ = meanings[escape - escapes];
    }
    return expr;
}

void parser_stray_character(Parser *parser, Span span) {
    Bytes text = {span.source->text + span.offset, (size_t)span.length};
    unsigned code = first_code_point(parser->arena, text);
    if (code == '#')
        parser_error(parser, span, "unexpected character '#'; comments start with //");
    else if (code > ' ' && code < 0x7F)
        parser_error(parser, span, "unexpected character '%c'", (char)code);
    else if (code == 0xFFFD)
        parser_error(parser, span, "this byte is not UTF-8; save the file as UTF-8");
    else
        parser_error(parser, span, "unexpected character U+%04X; code is plain ASCII", code);
}

Expr *parser_expr(Parser *parser, ExprKind kind, Span span, Expr *left, Expr *right) {
    Expr *expr = NEW(parser->arena, Expr);
    *expr = (Expr){.kind = kind, .span = span, .left = left, .right = right};
    if (kind == EXPR_CALL) PUSH(parser->arena, parser->calls, expr);
    return expr;
}

Expr *parser_named(Parser *parser, ExprKind kind, Span span, const Symbol *symbol, Expr *left) {
    Expr *expr = parser_expr(parser, kind, span, left, NULL);
    expr->symbol = symbol;
    return expr;
}

Expr *parser_operator(Parser *parser, Span span, Operator op, Expr *left, Expr *right) {
    Expr *expr = parser_expr(parser, right ? EXPR_BINARY : EXPR_UNARY, span, left, right);
    expr->op = op;
    return expr;
}

Stmt *parser_stmt(Parser *parser, StmtKind kind, Span span, Expr *targets, Expr *values) {
    Stmt *stmt = NEW(parser->arena, Stmt);
    *stmt = (Stmt){.kind = kind, .span = span, .targets = targets, .values = values};
    return stmt;
}

Stmt *parser_assignment(Parser *parser, Span span, Operator op, Expr *targets, Expr *values) {
    Stmt *stmt = parser_stmt(parser, STMT_ASSIGN, span, targets, values);
    stmt->op = op;
    for (const Expr *target = targets; target; target = target->next)
        PUSH(parser->arena, parser->targets, target);
    return stmt;
}

Stmt *parser_lone_expression(Parser *parser, Span span, Expr *expr) {
    if (expr->kind == EXPR_NAME && strcmp(expr->symbol->text, "continue") == 0)
        return parser_stmt(parser, STMT_CONTINUE, expr->span, NULL, NULL);
    return parser_stmt(parser, STMT_CALL, span, NULL, expr);
}

Declaration *parser_declaration(Parser *parser, Span span, const Symbol *symbol, Expr *values) {
    Declaration *declaration = NEW(parser->arena, Declaration);
    *declaration = (Declaration){.symbol = symbol, .span = span, .values = values};
    return declaration;
}

void parser_expect_word(Parser *parser, Span span, const Symbol *found, const char *word) {
    if (strcmp(found->text, word) != 0)
        parser_error(parser, span, "expected '%s', not '%s'", word, found->text);
}

ArgumentMode parser_mode(Parser *parser, Span span, const Symbol *word) {
    if (strcmp(word->text, "out") == 0) return ARGUMENT_OUT;
    if (strcmp(word->text, "inout") == 0) return ARGUMENT_INOUT;
    parser_error(parser, span, "expected 'out' or 'inout' before an argument's name, not '%s'",
                 word->text);
    return ARGUMENT_IN;
}

static void limit_declarations(Parser *parser, const Declaration *first, const char *what) {
    if (declaration_count(first) > MAX_DECLARATIONS)
        parser_error(parser, first->span, "over the limit of %d %s", MAX_DECLARATIONS, what);
}

void parser_function(Parser *parser, Span span, const Symbol *symbol, Declaration *parameters,
                     Stmt *body) {
    limit_declarations(parser, parameters, "parameters");
    Function *function = NEW(parser->arena, Function);
    *function = (Function){.symbol = symbol,
                           .span = span,
                           .number = parser->program->functions.count,
                           .parameters = parameters,
                           .body = body,
                           .targets = parser->targets,
                           .calls = parser->calls};
    PUSH(parser->arena, parser->program->functions, function);
}

void parser_kernel(Parser *parser, KernelSyntax kernel) {
    limit_declarations(parser, kernel.parameters, "parameters");
    limit_declarations(parser, kernel.arguments, "arguments");
    KernelSyntax *copy = arena_copy(parser->arena, &kernel, sizeof kernel);
    PUSH(parser->arena, parser->kernels, copy);
}
