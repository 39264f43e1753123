/* The grammar of a .tile file. */
%require "3.6"
%define api.pure full
%define api.prefix {tile_yy}
%define api.token.prefix {TOKEN_}
%define api.value.type union
%define api.location.type {Span}
%define parse.error custom
%define parse.lac full
%locations
%param {Parser *parser}
%expect 0

%code requires {
#include "frontend/syntax.h"
}

%code provides {
int parser_next_token(TILE_YYSTYPE *value, Span *span, Parser *parser);
}

%code {
#include "frontend/limits.h"

#include <string.h>

#undef yylex
#define yylex parser_next_token
/* The stack never grows, so running out of memory in an action leaks nothing. */
#define YYINITDEPTH (8 * MAX_NESTING)
#define YYMAXDEPTH YYINITDEPTH
#define YYLLOC_DEFAULT(span, parts, count)                                                         \
    ((span) = (count) ? span_join(YYRHSLOC(parts, 1), YYRHSLOC(parts, count)) : YYRHSLOC(parts, 0))

#define EXPR(kind, span, left, right) parser_expr(parser, EXPR_##kind, span, left, right)
#define NAMED(kind, span, symbol, left) parser_named(parser, EXPR_##kind, span, symbol, left)
#define APPLY(op, span, left, right) parser_operator(parser, span, OPERATOR_##op, left, right)
#define STMT(kind, span, targets, values) parser_stmt(parser, STMT_##kind, span, targets, values)

/* Called only when the parser's stack is full. */
static void yyerror(const Span *span, Parser *parser, const char *message) {
    (void)message;
    parser_error(parser, *span, "the program nests deeper than the limit of %d", MAX_NESTING);
}
}

%initial-action { @$ = parser_advance(parser, 0); }

%token END 0 "the end of the file"
%token BREAK "'break'" ELSE "'else'" FN "'fn'" FOR "'for'" IF "'if'" IMPORT "'import'"
%token KERNEL "'kernel'" LET "'let'" REQUIRE "'require'" RETURN "'return'" SHARED "'shared'"
%token VAR "'var'" WHILE "'while'"
%token RANGE "'..'" SLICE "'+:'" SHL SHR EQ NE LE GE BOTH EITHER
%token <const Symbol *> NAME "a name" FLAG /* a name that is also a loop's clause by itself */
%token <Expr *> NUMBER "a number" TEXT "text in quotes"
%token <Operator> UPDATE "'+='"

%type <const Symbol *> word
%type <Expr *> expr postfix primary name simple index call_argument clause_argument clause
%type <Expr *> annotation initial condition
%type <ExprList> exprs names simples indices call_arguments some_call_arguments
%type <ExprList> clause_arguments clauses loop_clauses
%type <Stmt *> block statement let if otherwise
%type <StmtList> statements
%type <Declaration *> parameter argument function_parameter
%type <DeclarationList> parameters some_parameters arguments some_arguments
%type <DeclarationList> function_parameters some_function_parameters

%right '?' ':'
%left EITHER
%left BOTH
%left '|'
%left '^'
%left '&'
%left EQ NE
%left '<' '>' LE GE
%left SHL SHR
%left '+' '-'
%left '*' '/' '%' '@'
%precedence UNARY

%%

file: %empty
    | file item { parser->targets = parser->calls = (ExprVec){0}; }
    ;

item: IMPORT TEXT ';' { PUSH(parser->arena, parser->imports, $2); }
    | let { PUSH(parser->arena, parser->constants, $1); }
    | FN word '(' function_parameters ')' block { parser_function(parser, @2, $2, $4.first, $6); }
    | KERNEL word parameters '(' arguments ')' clauses block {
          parser_kernel(parser, (KernelSyntax){.symbol = $2, .span = @2, .parameters = $3.first,
                                               .arguments = $5.first, .clauses = $7.first,
                                               .body = $8});
      }
    | KERNEL word '=' name parameters ';' {
          parser_kernel(parser, (KernelSyntax){.symbol = $2, .span = @2, .base = $4,
                                               .parameters = $5.first});
      }
    | error block
    ;

comma: %empty | ',';

