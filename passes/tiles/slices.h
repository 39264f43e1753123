// A slice of a tile, made from slices of what the tile is made of.
#ifndef TILEC_PASSES_SLICES_H
#define TILEC_PASSES_SLICES_H

#include "ir/build.h"

// Positions `start` to `start + size` on `axis`. NULL unless that needs only positions, inputs and
// arithmetic on them.
Op *sliced_tile(Builder *b, Op *tile, int axis, int start, int size);

#endif
