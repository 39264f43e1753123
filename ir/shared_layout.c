#include "ir/shared_layout.h"

#include "support/basics.h"

SharedLayout shared_layout_rows(Type type, int inner, int row) {
    SharedLayout layout = {.inner = inner};
    layout.pitch[inner] = elem_bytes(type.elem);
    int64_t bytes = (int64_t)row * layout.pitch[inner];
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        if (axis == inner || type.shape[axis] == 1) continue;
        layout.pitch[axis] = (int)bytes;
        bytes *= type.shape[axis];
    }
    // Far beyond any LDS, and safe to add up.
    layout.bytes = bytes > 1 << 26 ? 1 << 26 : round_up((int)bytes, 16);
    return layout;
}

int shared_swizzle(const SharedLayout *layout, int offset) {
    int result = offset;
    for (int shift = 1; shift < SWIZZLE_SHIFTS; shift++)
        result ^= offset >> shift & layout->swizzle[shift];
    return result;
}

int shared_swizzled_bits(const SharedLayout *layout) {
    int bits = 0;
    for (int shift = 1; shift < SWIZZLE_SHIFTS; shift++) bits |= layout->swizzle[shift];
    return bits;
}

int shared_plain_offset(const SharedLayout *layout, const Position *position) {
    int offset = 0;
    for (int axis = 0; axis < MAX_RANK; axis++) offset += position->at[axis] * layout->pitch[axis];
    return offset;
}

int shared_vector_bytes(const SharedLayout *layout, int limit) {
    int bits = shared_swizzled_bits(layout);
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axis != layout->inner) bits |= layout->pitch[axis];
    return power_of_two_in(bits, limit);
}
