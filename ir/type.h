// Element types, tile types and constants.
#ifndef TILEC_IR_TYPE_H
#define TILEC_IR_TYPE_H

#include "support/arena.h"

#include <stdint.h>

enum { MAX_RANK = 6 };

typedef enum {
    ELEM_NONE, // the type of a statement
    ELEM_F16,
    ELEM_BF16,
    ELEM_F32,
    ELEM_E4M3,
    ELEM_E5M2,
    ELEM_I8,
    ELEM_U8,
    ELEM_I16,
    ELEM_U16,
    ELEM_I32,
    ELEM_U32,
    ELEM_I64,
    ELEM_BOOL, // a byte in memory; any but 0 reads as true
    ELEM_COUNT
} Elem;

const char *elem_name(Elem elem);
// ELEM_NONE if there is no such type.
Elem elem_named(const char *name);
int elem_bytes(Elem elem);
bool elem_is_float(Elem elem);
bool elem_is_fp8(Elem elem);
// The integer type of the same width, unsigned where there is one.
Elem elem_of_bits(Elem elem);
// Not bool.
bool elem_is_integer(Elem elem);
bool elem_is_signed(Elem elem);

// One value: `f` for float types, else `i`. It is always one that its type holds exactly.
typedef union {
    int64_t i;
    double f;
} Scalar;

// To and from the little-endian bits that memory holds.
uint64_t scalar_to_bits(Elem elem, Scalar value);
Scalar scalar_from_bits(Elem elem, uint64_t bits);

typedef struct Layout Layout;

// Rank 0 is a scalar.
typedef struct {
    Elem elem;
    int rank;
    int shape[MAX_RANK];
    const Layout *layout; // set on every tile by layout inference
} Type;

Type type_scalar(Elem elem);
Type type_with_elem(Type type, Elem elem);
Type type_without_axis(Type type, int axis);
// With an axis of `count` before `axis`, which keeps what is left of its size.
Type type_split_axis(Type type, int axis, int count);
// With one axis.
Type type_flattened(Type type);
int64_t type_elements(Type type);
bool type_same_shape(Type a, Type b);
// "f16[128, 64]"
const char *type_string(Arena *arena, Type type);

#endif
