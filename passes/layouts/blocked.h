// Layouts that distribute a tile over the threads in vectors, so that global accesses coalesce.
#ifndef TILEC_PASSES_BLOCKED_H
#define TILEC_PASSES_BLOCKED_H

#include "ir/layout.h"

// The most terms of an integer sum that one lane is given whole: the bytes of an i64.
enum { LONGEST_IN_LANE = 8 };

enum { VECTOR_BYTES = 16 };

// The last axis that is longer than 1, or else the last.
int innermost_axis(Type type);

// Vectors and lanes run along `inner`. It depends on the shape alone, so tiles of one shape agree.
const Layout *blocked_layout(Arena *arena, Type type, int waves, int inner);

// All threads run along `axis`, so that each holds whole lines across it where they can.
const Layout *striped_layout(Arena *arena, Type type, int waves, int axis);

// The same along the innermost axis, with all of `axis` in each thread's registers.
const Layout *blocked_layout_with_whole(Arena *arena, Type type, int waves, int axis);

// For a sum of outer products. Each thread holds a patch that is nearly square, and reads the
// lines for it in whole vectors, side by side with its neighbours'.
const Layout *patched_layout(Arena *arena, Type type, int waves);

// For a tile that is read along `read_axis` and written to LDS along `write_axis`. Where those
// differ, each thread holds small blocks and transposes them in its registers.
const Layout *staging_layout(Arena *arena, Type type, int waves, int read_axis, int write_axis);

#endif