function_parameters: %empty { $$ = (DeclarationList){0}; } | some_function_parameters comma;
some_function_parameters
    : function_parameter { $$ = (DeclarationList){$1, $1}; }
    | some_function_parameters ',' function_parameter { $$ = $1; LIST_APPEND($$, $3); }
    ;
function_parameter: word initial { $$ = parser_declaration(parser, @1, $1, $2); } | argument;

parameters
    : %empty { $$ = (DeclarationList){0}; }
    | '<' '>' { $$ = (DeclarationList){0}; }
    | '<' some_parameters comma '>' { $$ = $2; }
    ;
some_parameters
    : parameter { $$ = (DeclarationList){$1, $1}; }
    | some_parameters ',' parameter { $$ = $1; LIST_APPEND($$, $3); }
    ;
parameter
    : word { $$ = parser_declaration(parser, @1, $1, NULL); }
    | word '=' simple { $$ = parser_declaration(parser, @1, $1, $3); }
    | word word '{' simples comma '}' {
          parser_expect_word(parser, @2, $2, "in");
          $$ = parser_declaration(parser, @1, $1, $4.first);
          $$->is_set = true;
      }
    ;
simples: simple { $$ = (ExprList){$1, $1}; } | simples ',' simple { $$ = $1; LIST_APPEND($$, $3); };
/* Anything more could hold the '>' that ends the parameters. */
simple
    : NUMBER
    | name
    | '-' simple { $$ = APPLY(NEGATE, @$, $2, NULL); }
    | '+' simple { $$ = APPLY(PLUS, @$, $2, NULL); }
    | '(' expr ')' { $$ = $2; }
    ;

arguments: %empty { $$ = (DeclarationList){0}; } | some_arguments comma;
some_arguments
    : argument { $$ = (DeclarationList){$1, $1}; }
    | some_arguments ',' argument { $$ = $1; LIST_APPEND($$, $3); }
    ;
argument
    : word ':' postfix condition {
          $$ = parser_declaration(parser, @1, $1, NULL);
          $$->type = $3, $$->condition = $4;
      }
    | word word ':' postfix condition {
          $$ = parser_declaration(parser, @2, $2, NULL);
          $$->mode = parser_mode(parser, @1, $1), $$->type = $4, $$->condition = $5;
      }
    ;
condition: %empty { $$ = NULL; } | IF expr { $$ = $2; };

clauses: %empty { $$ = (ExprList){0}; } | clauses clause { $$ = $1; LIST_APPEND($$, $2); };
clause: word '(' clause_arguments comma ')' { $$ = NAMED(CLAUSE, @1, $1, NULL); $$->right = $3.first; };
clause_arguments
    : clause_argument { $$ = (ExprList){$1, $1}; }
    | clause_arguments ',' clause_argument { $$ = $1; LIST_APPEND($$, $3); }
    ;
clause_argument: expr | word ':' expr { $$ = NAMED(LABELLED, @1, $1, $3); };
/* `step s` and `pipeline(n)` alike. */
loop_clauses
    : %empty { $$ = (ExprList){0}; }
    | loop_clauses NAME expr {
          $$ = $1;
          LIST_APPEND($$, NAMED(CLAUSE, @2, $2, NULL))->right = $3;
      }
    | loop_clauses FLAG { $$ = $1; LIST_APPEND($$, NAMED(CLAUSE, @2, $2, NULL)); }
    ;

block: '{' statements '}' { $$ = $2.first; } | '{' statements error '}' { $$ = NULL; };
statements
    : %empty { $$ = (StmtList){0}; }
    | statements statement { $$ = $1; LIST_APPEND($$, $2); }
    | statements ';'
    | statements error ';' { $$ = $1; yyerrok; }
    | statements error block
    ;

