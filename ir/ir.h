// The tile IR: a kernel, as structured blocks of single-assignment operations.
#ifndef TILEC_IR_IR_H
#define TILEC_IR_IR_H

#include "ir/op.h"

typedef enum { ARGUMENT_IN, ARGUMENT_OUT, ARGUMENT_INOUT } ArgumentMode;

// What a launch must satisfy, of one tensor, to use the fast variant. Set by the passes.
// The last stride is 1 and no stride is negative. With `align` in elements, the address, the other
// strides and the last size are multiples of it. The sum of reach * stride over the axes, in bytes,
// is below 2^31.
typedef struct {
    int align;
    int reach[MAX_RANK];
    bool unaligned; // given to the passes, which then leave `align` at 1
} FastFacts;

// An argument whose `if` is false is not listed.
typedef struct {
    const char *name;
    Span span;
    Elem elem;
    bool is_tensor;
    ArgumentMode mode;
    int rank;
    Op *shape[MAX_RANK]; // i32, in Kernel.launch
    FastFacts fast;
} Argument;

typedef struct SharedLayout SharedLayout;

// What loads and stores address: a tensor argument, or a buffer in LDS.
struct Memory {
    const char *name;
    Span span;
    Type type;    // a tensor's has no shape
    int argument; // a tensor's place in Kernel.arguments; -1 for a buffer
    // The author's override of a buffer's layout; -1 for none. `pad` adds elements to each row;
    // `swizzle` permutes each row's groups of that many elements by the row's number (0: plain).
    int pad, swizzle;

    int number; // its place in Kernel.memories

    // A buffer's, from IR_STAGED on.
    const SharedLayout *layout;
    int pipeline; // the loop that has it for the whole of every iteration, or 0
    int versions; // copies that this loop cycles through
    int offset;   // in LDS, in bytes
};

typedef struct {
    Op *condition; // bool, in Kernel.launch
    Span span;
} Requirement;

typedef struct {
    const char *text;
    Type type; // of the printed value; ELEM_NONE where there is only text (the operand is NULL)
} Print;

// HIP takes at most 2^32 - 1 threads along a grid's first axis, and this many workgroups along the
// others. A larger grid is launched folded: numbered with its first axis fastest, in rows of
// FOLDED_ROW workgroups.
enum { MOST_WORKGROUPS_ON_Y_AND_Z = 65535, FOLDED_ROW = 1 << 21 };

// An optimisation that applied, or why one nearly did, for `tilec explain`.
typedef struct {
    Span span;
    const char *text;
} Remark;

typedef struct Target Target;

typedef struct {
    Arena *arena;
    const char *name;
    Span span;
    VEC(Argument) arguments;
    VEC(const char *) sizes;            // the run-time sizes' names, in order of first appearance
    VEC(const char *) parameter_values; // in the order of declaration
    VEC(Memory *) memories;
    VEC(Print) prints;

    // What the host works out before a launch: scalar element-by-element operations on constants,
    // sizes and scalar arguments. It shares no operation with the body, and no pass changes it.
    Block launch;
    VEC(Requirement) requirements;
    int grid_rank;
    Op *grid[3];

    int threads; // 0 until the passes choose, unless the author did
    int swizzle; // 0 for none
    Block body;
    int op_count;
    IrStage stage;

    // Set by the passes.
    VEC(Remark) remarks;
    const Target *target;
    bool fast_variant, fast_math;
    bool few_workgroups;  // the launch would leave SIMDs idle, so a workgroup should use all of its
                          // own
    bool wgp_mode;        // infer-layouts may not choose CU mode
    bool plain_arguments; // a launch can give it no maps of tensors
    int withheld_registers; // the passes plan as if each thread had that many fewer
    int lds_bytes;
    // Of one workgroup, with each loop taken as a fixed number of iterations: the cycles of all
    // its waves, and its products' multiply-adds, or where it has none the elements that it loads.
    double estimated_cycles, estimated_work;
    int estimated_registers; // where the most are in use
    int spare_registers;     // that later passes may take there
    int ahead_registers;     // that many more would be, if no load ran ahead
    int missing_words; // for each thread, of the registers and the LDS that its tiles would take
} Kernel;

static inline bool is_tensor_access(const Op *op) {
    return op_memory(op) && op_memory(op)->argument >= 0;
}

static inline bool is_buffer_access(const Op *op) {
    return op_memory(op) && op_memory(op)->argument < 0;
}

// Is it a load from a tensor that the kernel never writes?
static inline bool reads_input(const Kernel *kernel, const Op *op) {
    return op->code == OP_LOAD && is_tensor_access(op) &&
           kernel->arguments.items[op_memory(op)->argument].mode == ARGUMENT_IN;
}

#endif
