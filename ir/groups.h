// Products that a group of waves does together, asynchronously, on operands that stay in LDS.
#ifndef TILEC_IR_GROUPS_H
#define TILEC_IR_GROUPS_H

#include "ir/fragments.h"
#include "ir/shared_layout.h"

enum {
    GROUP_WAVES = 4,
    GROUP_ROWS = GROUP_WAVES * MATRIX_SIDE, // along the lane axis
    MAX_GROUP_COLUMNS = 256,                // across it
    FRAGMENT_WORDS = 4,                     // of an operand in registers, for each step along k
    SWIZZLED_ROWS = 8,                      // after which a matrix's swizzle repeats
    LEAST_MATRIX_ROW = 32,                  // bytes
};

// The sums then have the layouts of single waves' instructions, which can still do the product.
bool suits_groups(const Kernel *kernel, const Op *product, Arrangement arrangement);
// The same for a product that has layouts; false for any other operation.
bool is_group_product(const Kernel *kernel, const Op *op);
// How many times a group's instruction repeats along its lane axis.
int runs_of_rows(const Op *product);
// The few bits that a group keeps of a sum of fp8 products do not suffice for a long one. So the
// waves add each run's sums to the addend themselves.
bool adds_afterwards(const Op *product);

// How many columns each instruction of a group_mma has.
int group_columns(const Op *mma);

// How a group wants an operand in LDS: in bands of `row_bytes` along `inner`, whose vectors are
// swizzled by their row.
SharedLayout matrix_layout(Type type, int inner, int row_bytes);
// The `row_bytes` of a buffer with such a layout, or else 0.
int matrix_row_bytes(const Memory *buffer);
// The longest rows with which a group can take this load from a buffer as an operand of `product`,
// if `inner` is innermost; 0 if it cannot.
int longest_matrix_row(const Op *load, const Op *product, int inner);

#endif
