// Source places and the messages that point at them.
#ifndef TILEC_SUPPORT_DIAG_H
#define TILEC_SUPPORT_DIAG_H

#include "support/text.h"

typedef struct {
    const char *path;
    const char *text; // UTF-8 with LF line ends, NUL-terminated
    size_t length;
} Source;

// All zeroes is no place.
typedef struct {
    const Source *source;
    int offset, length; // in bytes
    int line;           // from 1
} Span;

// Start one as `Diagnostics diags = {.text.arena = arena};`.
typedef struct {
    Text text; // every message so far, rendered
    int errors, warnings;
} Diagnostics;

#define DIAG_FORMAT __attribute__((format(printf, 3, 4)))
// Returns false, so that a failing function can end with it.
bool diag_error(Diagnostics *diags, Span span, const char *format, ...) DIAG_FORMAT;
void diag_warning(Diagnostics *diags, Span span, const char *format, ...) DIAG_FORMAT;
void diag_note(Diagnostics *diags, Span span, const char *format, ...) DIAG_FORMAT;
// A fix for the message before it.
void diag_help(Diagnostics *diags, const char *format, ...) __attribute__((format(printf, 2, 3)));
// A fault of tilec's own, found in or after `stage`. Returns false.
bool diag_internal(Diagnostics *diags, const char *stage, const char *format, ...) DIAG_FORMAT;

#endif
