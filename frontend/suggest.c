#include "frontend/suggest.h"

#include "support/basics.h"

#include <string.h>

enum { LONGEST_NAME = 32, MOST_NAMES = 2000 };

// Edits from `a` to `b`, where a swap of neighbours is one edit and a change of case is none.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int table[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) table[i][0] = i;
    for (int j = 0; j <= b_length; j++) table[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int best = table[i - 1][j - 1] + ((a[i - 1] | 0x20) != (b[j - 1] | 0x20));
            best = min_int(best, min_int(table[i - 1][j], table[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_int(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    }
    return table[a_length][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *name) {
    int wanted = (int)strnlen(suggestion->wanted, LONGEST_NAME + 1);
    int length = (int)strnlen(name, LONGEST_NAME + 1);
    if (wanted > LONGEST_NAME || length > LONGEST_NAME || suggestion->considered++ > MOST_NAMES)
        return;
    int distance = edit_distance(suggestion->wanted, wanted, name, length);
    if (distance > max_int(wanted, length) / 3) return;
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = name;
    suggestion->distance = distance;
}

void suggestion_offer(const Suggestion *suggestion, Diagnostics *diags) {
    if (suggestion->best) diag_help(diags, "did you mean '%s'?", suggestion->best);
}
