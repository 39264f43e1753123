// From the passes' result to header-free HIP C++.
//
// The fast variant's symbol is the kernel's name; the general one's adds "_general". Both take,
// each at its natural alignment and each group in the order of declaration:
//   1. a pointer for each tensor;
//   2. an i32 for each run-time size;
//   3. an i64 stride, in elements, for each axis of each tensor;
//   4. each scalar argument: i64 as it is, any float as f32, any other as a 32-bit integer;
//   5. a map of a tensor for each that tensor_maps_of lists;
//   6. if the kernel prints, a pointer to a PrintLog.
#ifndef TILEC_CODEGEN_CODEGEN_H
#define TILEC_CODEGEN_CODEGEN_H

#include "ir/ir.h"

// One element of one executed print statement. Records arrive in no order.
typedef struct {
    uint32_t statement; // its place in Kernel.prints
    uint32_t grid[3];   // the workgroup, as the author counts it
    uint32_t sequence;  // how many print statements that workgroup ran before
    uint32_t element;   // in C order
    uint64_t bits;      // as scalar_from_bits takes them
} PrintRecord;

// The host zeroes `count` and sets `capacity`. Records past it are counted and dropped.
typedef struct {
    uint32_t count, capacity;
    PrintRecord records[];
} PrintLog;

typedef struct {
    bool line_directives; // #line, so that debug tables name the .tile file
} CodegenOptions;

// One translation unit with these variants of one kernel, in order.
// Its first lines give the command that compiles it.
void codegen_hip(Text *out, Kernel *const *variants, int count, const CodegenOptions *options);

const char *codegen_symbol(Arena *arena, const Kernel *kernel, const Target *target,
                           bool fast_variant);

#endif
