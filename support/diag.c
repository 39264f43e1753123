#include "support/diag.h"

// A longer line is shown only around the place.
enum { SHOWN_BYTES = 160 };

static bool starts_character(char byte) {
    return ((unsigned char)byte & 0xC0) != 0x80;
}

static void show_line(Text *out, const char *line, const char *place, const char *limit, int span) {
    const char *first = place - line > SHOWN_BYTES ? place - SHOWN_BYTES / 2 : line;
    while (first < place && !starts_character(*first)) first++;
    const char *end = place;
    while (end < limit && *end != '\n' && (end - place < SHOWN_BYTES || !starts_character(*end)))
        end++;
    for (const char *c = first; c < end; c++)
        text_append(out, (unsigned char)*c < ' ' && *c != '\t' ? "?" : c, 1);
    text_append(out, "\n", 1);
    for (const char *c = first; c < place; c++)
        if (starts_character(*c)) text_append(out, *c == '\t' ? "\t" : " ", 1);
    text_append(out, "^", 1);
    for (const char *c = place + 1; c < end && c - place < span; c++)
        if (starts_character(*c)) text_append(out, "~", 1);
    text_append(out, "\n", 1);
}

static void report(Diagnostics *diags, const char *kind, Span span, const char *format,
                   va_list arguments) {
    Text *out = &diags->text;
    if (!span.source) {
        text_printf(out, "%s: ", kind);
        text_vprintf(out, format, arguments);
        text_append(out, "\n", 1);
        return;
    }
    const char *text = span.source->text, *limit = text + span.source->length;
    const char *place = (size_t)span.offset < span.source->length ? text + span.offset : limit;
    const char *line = place;
    int column = 1;
    while (line > text && line[-1] != '\n') column += starts_character(*--line);
    text_printf(out, "%s:%d:%d: %s: ", span.source->path, span.line, column, kind);
    text_vprintf(out, format, arguments);
    text_append(out, "\n", 1);
    show_line(out, line, place, limit, span.length);
}

#define REPORT(kind)                                                                               \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    report(diags, kind, span, format, arguments);                                                  \
    va_end(arguments)

bool diag_error(Diagnostics *diags, Span span, const char *format, ...) {
    REPORT("error");
    diags->errors++;
    return false;
}

void diag_warning(Diagnostics *diags, Span span, const char *format, ...) {
    REPORT("warning");
    diags->warnings++;
}

void diag_note(Diagnostics *diags, Span span, const char *format, ...) {
    REPORT("note");
}

void diag_help(Diagnostics *diags, const char *format, ...) {
    Span span = {0};
    REPORT("help");
}

bool diag_internal(Diagnostics *diags, const char *stage, const char *format, ...) {
    Span span = {0};
    REPORT(arena_printf(diags->text.arena, "error: internal fault in %s", stage));
    diag_help(diags, "this is a bug in tilec; please report it with the program and the command");
    diags->errors++;
    return false;
}
