#include "frontend/ast.h"

#include <string.h>

enum { BUCKETS = 4096, EXCERPT_BYTES = 60 };

const Symbol *symbol_intern(Arena *arena, SymbolTable *table, const char *text, size_t length) {
    if (!table->buckets) table->buckets = NEW_ARRAY(arena, Symbol *, BUCKETS);
    uint32_t hash = 2166136261U; // FNV-1a
    for (size_t i = 0; i < length; i++) hash = (hash ^ (unsigned char)text[i]) * 16777619U;
    Symbol **bucket = &table->buckets[(hash ^ hash >> 16) % BUCKETS];
    for (Symbol *symbol = *bucket; symbol; symbol = symbol->next_in_bucket)
        if (strncmp(symbol->text, text, length) == 0 && !symbol->text[length]) return symbol;
    Symbol *symbol = NEW(arena, Symbol);
    *symbol = (Symbol){arena_strndup(arena, text, length), table->count++, *bucket};
    return *bucket = symbol;
}

int expr_count(const Expr *first) {
    int count = 0;
    for (; first; first = first->next) count++;
    return count;
}

int declaration_count(const Declaration *first) {
    int count = 0;
    for (; first; first = first->next) count++;
    return count;
}

const Symbol *expr_root(const Expr *place) {
    while (place->kind == EXPR_INDEX || place->kind == EXPR_LABELLED ||
           (place->kind == EXPR_MEMBER && strcmp(place->symbol->text, "T") == 0))
        place = place->left;
    return place->kind == EXPR_NAME ? place->symbol : NULL;
}

const char *span_excerpt(Arena *arena, Span span) {
    const char *text = span.source->text + span.offset;
    int length = 0;
    while (length < span.length && text[length] != '\n' &&
           (length < EXCERPT_BYTES || (text[length] & 0xC0) == 0x80))
        length++;
    return arena_printf(arena, "%.*s%s", length, text, length < span.length ? "..." : "");
}
