// What the interpreter's files share.
#ifndef TILEC_IR_INTERP_STATE_H
#define TILEC_IR_INTERP_STATE_H

#include "reference/interp.h"

#include <math.h>

// One element. A correct compilation is within `slack` of `value`; infinity promises nothing.
typedef struct {
    Scalar value;
    double slack;
    // A hash of the expression and the inputs that made it. Cells that share it and their value
    // are equal in a correct compilation too. The low bits name the narrow type that holds it.
    uint32_t identity;
    uint32_t origin; // see InterpDecoded; 0 for none
} Cell;

enum { IDENTITY_TYPE_BITS = 15 };

static inline uint32_t identity_of(uint64_t first, uint64_t second) {
    uint64_t mixed = (first + 1) * UINT64_C(0x9E3779B97F4A7C15);
    mixed = (mixed ^ mixed >> 29 ^ second ^ second >> 32) * UINT64_C(0xBF58476D1CE4E5B9);
    return (uint32_t)(mixed >> 32) & ~(uint32_t)IDENTITY_TYPE_BITS;
}

static inline bool are_identical(Cell a, Cell b) {
    return a.identity == b.identity && a.value.i == b.value.i && a.slack + b.slack < INFINITY;
}

// Distances take an infinity for the number after the largest f32, so a slack can reach either.
static const double BEYOND_F32 = 0x1p128;
// The least magnitude that rounds to infinity.
static const double OVERFLOWS_F32 = 0x1.ffffffp127;

// Whether rounding decides if this float is finite.
static inline bool may_overflow(Cell x) {
    return x.slack > 0 && fabs(x.value.f) + x.slack >= OVERFLOWS_F32;
}

// What decides how much rounding a float sum can gather, in whatever order it is taken.
typedef struct {
    double magnitude; // the sum of the finite terms' absolute values
    double grain;     // a power of two that divides every term
    double carried;   // the sum of the terms' own slack
    int64_t terms;
    bool has_special; // an infinity or NaN is among the terms
} Tally;

// A tensor, a buffer, or a tile that is indexed.
typedef struct {
    Elem elem;
    int rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK], count;
    Cell *cells;                   // if it is not a tensor
    char *data;                    // a tensor's
    float *slack;                  // a written tensor's
    bool *written;                 // likewise, or NULL
    uint32_t number, first_origin; // a tensor's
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
    bool is_reversed; // workgroups, and the elements of an atomic, take their turns last first
    int64_t iterations, most_iterations;
    uint64_t unique; // counts the identities that nothing else shares
    Span unsure, endless;
    const Op *terminator; // the last yield or break
    const bool *ignored;  // by operation, or NULL: merges that are not worked out

    void *scratch;
    size_t scratch_bytes;
} Interp;

typedef enum { FLOW_GO_ON, FLOW_BREAK, FLOW_RETURN } InterpFlow;

Interp interp_new(Arena *arena, const Kernel *kernel, const InterpLaunch *launch);
// Runs Kernel.launch, which must come before all else.
void interp_find_grid(Interp *in, int64_t counts[3]);
InterpFlow interp_run_op(Interp *in, const Op *op);
// Between iterations, a loop's results hold what it carries.
void interp_start_loop(Interp *in, const Op *loop);
void interp_start_iteration(Interp *in, const Op *loop);
// After a block of `owner` ended with `flow`, which it returns.
InterpFlow interp_end_block(Interp *in, const Op *owner, InterpFlow flow);
// The operation's result, made when it is first needed.
Cell *interp_cells(Interp *in, const Op *op);
// Not zeroed, and good until the next call.
void *interp_scratch(Interp *in, size_t bytes);
void interp_note_unsure(Interp *in, const Op *op);
uint32_t interp_unique_identity(Interp *in);
// Tells the launch's listener of the floats in the operation's result that have an origin.
void interp_note_decoded(Interp *in, const Op *op);

// ---- interp_numbers.c
// The nearest value of a float type.
double interp_round(Elem elem, double x);
int64_t interp_wrap(Elem elem, uint64_t bits);
// Infinite if just one of them is NaN.
double interp_distance(Elem elem, Scalar a, Scalar b);
double real_distance(double a, double b);
double interp_grain(double x);
void tally_add(Tally *tally, Cell term);
// Of the sum `total`, accumulated in `elem`.
double tally_slack(const Tally *tally, Elem elem, double total, bool fast_math);

// ---- interp_orders.c
// From now on it writes to copies of the tensors.
void interp_copy_outputs(Interp *in);
// Gives infinite slack to each tensor that the reversed run left otherwise.
void interp_allow_any_order(Interp *in, const Interp *reversed);

// The elements along one axis.
typedef struct {
    const Cell *first;
    int64_t stride;
    int count;
    Elem elem;
} Line;

// A sort or an argsort; `out` has the line's stride, and `identity` is the line's.
void interp_sort_line(Interp *in, const Op *op, Line line, Cell *out, uint32_t identity);
// min or max
Cell interp_extreme(Opcode code, Elem elem, Cell x, Cell y, bool fast_math);
void interp_elementwise(Interp *in, const Op *op);
void interp_along_axis(Interp *in, const Op *op);
void interp_product(Interp *in, const Op *op);
void interp_access(Interp *in, const Op *op);
Store store_of_tile(Type type, Cell *cells);
Store store_of_tensor(Interp *in, int number);

#endif
