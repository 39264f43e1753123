// Editing assembly so that the hardware runs it correctly, whichever LLVM made it.
#ifndef TILEC_RUNTIME_HAZARD_FIXES_H
#define TILEC_RUNTIME_HAZARD_FIXES_H

#include "support/arena.h"

// Adds the waits that `target` needs. On gfx12 it also gives atomics the scope of the device, and
// conversions from fp8 an encoding that reaches their register.
const char *fix_waits_and_scopes(Arena *arena, const char *target, const char *assembly);

// The rest are for the hazards that sim_scan_hazards finds.

// Puts a VALU instruction after each WMMA.
const char *fix_wmma_chains(Arena *arena, const char *assembly);

// Splits each of the first `count` dual-issue pairs that `hazardous` marks into two instructions.
const char *split_hazardous_pairs(Arena *arena, const char *assembly, const bool *hazardous,
                                  size_t count);

#endif
