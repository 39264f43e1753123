// What the interpreter's files share.
#ifndef TILEC_IR_INTERP_STATE_H
#define TILEC_IR_INTERP_STATE_H

#include "ir/interp.h"

// One element. A correct compilation is within `slack` of `value`; infinity promises nothing.
typedef struct {
    Scalar value;
    double slack;
} Cell;

// What decides how much rounding a float sum can gather, in whatever order it is taken.
typedef struct {
    double magnitude; // the sum of the terms' absolute values
    double grain;     // a power of two that divides every term
    double carried;   // the sum of the terms' own slack
    int64_t terms;
} Tally;

// A tensor, a buffer, or a tile that is indexed.
typedef struct {
    Elem elem;
    int rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK], count;
    Cell *cells;    // if it is not a tensor
    char *data;     // a tensor's
    float *slack;   // a written tensor's
    Tally *tallies; // of the atomic additions to each element since it was last stored
} Store;

typedef struct {
    Arena *arena;
    const Kernel *kernel;
    const InterpLaunch *launch;
    Cell **cells;    // by operation
    Tally **tallies; // by operation: a float product's, since a later addition may join its sum
    Store *stores;   // by Memory.number
    int grid[3];
    int64_t trips;
    Span unsure, endless;

    void *scratch;
    size_t scratch_bytes;
} Interp;

// The operation's result, made when it is first needed.
Cell *interp_cells(Interp *in, const Op *op);
// Not zeroed, and good until the next call.
void *interp_scratch(Interp *in, size_t bytes);
void interp_note_unsure(Interp *in, const Op *op);

// ---- interp_numbers.c
// The nearest value of a float type.
double interp_round(Elem elem, double x);
int64_t interp_wrap(Elem elem, uint64_t bits);
// Infinite if just one of them is NaN.
double interp_distance(Elem elem, Scalar a, Scalar b);
double interp_grain(double x);
void tally_add(Tally *tally, Cell term);
// Of the sum `total`, accumulated in `elem`.
double tally_slack(const Tally *tally, Elem elem, double total, bool fast_math);

void interp_elementwise(Interp *in, const Op *op);
void interp_along_axis(Interp *in, const Op *op);
void interp_product(Interp *in, const Op *op);
void interp_access(Interp *in, const Op *op);
Store store_of_tile(Type type, Cell *cells);

#endif
