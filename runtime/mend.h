// Editing assembly so that it is free of the hazards that sim_scan_hazards finds.
#ifndef TILEC_RUNTIME_MEND_H
#define TILEC_RUNTIME_MEND_H

#include "support/arena.h"

// Puts a VALU instruction after each WMMA.
const char *mend_wmma_chains(Arena *arena, const char *assembly);

// Splits each of the first `count` dual-issue pairs that `hazardous` marks into two instructions.
const char *mend_pairs(Arena *arena, const char *assembly, const bool *hazardous, size_t count);

#endif
