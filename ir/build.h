// Appending operations to a block.
#ifndef TILEC_IR_BUILD_H
#define TILEC_IR_BUILD_H

#include "ir/ir.h"

typedef struct {
    Kernel *kernel;
    Block *block;
    Span span; // given to each new operation
} Builder;

// With `arg_count` NULL operands.
Op *build_op(Builder *b, Opcode code, Type type, int arg_count);
// Takes as many of the operands as `code` has.
Op *build(Builder *b, Opcode code, Type type, Op *x, Op *y, Op *z);
void build_append(Builder *b, Op *op);
// The same operands and attributes, and empty blocks.
Op *build_copy(Builder *b, const Op *op);

Op *build_const(Builder *b, Elem elem, Scalar value);
Op *build_i32(Builder *b, int value);
Op *build_f32(Builder *b, float value);
Op *build_bool(Builder *b, bool value);
Op *build_iota(Builder *b, Type shape, int axis);

// These return `x` itself where there is nothing to do. `shape` gives the shape and the layout.
Op *build_broadcast(Builder *b, Op *x, Type shape);
Op *build_reshape(Builder *b, Op *x, Type shape);
Op *build_convert(Builder *b, Op *x, Elem elem);
Op *build_bitcast(Builder *b, Op *x, Elem elem);

// Element by element. A scalar operand is broadcast to the others' shape, and scalar constants
// are folded.
Op *build_unary(Builder *b, Opcode code, Op *x);
Op *build_binary(Builder *b, Opcode code, Op *x, Op *y);
Op *build_select(Builder *b, Op *condition, Op *yes, Op *no);

// The result's axis i is x's axis order[i].
Op *build_permuted(Builder *b, Op *x, const int *order);
// Joins tiles that have size 1 on the axis.
Op *build_stack(Builder *b, Op *const *pieces, int count, int axis);
Op *build_butterfly(Builder *b, Op *x, int axis, int set_bits, int flipped_bits);
// True at the positions along the axis that have this bit.
Op *build_has_bit(Builder *b, Type shape, int axis, int bit);
// A step of Sklansky's scan, for `half` 1, 2, 4 and so on. Where a position has that bit, it takes
// the last element of the aligned run of `half` before its own.
Op *build_last_before(Builder *b, Op *x, int axis, int half);
// An inclusive scan with add or mul.
Op *build_running(Builder *b, Opcode combine, Op *x, int axis);
Op *build_reduce(Builder *b, Opcode combine, Op *x, int axis);
Op *build_statement(Builder *b, Opcode code, Op *operand);

// Gives a loop one more iteration argument and result, and returns the argument. Once the body is
// built, set_next must follow for each, in the same order.
Op *add_carried(Kernel *kernel, Op *loop, const char *name, Op *initial);
// Makes the body yield `next` for the argument. Any break leaves the argument as it is.
void set_next(Kernel *kernel, Op *loop, Op *carried, Op *next);
// Gives a branch whose blocks are built one more result. A block that does not yield ignores its
// value.
Op *add_result(Kernel *kernel, Op *branch, const char *name, Op *taken, Op *otherwise);

// An indexing operation on `rank` axes, with no operands yet and every tile_axis -1.
Op *build_access(Builder *b, Opcode code, Type type, Memory *memory, int rank);
// A tensor's, or with `argument` -1 a buffer's. It is added to the kernel.
Memory *build_memory(Builder *b, const char *name, Type type, int argument);

#endif
