// Making the errors that tilec.h returns.
#ifndef TILEC_RUNTIME_ERROR_H
#define TILEC_RUNTIME_ERROR_H

#include "runtime/tilec.h"
#include "support/diag.h"

// "error: ...\n". Never NULL.
tilec_error *error_new(tilec_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
// `lines` as they are.
tilec_error *error_from_lines(tilec_error_kind kind, const char *lines)
    __attribute__((returns_nonnull));
// Adds to the message as it is, and returns the error that replaces `error`.
tilec_error *error_append(tilec_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
// A refused program, or an internal fault if the messages tell of one.
tilec_error *error_from_diagnostics(const Diagnostics *diags) __attribute__((returns_nonnull));
tilec_error *error_null_argument(const char *function) __attribute__((returns_nonnull));
// "cannot VERB 'PATH': ...", with the cause in errno.
tilec_error *error_from_file(const char *verb, const char *path) __attribute__((returns_nonnull));
tilec_error *error_out_of_memory(void) __attribute__((returns_nonnull));

// Runs `work` under the arena's guard.
tilec_error *error_guard(Arena *arena, tilec_error *(*work)(Arena *, void *), void *context);
// The same in an arena that lasts only for the call.
tilec_error *error_guard_briefly(tilec_error *(*work)(Arena *, void *), void *context);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        tilec_error *tried = (call);                                                               \
        if (tried) return tried;                                                                   \
    } while (0)

#endif
