// Where each element of a buffer lies in LDS. The position on each axis is split into digits, as in
// a register layout, and each digit has a pitch; then the address bits may be XORed together.
//
// Rows have one digit an axis. Skewing a bit of the row number, by a pitch of its own, just over
// a multiple of the banks' width, spreads the lanes that differ in that bit over the banks. That
// costs a few bytes, and unlike an XOR keeps every address a thread's base plus a constant.
#ifndef TILEC_IR_SHARED_LAYOUT_H
#define TILEC_IR_SHARED_LAYOUT_H

#include "ir/ir.h"
#include "ir/layout.h"

enum {
    SWIZZLE_SHIFTS = 17,
    MAX_SKEWED_BITS = 6,
    LINE_BITS = 7, // a line has every bank once
    LINE_BYTES = 1 << LINE_BITS,
    MAX_BUFFER_BYTES = 1 << 26, // far beyond any LDS, and safe to add up
};

typedef struct {
    int axis, stride;
    int size;  // 0 for an axis's highest digit, which takes all that is left
    int pitch; // in bytes
} SharedDigit;

struct SharedLayout {
    int inner; // the axis whose neighbours are neighbours in memory
    int count;
    SharedDigit digits[MAX_RANK + 2 * MAX_SKEWED_BITS];
    // An offset x becomes x ^ (x >> s & swizzle[s]), for every s > 0 at once.
    int swizzle[SWIZZLE_SHIFTS];
    int bytes; // of one version
};

// The bit worth `stride` on `axis`, with a pitch of `skew` bytes more than whole lines.
typedef struct {
    int axis, stride, skew;
} SkewedBit;

// `inner` innermost, in rows of `row` elements, then the other axes in C order, then the skewed
// bits.
SharedLayout shared_layout_rows(Type type, int inner, int row, const SkewedBit *bits,
                                int bit_count);
int shared_offset(const SharedLayout *layout, const Position *position);
// The address bits that the swizzle may flip.
int shared_swizzled_bits(const SharedLayout *layout);
// The longest aligned run of bytes, up to `limit`, that stays aligned and in order.
int shared_vector_bytes(const SharedLayout *layout, int limit);

// Of all of its versions.
static inline int buffer_bytes(const Memory *buffer) {
    return buffer->versions * buffer->layout->bytes;
}

static inline bool buffers_overlap(const Memory *x, const Memory *y) {
    return x->offset < y->offset + buffer_bytes(y) && y->offset < x->offset + buffer_bytes(x);
}

#endif
