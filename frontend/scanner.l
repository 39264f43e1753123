/* The tokens of a .tile file. The text is already UTF-8 with LF line ends and no NUL. */
%option reentrant bison-bridge bison-locations prefix="tile_yy" extra-type="Parser *"
%option 8bit never-interactive nodefault noinput nounput noyywrap nounistd
%option noyyalloc noyyrealloc noyyfree

%top{
#include "frontend/limits.h"
#include "frontend/parser.h"
}

%{
#define YYSTYPE TILE_YYSTYPE
#define YYLTYPE TILE_YYLTYPE
#define YY_DECL static int scan(YYSTYPE *yylval_param, YYLTYPE *yylloc_param, yyscan_t yyscanner)
#define YY_USER_ACTION *yylloc = parser_advance(yyextra, yyleng);
/* flex's own handler would end the process. */
#define YY_FATAL_ERROR(message) ((void)yy_fatal_error, arena_give_up(yyget_extra(yyscanner)->arena))
#define ASSIGN(operator) return yylval->TOKEN_UPDATE = (operator), TOKEN_UPDATE
#define REFUSE(...) return parser_error(yyextra, *yylloc, __VA_ARGS__), TOKEN_TILE_YYerror
%}

%x COMMENT

EXPONENT [eE][-+]?[0-9]+
NUMBER   ([0-9]+|[0-9]*"."[0-9]+){EXPONENT}?|0[xX][0-9a-fA-F]+
TEXT     \"([^"\\\n]|\\.)*

%%

[ \t\f\v]+|"//".*   {}
<INITIAL,COMMENT>\n { yyextra->line++; }
"/*"                { yyextra->comment = *yylloc; BEGIN(COMMENT); }
<COMMENT>"*/"       { BEGIN(INITIAL); }
<COMMENT>[^*\n]+|"*" {}
<COMMENT><<EOF>>    { BEGIN(INITIAL); *yylloc = yyextra->comment; REFUSE("this comment has no */"); }
<INITIAL><<EOF>>    { *yylloc = parser_advance(yyextra, 0); return TOKEN_END; }

"break"   { return TOKEN_BREAK; }
"else"    { return TOKEN_ELSE; }
"fn"      { return TOKEN_FN; }
"for"     { return TOKEN_FOR; }
"if"      { return TOKEN_IF; }
"import"  { return TOKEN_IMPORT; }
"kernel"  { return TOKEN_KERNEL; }
"let"     { return TOKEN_LET; }
"require" { return TOKEN_REQUIRE; }
"return"  { return TOKEN_RETURN; }
"shared"  { return TOKEN_SHARED; }
"var"     { return TOKEN_VAR; }
"while"   { return TOKEN_WHILE; }

[A-Za-z_][A-Za-z0-9_]* {
    SymbolTable *symbols = &yyextra->program->symbols;
    yylval->TOKEN_NAME = symbol_intern(yyextra->arena, symbols, yytext, (size_t)yyleng);
    return strcmp(yytext, "unroll") && strcmp(yytext, "reverse") ? TOKEN_NAME : TOKEN_FLAG;
}

{NUMBER}              { yylval->TOKEN_NUMBER = parser_literal(yyextra, *yylloc); return TOKEN_NUMBER; }
{NUMBER}[A-Za-z0-9_]+ { REFUSE("a number takes no suffix; convert it, as in f16(1.5)"); }
[0-9]+"."/[^.0-9]     { REFUSE("a decimal point needs a digit after it"); }
{TEXT}\"              { yylval->TOKEN_TEXT = parser_text(yyextra, *yylloc); return TOKEN_TEXT; }
{TEXT}                { REFUSE("this text has no closing quote on its line"); }

"+="  { ASSIGN(OPERATOR_ADD); }
"-="  { ASSIGN(OPERATOR_SUB); }
"*="  { ASSIGN(OPERATOR_MUL); }
"/="  { ASSIGN(OPERATOR_DIV); }
"%="  { ASSIGN(OPERATOR_MOD); }
"&="  { ASSIGN(OPERATOR_AND); }
"|="  { ASSIGN(OPERATOR_OR); }
"^="  { ASSIGN(OPERATOR_XOR); }
"<<=" { ASSIGN(OPERATOR_SHL); }
">>=" { ASSIGN(OPERATOR_SHR); }
".."  { return TOKEN_RANGE; }
"+:"  { return TOKEN_SLICE; }
"<<"  { return TOKEN_SHL; }
">>"  { return TOKEN_SHR; }
"=="  { return TOKEN_EQ; }
"!="  { return TOKEN_NE; }
"<="  { return TOKEN_LE; }
">="  { return TOKEN_GE; }
"&&"  { return TOKEN_BOTH; }
"||"  { return TOKEN_EITHER; }
[-+*/%@&|^~!<>=?:;,.(){}\[\]] { return yytext[0]; }

.[\x80-\xBF]* { parser_stray_character(yyextra, *yylloc); return TOKEN_TILE_YYerror; }

%%

/* All memory is the arena's, so that running out of it leaks nothing. */
void *yyalloc(yy_size_t bytes, yyscan_t yyscanner) {
    return arena_alloc(yyget_extra(yyscanner)->arena, bytes);
}

/* flex grows only buffers that it fills itself, and it is given the whole text. */
void *yyrealloc(void *memory, yy_size_t bytes, yyscan_t yyscanner) {
    (void)memory, (void)bytes, (void)yyscanner;
    return NULL;
}

void yyfree(void *memory, yyscan_t yyscanner) {
    (void)memory, (void)yyscanner;
}

int parser_next_token(YYSTYPE *value, YYLTYPE *span, Parser *parser) {
    int kind = parser->errors < MAX_ERRORS ? scan(value, span, parser->scanner) : TOKEN_END;
    parser->earlier = parser->token;
    parser->token = *span;
    return kind;
}

bool parser_parse(Parser *parser) {
    parser->line = 1;
    yylex_init_extra(parser, &parser->scanner);
    yy_scan_bytes(parser->source->text, (int)parser->source->length, parser->scanner);
    tile_yyparse(parser);
    return parser->errors == 0;
}
