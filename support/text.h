// A growing string in an arena.
#ifndef TILEC_SUPPORT_TEXT_H
#define TILEC_SUPPORT_TEXT_H

#include "support/arena.h"

#include <stdarg.h>

// Start one as `Text text = {.arena = arena};`.
typedef struct {
    Arena *arena;
    char *chars;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_printf(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(Text *text, const char *format, va_list arguments);
// NUL-terminated; "" if nothing was added.
const char *text_string(const Text *text);

#endif
