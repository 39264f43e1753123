// A place: all or part of a tensor, a variable or a tile, not yet read or written.
#ifndef TILEC_FRONTEND_VIEW_H
#define TILEC_FRONTEND_VIEW_H

#include "frontend/checker.h"

// An axis of what is indexed; see Access in ir/ir.h. The values are i32 scalars.
typedef struct {
    Value start, low, high;
    Op *gather;
    int first_tag; // the gather's axis n is the view's axis with the tag first_tag + n
    int step;      // if the gather is a strided slice's, and this is known; else 0
} SourceAxis;

// Along an axis of up to this size, the passes take a line of a tile without LDS.
enum { FEW_LINES = 8 };

enum { SOURCE_NEW = -1, SOURCE_GATHERED = -2 };

// An axis that the author sees.
typedef struct {
    int source; // the SourceAxis that it runs along, or one of the above
    int tag;
    Value size;
    bool is_range;        // made by `..`
    bool is_unclipped;    // made by `+:`, whose ends are not yet in the source's low and high
    const char *as_slice; // a range's spelling with `+:`, if it has one
} ViewAxis;

struct View {
    // One of these three.
    Memory *memory;
    Op *variable, *tile;

    const char *name;
    Elem elem;
    bool is_writable;
    bool has_inferred_type; // a variable that took its type from its first value
    bool is_indexed;        // it is no longer what the name alone stands for
    int source_rank, rank, tag_count;
    SourceAxis sources[MAX_RANK];
    ViewAxis axes[MAX_RANK];
    // The view that this is a bitcast of, or NULL. Positions on the source of that one's last axis
    // then count this one's elements, from that axis's start.
    const View *recast;
};

Value place_of_tensor(Checker *c, Memory *memory, const Value *sizes, bool is_writable);
Value place_of_buffer(Checker *c, Memory *memory);
Value place_of_variable(Checker *c, Op *variable);
Value place_of_tile(Checker *c, Op *tile);
Value place_value(const View *view);
View *view_copy(Checker *c, const View *view);

// It has a shape known at compile time and no `..` axis, so it can be read or written at once.
bool view_is_tile(const View *view);
bool view_has_gather(const View *view);
// "f16[N, 64]"
const char *view_describe(Checker *c, const View *view);
// Of one that view_is_tile.
Type view_type(const View *view);
// The result's axis i is the view's axis order[i].
Value view_permuted(Checker *c, const View *view, const int *order);
// `size` positions of one axis, from `start` on.
Op *tile_part(Checker *c, Op *tile, int axis, int start, int size);

// ---- index.c
// An i32 scalar or tile, with nothing built for adding 0.
Value combine_indices(Checker *c, Operator op, Value a, Value b);
// Puts what lies outside a slice out of range.
void clip_to_slice(Checker *c, const ViewAxis *axis, SourceAxis *source);

// ---- access.c
// Reports a view, or a tile that is over the limit.
bool view_can_move(Checker *c, const View *view);
Value view_read(Checker *c, const View *view);
// With an operator, as `+=` does.
void view_write(Checker *c, const View *view, Operator op, Value value);
// `op` is the operator that joins `value` to the place's own, or none.
void warn_of_lost_fraction(Checker *c, const View *view, Operator op, Value value);
// An atomic on memory. `expected` is VALUE_UNSET unless it compares.
Value view_update(Checker *c, const View *view, Opcode combiner, Value expected, Value value,
                  bool fetches);
// A source's gather, with size 1 on the view's other axes.
Op *gather_in_view(Checker *c, const View *view, const SourceAxis *source);
// The place that `expr` names, or NULL after saying why it cannot be written.
const View *check_target(Checker *c, const Expr *expr);

// ---- recast.c
// For a bitcast of a view. What is written has the view's type.
Value recast_read(Checker *c, const View *view);
void recast_write(Checker *c, const View *view, Op *value);

#endif
