// Gives every tile a layout, once the products' arrangements are chosen.
//
// Products, reductions and merges are anchored: they have one layout, which flows forward to
// what is computed from them. Everything else is flexible: it is made in each layout that a user
// asks for, unless making it once and converting is cheaper.
#ifndef TILEC_PASSES_ASSIGN_LAYOUTS_H
#define TILEC_PASSES_ASSIGN_LAYOUTS_H

#include "ir/analysis/order.h"
#include "ir/fragments.h"
#include "ir/rewrite.h"

typedef struct {
    Arrangement arrangement;
    bool follows; // takes its arrangement from an anchored operand instead, if one suits
    bool
        resident[2]; // this operand, if made before the loop, waits in LDS rather than in registers
} ProductPlan;

// The layout of a tile that no product decides: blocked, or striped along one of its axes.
typedef enum { HOME_BLOCKED, HOME_ALONG_LAST, HOME_ALONG_FIRST, HOMES } Home;

typedef struct {
    int waves;
    ProductPlan *products; // in program order
    const Target *target;  // the kernel's, or that in CU mode
    Home home;
} Plan;

// A layout sets the order of a sum's additions, so sums of one expression must share it. Maps each
// float sum to the first that may be the same.
OpMap find_first_sums(const Kernel *kernel);

// A copy of the kernel in `arena`, with a new body.
Kernel assign_layouts(Arena *arena, const Kernel *kernel, const Order *order,
                      const OpMap *first_sums, const Plan *plan);

// As many waves on `axis` as divide `waves` and have a fragment to work on.
int waves_that_fit(const Op *product, int axis, int waves);

#endif
