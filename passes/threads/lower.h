// What the parts of the lowering to threads share.
#ifndef TILEC_PASSES_LOWER_H
#define TILEC_PASSES_LOWER_H

#include "ir/analysis/ranges.h"
#include "ir/rewrite.h"
#include "passes/threads/registers.h"

typedef struct {
    Builder b;
    Order order;
    const Range *ranges;
    OpMap lowered;
    Op *lane, *wave, *grid[3];
    Op *zeros; // a fragment of them, kept in registers
    const Layout *everywhere;
} Lowerer;

// Some of a tile's registers.
typedef struct {
    int *registers;
    int count;
} Subset;

// ---- lower_grid.c
// Sets Lowerer.grid from the hardware's indices.
void lower_grid(Lowerer *l);

// ---- lower_positions.c
Subset register_range(const Lowerer *l, int first, int count);
// A scalar is a tile of one element that every thread holds.
const Layout *layout_or_everywhere(const Lowerer *l, Type type);
// What the lane and the wave add to the position, summed over the axes with these weights.
Op *thread_offset(Lowerer *l, const Layout *layout, const Position *weights);
// What each register adds, likewise.
int *register_offsets(const Lowerer *l, const Layout *layout, Subset subset,
                      const Position *weights);
Op *positions_on(Lowerer *l, const Layout *layout, Subset subset, int axis);
// True where a register is not padding on any of the axes in the bit set; NULL if none is.
Op *within_shape(Lowerer *l, Type type, Subset subset, unsigned axes);
Op *without_padding(Lowerer *l, Op *x, Type type, Subset subset, unsigned axes, Op *filler);
// True in one of the threads that hold each element, or with `lanes` false in all such lanes of one
// wave; NULL if there are no others.
Op *first_replica(Lowerer *l, const Layout *layout, bool lanes);
Op *lane_bit_set(Lowerer *l, int bit);

// ---- lower_shapes.c
Op *lower_broadcast(Lowerer *l, const Op *op);
Op *lower_reshape(Lowerer *l, const Op *op);
Op *lower_concat(Lowerer *l, const Op *op);
Op *lower_part(Lowerer *l, const Op *op);
Op *lower_with_part(Lowerer *l, const Op *op);

// ---- lower_access.c
// Registers `first` to `first + count` of a tile.
Op *lower_load(Lowerer *l, const Op *op, int first, int count);
void lower_write(Lowerer *l, const Op *op, int first, int count);
// In bytes, of the version of its buffer that an access means.
Op *version_offset(Lowerer *l, const Op *access);
Op *lower_atomic(Lowerer *l, const Op *op);

// ---- lower_collective.c
// What the lane holds whose number differs in that bit.
Op *build_shuffle(Builder *b, Op *x, int bit);
Op *lower_relayout(Lowerer *l, const Op *op);
Op *lower_butterfly(Lowerer *l, const Op *op);
Op *combine_lanes(Builder *b, Op *x, Opcode combine, unsigned lane_bits);
Op *lower_reduction(Lowerer *l, const Op *op);
Op *lower_dot(Lowerer *l, const Op *op);
// Is any register true in any lane?
Op *any_in_wave(Builder *b, Op *x);

// ---- lower_product.c
// NULL if they are not needed or there is no room.
Op *keep_zeros(Lowerer *l);
Op *lower_product(Lowerer *l, const Op *op);
// Is this load left to the product that uses it, to read piece by piece?
bool read_by_product(const Lowerer *l, const Op *load);

// ---- lower_group.c
// If not, single waves do the product.
bool lowers_to_group(const Lowerer *l, const Op *product);
Op *lower_group_product(Lowerer *l, const Op *op);
void lower_bulk_copy(Lowerer *l, const Op *store);

// ---- lower_random.c
Op *lower_random(Lowerer *l, const Op *op);

// ---- lower_bf16.c
Op *lower_to_bf16(Lowerer *l, const Op *op);

#endif
