// Where each element of a buffer lies in LDS: a pitch for each axis, then an XOR of address bits.
#ifndef TILEC_IR_SHARED_LAYOUT_H
#define TILEC_IR_SHARED_LAYOUT_H

#include "ir/ir.h"
#include "ir/layout.h"

enum { SWIZZLE_SHIFTS = 17 };

struct SharedLayout {
    int inner;           // the axis whose neighbours are neighbours in memory
    int pitch[MAX_RANK]; // in bytes
    // An offset x becomes x ^ (x >> s & swizzle[s]), for every s > 0 at once.
    int swizzle[SWIZZLE_SHIFTS];
    int bytes; // of one version
};

// `inner` innermost, in rows of `row` elements, then the other axes in C order.
SharedLayout shared_layout_rows(Type type, int inner, int row);
int shared_swizzle(const SharedLayout *layout, int offset);
// The address bits that the swizzle may flip.
int shared_swizzled_bits(const SharedLayout *layout);
// Before the swizzle.
int shared_plain_offset(const SharedLayout *layout, const Position *position);
// The longest aligned run of bytes, up to `limit`, that stays aligned and in order.
int shared_vector_bytes(const SharedLayout *layout, int limit);

#endif
