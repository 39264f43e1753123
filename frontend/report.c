// The checker's errors and warnings, and the limits that end it early.
#include "frontend/checker.h"

enum { CALLS_SHOWN = 4 };

static const char *format_message(Checker *c, const char *format, va_list arguments) {
    Text text = {.arena = c->scratch};
    text_vprintf(&text, format, arguments);
    return text_string(&text);
}

// A function is checked at each call, but its message is worth showing only once.
static bool is_listed(const Spans *spans, Span span) {
    for (int i = 0; span.source && i < spans->count; i++) {
        Span seen = spans->items[i];
        if (seen.source == span.source && seen.offset == span.offset && seen.length == span.length)
            return true;
    }
    return false;
}

static void note_calls(Checker *c) {
    int shown = 0;
    for (const Frame *f = c->frame; f && f->function && shown++ < CALLS_SHOWN; f = f->caller)
        diag_note(c->diags, f->call, "in this call of '%s'", f->function->symbol->text);
}

static void report(Checker *c, Span span, const char *format, va_list arguments) {
    c->failed = true;
    c->steps += 16; // for the description that the caller made
    c->last_shown = !c->stopped && !is_listed(&c->errors, span);
    if (!c->last_shown) return;
    diag_error(c->diags, span, "%s", format_message(c, format, arguments));
    note_calls(c);
    PUSH(c->scratch, c->errors, span);
    c->stopped = c->errors.count == MAX_ERRORS;
}

void warn(Checker *c, const char *format, ...) {
    c->last_shown = c->warnings.count < MAX_ERRORS && !is_listed(&c->warnings, c->b.span);
    if (!c->last_shown) return;
    va_list arguments;
    va_start(arguments, format);
    diag_warning(c->diags, c->b.span, "%s", format_message(c, format, arguments));
    va_end(arguments);
    note_calls(c);
    PUSH(c->scratch, c->warnings, c->b.span);
}

Value fail(Checker *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(c, c->b.span, format, arguments);
    va_end(arguments);
    return ERROR_VALUE;
}

Value fail_at(Checker *c, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(c, span, format, arguments);
    va_end(arguments);
    return ERROR_VALUE;
}

void help(Checker *c, const char *format, ...) {
    if (!c->last_shown) return;
    va_list arguments;
    va_start(arguments, format);
    diag_help(c->diags, "%s", format_message(c, format, arguments));
    va_end(arguments);
}

void offer(Checker *c, const Suggestion *suggestion) {
    if (c->last_shown) suggestion_offer(suggestion, c->diags);
}

bool enter(Checker *c, Span span, Span *outer) {
    if (c->stopped) return false;
    if (c->depth == MAX_NESTING) {
        fail_at(c, span, "the program nests deeper than the limit of %d", MAX_NESTING);
    } else if (c->b.kernel->op_count > MAX_OPERATIONS) {
        fail_at(c, span, "inlined and unrolled, the kernel is over the limit of %d operations",
                MAX_OPERATIONS);
    } else if (++c->steps > MAX_CHECK_STEPS) {
        fail_at(c, span, "inlined and unrolled, the kernel is over the limit of %d steps to check",
                MAX_CHECK_STEPS);
    } else {
        c->depth++;
        *outer = c->b.span;
        c->b.span = span;
        return true;
    }
    c->stopped = true;
    return false;
}

void leave(Checker *c, Span outer) {
    c->depth--;
    c->b.span = outer;
}
