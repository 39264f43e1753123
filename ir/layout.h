// The layout algebra: which element of a tile each (register, lane, wave) holds.
//
// Each of the three numbers is split into digits, lowest first, and each digit adds its value times
// a stride to the position on one axis. The digits of an axis never overlap, so over powers of two
// the sum is an XOR of bits; a digit may also have any other size. A digit on no axis makes
// replicas. Positions past the tile's shape are padding: they hold anything, and are masked where
// it matters.
//
// gfx11's 16x16 operand, whose half-waves are copies, is written as
//     reg(16:1*1) lane(2:0*1 2:0*2 2:0*4 2:0*8 2:-)
// where `size:axis*stride` is one digit.
#ifndef TILEC_IR_LAYOUT_H
#define TILEC_IR_LAYOUT_H

#include "ir/type.h"

enum { LANES = 32, LANE_BITS = 5, MAX_WAVES = 32, MAX_DIGITS = 24, NO_AXIS = -1 };

typedef struct {
    int size, axis, stride;
} Digit;

typedef struct {
    int count;
    Digit at[MAX_DIGITS];
} Digits;

typedef enum { LEVEL_REGISTER, LEVEL_LANE, LEVEL_WAVE, LEVELS } Level;

// A lane's digits are its five bits. Neighbours are merged on the other levels, so that equal
// mappings have equal digits.
struct Layout {
    Digits level[LEVELS];
};

typedef struct {
    int at[MAX_RANK];
} Position;

// Adds a highest digit. On the lane level, `size` must be a power of two.
void layout_push(Layout *layout, Level level, int size, int axis, int stride);
const Layout *layout_keep(Arena *arena, const Layout *layout);
// Every thread holds the one element.
const Layout *layout_replicated(Arena *arena, int waves);

bool layout_equal(const Layout *a, const Layout *b);
// In element type, shape and layout.
bool type_equal(Type a, Type b);
bool digit_equal(Digit a, Digit b);
bool digits_equal(const Digits *a, const Digits *b);
// How many registers, lanes or waves.
int layout_size(const Layout *layout, Level level);
// The product of the sizes of the level's digits on `axis`; for NO_AXIS, its replicas.
int layout_spread(const Layout *layout, Level level, int axis);
// With padding.
int layout_extent(const Layout *layout, int axis);
// What register, lane or wave `number` adds to the position.
Position layout_position(const Layout *layout, Level level, int number);
// The inverse for registers; -1 if none adds that.
int layout_register_at(const Layout *layout, const Position *position);
// The largest power of two of aligned neighbours along `axis` that one thread always holds.
int layout_run(const Layout *layout, int axis);
// Registers of a tile, or 1 for a scalar.
int type_registers(Type type);

// Swaps the axis `first` with the next.
const Layout *layout_transpose(Arena *arena, const Layout *layout, int first);
// For the same tile with size 1 on the axes in the bit set: the source of a broadcast.
const Layout *layout_collapse(Arena *arena, const Layout *layout, unsigned axes);
// For a tile with one more axis, of which each thread holds all in neighbouring registers.
const Layout *layout_with_axis(Arena *arena, const Layout *layout, int axis, int size);
// With all `size` positions of the axis in each thread, as its highest registers.
const Layout *layout_stacked(Arena *arena, const Layout *layout, int axis, int size);
// With more or fewer registers along the axis, for a tile that has `size` there. NULL unless
// `start` and `size` are whole numbers of what its lanes and waves span.
const Layout *layout_resized(Arena *arena, const Layout *layout, int axis, int start, int size);
// Does each thread hold its elements of `part`, the slice from `start` on, in `whole` too?
bool layout_holds_part(Arena *arena, Type whole, Type part, int axis, int start);
// Do these bits of a position on the axis name only registers and lanes, as bits of their own?
bool layout_has_bits_in_wave(const Layout *layout, int axis, int bits);
// The axes of size 1, as a bit set.
unsigned type_unit_axes(Type type);
// The same registers under another shape, or NULL if the digits do not divide that way.
const Layout *layout_reshape(Arena *arena, const Layout *layout, Type from, Type to);
// After reducing `axis` within each wave: it has one position for each wave that was on it.
const Layout *layout_reduce_in_wave(Arena *arena, const Layout *layout, int axis);
// The same, with every wave holding all of those positions.
const Layout *layout_gather_waves(Arena *arena, const Layout *layout, int axis);

// What is wrong with it for this tile and workgroup, or NULL.
const char *layout_flaw(Type type, int waves);
const char *layout_string(Arena *arena, const Layout *layout);

#endif
