#include "ir/text/fields.h"

#include "ir/shared_layout.h"

#include <limits.h>

#define FIELD(type, member, kind, ...)                                                             \
    { #member, offsetof(type, member), TEXT_##kind, __VA_ARGS__ }

// The limits admit all that the compiler makes, and keep the passes' arithmetic from overflowing.
const TextField kernel_fields[] = {
    FIELD(Kernel, fast_math, FLAG, .most = 1),
    FIELD(Kernel, threads, INTEGER, .most = MAX_WAVES * LANES),
    FIELD(Kernel, swizzle, INTEGER, .most = 1 << 16),
    FIELD(Kernel, few_workgroups, FLAG, .most = 1),
    FIELD(Kernel, wgp_mode, FLAG, .most = 1),
    FIELD(Kernel, plain_arguments, FLAG, .most = 1),
    FIELD(Kernel, withheld_registers, INTEGER, .most = 128),
    FIELD(Kernel, lds_bytes, INTEGER, .most = INT_MAX),
    {0},
};

const TextField estimate_fields[] = {
    FIELD(Kernel, spare_registers, INTEGER, .least = -(1 << 24), .most = 255),
    FIELD(Kernel, ahead_registers, INTEGER, .most = 1 << 24),
    FIELD(Kernel, missing_words, INTEGER, .most = INT_MAX),
    FIELD(Kernel, estimated_registers, INTEGER, .least = -255, .most = 1 << 24),
    FIELD(Kernel, estimated_cycles, REAL, .least = 0),
    FIELD(Kernel, estimated_work, REAL, .least = 0),
    {0},
};

const TextField tensor_fields[] = {
    FIELD(FastFacts, align, INTEGER, .most = 16),
    FIELD(FastFacts, reach, LIST, .most = INT_MAX, .capacity = MAX_RANK),
    FIELD(FastFacts, unaligned, FLAG, .most = 1),
    {0},
};

const TextField buffer_fields[] = {
    FIELD(Memory, pad, INTEGER, .least = -1, .most = 1 << 16, .fallback = -1),
    FIELD(Memory, swizzle, INTEGER, .least = -1, .most = 1 << 16, .fallback = -1),
    FIELD(Memory, pipeline, INTEGER, .most = 1 << 20),
    FIELD(Memory, versions, INTEGER, .least = 1, .most = 16, .fallback = 1),
    FIELD(Memory, offset, INTEGER, .most = (1 << 30) - 1),
    {0},
};

const TextField shared_layout_fields[] = {
    FIELD(SharedLayout, inner, INTEGER, .most = MAX_RANK - 1),
    FIELD(SharedLayout, bytes, INTEGER, .least = 1, .most = MAX_BUFFER_BYTES),
    FIELD(SharedLayout, swizzle, LIST, .most = MAX_BUFFER_BYTES, .capacity = SWIZZLE_SHIFTS),
    {0},
};

const char *const stage_names[IR_STAGES] = {"source", "tiles", "laid_out", "staged", "threads"};
const char *const variant_names[2] = {"general", "fast"};

Attribute attribute_in_slot(Opcode code, int slot) {
    Attribute attribute = 0;
    while (attribute < ATTRIBUTE_COUNT && opcode_info[code].slots[attribute] != slot) attribute++;
    return attribute;
}