statement
    : let
    | VAR name annotation initial ';' { $$ = STMT(VAR, @$, $2, $4); $$->type = $3; }
    | SHARED name ':' postfix clauses initial ';' {
          $$ = STMT(SHARED, @$, $2, $6);
          $$->type = $4, $$->clauses = $5.first;
      }
    | exprs '=' exprs ';' { $$ = parser_assignment(parser, @$, OPERATOR_NONE, $1.first, $3.first); }
    | expr UPDATE expr ';' { $$ = parser_assignment(parser, @$, $2, $1, $3); }
    | expr ';' { $$ = parser_lone_expression(parser, @$, $1); }
    | FOR name word expr RANGE expr loop_clauses block {
          parser_expect_word(parser, @3, $3, "in");
          $4->next = $6;
          $$ = STMT(FOR, span_join(@1, @6), $2, $4);
          $$->clauses = $7.first, $$->body = $8;
      }
    | WHILE expr block { $$ = STMT(WHILE, span_join(@1, @2), NULL, $2); $$->body = $3; }
    | if
    | block { $$ = STMT(BLOCK, @$, NULL, NULL); $$->body = $1; }
    | BREAK ';' { $$ = STMT(BREAK, @1, NULL, NULL); }
    | RETURN ';' { $$ = STMT(RETURN, @1, NULL, NULL); }
    | RETURN exprs ';' { $$ = STMT(RETURN, @$, NULL, $2.first); }
    | REQUIRE expr ';' { $$ = STMT(REQUIRE, @$, NULL, $2); }
    | REQUIRE expr ',' TEXT ';' { $2->next = $4; $$ = STMT(REQUIRE, @$, NULL, $2); }
    ;
let: LET names annotation '=' exprs ';' { $$ = STMT(LET, @$, $2.first, $5.first); $$->type = $3; };
names: name { $$ = (ExprList){$1, $1}; } | names ',' name { $$ = $1; LIST_APPEND($$, $3); };
annotation: %empty { $$ = NULL; } | ':' postfix { $$ = $2; };
initial: %empty { $$ = NULL; } | '=' expr { $$ = $2; };
if: IF expr block otherwise {
        $$ = STMT(IF, span_join(@1, @2), NULL, $2);
        $$->body = $3, $$->otherwise = $4;
    };
otherwise: %empty { $$ = NULL; } | ELSE block { $$ = $2; } | ELSE if { $$ = $2; };

exprs: expr { $$ = (ExprList){$1, $1}; } | exprs ',' expr { $$ = $1; LIST_APPEND($$, $3); };
expr: postfix
    | '-' expr %prec UNARY { $$ = APPLY(NEGATE, @$, $2, NULL); }
    | '+' expr %prec UNARY { $$ = APPLY(PLUS, @$, $2, NULL); }
    | '~' expr %prec UNARY { $$ = APPLY(INVERT, @$, $2, NULL); }
    | '!' expr %prec UNARY { $$ = APPLY(NOT, @$, $2, NULL); }
    | expr '*' expr { $$ = APPLY(MUL, @$, $1, $3); }
    | expr '/' expr { $$ = APPLY(DIV, @$, $1, $3); }
    | expr '%' expr { $$ = APPLY(MOD, @$, $1, $3); }
    | expr '@' expr { $$ = APPLY(PRODUCT, @$, $1, $3); }
    | expr '+' expr { $$ = APPLY(ADD, @$, $1, $3); }
    | expr '-' expr { $$ = APPLY(SUB, @$, $1, $3); }
    | expr SHL expr { $$ = APPLY(SHL, @$, $1, $3); }
    | expr SHR expr { $$ = APPLY(SHR, @$, $1, $3); }
    | expr '<' expr { $$ = APPLY(LT, @$, $1, $3); }
    | expr '>' expr { $$ = APPLY(GT, @$, $1, $3); }
    | expr LE expr { $$ = APPLY(LE, @$, $1, $3); }
    | expr GE expr { $$ = APPLY(GE, @$, $1, $3); }
    | expr EQ expr { $$ = APPLY(EQ, @$, $1, $3); }
    | expr NE expr { $$ = APPLY(NE, @$, $1, $3); }
    | expr '&' expr { $$ = APPLY(AND, @$, $1, $3); }
    | expr '^' expr { $$ = APPLY(XOR, @$, $1, $3); }
    | expr '|' expr { $$ = APPLY(OR, @$, $1, $3); }
    | expr BOTH expr { $$ = APPLY(BOTH, @$, $1, $3); }
    | expr EITHER expr { $$ = APPLY(EITHER, @$, $1, $3); }
    | expr '?' expr ':' expr { $3->next = $5; $$ = EXPR(CHOICE, @$, $1, $3); }
    ;
postfix
    : primary
    | postfix '(' call_arguments ')' { $$ = EXPR(CALL, @$, $1, $3.first); }
    | postfix '[' indices comma ']' { $$ = EXPR(INDEX, @$, $1, $3.first); }
    | postfix '.' word { $$ = NAMED(MEMBER, @$, $3, $1); }
    ;
