// What the chips of one generation share: their matrix instructions and how they spell things.
#ifndef TILEC_IR_FAMILY_H
#define TILEC_IR_FAMILY_H

#include "ir/layout.h"
#include "ir/target.h"

enum { MATRIX_SIDE = 16, MAX_REGISTERS = 256 };

// d[16, 16] = a[16, depth] @ b[depth, 16] + c
struct MatrixInstruction {
    const char *name; // as in AMD's ISA, after "v_wmma_"
    Elem a, b;        // i8 stands for u8 too
    Elem sum;
    bool packed; // `depth` and `operand` count bytes of two 4-bit values
    int depth, cycles;
    // Where the hardware wants a, and the transpose of b. Registers count elements.
    const Layout *operand, *second_operand;
};

struct Family {
    const char *name;
    Platform platform;
    const MatrixInstruction *instructions;
    int instruction_count;
    const Layout *accumulator; // where the hardware keeps c and d
    const char *builtin_suffix;
    bool takes_constant_sums; // c may be a constant, and then needs no registers
    bool spaced_half_sums;    // a 16-bit sum takes the low half of a whole register
    const char *lds_barrier;  // assembly that waits for LDS alone, then for the other waves

    bool has_cu_mode;        // in which each half of a processor has its own path to LDS
    bool has_groups;         // of waves, which multiply together; see ir/groups.h
    bool has_ldmatrix;       // a wave can read rows from LDS as fragments
    bool copies_to_lds;      // from global memory, asynchronously and past the registers
    bool copies_in_bulk;     // likewise, a whole band of a matrix at once; see ir/tensor_maps.h
    bool drops_out_of_reach; // an access outside a tensor's window moves nothing
    bool unaligned_vectors;  // within a window, a vector may start at any element
    bool truncates_sums;     // a matrix instruction rounds toward zero
    bool atomics_flush;      // denormals of f32
    bool adds_vectors;       // atomically, of f32 in global memory
    bool aligns_fragments;   // in long runs of registers, so a narrowed one cannot stay in place
    bool rounds_to_bf16;     // in one instruction
    bool converts_fp8;       // to and from f32, two at a time
    bool dots_f16;           // adds two products of f16 to an f32, in one instruction
    bool rematerialises;     // its compiler works values out again, rather than keep them

    int lds_granule, reserved_lds; // a workgroup takes its own LDS and the latter, in granules
    bool lone_waves_are_free;      // a workgroup of one wave needs no workgroup slot
};

// For a product of depth `depth`; NULL if the chip has none for these types.
const MatrixInstruction *matrix_instruction(const Target *target, Elem a, Elem b, Elem sum,
                                            bool packed, int depth);

#endif
