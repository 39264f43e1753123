// The handlers of the predefined functions, which the table in builtins.c names.
#ifndef TILEC_FRONTEND_BUILTINS_H
#define TILEC_FRONTEND_BUILTINS_H

#include "frontend/view.h"

enum { MOST_JOINED = 8 }; // tiles in one concat

// `code` is from the table. `arguments` has an entry for each parameter: NULL where an optional one
// is not given.
typedef Value Handler(Checker *c, Opcode code, const Expr *const *arguments);

// ---- builtins_math.c
Handler builtin_math, builtin_abs, builtin_rounding, builtin_pow, builtin_cdiv, builtin_popcount,
    builtin_truncate, builtin_random;

// ---- builtins_axes.c
Handler builtin_sum, builtin_any_or_all, builtin_extreme, builtin_along_axis, builtin_sort,
    builtin_fold;
// A negative axis counts from the last.
bool check_axis(Checker *c, const Expr *expr, Value x, int *axis);

// ---- builtins_shapes.c
Handler builtin_iota, builtin_reshape, builtin_permute, builtin_concat;

// ---- recast.c
Handler builtin_bitcast;

// ---- atomics.c
Handler builtin_atomic;

#endif
