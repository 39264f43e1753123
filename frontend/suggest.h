// "Did you mean": the known name that is closest to a misspelt one.
#ifndef TILEC_FRONTEND_SUGGEST_H
#define TILEC_FRONTEND_SUGGEST_H

#include "support/diag.h"

// Start one as `Suggestion suggestion = {.wanted = name};`.
typedef struct {
    const char *wanted, *best;
    int distance, considered;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *name);
// Adds a help line if some name was close enough.
void suggestion_offer(const Suggestion *suggestion, Diagnostics *diags);

#endif