primary
    : NUMBER
    | TEXT
    | name
    | '(' expr ')' { $$ = $2; }
    | '(' expr ',' exprs ')' { $2->next = $4.first; $$ = EXPR(LIST, @$, NULL, $2); }
    | '[' exprs comma ']' { $$ = EXPR(LIST, @$, NULL, $2.first); }
    ;
word: NAME | FLAG;
name: word { $$ = NAMED(NAME, @1, $1, NULL); };

call_arguments: %empty { $$ = (ExprList){0}; } | some_call_arguments comma;
some_call_arguments
    : call_argument { $$ = (ExprList){$1, $1}; }
    | some_call_arguments ',' call_argument { $$ = $1; LIST_APPEND($$, $3); }
    ;
call_argument: expr | word '=' expr { $$ = NAMED(LABELLED, @$, $1, $3); };

indices: index { $$ = (ExprList){$1, $1}; } | indices ',' index { $$ = $1; LIST_APPEND($$, $3); };
index
    : expr
    | ':' { $$ = EXPR(WHOLE, @$, NULL, NULL); }
    | expr SLICE expr { $$ = EXPR(SLICE, @$, $1, $3); }
    | expr SLICE expr NAME expr {
          parser_expect_word(parser, @4, $4, "step");
          $3->next = $5;
          $$ = EXPR(SLICE, @$, $1, $3);
      }
    | expr RANGE expr { $$ = EXPR(RANGE, @$, $1, $3); }
    | expr RANGE { $$ = EXPR(RANGE, @$, $1, NULL); }
    | RANGE expr { $$ = EXPR(RANGE, @$, NULL, $2); }
    | expr ':' expr {
          parser_error(parser, @2, "write 'start +: size' for a tile, or 'low .. high' for a view");
          $$ = $1;
      }
    ;

%%

/* The expected tokens in a few words. Operators, which may follow any expression, are left out. */
static const char *describe_expected(const yypcontext_t *context, Parser *parser, bool *semicolon) {
    yysymbol_kind_t kinds[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, kinds, YYNTOKENS);
    bool may[YYNTOKENS] = {false};
    for (int i = 0; i < count; i++) may[kinds[i]] = true;
    if (may[YYSYMBOL_WHILE]) return "a statement or '}'";
    if (may[YYSYMBOL_KERNEL]) return "'kernel', 'fn', 'let' or 'import'";
    if (may[YYSYMBOL_NUMBER]) return "an expression";

    const char *closers = "';' ')' ']' '{' ',' '=' '..'", *names[YYNTOKENS];
    bool after_operand = may[YYTRANSLATE('.')];
    int shown = 0;
    for (int i = 0; i < count; i++)
        if (after_operand ? strstr(closers, yysymbol_name(kinds[i])) != NULL : kinds[i] != YYSYMBOL_FLAG)
            names[shown++] = yysymbol_name(kinds[i]);
    *semicolon = may[YYTRANSLATE(';')];
    if (*semicolon && (may[YYSYMBOL_EQ] || shown == 1)) return "';'";
    Text text = {.arena = parser->arena};
    for (int i = 0; i < shown; i++)
        text_printf(&text, "%s%s", !i ? "" : i + 1 < shown ? ", " : " or ", names[i]);
    return shown ? text_string(&text) : "an operator";
}

static int yyreport_syntax_error(const yypcontext_t *context, Parser *parser) {
    yysymbol_kind_t found = yypcontext_token(context);
    Span span = parser->token, earlier = parser->earlier;
    bool semicolon = false;
    const char *expected = describe_expected(context, parser, &semicolon);
    const char *what = found == YYSYMBOL_YYEOF
                           ? yysymbol_name(found)
                           : arena_printf(parser->arena, "'%s'", span_excerpt(parser->arena, span));
    /* What is missing at the end of a line is shown there, not on the next line. */
    if (earlier.source && (found == YYSYMBOL_YYEOF || (semicolon && earlier.line < span.line)))
        span = (Span){earlier.source, earlier.offset + earlier.length, 1, earlier.line};
    parser_error(parser, span, "expected %s before %s", expected, what);
    return 0;
}
