// The layouts of a product's tiles, derived from the hardware's fragments.
#ifndef TILEC_IR_FRAGMENTS_H
#define TILEC_IR_FRAGMENTS_H

#include "ir/family.h"
#include "ir/ir.h"

// One instruction's a[row, k], b[k, column] and sum[row, column].
typedef struct {
    Layout a, b, sum;
} Fragments;

// Renumbering k in both operands, or the rows in a and the sum, computes the same product. This
// renumbers both so that each thread holds neighbours: operands are then read as whole vectors, and
// a sum has the shape of the next product's b. A chip that reads matrices needs none of that.
Fragments fragments_of(const Family *family, const MatrixInstruction *instruction);

typedef struct {
    int lane_axis; // of the result; with 0, the hardware computes the transposed product
    int waves[2];  // along each axis of the result. Any others are replicas
} Arrangement;

// Of a product that has layouts.
Arrangement arrangement_of(const Op *product);

// Of operand 0 and 1, then the result. An operand's registers go through one fragment, then along
// its outer axis, then along k. The result's go through one fragment, then across the lane axis.
void product_layouts(Arena *arena, const Kernel *kernel, const Op *product, Arrangement arrangement,
                     int waves, const Layout *layouts[3]);

#endif
