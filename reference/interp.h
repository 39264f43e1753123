// The reference interpreter: runs the front end's IR on the host, one workgroup after another.
// It shares no code with the passes.
//
// Beside each value it keeps a slack: how far a correct compilation may be from it, given that
// sums may be taken in any order, multiply-adds may fuse and functions are approximate. The slack
// follows from the types that the program computes in, and is 0 where nothing was rounded.
// One expression on the same inputs has one value, so the slack of `s - max(s)` is 0 at the
// maximum.
#ifndef TILEC_IR_INTERP_H
#define TILEC_IR_INTERP_H

#include "ir/ir.h"

// One for each of Kernel.arguments.
typedef struct {
    Scalar scalar;
    void *data;                // a tensor's element [0, 0, ...], in its type's own bits
    int64_t strides[MAX_RANK]; // in elements
    // Of a written tensor: one for each element in C order, zeroed by the caller. May be NULL.
    float *slack;
    bool *written; // likewise: set for each element that the kernel writes
    // If not 0, its elements have the origins from this one on, in C order. See InterpDecoded.
    uint32_t first_origin;
} InterpArgument;

// One executed print statement, with type_elements(print->type) values; NULL if it has only text.
typedef void InterpPrint(void *context, const Print *print, const int grid[3],
                         const Scalar *values);

// A bitcast or an exponential made the float `value` from the integer element `origin`.
typedef void InterpDecoded(void *context, const Op *op, uint32_t origin, double value);

typedef struct {
    const InterpArgument *arguments;
    const int *sizes;    // one for each of Kernel.sizes
    bool atomics_flush;  // denormals of f32, as the chip's may
    bool truncates_sums; // as the chip's matrix instructions do
    bool fast_math;      // widens the slack to what --fast-math allows
    int64_t step_limit;  // loop iterations in one workgroup; 0 for no limit
    InterpPrint *print;  // may be NULL
    void *print_context;
    InterpDecoded *decoded; // may be NULL
    void *decoded_context;
    bool *reached; // if not NULL, set for the id of each operation that runs
} InterpLaunch;

typedef struct {
    // A branch, a loop bound or a written position hung on rounding, so a correct compilation may
    // differ by more than the slack. All zeroes if none did.
    Span unsure;
    int64_t most_iterations; // of all loops in one workgroup
} InterpResult;

// Works out the grid and the shapes from Kernel.launch, and runs every workgroup. Reports a false
// `require` or a reached step limit to `diags` and returns false. Allocates in a child of
// kernel->arena, which must be under a guard. `result` may be NULL.
bool interp_run(const Kernel *kernel, const InterpLaunch *launch, Diagnostics *diags,
                InterpResult *result);

// Has it an atomic whose effect may hang on who comes first? A tensor where that shows gets
// infinite slack.
bool interp_order_may_matter(const Kernel *kernel);

// Whether `got` is a correct result where the interpreter left `expected` and `slack`.
bool interp_agrees(Elem elem, Scalar expected, float slack, Scalar got);

#endif
